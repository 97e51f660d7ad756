/* The tables of the layers below, so that the settings can be tested without linking those. */
#include "frontends/core/conf.h"
#include "ha/conf.h"
#include "storage/conf.h"

#define RJ_OPTION_OWNER struct rj_core_conf
static const struct rj_option core_rows[] = {RJ_CORE_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_core_options = {core_rows, RJ_COUNT(core_rows)};
#undef RJ_OPTION_OWNER

#define RJ_OPTION_OWNER struct rj_ha_conf
static const struct rj_option ha_rows[] = {RJ_HA_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_ha_options = {ha_rows, RJ_COUNT(ha_rows)};
#undef RJ_OPTION_OWNER

#define RJ_OPTION_OWNER struct rj_store_conf
static const struct rj_option store_rows[] = {RJ_STORE_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_store_options = {store_rows, RJ_COUNT(store_rows)};
