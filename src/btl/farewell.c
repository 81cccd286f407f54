#include "btl/farewell.h"

#include "btl/dump.h"
#include "util/clock.h"

/* A peer that waits for our acknowledgement may be gone by the time that it is sent. */
static const uint64_t courtesy = 100 * OURIB_MILLISECOND;

enum { NAP_NANOSECONDS = 50000 };

/* Returns whether the peer's adapter has the link's goodbye. */
static bool close_link(struct ourib_link *link)
{
    if (link->goodbye == OURIB_GOODBYE_UNSAID) {
        if (!ourib_channel_has_unposted(link->channel))
            ourib_link_request_update(link, OURIB_DUE_STATE);
        return false;
    }
    /* On iWARP the send's own completion proves nothing. */
    if (link->goodbye == OURIB_GOODBYE_SAID &&
        (link->rail->port->fabric != OURIB_FABRIC_IWARP || ourib_link_probe(link)))
        link->goodbye = OURIB_GOODBYE_WATCHED;
    return link->goodbye == OURIB_GOODBYE_WATCHED && !link->due && ourib_list_empty(&link->works);
}

static bool close_channel(struct ourib_channel *channel, uint64_t now)
{
    if (channel->failure != OURIB_OK || channel->to_self)
        return true;
    if (channel->owed && channel->link)
        ourib_link_request_update(channel->link, OURIB_DUE_COUNTS);
    bool closed = true;
    for (struct ourib_link *link = channel->links; link; link = link->next)
        if (link->state == OURIB_LINK_UP)
            closed &= close_link(link);
    ourib_channel_flush(channel);
    if (!channel->departed)
        return closed && !ourib_channel_has_work(channel);
    if (!channel->courtesy_end)
        channel->courtesy_end = now + courtesy;
    return closed || !channel->peer_waits || now >= channel->courtesy_end;
}

/* Returns how many channels are not closed yet; with `last`, it shows them. */
static unsigned close_channels(struct ourib_engine *engine, uint64_t now, bool last)
{
    unsigned open = 0;
    ourib_engine_progress(engine);
    for (struct ourib_channel *channel = atomic_load(&engine->channels); channel;
         channel = channel->next) {
        ourib_channel_enter(channel, engine->threaded);
        const bool closed = close_channel(channel, now);
        if (!closed && last)
            OURIB_LOG(engine->log, OURIB_LOG_CONNECT, "finalizing without a word from %s",
                      ourib_dump_channel(channel).text);
        ourib_channel_leave(channel, engine->threaded);
        open += !closed;
    }
    return open;
}

void ourib_farewell(struct ourib_engine engines[OURIB_LANES])
{
    const uint64_t start = ourib_clock_now();
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        atomic_store(&engines[lane].leaving, true);
    for (;;) {
        const uint64_t now = ourib_clock_now();
        const bool last = ourib_clock_seconds(now - start) >= engines->config->finalize_timeout;
        unsigned open = 0;
        for (unsigned lane = 0; lane < OURIB_LANES; lane++)
            open += close_channels(&engines[lane], now, last);
        if (!open || last)
            return;
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
    }
}
