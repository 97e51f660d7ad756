/* What the fuzz targets share. A property that does not hold is an RJ_ASSERT. */
#ifndef RJ_TESTS_FUZZ_H
#define RJ_TESTS_FUZZ_H

#include "common/buf.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline bool fuzz_within(rj_str part, rj_str whole)
{
    return part.size == 0 ||
           (part.data >= whole.data && part.data + part.size <= whole.data + whole.size);
}

/* Whether `after` is `before` with each byte that is not UTF-8 replaced, as JSON writers do. */
static inline bool fuzz_same_characters(rj_str before, rj_str after)
{
    size_t i = 0, j = 0;
    while (i < before.size && j < after.size) {
        if (rj_str_next_char(before, &i) != rj_str_next_char(after, &j))
            return false;
    }
    return i == before.size && j == after.size;
}

#endif
