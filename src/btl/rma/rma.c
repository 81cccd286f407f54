/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/rma/rma.h"

#include <stdlib.h>

#include "btl/channel/transmit.h"
#include "btl/conn/keepalive.h"
#include "btl/rma/direct.h"

enum {
    SMALLEST_PAGE = 4096,
    LEAST_WINDOW = 8 * 1024,
    LEAST_TIMED = 32 * 1024, /* a shorter piece says little, and the clock costs */
    QUEUEING_PART = 6,       /* of failover_timeout, that pieces may hold up a probe */
};

void ourib_rma_init(struct ourib_rma *rma, struct ourib_engine *engine, struct ourib_peer *peer)
{
    *rma = (struct ourib_rma){.window = OURIB_RMA_FIRST_WINDOW};
    ourib_channel_init(&rma->channel, engine, peer);
    ourib_list_init(&rma->transfers);
    ourib_list_init(&rma->lost);
    ourib_list_init(&rma->awaiting);
}

void ourib_rma_cleanup(struct ourib_rma *rma)
{
    ourib_detours_cleanup(&rma->detours);
    free(rma->stripes);
    ourib_channel_cleanup(&rma->channel);
}

static void end_piece(struct ourib_channel *channel, struct ourib_transfer *transfer)
{
    OURIB_ASSERT(transfer->pieces > 0 && transfer->issued <= transfer->size);
    if (--transfer->pieces || transfer->issued < transfer->size)
        return;
    ourib_channel_close_op(channel);
    ourib_channel_finish(channel, &transfer->op, transfer->op.status);
}

/* Where a probe's timer can fail the conn, the pieces ahead of the probe must not take too long. */
static void adjust_window(struct ourib_rma *rma, const struct ourib_conn *conn, uint32_t bytes,
                          uint64_t took)
{
    if (!conn->terms.peer_strict ||
        ourib_clock_seconds(took) * QUEUEING_PART < conn->rail->lane->config->failover_timeout)
        rma->window = OURIB_MIN(rma->window + bytes, OURIB_MOST_RDMA_BYTES);
    else if (rma->window > OURIB_RMA_FIRST_WINDOW)
        rma->window -= OURIB_MIN(bytes / 2, rma->window - OURIB_RMA_FIRST_WINDOW);
}

static void count_piece(struct ourib_rma *rma, const struct ourib_conn *conn,
                        const struct ourib_work *piece)
{
    const struct ourib_transfer *transfer = piece->context;
    const uint64_t now = piece->time ? ourib_clock_now() : 0;
    if (transfer->kind == OURIB_PUT)
        rma->counts.put_bytes += piece->rdma_bytes;
    else
        rma->counts.get_bytes += piece->rdma_bytes;
    adjust_window(rma, conn, piece->rdma_bytes, now - piece->time);
    if (now && rma->stripes)
        ourib_stripes_note_done(rma->stripes, conn, piece, now);
}

static void complete_piece(struct ourib_conn *conn, const struct ourib_work *work)
{
    count_piece(ourib_rma_of(conn->channel), conn, work);
    ourib_channel_note_progress(conn->channel);
    end_piece(conn->channel, work->context);
}

/* The next three are for a work that is the whole of its transfer. */
static void complete_atomic(struct ourib_conn *conn, const struct ourib_work *work)
{
    const struct ourib_transfer *transfer = work->context;
    memcpy(transfer->local, work->bounce->payload, sizeof(uint64_t));
    ourib_rma_of(conn->channel)->counts.nic_atomics++;
    ourib_keepalive_note_answer(conn, work->time);
}

void ourib_rma_count_put(struct ourib_conn *conn, const struct ourib_work *work)
{
    ourib_rma_of(conn->channel)->counts.put_bytes += work->rdma_bytes;
}

void ourib_rma_count_get(struct ourib_conn *conn, const struct ourib_work *work)
{
    ourib_rma_of(conn->channel)->counts.get_bytes += work->rdma_bytes;
}

/* A short piece ends with the first page of its source, which for a read is the peer's. */
static size_t keep_to_page(const struct ourib_transfer *transfer, size_t offset, size_t length)
{
    if (length > OURIB_SHORT_PAYLOAD)
        return length;
    const uint64_t source =
        transfer->kind == OURIB_PUT ? (uintptr_t)transfer->local : transfer->remote;
    return OURIB_MIN(length, SMALLEST_PAGE - (source + offset) % SMALLEST_PAGE);
}

