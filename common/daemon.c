#include "common/daemon.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

enum { MAPPED_BLOCK_MIN_BYTES = 192 << 10 }; /* Above what each read of a cold segment takes. */

static sigset_t stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    return signals;
}

void rj_daemon_prepare(void)
{
    sigset_t signals = stop_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Left alone, glibc raises this to the largest block freed so far. Each thread's arena then
     * keeps the most that it ever held, and the process swells for hours. */
    mallopt(M_MMAP_THRESHOLD, MAPPED_BLOCK_MIN_BYTES);
    struct rlimit descriptors;
    if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
        descriptors.rlim_cur = descriptors.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptors);
    }
}

bool rj_daemon_wait_for_stop(int64_t timeout_ms)
{
    sigset_t signals = stop_signals();
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000};
    /* SIGSTOP and SIGCONT interrupt the wait, and are no reason to stop. */
    while (sigtimedwait(&signals, NULL, timeout_ms < 0 ? NULL : &timeout) < 0) {
        if (errno != EINTR)
            return false;
    }
    return true;
}
