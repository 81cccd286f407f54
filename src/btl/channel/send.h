/* SPDX-License-Identifier: BSD-3-Clause */
/* How the user sends a message. There are three ways, and the first two post at once:
 *
 *   short     it goes inline to the peer's ring, and is packed into a slot;
 *   reserved  it is packed straight into its packet, between reserve and commit;
 *   submitted any other, which waits in the backlog if it must.
 *
 * A message counts as sent only once it has been posted. */
#ifndef OURIB_BTL_CHANNEL_SEND_H
#define OURIB_BTL_CHANNEL_SEND_H

#include "btl/channel/transmit.h"

enum ourib_send_flags {
    OURIB_SEND_MAY_HOLD = 1,       /* until the next progress, if it is one of a burst */
    OURIB_SEND_ALWAYS_COMPLETE = 2 /* call `complete` even if it is posted at once */
};

/* These three enter the channel themselves. The first gives a packet for a message of `length`, or
 * NULL if the heap is exhausted; the second takes back one that was not submitted. The third
 * returns true if the message has been posted and `complete` will not be called. */
struct ourib_packet *ourib_send_prepare(struct ourib_channel *channel, uint32_t length);
void ourib_send_discard(struct ourib_channel *channel, struct ourib_packet *packet);
bool ourib_send_submit(struct ourib_channel *channel, struct ourib_send *send, unsigned flags);

/* The caller of all the rest holds the channel. These two are otherwise as those above. */
struct ourib_packet *ourib_send_prepare_held(struct ourib_channel *channel, uint32_t length);
bool ourib_send_submit_held(struct ourib_channel *channel, struct ourib_send *send, unsigned flags);

/* The slow halves of the functions below. */
void ourib_send_count_room(struct ourib_channel *channel);
bool ourib_send_reopen(struct ourib_channel *channel);
bool ourib_send_renew(struct ourib_channel *channel, size_t size);
struct ourib_packet *ourib_send_take_direct(struct ourib_conn *conn, uint32_t size,
                                            uint32_t *urgent);
void ourib_send_start_burst(struct ourib_channel *channel);

OURIB_INLINE void ourib_send_count_towards_burst(struct ourib_channel *channel)
{
    if (OURIB_UNLIKELY(ourib_burst_count(&channel->backlog)))
        ourib_send_start_burst(channel);
}

/* `size` is the packet's, or that rounded up to just below a whole unit. If either of these is
 * true, the caller fills the slot and commits. The first is quick, and now and then false without a
 * cause. */
OURIB_INLINE bool ourib_send_short_try(struct ourib_channel *channel, size_t size)
{
    return OURIB_LIKELY(size < channel->send_mode &&
                        ourib_send_queue_charge(&channel->conn->sq, 1));
}

OURIB_INLINE bool ourib_send_short_reserve(struct ourib_channel *channel, size_t size)
{
    return size < OURIB_SLOT_SIZE &&
           (ourib_send_short_try(channel, size) || ourib_send_renew(channel, size));
}

/* The send queue has drained. Counting the room now spares a later send its slow path. */
OURIB_INLINE void ourib_send_note_room(struct ourib_channel *channel)
{
    if (channel->send_mode > OURIB_SEND_OPEN)
        ourib_send_count_room(channel);
}

/* `padded` is the packet's size in a ring. */
OURIB_INLINE struct ourib_slot *ourib_send_short_slot(const struct ourib_channel *channel,
                                                      size_t padded)
{
    struct ourib_slot *slot = ourib_unacked_slot(&channel->unacked, channel->conn);
    if (padded != OURIB_RING_UNIT)
        memset((char *)slot + padded - OURIB_RING_UNIT, 0, OURIB_RING_UNIT);
    return slot;
}

OURIB_INLINE void ourib_send_short_commit(struct ourib_channel *channel, struct ourib_slot *slot,
                                          uint8_t tag, uint32_t length, uint32_t padded)
{
    struct ourib_conn *conn = channel->conn;
    OURIB_ASSERT(padded == ourib_ring_padded(OURIB_HEADER_SIZE + length) &&
                 !ourib_channel_has_failed(channel) && !channel->unacked.to_replay &&
                 ourib_backlog_is_empty(&channel->backlog) &&
                 ourib_transmit_has_room(channel, conn));
    ourib_unacked_append_slot(&channel->unacked);
    slot->header.shape = htole32(ourib_shape(OURIB_KIND_MESSAGE, tag, length));
    slot->header.acknowledged = ourib_recv_window_acknowledge(&channel->window);
    channel->counts.ring_sends++;
    ourib_conn_write_ring_inline(conn, &slot->header, OURIB_HEADER_SIZE + length, padded);
    /* By way of the conn, so that one register less is kept across the provider's functions. */
    ourib_send_count_towards_burst(conn->channel);
}

struct ourib_reservation {
    struct ourib_packet *packet;
    struct ourib_conn *conn;
    uint32_t urgent;
    bool by_ring;
};

/* If a message of `length`, at most OURIB_LONGEST_MESSAGE, can be posted now, the caller gets its
 * packet, fills the payload and commits, all without leaving the channel. */
OURIB_INLINE bool ourib_send_reserve(struct ourib_channel *channel, uint32_t length,
                                     struct ourib_reservation *reservation)
{
    if (OURIB_UNLIKELY(channel->send_mode == OURIB_SEND_UNKNOWN) && !ourib_send_reopen(channel))
        return false;
    struct ourib_conn *conn = channel->conn;
    const uint32_t size = OURIB_HEADER_SIZE + length, padded = ourib_ring_padded(size);
    const bool by_ring = ourib_ring_has_room(&conn->ring, padded);
    if (OURIB_UNLIKELY(!ourib_transmit_has_room(channel, conn) ||
                       !(by_ring || ourib_credits_allow_data(&conn->credits))))
        return false;
    struct ourib_packet *packet;
    *reservation = (struct ourib_reservation){.conn = conn, .by_ring = by_ring};
    if (OURIB_LIKELY(length <= OURIB_SMALL_MESSAGE && channel->unacked.spares.first)) {
        packet = ourib_packet_cache_take(&channel->unacked.spares);
    } else {
        uint32_t urgent;
        packet = ourib_send_take_direct(conn, size, &urgent);
        if (!packet)
            return false;
        reservation->urgent = urgent;
    }
    /* The padding must not carry an earlier message away. */
    memset((char *)&packet->header + padded - OURIB_RING_UNIT, 0, OURIB_RING_UNIT);
    reservation->packet = packet;
    return true;
}

/* Has the message go by send/receive if it can, so that it makes a completion at the peer. */
static inline void ourib_send_avoid_ring(struct ourib_reservation *reservation)
{
    reservation->by_ring &= !ourib_credits_allow_data(&reservation->conn->credits);
}

OURIB_INLINE void ourib_send_commit(struct ourib_channel *channel,
                                    const struct ourib_reservation *reservation, uint8_t tag,
                                    uint32_t length)
{
    ourib_transmit_direct(channel, reservation->conn, reservation->packet,
                          ourib_shape(OURIB_KIND_MESSAGE, tag, length) | reservation->urgent,
                          OURIB_HEADER_SIZE + length, reservation->by_ring, 1);
    ourib_send_count_towards_burst(channel);
}

#endif
