/* Finding the entries in the queue files that Apache has left. A power cut leaves holes in them,
 * and Apache's recovery does not erase the entries that it drops. */
#ifndef RJ_STORAGE_APACHE_QUEUES_H
#define RJ_STORAGE_APACHE_QUEUES_H

#include "storage/apache_survey.h"

/* Surveys each queue that has a directory. Entries that point below `believed` are taken to have no
 * hole; the others are read one by one. */
rj_status rj_apache_survey_queue_files(struct rj_apache_survey *survey, int64_t believed,
                                       rj_error *err);

/* Counts a queue's last entry as litter. */
rj_status rj_apache_survey_drop_last(struct rj_apache_survey *survey, struct rj_found_topic *topic,
                                     int32_t queue_id, rj_error *err);

#endif
