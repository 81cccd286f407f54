/* SPDX-License-Identifier: BSD-3-Clause */
/* The receiver's side of an eager ring; conn/ring.h has the format. */
#ifndef OURIB_BTL_CHANNEL_RING_READER_H
#define OURIB_BTL_CHANNEL_RING_READER_H

#include "btl/conn/ring.h"

struct ourib_ring_reader {
    struct ourib_header *next; /* never NULL: without a ring, it points to zeros */
    unsigned char *end;        /* a packet that reaches this is the last of its lap */
    uint32_t size;
    struct ourib_ring_check check;
    struct ourib_block block;
};

/* With an empty block there is no ring. */
static inline void ourib_ring_reader_init(struct ourib_ring_reader *ring, struct ourib_block block,
                                          uint32_t size, bool in_order)
{
    /* Never written through: only a packet that has begun to land is cleared. */
    static const struct ourib_header nothing;
    *ring = (struct ourib_ring_reader){.next = block.mr ? block.bytes : (void *)&nothing,
                                       .end = block.mr ? (unsigned char *)block.bytes + size : NULL,
                                       .size = size,
                                       .block = block,
                                       .check = ourib_ring_check_for(in_order)};
}

/* Whether any of the next packet's seal has landed. */
OURIB_INLINE bool ourib_ring_is_pending(const struct ourib_ring_reader *ring)
{
    return *(const volatile uint32_t *)&ring->next->prefix != 0;
}

/* The same for a thread that does not hold the channel, and then only a hint. The memory of a ring
 * stays mapped for this. */
__attribute__((no_sanitize("thread"))) static inline bool
ourib_ring_may_be_pending(const struct ourib_ring_reader *ring)
{
    const struct ourib_header *next = *(struct ourib_header *const volatile *)&ring->next;
    return *(const volatile uint32_t *)&next->prefix != 0;
}

/* The next packet's shape, as far as it has landed: its length may be too small, never too large.
 */
OURIB_INLINE uint32_t ourib_ring_shape(const struct ourib_ring_reader *ring)
{
    return le32toh(*(const volatile uint32_t *)&ring->next->shape);
}

/* `padded` follows from `shape`, and is at most OURIB_RING_LONGEST_PACKET. */
OURIB_INLINE bool ourib_ring_is_whole(const struct ourib_ring_reader *ring, uint32_t shape,
                                      uint32_t padded)
{
    const struct ourib_header *header = ring->next;
    ourib_device_read_fence();
    const uint32_t stamp =
        ourib_ring_stamp_offset(OURIB_HEADER_SIZE + ourib_shape_length(shape), padded);
    if (OURIB_LIKELY(ring->check.by_stamp)
            ? !*(const unsigned char *)((uintptr_t)header + stamp)
            : header->prefix != ourib_ring_seal_of(header, padded, ring->check.avx2))
        return false;
    /* Pairs with the adapter's write: nothing below is read before the check above. */
    ourib_device_read_fence();
    /* If the length has changed since, the check covered the wrong bytes. */
    return le32toh(header->shape) == shape;
}

OURIB_INLINE void ourib_ring_advance(struct ourib_ring_reader *ring, void *packet, uint32_t padded)
{
    OURIB_ASSERT(packet == ring->next);
    unsigned char *next = (unsigned char *)packet + padded;
    ring->next = (void *)(OURIB_LIKELY(next < ring->end) ? next : next - ring->size);
}

/* Old payload could pass for a header, so a packet is cleared before it is acknowledged. */
OURIB_INLINE void ourib_ring_clear(const struct ourib_ring_reader *ring, void *packet,
                                   uint32_t padded)
{
    ourib_ring_zero(packet, padded, ring->check.avx2);
}

static inline bool ourib_ring_holds_packet(const struct ourib_ring_reader *ring)
{
    const uint32_t shape = ourib_ring_shape(ring), padded = ourib_ring_padded_of(shape);
    return ourib_ring_is_pending(ring) && padded <= OURIB_RING_LONGEST_PACKET &&
           ourib_ring_is_whole(ring, shape, padded);
}

#endif
