#include "ha/conf.h"

#define RJ_OPTION_OWNER struct rj_ha_conf
static const struct rj_option rows[] = {RJ_HA_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_ha_options = {rows, RJ_COUNT(rows)};
