/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiver's side of the sequence: which packet is due, those that have come by send/receive
 * and wait for their turn, and how much the peer has yet to be told of. */
#ifndef OURIB_BTL_CHANNEL_RECV_WINDOW_H
#define OURIB_BTL_CHANNEL_RECV_WINDOW_H

#include "btl/rail/recv_queue.h"

/* A channel acknowledges of its own accord once it owes this much; a small packet weighs 1. */
enum { OURIB_OWED_LIMIT = OURIB_WINDOW / 4 };

struct ourib_recv_window {
    uint32_t expected;  /* the next to be handed to the user */
    uint32_t delivered; /* the acknowledgement that we may send */
    uint32_t promised;  /* all before this have arrived, and the peer has been told so */
    uint32_t owed_from; /* `delivered`, less the weight of what we have yet to acknowledge */
    struct ourib_recv_buf *first, *last; /* by sequence */
};

/* How a packet stands to the next one that is due: 0 if it is that one, below if it is an old one.
 */
OURIB_INLINE int32_t ourib_recv_window_lead(const struct ourib_recv_window *window,
                                            const struct ourib_header *header)
{
    return (int32_t)(le32toh(header->sequence) - window->expected);
}

/* How many packets from `expected` on the peer no longer keeps, since a conn was closed. */
static inline int32_t ourib_recv_window_promise(const struct ourib_recv_window *window)
{
    const uint32_t ahead = window->promised - window->expected;
    return ahead < 1U << 24 ? (int32_t)ahead : 0;
}

OURIB_INLINE bool ourib_recv_window_excludes(const struct ourib_recv_window *window, int32_t lead)
{
    return OURIB_UNLIKELY(lead >= OURIB_WINDOW) &&
           lead - OURIB_WINDOW >= ourib_recv_window_promise(window);
}

/* The peer will take all before `sequence` as acknowledged. False if it cannot have sent them. */
static inline bool ourib_recv_window_note_arrived(struct ourib_recv_window *window,
                                                  uint32_t sequence)
{
    const int32_t count = (int32_t)(sequence - window->expected);
    if (count <= ourib_recv_window_promise(window))
        return true;
    if (ourib_recv_window_excludes(window, count - 1))
        return false;
    window->promised = sequence;
    return true;
}

/* False if a packet with the same number is there already. */
OURIB_INLINE bool ourib_recv_window_insert(struct ourib_recv_window *window,
                                           struct ourib_recv_buf *buf, int32_t lead)
{
    struct ourib_recv_buf **place = &window->first;
    OURIB_ASSERT(lead >= 0 && !ourib_recv_window_excludes(window, lead));
    if (*place && ourib_recv_window_lead(window, &window->last->header) < lead)
        place = &window->last->next;
    while (*place && ourib_recv_window_lead(window, &(*place)->header) < lead)
        place = &(*place)->next;
    if (*place && ourib_recv_window_lead(window, &(*place)->header) == lead)
        return false;
    buf->next = *place;
    *place = buf;
    if (!buf->next)
        window->last = buf;
    return true;
}

/* `copy` takes the place of the packet at `place`, and has its `next`. */
static inline void ourib_recv_window_replace(struct ourib_recv_window *window,
                                             struct ourib_recv_buf **place,
                                             struct ourib_recv_buf *copy)
{
    *place = copy;
    if (!copy->next)
        window->last = copy;
}

OURIB_INLINE struct ourib_recv_buf *ourib_recv_window_pop(struct ourib_recv_window *window)
{
    struct ourib_recv_buf *buf = window->first;
    window->first = buf->next;
    return buf;
}

OURIB_INLINE void ourib_recv_window_advance(struct ourib_recv_window *window)
{
    window->expected++;
}

OURIB_INLINE uint32_t ourib_recv_window_owed(const struct ourib_recv_window *window)
{
    return window->delivered - window->owed_from;
}

/* The user is done with all that it was handed, which weighs `extra` more than its count. Returns
 * whether to acknowledge now. */
OURIB_INLINE bool ourib_recv_window_settle(struct ourib_recv_window *window, uint32_t extra)
{
    window->owed_from -= extra;
    window->delivered = window->expected;
    return ourib_recv_window_owed(window) >= OURIB_OWED_LIMIT;
}

static inline void ourib_recv_window_hurry(struct ourib_recv_window *window)
{
    window->owed_from -= OURIB_OWED_LIMIT;
}

/* The acknowledgement, as on the wire, for a packet that is being posted. */
OURIB_INLINE uint32_t ourib_recv_window_acknowledge(struct ourib_recv_window *window)
{
    window->owed_from = window->delivered;
    return htole32(window->delivered);
}

#endif
