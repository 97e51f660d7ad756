/* Which of the key index's files to keep after Apache's broker has run. Recovery indexes what
 * follows the last of them. */
#ifndef RJ_STORAGE_APACHE_INDEX_H
#define RJ_STORAGE_APACHE_INDEX_H

#include "storage/apache_survey.h"

/* Removes the others, not durably. Apache's full files are on disk up to `indexed_ms`. `*is_whole`
 * says that all files have stayed. */
rj_status rj_apache_index_tidy(const struct rj_apache_survey *survey, int64_t indexed_ms,
                               bool *is_whole, rj_error *err);

/* Replaces what LMDB knows of the index. */
rj_status rj_apache_index_put(const struct rj_apache_survey *survey, bool is_whole, rj_txn *txn,
                              rj_error *err);

#endif
