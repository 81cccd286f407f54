/* The shortest way out, for a message that fills one unit of the peer's ring and goes inline. It is
 * packed into a slot that its sequence number names, and the slot serves as its entry in the log.
 *
 * So every unacknowledged packet that is not on the log's list is in its slot, and holds one unit
 * of the ring of the channel's link. Before that link or its ring changes, they are all spilled
 * onto the list. The caller holds the channel. */
#ifndef OURIB_BTL_EXPRESS_H
#define OURIB_BTL_EXPRESS_H

#include "btl/send.h"

struct ourib_slot {
    _Alignas(OURIB_RING_UNIT) struct ourib_header header;
    unsigned char payload[OURIB_RING_UNIT - sizeof(struct ourib_header)];
};

/* The last byte is for the stamp. */
enum { OURIB_EXPRESS_MESSAGE = OURIB_RING_UNIT - sizeof(struct ourib_header) - 1 };

/* Gives the channel its slots, if its link can use them. Returns whether it has them. */
bool ourib_express_prepare(struct ourib_channel *channel);

void ourib_express_spill(struct ourib_channel *channel);

OURIB_INLINE bool ourib_express_has_room(const struct ourib_channel *channel)
{
    return OURIB_LIKELY(channel->way == OURIB_WAY_EXPRESS &&
                        channel->link->ring.free > OURIB_RING_UNIT &&
                        ourib_send_has_room(channel, channel->link));
}

/* For the next message. What pads it is left from earlier messages to the same peer. */
OURIB_INLINE struct ourib_slot *ourib_express_slot(const struct ourib_channel *channel)
{
    return &channel->slots[channel->next_sequence % OURIB_WINDOW];
}

OURIB_INLINE void ourib_express_commit(struct ourib_channel *channel, struct ourib_slot *slot,
                                       uint8_t tag, uint32_t length)
{
    struct ourib_link *link = channel->link;
    slot->header.sequence = htole32(channel->next_sequence++);
    slot->header.shape = htole32(ourib_shape(OURIB_KIND_MESSAGE, tag, length));
    slot->header.acknowledged = ourib_channel_acknowledgement(channel);
    ourib_ring_seal(&link->ring, &slot->header, OURIB_RING_UNIT);
    link->request.opcode = IBV_WR_RDMA_WRITE;
    link->request.wr.rdma.remote_addr = ourib_ring_claim_unit(&link->ring);
    link->gather.addr = (uintptr_t)slot;
    link->gather.length = OURIB_RING_UNIT;
    link->bytes += OURIB_RING_UNIT;
    channel->counts.ring_sends++;
    ourib_link_post(link, &link->request, IBV_SEND_INLINE);
    ourib_send_count_towards_burst(channel);
}

/* ourib_send_acknowledge, for when all that is unacknowledged is in slots. False if that is not so,
 * or the acknowledgement is old or false. */
OURIB_INLINE bool ourib_express_acknowledge(struct ourib_channel *channel, uint32_t acknowledged)
{
    const uint32_t fresh = acknowledged - channel->acknowledged;
    if (OURIB_UNLIKELY(channel->way != OURIB_WAY_EXPRESS || channel->log ||
                       fresh > ourib_channel_unacknowledged(channel)))
        return false;
    channel->acknowledged = acknowledged;
    channel->link->ring.free += fresh * OURIB_RING_UNIT;
    return true;
}

#endif
