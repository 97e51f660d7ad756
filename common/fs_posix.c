/* The file seam over Linux system calls.
 *
 * Writes never go through a mapping, so their errors come back as errors. Reads that must not
 * wait do: a pull gathers dozens of scattered records, and one mincore() and a copy cost far less
 * than a pread() for each. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fs.h"

enum {
    PROBE_PAGES = 512, /* The most that one mincore() call covers. */
    PREFETCH_BYTES = 2048,
    CACHE_LINE_BYTES = 64,
    PROBE_GAP_PAGES = 16 /* Looking at more unwanted pages than this costs more than a call. */
};

struct posix_file {
    int fd;
    _Atomic(char *) map; /* Made by the first cached read. */
    _Atomic size_t map_size;
};

static int errno_unless(bool succeeded)
{
    return succeeded ? 0 : errno;
}

static int fd_of(void *file)
{
    return ((struct posix_file *)file)->fd;
}

static int posix_open(rj_fs *fs, const char *path, enum rj_open_mode mode, void **out)
{
    static const int flags[] = {
        [RJ_OPEN_READ] = O_RDONLY, [RJ_OPEN_WRITE] = O_RDWR, [RJ_OPEN_CREATE] = O_RDWR | O_CREAT};
    (void)fs;
    struct posix_file *file = calloc(1, sizeof *file);
    if (!file)
        return ENOMEM;
    file->fd = open(path, flags[mode] | O_CLOEXEC, 0666);
    if (file->fd < 0) {
        int errnum = errno;
        free(file);
        return errnum;
    }
    *out = file;
    return 0;
}

static void posix_close(rj_fs *fs, void *handle)
{
    (void)fs;
    struct posix_file *file = handle;
    if (file->map)
        munmap(file->map, file->map_size);
    close(file->fd);
    free(file);
}

static int posix_read(rj_fs *fs, void *file, char *out, size_t size, int64_t offset)
{
    (void)fs;
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd_of(file), out + done, size - done, offset + (int64_t)done);
        if (got == 0)
            return ENODATA;
        if (got < 0 && errno != EINTR)
            return errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

static char *map_file(struct posix_file *file)
{
    char *map = file->map;
    struct stat status;
    if (map || fstat(file->fd, &status) != 0)
        return map;
    char *mine = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_SHARED, file->fd, 0);
    if (mine == MAP_FAILED)
        return NULL;
    /* Or a fault on a page that is in memory may start a read-ahead, which takes milliseconds. */
    (void)madvise(mine, (size_t)status.st_size, MADV_RANDOM);
    file->map_size = (size_t)status.st_size;
    if (atomic_compare_exchange_strong(&file->map, &map, mine))
        return mine;
    munmap(mine, (size_t)status.st_size);
    return map;
}

/* Whether every page of the extents is in memory. Neighbours share a probe. */
static bool resident(char *map, const struct rj_extent *extents, size_t count)
{
    int shift = __builtin_ctz((unsigned)getpagesize());
    unsigned char present[PROBE_PAGES];
    size_t probed_from = 0, probed_to = 0;
    for (size_t i = 0; i < count; i++) {
        size_t last = ((size_t)extents[i].offset + extents[i].size - 1) >> shift;
        for (size_t page = (size_t)extents[i].offset >> shift; page <= last; page++) {
            if (page < probed_from || page >= probed_to) {
                size_t end = last + 1;
                for (size_t j = i + 1; j < count && end - page < PROBE_PAGES; j++) {
                    if ((size_t)extents[j].offset >> shift > end + PROBE_GAP_PAGES)
                        break;
                    size_t next_last = ((size_t)extents[j].offset + extents[j].size - 1) >> shift;
                    end = RJ_MAX(end, next_last + 1);
                }
                probed_from = page;
                probed_to = RJ_MIN(end, page + PROBE_PAGES);
                if (mincore(map + (page << shift), (probed_to - page) << shift, present) != 0)
                    return false;
            }
            if (!(present[page - probed_from] & 1))
                return false;
        }
    }
    return true;
}

/* The processor would not guess where the next record lies, and finds its stride only late. */
static void prefetch(const char *bytes, size_t size)
{
    for (size_t at = 0; at < RJ_MIN(size, PREFETCH_BYTES); at += CACHE_LINE_BYTES)
        __builtin_prefetch(bytes + at, 0, 2);
}

/* Any trouble is EAGAIN: the read that may wait then meets it too, and names it. */
static int posix_read_cached(rj_fs *fs, void *handle, char *out, const struct rj_extent *extents,
                             size_t count)
{
    (void)fs;
    struct posix_file *file = handle;
    char *map = map_file(file);
    if (!map)
        return EAGAIN;
    size_t map_size = file->map_size;
    for (size_t i = 0; i < count; i++) {
        if (extents[i].size == 0 || (size_t)extents[i].offset + extents[i].size > map_size)
            return EAGAIN;
    }
    if (!resident(map, extents, count))
        return EAGAIN;
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < count)
            prefetch(map + extents[i + 1].offset, extents[i + 1].size);
        out = mempcpy(out, map + extents[i].offset, extents[i].size);
    }
    return 0;
}