static bool has_window(const struct ourib_conn *conn)
{
    return conn->terms.peer_strict || ourib_rma_of(conn->channel)->stripes;
}

static bool has_room(const struct ourib_conn *conn, uint32_t most_bytes)
{
    return ourib_rma_has_queue_room(conn) && conn->works.rdma_bytes < most_bytes &&
           (!has_window(conn) || conn->works.rdma_bytes < ourib_rma_of(conn->channel)->window);
}

static uint32_t piece_length(const struct ourib_conn *conn, const struct ourib_transfer *transfer,
                             size_t offset, size_t left)
{
    size_t longest = conn->terms.longest_rdma;
    if (has_window(conn))
        longest = OURIB_MIN(longest,
                            OURIB_ROUND_UP(ourib_rma_of(conn->channel)->window / 2, SMALLEST_PAGE));
    const size_t length = OURIB_MIN(left, longest);
    return (uint32_t)(ourib_conn_quirks(conn)->short_source_in_one_page
                          ? keep_to_page(transfer, offset, length)
                          : length);
}

/* Even where a write's completion means that the peer's adapter has the bytes, a message on another
 * rail could still get to the peer's memory first. */
static bool needs_read_behind(const struct ourib_conn *conn)
{
    return ourib_conn_quirks(conn)->completes_locally || conn != conn->channel->conn;
}

static void post_piece(struct ourib_conn *conn, struct ourib_work *work, uint32_t length)
{
    const struct ourib_transfer *transfer = work->context;
    const bool put = transfer->kind == OURIB_PUT;
    const struct ourib_rdma rdma = {
        .opcode = put ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
        .local = {(uintptr_t)transfer->local + work->offset, length,
                  transfer->local_keys[conn->path.local]},
        .remote = transfer->remote + work->offset,
        .remote_key = le32toh(transfer->keys.by_port[conn->path.remote]),
    };
    if (OURIB_UNLIKELY(transfer->into_gpu))
        ourib_direct_post(conn, work, &rdma);
    else
        ourib_conn_post_rdma(conn, work, &rdma, put && needs_read_behind(conn));
}

/* False if it must wait. */
OURIB_INLINE bool post_atomic(struct ourib_conn *conn, struct ourib_transfer *transfer)
{
    const uint64_t now = ourib_clock_now();
    struct ourib_work *work =
        ourib_keepalive_confirm(conn, now) ? ourib_conn_take_work(conn, true) : NULL;
    if (!work)
        return false;
    const bool add = transfer->kind == OURIB_FETCH_ADD;
    work->complete = complete_atomic;
    work->context = transfer;
    work->whole = &transfer->op;
    work->time = now;
    transfer->pieces++;
    ourib_conn_post_rdma(
        conn, work,
        &(struct ourib_rdma){
            .opcode = add ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP,
            .local = {(uintptr_t)work->bounce->payload, sizeof(uint64_t), conn->rail->bounce.key},
            .remote = transfer->remote,
            .remote_key = le32toh(transfer->keys.by_port[conn->path.remote]),
            .compare_add = add ? transfer->operand : transfer->compare,
            .swap = add ? 0 : transfer->operand},
        false);
    return true;
}

/* Issues a piece of at most `left` bytes at `offset`; returns its length, or 0 if it must wait.
 * `now` is 0 until the clock has been read. */
static uint32_t issue(struct ourib_rma *rma, struct ourib_transfer *transfer, size_t offset,
                      size_t left, uint64_t *now)
{
    struct ourib_conn *conn = rma->channel.conn;
    struct ourib_stripe *stripe = NULL;
    if (rma->stripes && transfer->size >= OURIB_LEAST_STRIPED &&
        ourib_stripes_refresh(rma->stripes, &rma->channel) > 1) {
        if (!(stripe = ourib_stripes_next(rma->stripes, has_room)))
            return 0;
        conn = stripe->conn;
        left = OURIB_MIN(left, ourib_stripes_piece(rma->stripes, stripe, transfer->size));
    } else if (!conn || !has_room(conn, OURIB_MOST_RDMA_BYTES)) {
        return 0;
    }
    /* A stripe that has to wait for a key passes its turn to the channel's own conn. */
    if (OURIB_UNLIKELY(!ourib_conn_can_carry(conn, transfer)) &&
        (!(conn = ourib_detour(&rma->detours, conn, transfer)) ||
         !has_room(conn, OURIB_MOST_RDMA_BYTES)))
        return 0;
    if (ourib_transfer_is_atomic(transfer))
        return post_atomic(conn, transfer) ? sizeof(uint64_t) : 0;
    const bool timed = stripe || (left >= LEAST_TIMED && has_window(conn));
    if (timed && !*now)
        *now = ourib_clock_now();
    struct ourib_work *work = ourib_conn_take_work(conn, false);
    if (!work)
        return 0;
    const uint32_t length = piece_length(conn, transfer, offset, left);
    work->complete = complete_piece;
    work->context = transfer;
    work->offset = offset;
    work->time = timed ? *now : 0;
    transfer->pieces++;
    if (stripe)
        ourib_stripes_note_issued(rma->stripes, stripe, length);
    post_piece(conn, work, length);
    return length;
}

