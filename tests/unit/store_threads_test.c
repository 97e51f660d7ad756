/* Everything at once, for the sanitizers to watch. Topic T must come through untouched while topic
 * D is deleted and made again. */
#include <semaphore.h>
#include <time.h>

#include "storage/append.h"
#include "storage/checkpoint.h"
#include "storage/fetch.h"
#include "storage/flush.h"
#include "storage/offsets.h"
#include "storage/recovery.h"
#include "storage/watch.h"
#include "tests/unit/store_fixture.h"

enum { APPENDERS = 3, ROUNDS = 150, RUN_MAX = 4, QUEUES = 2, ROUNDS_PER_DELETION = 10 };

/* check's own assertions take a lock, which would hide races. */
#define MUST(call)                                   \
    do {                                             \
        if ((call) != RJ_OK)                         \
            ck_abort_msg("%s: %s", #call, why.text); \
    } while (0)
#define MUST_UNLESS_DELETED(call)                \
    do {                                         \
        rj_status rc_ = (call);                  \
        MUST(rc_ == RJ_ENOTFOUND ? RJ_OK : rc_); \
    } while (0)

/* A message's body. */
struct label {
    int32_t appender, serial;
    uint64_t topic_id;
};

struct sent {
    int64_t queue_offset, log_offset;
};

static struct appender {
    int32_t number, count;
    struct sent sent[ROUNDS * RUN_MAX];
} appenders[APPENDERS];

static atomic_bool finished;
static _Atomic int deletions;

static void pause_briefly(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 200000}, NULL);
}

static void add_run(rj_batch *batch, struct rj_topic *topic, int32_t queue_id, struct label label,
                    int count)
{
    rj_error why;
    rj_str host = RJ_STR("\x7f\0\0\1\0\0\0\0");
    struct rj_record record = {.queue_id = queue_id,
                               .born_host = host,
                               .store_host = host,
                               .body = {(const char *)&label, sizeof label},
                               .topic = topic->name};
    label.topic_id = topic->id;
    for (int i = 0; i < count; i++, label.serial++)
        MUST(rj_batch_add_record(batch, topic, &record, i > 0, &why));
}

static void append_round(struct appender *self, rj_batch *batch, int round)
{
    rj_error why;
    struct rj_topic *topic;
    struct label label = {self->number, self->count, 0};
    int count = 1 + round % RUN_MAX;
    rj_batch_clear(batch);
    MUST(rj_batch_topic(batch, RJ_STR("T"), &topic, &why));
    add_run(batch, topic, 0, label, count);
    if (rj_batch_topic(batch, RJ_STR("D"), &topic, &why) == RJ_OK)
        add_run(batch, topic, round % QUEUES, label, 2);
    MUST(rj_store_write(store, batch, &why));
    for (int i = 0; i < count; i++) {
        struct sent *sent = &self->sent[self->count++];
        *sent = (struct sent){rj_batch_queue_offset(batch, i), rj_batch_log_offset(batch, i)};
        RJ_ASSERT(i == 0 || sent->queue_offset == sent[-1].queue_offset + 1);
    }
}

static void *append(void *self)
{
    rj_error why;
    rj_batch *batch;
    MUST(rj_batch_new(store, &batch, &why));
    for (int round = 0; round < ROUNDS; round++) {
        while (deletions < round / ROUNDS_PER_DELETION)
            pause_briefly();
        append_round(self, batch, round);
        pause_briefly();
    }
    rj_batch_free(batch);
    return NULL;
}

static struct label label_of(const struct rj_record *record)
{
    struct label label;
    RJ_ASSERT(record->body.size == sizeof label);
    memcpy(&label, record->body.data, sizeof label);
    return label;
}

struct reader {
    rj_mailbox mailbox;
    sem_t woken;
    struct rj_watch watch;
    int32_t serials[APPENDERS]; /* The least that may come next. */
};

static void wake(rj_mailbox *mailbox)
{
    sem_post(&RJ_CONTAINER(mailbox, struct reader, mailbox)->woken);
}

static void do_nothing(rj_task *task)
{
    (void)task;
}

/* Reads queue 0 until the topic is deleted or `count` is reached. A lost wake-up hangs it. */
static void follow(struct rj_topic *topic, int64_t count)
{
    rj_error why;
    rj_buf bytes = {0};
    struct reader reader = {0};
    sem_init(&reader.woken, 0, 0);
    rj_mailbox_init(&reader.mailbox, wake);
    rj_watch_init(&reader.watch, &reader.mailbox, do_nothing);
    struct rj_fetch fetch = {.topic = topic, .max_count = 7, .max_examined = 7, .max_bytes = 4096};
    while (fetch.queue_offset < count && !topic->deleted) {
        RJ_ASSERT(rj_store_watch_queue(store, topic, 0, fetch.queue_offset, &reader.watch));
        while (!rj_mailbox_run(&reader.mailbox))
            sem_wait(&reader.woken);
        rj_buf_clear(&bytes);
        rj_status rc = rj_store_fetch(store, &fetch, &bytes, &why);
        fetch.may_wait = rc == RJ_EAGAIN;
        MUST(rc == RJ_EAGAIN || (rc == RJ_ENOTFOUND && topic->deleted) ? RJ_OK : rc);
        struct rj_record record;
        for (size_t at = 0; at < bytes.size; at += record.size_bytes) {
            MUST(rj_record_decode((rj_str){bytes.data + at, bytes.size - at}, &record, &why));
            struct label label = label_of(&record);
            RJ_ASSERT(label.topic_id == topic->id && record.queue_offset == fetch.queue_offset);
            RJ_ASSERT(label.serial >= reader.serials[label.appender]);
            reader.serials[label.appender] = label.serial;
            fetch.queue_offset++;
        }
        MUST_UNLESS_DELETED(
            rj_store_commit_offset(store, RJ_STR("G"), topic, 0, fetch.queue_offset, &why));
    }
    /* A poster wakes us under the state lock, and may not have left yet. */
    RJ_ASSERT(!rj_store_unwatch(store, &reader.watch));
    rj_mailbox_destroy(&reader.mailbox);
    sem_destroy(&reader.woken);
    rj_buf_free(&bytes);
}

