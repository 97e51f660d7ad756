#include "common/service.h"

#include <systemd/sd-daemon.h>

void rj_service_starting(const char *status)
{
    sd_notifyf(0, "STATUS=%s", status);
}

void rj_service_ready(const char *status)
{
    sd_notifyf(0, "READY=1\nSTATUS=%s", status);
}

void rj_service_stopping(void)
{
    sd_notify(0, "STOPPING=1\nSTATUS=Stopping");
}
