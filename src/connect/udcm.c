/* The handshake over UD datagrams. Each one says where it came from and where it went, so the
 * receiver needs neither the sender's address nor the GRH. */
#include <string.h>

#include "connect/internal.h"
#include "connect/qp.h"

enum { HOP_LIMIT = 64 };

#define REVIVAL_PAUSE (100 * OURIB_MILLISECOND)

static enum ourib_status aim(struct ourib_connector *connector, const struct ourib_station *station,
                             const struct ourib_way *way, struct ibv_ah_attr *target)
{
    const struct ourib_config *config = connector->config;
    const struct ourib_port *port = station->port;
    *target = (struct ibv_ah_attr){
        .dlid = way->remote_lid, .sl = (uint8_t)config->ib_service_level, .port_num = port->number};
    if (!station->up)
        return ourib_why_set(&connector->why, OURIB_ERR_UNREACHABLE, "%s is down", port->name);
    if (port->fabric == OURIB_FABRIC_INFINIBAND) {
        const unsigned path_mask = (1U << station->state.attr.lmc) - 1;
        if ((way->local_lid & ~path_mask) != station->state.attr.lid)
            return ourib_why_set(&connector->why, OURIB_ERR_UNREACHABLE, "%s no longer has LID %u",
                                 port->name, way->local_lid);
        target->src_path_bits = (uint8_t)(way->local_lid & path_mask);
        if (!way->gid_kind)
            return OURIB_OK;
    }
    const struct ourib_gid *source = ourib_station_gid(station, way->local, way->gid_kind);
    if (!source)
        return ourib_why_set(&connector->why, OURIB_ERR_UNREACHABLE, "%s has lost its address %s",
                             port->name, ourib_ip_describe(way->local).text);
    target->is_global = 1;
    target->grh.sgid_index = (uint8_t)source->index;
    target->grh.hop_limit = HOP_LIMIT;
    if (config->traffic_class != OURIB_AUTO)
        target->grh.traffic_class = (uint8_t)config->traffic_class;
    memcpy(target->grh.dgid.raw, way->remote, sizeof way->remote);
    return OURIB_OK;
}

static enum ourib_status check(struct ourib_connector *connector, const struct ourib_entry *entry)
{
    struct ibv_ah_attr target;
    return aim(connector, ourib_station_of(connector, entry), &entry->way, &target);
}

bool ourib_udcm_resting(const struct ourib_connector *connector,
                        const struct ourib_station *station)
{
    return ourib_connector_now(connector) < station->resting_until;
}

static enum ourib_status post(struct ourib_connector *connector, struct ourib_station *station,
                              const struct ourib_message *message, struct ourib_envelope envelope)
{
    struct ibv_ah_attr target;
    enum ourib_status status = aim(connector, station, &envelope.way, &target);
    if (status != OURIB_OK)
        return status;
    const uint32_t listener = envelope.way.listener;
    envelope.way.listener = station->mailbox.qp->qp_num;
    envelope.source_token = connector->address->token;
    uint8_t bytes[OURIB_MESSAGE_SIZE];
    const size_t size = ourib_message_encode(message, &envelope, bytes);

    const uint64_t start = ourib_connector_now(connector);
    status = ourib_mailbox_send(&station->mailbox, &target, listener, bytes, size, &connector->why);
    if (status == OURIB_ERR_UNREACHABLE) {
        const uint64_t end = ourib_connector_now(connector);
        station->resting_until = end + 2 * (end - start);
    }
    return status == OURIB_AGAIN ? OURIB_OK : status;
}

static enum ourib_status send_signal(struct ourib_connector *connector, struct ourib_entry *entry,
                                     enum ourib_signal signal)
{
    const struct ourib_message message = ourib_post_compose(connector, entry, signal);
    const struct ourib_envelope envelope = {
        .qp_number = entry->end.qp->qp_num, .psn = entry->psn, .way = entry->way};
    const enum ourib_status status =
        post(connector, ourib_station_of(connector, entry), &message, envelope);
    /* The connection stands without READY: the peer asks for it again. */
    return signal == OURIB_SIGNAL_READY ? OURIB_OK : status;
}

static enum ourib_status join(struct ourib_connector *connector, struct ourib_entry *entry,
                              const struct ourib_arrival *arrival)
{
    struct ourib_qp_step receive = {
        .attr = {.dest_qp_num = arrival->envelope.qp_number, .rq_psn = arrival->envelope.psn}};
    struct ourib_qp_step send = {.attr.sq_psn = entry->psn};
    const enum ourib_status status =
        aim(connector, arrival->station, &entry->way, &receive.attr.ah_attr);
    if (status != OURIB_OK)
        return status;
    return ourib_qp_join(entry->end.qp, &receive, &send, entry->limits, connector->config,
                         &connector->why);
}

static void refuse(struct ourib_connector *connector, const struct ourib_arrival *arrival,
                   const struct ourib_message *refusal)
{
    const struct ourib_envelope envelope = {.way = arrival->envelope.way};
    const struct ourib_why cause = connector->why;
    if (post(connector, arrival->station, refusal, envelope) != OURIB_OK)
        OURIB_LOG(connector->log, OURIB_LOG_CONNECT, "a refusal was not sent: %s",
                  connector->why.text);
    connector->why = cause;
}

const struct ourib_manager ourib_udcm = {"udcm", "UDCM", check, send_signal, join, refuse};

uint64_t ourib_udcm_revive(struct ourib_connector *connector, struct ourib_station *station)
{
    if (!station->mailbox.broken || !station->up)
        return OURIB_NEVER;
    const uint64_t now = ourib_connector_now(connector);
    if (now >= station->revive_at) {
        station->revive_at = now + REVIVAL_PAUSE;
        const enum ourib_status status =
            ourib_mailbox_revive(&station->mailbox, station->state.pkey_index, &connector->why);
        OURIB_LOG(connector->log, OURIB_LOG_CONNECT, "UDCM's queue pair on %s had failed; %s",
                  station->port->name, status == OURIB_OK ? "it works again" : connector->why.text);
    }
    return station->mailbox.broken ? station->revive_at : OURIB_NEVER;
}

uint64_t ourib_udcm_run(struct ourib_connector *connector, struct ourib_station *station)
{
    if (!station->mailbox.qp)
        return OURIB_NEVER;
    ourib_mailbox_rearm(&station->mailbox);
    for (unsigned i = 0; i < OURIB_BATCH; i++) {
        uint8_t bytes[OURIB_MESSAGE_SIZE];
        size_t size;
        if (!ourib_mailbox_receive(&station->mailbox, bytes, &size))
            return OURIB_NEVER;
        struct ourib_arrival arrival = {.station = station, .envelope.way.manager = OURIB_CPC_UDCM};
        ourib_post_deliver(connector, &arrival, bytes, size);
    }
    /* No event will announce the completions that are left. */
    return 0;
}
