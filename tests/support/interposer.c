/* Preloaded into a server, so that a test can make its disk and its clock misbehave. While a file
 * of one of the names below is in $RAMJET_INTERPOSER_DIR, that fault is on. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TEN_YEARS_SECONDS = 3650 * 86400 };

static bool is_on(const char *fault)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("RAMJET_INTERPOSER_DIR"), fault);
    return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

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

int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if ((clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) && is_on("clock_is_ahead"))
        now->tv_sec += TEN_YEARS_SECONDS;
    return result;
}
