/* One file of the key index, in Apache's layout: a header, a table of slots, and entries that each
 * slot chains from newest to oldest. Only a key's hash is kept, so a hit must be confirmed against
 * its record. */
#ifndef RJ_INDEX_INDEX_FILE_H
#define RJ_INDEX_INDEX_FILE_H

#include "common/fs.h"
#include "common/record.h"

enum { RJ_INDEX_HEADER_BYTES = 40, RJ_INDEX_SLOT_BYTES = 4, RJ_INDEX_ENTRY_BYTES = 20 };

struct rj_index_geometry {
    int64_t slot_count;
    int64_t entry_count; /* Number 0 is never used. */
};

struct rj_index_header {
    int64_t first_ms, last_ms;
    int64_t first_log_offset, last_log_offset;
    int64_t used_slots;
    int64_t next_entry;
};

struct rj_index_entry {
    int32_t hash;
    int64_t log_offset;
    int32_t seconds; /* Since the header's first time, and never negative. */
    int32_t previous;
};

static inline int64_t rj_index_entry_position(struct rj_index_geometry geometry, int64_t number)
{
    return RJ_INDEX_HEADER_BYTES + geometry.slot_count * RJ_INDEX_SLOT_BYTES +
           number * RJ_INDEX_ENTRY_BYTES;
}

static inline int64_t rj_index_file_bytes(struct rj_index_geometry geometry)
{
    return rj_index_entry_position(geometry, geometry.entry_count);
}

/* A file is named by the local time at which it was made, as 17 digits. */
bool rj_index_name_parse(const char *name, int64_t *number);
int64_t rj_index_name_of_time(int64_t wall_ms);

struct rj_index_entry rj_index_entry_get(const char *at);
char *rj_index_entry_put(char *at, struct rj_index_entry entry);

/* RJ_ECORRUPT if it cannot be a header of this geometry. */
rj_status rj_index_header_read(rj_file *file, struct rj_index_geometry geometry,
                               struct rj_index_header *header, rj_error *err);
rj_status rj_index_header_write(rj_file *file, const struct rj_index_header *header, rj_error *err);

/* A key is hashed as "topic#key". The first call does the part that all of a topic's keys share. */
int32_t rj_key_hash_of_topic(rj_str topic);
int32_t rj_key_hash(int32_t topic_hash, rj_str key);

/* The keys of a message: its unique key, then each word of KEYS. */
struct rj_keys {
    rj_str unique, words;
};
bool rj_keys_next(struct rj_keys *keys, rj_str *key);

/* All that indexes need from a message's properties, in one pass. */
void rj_properties_for_indexes(rj_str properties, rj_str *tag, struct rj_keys *keys);

#endif
