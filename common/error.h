/* Errors carry a status and one line of text, which callers prefix with what they were doing. */
#ifndef RJ_COMMON_ERROR_H
#define RJ_COMMON_ERROR_H

#include <ramjet/base.h>

#define RJ_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define RJ_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define RJ_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RJ_MAX(a, b) ((a) > (b) ? (a) : (b))

/* For our own bugs only, never for input. Stays on in releases. */
#define RJ_ASSERT(condition)                      \
    (__builtin_expect(!!(condition), 1) ? (void)0 \
                                        : rj_assert_failed(#condition, __FILE__, __LINE__))
_Noreturn void rj_assert_failed(const char *condition, const char *file, int line);

/* `err` may be NULL in all of these. */
void rj_error_format(rj_error *err, const char *format, ...) RJ_PRINTF(2, 3);
void rj_error_prefix(rj_error *err, const char *format, ...) RJ_PRINTF(2, 3);
void rj_error_format_errno(rj_error *err, int errnum, const char *format, ...) RJ_PRINTF(3, 4);
rj_status rj_status_from_errno(int errnum) __attribute__((const));

/* Macros, so that the compiler and the analyzer see which status comes out. */
#define rj_error_set(err, status, ...) (rj_error_format(err, __VA_ARGS__), (status))
#define rj_error_wrap(err, status, ...) (rj_error_prefix(err, __VA_ARGS__), (status))
#define rj_error_nomem(err) rj_error_set(err, RJ_ENOMEM, "out of memory")
/* Ends the text with the system's words for `errnum`, which is evaluated once. */
#define rj_error_errno(err, errnum, ...)                   \
    __extension__({                                        \
        int errnum_ = (errnum);                            \
        rj_error_format_errno(err, errnum_, __VA_ARGS__);  \
        rj_status status_ = rj_status_from_errno(errnum_); \
        RJ_ASSERT(status_ != RJ_OK);                       \
        status_;                                           \
    })

/* Returns from the calling function unless `call` gives RJ_OK. */
#define RJ_TRY(call)               \
    do {                           \
        rj_status tried_ = (call); \
        if (tried_ != RJ_OK)       \
            return tried_;         \
    } while (0)

#endif
