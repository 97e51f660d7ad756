/* Seeded bytes for message bodies. */
#ifndef RJ_BENCH_ENGINE_BODIES_H
#define RJ_BENCH_ENGINE_BODIES_H

#include <stddef.h>
#include <stdint.h>

enum rj_body_kind {
    RJ_BODY_RANDOM,
    RJ_BODY_JSON, /* Lines of a web service's request log. */
};

/* Steps a generator, which may start from any state. */
uint64_t rj_bench_random(uint64_t *state);

void rj_bodies_fill(char *out, size_t size, enum rj_body_kind kind, uint64_t seed);

#endif
