/* SPDX-License-Identifier: BSD-3-Clause */
/* The regions of one registration cache: their indexes, their order of use, and their total size.
 * rcache.c decides what is registered and for how long, and does the locking. */
#ifndef OURIB_MEM_ENTRIES_H
#define OURIB_MEM_ENTRIES_H

#include <stdbool.h>

#include "mem/index.h"
#include "mem/reuse.h"
#include "util/list.h"
#include "util/log.h"

enum { OURIB_ACCESS_KINDS = 16 };

/* The owner's record follows. An entry is on `held` or on an idle list, and then it is indexed. */
struct ourib_entry {
    _Alignas(max_align_t) struct ourib_list node;
    struct ourib_list *idle; /* where it goes after its last holder; NULL if it ends then */
    unsigned holders;
    bool indexed;
    bool on_trial; /* its buffer could have been copied, and has not been used again yet */
};

struct ourib_entries {
    /* One index for each set of rights. Regions merge only within one, so no page ever gets a right
     * that was not asked for it. */
    struct ourib_index indexes[OURIB_ACCESS_KINDS];
    struct ourib_list held;
    struct ourib_list idle_pinned, idle_on_demand; /* least recently used first */
    uint64_t pinned;                               /* bytes */
    size_t count;
    uint64_t evictions, invalidations;
    struct ourib_reuse reuse;
    void (*unpin)(void *context, struct ourib_region *region);
    void *context;
    const struct ourib_log *log;
};

static inline struct ourib_region *ourib_entry_region(struct ourib_entry *entry)
{
    return (struct ourib_region *)(entry + 1);
}

static inline struct ourib_entry *ourib_entry_of(struct ourib_region *region)
{
    return (struct ourib_entry *)region - 1;
}

/* The caller has set `unpin`, `context` and `log`, and zeroed the rest. */
void ourib_entries_init(struct ourib_entries *entries);
void ourib_entries_cleanup(struct ourib_entries *entries);

void ourib_entries_trace(const struct ourib_entries *entries, const char *event,
                         const struct ourib_region *region);

/* Takes over an entry from malloc, whose region is registered, and gives it one holder. */
void ourib_entries_add(struct ourib_entries *entries, struct ourib_entry *entry);

/* For an entry that has lost its last holder and is not to become idle. */
void ourib_entries_end(struct ourib_entries *entries, struct ourib_entry *entry);

/* Ends the oldest entries of an idle list until their sizes add up to `bytes`. Returns that sum. */
uint64_t ourib_entries_evict(struct ourib_entries *entries, struct ourib_list *idle,
                             uint64_t bytes);

/* No lookup finds these regions again; their holders keep them registered until the last lets go.
 * The first takes all that overlap the range, the second all that `outer` could stand in for. */
void ourib_entries_drop_overlapping(struct ourib_entries *entries, uintptr_t start, uintptr_t end);
void ourib_entries_drop_contained(struct ourib_entries *entries, const struct ourib_region *outer);

#endif
