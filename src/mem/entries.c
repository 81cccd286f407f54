/* SPDX-License-Identifier: BSD-3-Clause */
#include "mem/entries.h"

#include <inttypes.h>
#include <stdlib.h>

static uint64_t pinned_by(const struct ourib_region *region)
{
    return region->on_demand ? 0 : ourib_region_size(region);
}

void ourib_entries_trace(const struct ourib_entries *entries, const char *event,
                         const struct ourib_region *region)
{
    OURIB_LOG(entries->log, OURIB_LOG_PROTOCOL,
              "cache: %s %" PRIu64 " bytes at %#" PRIxPTR ", access %#x%s", event,
              ourib_region_size(region), region->start, region->access,
              region->on_demand ? ", on demand" : "");
}

void ourib_entries_add(struct ourib_entries *entries, struct ourib_entry *entry)
{
    entries->pinned += pinned_by(ourib_entry_region(entry));
    entries->count++;
    entry->holders = 1;
    ourib_list_append(&entries->held, &entry->node);
}

static void unpin(struct ourib_entries *entries, struct ourib_entry *entry)
{
    entries->pinned -= pinned_by(ourib_entry_region(entry));
    entries->count--;
    if (entry->on_trial)
        ourib_reuse_note_waste(&entries->reuse);
    ourib_list_remove(&entry->node);
    entries->unpin(entries->context, ourib_entry_region(entry));
    free(entry);
}

static void retire(struct ourib_entries *entries, struct ourib_region *region, const char *event)
{
    struct ourib_entry *entry = ourib_entry_of(region);

    ourib_entries_trace(entries, event, region);
    ourib_index_remove(&entries->indexes[region->access], region);
    entry->indexed = false;
    entry->idle = NULL;
    if (entry->holders == 0)
        unpin(entries, entry);
}

void ourib_entries_end(struct ourib_entries *entries, struct ourib_entry *entry)
{
    if (entry->indexed)
        retire(entries, ourib_entry_region(entry), "released");
    else
        unpin(entries, entry);
}

uint64_t ourib_entries_evict(struct ourib_entries *entries, struct ourib_list *idle, uint64_t bytes)
{
    uint64_t freed = 0;

    OURIB_LIST_FOR_EACH (node, idle) {
        if (freed >= bytes)
            break;
        struct ourib_region *region =
            ourib_entry_region(OURIB_CONTAINER_OF(node, struct ourib_entry, node));
        freed += ourib_region_size(region);
        entries->evictions++;
        retire(entries, region, "evicted");
    }
    return freed;
}

void ourib_entries_drop_overlapping(struct ourib_entries *entries, uintptr_t start, uintptr_t end)
{
    for (unsigned access = 0; access < OURIB_ACCESS_KINDS; access++) {
        struct ourib_region *region;
        while ((region = ourib_index_floor(&entries->indexes[access], end - 1)) != NULL &&
               region->end > start) {
            entries->invalidations++;
            retire(entries, region, "invalidated");
        }
    }
}

void ourib_entries_drop_contained(struct ourib_entries *entries, const struct ourib_region *outer)
{
    for (unsigned access = 0; access < OURIB_ACCESS_KINDS; access++) {
        const struct ourib_index *index = &entries->indexes[access];
        if (access & ~outer->access)
            continue;
        for (size_t rank = ourib_index_rank(index, outer->end - 1);
             rank > 0 && index->slots[rank - 1].start >= outer->start; rank--) {
            struct ourib_region *inner = index->slots[rank - 1].region;
            if (inner->end > outer->end)
                continue;
            ourib_entry_of(inner)->on_trial = false;
            retire(entries, inner, "merged");
        }
    }
}

void ourib_entries_init(struct ourib_entries *entries)
{
    ourib_list_init(&entries->held);
    ourib_list_init(&entries->idle_pinned);
    ourib_list_init(&entries->idle_on_demand);
}

void ourib_entries_cleanup(struct ourib_entries *entries)
{
    ourib_list_splice(&entries->held, &entries->idle_pinned);
    ourib_list_splice(&entries->held, &entries->idle_on_demand);
    OURIB_LIST_FOR_EACH (node, &entries->held)
        unpin(entries, OURIB_CONTAINER_OF(node, struct ourib_entry, node));
    for (unsigned access = 0; access < OURIB_ACCESS_KINDS; access++)
        ourib_index_cleanup(&entries->indexes[access]);
}
