/* What each way of moving a record costs in CPU: from the log to a socket, and into the log. The
 * ways alternate, on one core, and a second core drains the socket. Any failure ends the program.
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/bytes.h"
#include "common/clock.h"
#include "common/error.h"

enum {
    RECORD_BYTES = 1280,
    PULL_RECORDS = 32,
    PULL_BYTES = PULL_RECORDS * RECORD_BYTES,
    QUEUES = 16,
    PULLS = 3200, /* They read the log once. */
    LOG_BYTES = PULLS * PULL_BYTES,
    SYNCED_WRITES = 200,
    ROUNDS = 7,
};

struct rig {
    const char *directory;
    int log, socket, pipe[2];
    char *map;
    char buffer[PULL_BYTES];
    uint32_t checksums; /* So that they are computed. */
};

static void need(bool succeeded, const char *what)
{
    if (!succeeded)
        err(1, "%s", what);
}

static void by_copy(struct rig *rig, const struct iovec *records)
{
    for (size_t i = 0; i < PULL_RECORDS; i++) {
        memcpy(rig->buffer + i * RECORD_BYTES, records[i].iov_base, RECORD_BYTES);
        rig->checksums += rj_crc31(rig->buffer + i * RECORD_BYTES, RECORD_BYTES);
    }
    need(write(rig->socket, rig->buffer, PULL_BYTES) == PULL_BYTES, "write");
}

static void by_pread(struct rig *rig, const struct iovec *records)
{
    for (size_t i = 0; i < PULL_RECORDS; i++) {
        char *to = rig->buffer + i * RECORD_BYTES;
        off_t offset = (char *)records[i].iov_base - rig->map;
        need(pread(rig->log, to, RECORD_BYTES, offset) == RECORD_BYTES, "pread");
        rig->checksums += rj_crc31(to, RECORD_BYTES);
    }
    need(write(rig->socket, rig->buffer, PULL_BYTES) == PULL_BYTES, "write");
}

static void check_in_place(struct rig *rig, const struct iovec *records)
{
    for (size_t i = 0; i < PULL_RECORDS; i++)
        rig->checksums += rj_crc31(records[i].iov_base, RECORD_BYTES);
}

static void by_writev(struct rig *rig, const struct iovec *records)
{
    check_in_place(rig, records);
    need(writev(rig->socket, records, PULL_RECORDS) == PULL_BYTES, "writev");
}

static void by_sendfile(struct rig *rig, const struct iovec *records)
{
    check_in_place(rig, records);
    need(setsockopt(rig->socket, IPPROTO_TCP, TCP_CORK, &(int){1}, sizeof(int)) == 0, "cork");
    for (size_t i = 0; i < PULL_RECORDS; i++) {
        off_t offset = (char *)records[i].iov_base - rig->map;
        need(sendfile(rig->socket, rig->log, &offset, RECORD_BYTES) == RECORD_BYTES, "sendfile");
    }
    need(setsockopt(rig->socket, IPPROTO_TCP, TCP_CORK, &(int){0}, sizeof(int)) == 0, "uncork");
}

static void by_vmsplice(struct rig *rig, const struct iovec *records)
{
    check_in_place(rig, records);
    need(vmsplice(rig->pipe[1], records, PULL_RECORDS, 0) == PULL_BYTES, "vmsplice");
    for (ssize_t left = PULL_BYTES, moved; left > 0; left -= moved) {
        moved = splice(rig->pipe[0], NULL, rig->socket, NULL, (size_t)left, 0);
        need(moved > 0, "splice");
    }
}

struct way {
    const char *name;
    double (*measure_us)(struct rig *rig, const struct way *way);
    void (*pull)(struct rig *rig, const struct iovec *records);
    bool variant;
};

static double measure_pulls(struct rig *rig, const struct way *way)
{
    int64_t began_ns = rj_thread_cpu_ns();
    for (size_t pull = 0; pull < PULLS; pull++) {
        size_t first = pull / QUEUES * QUEUES * PULL_RECORDS + pull % QUEUES;
        struct iovec records[PULL_RECORDS];
        for (size_t i = 0; i < PULL_RECORDS; i++)
            records[i] =
                (struct iovec){rig->map + (first + i * QUEUES) * RECORD_BYTES, RECORD_BYTES};
        way->pull(rig, records);
    }
    return (double)(rj_thread_cpu_ns() - began_ns) / 1e3 / (PULLS * PULL_RECORDS);
}

static int new_log(const struct rig *rig)
{
    int fd = open(rig->directory, O_TMPFILE | O_RDWR, 0600);
    need(fd >= 0 && fallocate(fd, 0, 0, LOG_BYTES) == 0 && fsync(fd) == 0, rig->directory);
    return fd;
}

