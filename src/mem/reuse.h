/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a message's buffer is worth registering. Copying a small one costs less than registering
 * it for one use, so the cache declines once several registrations in a row have ended unused. It
 * still accepts one now and then, and all of them again as soon as one of those is reused. */
#ifndef OURIB_MEM_REUSE_H
#define OURIB_MEM_REUSE_H

#include <stdbool.h>

enum {
    OURIB_REUSE_PATIENCE = 8,
    OURIB_REUSE_PERIOD = 31, /* a prime, so that it meets each buffer of a program's loop */
};

/* All zero registers everything. */
struct ourib_reuse {
    unsigned wasted, declined; /* each in a row */
};

static inline void ourib_reuse_note_hit(struct ourib_reuse *reuse)
{
    *reuse = (struct ourib_reuse){0};
}

static inline void ourib_reuse_note_waste(struct ourib_reuse *reuse)
{
    reuse->wasted += reuse->wasted < OURIB_REUSE_PATIENCE;
}

static inline bool ourib_reuse_declines(struct ourib_reuse *reuse)
{
    if (reuse->wasted < OURIB_REUSE_PATIENCE)
        return false;
    reuse->declined = (reuse->declined + 1) % OURIB_REUSE_PERIOD;
    return reuse->declined != 0;
}

#endif
