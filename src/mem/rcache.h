/* SPDX-License-Identifier: BSD-3-Clause */
/* Registration cache: keeps memory registered after its last use, until the memory is unmapped or
 * the room is needed. It knows nothing of verbs; its owner pins and unpins through callbacks.
 *
 * ourib_rcache_invalidate may be called from anywhere. The other calls need the caller's own
 * exclusion unless the cache was created thread-safe. */
#ifndef OURIB_MEM_RCACHE_H
#define OURIB_MEM_RCACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "mem/region.h"
#include "util/log.h"
#include "util/status.h"

struct ourib_rcache_params {
    size_t region_size;  /* of the owner's record */
    uint64_t budget;     /* idle regions are evicted while more bytes than this are pinned */
    uint64_t copy_limit; /* no buffer of this size or more is declined */
    bool thread_safe;
    enum ourib_paging paging;
    /* `pin` gets a zeroed record with the region filled in. OURIB_ERR_NO_MEMORY makes the cache
     * evict and try again; any other error is final for that range and access. Neither callback
     * may call the cache, except to invalidate or about the budget. */
    enum ourib_status (*pin)(void *context, struct ourib_region *region);
    void (*unpin)(void *context, struct ourib_region *region);
    void *context;
    const struct ourib_log *log;
};

struct ourib_rcache_counters {
    uint64_t hits, misses, evictions, invalidations, refusals;
    uint64_t unwatched, on_demand; /* misses that were pinned for one use, and not pinned */
};

struct ourib_rcache;

/* A budget of 0 turns caching off: each acquire pins and each release unpins. NULL if memory is
 * short. */
struct ourib_rcache *ourib_rcache_create(const struct ourib_rcache_params *params);

/* From now on the kernel reports unmapping too, and pages whose replacement would go unreported do
 * not stay pinned; see watch.h. Call it before the first acquire, for one cache of a process. */
void ourib_rcache_watch(struct ourib_rcache *cache, bool strict);

/* Makes it thread-safe. No other call may be under way. */
void ourib_rcache_allow_threads(struct ourib_rcache *cache);

/* Unpins everything, regions still held too. Takes NULL too. */
void ourib_rcache_destroy(struct ourib_rcache *cache);

/* A region that covers the range with at least `access`, or NULL if it cannot be pinned even after
 * evicting. Remote write and atomics imply local write. A hit makes no allocation and, unless
 * the watch is strict, no system call. */
struct ourib_region *ourib_rcache_acquire(struct ourib_rcache *cache, const void *address,
                                          size_t length, unsigned access);

/* The same for a buffer that can be copied. `declined` is set if that is better; see reuse.h. */
struct ourib_region *ourib_rcache_acquire_optional(struct ourib_rcache *cache, const void *address,
                                                   size_t length, unsigned access, bool *declined);

void ourib_rcache_release(struct ourib_rcache *cache, struct ourib_region *region);

/* Notes that a range no longer maps the same pages. It takes no lock and allocates nothing, so it
 * is safe inside the allocator, inside `pin` and `unpin`, and in a forked child. */
void ourib_rcache_invalidate(struct ourib_rcache *cache, const void *address, size_t length);

/* Unpins the regions that were invalidated and are idle. */
void ourib_rcache_collect(struct ourib_rcache *cache);

/* Whether collect has anything to do. Any thread may ask. */
bool ourib_rcache_has_stale(const struct ourib_rcache *cache);

/* Ends idle regions until their sizes add up to `bytes`: the pinned ones first, and of those the
 * least recently used. Returns that sum. */
uint64_t ourib_rcache_evict(struct ourib_rcache *cache, uint64_t bytes);

/* Any thread may call these. A lower budget evicts at the next miss or release. */
uint64_t ourib_rcache_budget(const struct ourib_rcache *cache);
void ourib_rcache_set_budget(struct ourib_rcache *cache, uint64_t bytes);

struct ourib_rcache_counters ourib_rcache_counters(struct ourib_rcache *cache);

#endif
