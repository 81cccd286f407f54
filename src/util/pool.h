/* SPDX-License-Identifier: BSD-3-Clause */
/* A free list of equal records. It grows by a slab when empty and never shrinks, so steady traffic
 * allocates nothing. Any thread may use a pool that was made `threaded`. */
#ifndef OURIB_UTIL_POOL_H
#define OURIB_UTIL_POOL_H

#include "util/lock.h"

struct ourib_pool_node {
    struct ourib_pool_node *next;
};

struct ourib_pool {
    struct ourib_pool_node *free, *slabs;
    size_t record_size;
    bool threaded;
    struct ourib_lock lock;
};

void ourib_pool_init(struct ourib_pool *pool, size_t record_size, bool threaded);

/* No other call may be under way. */
static inline void ourib_pool_allow_threads(struct ourib_pool *pool)
{
    pool->threaded = true;
}

/* Frees every record, those not returned too. */
void ourib_pool_cleanup(struct ourib_pool *pool);

OURIB_COLD void ourib_pool_grow(struct ourib_pool *pool);

/* The caller holds the lock. NULL if no record is free. */
OURIB_INLINE void *ourib_pool_pop(struct ourib_pool *pool)
{
    struct ourib_pool_node *record = pool->free;
    if (OURIB_LIKELY(record))
        pool->free = record->next;
    return record;
}

/* An uninitialised record, or NULL if the heap is exhausted. */
static inline void *ourib_pool_take(struct ourib_pool *pool)
{
    ourib_lock_take(&pool->lock, pool->threaded);
    if (OURIB_UNLIKELY(!pool->free))
        ourib_pool_grow(pool);
    void *record = ourib_pool_pop(pool);
    ourib_lock_drop(&pool->lock, pool->threaded);
    return record;
}

/* In the next two, `threaded` is the pool's, passed so that it can be a constant. The first gives
 * NULL if the pool would have to grow. */
OURIB_INLINE void *ourib_pool_try_take(struct ourib_pool *pool, bool threaded)
{
    ourib_lock_take(&pool->lock, threaded);
    void *record = ourib_pool_pop(pool);
    ourib_lock_drop(&pool->lock, threaded);
    return record;
}

OURIB_INLINE void ourib_pool_return_as(struct ourib_pool *pool, void *record, bool threaded)
{
    struct ourib_pool_node *node = record;
    ourib_lock_take(&pool->lock, threaded);
    node->next = pool->free;
    pool->free = node;
    ourib_lock_drop(&pool->lock, threaded);
}

static inline void ourib_pool_return(struct ourib_pool *pool, void *record)
{
    ourib_pool_return_as(pool, record, pool->threaded);
}

#endif
