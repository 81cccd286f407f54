/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/channel/completion.h"

#include "btl/channel/receive.h"
#include "btl/channel/send.h"
#include "btl/conn/post.h"
#include "btl/conn/receives.h"
#include "btl/conn/setup.h"
#include "device/names.h"

/* Another queue pair would meet these again: they lie in the request, not in the network. */
static bool is_permanent(enum ibv_wc_status status)
{
    return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_PROT_ERR ||
           status == IBV_WC_REM_ACCESS_ERR;
}

static OURIB_COLD void fail(struct ourib_conn *conn, const struct ibv_wc *completion)
{
    const char *name = ourib_completion_status_name(completion->status);
    const char *meaning = ourib_completion_status_meaning(completion->status);
    if (completion->status == IBV_WC_LOC_PROT_ERR && ourib_conn_blame_inline(conn))
        return;
    if (is_permanent(completion->status))
        ourib_channel_fail(conn->channel, OURIB_ERR_DEVICE,
                           "a request on %s ended with %s: %s (vendor code 0x%x)",
                           ourib_channel_path_text(conn->channel, conn->path).text, name, meaning,
                           completion->vendor_err);
    else
        ourib_conn_fail(conn, "%s (%s)", meaning, name);
}

static void complete_receive(struct ourib_conn *conn, const struct ibv_wc *completion)
{
    struct ourib_recv_buf *buf = ourib_conn_lend(conn, completion->wr_id);
    if (OURIB_LIKELY(completion->status == IBV_WC_SUCCESS)) {
        ourib_receive_packet(conn, buf, completion->byte_len);
    } else {
        fail(conn, completion);
        ourib_receive_release(buf);
    }
}

/* Returns an operation that has ended with it, and that the caller must finish; or NULL. */
OURIB_INLINE struct ourib_op *take_send(struct ourib_conn *conn, uint64_t id)
{
    struct ourib_channel *channel = conn->channel;
    struct ourib_op *op = ourib_conn_complete_send(conn, id);
    if (OURIB_UNLIKELY(conn->ctrl.due || ourib_channel_has_unposted(channel)))
        ourib_channel_schedule(channel);
    if (op) {
        ourib_channel_note_progress(channel);
        ourib_channel_close_op(channel);
    } else {
        ourib_send_note_room(channel);
    }
    return op;
}

static void complete_send(struct ourib_conn *conn, const struct ibv_wc *completion)
{
    if (OURIB_UNLIKELY(!ourib_send_queue_owns(&conn->sq, completion->wr_id)))
        return;
    if (OURIB_UNLIKELY(completion->status != IBV_WC_SUCCESS)) {
        fail(conn, completion);
        return;
    }
    struct ourib_op *op = take_send(conn, completion->wr_id);
    if (op)
        ourib_channel_finish(conn->channel, op, OURIB_OK);
}

static void dispatch(struct ourib_rail *rail, const struct ibv_wc *completion)
{
    struct ourib_hash_entry *entry = ourib_hash_find(&rail->queue_pairs, completion->qp_num);
    const bool receive = !ourib_is_send_id(completion->wr_id);
    if (OURIB_UNLIKELY(!entry)) {
        /* A refusal leaves the buffer spare, and ourib_rail_refill sees to it. */
        if (receive && rail->shared.srq)
            (void)ourib_recv_queue_return(&rail->shared, (void *)(uintptr_t)completion->wr_id);
        return;
    }
    struct ourib_conn *conn = OURIB_CONTAINER_OF(entry, struct ourib_conn, entry);
    struct ourib_channel *channel = conn->channel;
    const bool threaded = ourib_lane_is_threaded(rail->lane);
    ourib_lock_take(&channel->lock, threaded);
    if (receive)
        complete_receive(conn, completion);
    else
        complete_send(conn, completion);
    ourib_lock_drop(&channel->lock, threaded);
}

void ourib_completions_dispatch(struct ourib_rail *rail, const struct ibv_wc *completions,
                                int count)
{
    OURIB_ASSERT(ourib_holds_lock(&rail->lock));
    if (OURIB_UNLIKELY(count < 0))
        ourib_rail_break(rail, EIO);
    for (int i = 0; i < count; i++)
        dispatch(rail, &completions[i]);
}

/* The program may be waiting for this operation alone, so it is completed here and now. */
OURIB_INLINE int complete_alone(struct ourib_rail *rail, struct ourib_conn *conn, uint64_t id)
{
    struct ourib_channel *channel = conn->channel;
    ourib_lock_take(&channel->lock, false);
    struct ourib_op *op = take_send(conn, id);
    if (op && OURIB_UNLIKELY(channel->scheduled)) {
        ourib_channel_finish(channel, op, OURIB_OK);
        op = NULL;
    }
    if (op) {
        ourib_lock_drop(&rail->lock, false);
        ourib_channel_complete(channel, op, false);
    }
    ourib_lock_drop(&channel->lock, false);
    if (op)
        ourib_lock_take(&rail->lock, false);
    return op != NULL;
}

