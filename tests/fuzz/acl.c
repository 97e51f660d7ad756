/* The input as a plain_acl.yml, and as an address pattern. */
#include "acl/format.h"
#include "tests/fuzz/fuzz.h"

/* False if it is refused. */
static bool rewrite(rj_str text, rj_buf *out)
{
    struct rj_rules *rules = rj_rules_new();
    rj_error err;
    bool is_read = rj_rules_read(rules, text, 0, &err) == RJ_OK;
    if (is_read)
        RJ_ASSERT(rj_rules_write(rules, out, &err) == RJ_OK);
    else /* The seeds' secrets stay out of errors, wherever they have been moved. */
        RJ_ASSERT(rj_str_starts_with(rj_str_of(err.text), RJ_STR("line ")) &&
                  !strstr(err.text, "s3cret"));
    rj_rules_release(rules);
    return is_read;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rj_str text = {(const char *)data, size};
    rj_buf first = {0}, second = {0};
    if (rewrite(text, &first))
        RJ_ASSERT(rewrite(rj_buf_str(&first), &second) &&
                  rj_str_equal(rj_buf_str(&first), rj_buf_str(&second)));
    rj_buf_free(&first);
    rj_buf_free(&second);

    struct rj_allow_list list = {0};
    if (rj_allow_list_add(&list, text, NULL) == RJ_OK) {
        rj_allow_list_has(&list, &(struct rj_host){.size = RJ_HOST_V4_BYTES});
        rj_allow_list_has(&list, &(struct rj_host){.size = RJ_HOST_V6_BYTES});
    }
    rj_allow_list_free(&list);
    return 0;
}
