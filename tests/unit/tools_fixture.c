#include "tests/unit/tools_fixture.h"

#include <stdio.h>

#include "storage/checkpoint.h"
#include "storage/clean.h"

static char found_text[1 << 16];

struct rj_tool the_tool(void)
{
    return (struct rj_tool){.directory = unit_directory(), .conf = conf};
}

static void keep_finding(void *context, enum rj_finding kind, const char *text)
{
    (void)context;
    (void)kind;
    size_t used = strlen(found_text);
    snprintf(found_text + used, sizeof found_text - used, "%s\n", text);
}

const char *findings(void)
{
    return found_text;
}

struct rj_check run_check(void)
{
    struct rj_tool tool = the_tool();
    struct rj_check check = {.found = keep_finding};
    *found_text = '\0';
    EXPECT_OK(rj_store_check(&tool, &check, &err));
    return check;
}

rj_status try_repair(bool act, struct rj_check *check)
{
    struct rj_tool tool = the_tool();
    *check = (struct rj_check){.found = keep_finding};
    *found_text = '\0';
    return rj_store_repair(&tool, act, check, &err);
}

struct rj_check run_repair(bool act)
{
    struct rj_check check;
    EXPECT_OK(try_repair(act, &check));
    return check;
}

const char *segment_name(int64_t log_offset, const char *suffix)
{
    static rj_path name;
    return rj_path_format(&name, "commitlog/" RJ_POSITION_NAME "%s",
                          log_offset - log_offset % conf->segment_bytes, suffix);
}

void flip_bit(const char *name, int64_t bit)
{
    char byte;
    read_file(name, bit / 8, &byte, 1);
    byte = (char)(byte ^ 1 << bit % 8);
    write_file(name, bit / 8, (rj_str){&byte, 1});
}

int64_t file_size(const char *name)
{
    struct rj_file_info info;
    EXPECT_OK(rj_fs_stat(&real_fs, path_of(name), &info, &err));
    return info.size_bytes;
}

void compress_segments(void)
{
    store->own_conf->cold_age_seconds = 0;
    EXPECT_OK(rj_checkpoint(store, RJ_FILE_LONG_TAILS, &err));
    EXPECT_OK(rj_clean(store, &err));
}
