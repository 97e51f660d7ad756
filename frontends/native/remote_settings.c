/* Requests 26 and 25, which show and change the settings. */
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"

rj_refusal rj_handle_get_settings(struct rj_call *call)
{
    rj_buf body = {0};
    rj_broker_settings_print(call->session->home->server->setup.settings, &body);
    /* Without these, which have one value here, exportConfigs of mqadmin 4.9 fails. */
    rj_buf_add_text(&body, "filterServerNums=0\ntraceOn=true\n");
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

/* One number for all the settings that show in routes. */
static int64_t routing_of(const struct rj_core_conf *conf)
{
    return conf->default_queue_count << 4 | conf->permission << 1 | conf->auto_create_topics;
}

rj_refusal rj_handle_update_settings(struct rj_call *call)
{
    int64_t routing = routing_of(call->core->conf);
    struct rj_broker_settings *settings = call->session->home->server->setup.settings;
    rj_status rc = rj_broker_settings_update(settings, call->command->body, call->err);
    RJ_REQUIRE(rc == RJ_ENOTFOUND ? RJ_REFUSED_PERMISSION : rj_refusal_of(rc));
    if (routing_of(call->core->conf) != routing)
        RJ_REQUIRE(rj_topics_follow_settings(call->core, call->err));
    return rj_reply_unless(call, RJ_ACCEPTED);
}
