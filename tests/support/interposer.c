/* Preloaded into a server, so that a test can make its disk and its clock misbehave. While a file
 * of one of the names below is in $RAMJET_INTERPOSER_DIR, that fault is on. The wall clock is
 * ahead by as many milliseconds as the file clock_ahead has bytes. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Negative if there is no such file. */
static long size_of(const char *name)
{
    char path[PATH_MAX];
    struct statx status;
    snprintf(path, sizeof path, "%s/%s", getenv("RAMJET_INTERPOSER_DIR"), name);
    if (syscall(SYS_statx, AT_FDCWD, path, 0, STATX_SIZE, &status) != 0)
        return -1;
    return (long)status.stx_size;
}

static bool is_on(const char *fault)
{
    return size_of(fault) >= 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int fdatasync(int fd)
{
    while (is_on("syncs_hang"))
        usleep(1000);
    if (is_on("syncs_fail")) {
        errno = EIO;
        return -1;
    }
    return is_on("syncs_are_free") ? 0 : (int)syscall(SYS_fdatasync, fd);
}

static bool is_a_segment(int fd)
{
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/commitlog/");
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    if (is_on("log_writes_fail") && is_a_segment(fd)) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    long ahead_ms = clock == CLOCK_REALTIME ? size_of("clock_ahead") : 0;
    if (ahead_ms > 0) {
        long ns = now->tv_nsec + ahead_ms % 1000 * 1000000;
        *now = (struct timespec){now->tv_sec + ahead_ms / 1000 + ns / 1000000000, ns % 1000000000};
    }
    return result;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
