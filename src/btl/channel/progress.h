/* SPDX-License-Identifier: BSD-3-Clause */
/* Progress: polls the rings and the rails, then serves each channel that has something to do, by
 * delivering packets, posting what waits and completing operations. */
#ifndef OURIB_BTL_CHANNEL_PROGRESS_H
#define OURIB_BTL_CHANNEL_PROGRESS_H

#include "btl/channel/deliver.h"

/* Returns how many upcalls it made. It needs no lock, and may be called from inside an upcall. */
int ourib_engine_progress(struct ourib_engine *engine);

/* For the `async_user`'s progress: delivers what has come, and moves the finished operations whose
 * `complete` is the given one to `finished`, uncalled. All else is left for the program. Returns
 * how many packets and operations that was. */
int ourib_engine_progress_seized(struct ourib_engine *engine, void (*complete)(struct ourib_op *),
                                 struct ourib_list *finished);

/* The rest is for a user that builds its own progress, with its upcall inlined. */

/* Ends a call of progress that has made `count` upcalls, by looking at everything. The caller has
 * entered the lane, and holds `held` unless that is NULL, in which case all rings were empty. */
typedef int ourib_progress_finish_fn(struct ourib_engine *engine, struct ourib_channel *held,
                                     int count);
ourib_progress_finish_fn ourib_progress_finish;

/* All are constants. */
struct ourib_progress_variant {
    bool threaded;
    ourib_deliver_upcall_fn *deliver; /* or NULL for the engine's */
    ourib_progress_finish_fn *finish;
};

/* Takes the channel's lock if its ring has something. Rings come and go meanwhile, but a stale
 * entry of the engine's is only a channel whose ring stays empty. */
OURIB_INLINE bool ourib_progress_take_ring(struct ourib_channel *channel, bool threaded)
{
    if ((threaded && !ourib_ring_may_be_pending(&channel->ring)) ||
        !ourib_lock_try(&channel->lock, threaded))
        return false;
    if (ourib_ring_is_pending(&channel->ring))
        return true;
    ourib_lock_drop(&channel->lock, threaded);
    return false;
}

/* The program is most likely waiting for this message, so it gets it at once; only now and then
 * does everything else have its turn too. */
OURIB_INLINE int ourib_progress_plain(struct ourib_engine *engine, struct ourib_channel *channel,
                                      uint32_t shape, uint32_t padded,
                                      struct ourib_progress_variant variant)
{
    enum { MOST_IN_A_ROW = 32 };
    if (OURIB_UNLIKELY(!ourib_deliver_plain(engine, channel, shape, padded, variant.deliver,
                                            variant.threaded)))
        return variant.finish(engine, channel, 0);
    if (OURIB_UNLIKELY(channel->window.expected % MOST_IN_A_ROW == 0 || channel->window.first ||
                       ourib_engine_ready_count(engine)))
        return variant.finish(engine, channel, 1);
    ourib_lock_drop(&channel->lock, variant.threaded);
    ourib_lane_leave(&engine->lane, variant.threaded);
    return 1;
}

OURIB_INLINE int ourib_progress_start(struct ourib_engine *engine,
                                      struct ourib_progress_variant variant,
                                      int (*longer)(struct ourib_channel *channel, uint32_t shape))
{
    enum {
        IN_UNIT = OURIB_RING_UNIT - OURIB_HEADER_SIZE - 1,
        IN_RING = OURIB_RING_LONGEST_PACKET - OURIB_HEADER_SIZE - 1,
    };
    ourib_lane_enter(&engine->lane, variant.threaded);
    _Atomic(struct ourib_channel *) *slot = engine->rings;
    for (struct ourib_channel *channel;
         (channel = atomic_load_explicit(slot, memory_order_acquire)); slot++) {
        if (!ourib_progress_take_ring(channel, variant.threaded))
            continue;
        const uint32_t shape = ourib_ring_shape(&channel->ring);
        if (OURIB_LIKELY(ourib_shape_is_plain(shape, IN_UNIT)))
            return ourib_progress_plain(engine, channel, shape, OURIB_RING_UNIT, variant);
        return ourib_shape_is_plain(shape, IN_RING) ? longer(channel, shape)
                                                    : variant.finish(engine, channel, 0);
    }
    return variant.finish(engine, NULL, 0);
}

/* Defines `int name(struct ourib_engine *)`. The last arguments are the variant's fields. Packets
 * of more than one unit get a function of their own, since they need more registers. */
#define OURIB_PROGRESS_DEFINE(name, ...)                                                           \
    static OURIB_NOINLINE int name##_longer(struct ourib_channel *channel, uint32_t shape)         \
    {                                                                                              \
        const uint32_t padded = ourib_ring_padded_of(shape);                                       \
        OURIB_ASSUME(padded != OURIB_RING_UNIT);                                                   \
        return ourib_progress_plain(channel->engine, channel, shape, padded,                       \
                                    (struct ourib_progress_variant){__VA_ARGS__});                 \
    }                                                                                              \
    static inline int name(struct ourib_engine *engine)                                            \
    {                                                                                              \
        return ourib_progress_start(engine, (struct ourib_progress_variant){__VA_ARGS__},          \
                                    name##_longer);                                                \
    }

#endif
