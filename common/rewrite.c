#include "common/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/fs.h"

static rj_status write_draft(int fd, rj_str content, const struct stat *old, rj_error *err)
{
    /* Only root may give a file away; others keep the group if they are in it. */
    if (fchown(fd, old->st_uid, old->st_gid) != 0 && fchown(fd, (uid_t)-1, old->st_gid) != 0 &&
        errno != EPERM)
        return rj_error_errno(err, errno, "set the owner");
    if (fchmod(fd, old->st_mode & ALLPERMS) != 0)
        return rj_error_errno(err, errno, "set the mode");
    for (size_t done = 0; done < content.size;) {
        ssize_t written = write(fd, content.data + done, content.size - done);
        if (written < 0)
            return rj_error_errno(err, errno, "write");
        done += (size_t)written;
    }
    return fsync(fd) == 0 ? RJ_OK : rj_error_errno(err, errno, "sync");
}

static rj_status replace_file(const char *path, rj_str content, const struct stat *old,
                              rj_error *err)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return rj_error_errno(err, errno, "create a file beside it");
    rj_status rc = write_draft(fd, content, old, err);
    close(fd);
    if (rc == RJ_OK && rename(draft, path) != 0)
        rc = rj_error_errno(err, errno, "replace it");
    if (rc != RJ_OK)
        unlink(draft);
    return rc;
}

rj_status rj_rewrite(const char *path, const char *suffix, rj_str content, const rj_logger *logger,
                     rj_error *err)
{
    rj_path real, target, directory;
    struct stat old;
    if (!realpath(path, real.text) || stat(real.text, &old) != 0 || access(real.text, W_OK) != 0)
        return rj_error_errno(err, errno, "open it for writing");
    if (snprintf(target.text, sizeof target.text, "%s%s", real.text, suffix) >= PATH_MAX)
        return rj_error_errno(err, ENAMETOOLONG, "open it for writing");
    RJ_TRY(replace_file(target.text, content, &old, err));
    /* The new file is in place, so the change stands whatever comes of this. */
    rj_error cause;
    if (rj_fs_sync_directory(&(rj_fs){&rj_posix_fs_ops}, rj_path_parent(&directory, real.text),
                             &cause) != RJ_OK)
        rj_log(logger, RJ_LOG_WARN, "a power cut may undo the change to %s: %s", path, cause.text);
    return RJ_OK;
}
