#include "ha/token.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "storage/flush.h"
#include "storage/replica.h"

#define BOOT_ID_PATH "/proc/sys/kernel/random/boot_id"
#define SYNCED "synced"

enum { BOOT_ID_BYTES = 36, LINE_MAX_BYTES = 128 };

struct line {
    char text[LINE_MAX_BYTES];
};

int64_t rj_token_new(void)
{
    uint64_t bits;
    arc4random_buf(&bits, sizeof bits);
    return (int64_t)(bits >> 1 | 1);
}

static const char *path_of(const struct rj_ha_setup *setup, rj_path *path)
{
    return rj_path_format(path, "%s/" RJ_MEMBER_FILE, setup->directory);
}

static rj_str line_of(const struct rj_ha_setup *setup, int64_t token, const char *since,
                      struct line *line)
{
    snprintf(line->text, sizeof line->text, "%" PRId64 " %d %s\n", token,
             (int)setup->conf->broker_id, since);
    return rj_str_of(line->text);
}

static rj_status save(const struct rj_ha_setup *setup, int64_t token, const char *since,
                      rj_error *err)
{
    rj_path path;
    struct line line;
    return rj_fs_save(&(rj_fs){&rj_posix_fs_ops}, path_of(setup, &path),
                      line_of(setup, token, since, &line), err);
}

static rj_status read_boot_id(char id[BOOT_ID_BYTES + 1], rj_error *err)
{
    int fd = open(BOOT_ID_PATH, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, id, BOOT_ID_BYTES);
    int errnum = errno;
    if (fd >= 0)
        close(fd);
    if (size < 0)
        return rj_error_errno(err, errnum, "read " BOOT_ID_PATH);
    id[size] = '\0';
    return RJ_OK;
}

rj_status rj_token_check_in(const struct rj_ha_setup *setup, int64_t *token, rj_error *err)
{
    char boot_id[BOOT_ID_BYTES + 1];
    RJ_TRY(read_boot_id(boot_id, err));
    rj_path path;
    rj_buf saved = {0};
    struct line line;
    rj_status rc =
        rj_fs_load(&(rj_fs){&rj_posix_fs_ops}, path_of(setup, &path), sizeof line, &saved, err);
    bool holds = *token != 0 && rc == RJ_OK &&
                 (rj_str_equal(rj_buf_str(&saved), line_of(setup, *token, SYNCED, &line)) ||
                  rj_str_equal(rj_buf_str(&saved), line_of(setup, *token, boot_id, &line)));
    rj_buf_free(&saved);
    if (!holds && *token != 0)
        rj_log(&setup->logger, RJ_LOG_WARN,
               "this store may have lost messages; it is not in sync until it has caught up");
    if (!holds)
        *token = rj_token_new();
    return save(setup, *token, setup->store_conf->flush_mode == RJ_FLUSH_SYNC ? SYNCED : boot_id,
                err);
}

void rj_token_check_out(const struct rj_ha_setup *setup, int64_t token)
{
    rj_error why;
    if (rj_flush(setup->store, NULL) != RJ_OK)
        rj_token_revoke(setup);
    else if (save(setup, token, SYNCED, &why) != RJ_OK)
        rj_log(&setup->logger, RJ_LOG_WARN, "%s", why.text);
}

void rj_token_revoke(const struct rj_ha_setup *setup)
{
    rj_path path;
    /* If this does not reach the disk, a power cut brings another boot id. */
    if (setup->store_conf->flush_mode != RJ_FLUSH_SYNC)
        (void)rj_fs_remove(&(rj_fs){&rj_posix_fs_ops}, path_of(setup, &path), NULL);
}
