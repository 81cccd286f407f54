/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/service/activity.h"

/* Enough for the tick to send a late acknowledgement and to give back spare packets. */
enum { QUIET_AFTER_TICKS = 3 };

void ourib_activity_note(struct ourib_activity *activity, struct ourib_channel *channel,
                         struct ourib_service_context *context)
{
    ourib_channel_set_quiet(channel, false);
    activity->idle_ticks = 0;
    if (ourib_list_empty(&activity->node))
        ourib_list_append(&context->active[channel->engine->lane.id], &activity->node);
}

static bool has_something_due(const struct ourib_channel *channel)
{
    for (const struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        if (conn->state != OURIB_CONN_UP || conn->ctrl.due || conn->closing.wanted ||
            !ourib_list_empty(&conn->works.list) || channel->status.departed ||
            ourib_recv_window_owed(&channel->window))
            return true;
    return ourib_channel_has_work(channel);
}

void ourib_activity_tick(struct ourib_activity *activity, struct ourib_channel *channel, bool busy)
{
    const uint32_t mark = ourib_channel_use_mark(channel);
    if (busy || mark != activity->mark || has_something_due(channel))
        activity->idle_ticks = 0;
    activity->mark = mark;
    if (++activity->idle_ticks <= QUIET_AFTER_TICKS)
        return;
    ourib_channel_set_quiet(channel, true);
    ourib_list_remove(&activity->node);
}

bool ourib_activity_is_over(const struct ourib_service_context *context)
{
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        if (!ourib_list_empty(&context->active[lane]) ||
            atomic_load(&context->engines[lane].resumed))
            return false;
    return true;
}
