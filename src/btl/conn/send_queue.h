/* SPDX-License-Identifier: BSD-3-Clause */
/* A queue pair's send queue. This is the only module that builds work requests for it.
 *
 * Each function that posts needs room in the queue, and returns what ibv_post_send does. `flags` is
 * a mask of enum ibv_send_flags; some requests are signalled besides, so that the queue drains. */
#ifndef OURIB_BTL_CONN_SEND_QUEUE_H
#define OURIB_BTL_CONN_SEND_QUEUE_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "btl/conn/ring.h"
#include "util/assert.h"

/* The IDs of send requests are odd and rise by this; those of receives are addresses. */
enum { OURIB_SEND_ID_STEP = 2 };

struct ourib_send_queue {
    struct ibv_qp *qp;
    struct ibv_qp_ex *extended; /* the same, if it takes the ibv_wr_* verbs; else NULL */
    uint64_t last_id, id_limit; /* the queue is full when they meet */
    /* So many short sends are known to have room. Every other request lowers it too. */
    int64_t allowance;
    uint32_t signal_mask; /* an ID with none of these bits is signalled */
    uint16_t depth, max_inline;
    struct ibv_sge gather; /* these two are kept built for packets */
    struct ibv_send_wr request, *refused;
};

/* An RDMA read or write, or an atomic. Only that has the last two fields. */
struct ourib_rdma {
    enum ibv_wr_opcode opcode;
    struct ibv_sge local;
    uint64_t remote;
    uint32_t remote_key;
    uint64_t compare_add, swap;
};

/* `depth` is a power of two. `serial` differs from that of every earlier queue pair with the same
 * completion queue, so that their completions are not taken for this one's. It must not move. */
void ourib_send_queue_init(struct ourib_send_queue *queue, struct ibv_qp *qp, bool extended,
                           uint16_t depth, uint16_t max_inline, uint64_t serial,
                           uint32_t counter_start);

/* The half of ourib_send_queue_rdma that is for ibv_post_send. */
int ourib_send_queue_rdma_classic(struct ourib_send_queue *queue, const struct ourib_rdma *rdma,
                                  unsigned flags);

OURIB_INLINE bool ourib_is_send_id(uint64_t id)
{
    return id % OURIB_SEND_ID_STEP;
}

/* IDs wrap, so they are compared by how far they lie behind the last. */
static inline bool ourib_send_queue_owns(const struct ourib_send_queue *queue, uint64_t id)
{
    return queue->last_id - id <= UINT32_MAX;
}

static inline unsigned ourib_send_queue_room(const struct ourib_send_queue *queue)
{
    return (unsigned)((queue->id_limit - queue->last_id) / OURIB_SEND_ID_STEP);
}

OURIB_INLINE bool ourib_send_queue_has_room(const struct ourib_send_queue *queue, unsigned slots)
{
    return queue->id_limit - queue->last_id >= (uint64_t)slots * OURIB_SEND_ID_STEP;
}

/* Frees the slots up to that of `id`. Soft-iWARP completes a send ahead of an earlier read that is
 * still arriving. */
OURIB_INLINE void ourib_send_queue_complete(struct ourib_send_queue *queue, uint64_t id)
{
    const uint64_t limit = id + (uint64_t)queue->depth * OURIB_SEND_ID_STEP;
    if ((int64_t)(limit - queue->id_limit) > 0)
        queue->id_limit = limit;
    OURIB_ASSERT(ourib_send_queue_room(queue) <= queue->depth);
}

/* Takes the next slot for a request, which is signalled if it is that slot's turn. */
OURIB_INLINE void ourib_send_queue_take_slot(struct ourib_send_queue *queue, uint64_t *request_id,
                                             unsigned *request_flags, unsigned flags)
{
    const uint64_t id = queue->last_id + OURIB_SEND_ID_STEP;
    OURIB_ASSERT(ourib_send_queue_has_room(queue, 1));
    queue->last_id = *request_id = id;
    *request_flags = flags;
    if (OURIB_UNLIKELY(!((uint32_t)id & queue->signal_mask))) {
        /* Keeps the compiler from working this out for every request, in place of a branch. */
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        *request_flags = flags | IBV_SEND_SIGNALED;
    }
}

/* Before a post, which takes as much room as `count` short sends. Returns whether they had it. */
OURIB_INLINE bool ourib_send_queue_charge(struct ourib_send_queue *queue, uint32_t count)
{
    return (queue->allowance -= count) >= 0;
}

