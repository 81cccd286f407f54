/* SPDX-License-Identifier: BSD-3-Clause */
/* A small put or get is one work request, and goes at once if nothing is ahead of it. All of this
 * is inline, so that `put` and `threaded`, which is the lane's, can be constants. */
#ifndef OURIB_BTL_RMA_WHOLE_H
#define OURIB_BTL_RMA_WHOLE_H

#include "btl/channel/channel.h"
#include "btl/conn/post.h"
#include "btl/rma/transfer.h"

/* Bytes that may be in flight on a conn whose speed is not known yet. */
enum { OURIB_RMA_FIRST_WINDOW = 128 * 1024 };

/* A quarter of the queue is left to messages. */
OURIB_INLINE bool ourib_rma_has_queue_room(const struct ourib_conn *conn)
{
    return ourib_send_queue_has_room(&conn->sq, OURIB_CONN_RESERVE + conn->sq.depth / 4U);
}

OURIB_INLINE void ourib_rma_copy_local_keys(const struct ourib_engine *engine,
                                            struct ourib_transfer *transfer)
{
    const struct ourib_registration *registration = transfer->registration;
    transfer->local_id = le32toh(registration->keys.id);
    transfer->local_resets = registration->keys.resets;
    transfer->local_keys[0] =
        atomic_load_explicit(&registration->local_keys[0], memory_order_relaxed);
    for (unsigned i = 1; i < engine->rail_count; i++)
        transfer->local_keys[i] =
            atomic_load_explicit(&registration->local_keys[i], memory_order_relaxed);
}

/* What a work does when it completes; rma.c keeps the counts. */
void ourib_rma_count_put(struct ourib_conn *conn, const struct ourib_work *work);
void ourib_rma_count_get(struct ourib_conn *conn, const struct ourib_work *work);

/* The caller holds the channel, and has copied the keys. Returns whether it was posted. */
OURIB_INLINE bool ourib_rma_post_whole(struct ourib_channel *channel,
                                       struct ourib_transfer *transfer, bool put, bool threaded)
{
    struct ourib_conn *conn = channel->conn;
    if (OURIB_UNLIKELY(!conn || transfer->size - 1 >= conn->terms.longest_whole ||
                       ourib_channel_has_unposted(channel) ||
                       conn->works.rdma_bytes >= OURIB_RMA_FIRST_WINDOW ||
                       !ourib_rma_has_queue_room(conn)))
        return false;
    const struct ourib_rdma rdma = {
        .opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
        .local = {(uintptr_t)transfer->local, (uint32_t)transfer->size,
                  transfer->local_keys[conn->path.local]},
        .remote = transfer->remote,
        .remote_key = le32toh(transfer->keys.by_port[conn->path.remote]),
    };
    struct ourib_work *work = OURIB_LIKELY(rdma.local.lkey && rdma.remote_key)
                                  ? ourib_pool_try_take(&conn->owner->works, threaded)
                                  : NULL;
    if (OURIB_UNLIKELY(!work))
        return false;
    transfer->op.status = OURIB_OK;
    transfer->issued = transfer->size;
    transfer->pieces = 1;
    work->complete = put ? ourib_rma_count_put : ourib_rma_count_get;
    work->context = transfer;
    work->whole = &transfer->op;
    ourib_conn_post_whole(conn, work, rdma);
    ourib_channel_open_op(conn->channel);
    return true;
}

/* A quicker ourib_rma_start, for a put or get of host memory on an engine without threads. If this
 * is false, that must follow. */
OURIB_INLINE bool ourib_rma_try_whole(struct ourib_engine *engine, struct ourib_channel *channel,
                                      struct ourib_transfer *transfer, bool put)
{
    ourib_rma_copy_local_keys(engine, transfer);
    const bool entered = ourib_biased_lock_try_enter(&engine->lane.lock);
    ourib_lock_take(&channel->lock, false);
    const bool posted = entered && ourib_rma_post_whole(channel, transfer, put, false);
    ourib_lock_drop(&channel->lock, false);
    ourib_lane_leave(&engine->lane, false);
    return posted;
}

#endif
