/* SPDX-License-Identifier: BSD-3-Clause */
/* The format of the eager ring, and its writer. A busy sender writes its packets one after another
 * into zeroed memory of the receiver's.
 *
 * Verbs promises no order in which bytes land, so a packet's seal is the complement of the count of
 * its non-zero bytes (a Berger code). Bytes that have not landed are zero, which can only lower the
 * seal or the count; the two therefore match exactly when the packet is whole. On a device that
 * places bytes in order, a stamp behind the packet does instead. */
#ifndef OURIB_BTL_CONN_RING_H
#define OURIB_BTL_CONN_RING_H

#include "btl/conn/ring_scan.h"
#include "btl/rail/packet.h"

_Static_assert(offsetof(struct ourib_packet, header) + OURIB_RING_UNIT <= OURIB_BUFFER_OVERHEAD,
               "a buffer's stride holds its bookkeeping and a ring's padding");

/* How the reader tells that a packet is whole. */
struct ourib_ring_check {
    bool by_stamp;
    bool avx2; /* this end's processor has it, which changes only the speed */
};

static inline struct ourib_ring_check ourib_ring_check_for(bool in_order)
{
    return (struct ourib_ring_check){in_order, ourib_has_avx2()};
}

struct ourib_ring_writer {
    uint64_t address;
    uint32_t size, mask;        /* 0 without a ring */
    uint32_t claimed, released; /* bytes so far; the second may lag behind the reader */
    struct ourib_ring_check check;
    uint16_t grant; /* the last of the reader's that it has obeyed */
};

/* Bytes in the ring for a packet of `size`; at least one is padding, for the stamp. */
OURIB_INLINE uint32_t ourib_ring_padded(uint32_t size)
{
    return (size | (OURIB_RING_UNIT - 1)) + 1;
}

OURIB_INLINE uint32_t ourib_ring_padded_of(uint32_t shape)
{
    return ourib_ring_padded(OURIB_HEADER_SIZE + ourib_shape_length(shape));
}

/* The room is never used up, since the reader must always find a zero seal. */
OURIB_INLINE uint32_t ourib_ring_room(const struct ourib_ring_writer *ring)
{
    return ring->size - (ring->claimed - ring->released);
}

OURIB_INLINE bool ourib_ring_has_room(const struct ourib_ring_writer *ring, uint32_t padded)
{
    return padded < ourib_ring_room(ring) && padded <= OURIB_RING_LONGEST_PACKET;
}

OURIB_INLINE uint32_t ourib_ring_seal_of(const struct ourib_header *header, uint32_t padded,
                                         bool avx2)
{
    return htole32(~ourib_ring_scan(header, padded, avx2));
}

/* The stamp is the last byte that has to be written. A packet of one unit is written whole. */
OURIB_INLINE uint32_t ourib_ring_stamp_offset(uint32_t size, uint32_t padded)
{
    return padded == OURIB_RING_UNIT ? OURIB_RING_UNIT - 1 : size;
}

/* The packet, of `size` bytes, is final up to `padded`. */
OURIB_INLINE void ourib_ring_seal(const struct ourib_ring_writer *ring, struct ourib_header *header,
                                  uint32_t size, uint32_t padded)
{
    if (OURIB_LIKELY(ring->check.by_stamp)) {
        header->prefix = UINT32_MAX;
        *(unsigned char *)((uintptr_t)header + ourib_ring_stamp_offset(size, padded)) = 1;
    } else {
        header->prefix = ourib_ring_seal_of(header, padded, ring->check.avx2);
    }
}

/* Returns the next packet's place in the ring. One that reaches the end runs past it, and as many
 * bytes at the start stay unused in the next lap. */
OURIB_INLINE uint64_t ourib_ring_claim(struct ourib_ring_writer *ring, uint32_t padded)
{
    OURIB_ASSERT(ourib_ring_has_room(ring, padded));
    const uint32_t offset = ring->claimed & ring->mask;
    ring->claimed += padded;
    return ring->address + offset;
}

/* The reader has acknowledged all that was written before `claimed` had this value. */
OURIB_INLINE void ourib_ring_release(struct ourib_ring_writer *ring, uint32_t claimed)
{
    OURIB_ASSERT(claimed - ring->released <= ring->claimed - ring->released);
    ring->released = claimed;
}

#endif
