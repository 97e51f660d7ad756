#include "frontends/core/sql_value.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#define ORDER_OF(a, b) ((a) < (b) ? RJ_SQL_BELOW : (a) > (b) ? RJ_SQL_ABOVE : RJ_SQL_SAME)

bool rj_sql_read_double(rj_str text, double *out)
{
    text = rj_str_trim(text);
    if (text.size == 0 || text.size > RJ_SQL_NUMBER_MAX_BYTES)
        return false;
    char copy[RJ_SQL_NUMBER_MAX_BYTES + 1], *end;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    *out = strtod(copy, &end);
    size_t unread = text.size - (size_t)(end - copy);

    /* strtod takes more spellings than Java does, but not its suffixes. */
    const char *digits = copy + (copy[0] == '+' || copy[0] == '-');
    if (isalpha((unsigned char)digits[0]))
        return unread == 0 && (strcmp(digits, "NaN") == 0 || strcmp(digits, "Infinity") == 0);
    if (end == copy || (strpbrk(digits, "xX") && !strpbrk(digits, "pP")))
        return false;
    return unread == 0 || (unread == 1 && *end != '\0' && strchr("fFdD", *end));
}

static bool convert_text(struct rj_sql_value *value, enum rj_sql_type type)
{
    rj_str text = value->text;
    value->type = type;
    if (type == RJ_SQL_BOOLEAN) {
        value->truth = rj_str_is_true(text);
        return true;
    }
    if (type == RJ_SQL_DOUBLE)
        return rj_sql_read_double(text, &value->real);
    return rj_str_to_int(text, &value->integer) &&
           (type == RJ_SQL_INT64 || (value->integer >= INT32_MIN && value->integer <= INT32_MAX));
}

static double double_of(struct rj_sql_value number)
{
    return number.type == RJ_SQL_DOUBLE ? number.real : (double)number.integer;
}

/* Java's total order: NaN is the greatest and equals itself, and -0.0 is below 0.0. */
static enum rj_sql_order compare_doubles(double left, double right)
{
    if (isnan(left) || isnan(right))
        return ORDER_OF(!isnan(right), !isnan(left));
    if (left == right)
        return ORDER_OF(!signbit(left), !signbit(right));
    return ORDER_OF(left, right);
}

enum rj_sql_order rj_sql_compare(struct rj_sql_value left, struct rj_sql_value right)
{
    if (left.type == RJ_SQL_TEXT) {
        if (!convert_text(&left, right.type == RJ_SQL_TEXT ? RJ_SQL_DOUBLE : right.type))
            return RJ_SQL_INCOMPARABLE;
    }
    if (right.type == RJ_SQL_TEXT) {
        /* Apache converts a text to a boolean only on the left. */
        if (left.type == RJ_SQL_BOOLEAN || !convert_text(&right, left.type))
            return RJ_SQL_INCOMPARABLE;
    }
    if (left.type == RJ_SQL_BOOLEAN && right.type == RJ_SQL_BOOLEAN)
        return ORDER_OF(left.truth, right.truth);
    if (left.type == RJ_SQL_BOOLEAN || right.type == RJ_SQL_BOOLEAN)
        return RJ_SQL_BELOW; /* Only equality gets here: a boolean is unequal to any number. */
    if (left.type == RJ_SQL_DOUBLE || right.type == RJ_SQL_DOUBLE)
        return compare_doubles(double_of(left), double_of(right));
    return ORDER_OF(left.integer, right.integer);
}
