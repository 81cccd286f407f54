/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/channel/send.h"

static bool is_blocked(const struct ourib_channel *channel)
{
    return !channel->conn || channel->unacked.to_replay ||
           !ourib_backlog_is_empty(&channel->backlog);
}

void ourib_send_start_burst(struct ourib_channel *channel)
{
    if (ourib_burst_start(&channel->backlog, channel->engine->lane.config->use_message_coalescing))
        channel->send_mode = OURIB_SEND_UNKNOWN;
}

bool ourib_send_reopen(struct ourib_channel *channel)
{
    ourib_channel_note_use(channel);
    if (is_blocked(channel) || ourib_burst_goes_on(&channel->backlog))
        return false;
    struct ourib_conn *conn = channel->conn;
    ourib_send_queue_allow(&conn->sq, 0);
    const unsigned longest = conn->sq.max_inline;
    const bool short_sends =
        conn->ring.size && longest >= OURIB_RING_UNIT && ourib_unacked_use_slots(&channel->unacked);
    channel->send_mode =
        short_sends ? (uint16_t)OURIB_MIN(longest, OURIB_SLOT_SIZE) : OURIB_SEND_OPEN;
    return true;
}

/* One count stands for the room in the ring, in the window and in the send queue. */
void ourib_send_count_room(struct ourib_channel *channel)
{
    struct ourib_conn *conn = channel->conn;
    ourib_unacked_release_ring(&channel->unacked, conn);
    const uint32_t slots = OURIB_MAX(ourib_send_queue_room(&conn->sq), OURIB_CONN_RESERVE);
    const uint32_t packets = OURIB_MIN(slots - OURIB_CONN_RESERVE,
                                       OURIB_WINDOW - ourib_unacked_count(&channel->unacked));
    ourib_send_queue_allow(
        &conn->sq, OURIB_MIN(packets, (ourib_ring_room(&conn->ring) - 1) / OURIB_SLOT_SIZE));
}

bool ourib_send_renew(struct ourib_channel *channel, size_t size)
{
    if ((channel->send_mode == OURIB_SEND_UNKNOWN && !ourib_send_reopen(channel)) ||
        size >= channel->send_mode)
        return false;
    ourib_send_count_room(channel);
    return ourib_send_short_try(channel, size);
}

struct ourib_packet *ourib_send_take_direct(struct ourib_conn *conn, uint32_t size,
                                            uint32_t *urgent)
{
    if (size > conn->channel->longest_packet)
        return NULL;
    *urgent = ourib_transmit_urgency(conn->rail, size);
    struct ourib_packet *packet = ourib_packet_take(ourib_rail_pool(conn->rail, size));
    if (!packet && ourib_transmit_goes_inline(conn, size))
        packet = ourib_heap_packet_take(&conn->channel->engine->heap, size);
    return packet;
}

OURIB_INLINE struct ourib_packet *prepare(struct ourib_channel *channel, uint32_t length)
{
    const uint32_t size = OURIB_HEADER_SIZE + length;
    /* Pinned packets are scarce, and would be wasted on waiting. */
    struct ourib_packet *packet = is_blocked(channel) || size > channel->longest_packet
                                      ? ourib_heap_packet_take(&channel->engine->heap, size)
                                      : ourib_transmit_take_packet(channel->conn, size);
    channel->holders += packet != NULL;
    return packet;
}

struct ourib_packet *ourib_send_prepare_held(struct ourib_channel *channel, uint32_t length)
{
    return prepare(channel, length);
}

struct ourib_packet *ourib_send_prepare(struct ourib_channel *channel, uint32_t length)
{
    const bool threaded = ourib_channel_is_threaded(channel);
    ourib_channel_enter(channel, threaded);
    struct ourib_packet *packet = prepare(channel, length);
    ourib_channel_leave(channel, threaded);
    return packet;
}

void ourib_send_discard(struct ourib_channel *channel, struct ourib_packet *packet)
{
    const bool threaded = ourib_channel_is_threaded(channel);
    ourib_channel_enter(channel, threaded);
    OURIB_ASSERT(channel->holders > 0);
    channel->holders--;
    ourib_packet_return(packet);
    ourib_channel_leave(channel, threaded);
}

OURIB_INLINE void enqueue(struct ourib_channel *channel, struct ourib_send *send, bool may_hold)
{
    ourib_backlog_append(&channel->backlog, send);
    channel->send_mode = OURIB_SEND_UNKNOWN;
    if (!may_hold || !channel->conn) {
        ourib_channel_flush(channel);
        return;
    }
    ourib_channel_schedule(channel);
    ourib_channel_defer(channel);
    if (ourib_backlog_hold(&channel->backlog, send, ourib_transmit_longest_batch(channel))) {
        ourib_channel_flush(channel);
        ourib_send_start_burst(channel);
    }
}

OURIB_INLINE bool submit(struct ourib_channel *channel, struct ourib_send *send, unsigned flags)
{
    OURIB_ASSERT(send->packet && send->length <= OURIB_LONGEST_MESSAGE);
    send->offset = 0;
    ourib_channel_note_use(channel);
    OURIB_ASSERT(channel->holders > 0);
    channel->holders--;
    const bool may_hold = flags & OURIB_SEND_MAY_HOLD && channel->backlog.burst_left == 0 &&
                          send->length <= OURIB_SMALL_MESSAGE;
    const bool posted = !may_hold && !is_blocked(channel) &&
                        OURIB_HEADER_SIZE + send->length <= channel->longest_packet &&
                        ourib_transmit_whole(channel->conn, send);
    if (!posted)
        enqueue(channel, send, may_hold);
    else if (flags & OURIB_SEND_ALWAYS_COMPLETE)
        ourib_channel_finish(channel, &send->op, OURIB_OK);
    return posted && !(flags & OURIB_SEND_ALWAYS_COMPLETE);
}

bool ourib_send_submit_held(struct ourib_channel *channel, struct ourib_send *send, unsigned flags)
{
    return submit(channel, send, flags);
}

bool ourib_send_submit(struct ourib_channel *channel, struct ourib_send *send, unsigned flags)
{
    const bool threaded = ourib_channel_is_threaded(channel);
    ourib_channel_enter(channel, threaded);
    const bool posted = submit(channel, send, flags);
    ourib_channel_leave(channel, threaded);
    return posted;
}
