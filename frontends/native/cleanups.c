/* The requests for a clean-up now. The first two are answered before it is done. */
#include "frontends/core/topics.h"
#include "frontends/native/handlers.h"
#include "storage/clean.h"

rj_refusal rj_handle_clean_queues(struct rj_call *call)
{
    rj_clean_soon(call->core->store, false);
    return rj_reply_unless(call, RJ_ACCEPTED);
}

rj_refusal rj_handle_clean_log(struct rj_call *call)
{
    rj_clean_soon(call->core->store, true);
    return rj_reply_unless(call, RJ_ACCEPTED);
}

rj_refusal rj_handle_clean_topics(struct rj_call *call)
{
    return rj_reply_unless(call, rj_topics_delete_unlisted(call->core, call->err));
}
