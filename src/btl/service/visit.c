/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/service/visit.h"

#include "btl/channel/completion.h"
#include "btl/channel/ring_grant.h"
#include "btl/channel/transmit.h"
#include "btl/conn/keepalive.h"
#include "btl/service/dump.h"
#include "btl/service/reclaim.h"

/* A conn often fails before its port's event is read, and the port is then the truer cause. */
static void check_ports_of_failed_conns(struct ourib_device_events *events,
                                        struct ourib_channel *channel)
{
    unsigned ports = 0;
    ourib_channel_lock(channel);
    for (const struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        if (conn->state == OURIB_CONN_FAILED && conn->failure.was_up && !conn->closing.stopped)
            ports |= 1U << conn->path.local;
    ourib_channel_unlock(channel);
    if (!ports)
        return;
    ourib_lane_release(&channel->engine->lane);
    for (unsigned i = 0; ports >> i; i++)
        if (ports >> i & 1)
            ourib_device_events_check_port(events, i);
    ourib_lane_seize(&channel->engine->lane);
}

/* Returns a ring that is to be unpinned, or an empty block. */
static struct ourib_block tick_channel(struct ourib_service_context *context,
                                       struct ourib_channel *channel)
{
    const struct ourib_log *log = &context->held_log.log;
    if (ourib_tick_channel(&ourib_record_of(channel)->tick, channel, context->now))
        OURIB_LOG(log, OURIB_LOG_WARNING, "work has waited %g s for %s",
                  channel->engine->lane.config->stall_timeout, ourib_dump_channel(channel).text);
    return ourib_ring_tick(channel, log);
}

/* No deadline runs while a channel waits its turn for a queue pair, here or at the peer. */
static void excuse_wait(struct ourib_channel_record *record, struct ourib_service_context *context)
{
    const struct ourib_channel *channel = &record->rma.channel;
    const uint64_t since = OURIB_MAX(record->activity.visited_at, record->selection.wait_start);
    record->activity.visited_at = context->now;
    if (record->selection.down_since &&
        ourib_connector_is_held_up(context->connector, channel->peer->name,
                                   channel->engine->lane.id))
        ourib_path_select_postpone(&record->selection, context->now - since, context->now);
}

static bool visit_channel(struct ourib_device_events *events, struct ourib_channel *channel,
                          bool tick)
{
    struct ourib_service_context *context = events->context;
    struct ourib_channel_record *record = ourib_record_of(channel);
    struct ourib_lane *lane = &channel->engine->lane;
    check_ports_of_failed_conns(events, channel);
    ourib_failover_step(&record->failover, &record->selection, context);
    excuse_wait(record, context);
    ourib_liveness_step(&record->liveness, &record->selection, context);

    ourib_channel_lock(channel);
    struct ourib_block ring = tick ? tick_channel(context, channel) : (struct ourib_block){0};
    bool soon = false;
    for (struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        soon |= ourib_keepalive_probe_new(conn, context->now);
    if (ourib_conn_use_step(&record->use, context))
        ourib_channel_set_connecting(channel, true);
    else
        soon |= ourib_path_select_step(&record->selection, context);
    const bool adding = ourib_bulk_step(&record->failover.bulk, channel, context);
    if (channel->conn)
        ourib_channel_flush(channel);
    if (tick)
        ourib_activity_tick(&record->activity, channel,
                            soon || adding || record->selection.round_start);
    if (tick && channel->quiet)
        ourib_reclaim_consider(record, context);
    ourib_service_unlock(context, channel);

    if (ring.mr) {
        ourib_lane_release(lane);
        ourib_engine_unpin_ring(channel->engine, ring);
        ourib_lane_seize(lane);
    }
    return soon;
}

static void activate(struct ourib_service_context *context, struct ourib_channel *channel)
{
    ourib_activity_note(&ourib_record_of(channel)->activity, channel, context);
}

static void take_resumed(struct ourib_service_context *context, struct ourib_engine *engine)
{
    for (struct ourib_queue_node *node = ourib_engine_take_resumed(engine); node;) {
        struct ourib_channel *channel = OURIB_CONTAINER_OF(node, struct ourib_channel, resumed);
        ourib_channel_lock(channel);
        node = ourib_engine_dequeue(node);
        activate(context, channel);
        ourib_channel_unlock(channel);
    }
}

/* A ring is read without a completion, and is recalled from a peer that has become quiet. */
static void check_rings(struct ourib_service_context *context, struct ourib_engine *engine)
{
    struct ourib_channel *channel;
    for (unsigned i = 0; (channel = atomic_load(&engine->rings[i])); i++) {
        ourib_channel_lock(channel);
        if (!channel->grant.conn || ourib_recv_window_owed(&channel->window) ||
            atomic_load(&engine->rings_wanted))
            activate(context, channel);
        ourib_channel_unlock(channel);
    }
}

static bool visit_closing(struct ourib_device_events *events, const struct ourib_engine *engine)
{
    bool soon = false;
    OURIB_LIST_FOR_EACH (node, &events->context->budget.closing) {
        struct ourib_channel *channel =
            OURIB_CONTAINER_OF(node, struct ourib_conn_use, node)->channel;
        if (channel->engine == engine)
            soon |= visit_channel(events, channel, false);
    }
    return soon;
}

static bool visit_active(struct ourib_device_events *events, struct ourib_engine *engine, bool tick)
{
    bool soon = false;
    take_resumed(events->context, engine);
    if (tick)
        check_rings(events->context, engine);
    OURIB_LIST_FOR_EACH (node, &events->context->active[engine->lane.id]) {
        struct ourib_channel_record *record =
            OURIB_CONTAINER_OF(node, struct ourib_channel_record, activity.node);
        soon |= visit_channel(events, &record->rma.channel, tick);
    }
    for (unsigned i = 0; tick && i < engine->rail_count; i++)
        ourib_rail_refill(&engine->rails[i]);
    return soon;
}

bool ourib_visit_channels(struct ourib_device_events *events, struct ourib_engine *engine,
                          enum ourib_visit visit)
{
    if (visit == OURIB_VISIT_ALERTED && !atomic_load(&engine->alerted))
        return false;
    ourib_lane_seize(&engine->lane);
    bool soon = false;
    for (unsigned i = 0; visit != OURIB_VISIT_ALERTED && i < engine->rail_count; i++)
        ourib_completions_drain(&engine->rails[i]);
    if (visit == OURIB_VISIT_CLOSING)
        soon = visit_closing(events, engine);
    else if (visit != OURIB_VISIT_ALERTED)
        soon = visit_active(events, engine, visit == OURIB_VISIT_TICK);
    for (struct ourib_queue_node *node = ourib_engine_take_alerted(engine); node;) {
        struct ourib_channel *channel = OURIB_CONTAINER_OF(node, struct ourib_channel, alerted);
        ourib_channel_lock(channel);
        node = ourib_engine_dequeue(node);
        activate(events->context, channel);
        ourib_channel_unlock(channel);
        soon |= visit_channel(events, channel, false);
    }
    ourib_lane_release(&engine->lane);
    return soon;
}