static void end_lost(struct ourib_channel *channel, struct ourib_work *piece)
{
    end_piece(channel, piece->context);
    ourib_list_remove(&piece->node);
    ourib_work_free(&channel->engine->conn_owner, piece);
}

/* Until the peer has destroyed its end, a write of the old conn could land after the repeated one,
 * in a buffer that has been reused by then. Our own end is all that a read could touch. */
static bool may_reissue(const struct ourib_channel *channel, const struct ourib_work *piece)
{
    const struct ourib_transfer *transfer = piece->context;
    return transfer->kind == OURIB_GET ||
           ourib_epochs_theirs(&channel->epochs, piece->path) >= piece->epoch;
}

static void reissue(struct ourib_rma *rma, uint64_t *now)
{
    OURIB_LIST_FOR_EACH (node, &rma->lost) {
        struct ourib_work *piece = OURIB_CONTAINER_OF(node, struct ourib_work, node);
        if (!may_reissue(&rma->channel, piece))
            continue;
        while (piece->rdma_bytes) {
            const uint32_t length =
                issue(rma, piece->context, piece->offset, piece->rdma_bytes, now);
            if (!length)
                return;
            piece->offset += length;
            piece->rdma_bytes -= length;
        }
        rma->counts.reissued++;
        end_lost(&rma->channel, piece);
    }
}

static void flush(struct ourib_channel *channel)
{
    struct ourib_rma *rma = ourib_rma_of(channel);
    uint64_t now = 0;
    if (OURIB_UNLIKELY(!ourib_list_empty(&rma->lost)))
        reissue(rma, &now);
    while (!ourib_list_empty(&rma->transfers)) {
        struct ourib_transfer *transfer =
            OURIB_CONTAINER_OF(rma->transfers.next, struct ourib_transfer, op.node);
        const uint32_t length =
            issue(rma, transfer, transfer->issued, transfer->size - transfer->issued, &now);
        if (!length)
            return;
        transfer->issued += length;
        if (transfer->issued == transfer->size)
            ourib_list_remove(&transfer->op.node);
    }
    if (ourib_list_empty(&rma->lost))
        ourib_channel_set_flush(channel, NULL);
}

static bool may_stripe(const struct ourib_channel *channel)
{
    const struct ourib_engine *engine = channel->engine;
    return engine->rail_count > 1 || (channel->conn ? channel->conn->terms.queue_pairs
                                                    : engine->rails[0].port->caps.queue_pairs) > 1;
}

static OURIB_NOINLINE void enqueue(struct ourib_channel *channel, struct ourib_transfer *transfer)
{
    struct ourib_rma *rma = ourib_rma_of(channel);
    transfer->issued = transfer->pieces = 0;
    if (transfer->size == 0) {
        ourib_channel_finish(channel, &transfer->op, OURIB_OK);
        return;
    }
    ourib_channel_open_op(channel);
    /* The service thread then connects the other rails and queue pairs. */
    if (transfer->size >= OURIB_LEAST_STRIPED && !rma->stripes && may_stripe(channel) &&
        (rma->stripes = calloc(1, sizeof *rma->stripes))) {
        rma->window = OURIB_MIN(rma->window, OURIB_RMA_FIRST_WINDOW);
        ourib_channel_alert(channel);
    }
    ourib_list_append(&rma->transfers, &transfer->op.node);
    ourib_channel_set_flush(channel, flush);
    ourib_channel_flush(channel);
}

