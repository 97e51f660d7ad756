#include "frontends/http/conf.h"

#define RJ_OPTION_OWNER struct rj_http_conf
static const struct rj_option rows[] = {RJ_HTTP_OPTIONS(RJ_OPTION_ROW)};
const struct rj_option_table rj_http_options = {rows, RJ_COUNT(rows)};
