/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/channel/deliver.h"

#include <stdlib.h>

#include "btl/channel/ctrl.h"
#include "btl/channel/receive.h"

enum {
    /* Nesting this deep means that upcalls wait for each other; going deeper cannot help. */
    DEEPEST_DELIVERY = 64,
};

void ourib_deliver_acknowledge(struct ourib_channel *channel)
{
    if (!channel->conn)
        return;
    ourib_conn_want_ctrl(channel->conn, OURIB_DUE_COUNTS);
    ourib_ctrl_send(channel->conn);
}

/* `in_service` is a constant, here and below: it is the service thread that delivers. */
OURIB_INLINE void hand_over(struct ourib_channel *channel, uint8_t tag, void *data, uint32_t length,
                            bool threaded, bool in_service)
{
    const struct ourib_async_user *user = &channel->engine->async_user;
    if (!in_service) {
        ourib_deliver_upcall(channel->engine, channel, NULL, tag, data, length, threaded);
        return;
    }
    ourib_channel_unlock(channel);
    user->deliver(channel->peer, tag, data, length, user->context);
    ourib_channel_lock(channel);
}

/* The position is the channel's, so that progress inside an upcall goes on in order. */
OURIB_INLINE void deliver_batch(struct ourib_channel *channel, bool in_service)
{
    const bool threaded = ourib_channel_is_threaded(channel);
    while (channel->delivery.batch != channel->delivery.batch_end) {
        struct ourib_batch_item item = {0};
        const size_t left = (size_t)(channel->delivery.batch_end - channel->delivery.batch);
        if (left >= sizeof item)
            memcpy(&item, channel->delivery.batch, sizeof item);
        const uint32_t length = le16toh(item.length);
        if (left % sizeof item || length > left - sizeof item) {
            channel->delivery.batch = channel->delivery.batch_end;
            ourib_channel_reject(channel, "a batch whose messages overrun it");
            return;
        }
        unsigned char *data = channel->delivery.batch + sizeof item;
        channel->delivery.batch = data + OURIB_ROUND_UP(length, sizeof item);
        hand_over(channel, item.tag, data, length, threaded, in_service);
    }
}

static void deliver_part(struct ourib_channel *channel, const void *payload, uint32_t shape,
                         bool in_service)
{
    const uint32_t length = ourib_shape_length(shape),
                   total = channel->delivery.parts_length + length;
    if (length == 0 || total > OURIB_LONGEST_MESSAGE) {
        ourib_channel_reject(channel, "parts that add up to no possible message");
        return;
    }
    unsigned char *message = realloc(channel->delivery.parts, ourib_writable_length(total));
    if (!message) {
        ourib_channel_fail(channel, OURIB_ERR_NO_MEMORY, "no memory for a message of its");
        return;
    }
    memcpy(message + channel->delivery.parts_length, payload, length);
    const bool last = ourib_shape_kind(shape) == OURIB_KIND_LAST_PART;
    channel->delivery.parts = last ? NULL : message;
    channel->delivery.parts_length = last ? 0 : total;
    if (last) {
        hand_over(channel, (uint8_t)shape, message, total, ourib_channel_is_threaded(channel),
                  in_service);
        free(message);
    }
}

OURIB_INLINE void deliver_any(struct ourib_channel *channel, unsigned char *payload, uint32_t shape,
                              bool in_service)
{
    const uint32_t length = ourib_shape_length(shape);
    switch (ourib_shape_kind(shape)) {
    case OURIB_KIND_MESSAGE:
        hand_over(channel, (uint8_t)shape, payload, length, ourib_channel_is_threaded(channel),
                  in_service);
        break;
    case OURIB_KIND_BATCH:
        channel->delivery.batch = payload;
        channel->delivery.batch_end = payload + length;
        deliver_batch(channel, in_service);
        break;
    case OURIB_KIND_PART:
    case OURIB_KIND_LAST_PART:
        deliver_part(channel, payload, shape, in_service);
        break;
    default:
        ourib_channel_reject(channel, "a packet of an unknown kind");
    }
    if (shape & OURIB_SHAPE_URGENT)
        ourib_recv_window_hurry(&channel->window);
}

static OURIB_NOINLINE void deliver_unusual(struct ourib_channel *channel, unsigned char *payload,
                                           uint32_t shape)
{
    deliver_any(channel, payload, shape, false);
}

