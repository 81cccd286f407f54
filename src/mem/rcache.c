/* SPDX-License-Identifier: BSD-3-Clause */
#include "mem/rcache.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "mem/entries.h"
#include "mem/watch.h"
#include "util/assert.h"

enum {
    /* A merged region is at most this many times the request. Without a bound, sending an array
     * piece by piece would pin the part already sent again for each piece. */
    MERGE_FACTOR = 4,
    /* Bounds the memory that an insertion moves, and our share of the adapter's key table. */
    MOST_REGIONS = 1 << 16,
};

/* For how long lookups find a new region. */
enum life { UNCACHED, WHILE_HELD, UNTIL_STALE };

struct ourib_rcache {
    struct ourib_entries entries;
    struct ourib_rcache_params params;
    uintptr_t page_size;
    _Atomic uint64_t budget;
    struct ourib_rcache_counters counters; /* but for those of `entries` */
    pthread_mutex_t lock;
    struct ourib_stale stale;
    struct ourib_watch watch;
};

static void lock(struct ourib_rcache *cache)
{
    if (cache->params.thread_safe)
        pthread_mutex_lock(&cache->lock);
}

static void unlock(struct ourib_rcache *cache)
{
    if (cache->params.thread_safe)
        pthread_mutex_unlock(&cache->lock);
}

static uint64_t evict_pinned(struct ourib_rcache *cache, uint64_t bytes)
{
    return ourib_entries_evict(&cache->entries, &cache->entries.idle_pinned, bytes);
}

static uint64_t evict_on_demand(struct ourib_rcache *cache, uint64_t bytes)
{
    return ourib_entries_evict(&cache->entries, &cache->entries.idle_on_demand, bytes);
}

static void make_room(struct ourib_rcache *cache, uint64_t bytes)
{
    const uint64_t budget = ourib_rcache_budget(cache);

    if (cache->entries.pinned + bytes > budget)
        evict_pinned(cache, cache->entries.pinned + bytes - budget);
}

static void drop_overlapping(void *entries, uintptr_t start, uintptr_t end)
{
    ourib_entries_drop_overlapping(entries, start, end);
}

static OURIB_NOINLINE void drain(struct ourib_rcache *cache)
{
    if (cache->watch.strict && !ourib_watch_settle(&cache->watch))
        drop_overlapping(&cache->entries, 0, UINTPTR_MAX);
    ourib_stale_drain(&cache->stale, drop_overlapping, &cache->entries);
    /* This brings every lookup here. */
    if (cache->watch.strict)
        ourib_stale_set_pending(&cache->stale);
}

static void apply_invalidations(struct ourib_rcache *cache)
{
    if (OURIB_UNLIKELY(ourib_stale_pending(&cache->stale)))
        drain(cache);
}

/* Pages that are registered with other rights as well get both in one region. */
static unsigned all_rights(const struct ourib_rcache *cache, const struct ourib_region *wanted)
{
    unsigned rights = wanted->access;

    for (unsigned access = 0; access < OURIB_ACCESS_KINDS; access++) {
        const struct ourib_region *same =
            ourib_index_floor(&cache->entries.indexes[access], wanted->start);
        if (same != NULL && same->start == wanted->start && same->end == wanted->end)
            rights |= access;
    }
    return rights;
}

/* The pages of an idle, pinned region are watched already. */
static bool may_absorb(struct ourib_region *neighbour)
{
    return neighbour != NULL && ourib_entry_of(neighbour)->holders == 0 && !neighbour->on_demand;
}

/* The range, grown over the neighbours that it overlaps. */
static struct ourib_region widen(const struct ourib_rcache *cache, struct ourib_region wanted)
{
    const uint64_t most =
        OURIB_MIN(MERGE_FACTOR * ourib_region_size(&wanted), ourib_rcache_budget(cache));
    const struct ourib_index *index = &cache->entries.indexes[wanted.access];
    struct ourib_region *below = ourib_index_floor(index, wanted.start);
    struct ourib_region *above = ourib_index_floor(index, wanted.end - 1);
    struct ourib_region wide = wanted;

    if (may_absorb(below) && below->end > wanted.start && wide.end - below->start <= most)
        wide.start = below->start;
    if (may_absorb(above) && above->end > wanted.end && above->end - wide.start <= most)
        wide.end = above->end;
    return wide;
}

static void keep(struct ourib_rcache *cache, struct ourib_entry *entry, enum life life)
{
    struct ourib_entries *entries = &cache->entries;
    struct ourib_region *region = ourib_entry_region(entry);

    ourib_entries_add(entries, entry);
    entry->indexed = life != UNCACHED &&
                     ourib_stale_cover(&cache->stale, region->start, region->end) == OURIB_OK &&
                     ourib_index_insert(&entries->indexes[region->access], region) == OURIB_OK;
    if (entry->indexed && life == UNTIL_STALE)
        entry->idle = region->on_demand ? &entries->idle_on_demand : &entries->idle_pinned;
}

