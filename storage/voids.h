/* Void records, which a repair lays over the log's wounds. Each lost message gets one with its
 * queue and number, so that numbering holds and a queue can be rebuilt. The rest of a wound is
 * filled with voids of no queue, or with the end-of-segment marker. */
#ifndef RJ_STORAGE_VOIDS_H
#define RJ_STORAGE_VOIDS_H

#include "storage/survey.h"

struct rj_void {
    struct rj_extent extent;
    const struct rj_queue *queue; /* NULL for filling. */
    int64_t queue_offset;
    int64_t store_ms;
};

/* Fills `voids`, in the log's order, so that they cover every wound but one that ends the log. */
rj_status rj_voids_plan(struct rj_survey *survey, rj_buf *voids, rj_error *err);

/* Writes one into a file that stands for its segment, and holds zeros there. */
rj_status rj_void_write(rj_store *store, const struct rj_void *each, rj_file *segment,
                        rj_error *err);

#endif
