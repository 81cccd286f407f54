/* Send buffers. A packet belongs to whoever took it, then to its channel's log until the peer
 * acknowledges it. Pinned pools belong to a rail and can run out; heap pools belong to the engine
 * and stand in when they do. Any thread may use a pool that was made `threaded`. */
#ifndef OURIB_BTL_PACKET_H
#define OURIB_BTL_PACKET_H

#include "btl/memory.h"
#include "btl/sizing.h"
#include "device/siw.h"
#include "util/lock.h"

struct ourib_link;
struct ourib_rail;

struct ourib_packet {
    struct ourib_packet *next;
    struct ourib_packets *pool;
    struct ourib_link *link; /* in the log: where it was posted, or NULL if it must be again */
    uint32_t ring_span;      /* in the log: bytes that it holds in that link's ring */
    _Alignas(16) struct ourib_header header;
    unsigned char payload[];
};

_Static_assert(offsetof(struct ourib_packet, header) + OURIB_SIW_SHORT_PAYLOAD <= OURIB_CACHE_LINE,
               "a packet starts on a cache line, so a short one never lies across two pages");

struct ourib_packets {
    struct ourib_packet *free;
    const struct ourib_rail *rail; /* NULL for a heap pool */
    uint32_t key;
    uint32_t buffer_size;
    uint32_t count; /* pinned: in all. Heap: the most that are kept for reuse */
    atomic_uint available;
    bool threaded;
    struct ourib_lock lock;
    struct ourib_block block;
};

/* With a `buffer_size` of 0, each packet is allocated to measure and none is kept. */
void ourib_packets_init_heap(struct ourib_packets *pool, uint32_t buffer_size, uint32_t keep,
                             bool threaded);

/* Halves `count` until it can be pinned. Returns how many were; if none, errno holds the cause. */
uint32_t ourib_packets_init_pinned(struct ourib_packets *pool, const struct ourib_rail *rail,
                                   uint32_t buffer_size, uint32_t count);

void ourib_packets_cleanup(struct ourib_packets *pool, struct ourib_memory *memory);

/* NULL if the pool is empty. */
struct ourib_packet *ourib_packets_take(struct ourib_packets *pool);

/* From a heap pool, allocating if it is empty. `size` includes the header. */
struct ourib_packet *ourib_packets_allocate(struct ourib_packets *pool, uint32_t size);

void ourib_packet_return(struct ourib_packet *packet);

static inline bool ourib_packets_running_low(const struct ourib_packets *pool)
{
    return atomic_load_explicit(&pool->available, memory_order_relaxed) < pool->count / 4;
}

#endif
