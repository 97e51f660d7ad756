/* How each broker process is doing. */
#ifndef RJ_CLI_NODES_H
#define RJ_CLI_NODES_H

#include "cli/question.h"

/* Appends a row for each of a broker's nodes. All have cluster, broker, id, address, role and
 * state. One that answers has what it tells of: version, diskUsedPercent, diskFreeBytes,
 * maxLogOffset, lagBytes, epoch, replicas. The state is "ok", or else `problem` explains it:
 * "unreachable", "silent", "denied", "full", "not copying", "alone" or "unwell". */
void rj_survey_nodes(struct rj_admin *admin, const struct rj_route_broker *broker, json_t *rows);

static inline bool rj_node_is(const json_t *row, const char *state)
{
    return rj_str_equal(rj_json_str(row, "state"), rj_str_of(state));
}

#endif
