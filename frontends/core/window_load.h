/* Computing the windows of idempotent topics from the log. Nothing is saved for them, so they hold
 * exactly what recovery has kept, and a start does not wait for them: the first send does. */
#ifndef RJ_CORE_WINDOW_LOAD_H
#define RJ_CORE_WINDOW_LOAD_H

#include "frontends/core/core.h"
#include "storage/catalog.h"

/* Gives the topic its window, if it wants one and has none. All others that do get theirs too,
 * since their waiting messages lie in the same queues. May block. */
rj_refusal rj_window_load(rj_core *core, struct rj_topic *topic, rj_error *err);

#endif