static int64_t total_count(void)
{
    int64_t count = 0;
    for (int round = 0; round < ROUNDS; round++)
        count += APPENDERS * (1 + round % RUN_MAX);
    return count;
}

static void *read_steady_topic(void *unused)
{
    struct rj_topic *topic = rj_store_topic(store, RJ_STR("T"));
    follow(topic, total_count());
    rj_topic_release(topic);
    return unused;
}

static void *read_doomed_topic(void *unused)
{
    for (; !finished; pause_briefly()) {
        struct rj_topic *topic = rj_store_topic(store, RJ_STR("D"));
        if (topic)
            follow(topic, INT64_MAX);
        rj_topic_release(topic);
    }
    return unused;
}

static void *delete_and_create(void *unused)
{
    rj_error why;
    for (; !finished; deletions++) {
        MUST(rj_store_create_topic(store, "D", QUEUES, &why));
        for (int i = 0; i < 10; i++)
            pause_briefly();
        MUST(rj_store_delete_topic(store, RJ_STR("D"), &why));
    }
    return unused;
}

static void *make_checkpoints(void *unused)
{
    rj_error why;
    for (int i = 0; !finished; i++, pause_briefly()) {
        MUST(rj_checkpoint(store, i % 3 ? RJ_FILE_ALL_TAILS : RJ_FILE_LONG_TAILS, &why));
        MUST(rj_store_save_offsets(store, &why));
    }
    return unused;
}

static pthread_t start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, run, argument), 0);
    return thread;
}

static void expect_all_that_was_sent(void)
{
    ck_assert_int_eq(rj_store_range(store, rj_topic_find(store, RJ_STR("T")), 0).max,
                     total_count());
    rj_buf bytes = {0};
    for (const struct appender *each = appenders; each < appenders + APPENDERS; each++) {
        for (int32_t serial = 0; serial < each->count; serial++) {
            struct rj_record record;
            rj_buf_clear(&bytes);
            EXPECT_OK(
                rj_store_fetch_at(store, each->sent[serial].log_offset, &bytes, &record, &err));
            struct label label = label_of(&record);
            ck_assert(label.appender == each->number && label.serial == serial &&
                      record.queue_offset == each->sent[serial].queue_offset);
        }
    }
    rj_buf_free(&bytes);
}

START_TEST(concurrent_batches_keep_their_offsets_while_a_busy_topic_is_deleted)
{
    conf->no_threads = false;
    conf->flush_mode = _i;
    conf->flush_interval_ms = 2;
    open_with_topic(1);
    pthread_t others[] = {start(read_doomed_topic, NULL), start(delete_and_create, NULL),
                          start(make_checkpoints, NULL)};
    pthread_t workers[APPENDERS + 2] = {[APPENDERS] = start(read_steady_topic, NULL),
                                        start(read_steady_topic, NULL)};
    for (int i = 0; i < APPENDERS; i++) {
        appenders[i].number = i;
        workers[i] = start(append, &appenders[i]);
    }
    for (size_t i = 0; i < RJ_COUNT(workers); i++)
        pthread_join(workers[i], NULL);
    finished = true;
    for (size_t i = 0; i < RJ_COUNT(others); i++)
        pthread_join(others[i], NULL);
    expect_all_that_was_sent();
    kill_store();
    open_store();
    expect_all_that_was_sent();
    close_store();
}
END_TEST

static int ignore(void *context, const rj_message *message)
{
    (void)context;
    (void)message;
    return 0;
}

/* A read that a truncation overtakes may fail; it must only do no harm. */
static void *read_and_add_queues(void *unused)
{
    rj_error why;
    for (int32_t i = 0; !finished; i++, pause_briefly()) {
        (void)rj_store_read(store, "T", 0, 0, SIZE_MAX, ignore, NULL, NULL);
        MUST(rj_store_set_group_offset(store, "G", "T", i % 500, 0, &why));
    }
    return unused;
}

START_TEST(the_log_is_truncated_under_its_readers)
{
    conf->no_threads = false;
    open_with_topic(500);
    put_numbered("T", 0, 5);
    pthread_t reader = start(read_and_add_queues, NULL);
    for (int round = 0; round < 10; round++) {
        put_numbered("T", 0, 50);
        expect_numbered("T", 0, 0, 55);
        EXPECT_OK(rj_store_truncate(store, 5 * NUMBERED_BYTES, &err));
    }
    put_numbered("T", 0, 50);
    finished = true;
    pthread_join(reader, NULL);
    close_store();
    open_store();
    expect_numbered("T", 0, 0, 55);
}
END_TEST

void unit_suite(TCase *tests)
{
    use_store_fixture(tests);
    tcase_add_loop_test(tests, concurrent_batches_keep_their_offsets_while_a_busy_topic_is_deleted,
                        RJ_FLUSH_ASYNC, RJ_FLUSH_SYNC + 1);
    tcase_add_test(tests, the_log_is_truncated_under_its_readers);
}
