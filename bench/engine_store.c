/* The scratch store: its settings, its room on the disk, and getting it out of the page cache. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/engine.h"

#define MIN_FREE_BYTES (256 * RJ_MIB)

rj_status rj_bench_check_space(const struct rj_bench_workload *workload,
                               const struct rj_bench *bench, rj_error *err)
{
    rj_fs fs = {&rj_posix_fs_ops};
    struct rj_space space;
    RJ_TRY(rj_fs_space(&fs, bench->directory, &space, err));
    /* The last segment and the next are allocated whole. */
    int64_t needed = workload->disk_bytes(bench) + 2 * bench->segment_mib * RJ_MIB + MIN_FREE_BYTES;
    if (space.available_bytes >= needed)
        return RJ_OK;
    return rj_error_set(err, RJ_ENOSPC,
                        "%s needs %" PRId64 " MiB in %s, which has %" PRId64
                        " free; choose smaller sizes or another --directory",
                        workload->name, needed / RJ_MIB, bench->directory,
                        space.available_bytes / RJ_MIB);
}

static void print_trouble(void *context, rj_log_level level, const char *line)
{
    (void)context;
    if (level == RJ_LOG_ERROR)
        fprintf(stderr, "engine: the store says: %s\n", line);
}

static void set_each(rj_store_conf *conf, const char *const *settings)
{
    for (; settings && *settings; settings += 2)
        RJ_MUST(rj_store_conf_set, conf, settings[0], settings[1]);
}

static void set_number(rj_store_conf *conf, const char *key, int64_t value)
{
    char text[RJ_INT_TEXT_MAX + 1];
    *rj_put_int(text, value) = '\0';
    RJ_MUST(rj_store_conf_set, conf, key, text);
}

rj_store *rj_bench_open(const struct rj_bench *bench, const char *const *settings)
{
    rj_store_conf *conf;
    RJ_MUST(rj_store_conf_new, &conf);
    rj_store_conf_set_log(conf, print_trouble, NULL);
    /* On a well-filled disk the default watermarks would refuse appends, or delete the log. */
    set_number(conf, "diskMinFreeBytes", MIN_FREE_BYTES);
    RJ_MUST(rj_store_conf_set, conf, "cleanFileForciblyEnable", "false");
    set_number(conf, "mappedFileSizeCommitLog", bench->segment_mib * RJ_MIB);
    set_each(conf, bench->overrides);
    set_each(conf, settings);
    rj_store *store;
    RJ_MUST(rj_store_open, bench->store.text, conf, &store);
    rj_store_conf_free(conf);
    return store;
}

void rj_bench_discard(const struct rj_bench *bench, rj_store *store)
{
    rj_fs fs = {&rj_posix_fs_ops};
    RJ_MUST(rj_store_close, store);
    RJ_MUST(rj_fs_remove_tree, &fs, bench->store.text);
    /* Or the next case's first sync would pay for the removal. */
    RJ_MUST(rj_fs_sync_all, &fs, bench->directory);
}

int64_t rj_bench_stat(rj_store *store, const char *name)
{
    int64_t value;
    RJ_MUST(rj_store_stat, store, name, &value);
    return value;
}

static bool has_cached_page(int fd, const char *path, size_t size)
{
    size_t page_count = (size - 1) / (size_t)sysconf(_SC_PAGESIZE) + 1;
    unsigned char *pages = rj_bench_allocate(page_count);
    void *mapping = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (mapping == MAP_FAILED || mincore(mapping, size, pages) != 0)
        rj_bench_fail("see what is cached of %s: %s", path, strerror(errno));
    bool cached = false;
    for (size_t i = 0; i < page_count; i++)
        cached |= pages[i] & 1;
    munmap(mapping, size);
    free(pages);
    return cached;
}

/* The advice passes over pages that are dirty or still being read ahead, so it is checked. */
static void evict_file(const char *path, size_t size)
{
    enum { ATTEMPTS = 50, PAUSE_MS = 20 };
    int fd = open(path, O_RDONLY);
    if (fd < 0 || fdatasync(fd) != 0)
        rj_bench_fail("sync %s: %s", path, strerror(errno));
    for (int attempt = 1;; attempt++) {
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        if (!has_cached_page(fd, path, size))
            break;
        if (attempt == ATTEMPTS)
            rj_bench_fail("%s stays in the page cache; choose a --directory on a disk", path);
        rj_bench_sleep_until(rj_monotonic_ns() + PAUSE_MS * RJ_NS_PER_MS);
    }
    close(fd);
}

/* The store is closed first because it maps its files, and mapped pages cannot be dropped. */
rj_store *rj_bench_reopen_uncached(const struct rj_bench *bench, rj_store *store,
                                   const char *const *settings)
{
    RJ_MUST(rj_store_close, store);
    rj_path root = bench->store;
    FTS *tree = fts_open((char *[]){root.text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    if (!tree)
        rj_bench_fail("list %s: %s", root.text, strerror(errno));
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F && entry->fts_statp->st_size > 0)
            evict_file(entry->fts_path, (size_t)entry->fts_statp->st_size);
    }
    fts_close(tree);
    return rj_bench_open(bench, settings);
}
