/* The kinds of Apache store that Ramjet cannot serve. */
#ifndef RJ_STORAGE_APACHE_KINDS_H
#define RJ_STORAGE_APACHE_KINDS_H

#include "common/json.h"
#include "storage/engine.h"

/* Each gives RJ_EINVAL, with the cause and the remedy. */
rj_status rj_apache_check_kind(rj_store *store, rj_error *err);
rj_status rj_apache_check_topic(const char *name, const json_t *conf, rj_error *err);

#endif
