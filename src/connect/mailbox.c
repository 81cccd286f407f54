#include "connect/mailbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "connect/qp.h"

enum {
    GRH_SIZE = sizeof(struct ibv_grh),
    SLOT_SIZE = GRH_SIZE + OURIB_MESSAGE_SIZE,
    RECEIVES_PER_SEND = 3,
    FRUGAL_SENDS = 8,
};

static struct ibv_sge slot_at(const struct ourib_mailbox *mailbox, uint64_t index, size_t size)
{
    return (struct ibv_sge){.addr = (uintptr_t)(mailbox->slots + index * SLOT_SIZE),
                            .length = (uint32_t)size,
                            .lkey = mailbox->region->lkey};
}

static int post_receive(struct ourib_mailbox *mailbox, uint64_t index)
{
    struct ibv_sge slot = slot_at(mailbox, index, SLOT_SIZE);
    struct ibv_recv_wr request = {.wr_id = index, .sg_list = &slot, .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(mailbox->qp, &request, &refused);
}

/* A handle that cannot be destroyed goes with the device context; the datagram is unaffected. */
static void forget_send(struct ourib_mailbox *mailbox, uint64_t index)
{
    if (mailbox->handles[index])
        (void)ibv_destroy_ah(mailbox->handles[index]);
    mailbox->handles[index] = NULL;
}

static void forget_sends(struct ourib_mailbox *mailbox)
{
    for (unsigned i = 0; i < mailbox->send_count; i++)
        forget_send(mailbox, i);
}

/* From RESET to RTS. */
static enum ourib_status start(struct ourib_mailbox *mailbox, uint16_t pkey_index,
                               struct ourib_why *why)
{
    struct ourib_qp_step steps[] = {
        {{.qp_state = IBV_QPS_INIT,
          .pkey_index = pkey_index,
          .port_num = mailbox->port->number,
          .qkey = OURIB_MAILBOX_QKEY},
         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
        {{.qp_state = IBV_QPS_RTR}, IBV_QP_STATE},
        {{.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN},
    };
    for (size_t i = 0; i < OURIB_COUNT(steps); i++) {
        const enum ourib_status status = ourib_qp_move(mailbox->qp, &steps[i], why);
        if (status != OURIB_OK)
            return status;
    }
    int error = ibv_req_notify_cq(mailbox->cq, 0);
    if (error)
        return ourib_why_call(why, "ibv_req_notify_cq", error);
    for (unsigned i = 0; i < mailbox->receive_count && !error; i++)
        error = post_receive(mailbox, mailbox->send_count + i);
    if (error)
        return ourib_why_call(why, "ibv_post_recv on a UD queue pair", error);
    mailbox->broken = false;
    return OURIB_OK;
}

static enum ourib_status create_queues(struct ourib_mailbox *mailbox, struct ourib_why *why)
{
    const struct ourib_device *device = mailbox->port->device;
    mailbox->channel = ibv_create_comp_channel(device->context);
    if (!mailbox->channel)
        return ourib_why_call(why, "ibv_create_comp_channel", errno);
    mailbox->cq =
        ibv_create_cq(device->context, (int)(mailbox->send_count + mailbox->receive_count), NULL,
                      mailbox->channel, 0);
    if (!mailbox->cq)
        return ourib_why_call(why, "ibv_create_cq", errno);
    struct ibv_qp_init_attr attr = {
        .send_cq = mailbox->cq,
        .recv_cq = mailbox->cq,
        .cap = {.max_send_wr = mailbox->send_count,
                .max_recv_wr = mailbox->receive_count,
                .max_send_sge = 1,
                .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1,
    };
    mailbox->qp = ibv_create_qp(device->pd, &attr);
    if (mailbox->qp)
        return OURIB_OK;
    const int error = errno;
    const bool lacking = error == EOPNOTSUPP || error == ENOSYS || error == EINVAL;
    return ourib_why_set(why, lacking ? OURIB_ERR_NO_DEVICE : OURIB_ERR_DEVICE,
                         "creating a UD queue pair failed: %s", strerror(error));
}

static enum ourib_status create_slots(struct ourib_mailbox *mailbox, struct ourib_why *why)
{
    /* Whole pages, so that fork protection takes no neighbour from a child. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t size =
        OURIB_ROUND_UP((size_t)(mailbox->send_count + mailbox->receive_count) * SLOT_SIZE, page);
    mailbox->slots = aligned_alloc(page, size);
    if (!mailbox->slots)
        return ourib_why_set(why, OURIB_ERR_NO_MEMORY, "there is no memory for datagrams");
    memset(mailbox->slots, 0, size);
    mailbox->region =
        ibv_reg_mr(mailbox->port->device->pd, mailbox->slots, size, IBV_ACCESS_LOCAL_WRITE);
    return mailbox->region ? OURIB_OK : ourib_why_call(why, "ibv_reg_mr for datagrams", errno);
}

enum ourib_status ourib_mailbox_open(struct ourib_mailbox *mailbox, const struct ourib_port *port,
                                     bool frugal, struct ourib_why *why)
{
    const unsigned sends = frugal ? FRUGAL_SENDS : OURIB_MAILBOX_SENDS;
    *mailbox = (struct ourib_mailbox){
        .port = port, .send_count = sends, .receive_count = RECEIVES_PER_SEND * sends};
    enum ourib_status status = create_queues(mailbox, why);
    if (status == OURIB_OK)
        status = create_slots(mailbox, why);
    if (status == OURIB_OK)
        status = start(mailbox, port->state.pkey_index, why);
    return status;
}

void ourib_mailbox_close(struct ourib_mailbox *mailbox, const struct ourib_log *log)
{
    bool failed = mailbox->qp && ibv_destroy_qp(mailbox->qp) != 0;
    forget_sends(mailbox);
    failed |= mailbox->cq && ibv_destroy_cq(mailbox->cq) != 0;
    failed |= mailbox->channel && ibv_destroy_comp_channel(mailbox->channel) != 0;
    failed |= mailbox->region && ibv_dereg_mr(mailbox->region) != 0;
    if (failed)
        OURIB_LOG(log, OURIB_LOG_CONNECT, "%s did not release all of UDCM's resources",
                  mailbox->port->name);
    free(mailbox->slots);
    *mailbox = (struct ourib_mailbox){0};
}

enum ourib_status ourib_mailbox_revive(struct ourib_mailbox *mailbox, uint16_t pkey_index,
                                       struct ourib_why *why)
{
    struct ourib_qp_step reset = {{.qp_state = IBV_QPS_RESET}, IBV_QP_STATE};
    const enum ourib_status status = ourib_qp_move(mailbox->qp, &reset, why);
    if (status != OURIB_OK)
        return status;
    /* Nothing completes in RESET, so after this no completion names a slot's earlier use. */
    struct ibv_wc completion;
    while (ibv_poll_cq(mailbox->cq, 1, &completion) > 0)
        continue;
    forget_sends(mailbox);
    return start(mailbox, pkey_index, why);
}

enum ourib_status ourib_mailbox_send(struct ourib_mailbox *mailbox, struct ibv_ah_attr *target,
                                     uint32_t qp_number, const uint8_t *bytes, size_t size,
                                     struct ourib_why *why)
{
    unsigned index = 0;
    while (index < mailbox->send_count && mailbox->handles[index])
        index++;
    if (mailbox->broken || index == mailbox->send_count)
        return OURIB_AGAIN;
    mailbox->handles[index] = ibv_create_ah(mailbox->port->device->pd, target);
    if (!mailbox->handles[index]) {
        const int error = errno;
        if (error != ETIMEDOUT && error != ENETUNREACH && error != EHOSTUNREACH)
            return ourib_why_call(why, "ibv_create_ah", error);
        return ourib_why_set(why, OURIB_ERR_UNREACHABLE, "%s cannot be resolved from %s: %s",
                             ourib_ip_describe(target->grh.dgid.raw).text, mailbox->port->name,
                             strerror(error));
    }
    memcpy(mailbox->slots + (size_t)index * SLOT_SIZE, bytes, size);
    struct ibv_sge slot = slot_at(mailbox, index, size);
    struct ibv_send_wr request = {
        .wr_id = index,
        .sg_list = &slot,
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .wr.ud = {mailbox->handles[index], qp_number, OURIB_MAILBOX_QKEY},
    };
    struct ibv_send_wr *refused;
    const int error = ibv_post_send(mailbox->qp, &request, &refused);
    if (!error)
        return OURIB_OK;
    mailbox->broken = true;
    return ourib_why_call(why, "ibv_post_send on a UD queue pair", error);
}

void ourib_mailbox_rearm(struct ourib_mailbox *mailbox)
{
    struct ibv_cq *cq;
    void *context;
    if (ibv_get_cq_event(mailbox->channel, &cq, &context) != 0)
        return;
    ibv_ack_cq_events(cq, 1);
    if (ibv_req_notify_cq(cq, 0) != 0)
        mailbox->broken = true;
}

bool ourib_mailbox_receive(struct ourib_mailbox *mailbox, uint8_t bytes[OURIB_MESSAGE_SIZE],
                           size_t *size)
{
    while (!mailbox->broken) {
        struct ibv_wc completion;
        const int count = ibv_poll_cq(mailbox->cq, 1, &completion);
        if (count == 0)
            break;
        if (count < 0 || completion.status != IBV_WC_SUCCESS) {
            mailbox->broken = true;
        } else if (completion.wr_id < mailbox->send_count) {
            forget_send(mailbox, completion.wr_id);
        } else {
            const uint32_t length = OURIB_MIN(completion.byte_len, SLOT_SIZE);
            *size = length > GRH_SIZE ? length - GRH_SIZE : 0;
            memcpy(bytes, mailbox->slots + completion.wr_id * SLOT_SIZE + GRH_SIZE, *size);
            mailbox->broken = post_receive(mailbox, completion.wr_id) != 0;
            return true;
        }
    }
    return false;
}
