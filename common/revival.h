/* What the command and the broker agree on when they resend dead letters. */
#ifndef RJ_COMMON_REVIVAL_H
#define RJ_COMMON_REVIVAL_H

#include "common/record.h"

/* The group of Apache's tools. Its offset in a dead letter topic marks those that were resent. */
#define RJ_TOOLS_GROUP "TOOLS_CONSUMER"

/* Adds a dead letter's properties, less those that made it wait or counted its failures, which must
 * not act again. */
void rj_properties_revive(rj_str properties, bool to_original_topic, rj_buf *out);

#endif
