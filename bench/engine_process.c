/* A workload's process: starting it, clearing up after it, and what it asks of the system. */
#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "bench/engine.h"

void rj_bench_fail(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "engine: %s\n", text);
    _exit(1);
}

static pid_t fork_dependent(void)
{
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}

pid_t rj_bench_fork(void)
{
    pid_t child = fork_dependent();
    if (child < 0)
        rj_bench_fail("fork: %s", strerror(errno));
    return child;
}

void *rj_bench_shared(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        rj_bench_fail("out of memory");
    return memory;
}

void *rj_bench_allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        rj_bench_fail("out of memory");
    return memory;
}

pthread_t rj_bench_thread(void *(*run)(void *), void *context)
{
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, run, context);
    if (failure)
        rj_bench_fail("start a thread: %s", strerror(failure));
    return thread;
}

void rj_bench_sleep_until(int64_t monotonic_ns)
{
    struct timespec due = {monotonic_ns / RJ_NS_PER_S, monotonic_ns % RJ_NS_PER_S};
    while (rj_monotonic_ns() < monotonic_ns)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

int64_t rj_bench_disk_read_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_inblock * 512;
}

/* `signals` are blocked, and SIGCHLD is one of them. Any other ends the child. */
static rj_status await(pid_t child, const sigset_t *signals, rj_error *err)
{
    int status;
    bool interrupted = false;
    while (waitpid(child, &status, WNOHANG) == 0) {
        int received = sigwaitinfo(signals, NULL);
        if (received > 0 && received != SIGCHLD) {
            interrupted = true;
            kill(child, SIGKILL);
        }
    }
    /* Its own children fall to us, and could write to the store until they have died. */
    while (wait(NULL) > 0)
        continue;
    if (interrupted)
        return rj_error_set(err, RJ_EAGAIN, "interrupted");
    if (WIFSIGNALED(status))
        return rj_error_set(err, RJ_EIO, "its process died of signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return rj_error_set(err, RJ_EIO, "see the standard error");
    return RJ_OK;
}

static rj_status run_child(const struct rj_bench_workload *workload, const struct rj_bench *bench,
                           const sigset_t *signals, struct rj_results *shared, rj_error *err)
{
    pid_t child = fork_dependent();
    if (child < 0)
        return rj_error_errno(err, errno, "fork");
    if (child > 0)
        return await(child, signals, err);
    workload->run(bench, shared);
    exit(0);
}

rj_status rj_bench_run(const struct rj_bench_workload *workload, struct rj_bench *bench,
                       struct rj_results *results, rj_error *err)
{
    static const int awaited[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP};
    sigset_t signals, before;
    sigemptyset(&signals);
    for (size_t i = 0; i < RJ_COUNT(awaited); i++)
        sigaddset(&signals, awaited[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct rj_results *shared = rj_bench_shared(sizeof *shared);

    rj_status rc;
    rj_path scratch;
    rj_path_format(&scratch, "%s/ramjet-bench-XXXXXX", bench->directory);
    if (mkdtemp(scratch.text)) {
        rj_path_format(&bench->store, "%s/store", scratch.text);
        rc = run_child(workload, bench, &signals, shared, err);
        rj_fs fs = {&rj_posix_fs_ops};
        rj_status removed = rj_fs_remove_tree(&fs, scratch.text, rc == RJ_OK ? err : NULL);
        rc = rc == RJ_OK ? removed : rc;
    } else {
        rc = rj_error_set(err, RJ_EIO, "make a directory in %s: %s", bench->directory,
                          strerror(errno));
    }
    *results = *shared;
    munmap(shared, sizeof *shared);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return rc;
}
