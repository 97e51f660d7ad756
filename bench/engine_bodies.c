#include "bench/engine_bodies.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"

enum { PIECE_MAX_BYTES = 512 };

/* SplitMix64. */
uint64_t rj_bench_random(uint64_t *state)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

static unsigned below(uint64_t *state, size_t limit)
{
    return (unsigned)(rj_bench_random(state) % limit);
}

static size_t random_piece(char *piece, uint64_t *state)
{
    uint64_t word = rj_bench_random(state);
    memcpy(piece, &word, sizeof word);
    return sizeof word;
}

static size_t json_piece(char *piece, size_t position, uint64_t *state)
{
    static const char *const services[] = {"cart", "checkout", "search", "accounts", "shipping"};
    static const char *const resources[] = {"orders", "items", "users", "payments", "sessions"};
    static const char *const outcomes[] = {"request served", "served from the cache",
                                           "upstream was slow, retried once", "not found"};
    /* Drawn here, since the order in which arguments are evaluated differs between compilers. */
    const char *service = services[below(state, RJ_COUNT(services))];
    const char *resource = resources[below(state, RJ_COUNT(resources))];
    const char *outcome = outcomes[below(state, RJ_COUNT(outcomes))];
    unsigned host = below(state, 32), id = below(state, 1000000), user = below(state, 100000);
    unsigned latency_ms = below(state, 500);
    uint64_t trace = rj_bench_random(state);
    return (size_t)snprintf(piece, PIECE_MAX_BYTES,
                            "{\"time\":%" PRIu64 ",\"level\":\"%s\",\"service\":\"%s\","
                            "\"host\":\"web-%02u\",\"trace\":\"%016" PRIx64 "\","
                            "\"path\":\"/api/v1/%s/%u\",\"user\":%u,\"latency_ms\":%u,"
                            "\"message\":\"%s\"}\n",
                            UINT64_C(1700000000000) + position / 64,
                            latency_ms < 450 ? "INFO" : "WARN", service, host, trace, resource, id,
                            user, latency_ms, outcome);
}

void rj_bodies_fill(char *out, size_t size, enum rj_body_kind kind, uint64_t seed)
{
    char piece[PIECE_MAX_BYTES];
    for (size_t at = 0, length; at < size; at += length) {
        length = kind == RJ_BODY_JSON ? json_piece(piece, at, &seed) : random_piece(piece, &seed);
        memcpy(out + at, piece, RJ_MIN(length, size - at));
    }
}
