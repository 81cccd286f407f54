#include "btl/dump.h"

#include "btl/engine.h"
#include "util/text.h"

static unsigned length_of(const struct ourib_list *list)
{
    unsigned length = 0;
    for (const struct ourib_list *node = list->next; node != list; node = node->next)
        length++;
    return length;
}

static const char *state_of(const struct ourib_channel *channel)
{
    if (channel->failure != OURIB_OK)
        return "given up";
    if (channel->departed)
        return "finalized";
    if (channel->link)
        return "connected";
    if (!ourib_channel_has_work(channel))
        return "not connected";
    return channel->was_connected ? "reconnecting" : "connecting";
}

static void dump_link(struct ourib_dump *dump, const struct ourib_link *link)
{
    static const char *const states[] = {"connecting", "greeting", "up",
                                         "failed",     "draining", "destroyed"};
    const struct ourib_channel *channel = link->channel;
    const unsigned room = (unsigned)((link->id_limit - link->last_id) / OURIB_LINK_ID_STEP);
    ourib_text_append(dump->text, sizeof dump->text,
                      "\n  link %s: %s, epoch=%u credits=%u/%u send_queue=%u/%u ring_free=%u/%u%s",
                      ourib_channel_path_text(channel, link->path).text, states[link->state],
                      link->epoch, ourib_link_credits(link), link->peer_credits, link->depth - room,
                      link->depth, link->ring.free, link->ring.size,
                      link == channel->link ? " (carries the messages)" : "");
}

struct ourib_dump ourib_dump_channel(const struct ourib_channel *channel)
{
    struct ourib_dump dump = {""};
    unsigned arrivals = 0;
    for (const struct ourib_arrival *arrival = channel->arrivals; arrival; arrival = arrival->next)
        arrivals++;
    ourib_text_append(dump.text, sizeof dump.text,
                      "%s%s: %s\n  sending: next=%u unacknowledged=%u/%d backlog=%u to_replay=%u "
                      "transfers=%u awaiting_reply=%u\n  receiving: next=%u undelivered=%u ring=%s",
                      ourib_channel_peer_text(channel).text,
                      channel->engine->lane == OURIB_LANE_SERVICE ? " (atomics)" : "",
                      state_of(channel), channel->next_sequence,
                      ourib_channel_unacknowledged(channel), OURIB_WINDOW,
                      length_of(&channel->backlog), channel->unposted, channel->transfer_count,
                      length_of(&channel->awaiting), channel->expected, arrivals,
                      channel->ring.block.mr ? "yes" : "no");
    for (const struct ourib_link *link = channel->links; link; link = link->next)
        dump_link(&dump, link);
    if (channel->trouble)
        ourib_text_append(dump.text, sizeof dump.text, "\n  last trouble: %s", channel->trouble);
    return dump;
}
