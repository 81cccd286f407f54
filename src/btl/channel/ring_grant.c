/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/channel/ring_grant.h"

enum { IDLE_TICKS = 10, SMALLEST_RING = 1024, LARGEST_RING = 1 << 24 };

static void announce(struct ourib_conn *conn)
{
    ourib_conn_note_ring_change(conn);
    ourib_channel_schedule(conn->channel);
}

static bool recall(struct ourib_ring_grant *grant)
{
    if (!grant->conn || grant->state != OURIB_RING_GRANTED)
        return false;
    grant->state = OURIB_RING_RECALLED;
    announce(grant->conn);
    return true;
}

void ourib_ring_consider(struct ourib_conn *conn)
{
    struct ourib_channel *channel = conn->channel;
    const struct ourib_engine *engine = channel->engine;
    struct ourib_ring_grant *grant = &channel->grant;
    ourib_conn_wait_for_ring(conn, (unsigned)engine->lane.config->eager_rdma_threshold);
    if (!engine->lane.sizing.rings || atomic_load(&engine->leaving))
        return;
    if (grant->state == OURIB_RING_NONE && conn->rail->port->caps.use_ring &&
        !ourib_channel_is_to_self(channel))
        *grant = (struct ourib_ring_grant){.conn = conn, .state = OURIB_RING_WANTED};
    else if (grant->conn !=
             conn) /* The peer has moved, and gets a ring there once this is empty. */
        recall(grant);
}

static bool is_wanted(const struct ourib_ring_grant *grant)
{
    return grant->conn && grant->conn->state == OURIB_CONN_UP;
}

static struct ourib_block pin(struct ourib_channel *channel, const struct ourib_conn *conn)
{
    const struct ourib_lane *lane = &channel->engine->lane;
    const struct ourib_port *port = conn->rail->port;
    const bool in_order = conn->terms.in_order;
    struct ourib_block block = {0};
    struct ourib_error error;
    ourib_channel_leave(channel, ourib_lane_is_threaded(lane));
    if (ourib_engine_pin_ring(channel->engine, port, &block, &error) == OURIB_OK)
        OURIB_LOG(lane->log, OURIB_LOG_PROTOCOL, "%s gets a ring of %u bytes on %s, checked by %s",
                  ourib_channel_peer_text(channel).text, lane->sizing.ring_size, port->name,
                  in_order ? "trailing stamp" : "byte count");
    ourib_channel_enter(channel, ourib_lane_is_threaded(lane));
    return block;
}

void ourib_ring_grant(struct ourib_channel *channel)
{
    struct ourib_ring_grant *grant = &channel->grant;
    OURIB_ASSERT(grant->state == OURIB_RING_WANTED);
    /* What a closed conn has left is delivered first. */
    if (!is_wanted(grant) || ourib_recv_window_promise(&channel->window) ||
        !ourib_engine_add_ring(channel->engine, channel)) {
        *grant = (struct ourib_ring_grant){0};
        return;
    }
    grant->state = OURIB_RING_PINNING;
    const struct ourib_block block = pin(channel, grant->conn);
    if (!block.mr) {
        ourib_engine_remove_ring(channel->engine, channel);
        /* Asking again costs system calls, so not soon. */
        if (grant->conn)
            ourib_conn_wait_for_ring(grant->conn, UINT16_MAX);
        *grant = (struct ourib_ring_grant){0};
        return;
    }
    /* If the conn has gone meanwhile, the next tick frees the ring. */
    ourib_ring_reader_init(&channel->ring, block, channel->engine->lane.sizing.ring_size,
                           grant->conn && grant->conn->terms.in_order);
    grant->state = OURIB_RING_GRANTED;
    if (grant->conn)
        announce(grant->conn);
}

void ourib_ring_describe(const struct ourib_conn *conn, struct ourib_ctrl *ctrl)
{
    const struct ourib_channel *channel = conn->channel;
    const struct ourib_ring_reader *ring = &channel->ring;
    ctrl->ring_grant = htole16(conn->ctrl.ring_grant);
    ctrl->ring_seen = htole16(conn->ring.grant);
    if (channel->grant.conn != conn || channel->grant.state != OURIB_RING_GRANTED)
        return;
    ctrl->ring_address = htole64((uintptr_t)ring->block.bytes);
    ctrl->ring_key = htole32(ring->block.mr->rkey);
    ctrl->ring_size = htole32(channel->engine->lane.sizing.ring_size);
    if (ring->check.by_stamp)
        ctrl->flags |= htole32(OURIB_CTRL_IN_ORDER);
}

bool ourib_ring_obey(struct ourib_conn *conn, const struct ourib_ctrl *ctrl)
{
    struct ourib_channel *channel = conn->channel;
    /* This packet came behind the peer's last write, on the same queue pair. */
    if (channel->grant.state == OURIB_RING_RECALLED &&
        le16toh(ctrl->ring_seen) == conn->ctrl.ring_grant)
        ourib_ring_disown(conn);
    if (le16toh(ctrl->ring_grant) == conn->ring.grant)
        return true;

    uint32_t size = le32toh(ctrl->ring_size);
    if (size && (size < SMALLEST_RING || size > LARGEST_RING || size & (size - 1)))
        return false;
    if (!conn->rail->port->caps.use_ring)
        size = 0;
    ourib_channel_spill(channel);
    ourib_unacked_forget_ring(&channel->unacked, conn);
    ourib_conn_set_ring(conn, ctrl, size);
    if (!size)
        ourib_channel_want_ctrl(conn, OURIB_DUE_STATE);
    return true;
}

void ourib_ring_disown(const struct ourib_conn *conn)
{
    if (conn->channel->grant.conn == conn)
        conn->channel->grant.conn = NULL;
}

struct ourib_block ourib_ring_tick(struct ourib_channel *channel, const struct ourib_log *log)
{
    struct ourib_ring_grant *grant = &channel->grant;
    const struct ourib_block block = channel->ring.block, none = {0};
    if (!block.mr)
        return none;
    if (grant->last_sequence != channel->window.expected)
        grant->idle_ticks = 0;
    grant->last_sequence = channel->window.expected;
    if (grant->idle_ticks < IDLE_TICKS)
        grant->idle_ticks++;
    else if (atomic_load(&channel->engine->rings_wanted) && recall(grant))
        OURIB_LOG(log, OURIB_LOG_PROTOCOL, "recalling the ring of %s",
                  ourib_channel_peer_text(channel).text);
    /* A packet that a dead conn left unfinished is replayed, with all behind it. */
    if (grant->conn || channel->delivery.depth || ourib_ring_holds_packet(&channel->ring))
        return none;
    ourib_engine_remove_ring(channel->engine, channel);
    ourib_ring_reader_init(&channel->ring, none, 0, false);
    *grant = (struct ourib_ring_grant){0};
    return block;
}
