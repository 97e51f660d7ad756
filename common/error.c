#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void rj_assert_failed(const char *condition, const char *file, int line)
{
    fprintf(stderr, "ramjet: bug: %s:%d: %s does not hold\n", file, line, condition);
    abort();
}

static void append_cause(rj_error *err, const char *cause)
{
    size_t used = strlen(err->text);
    if (snprintf(err->text + used, sizeof err->text - used, ": %s", cause) < 0)
        err->text[used] = '\0';
}

void rj_error_format(rj_error *err, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
}

void rj_error_prefix(rj_error *err, const char *format, ...)
{
    if (!err)
        return;
    rj_error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    append_cause(err, cause.text);
}

void rj_error_format_errno(rj_error *err, int errnum, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    char words[128];
    append_cause(err, strerror_r(errnum, words, sizeof words));
}

rj_status rj_status_from_errno(int errnum)
{
    switch (errnum) {
    case ENOENT:
        return RJ_ENOTFOUND;
    case ENOMEM:
        return RJ_ENOMEM;
    case ENOSPC:
    case EDQUOT:
        return RJ_ENOSPC;
    case EADDRINUSE:
    case EBUSY:
        return RJ_EBUSY;
    case EAGAIN:
        return RJ_EAGAIN;
    default:
        return RJ_EIO;
    }
}
