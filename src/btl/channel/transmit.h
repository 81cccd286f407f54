/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns messages into packets and posts them: replays first, then the backlog, in which small
 * messages join into batches and those too large for the peer's buffers are cut into parts. A
 * packet stays among the unacked until the peer acknowledges it. The caller holds the channel. */
#ifndef OURIB_BTL_CHANNEL_TRANSMIT_H
#define OURIB_BTL_CHANNEL_TRANSMIT_H

#include "btl/channel/channel.h"
#include "btl/conn/post.h"

/* Posts whatever waits and may go now, as far as window, credits and queues allow. */
void ourib_channel_flush(struct ourib_channel *channel);

/* Posts a message that fits one packet and is in no list, if there is room. */
bool ourib_transmit_whole(struct ourib_conn *conn, struct ourib_send *send);

/* Pinned if there is one, and else from the heap. NULL if that is exhausted. */
struct ourib_packet *ourib_transmit_take_packet(struct ourib_conn *conn, uint32_t size);

/* Ends every send, once the channel has no queue pair left and will get none. */
void ourib_transmit_abandon(struct ourib_channel *channel);

/* The most that a batch holds; it fits a ring. */
static inline uint32_t ourib_transmit_longest_batch(const struct ourib_channel *channel)
{
    return OURIB_MIN(channel->longest_packet, OURIB_RING_LONGEST_PACKET - OURIB_RING_UNIT) -
           OURIB_HEADER_SIZE;
}

/* The flag for a packet's shape that asks for an early acknowledgement, if buffers are short. */
static inline uint32_t ourib_transmit_urgency(struct ourib_rail *rail, uint32_t size)
{
    return ourib_packet_pool_is_low(ourib_rail_pool(rail, size)) ? OURIB_SHAPE_URGENT : 0;
}

static inline bool ourib_transmit_goes_inline(const struct ourib_conn *conn, uint32_t size)
{
    return ourib_ring_padded(size) <= conn->sq.max_inline;
}

OURIB_INLINE bool ourib_transmit_has_room(const struct ourib_channel *channel,
                                          const struct ourib_conn *conn)
{
    return ourib_unacked_count(&channel->unacked) < OURIB_WINDOW &&
           ourib_conn_has_room_for_data(conn);
}

/* Posts a packet that the adapter can read where it lies: it is pinned there, or goes inline. */
OURIB_INLINE void ourib_transmit_direct(struct ourib_channel *channel, struct ourib_conn *conn,
                                        struct ourib_packet *packet, uint32_t shape, uint32_t size,
                                        bool by_ring, unsigned messages)
{
    OURIB_ASSERT(ourib_channel_is_held(channel) && !channel->unacked.to_replay);
    packet->header.sequence = ourib_unacked_append(&channel->unacked, packet, conn);
    packet->header.acknowledged = ourib_recv_window_acknowledge(&channel->window);
    packet->header.shape = htole32(shape);
    if (OURIB_LIKELY(by_ring)) {
        channel->counts.ring_sends += messages;
        ourib_conn_write_ring(conn, packet, size);
    } else {
        channel->counts.channel_sends += messages;
        ourib_conn_send(conn, packet, size);
    }
}

#endif
