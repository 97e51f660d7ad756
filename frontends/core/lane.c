#include "frontends/core/lane.h"

#include "common/clock.h"
#include "frontends/core/errands.h"
#include "frontends/core/history.h"
#include "frontends/core/intake.h"
#include "frontends/core/letters.h"
#include "frontends/core/members.h"
#include "frontends/core/meters.h"
#include "frontends/core/producers.h"
#include "frontends/core/pull.h"
#include "frontends/core/resets.h"
#include "frontends/core/windows.h"

enum { UPKEEP_INTERVAL_MS = 5000 };

void rj_lane_init(rj_lane *lane, rj_core *core, rj_mailbox *mailbox,
                  const struct rj_lane_handler *handler)
{
    *lane = (rj_lane){
        .core = core, .mailbox = mailbox, .handler = handler, .first_deadline_ms = INT64_MAX};
    rj_list_init(&lane->clients);
    rj_list_init(&lane->parked);
    rj_list_init(&lane->errands);
    rj_intake_init(lane);
}

/* A burst's buffers do not outlive it long. */
static void shed_buffers(rj_lane *lane)
{
    rj_intake_shed_buffers(lane);
    rj_buf_free(&lane->records);
}

void rj_lane_tick(rj_lane *lane)
{
    int64_t now_ms = rj_monotonic_ms();
    rj_intake_expire(lane, now_ms);
    rj_pulls_expire(lane, now_ms);
    rj_errands_expire(lane, now_ms);
    rj_windows_upkeep(lane->core, now_ms);
    rj_meters_tick(lane->core, now_ms);
    rj_history_tick(lane->core, now_ms);
    if (now_ms < lane->next_upkeep_ms)
        return;
    lane->next_upkeep_ms = now_ms + UPKEEP_INTERVAL_MS;
    RJ_LIST_EACH (rj_client, client, &lane->clients, link) {
        rj_members_expire(client, now_ms);
        rj_producers_expire(client, now_ms);
    }
    rj_resets_follow_up(lane->core, now_ms);
    shed_buffers(lane);
}

bool rj_lane_wind_up(rj_lane *lane)
{
    bool intake_idle = rj_intake_wind_up(lane);
    return intake_idle && rj_list_empty(&lane->clients);
}

void rj_lane_free(rj_lane *lane)
{
    RJ_ASSERT(rj_list_empty(&lane->clients));
    shed_buffers(lane);
}

void rj_client_init(rj_client *client, rj_lane *lane, struct rj_host host)
{
    *client = (rj_client){.lane = lane, .host = host, .references = 1};
    rj_list_init(&client->pulls);
    rj_list_init(&client->stalled_pulls);
    rj_list_init(&client->stalled_errands);
    rj_list_init(&client->pushed_errands);
    rj_list_init(&client->memberships);
    rj_list_init(&client->producers);
    rj_list_append(&lane->clients, &client->link);
}

void rj_client_resume(rj_client *client)
{
    rj_errands_resume(client);
    rj_pulls_resume(client);
    rj_letters_note_congestion(client);
}

void rj_client_close(rj_client *client)
{
    rj_members_close(client);
    rj_producers_expire(client, INT64_MAX);
    rj_letters_close(client);
    rj_errands_cancel(client);
    rj_pulls_cancel(client);
    rj_client_release(client);
}
