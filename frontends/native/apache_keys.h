/* The keys that Apache's broker reads and that none of our tables has. A table's row always wins
 * over this list, so building a feature only means adding its rows. */
#ifndef RJ_NATIVE_APACHE_KEYS_H
#define RJ_NATIVE_APACHE_KEYS_H

#include "common/settings.h"

/* These are `judge` and `judged_key` of struct rj_settings_spec. */
enum rj_key_verdict rj_apache_key_judge(rj_str key, rj_str value, const char **reason);
const char *rj_apache_key(size_t index);

#endif
