#include "device/limits.h"

#include <errno.h>
#include <string.h>

#include "device/names.h"

enum {
    /* Covers ob1's shortest path. More would make every slot of every send queue larger. */
    INLINE_WANTED = 256,
    INLINE_SMALLEST = 32,
};

uint32_t ourib_limits_megabits(unsigned speed, unsigned width)
{
    /* Both codes are single bits. The speeds are one lane's, SDR to XDR, without line coding. */
    static const uint32_t lane_megabits[] = {2000,  4000,  8000,   10000, 13600,
                                             25000, 50000, 100000, 200000};
    static const uint32_t lane_counts[] = {1, 4, 8, 12, 2};
    uint32_t megabits = 10000, lanes = 1;

    for (unsigned bit = 0; bit < OURIB_COUNT(lane_megabits); bit++) {
        if (speed == 1U << bit)
            megabits = lane_megabits[bit];
        if (width == 1U << bit && bit < OURIB_COUNT(lane_counts))
            lanes = lane_counts[bit];
    }
    return megabits * lanes;
}

void ourib_limits_resolve(struct ourib_port *port, const struct ourib_ini_table *table,
                          const struct ourib_log *log)
{
    static const enum ourib_link_layer links[] = {[OURIB_FABRIC_INFINIBAND] = OURIB_LINK_INFINIBAND,
                                                  [OURIB_FABRIC_ROCE] = OURIB_LINK_ROCE,
                                                  [OURIB_FABRIC_IWARP] = OURIB_LINK_IWARP};
    const struct ibv_device_attr *device = &port->device->attr;
    const struct ibv_port_attr *attr = &port->state.attr;
    const bool iwarp = port->fabric == OURIB_FABRIC_IWARP;
    const bool mtu_known = attr->active_mtu >= IBV_MTU_256 && attr->active_mtu <= IBV_MTU_4096;
    const struct ourib_settings_limits limits = {
        .mtu = (int)ourib_mtu_bytes(mtu_known ? attr->active_mtu : IBV_MTU_1024),
        .max_inline_data = OURIB_AUTO,
        .max_read_depth = OURIB_MIN(device->max_qp_rd_atom, UINT8_MAX),
        /* An empty shared queue ends an iWARP connection: there is no RNR retry. */
        .srq = device->max_srq > 0 && !iwarp,
        .ud = !iwarp,
        .atomics = device->atomic_cap != IBV_ATOMIC_NONE,
    };
    const struct ourib_settings_query query = {
        .name = port->name,
        .vendor_id = device->vendor_id,
        .part_id = device->vendor_part_id,
        .firmware = device->fw_ver,
        .link = links[port->fabric],
        .limits = &limits,
    };

    ourib_settings_resolve(table, port->config, &query, log, &port->settings);
    port->megabits = ourib_limits_megabits(attr->active_speed, attr->active_width);
}

static void check_destroyed(const struct ourib_port *port, const struct ourib_log *log,
                            const char *call, int error)
{
    if (error != 0)
        OURIB_LOG(log, OURIB_LOG_DEVICE, "%s: %s failed: %s", port->name, call, strerror(error));
}

/* No query gives the inline size. Returns the size granted, or -1 with errno set. */
static int try_inline(const struct ourib_port *port, struct ibv_cq *cq, const struct ourib_log *log)
{
    const int setting = port->settings.max_inline_data.value;
    uint32_t size = setting == OURIB_AUTO ? INLINE_WANTED : (uint32_t)setting;

    for (;;) {
        struct ibv_qp_init_attr attr = {
            .send_cq = cq,
            .recv_cq = cq,
            .qp_type = IBV_QPT_RC,
            .cap = {.max_send_wr = 1,
                    .max_recv_wr = 1,
                    .max_send_sge = 1,
                    .max_recv_sge = 1,
                    .max_inline_data = size},
        };
        struct ibv_qp *qp = ibv_create_qp(port->device->pd, &attr);
        if (qp != NULL) {
            check_destroyed(port, log, "ibv_destroy_qp", ibv_destroy_qp(qp));
            return (int)OURIB_MIN(attr.cap.max_inline_data, OURIB_MAX(size, 2 * INLINE_WANTED));
        }
        if (size == 0)
            return -1;
        size = size > INLINE_SMALLEST ? size * 3 / 4 / 16 * 16 : 0;
    }
}

/* A device can advertise shared receive queues and still refuse to create one. */
static void try_srq(struct ourib_port *port, const struct ourib_log *log)
{
    struct ibv_srq_init_attr attr = {.attr = {.max_wr = 1, .max_sge = 1}};
    struct ibv_srq *srq = ibv_create_srq(port->device->pd, &attr);

    if (srq != NULL) {
        check_destroyed(port, log, "ibv_destroy_srq", ibv_destroy_srq(srq));
        return;
    }
    OURIB_LOG(log, OURIB_LOG_DEVICE,
              "%s: ibv_create_srq failed (%s), so each peer gets its own queue", port->name,
              strerror(errno));
    ourib_setting_lower(&port->settings.use_srq, 0, port->name, "use_srq", log);
    struct ourib_queues *queues = &port->settings.receive_queues.value;
    if (queues->kind == OURIB_QUEUE_SHARED)
        *queues = (struct ourib_queues){OURIB_QUEUE_PER_PEER, queues->buffer_size, 0};
}

static void put_in_force(struct ourib_port *port)
{
    const struct ourib_settings *settings = &port->settings;
    const uint32_t max_message = port->state.attr.max_msg_sz;
    const int depth = settings->max_read_depth.value;

    port->mtu = ourib_mtu_from_bytes((unsigned)settings->mtu.value);
    /* Some drivers leave the limit at 0; none takes less than a gibibyte. */
    port->max_message = max_message != 0 ? max_message : UINT32_C(1) << 30;
    port->max_inline = (uint32_t)settings->max_inline_data.value;
    port->initiator_depth = (uint8_t)OURIB_MIN(depth, port->device->attr.max_qp_init_rd_atom);
    port->responder_depth = (uint8_t)depth;
    port->use_srq =
        settings->use_srq.value && settings->receive_queues.value.kind != OURIB_QUEUE_PER_PEER;
    port->use_ring = settings->use_eager_rdma.value;
    port->in_order_placement = settings->in_order_placement.value == 1;
    port->nic_atomics = settings->use_nic_atomics.value;
}

const char *ourib_limits_try(struct ourib_port *port, const struct ourib_log *log)
{
    struct ibv_cq *cq = ibv_create_cq(port->device->context, 2, NULL, NULL, 0);
    if (cq == NULL)
        return "ibv_create_cq";
    const int granted = try_inline(port, cq, log);
    const int error = errno;
    check_destroyed(port, log, "ibv_destroy_cq", ibv_destroy_cq(cq));
    if (granted < 0) {
        errno = error;
        return "ibv_create_qp for a reliable connection (RC)";
    }
    ourib_setting_lower(&port->settings.max_inline_data, granted, port->name, "max_inline_data",
                        log);
    if (port->settings.use_srq.value)
        try_srq(port, log);
    put_in_force(port);
    return NULL;
}