static char *map_log(int fd)
{
    char *map = mmap(NULL, LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    need(map != MAP_FAILED, "mmap");
    return map;
}

static void write_turns(struct rig *rig, int fd, off_t count)
{
    for (off_t i = 0; i < count; i++)
        need(pwrite(fd, rig->buffer, PULL_BYTES, i * PULL_BYTES) == PULL_BYTES, "pwrite");
}

/* The sync counts, since it has to take each mapped page back from the writer. */
static double measure_appends(struct rig *rig, const struct way *way)
{
    int fd = new_log(rig);
    char *map = map_log(fd);
    int64_t began_ns = rj_thread_cpu_ns();
    for (size_t at = 0; way->variant && at < LOG_BYTES; at += PULL_BYTES)
        memcpy(map + at, rig->buffer, PULL_BYTES);
    if (!way->variant)
        write_turns(rig, fd, PULLS);
    need(fdatasync(fd) == 0, "fdatasync");
    int64_t used_ns = rj_thread_cpu_ns() - began_ns;
    munmap(map, LOG_BYTES);
    close(fd);
    return (double)used_ns / 1e3 / (PULLS * PULL_RECORDS);
}

static double measure_syncs(struct rig *rig, const struct way *way)
{
    int fd = new_log(rig);
    write_turns(rig, fd, way->variant ? SYNCED_WRITES : 0);
    need(fdatasync(fd) == 0, "fdatasync");
    int64_t began_ns = rj_monotonic_ns();
    for (off_t i = 0; i < SYNCED_WRITES; i++) {
        need(pwrite(fd, rig->buffer, PULL_BYTES, i * PULL_BYTES) == PULL_BYTES, "pwrite");
        need(fdatasync(fd) == 0, "fdatasync");
    }
    int64_t elapsed_ns = rj_monotonic_ns() - began_ns;
    close(fd);
    return (double)elapsed_ns / 1e3 / SYNCED_WRITES;
}

static const struct way ways[] = {
    {"CPU per pulled record: copy from a mapping, `write`", measure_pulls, by_copy, false},
    {"The same: `writev` from the mapping", measure_pulls, by_writev, false},
    {"The same: `vmsplice` from the mapping, `splice`", measure_pulls, by_vmsplice, false},
    {"The same: `sendfile` for each", measure_pulls, by_sendfile, false},
    {"The same: `pread` for each, `write`", measure_pulls, by_pread, false},
    {"CPU per appended record: `pwrite`", measure_appends, NULL, false},
    {"The same: copy to a mapping", measure_appends, NULL, true},
    {"Time to write and sync 32 records: reserved blocks", measure_syncs, NULL, false},
    {"The same: blocks written before", measure_syncs, NULL, true},
};

/* To the last of the cores allowed, or the first. */
static void pin(bool to_last)
{
    cpu_set_t allowed, one;
    need(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "find the cores");
    int core = to_last ? CPU_SETSIZE - 1 : 0;
    while (!CPU_ISSET(core, &allowed))
        core += to_last ? -1 : 1;
    CPU_ZERO(&one);
    CPU_SET(core, &one);
    need(sched_setaffinity(0, sizeof one, &one) == 0, "choose a core");
}

static void *drain(void *listener)
{
    char bytes[256 << 10];
    pin(false);
    int fd = accept(*(const int *)listener, NULL, NULL);
    while (read(fd, bytes, sizeof bytes) > 0)
        continue;
    close(fd);
    return NULL;
}

static pthread_t connect_to_drain(struct rig *rig, int *listener)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    pthread_t drainer;
    *listener = socket(AF_INET, SOCK_STREAM, 0);
    rig->socket = socket(AF_INET, SOCK_STREAM, 0);
    need(bind(*listener, any, size) == 0 && listen(*listener, 1) == 0 &&
             getsockname(*listener, any, &size) == 0 && connect(rig->socket, any, size) == 0 &&
             setsockopt(rig->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0,
         "connect on loopback");
    need(pthread_create(&drainer, NULL, drain, listener) == 0, "start a thread");
    return drainer;
}

static int by_value(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

int main(int argc, char **argv)
{
    if (argc != 2 || argv[1][0] == '-') {
        fputs("Usage: paths DIRECTORY\n\nPrints what each way of moving records costs there.\n",
              stderr);
        return 2;
    }
    struct rig rig = {.directory = argv[1]};
    int listener;
    arc4random_buf(rig.buffer, sizeof rig.buffer);
    rig.log = new_log(&rig);
    write_turns(&rig, rig.log, PULLS);
    rig.map = map_log(rig.log);
    need(fdatasync(rig.log) == 0 && pipe(rig.pipe) == 0 &&
             fcntl(rig.pipe[1], F_SETPIPE_SZ, 1 << 20) > 0,
         "make a pipe");
    pthread_t drainer = connect_to_drain(&rig, &listener);
    pin(true);

    double samples[RJ_COUNT(ways)][ROUNDS];
    measure_pulls(&rig, &ways[0]); /* Maps the pages. */
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < RJ_COUNT(ways); i++)
            samples[i][round] = ways[i].measure_us(&rig, &ways[i]);
    }
    close(rig.socket);
    pthread_join(drainer, NULL);

    puts("| Records of 1,280 bytes, 32 at a time | Median (least to most), µs |\n| --- | --- |");
    for (size_t i = 0; i < RJ_COUNT(ways); i++) {
        qsort(samples[i], ROUNDS, sizeof(double), by_value);
        printf("| %s | %.2f (%.2f to %.2f) |\n", ways[i].name, samples[i][ROUNDS / 2],
               samples[i][0], samples[i][ROUNDS - 1]);
    }
    return 0;
}
