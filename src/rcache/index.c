#include "rcache/index.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 16 };

bool ourib_index_insert(struct ourib_index *index, struct ourib_region *region)
{
    if (index->count == index->capacity) {
        const size_t capacity = OURIB_MAX(2 * index->capacity, FIRST_CAPACITY);
        struct ourib_index_slot *slots = reallocarray(index->slots, capacity, sizeof *slots);
        if (slots == NULL)
            return false;
        index->slots = slots;
        index->capacity = capacity;
    }
    const size_t rank = ourib_index_rank(index, region->start);
    struct ourib_index_slot *slot = &index->slots[rank];
    memmove(slot + 1, slot, (index->count++ - rank) * sizeof *slot);
    *slot = (struct ourib_index_slot){region->start, region};
    return true;
}

void ourib_index_remove(struct ourib_index *index, const struct ourib_region *region)
{
    const size_t rank = ourib_index_rank(index, region->start);
    struct ourib_index_slot *slot = &index->slots[rank - 1];
    memmove(slot, slot + 1, (index->count-- - rank) * sizeof *slot);
}

void ourib_index_cleanup(struct ourib_index *index)
{
    free(index->slots);
    *index = (struct ourib_index){0};
}
