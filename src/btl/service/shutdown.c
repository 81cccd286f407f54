/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/service/shutdown.h"

#include "btl/channel/progress.h"
#include "btl/channel/transmit.h"
#include "btl/conn/keepalive.h"
#include "btl/service/dump.h"
#include "btl/service/peers.h"

/* A peer that waits for our acknowledgement may be gone by the time that it is sent. */
static const uint64_t linger = 100 * OURIB_MILLISECOND;

enum { NAP_NANOSECONDS = 50000 };

static bool close_conn(struct ourib_conn *conn)
{
    if (conn->ctrl.notice == OURIB_NOTICE_UNSENT && !ourib_channel_has_unposted(conn->channel))
        ourib_channel_want_ctrl(conn, OURIB_DUE_STATE);
    return ourib_keepalive_notice_has_arrived(conn);
}

static bool close_channel(struct ourib_channel *channel, uint64_t now)
{
    uint64_t *linger_end = &ourib_record_of(channel)->linger_end;
    if (ourib_channel_has_failed(channel) || ourib_channel_is_to_self(channel))
        return true;
    if (ourib_recv_window_owed(&channel->window) && channel->conn)
        ourib_channel_want_ctrl(channel->conn, OURIB_DUE_COUNTS);
    bool closed = true;
    for (struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        if (conn->state == OURIB_CONN_UP)
            closed &= close_conn(conn);
        else if (conn->state < OURIB_CONN_UP && ourib_keepalive_heard_since(conn, 0))
            closed = false; /* the peer is using it already */
    ourib_channel_flush(channel);
    if (!channel->status.departed)
        return closed && !ourib_channel_has_work(channel);
    if (!*linger_end)
        *linger_end = now + linger;
    return closed || !channel->status.peer_waits || now >= *linger_end;
}

/* Returns how many channels are not closed yet; with `last`, it shows them. */
static unsigned close_channels(struct ourib_engine *engine, uint64_t now, bool last)
{
    struct ourib_log_buffer log;
    unsigned open = 0;
    ourib_log_buffer_init(&log, engine->lane.log);
    ourib_engine_progress(engine);
    for (struct ourib_channel *channel = atomic_load(&engine->channels); channel;
         channel = channel->next) {
        ourib_channel_enter(channel, ourib_engine_is_threaded(engine));
        const bool closed = close_channel(channel, now);
        if (!closed && last)
            OURIB_LOG(&log.log, OURIB_LOG_CONNECT, "finalizing without a word from %s",
                      ourib_dump_channel(channel).text);
        ourib_channel_leave(channel, ourib_engine_is_threaded(engine));
        open += !closed;
    }
    ourib_log_buffer_flush(&log);
    return open;
}

void ourib_shutdown(struct ourib_engine engines[OURIB_LANES])
{
    const uint64_t start = ourib_clock_now();
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        ourib_engine_begin_leaving(&engines[lane]);
    for (;;) {
        const uint64_t now = ourib_clock_now();
        const bool last =
            ourib_clock_seconds(now - start) >= engines->lane.config->finalize_timeout;
        unsigned open = 0;
        for (unsigned lane = 0; lane < OURIB_LANES; lane++)
            open += close_channels(&engines[lane], now, last);
        if (!open || last)
            return;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}
