#include "storage/set_aside.h"

/* The log goes first and the state last: what a crash leaves in between does not open, and so is
 * set aside again. */
static const char *const parts[] = {"commitlog",  "consumequeue", "index",  "timerlog",
                                    "timerwheel", "checkpoint",   "config", "ramjet"};

typedef rj_status part_step(rj_fs *fs, const char *path, const char *aside, rj_error *err);

static rj_status each_part(const char *directory, const rj_store_conf *conf, part_step *step,
                           rj_error *err)
{
    rj_fs real = {&rj_posix_fs_ops};
    for (size_t i = 0; i < RJ_COUNT(parts); i++) {
        rj_path path, aside;
        if (i == 0 && *conf->log_directory)
            rj_path_format(&path, "%s", conf->log_directory);
        else
            rj_path_format(&path, "%s/%s", directory, parts[i]);
        for (size_t size = strlen(path.text); size > 1 && path.text[size - 1] == '/';)
            path.text[--size] = '\0';
        rj_path_format(&aside, "%s" RJ_ASIDE_SUFFIX, path.text);
        RJ_TRY(step(conf->fs ? conf->fs : &real, path.text, aside.text, err));
    }
    return RJ_OK;
}

static bool exists(rj_fs *fs, const char *path)
{
    return rj_fs_stat(fs, path, &(struct rj_file_info){0}, NULL) != RJ_ENOTFOUND;
}

static rj_status move_part(rj_fs *fs, const char *path, const char *aside, rj_error *err)
{
    if (!exists(fs, path))
        return RJ_OK;
    rj_path parent;
    RJ_TRY(exists(fs, aside) ? rj_fs_remove_tree(fs, path, err)
                             : rj_fs_rename(fs, path, aside, err));
    return rj_fs_sync_directory(fs, rj_path_parent(&parent, path), err);
}

static rj_status drop_part(rj_fs *fs, const char *path, const char *aside, rj_error *err)
{
    (void)path;
    return rj_fs_remove_tree(fs, aside, err);
}

rj_status rj_store_set_aside(const char *directory, const rj_store_conf *conf, rj_error *err)
{
    rj_status rc = each_part(directory, conf, move_part, err);
    return rc == RJ_OK
               ? rc
               : rj_error_wrap(err, rc, "empty the store by hand, as it cannot be set aside");
}

rj_status rj_store_drop_aside(const char *directory, const rj_store_conf *conf, rj_error *err)
{
    return each_part(directory, conf, drop_part, err);
}
