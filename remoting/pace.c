#include "remoting/pace.h"

#include <stdbool.h>
#include <sys/ioctl.h>

#include "common/error.h"

#define TURN_SECONDS 200e-6

/* A peer that pacing holds up suffers one paced turn in COST_OF_A_WAIT. */
enum { GAIN_UNPACED = 1, GAIN_PACED = 16, COST_OF_A_WAIT = 128, CREDIT_MAX = 256 };

static bool is_still_sending(const struct rj_pace *pace)
{
    int unread_bytes;
    /* Lone requests are spared the system call. */
    return pace->most_commands > 1 && ioctl(pace->fd, FIONREAD, &unread_bytes) == 0 &&
           unread_bytes > 0;
}

void rj_pace_adjust(struct rj_pace *pace, struct ev_loop *ev)
{
    bool paced = pace->credit > 0;
    if (is_still_sending(pace))
        pace->credit = RJ_MIN(pace->credit + (paced ? GAIN_PACED : GAIN_UNPACED), CREDIT_MAX);
    else if (paced)
        pace->credit -= COST_OF_A_WAIT;
    pace->most_commands = 0;
    ev_set_io_collect_interval(ev, pace->credit > 0 ? TURN_SECONDS : 0);
}
