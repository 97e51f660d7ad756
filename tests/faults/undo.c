/* Preloaded into a broker, so that a power cut can take back what was not synced; disk.py does.
 *
 * The file $RAMJET_UNDO_LOG lies on the file system that stands for the disk. Before any other file
 * there is changed, the log gets what the change destroys. A sync covers what had been written when
 * it began, and counts only once it has returned. Changes to directories last at once. */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum { SYNC_US = 5000, ALL_FILES = 0 };

struct entry {
    int64_t is_sync;
    int64_t inode;
    int64_t offset;     /* In the file; for a sync, how much of this log it covers. */
    int64_t file_bytes; /* Before the change. */
    int64_t old_bytes;  /* That many follow. */
};

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER;
static int log_fd;
static dev_t disk;

__attribute__((constructor)) static void open_log(void)
{
    struct stat status;
    const char *path = getenv("RAMJET_UNDO_LOG");
    log_fd = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    if (log_fd < 0 || fstat(log_fd, &status) != 0)
        abort();
    disk = status.st_dev;
}

static void append(struct entry entry, void *old)
{
    struct iovec parts[] = {{&entry, sizeof entry}, {old, (size_t)entry.old_bytes}};
    if (syscall(SYS_writev, log_fd, parts, 2) != (long)sizeof entry + entry.old_bytes)
        abort();
}

static bool is_on_disk(int fd, struct stat *status)
{
    return fstat(fd, status) == 0 && status->st_dev == disk && S_ISREG(status->st_mode);
}

/* Returns whether it has taken the lock, which keeps a sync from beginning before the change. */
static bool begin_change(int fd, int64_t offset, int64_t size)
{
    struct stat status;
    if (!is_on_disk(fd, &status) || (fcntl(fd, F_GETFL) & O_DSYNC))
        return false;
    pthread_mutex_lock(&changing);
    if (fstat(fd, &status) != 0)
        abort();
    int64_t held = status.st_size > offset ? status.st_size - offset : 0;
    int64_t old_bytes = size < held ? size : held;
    char *old = malloc((size_t)old_bytes + 1);
    if (!old || (old_bytes > 0 && pread(fd, old, (size_t)old_bytes, offset) != old_bytes))
        abort();
    append((struct entry){false, (int64_t)status.st_ino, offset, status.st_size, old_bytes}, old);
    free(old);
    return true;
}

static long end_change(bool locked, long result)
{
    if (locked)
        pthread_mutex_unlock(&changing);
    return result;
}

static int sync_inode(int64_t inode)
{
    pthread_mutex_lock(&changing);
    int64_t covered = lseek(log_fd, 0, SEEK_END);
    pthread_mutex_unlock(&changing);
    usleep(SYNC_US);
    append((struct entry){.is_sync = true, .inode = inode, .offset = covered}, NULL);
    return 0;
}

static int sync_file(int fd, long call)
{
    struct stat status;
    return is_on_disk(fd, &status) ? sync_inode((int64_t)status.st_ino) : (int)syscall(call, fd);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    bool locked = begin_change(fd, offset, (int64_t)size);
    return end_change(locked, syscall(SYS_pwrite64, fd, bytes, size, offset));
}

/* LMDB writes runs of pages so. */
ssize_t writev(int fd, const struct iovec *parts, int count)
{
    int64_t size = 0;
    for (int i = 0; i < count; i++)
        size += (int64_t)parts[i].iov_len;
    bool locked = begin_change(fd, lseek(fd, 0, SEEK_CUR), size);
    return end_change(locked, syscall(SYS_writev, fd, parts, count));
}

int ftruncate(int fd, off_t size)
{
    bool locked = begin_change(fd, size, INT64_MAX);
    return (int)end_change(locked, syscall(SYS_ftruncate, fd, size));
}

int fallocate(int fd, int mode, off_t offset, off_t size)
{
    bool locked = begin_change(fd, offset, mode == 0 ? 0 : size);
    return (int)end_change(locked, syscall(SYS_fallocate, fd, mode, offset, size));
}

int fsync(int fd)
{
    return sync_file(fd, SYS_fsync);
}

int fdatasync(int fd)
{
    return sync_file(fd, SYS_fdatasync);
}

int syncfs(int fd)
{
    struct stat status;
    bool is_ours = fstat(fd, &status) == 0 && status.st_dev == disk;
    return is_ours ? sync_inode(ALL_FILES) : (int)syscall(SYS_syncfs, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
