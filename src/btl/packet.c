#include "btl/packet.h"

#include <stdlib.h>

#include "btl/engine.h"

_Static_assert(offsetof(struct ourib_packet, header) + OURIB_RING_UNIT <= OURIB_BUFFER_OVERHEAD,
               "a buffer's stride holds its bookkeeping and a ring's padding");

void ourib_packets_init_heap(struct ourib_packets *pool, uint32_t buffer_size, uint32_t keep,
                             bool threaded)
{
    *pool = (struct ourib_packets){.buffer_size = buffer_size, .count = keep, .threaded = threaded};
}

uint32_t ourib_packets_init_pinned(struct ourib_packets *pool, const struct ourib_rail *rail,
                                   uint32_t buffer_size, uint32_t count)
{
    const size_t stride = ourib_sizing_stride(buffer_size);
    *pool = (struct ourib_packets){
        .rail = rail, .buffer_size = buffer_size, .threaded = rail->engine->threaded};
    /* Local write, because the results of adapter atomics land in these buffers. */
    while (count && ourib_block_pin(&pool->block, rail->engine->memory, rail->port->device,
                                    count * stride, IBV_ACCESS_LOCAL_WRITE) != OURIB_OK)
        count /= 2;
    pool->count = count;
    pool->key = count ? pool->block.mr->lkey : 0;
    for (size_t i = count; i-- > 0;) {
        struct ourib_packet *packet = (void *)((char *)pool->block.bytes + i * stride);
        packet->pool = pool;
        ourib_packet_return(packet);
    }
    return count;
}

void ourib_packets_cleanup(struct ourib_packets *pool, struct ourib_memory *memory)
{
    for (struct ourib_packet *packet; !pool->rail && (packet = ourib_packets_take(pool));)
        free(packet);
    ourib_block_unpin(&pool->block, memory);
    *pool = (struct ourib_packets){0};
}

/* The lock orders the writers; the count is atomic only for ourib_packets_running_low. */
static unsigned available(const struct ourib_packets *pool)
{
    return atomic_load_explicit(&pool->available, memory_order_relaxed);
}

struct ourib_packet *ourib_packets_take(struct ourib_packets *pool)
{
    ourib_lock_take(&pool->lock, pool->threaded);
    struct ourib_packet *packet = pool->free;
    if (packet) {
        pool->free = packet->next;
        atomic_store_explicit(&pool->available, available(pool) - 1, memory_order_relaxed);
    }
    ourib_lock_drop(&pool->lock, pool->threaded);
    return packet;
}

struct ourib_packet *ourib_packets_allocate(struct ourib_packets *pool, uint32_t size)
{
    struct ourib_packet *packet = ourib_packets_take(pool);
    if (packet)
        return packet;
    packet =
        aligned_alloc(OURIB_CACHE_LINE, ourib_sizing_stride(OURIB_MAX(size, pool->buffer_size)));
    if (packet)
        packet->pool = pool;
    return packet;
}

void ourib_packet_return(struct ourib_packet *packet)
{
    struct ourib_packets *pool = packet->pool;
    ourib_lock_take(&pool->lock, pool->threaded);
    const bool kept = available(pool) < pool->count;
    if (kept) {
        packet->next = pool->free;
        pool->free = packet;
        atomic_store_explicit(&pool->available, available(pool) + 1, memory_order_relaxed);
    }
    ourib_lock_drop(&pool->lock, pool->threaded);
    if (!kept)
        free(packet);
}
