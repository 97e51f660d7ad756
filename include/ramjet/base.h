/* What all of Ramjet's libraries share: statuses, errors and log levels. */
#ifndef RAMJET_BASE_H
#define RAMJET_BASE_H

#ifdef __cplusplus
extern "C" {
#endif

#define RJ_API __attribute__((visibility("default")))

/* Later releases may add values: treat an unknown one as a failure. */
typedef enum rj_status {
    RJ_OK = 0,
    RJ_EINVAL = 1,    /* An argument, setting or input is malformed. */
    RJ_ENOTFOUND = 2, /* No such file, topic, offset or key. */
    RJ_ETOOBIG = 3,   /* A stated limit was passed. */
    RJ_ENOMEM = 4,
    RJ_ENOSPC = 5,     /* The disk is full. */
    RJ_EIO = 6,        /* The system refused or failed a call. */
    RJ_ECORRUPT = 7,   /* Stored bytes are damaged. */
    RJ_EBUSY = 8,      /* Another process holds the store or the port. */
    RJ_EAGAIN = 9,     /* The call would have to wait, and was told not to. */
    RJ_ETIMEDOUT = 10, /* No answer came in time. The request may have taken effect. */
    RJ_ENETWORK = 11,  /* A server cannot be reached, or the connection to it broke. */
    RJ_EPROTO = 12,    /* A server's answer is malformed. */
    RJ_EREFUSED = 13,  /* A server answered with an error. */
    RJ_EDENIED = 14,   /* The credentials or the permissions do not allow it. */
    RJ_ECLOSED = 15,   /* The handle is being closed. */
} rj_status;

/* A call that fails fills this in, if it is given one; a call that succeeds may scribble on it. */
typedef struct rj_error {
    char text[512]; /* One line that names the cause. */
} rj_error;

typedef enum rj_log_level { RJ_LOG_INFO = 0, RJ_LOG_WARN = 1, RJ_LOG_ERROR = 2 } rj_log_level;

/* Receives one line with no control characters. May be called from any thread. */
typedef void rj_log_fn(void *context, rj_log_level level, const char *line);

#ifdef __cplusplus
}
#endif

#endif
