#include "btl/update.h"

#include "btl/engine.h"

/* The last credit goes only with credits for the peer, so the two are never both without one. */
static bool may_update(const struct ourib_link *link)
{
    const unsigned credits = ourib_link_credits(link);
    return link->state == OURIB_LINK_UP && ourib_link_has_room(link, 1) &&
           (credits > 1 || (credits == 1 && link->reposts != link->reported_reposts));
}

static void describe(const struct ourib_link *link, bool goodbye, struct ourib_update *update)
{
    const struct ourib_channel *channel = link->channel;
    *update = (struct ourib_update){0};
    if (goodbye)
        update->flags = htole32(OURIB_UPDATE_LEAVING |
                                (ourib_channel_unacknowledged(channel) ? OURIB_UPDATE_WAITING : 0));
    ourib_ring_describe(link, update);
    for (unsigned ours = 0; ours < OURIB_MAX_RAILS; ours++)
        for (unsigned theirs = 0; theirs < OURIB_MAX_RAILS; theirs++)
            update->retired[ours][theirs] = htole32(channel->retired[ours][theirs]);
}

void ourib_update_send(struct ourib_link *link)
{
    if (!may_update(link))
        return;
    struct {
        struct ourib_header header;
        struct ourib_update update;
    } packet;
    const struct ourib_channel *channel = link->channel;
    const bool with_state = link->due & OURIB_DUE_STATE;
    const bool goodbye = with_state && atomic_load(&channel->engine->leaving) &&
                         !ourib_channel_has_unposted(channel);
    packet.header.sequence = 0;
    packet.header.shape =
        htole32(ourib_shape(OURIB_KIND_UPDATE, 0, with_state ? sizeof packet.update : 0));
    if (with_state)
        describe(link, goodbye, &packet.update);
    if (!ourib_link_send_copy(link, &packet.header, goodbye))
        return;
    link->due = 0;
    if (goodbye && link->goodbye == OURIB_GOODBYE_UNSAID)
        link->goodbye = OURIB_GOODBYE_SAID;
}

static void learn_retired(struct ourib_channel *channel, struct ourib_path path, uint32_t epoch)
{
    if (epoch <= channel->peer_retired[path.local][path.remote])
        return;
    channel->peer_retired[path.local][path.remote] = epoch;
    /* A link that is still connecting has no epoch yet, and may be the one that is meant. */
    for (struct ourib_link *link = channel->links; link; link = link->next) {
        if (ourib_path_bit(link->path) == ourib_path_bit(path) && link->epoch <= epoch &&
            link->state < OURIB_LINK_FAILED && epoch > channel->retired[path.local][path.remote]) {
            link->foreseen = true;
            ourib_link_fail(link, "the peer has closed its end");
        }
    }
    ourib_channel_alert(channel);
    ourib_channel_schedule(channel);
}

bool ourib_update_receive(struct ourib_link *link, const void *payload, uint32_t length)
{
    struct ourib_channel *channel = link->channel;
    struct ourib_update update;
    if (length != sizeof update)
        return length == 0;
    memcpy(&update, payload, sizeof update);
    if (!ourib_ring_obey(link, &update))
        return false;
    for (unsigned i = 0; i < OURIB_MAX_PATHS; i++) {
        const struct ourib_path path = ourib_path_at(i);
        learn_retired(channel, path, le32toh(update.retired[path.remote][path.local]));
    }
    if (le32toh(update.flags) & OURIB_UPDATE_LEAVING) {
        channel->departed = true;
        channel->peer_waits = le32toh(update.flags) & OURIB_UPDATE_WAITING;
        if (channel->peer_waits)
            ourib_link_request_update(link, OURIB_DUE_COUNTS);
    }
    return true;
}
