#include "acl/files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "acl/format.h"
#include "common/fs.h"

enum { DEPTH_MAX = 4 };

static rj_status add_file(struct rj_acl_files *files, const char *path, rj_error *err)
{
    struct stat info;
    if (stat(path, &info) != 0)
        return rj_error_errno(err, errno, "read %s", path);
    if (!S_ISREG(info.st_mode))
        return rj_error_set(err, RJ_EINVAL, "%s is not a regular file", path);
    if (files->count == RJ_ACL_FILES_MAX ||
        files->size_bytes + (size_t)info.st_size > RJ_ACL_MAX_BYTES)
        return rj_error_set(err, RJ_ETOOBIG, "with %s, the rules pass %d files or %d bytes", path,
                            RJ_ACL_FILES_MAX, RJ_ACL_MAX_BYTES);
    struct rj_acl_file *file = &files->items[files->count++];
    if (!(file->path = strdup(path)))
        return rj_error_nomem(err);
    files->size_bytes += (size_t)info.st_size;
    return rj_fs_load(&(rj_fs){&rj_posix_fs_ops}, path, RJ_ACL_MAX_BYTES, &file->text, err);
}

/* Editors keep their drafts under such names, and Kubernetes a second copy of each file. */
static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static bool is_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static rj_status add_directory(struct rj_acl_files *files, const char *directory, int depth,
                               rj_error *err)
{
    if (depth > DEPTH_MAX)
        return rj_error_set(err, RJ_ETOOBIG, "%s is more than %d directories deep", directory,
                            DEPTH_MAX);
    struct dirent **entries;
    int count = scandir(directory, &entries, is_visible, alphasort);
    if (count < 0)
        return rj_error_errno(err, errno, "list %s", directory);
    rj_status rc = RJ_OK;
    for (int i = 0; i < count; i++) {
        rj_path path;
        const char *name = entries[i]->d_name;
        rj_path_format(&path, "%s/%s", directory, name);
        if (rc == RJ_OK && is_directory(path.text))
            rc = add_directory(files, path.text, depth + 1, err);
        else if (rc == RJ_OK && fnmatch("*.y?(a)ml", name, FNM_EXTMATCH) == 0)
            rc = add_file(files, path.text, err);
        free(entries[i]);
    }
    free((void *)entries);
    return rc;
}

rj_status rj_acl_files_load(struct rj_acl_files *files, const char *path, rj_error *err)
{
    if (strlen(path) > PATH_MAX / 2)
        return rj_error_set(err, RJ_ETOOBIG, "aclFile has more than %d bytes", PATH_MAX / 2);
    rj_status rc = add_file(files, path, err);
    if (rc != RJ_OK && rc != RJ_ENOTFOUND)
        return rc;
    rj_path parent, directory;
    if (is_directory(rj_path_format(&directory, "%s/acl", rj_path_parent(&parent, path))))
        RJ_TRY(add_directory(files, directory.text, 1, err));
    return files->count > 0 ? RJ_OK : rc;
}

bool rj_acl_files_equal(const struct rj_acl_files *a, const struct rj_acl_files *b)
{
    bool are_equal = a->count == b->count;
    for (size_t i = 0; are_equal && i < a->count; i++)
        are_equal = rj_str_equal(rj_buf_str(&a->items[i].text), rj_buf_str(&b->items[i].text));
    return are_equal;
}

void rj_acl_files_free(struct rj_acl_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        free(files->items[i].path);
        rj_buf_free(&files->items[i].text);
    }
    *files = (struct rj_acl_files){0};
}

rj_status rj_acl_files_parse(const struct rj_acl_files *files, struct rj_rules **out, rj_error *err)
{
    struct rj_rules *rules = *out = rj_rules_new();
    if (!rules)
        return rj_error_nomem(err);
    for (size_t i = 0; i < files->count; i++) {
        rj_status rc = rj_rules_read(rules, rj_buf_str(&files->items[i].text), i, err);
        if (rc != RJ_OK)
            return rj_error_wrap(err, rc, "%s", files->items[i].path);
    }
    if (!rules->accounts && rj_allow_list_count(&rules->addresses) == 0)
        return rj_error_set(err, RJ_EINVAL,
                            "%s has no account and no address, so it would let nobody in",
                            files->items[0].path);
    return RJ_OK;
}