OURIB_INLINE void deliver_packet(struct ourib_channel *channel, struct ourib_header *header,
                                 uint32_t shape, bool threaded, bool in_service)
{
    unsigned char *payload = (unsigned char *)(header + 1);
    ourib_recv_window_advance(&channel->window);
    if (in_service)
        deliver_any(channel, payload, shape, true);
    else if (OURIB_LIKELY(ourib_shape_is_plain(shape, OURIB_LONGEST_MESSAGE)))
        ourib_deliver_upcall(channel->engine, channel, NULL, (uint8_t)shape, payload,
                             ourib_shape_length(shape), threaded);
    else
        deliver_unusual(channel, payload, shape);
}

OURIB_INLINE bool deliver_from_ring(struct ourib_channel *channel, bool threaded, bool in_service)
{
    struct ourib_ring_reader *ring = &channel->ring;
    struct ourib_header *header = ring->next;
    const uint32_t shape = ourib_ring_shape(ring), padded = ourib_ring_padded_of(shape);
    if (OURIB_UNLIKELY(padded > OURIB_RING_LONGEST_PACKET)) {
        ourib_channel_reject(channel, "a packet that is too long for its ring");
        return false;
    }
    if (OURIB_UNLIKELY(!ourib_ring_is_whole(ring, shape, padded)))
        return false;
    const int32_t lead = ourib_recv_window_lead(&channel->window, header);
    if (OURIB_UNLIKELY(lead > 0)) {
        if (ourib_recv_window_excludes(&channel->window, lead))
            ourib_channel_reject(channel, "a packet beyond its window");
        return false;
    }
    ourib_ring_advance(ring, header, padded);
    ourib_channel_acknowledge(channel, le32toh(header->acknowledged));
    if (OURIB_UNLIKELY(ourib_channel_has_failed(channel)))
        return false;
    if (OURIB_LIKELY(lead == 0))
        deliver_packet(channel, header, shape, threaded, in_service);
    else
        ourib_receive_count_duplicate(channel);
    ourib_ring_clear(ring, header, padded);
    ourib_deliver_settle(channel, padded / OURIB_OWED_BYTES);
    return true;
}

OURIB_INLINE bool deliver_from_window(struct ourib_channel *channel, bool in_service)
{
    struct ourib_recv_buf *buf = channel->window.first;
    const int32_t lead = ourib_recv_window_lead(&channel->window, &buf->header);
    if (OURIB_UNLIKELY(ourib_channel_has_failed(channel)))
        return false;
    if (OURIB_UNLIKELY(lead > 0)) {
        /* What is missing may need these buffers to get here. */
        ourib_receive_park(channel);
        return false;
    }
    ourib_recv_window_pop(&channel->window);
    if (OURIB_LIKELY(lead == 0))
        deliver_packet(channel, &buf->header, le32toh(buf->header.shape),
                       ourib_channel_is_threaded(channel), in_service);
    else
        ourib_receive_count_duplicate(channel);
    ourib_receive_release(buf);
    ourib_deliver_settle(channel, 0);
    return true;
}

/* Whether this thread may deliver although an upcall of the channel is under way. */
static OURIB_COLD bool may_join(struct ourib_channel *channel)
{
    if (channel->delivery.depth >= DEEPEST_DELIVERY ||
        (ourib_channel_is_threaded(channel) &&
         !pthread_equal(channel->delivery.thread, pthread_self())))
        return false;
    channel->delivery.depth++;
    deliver_batch(channel, false);
    channel->delivery.depth--;
    return true;
}

/* Ring and send/receive share one sequence, so the next packet is at the front of one of them. */
OURIB_INLINE int deliver(struct ourib_channel *channel, bool in_service)
{
    const bool threaded = ourib_channel_is_threaded(channel);
    if (OURIB_UNLIKELY(channel->delivery.depth) && (in_service || !may_join(channel)))
        return 0;
    if (threaded)
        channel->delivery.thread = pthread_self();
    channel->delivery.depth++;
    ourib_channel_note_use(channel);
    ourib_burst_interrupt(&channel->backlog);
    int count = 0;
    while ((ourib_ring_is_pending(&channel->ring) &&
            deliver_from_ring(channel, threaded, in_service)) ||
           (channel->window.first && deliver_from_window(channel, in_service))) {
        if (OURIB_UNLIKELY(++count == OURIB_WINDOW)) {
            ourib_channel_schedule(channel);
            break;
        }
    }
    channel->delivery.depth--;
    return count;
}

int ourib_deliver(struct ourib_channel *channel)
{
    return deliver(channel, false);
}

int ourib_deliver_in_service(struct ourib_channel *channel)
{
    return deliver(channel, true);
}
