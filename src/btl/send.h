/* Sending messages. One that can be posted at once is packed straight into its packet, between
 * ourib_send_reserve and ourib_send_commit. Any other is submitted, and waits in the backlog, where
 * small ones join into batches. Either way a message counts as sent only once it has been posted,
 * and its packet stays in the log until the peer acknowledges it. */
#ifndef OURIB_BTL_SEND_H
#define OURIB_BTL_SEND_H

#include "btl/engine.h"

enum {
    /* So many messages in quick succession go out singly; only then is a burst held back. */
    OURIB_USUAL_BURST = 4,
    OURIB_MOST_SPARES = 32,
    OURIB_SIGNALLED_PACKET = 4096,
    OURIB_SMALL_MESSAGE = OURIB_SMALL_PACKET - sizeof(struct ourib_header),
};

struct ourib_send {
    struct ourib_op op;
    struct ourib_packet *packet; /* holds the message; the channel takes it over */
    uint32_t length;
    uint32_t offset; /* of its next part */
    uint8_t tag;
};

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

/* Posts replays, then the backlog, as far as window, credits and queue allow. */
void ourib_send_flush(struct ourib_channel *channel);

/* The program has called progress, so the burst that was being held is over. */
void ourib_send_end_burst(struct ourib_channel *channel);

/* Marks for replay what was posted on a link whose queue pair has been destroyed. */
void ourib_send_disown(struct ourib_link *link);

void ourib_send_abandon(struct ourib_channel *channel, enum ourib_status status);
void ourib_send_return_spares(struct ourib_channel *channel);

/* The slow halves of the functions below. */
bool ourib_send_reopen(struct ourib_channel *channel);
struct ourib_packet *ourib_send_take_direct(struct ourib_link *link, uint32_t size,
                                            uint32_t *urgent);
void ourib_send_start_burst(struct ourib_channel *channel);

OURIB_INLINE bool ourib_send_has_room(const struct ourib_channel *channel,
                                      const struct ourib_link *link)
{
    return ourib_channel_unacknowledged(channel) < OURIB_WINDOW &&
           ourib_link_has_room(link, OURIB_LINK_RESERVE + 1);
}

OURIB_INLINE void ourib_send_append_to_log(struct ourib_channel *channel, struct ourib_link *link,
                                           struct ourib_packet *packet)
{
    packet->next = NULL;
    packet->link = link;
    *channel->log_end = packet;
    channel->log_end = &packet->next;
    channel->next_sequence++;
}

/* Posts a packet that the adapter can read where it lies: it is pinned there, or goes inline. */
OURIB_INLINE void ourib_send_post_direct(struct ourib_channel *channel, struct ourib_link *link,
                                         struct ourib_packet *packet, uint32_t shape, uint32_t size,
                                         bool by_ring, unsigned messages)
{
    struct ourib_header *header = &packet->header;
    header->sequence = htole32(channel->next_sequence);
    header->acknowledged = ourib_channel_acknowledgement(channel);
    header->shape = htole32(shape);
    ourib_send_append_to_log(channel, link, packet);
    if (OURIB_LIKELY(by_ring)) {
        size = ourib_ring_padded(size);
        link->request.opcode = IBV_WR_RDMA_WRITE;
        ourib_ring_seal(&link->ring, header, size);
        link->request.wr.rdma.remote_addr = ourib_ring_claim(&link->ring, size, &packet->ring_span);
        channel->counts.ring_sends += messages;
    } else {
        header->prefix = ourib_link_spend_credit(link);
        packet->ring_span = 0;
        link->request.opcode = IBV_WR_SEND;
        channel->counts.channel_sends += messages;
    }
    link->gather = (struct ibv_sge){(uintptr_t)header, size, packet->pool->key};
    link->bytes += size;
    /* Soft-iWARP sends a page or more in pieces, which doubles the latency, unless it is signalled.
     */
    const unsigned uninlined = size >= OURIB_SIGNALLED_PACKET ? IBV_SEND_SIGNALED : 0;
    ourib_link_post(link, &link->request, size <= link->max_inline ? IBV_SEND_INLINE : uninlined);
}

OURIB_INLINE void ourib_send_count_towards_burst(struct ourib_channel *channel)
{
    if (OURIB_UNLIKELY(--channel->burst_left == 0))
        ourib_send_start_burst(channel);
}

struct ourib_reservation {
    struct ourib_packet *packet;
    struct ourib_link *link;
    uint32_t urgent;
    bool by_ring;
};

/* If a message of `length`, at most OURIB_LONGEST_MESSAGE, can be posted now, the caller gets its
 * packet, fills the payload and commits, all without leaving the channel. */
OURIB_INLINE bool ourib_send_reserve(struct ourib_channel *channel, uint32_t length,
                                     struct ourib_reservation *reservation)
{
    if (OURIB_UNLIKELY(channel->way == OURIB_WAY_UNKNOWN) && !ourib_send_reopen(channel))
        return false;
    struct ourib_link *link = channel->link;
    const uint32_t size = OURIB_HEADER_SIZE + length, padded = ourib_ring_padded(size);
    const bool by_ring = ourib_ring_has_room(&link->ring, padded);
    if (OURIB_UNLIKELY(!ourib_send_has_room(channel, link) ||
                       !(by_ring || ourib_link_may_send(link))))
        return false;
    struct ourib_packet *packet = channel->spare;
    *reservation = (struct ourib_reservation){.link = link, .by_ring = by_ring};
    if (OURIB_LIKELY(length <= OURIB_SMALL_MESSAGE && packet)) {
        channel->spare = packet->next;
        channel->spare_count--;
    } else {
        uint32_t urgent;
        packet = ourib_send_take_direct(link, size, &urgent);
        if (!packet)
            return false;
        reservation->urgent = urgent;
    }
    /* The padding must not carry an earlier message away. */
    memset((char *)&packet->header + padded - OURIB_RING_UNIT, 0, OURIB_RING_UNIT);
    reservation->packet = packet;
    return true;
}

OURIB_INLINE void ourib_send_commit(struct ourib_channel *channel,
                                    const struct ourib_reservation *reservation, uint8_t tag,
                                    uint32_t length)
{
    ourib_send_post_direct(channel, reservation->link, reservation->packet,
                           ourib_shape(OURIB_KIND_MESSAGE, tag, length) | reservation->urgent,
                           OURIB_HEADER_SIZE + length, reservation->by_ring, 1);
    ourib_send_count_towards_burst(channel);
}

/* Takes in the peer's cumulative acknowledgement; an old one means nothing. */
void ourib_send_acknowledge(struct ourib_channel *channel, uint32_t acknowledged);

#endif