/* Room is made first, so that the old and the new never count against a limit together. */
static enum ourib_status pin(struct ourib_rcache *cache, struct ourib_region shape, enum life life,
                             struct ourib_region **pinned)
{
    struct ourib_entry *entry = calloc(1, sizeof *entry + cache->params.region_size);
    if (entry == NULL)
        return OURIB_ERR_NO_MEMORY;
    if (life != UNCACHED)
        ourib_entries_drop_contained(&cache->entries, &shape);
    if (!shape.on_demand)
        make_room(cache, ourib_region_size(&shape));
    if (cache->entries.count >= MOST_REGIONS && evict_on_demand(cache, 1) == 0)
        evict_pinned(cache, 1);

    struct ourib_region *region = ourib_entry_region(entry);
    *region = shape;
    const enum ourib_status status = cache->params.pin(cache->params.context, region);
    ourib_entries_trace(&cache->entries, status == OURIB_OK ? "pinned" : "could not pin", &shape);
    if (status != OURIB_OK) {
        free(entry);
        return status;
    }
    keep(cache, entry, life);
    cache->counters.on_demand += shape.on_demand;
    *pinned = region;
    return OURIB_OK;
}

/* Tries once for more than was asked, and then for `exact` while there is something to evict. */
static struct ourib_region *obtain(struct ourib_rcache *cache, struct ourib_region exact,
                                   unsigned rights, enum life life)
{
    struct ourib_region wide = exact, *region = NULL;

    if (life == UNTIL_STALE && rights != exact.access)
        wide.access = rights;
    else if (life == UNTIL_STALE && !exact.on_demand)
        wide = widen(cache, exact);
    if (ourib_region_size(&wide) != ourib_region_size(&exact) || wide.access != exact.access)
        pin(cache, wide, life, &region);
    while (region == NULL && pin(cache, exact, life, &region) == OURIB_ERR_NO_MEMORY &&
           (exact.on_demand ? evict_on_demand(cache, 1)
                            : evict_pinned(cache, ourib_region_size(&exact))) > 0)
        continue;
    return region;
}

/* An adapter's page faults are slow, so pinning is the first choice. But a key with on-demand
 * paging cannot go stale, and so is the only way to cache memory that is not watched. A window is
 * registered once anyway, and its pages must stay while it exists. */
static struct ourib_region *register_new(struct ourib_rcache *cache, struct ourib_region exact)
{
    const enum ourib_paging paging = cache->params.paging;
    const bool caching = ourib_rcache_budget(cache) > 0;
    const bool window = exact.access & OURIB_ACCESS_REMOTE_ATOMIC;
    const unsigned rights = all_rights(cache, &exact);
    const enum life longest = caching ? UNTIL_STALE : UNCACHED;
    struct ourib_region paged = exact, *region = NULL;

    paged.on_demand = true;
    if (paging == OURIB_PAGING_ALWAYS && (region = obtain(cache, paged, rights, longest)) != NULL)
        return region;
    const bool unwatched = caching && !ourib_watch_add(&cache->watch, exact.start, exact.end);
    const bool paged_first = unwatched && !window;
    if (paging == OURIB_PAGING_AUTO && paged_first)
        region = obtain(cache, paged, rights, longest);
    if (region == NULL) {
        region = obtain(cache, exact, rights,
                        !unwatched ? longest
                        : window   ? WHILE_HELD
                                   : UNCACHED);
        cache->counters.unwatched += unwatched && region != NULL;
    }
    if (region == NULL && paging == OURIB_PAGING_AUTO && !paged_first)
        region = obtain(cache, paged, rights, longest);
    return region;
}

/* `declined` is NULL, here and below, unless the buffer can be copied. */
static OURIB_NOINLINE struct ourib_region *miss(struct ourib_rcache *cache, uintptr_t start,
                                                uintptr_t end, unsigned access, bool *declined)
{
    const bool on_trial = declined != NULL && end - start < cache->params.copy_limit;
    cache->counters.misses++;
    if (on_trial && ourib_reuse_declines(&cache->entries.reuse)) {
        *declined = true;
        return NULL;
    }
    const uintptr_t page = cache->page_size;
    const struct ourib_region exact = {
        .start = start / page * page, .end = OURIB_ROUND_UP(end, page), .access = access};
    struct ourib_region *region = exact.end > exact.start ? register_new(cache, exact) : NULL;

    if (region != NULL)
        ourib_entry_of(region)->on_trial = on_trial;
    cache->counters.refusals += region == NULL;
    return region;
}

OURIB_INLINE struct ourib_region *look_up(struct ourib_rcache *cache, uintptr_t start,
                                          uintptr_t end, unsigned wanted, bool *declined)
{
    /* Visits `wanted`, then each of its supersets. */
    for (unsigned access = wanted; access < OURIB_ACCESS_KINDS; access = (access + 1) | wanted) {
        struct ourib_region *region = ourib_index_floor(&cache->entries.indexes[access], start);
        if (region == NULL || region->end < end)
            continue;
        struct ourib_entry *entry = ourib_entry_of(region);
        if (entry->holders++ == 0) {
            ourib_list_remove(&entry->node);
            ourib_list_append(&cache->entries.held, &entry->node);
        }
        if (OURIB_UNLIKELY(entry->on_trial)) {
            entry->on_trial = false;
            ourib_reuse_note_hit(&cache->entries.reuse);
        }
        cache->counters.hits++;
        return region;
    }
    return miss(cache, start, end, wanted, declined);
}

