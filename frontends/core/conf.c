#include "frontends/core/conf.h"

#define RJ_OPTION_OWNER struct rj_core_conf
static const struct rj_option rows[] = {RJ_CORE_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_core_options = {rows, RJ_COUNT(rows)};
