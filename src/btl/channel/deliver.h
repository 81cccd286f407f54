/* SPDX-License-Identifier: BSD-3-Clause */
/* Hands packets to the user in sequence, from the ring and from the receive window. The caller
 * holds the channel, and leaves it for each upcall, which may call progress again. */
#ifndef OURIB_BTL_CHANNEL_DELIVER_H
#define OURIB_BTL_CHANNEL_DELIVER_H

#include "btl/channel/channel.h"
#include "util/thread.h"

enum { OURIB_OWED_BYTES = 512 }; /* a ring packet weighs one more for each so many */

/* Returns how many packets it has delivered. */
int ourib_deliver(struct ourib_channel *channel);

/* The same for the service thread, to the engine's `async_user`. The lane stays seized. */
int ourib_deliver_in_service(struct ourib_channel *channel);

/* The slow half of ourib_deliver_settle. */
void ourib_deliver_acknowledge(struct ourib_channel *channel);

/* `engine` is the channel's, and `deliver` the engine's or NULL; both may be constants. */
OURIB_INLINE void ourib_deliver_upcall(struct ourib_engine *engine, struct ourib_channel *channel,
                                       ourib_deliver_upcall_fn *deliver, uint8_t tag, void *data,
                                       uint32_t length, bool threaded)
{
    const struct ourib_upcalls *upcalls = &engine->upcalls;
    ourib_lock_drop(&channel->lock, threaded);
    ourib_lane_leave(&engine->lane, threaded);
    OURIB_ASSERT(!ourib_holds_any_lock());
    OURIB_ASSERT(engine->lane.id == OURIB_LANE_SERVICE || !ourib_thread_is_service());
    (deliver ? deliver : upcalls->deliver)(channel->peer, tag, data, length, upcalls->context);
    ourib_lane_enter(&engine->lane, threaded);
    ourib_lock_take(&channel->lock, threaded);
}

/* An inner delivery leaves this to the outer one, whose packet is still in use. */
OURIB_INLINE void ourib_deliver_settle(struct ourib_channel *channel, uint32_t extra_weight)
{
    if (OURIB_LIKELY(channel->delivery.depth <= 1) &&
        OURIB_UNLIKELY(ourib_recv_window_settle(&channel->window, extra_weight)))
        ourib_deliver_acknowledge(channel);
}

/* ourib_deliver for the ring's next packet alone, which is a plain message of `padded` bytes. False
 * if that needs more care. */
OURIB_INLINE bool ourib_deliver_plain(struct ourib_engine *engine, struct ourib_channel *channel,
                                      uint32_t shape, uint32_t padded,
                                      ourib_deliver_upcall_fn *deliver, bool threaded)
{
    struct ourib_ring_reader *ring = &channel->ring;
    struct ourib_header *header = ring->next;
    if (OURIB_UNLIKELY(!ourib_ring_is_whole(ring, shape, padded) || channel->delivery.depth ||
                       ourib_recv_window_lead(&channel->window, header) != 0))
        return false;
    const uint32_t acknowledged = le32toh(header->acknowledged);
    if (OURIB_UNLIKELY(channel->send_mode == OURIB_SEND_UNKNOWN ||
                       !ourib_unacked_release_slots(&channel->unacked, acknowledged))) {
        ourib_channel_note_use(channel);
        ourib_channel_acknowledge(channel, acknowledged);
        if (OURIB_UNLIKELY(ourib_channel_has_failed(channel)))
            return false;
    }
    ourib_ring_advance(ring, header, padded);
    channel->delivery.depth = 1;
    if (threaded)
        channel->delivery.thread = pthread_self();
    ourib_burst_interrupt(&channel->backlog);
    ourib_recv_window_advance(&channel->window);
    ourib_deliver_upcall(engine, channel, deliver, (uint8_t)shape, header + 1,
                         ourib_shape_length(shape), threaded);
    ourib_ring_clear(ring, header, padded);
    channel->delivery.depth = 0;
    ourib_deliver_settle(channel, padded / OURIB_OWED_BYTES);
    return true;
}

#endif
