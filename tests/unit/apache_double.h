/* Writes to the fixture's store as Apache's broker does, with no help from the engine. Its messages
 * are those of put_numbered, but their checksum trailers are stale, as in Apache's retries. */
#ifndef RJ_TESTS_APACHE_DOUBLE_H
#define RJ_TESTS_APACHE_DOUBLE_H

#include "tests/unit/store_fixture.h"

struct apache_double {
    int64_t log_end;
    int64_t now_ms;   /* Each record takes a second. */
    bool is_lagging;  /* Records get no entries. */
    const char *keys; /* NULL for none. */
};
extern struct apache_double apache;

void apache_start(int64_t log_end);
/* Saves its checkpoint, with everything so far on disk. A crash needs no call. */
void apache_flush(void);
void apache_stop(void);

/* Appends the messages from `first` up to `end`. Gives the last one's log offset. */
int64_t apache_put(const char *topic, int32_t queue_id, int64_t first, int64_t end);

/* Appends any record whose topic is terminated. Its properties are the pairs up to a NULL. */
int64_t apache_put_record(struct rj_record record, const char *const *pairs, int64_t tag_code);

/* Replaces a file in config/. Single quotes stand for double ones. */
void apache_save(const char *name, const char *json);
/* Replaces topics.json. Each letter is a topic with two queues. */
void apache_save_topics(const char *letters);

const char *segment_name(int64_t log_offset);
const char *queue_file_name(const char *topic, int32_t queue_id, int64_t queue_offset);

int64_t group_offset(const char *topic, int32_t queue_id); /* Of group G, or -1. */
struct rj_entry filed_entry(const char *topic, int32_t queue_id, int64_t queue_offset);
void zero_entries(const char *topic, int32_t queue_id, int64_t first, int64_t end);
void zero_log(int64_t log_offset, size_t size);
void begin_apache(const char *topics);
/* Ends Ramjet's turn and begins Apache's. */
void hand_over(void (*end)(void));

#endif
