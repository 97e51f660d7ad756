/* The values of an SQL92 expression, and how two of them compare. The conversions are Java's. */
#ifndef RJ_CORE_SQL_VALUE_H
#define RJ_CORE_SQL_VALUE_H

#include "common/str.h"

enum { RJ_SQL_NUMBER_MAX_BYTES = 512 }; /* Java writes out any double in fewer. */

enum rj_sql_type {
    RJ_SQL_NULL,
    RJ_SQL_ERROR,
    RJ_SQL_BOOLEAN,
    RJ_SQL_TEXT,
    /* Numbers, each of which widens to those after it. */
    RJ_SQL_INT32,
    RJ_SQL_INT64,
    RJ_SQL_DOUBLE,
};

struct rj_sql_value {
    enum rj_sql_type type;
    union {
        bool truth;
        rj_str text;
        int64_t integer;
        double real;
    };
};

/* Bits, so that an operator is the set of the orders that satisfy it. */
enum rj_sql_order {
    RJ_SQL_INCOMPARABLE = 0,
    RJ_SQL_BELOW = 1,
    RJ_SQL_SAME = 2,
    RJ_SQL_ABOVE = 4,
};

static inline bool rj_sql_is_number(struct rj_sql_value value)
{
    return value.type >= RJ_SQL_INT32;
}

/* Reads what Java's Double.valueOf reads. */
bool rj_sql_read_double(rj_str text, double *out);

/* Neither value is null or an error. A text takes the type of the other side; two texts compare
 * as doubles. */
enum rj_sql_order rj_sql_compare(struct rj_sql_value left, struct rj_sql_value right);

#endif