OURIB_INLINE void ourib_send_queue_allow(struct ourib_send_queue *queue, uint32_t count)
{
    queue->allowance = count;
}

OURIB_INLINE void ourib_send_queue_start(struct ourib_send_queue *queue, struct ibv_qp_ex *qp,
                                         unsigned flags)
{
    /* Only the holder of the conn's lock posts, so these may be set ahead of the start. */
    ourib_send_queue_take_slot(queue, &qp->wr_id, &qp->wr_flags, flags);
    ibv_wr_start(qp);
}

OURIB_INLINE int ourib_send_queue_end(struct ibv_qp_ex *qp, struct ibv_sge bytes, unsigned flags)
{
    if (flags & IBV_SEND_INLINE)
        ibv_wr_set_inline_data(qp, (void *)(uintptr_t)bytes.addr, bytes.length);
    else
        ibv_wr_set_sge(qp, bytes.lkey, bytes.addr, bytes.length);
    return ibv_wr_complete(qp);
}

OURIB_INLINE int ourib_send_queue_post_classic(struct ourib_send_queue *queue,
                                               enum ibv_wr_opcode opcode, struct ibv_sge bytes,
                                               unsigned flags)
{
    struct ibv_send_wr *request = &queue->request;
    ourib_send_queue_take_slot(queue, &request->wr_id, &request->send_flags, flags);
    request->opcode = opcode;
    queue->gather.addr = bytes.addr;
    queue->gather.length = bytes.length;
    if (!(flags & IBV_SEND_INLINE))
        queue->gather.lkey = bytes.lkey;
    return ibv_post_send(queue->qp, request, &queue->refused);
}

OURIB_INLINE int ourib_send_queue_send(struct ourib_send_queue *queue, struct ibv_sge bytes,
                                       unsigned flags)
{
    struct ibv_qp_ex *qp = queue->extended;
    (void)ourib_send_queue_charge(queue, 1);
    if (!qp)
        return ourib_send_queue_post_classic(queue, IBV_WR_SEND, bytes, flags);
    ourib_send_queue_start(queue, qp, flags);
    ibv_wr_send(qp);
    return ourib_send_queue_end(qp, bytes, flags);
}

OURIB_INLINE int ourib_send_queue_rdma(struct ourib_send_queue *queue, struct ourib_rdma rdma,
                                       unsigned flags)
{
    struct ibv_qp_ex *qp = queue->extended;
    (void)ourib_send_queue_charge(queue, 1);
    if (!qp) {
        const struct ourib_rdma copy = rdma; /* so that the other case can stay in registers */
        return ourib_send_queue_rdma_classic(queue, &copy, flags);
    }
    ourib_send_queue_start(queue, qp, flags);
    if (rdma.opcode == IBV_WR_RDMA_WRITE)
        ibv_wr_rdma_write(qp, rdma.remote_key, rdma.remote);
    else if (rdma.opcode == IBV_WR_RDMA_READ)
        ibv_wr_rdma_read(qp, rdma.remote_key, rdma.remote);
    else if (rdma.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
        ibv_wr_atomic_fetch_add(qp, rdma.remote_key, rdma.remote, rdma.compare_add);
    else
        ibv_wr_atomic_cmp_swp(qp, rdma.remote_key, rdma.remote, rdma.compare_add, rdma.swap);
    ibv_wr_set_sge(qp, rdma.local.lkey, rdma.local.addr, rdma.local.length);
    return ibv_wr_complete(qp);
}

static inline void ourib_send_queue_set_remote_key(struct ourib_send_queue *queue, uint32_t key)
{
    queue->request.wr.rdma.rkey = key;
}

/* Writes to the next place in `ring`, with that key. The caller has charged for it. */
OURIB_INLINE int ourib_send_queue_write(struct ourib_send_queue *queue, struct ibv_sge bytes,
                                        struct ourib_ring_writer *ring, uint32_t padded,
                                        unsigned flags)
{
    struct ibv_qp_ex *qp = queue->extended;
    if (OURIB_UNLIKELY(!qp)) {
        queue->request.wr.rdma.remote_addr = ourib_ring_claim(ring, padded);
        return ourib_send_queue_post_classic(queue, IBV_WR_RDMA_WRITE, bytes, flags);
    }
    ourib_send_queue_start(queue, qp, flags);
    ibv_wr_rdma_write(qp, queue->request.wr.rdma.rkey, ourib_ring_claim(ring, padded));
    return ourib_send_queue_end(qp, bytes, flags);
}

#endif
