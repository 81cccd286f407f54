/* The RDMA eager ring: a busy peer writes its packets one after another into our zeroed memory.
 *
 * Verbs promises no order in which bytes land, so a packet's seal holds the count of its non-zero
 * bytes and that count's complement. Bytes that have not landed are zero; the packet is therefore
 * whole exactly when the count matches. On a device that places bytes in order, a stamp in the last
 * byte does instead. A ring belongs to one link, and its channel's lock guards both sides. */
#ifndef OURIB_BTL_RING_H
#define OURIB_BTL_RING_H

#include <stdatomic.h>

#include "btl/memory.h"
#include "btl/ring_scan.h"

struct ourib_channel;
struct ourib_link;

/* The writer's view. Acknowledging a packet frees its span. */
struct ourib_ring_writer {
    uint64_t address;
    uint32_t offset, size;
    uint32_t free; /* 0 without a ring. Never used up: the reader must always find a zero seal */
    bool in_order;
};

struct ourib_ring_reader {
    struct ourib_header *next; /* never NULL: without a ring, it points to zeros */
    unsigned char *end;        /* a packet that reaches this is the last of its lap */
    bool in_order;
    bool recalled;           /* the writer has been told to stop */
    uint8_t idle_ticks;      /* since it was last seen to move */
    uint32_t last_sequence;  /* the channel's, at that time */
    struct ourib_link *link; /* NULL once nothing more can be written */
    struct ourib_block block;
};

/* Bytes in the ring for a packet of `size`; at least one is padding, for the stamp. */
OURIB_INLINE uint32_t ourib_ring_padded(uint32_t size)
{
    return (size | (OURIB_RING_UNIT - 1)) + 1;
}

OURIB_INLINE bool ourib_ring_has_room(const struct ourib_ring_writer *ring, uint32_t padded)
{
    return padded < ring->free && padded <= OURIB_RING_LONGEST_PACKET;
}

OURIB_INLINE uint32_t ourib_ring_seal_of(const struct ourib_header *header, uint32_t padded)
{
    const uint32_t count = ourib_ring_scan(header, padded);
    return htole32(~count << 16 | count);
}

/* The packet is final up to `padded` bytes. Returns its place in the ring; `span` gets the bytes
 * that it holds there, in which the part beyond the ring's end does not count. */
OURIB_INLINE uint64_t ourib_ring_claim(struct ourib_ring_writer *ring, struct ourib_header *header,
                                       uint32_t padded, uint32_t *span)
{
    if (ring->in_order) {
        header->prefix = UINT32_MAX;
        *(unsigned char *)((uintptr_t)header + padded - 1) = 1;
    } else {
        header->prefix = ourib_ring_seal_of(header, padded);
    }
    const uint32_t offset = ring->offset;
    ring->offset += padded;
    if (OURIB_UNLIKELY(ring->offset >= ring->size)) {
        padded = ring->size - offset;
        ring->offset = 0;
    }
    ring->free -= padded;
    *span = padded;
    return ring->address + offset;
}

OURIB_INLINE bool ourib_ring_stirs(const struct ourib_ring_reader *ring)
{
    return *(const volatile uint32_t *)&ring->next->prefix != 0;
}

enum ourib_ring_state { OURIB_RING_PARTIAL, OURIB_RING_WHOLE, OURIB_RING_CORRUPT };

/* Looks at the next packet of a ring that stirs; `shape` gets its shape. */
OURIB_INLINE enum ourib_ring_state ourib_ring_inspect(const struct ourib_ring_reader *ring,
                                                      uint32_t *shape)
{
    const volatile struct ourib_header *header = ring->next;
    const uint32_t first_look = header->shape;
    *shape = le32toh(first_look);
    /* A length that has landed in part is too small, never too large. */
    const uint32_t padded = ourib_ring_padded(OURIB_HEADER_SIZE + ourib_shape_length(*shape));
    if (OURIB_UNLIKELY(padded > OURIB_RING_LONGEST_PACKET))
        return OURIB_RING_CORRUPT;
    atomic_signal_fence(memory_order_seq_cst);
    const bool whole = ring->in_order ? ((const volatile unsigned char *)header)[padded - 1] != 0
                                      : header->prefix == ourib_ring_seal_of(ring->next, padded);
    /* Pairs with the adapter's write: nothing below is read before the check above. */
    ourib_device_read_fence();
    /* If the length has changed since, the check covered the wrong bytes. */
    return whole && header->shape == first_look ? OURIB_RING_WHOLE : OURIB_RING_PARTIAL;
}

OURIB_INLINE void ourib_ring_advance(struct ourib_ring_reader *ring, uint32_t padded)
{
    unsigned char *next = (unsigned char *)ring->next + padded;
    ring->next = OURIB_LIKELY(next < ring->end) ? (void *)next : ring->block.bytes;
}

/* Old payload could pass for a header, so a packet is cleared before it is acknowledged. */
OURIB_INLINE void ourib_ring_clear(void *packet, uint32_t padded)
{
    unsigned char *unit = packet;
    const unsigned char *end = unit + padded;
    do {
        memset(unit, 0, OURIB_RING_UNIT);
        /* Keeps the compiler from making this a string instruction, which is slow to start. */
        atomic_signal_fence(memory_order_seq_cst);
    } while ((unit += OURIB_RING_UNIT) != end);
}

void ourib_ring_init(struct ourib_ring_reader *ring);

/* The peer sends much on `link`: offers it a ring there if one can be had. */
OURIB_COLD void ourib_ring_grant(struct ourib_link *link);

/* The ring's part of an update, going out and coming in. The second is false for nonsense. */
void ourib_ring_describe(const struct ourib_link *link, struct ourib_update *update);
bool ourib_ring_obey(struct ourib_link *link, const struct ourib_update *update);

/* For the service thread, on each tick: recalls an idle ring that another peer wants, and frees
 * one that is empty for good. */
void ourib_ring_tend(struct ourib_channel *channel);

void ourib_ring_free(struct ourib_channel *channel);

#endif
