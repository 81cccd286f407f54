/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/channel/progress.h"

#include "btl/channel/completion.h"
#include "btl/channel/ring_grant.h"
#include "btl/channel/transmit.h"

/* A callback may spin in progress until a later one has run, so the rest stay where a nested call
 * finds them. Those that finish meanwhile wait for the next turn, so that this one ends. */
static int complete_ops(struct ourib_channel *channel, bool threaded)
{
    const int due = (int)ourib_list_length(&channel->ops.finished);
    int count = 0;
    for (; count < due && !ourib_list_empty(&channel->ops.finished); count++) {
        struct ourib_op *op = OURIB_CONTAINER_OF(channel->ops.finished.next, struct ourib_op, node);
        ourib_list_remove(&op->node);
        if (!ourib_list_empty(&channel->ops.finished))
            ourib_channel_schedule(channel);
        ourib_channel_complete(channel, op, threaded);
    }
    return count;
}

static OURIB_COLD void report_failure(struct ourib_channel *channel, bool threaded)
{
    const struct ourib_upcalls *upcalls = &channel->engine->upcalls;
    channel->status.failure_due = false;
    ourib_channel_leave(channel, threaded);
    upcalls->fail(channel->peer, channel->status.failure,
                  channel->status.trouble ? channel->status.trouble
                                          : ourib_status_name(channel->status.failure),
                  upcalls->context);
    ourib_channel_enter(channel, threaded);
}

static int serve(struct ourib_channel *channel, bool threaded)
{
    int count = 0;
    if (channel->backlog.held)
        ourib_burst_end(&channel->backlog);
    if (channel->window.first || ourib_ring_is_pending(&channel->ring))
        count += ourib_deliver(channel);
    if (OURIB_UNLIKELY(channel->grant.state == OURIB_RING_WANTED))
        ourib_ring_grant(channel);
    ourib_channel_flush(channel);
    if (OURIB_UNLIKELY(channel->status.failure_due))
        report_failure(channel, threaded);
    if (!ourib_list_empty(&channel->ops.finished))
        count += complete_ops(channel, threaded);
    return count;
}

static OURIB_NOINLINE int serve_ready(struct ourib_engine *engine)
{
    const bool threaded = ourib_engine_is_threaded(engine);
    int count = 0;
    struct ourib_queue_node *node;
    for (unsigned turns = ourib_engine_ready_count(engine);
         turns && (node = ourib_engine_take_ready(engine)); turns--) {
        struct ourib_channel *channel = OURIB_CONTAINER_OF(node, struct ourib_channel, ready);
        ourib_lock_take(&channel->lock, threaded);
        channel->scheduled = false;
        count += serve(channel, threaded);
        ourib_lock_drop(&channel->lock, threaded);
    }
    return count;
}

static OURIB_NOINLINE int poll_rings(struct ourib_engine *engine, struct ourib_channel *held)
{
    const bool threaded = ourib_engine_is_threaded(engine);
    int count = held->window.first || ourib_ring_is_pending(&held->ring) ? ourib_deliver(held) : 0;
    ourib_lock_drop(&held->lock, threaded);
    _Atomic(struct ourib_channel *) *slot = engine->rings;
    for (struct ourib_channel *channel;
         (channel = atomic_load_explicit(slot, memory_order_acquire)); slot++) {
        if (!ourib_progress_take_ring(channel, threaded))
            continue;
        count += ourib_deliver(channel);
        ourib_lock_drop(&channel->lock, threaded);
    }
    return count;
}

OURIB_INLINE int finish(struct ourib_engine *engine, struct ourib_channel *held, int count,
                        bool threaded)
{
    /* A store would take the cache line from every other thread. */
    if (!threaded || !atomic_load_explicit(&engine->polled, memory_order_relaxed))
        atomic_store_explicit(&engine->polled, true, memory_order_relaxed);
    if (held)
        count += poll_rings(engine, held);
    struct ourib_rail *rail = engine->rails, *end = rail + engine->rail_count;
    do
        count += ourib_completions_poll(rail, threaded);
    while (++rail != end);
    if (ourib_engine_ready_count(engine))
        count += serve_ready(engine);
    ourib_lane_leave(&engine->lane, threaded);
    return count;
}

static OURIB_NOINLINE int finish_threaded(struct ourib_engine *engine, struct ourib_channel *held,
                                          int count)
{
    return finish(engine, held, count, true);
}

OURIB_NOINLINE int ourib_progress_finish(struct ourib_engine *engine, struct ourib_channel *held,
                                         int count)
{
    return ourib_engine_is_threaded(engine) ? finish_threaded(engine, held, count)
                                            : finish(engine, held, count, false);
}

OURIB_PROGRESS_DEFINE(progress_unthreaded, false, NULL, ourib_progress_finish)
OURIB_PROGRESS_DEFINE(progress_threaded, true, NULL, ourib_progress_finish)

int ourib_engine_progress(struct ourib_engine *engine)
{
    return ourib_engine_is_threaded(engine) ? progress_threaded(engine)
                                            : progress_unthreaded(engine);
}

static int take_finished(struct ourib_channel *channel, void (*complete)(struct ourib_op *),
                         struct ourib_list *finished)
{
    int count = 0;
    OURIB_LIST_FOR_EACH (node, &channel->ops.finished) {
        if (OURIB_CONTAINER_OF(node, struct ourib_op, node)->complete != complete)
            continue;
        ourib_list_remove(node);
        ourib_list_append(finished, node);
        count++;
    }
    return count;
}

int ourib_engine_progress_seized(struct ourib_engine *engine, void (*complete)(struct ourib_op *),
                                 struct ourib_list *finished)
{
    int count = 0;
    struct ourib_channel *channel;
    for (unsigned i = 0; (channel = atomic_load(&engine->rings[i])); i++) {
        ourib_channel_lock(channel);
        if (ourib_ring_is_pending(&channel->ring))
            ourib_channel_schedule(channel);
        ourib_channel_unlock(channel);
    }
    struct ourib_queue_node *node;
    for (unsigned turns = ourib_engine_ready_count(engine);
         turns && (node = ourib_engine_take_ready(engine)); turns--) {
        channel = OURIB_CONTAINER_OF(node, struct ourib_channel, ready);
        ourib_channel_lock(channel);
        channel->scheduled = false;
        if (channel->window.first || ourib_ring_is_pending(&channel->ring))
            count += ourib_deliver_in_service(channel);
        ourib_channel_flush(channel);
        count += take_finished(channel, complete, finished);
        ourib_channel_schedule(channel);
        ourib_channel_unlock(channel);
    }
    return count;
}
