/* What a slave of Apache's asks its master for, besides the log, the topics and the groups. */
#ifndef RJ_NATIVE_SLAVE_SYNC_H
#define RJ_NATIVE_SLAVE_SYNC_H

#include "frontends/native/replies.h"

rj_handler rj_handle_all_offsets, rj_handle_delay_offsets, rj_handle_timer_progress,
    rj_handle_timer_metrics, rj_handle_request_modes;

#endif