static int posix_write(rj_fs *fs, void *file, const char *data, size_t size, int64_t offset)
{
    (void)fs;
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(fd_of(file), data + done, size - done, offset + (int64_t)done);
        if (put < 0 && errno != EINTR)
            return errno;
        done += put > 0 ? (size_t)put : 0;
    }
    return 0;
}

static int posix_resize(rj_fs *fs, void *file, int64_t size_bytes)
{
    (void)fs;
    return errno_unless(ftruncate(fd_of(file), size_bytes) == 0);
}

static int posix_reserve(rj_fs *fs, void *file, int64_t size_bytes)
{
    (void)fs;
    return errno_unless(fallocate(fd_of(file), 0, 0, size_bytes) == 0);
}

static int posix_erase(rj_fs *fs, void *file, struct rj_extent extent)
{
    (void)fs;
    int mode = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
    return errno_unless(fallocate(fd_of(file), mode, extent.offset, (off_t)extent.size) == 0);
}

static int posix_set_modified(rj_fs *fs, void *file, int64_t wall_ms)
{
    (void)fs;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {wall_ms / 1000, wall_ms % 1000 * 1000000}};
    return errno_unless(futimens(fd_of(file), times) == 0);
}

static int posix_sync(rj_fs *fs, void *file)
{
    (void)fs;
    return errno_unless(fdatasync(fd_of(file)) == 0);
}

/* An open-file-description lock conflicts with Java's, and also with a second store in this
 * process, which a traditional lock would let in. */
static int posix_lock(rj_fs *fs, void *file)
{
    (void)fs;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
    if (fcntl(fd_of(file), F_OFD_SETLK, &lock) == 0)
        return 0;
    return errno == EAGAIN || errno == EACCES ? EBUSY : errno;
}

static int posix_stat(rj_fs *fs, const char *path, struct rj_file_info *info)
{
    (void)fs;
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    *info = (struct rj_file_info){
        .size_bytes = status.st_size,
        .modified_ms = status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000,
        .is_directory = S_ISDIR(status.st_mode),
    };
    return 0;
}

static int posix_list(rj_fs *fs, const char *path, rj_buf *names)
{
    (void)fs;
    DIR *directory = opendir(path);
    if (!directory)
        return errno;
    for (struct dirent *entry; errno = 0, (entry = readdir(directory));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            rj_buf_add(names, entry->d_name, strlen(entry->d_name) + 1);
    }
    int errnum = errno;
    closedir(directory);
    return errnum;
}

static int posix_make_directory(rj_fs *fs, const char *path)
{
    (void)fs;
    return errno_unless(mkdir(path, 0777) == 0);
}

static int posix_remove(rj_fs *fs, const char *path)
{
    (void)fs;
    return errno_unless(remove(path) == 0);
}

static int posix_rename(rj_fs *fs, const char *from, const char *to)
{
    (void)fs;
    return errno_unless(rename(from, to) == 0);
}

static int with_directory(const char *path, int (*call)(int fd))
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int errnum = errno_unless(call(fd) == 0);
    close(fd);
    return errnum;
}

static int posix_sync_directory(rj_fs *fs, const char *path)
{
    (void)fs;
    return with_directory(path, fsync);
}

static int posix_sync_all(rj_fs *fs, const char *path)
{
    (void)fs;
    return with_directory(path, syncfs);
}

static int posix_space(rj_fs *fs, const char *path, struct rj_space *space)
{
    (void)fs;
    struct statvfs status;
    if (statvfs(path, &status) != 0)
        return errno;
    space->used_bytes = (int64_t)((status.f_blocks - status.f_bfree) * status.f_frsize);
    space->available_bytes = (int64_t)(status.f_bavail * status.f_frsize);
    return 0;
}

static int64_t posix_now_ms(rj_fs *fs)
{
    (void)fs;
    return rj_wall_ms();
}

static int posix_before_commit(rj_fs *fs)
{
    (void)fs;
    return 0;
}

const struct rj_fs_ops rj_posix_fs_ops = {
    .open = posix_open,
    .close = posix_close,
    .read = posix_read,
    .read_cached = posix_read_cached,
    .write = posix_write,
    .resize = posix_resize,
    .reserve = posix_reserve,
    .erase = posix_erase,
    .set_modified = posix_set_modified,
    .sync = posix_sync,
    .lock = posix_lock,
    .stat = posix_stat,
    .list = posix_list,
    .make_directory = posix_make_directory,
    .remove = posix_remove,
    .rename = posix_rename,
    .sync_directory = posix_sync_directory,
    .sync_all = posix_sync_all,
    .space = posix_space,
    .before_commit = posix_before_commit,
    .now_ms = posix_now_ms,
};
