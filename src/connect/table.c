#include "connect/table.h"

#include <stdlib.h>

#include "util/clock.h"

enum { FIRST_CAPACITY = 8 };

static uint32_t bucket_of(const struct ourib_table *table, const struct ourib_route *route)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    const uint64_t name = (uint64_t)route->peer.job << 32 | route->peer.rank;
    const unsigned ends =
        (unsigned)(route->path.local << 16 | route->path.remote << 8 | route->lane);
    return (uint32_t)((name * golden + ends) * golden >> 32) & (table->capacity - 1);
}

static void chain(struct ourib_table *table, struct ourib_entry *entry)
{
    struct ourib_entry **bucket = &table->buckets[bucket_of(table, &entry->route)];
    entry->next = *bucket;
    *bucket = entry;
}

static bool grow(struct ourib_table *table)
{
    const uint32_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    struct ourib_entry **entries = reallocarray(table->entries, capacity, sizeof(void *));
    if (!entries)
        return false;
    table->entries = entries;
    struct ourib_entry **buckets = calloc(capacity, sizeof(void *));
    if (!buckets)
        return false;
    free(table->buckets);
    table->buckets = buckets;
    table->capacity = capacity;
    for (uint32_t i = 0; i < table->count; i++)
        chain(table, entries[i]);
    return true;
}

void ourib_table_cleanup(struct ourib_table *table)
{
    for (uint32_t i = 0; i < table->count; i++) {
        free(table->entries[i]->trouble);
        free(table->entries[i]);
    }
    free(table->entries);
    free(table->buckets);
    *table = (struct ourib_table){0};
}

struct ourib_entry *ourib_table_find(const struct ourib_table *table,
                                     const struct ourib_route *route, bool callee)
{
    struct ourib_entry *entry = table->count ? table->buckets[bucket_of(table, route)] : NULL;
    while (entry && !(ourib_name_equal(entry->route.peer, route->peer) &&
                      entry->route.path.local == route->path.local &&
                      entry->route.path.remote == route->path.remote &&
                      entry->route.lane == route->lane && entry->callee == callee))
        entry = entry->next;
    return entry;
}

static void place(struct ourib_table *table, struct ourib_entry *entry, uint32_t position)
{
    table->entries[position] = entry;
    entry->position = position;
}

struct ourib_entry *ourib_table_add(struct ourib_table *table, const struct ourib_route *route,
                                    bool callee)
{
    if (table->count == table->capacity && !grow(table))
        return NULL;
    struct ourib_entry *entry = malloc(sizeof *entry);
    if (!entry)
        return NULL;
    *entry = (struct ourib_entry){.route = *route, .callee = callee, .due = OURIB_NEVER};
    chain(table, entry);
    place(table, entry, table->count++);
    return entry;
}

void ourib_table_schedule(struct ourib_table *table, struct ourib_entry *entry, uint64_t due)
{
    struct ourib_entry **heap = table->entries;
    uint32_t at = entry->position;
    for (; at > 0 && heap[(at - 1) / 2]->due > due; at = (at - 1) / 2)
        place(table, heap[(at - 1) / 2], at);
    for (uint32_t child = 2 * at + 1; child < table->count; child = 2 * at + 1) {
        if (child + 1 < table->count && heap[child + 1]->due < heap[child]->due)
            child++;
        if (heap[child]->due >= due)
            break;
        place(table, heap[child], at);
        at = child;
    }
    entry->due = due;
    place(table, entry, at);
}

struct ourib_entry *ourib_table_earliest(const struct ourib_table *table)
{
    return table->count ? table->entries[0] : NULL;
}

struct ourib_entry *ourib_table_next(const struct ourib_table *table,
                                     const struct ourib_entry *entry)
{
    if (entry && entry->next)
        return entry->next;
    for (uint32_t i = entry ? bucket_of(table, &entry->route) + 1 : 0; i < table->capacity; i++)
        if (table->buckets[i])
            return table->buckets[i];
    return NULL;
}
