/* A store on the real file system, with small files, for the engine's tests. Each test is a
 * process of its own, and so has its own. Any failure here fails the test. */
#ifndef RJ_TESTS_STORE_FIXTURE_H
#define RJ_TESTS_STORE_FIXTURE_H

#include "storage/engine.h"
#include "tests/unit/unit.h"

enum { SEGMENT_BYTES = 4096, ENTRIES_PER_FILE = 10, INDEX_SLOTS = 16, INDEX_ENTRIES = 100 };
/* What put_numbered writes to a topic of one letter, and how many of those fill a segment. */
enum { NUMBERED_BODY_BYTES = 88, NUMBERED_BYTES = 200, NUMBERED_PER_SEGMENT = 20 };

extern rj_store_conf *conf; /* Starts no threads, unless the test says so. */
extern rj_store *store;
extern rj_error err;
extern rj_fs real_fs;

/* Has each test begin with `conf` and no store, and end with both freed. */
void use_store_fixture(TCase *tests);

/* Gives the store a disk of 1,000,000 bytes and a clock that move only when the test says so. Files
 * are dated by that clock, which starts at noon. */
extern _Atomic int64_t disk_used_bytes, clock_ms;
void use_scripted_machine(void);

rj_status try_open(void);
void open_store(void);
/* Opens a new store with topic T. */
void open_with_topic(int32_t queue_count);
void close_store(void);
void kill_store(void);
bool was_logged(const char *words);

/* Appends one message. Gives its log offset. */
int64_t put(const char *topic, int32_t queue_id, const char *body, const char *const *properties);
rj_status try_put(const char *topic, int32_t queue_id, const char *body);
/* Appends messages whose bodies tell their queue and offset. */
void put_numbered(const char *topic, int32_t queue_id, int count);
/* The queue has exactly those from `min` up to `max`. */
void expect_numbered(const char *topic, int32_t queue_id, int64_t min, int64_t max);
int64_t figure(const char *name);

/* These take names inside the store. The path is good until the next call. */
const char *path_of(const char *name);
bool file_exists(const char *name);
void read_file(const char *name, int64_t offset, char *out, size_t size);
void write_file(const char *name, int64_t offset, rj_str bytes); /* Made if absent. */
void zero_file(const char *name, int64_t offset, size_t size);
void remove_file(const char *name); /* Or a whole directory. */

#endif