/* The conn of a request that has succeeded, or NULL if the completion needs more care. */
OURIB_INLINE struct ourib_conn *conn_of_send(const struct ourib_rail *rail, uint32_t qp_number,
                                             uint64_t id)
{
    struct ourib_hash_entry *entry = ourib_hash_find(&rail->queue_pairs, qp_number);
    struct ourib_conn *conn = entry ? OURIB_CONTAINER_OF(entry, struct ourib_conn, entry) : NULL;
    return conn && ourib_send_queue_owns(&conn->sq, id) ? conn : NULL;
}

int ourib_completions_take(struct ourib_rail *rail, const struct ibv_wc *completions, int count)
{
    struct ourib_conn *conn =
        count == 1 && completions->status == IBV_WC_SUCCESS && ourib_is_send_id(completions->wr_id)
            ? conn_of_send(rail, completions->qp_num, completions->wr_id)
            : NULL;
    if (conn)
        return complete_alone(rail, conn, completions->wr_id);
    ourib_completions_dispatch(rail, completions, count);
    return 0;
}

/* They are copied out first, since the provider holds its lock until the poll ends. `count` have
 * been, and `result` is that of the last step. */
static int read_rest(struct ourib_rail *rail, struct ibv_cq_ex *cq, int result,
                     struct ibv_wc completions[OURIB_POLL_BATCH], int count)
{
    for (; !result; result = count < OURIB_POLL_BATCH ? ibv_next_poll(cq) : ENOENT) {
        struct ibv_wc *completion = &completions[count++];
        completion->wr_id = cq->wr_id;
        completion->status = cq->status;
        completion->qp_num = ibv_wc_read_qp_num(cq);
        if (OURIB_UNLIKELY(completion->status != IBV_WC_SUCCESS))
            completion->vendor_err = ibv_wc_read_vendor_err(cq);
        else if (!ourib_is_send_id(completion->wr_id))
            completion->byte_len = ibv_wc_read_byte_len(cq);
    }
    if (count) {
        ibv_end_poll(cq);
        ourib_completions_dispatch(rail, completions, count);
    }
    if (OURIB_UNLIKELY(result != ENOENT))
        ourib_rail_break(rail, EIO);
    return count;
}

OURIB_NOINLINE int ourib_completions_read(struct ourib_rail *rail, struct ibv_cq_ex *cq, int result)
{
    struct ibv_wc completions[OURIB_POLL_BATCH];
    return read_rest(rail, cq, result, completions, 0);
}

static OURIB_NOINLINE void read_behind_send(struct ourib_rail *rail, struct ibv_cq_ex *cq,
                                            int result, uint64_t id, uint32_t qp_number)
{
    struct ibv_wc completions[OURIB_POLL_BATCH];
    completions[0] = (struct ibv_wc){.wr_id = id, .status = IBV_WC_SUCCESS, .qp_num = qp_number};
    read_rest(rail, cq, result, completions, 1);
}

int ourib_completions_read_and_take(struct ourib_rail *rail, struct ibv_cq_ex *cq, int result)
{
    const uint64_t id = cq->wr_id;
    if (result || cq->status != IBV_WC_SUCCESS || !ourib_is_send_id(id)) {
        ourib_completions_read(rail, cq, result);
        return 0;
    }
    const uint32_t qp_number = ibv_wc_read_qp_num(cq);
    result = ibv_next_poll(cq);
    struct ourib_conn *conn = result == ENOENT ? conn_of_send(rail, qp_number, id) : NULL;
    if (!conn) {
        read_behind_send(rail, cq, result, id, qp_number);
        return 0;
    }
    ibv_end_poll(cq);
    return complete_alone(rail, conn, id);
}

void ourib_completions_drain(struct ourib_rail *rail)
{
    ourib_lane_lock(rail->lane, &rail->lock);
    for (unsigned i = 0; i < rail->polled_cqs; i++) {
        const struct ourib_cq *cq = &rail->cqs[i];
        /* Whatever comes after a queue's worth has come since we began. */
        for (uint32_t taken = 0; taken <= cq->size; taken += OURIB_POLL_BATCH)
            if (ourib_completions_poll_cq(rail, cq->verbs, false) < OURIB_POLL_BATCH)
                break;
    }
    ourib_lane_unlock(rail->lane, &rail->lock);
}
