/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/service/tick.h"

#include "btl/conn/keepalive.h"
#include "btl/conn/mtu_probe.h"

static bool has_just_stalled(struct ourib_tick *tick, const struct ourib_channel *channel)
{
    const double limit = channel->engine->lane.config->stall_timeout;
    const uint32_t mark = ourib_channel_progress_mark(channel);
    const double before = ourib_clock_seconds(tick->stalled_ticks * OURIB_TICK);
    const bool stalled = mark == tick->progress_mark && ourib_channel_has_work(channel);
    tick->stalled_ticks = stalled ? tick->stalled_ticks + 1 : 0;
    tick->progress_mark = mark;
    return limit > 0 && before < limit &&
           ourib_clock_seconds(tick->stalled_ticks * OURIB_TICK) >= limit;
}

static void close_for_departed(struct ourib_tick *tick, struct ourib_channel *channel, uint64_t now)
{
    if (!tick->departed_since)
        tick->departed_since = now;
    if (ourib_clock_seconds(now - tick->departed_since) <
        channel->engine->lane.config->finalize_timeout)
        return;
    for (struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        ourib_conn_fail(conn, "the peer has finalized");
}

bool ourib_tick_channel(struct ourib_tick *tick, struct ourib_channel *channel, uint64_t now)
{
    struct ourib_unacked *unacked = &channel->unacked;
    if (!tick->moved_at || channel->window.delivered != tick->delivered ||
        ourib_channel_progress_mark(channel) != tick->progress_mark)
        tick->moved_at = now;
    /* No reply has come to carry the acknowledgement. */
    if (ourib_recv_window_owed(&channel->window) && channel->conn &&
        channel->window.delivered == tick->delivered)
        ourib_conn_want_ctrl(channel->conn, OURIB_DUE_COUNTS);
    tick->delivered = channel->window.delivered;
    ourib_burst_tick(&channel->backlog);
    if (unacked->acknowledged == tick->acknowledged && !unacked->first)
        ourib_packet_cache_reset(&unacked->spares, unacked->spares.pool);
    if (channel->status.departed)
        close_for_departed(tick, channel, now);
    if (channel->conn && unacked->acknowledged != tick->acknowledged)
        ourib_keepalive_note_heard(channel->conn);
    tick->acknowledged = unacked->acknowledged;
    const bool has_work = ourib_channel_has_work(channel);
    for (struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        if (conn->state == OURIB_CONN_UP) {
            ourib_keepalive_tick(conn, has_work || conn->closing.stopped, now);
            ourib_mtu_probe_tick(conn);
        }
    return has_just_stalled(tick, channel);
}