/* An atomic goes at once if nothing is ahead of it. */
static OURIB_NOINLINE bool issue_atomic(struct ourib_channel *channel,
                                        struct ourib_transfer *transfer)
{
    struct ourib_conn *conn = channel->conn;
    if (!conn || ourib_channel_has_unposted(channel) || !ourib_conn_can_carry(conn, transfer) ||
        !ourib_rma_has_queue_room(conn))
        return false;
    transfer->issued = transfer->size;
    transfer->pieces = 0;
    if (!post_atomic(conn, transfer))
        return false;
    ourib_channel_open_op(channel);
    return true;
}

OURIB_INLINE void start(struct ourib_channel *channel, struct ourib_transfer *transfer)
{
    transfer->op.status = OURIB_OK;
    if (ourib_transfer_is_atomic(transfer)) {
        if (issue_atomic(channel, transfer))
            return;
    } else if (transfer->size) {
        ourib_rma_copy_local_keys(channel->engine, transfer);
        if (!transfer->into_gpu &&
            ourib_rma_post_whole(channel, transfer, transfer->kind == OURIB_PUT,
                                 ourib_channel_is_threaded(channel)))
            return;
    }
    enqueue(channel, transfer);
}

void ourib_rma_start_held(struct ourib_channel *channel, struct ourib_transfer *transfer)
{
    start(channel, transfer);
}

void ourib_rma_start(struct ourib_channel *channel, struct ourib_transfer *transfer)
{
    ourib_channel_enter(channel, ourib_channel_is_threaded(channel));
    start(channel, transfer);
    ourib_channel_leave(channel, ourib_channel_is_threaded(channel));
}

void ourib_rma_take_works(struct ourib_conn *conn)
{
    struct ourib_channel *channel = conn->channel;
    struct ourib_rma *rma = ourib_rma_of(channel);
    /* Its pieces may have been too long for the link, and would be again. */
    if (conn->terms.peer_strict && conn->works.rdma_bytes > 1)
        rma->window = OURIB_MAX(OURIB_MIN(rma->window / 2, OURIB_RMA_FIRST_WINDOW), LEAST_WINDOW);
    OURIB_LIST_FOR_EACH (node, &conn->works.list) {
        struct ourib_work *work = OURIB_CONTAINER_OF(node, struct ourib_work, node);
        ourib_conn_detach_work(conn, work);
        if (work->complete != complete_piece && !work->whole) {
            ourib_work_free(conn->owner, work);
            continue;
        }
        if (ourib_transfer_is_atomic(work->context))
            ourib_channel_fail(channel, OURIB_ERR_UNREACHABLE,
                               "the connection %s broke under an adapter atomic (%s). It may or "
                               "may not have taken effect, so it cannot be repeated. With "
                               "--mca btl_ourib_atomics software, atomics survive such a failure",
                               ourib_channel_path_text(channel, conn->path).text,
                               ourib_conn_cause(conn));
        work->path = conn->path;
        work->epoch = conn->epoch;
        ourib_list_append(&rma->lost, node);
        ourib_channel_set_flush(channel, flush);
    }
}

void ourib_rma_abandon(struct ourib_channel *channel)
{
    struct ourib_rma *rma = ourib_rma_of(channel);
    const enum ourib_status status =
        ourib_channel_has_failed(channel) ? channel->status.failure : OURIB_ERR_UNREACHABLE;
    OURIB_LIST_FOR_EACH (node, &rma->transfers) {
        struct ourib_transfer *transfer = OURIB_CONTAINER_OF(node, struct ourib_transfer, op.node);
        ourib_list_remove(node);
        /* What is left counts as one piece that has failed. */
        transfer->op.status = status;
        transfer->issued = transfer->size;
        transfer->pieces++;
        end_piece(channel, transfer);
    }
    OURIB_LIST_FOR_EACH (node, &rma->lost) {
        struct ourib_work *piece = OURIB_CONTAINER_OF(node, struct ourib_work, node);
        ((struct ourib_transfer *)piece->context)->op.status = status;
        end_lost(channel, piece);
    }
    OURIB_LIST_FOR_EACH (node, &rma->awaiting) {
        ourib_list_remove(node);
        ourib_channel_close_op(channel);
        ourib_channel_finish(channel, OURIB_CONTAINER_OF(node, struct ourib_op, node), status);
    }
    ourib_channel_set_flush(channel, NULL);
}
