/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/conn/send_queue.h"

enum { SERIAL_SHIFT = 40 };

void ourib_send_queue_init(struct ourib_send_queue *queue, struct ibv_qp *qp, bool extended,
                           uint16_t depth, uint16_t max_inline, uint64_t serial,
                           uint32_t counter_start)
{
    OURIB_ASSERT((depth & (depth - 1)) == 0);
    const uint64_t first_id =
        (serial << SERIAL_SHIFT) + (uint64_t)(int32_t)counter_start * OURIB_SEND_ID_STEP + 1;
    *queue = (struct ourib_send_queue){
        .qp = qp,
        .extended = extended ? ibv_qp_to_qp_ex(qp) : NULL,
        .last_id = first_id,
        .id_limit = first_id + (uint64_t)depth * OURIB_SEND_ID_STEP,
        .signal_mask = (depth / 2U - 1) * OURIB_SEND_ID_STEP,
        .depth = depth,
        .max_inline = max_inline,
        .request = {.sg_list = &queue->gather, .num_sge = 1},
    };
}

int ourib_send_queue_rdma_classic(struct ourib_send_queue *queue, const struct ourib_rdma *rdma,
                                  unsigned flags)
{
    struct ibv_sge local = rdma->local;
    struct ibv_send_wr *refused,
        request = {.sg_list = &local, .num_sge = 1, .opcode = rdma->opcode};
    ourib_send_queue_take_slot(queue, &request.wr_id, &request.send_flags, flags);
    if (rdma->opcode == IBV_WR_RDMA_READ || rdma->opcode == IBV_WR_RDMA_WRITE) {
        request.wr.rdma.remote_addr = rdma->remote;
        request.wr.rdma.rkey = rdma->remote_key;
    } else {
        request.wr.atomic.remote_addr = rdma->remote;
        request.wr.atomic.rkey = rdma->remote_key;
        request.wr.atomic.compare_add = rdma->compare_add;
        request.wr.atomic.swap = rdma->swap;
    }
    return ibv_post_send(queue->qp, &request, &refused);
}
