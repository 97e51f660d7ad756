#include "frontends/native/slave_sync.h"

#include "storage/apache_echo.h"
#include "storage/apache_export.h"

rj_refusal rj_handle_all_offsets(struct rj_call *call)
{
    rj_buf body = {0};
    rj_status rc = rj_apache_table_json(call->core->store, rj_apache_offsets, &body, call->err);
    return rj_reply_body_unless(call, rc == RJ_OK ? RJ_ACCEPTED : RJ_REFUSED_FAULT, &body);
}

/* The slave keeps what it has, which at worst repeats messages. */
static rj_refusal refuse_progress(struct rj_call *call)
{
    return rj_refuse(call->err, RJ_REFUSED_UNAVAILABLE,
                     "no slave of Apache's has caught up with the log");
}

rj_refusal rj_handle_delay_offsets(struct rj_call *call)
{
    struct rj_apache_progress progress;
    if (!rj_apache_echo_progress(call->core->store, &progress))
        return refuse_progress(call);
    rj_buf body = {0};
    rj_json_begin(&body);
    rj_delay_progress_put(&body, progress.passed);
    rj_json_close_object(&body);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

rj_refusal rj_handle_timer_progress(struct rj_call *call)
{
    struct rj_apache_progress progress;
    if (!rj_apache_echo_progress(call->core->store, &progress) || progress.timer_slot_ms == 0)
        return refuse_progress(call);
    rj_buf body = {0};
    char *bytes = rj_buf_extend(&body, RJ_TIMER_PROGRESS_BYTES);
    if (bytes)
        rj_timer_progress_encode(bytes, (struct rj_timer_progress){progress.passed[RJ_LINE_TIMERS],
                                                                   progress.timer_slot_ms});
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

static rj_refusal reply_text(struct rj_call *call, const char *text)
{
    rj_buf body = {0};
    rj_buf_add_text(&body, text);
    return rj_reply_body_unless(call, RJ_ACCEPTED, &body);
}

/* Ramjet counts no timers by topic. */
rj_refusal rj_handle_timer_metrics(struct rj_call *call)
{
    return reply_text(call, "{\"dataVersion\":{\"counter\":0,\"timestamp\":0},\"timingCount\":{}}");
}

/* Every group pulls. */
rj_refusal rj_handle_request_modes(struct rj_call *call)
{
    return reply_text(call, "{\"messageRequestModeMap\":{}}");
}