struct ourib_region *ourib_rcache_acquire_optional(struct ourib_rcache *cache, const void *address,
                                                   size_t length, unsigned access, bool *declined)
{
    const uintptr_t start = (uintptr_t)address;
    const uintptr_t end = start + OURIB_MAX(length, 1);

    if (OURIB_UNLIKELY(end < start))
        return NULL;
    /* Verbs grants these only together with local write. */
    if (access & (OURIB_ACCESS_REMOTE_WRITE | OURIB_ACCESS_REMOTE_ATOMIC))
        access |= OURIB_ACCESS_LOCAL_WRITE;
    lock(cache);
    apply_invalidations(cache);
    struct ourib_region *region = look_up(cache, start, end, access % OURIB_ACCESS_KINDS, declined);
    unlock(cache);
    return region;
}

struct ourib_region *ourib_rcache_acquire(struct ourib_rcache *cache, const void *address,
                                          size_t length, unsigned access)
{
    return ourib_rcache_acquire_optional(cache, address, length, access, NULL);
}

void ourib_rcache_release(struct ourib_rcache *cache, struct ourib_region *region)
{
    struct ourib_entry *entry = ourib_entry_of(region);

    lock(cache);
    OURIB_ASSERT(entry->holders > 0);
    if (--entry->holders == 0) {
        if (entry->idle != NULL) {
            ourib_list_remove(&entry->node);
            ourib_list_append(entry->idle, &entry->node);
            make_room(cache, 0);
        } else {
            ourib_entries_end(&cache->entries, entry);
        }
    }
    unlock(cache);
}

void ourib_rcache_invalidate(struct ourib_rcache *cache, const void *address, size_t length)
{
    const uintptr_t start = (uintptr_t)address;

    ourib_stale_add(&cache->stale, start, start + OURIB_MIN(length, UINTPTR_MAX - start));
}

void ourib_rcache_collect(struct ourib_rcache *cache)
{
    lock(cache);
    apply_invalidations(cache);
    unlock(cache);
}

bool ourib_rcache_has_stale(const struct ourib_rcache *cache)
{
    return ourib_stale_pending(&cache->stale);
}

uint64_t ourib_rcache_evict(struct ourib_rcache *cache, uint64_t bytes)
{
    lock(cache);
    const uint64_t before = cache->entries.pinned;
    apply_invalidations(cache);
    uint64_t freed = before - cache->entries.pinned;
    if (freed < bytes)
        freed += evict_pinned(cache, bytes - freed);
    /* The adapter may be short of keys. */
    if (freed < bytes)
        freed += evict_on_demand(cache, bytes - freed);
    unlock(cache);
    return freed;
}

uint64_t ourib_rcache_budget(const struct ourib_rcache *cache)
{
    return atomic_load_explicit(&cache->budget, memory_order_relaxed);
}

void ourib_rcache_set_budget(struct ourib_rcache *cache, uint64_t bytes)
{
    atomic_store_explicit(&cache->budget, bytes, memory_order_relaxed);
}

struct ourib_rcache_counters ourib_rcache_counters(struct ourib_rcache *cache)
{
    lock(cache);
    struct ourib_rcache_counters counters = cache->counters;
    counters.evictions = cache->entries.evictions;
    counters.invalidations = cache->entries.invalidations;
    unlock(cache);
    return counters;
}

struct ourib_rcache *ourib_rcache_create(const struct ourib_rcache_params *params)
{
    struct ourib_rcache *cache = calloc(1, sizeof *cache);

    if (cache == NULL || pthread_mutex_init(&cache->lock, NULL) != 0) {
        free(cache);
        return NULL;
    }
    cache->params = *params;
    cache->page_size = (uintptr_t)sysconf(_SC_PAGESIZE);
    atomic_init(&cache->budget, params->budget);
    cache->entries = (struct ourib_entries){
        .unpin = params->unpin, .context = params->context, .log = params->log};
    ourib_entries_init(&cache->entries);
    return cache;
}

void ourib_rcache_watch(struct ourib_rcache *cache, bool strict)
{
    lock(cache);
    ourib_watch_open(&cache->watch, &cache->stale, strict, cache->params.log);
    if (strict)
        ourib_stale_set_pending(&cache->stale);
    unlock(cache);
}

void ourib_rcache_allow_threads(struct ourib_rcache *cache)
{
    cache->params.thread_safe = true;
}

void ourib_rcache_destroy(struct ourib_rcache *cache)
{
    if (cache == NULL)
        return;
    ourib_entries_cleanup(&cache->entries);
    ourib_watch_close(&cache->watch);
    ourib_stale_cleanup(&cache->stale);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}
