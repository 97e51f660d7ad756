/* What a daemon tells systemd. Without NOTIFY_SOCKET in the environment, these do nothing.
 * `status` is one line, which `systemctl status` shows. */
#ifndef RJ_COMMON_SERVICE_H
#define RJ_COMMON_SERVICE_H

void rj_service_starting(const char *status);

/* May be repeated, with a new status. */
void rj_service_ready(const char *status);

void rj_service_stopping(void);

#endif
