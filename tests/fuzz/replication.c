/* What replicas send each other: frames, introductions and changes. The first byte chooses.
 * Checksums and proofs are put right first, or nothing would get past them. */
#include <openssl/hmac.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "frontends/replication/frames.h"
#include "frontends/replication/handshake.h"
#include "storage/change.h"
#include "tests/fuzz/fuzz.h"

static void try_frame(rj_str payload, int flags)
{
    rj_buf out = {0}, scratch = {0};
    struct rj_replica_frame frame;
    size_t size;
    if (rj_frames_decode(payload, &scratch, &frame, &size, NULL) == RJ_OK)
        RJ_ASSERT(size <= payload.size);

    rj_frames_put(&out, RJ_FRAME_LOG, flags, payload);
    rj_status rc = rj_frames_decode(rj_buf_str(&out), &scratch, &frame, &size, NULL);
    RJ_ASSERT(flags & RJ_FLAG_LZ4 || (rc == RJ_OK && rj_str_equal(frame.payload, payload)));

    rj_buf_clear(&out);
    size_t start = rj_frames_begin(&out);
    rj_buf_add_str(&out, payload);
    rj_frames_end(&out, start, RJ_FRAME_LOG, 0, &scratch);
    RJ_ASSERT(rj_frames_decode(rj_buf_str(&out), &scratch, &frame, &size, NULL) == RJ_OK);
    RJ_ASSERT(size == out.size && rj_str_equal(frame.payload, payload));
    rj_buf_free(&out);
    rj_buf_free(&scratch);
}

static void try_changes(rj_str changes)
{
    rj_buf again = {0};
    struct rj_change change;
    rj_str rest = changes;
    while (rj_change_take(&rest, &change, NULL) == RJ_OK)
        rj_change_put(&again, &change);
    RJ_ASSERT(rj_str_equal(rj_buf_str(&again), (rj_str){changes.data, changes.size - rest.size}));
    rj_buf_free(&again);
}

static void try_introduction(rj_str json)
{
    enum { HEAD_BYTES = 52, AT_PROOF = 20 };
    static const struct rj_introduction own = {.group = "c/b",
                                               .member.address = "m:1",
                                               .segment_bytes = 4096,
                                               .end = 900,
                                               .epochs = {2, {{1, 7, 0}, {2, 8, 700}}}};
    struct rj_nonces nonces = {0};
    rj_buf proven = {0}, payload = {0};
    rj_buf_add_text(&proven, "S");
    rj_buf_add(&proven, &nonces, sizeof nonces);
    rj_buf_add_str(&proven, json);
    char head[HEAD_BYTES] = {0};
    rj_put_32(head, RJ_PROTOCOL_VERSION);
    HMAC(EVP_sha256(), "", 0, (unsigned char *)proven.data, proven.size,
         (unsigned char *)head + AT_PROOF, NULL);
    rj_buf_add(&payload, head, sizeof head);
    rj_buf_add_str(&payload, json);

    struct rj_introduction *slave = malloc(sizeof *slave);
    if (rj_introduction_take(rj_buf_str(&payload), &own, "", &nonces, slave, NULL) == RJ_OK) {
        bool share_one;
        int64_t end =
            rj_epochs_common_end(&own.epochs, own.end, &slave->epochs, slave->end, &share_one);
        RJ_ASSERT(0 <= end && end <= own.end && end <= slave->end);
    }
    free(slave);
    rj_buf_free(&proven);
    rj_buf_free(&payload);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    rj_str rest = {(const char *)data + 1, size - 1};
    if (data[0] % 4 == 2)
        try_changes(rest);
    else if (data[0] % 4 == 3)
        try_introduction(rest);
    else
        try_frame(rest, data[0] % 4);
    return 0;
}
