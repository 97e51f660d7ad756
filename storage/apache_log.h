/* Reading the end of the log that Apache has left: where it is, and whether what stops the reading
 * there is a torn write or damage. */
#ifndef RJ_STORAGE_APACHE_LOG_H
#define RJ_STORAGE_APACHE_LOG_H

#include "storage/apache_survey.h"

/* Ends the stamped ranges of `known`, in memory, at the first record that Ramjet did not write.
 * Sets `is_intact` and `scan_max`, since Apache may have cut the log and written over it. */
rj_status rj_apache_survey_stamps(struct rj_apache_survey *survey, rj_error *err);

/* `*store_ms` is negative if no sound record is there. */
rj_status rj_apache_survey_time_at(const struct rj_apache_survey *survey, int64_t log_offset,
                                   int64_t *store_ms, rj_error *err);

/* The start of the newest segment that begins with a record stored no later than `store_ms`, or
 * else of the log. */
rj_status rj_apache_survey_segment_at(const struct rj_apache_survey *survey, int64_t store_ms,
                                      int64_t *log_offset, rj_error *err);

/* Reads the log from `scan_from`. Finds `log_end` and the queues' runs, and drops the entries that
 * point at no record of theirs. */
rj_status rj_apache_survey_log(struct rj_apache_survey *survey, rj_error *err);

#endif
