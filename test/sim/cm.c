/* RDMACM's channels, identifiers and events. */
#include "cm.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct channel {
    struct rdma_event_channel cm;
    uint32_t object;
};

/* In the arena its pointers are void; rdma_get_cm_event makes a copy in which they hold. */
struct event {
    struct sim_event link;
    uint32_t id;
    struct rdma_cm_event cm;
    uint8_t data[UINT8_MAX];
};

/* librdmacm opens each device once, and keeps it open. */
static struct ibv_pd *default_pd(struct sim_card *card, struct sim_process *process)
{
    {
        SIM_LOCKED;
        if (process->cm_pd[card->index])
            return process->cm_pd[card->index];
    }
    struct ibv_pd *pd = sim_open_internal(card, process), *first;
    sim_order_release();
    {
        SIM_LOCKED;
        if (!process->cm_pd[card->index])
            process->cm_pd[card->index] = pd;
        first = process->cm_pd[card->index];
    }
    if (pd && pd != first)
        sim_close_internal(pd);
    return first;
}

static struct ibv_context *default_context(struct sim_card *card, struct sim_process *process)
{
    const struct ibv_pd *pd = default_pd(card, process);
    sim_order_acquire();
    return pd ? pd->context : NULL;
}

void sim_cm_close_devices(struct sim_process *process)
{
    for (unsigned i = 0; i < SIM_MAX_CARDS; i++)
        if (process->cm_pd[i])
            sim_close_internal(process->cm_pd[i]);
}

struct ibv_context **rdma_get_devices(int *num_devices)
{
    struct ibv_context **list = sim_new((SIM_MAX_CARDS + 1) * sizeof(void *));
    struct sim_card *cards[SIM_MAX_CARDS];
    struct sim_process *process;
    int listed = 0, count = 0, error;
    {
        SIM_LOCKED;
        const struct sim_host *host = sim_current_host();
        process = sim_current_process();
        error = sim_call(__func__, NULL);
        for (unsigned i = 0; !error && i < host->card_count; i++)
            if (sim_card_listed(sim_at(host->cards[i])))
                cards[listed++] = sim_at(host->cards[i]);
    }
    for (int i = 0; i < listed; i++)
        count += (list[count] = default_context(cards[i], process)) != NULL;
    if (num_devices)
        *num_devices = count;
    return sim_created((void *)list, error ? error : count ? 0 : ENODEV);
}

void rdma_free_devices(struct ibv_context **list)
{
    free((void *)list);
}

static int create_channel(struct channel *handle)
{
    SIM_LOCKED;
    const struct sim_host *host = sim_current_host();
    int error = sim_call("rdma_create_event_channel", NULL);
    bool any_card = false;
    for (unsigned i = 0; i < host->card_count; i++)
        any_card |= sim_card_listed(sim_at(host->cards[i]));
    if (error || !any_card || host->dev == SIM_NODE_DENIED)
        return error ? error : any_card ? EACCES : ENODEV;
    struct sim_cm_channel *channel =
        sim_object_create(SIM_CM_CHANNEL, sizeof *channel, NULL, handle);
    error = sim_events_open(&channel->events, channel->object.process);
    *handle = (struct channel){{channel->events.fd}, sim_ref(channel)};
    if (error)
        sim_object_destroy(&channel->object);
    return error;
}

struct rdma_event_channel *rdma_create_event_channel(void)
{
    struct channel *handle = sim_new(sizeof *handle);
    return sim_created(handle, create_channel(handle));
}

static struct sim_events *events_of(uint32_t channel)
{
    return &((struct sim_cm_channel *)sim_at(channel))->events;
}

static void release_channel(struct sim_object *object)
{
    sim_events_close(events_of(sim_ref(object)));
}

static bool keeps_channels(void)
{
    SIM_LOCKED;
    return sim_fabric->knobs.keep_channels;
}

void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
    if (!keeps_channels())
        sim_destroy_verb(__func__, ((struct channel *)channel)->object, release_channel);
}

static int create_id(struct sim_cm_handle *handle)
{
    SIM_LOCKED;
    if (!handle->id.channel || handle->id.ps != RDMA_PS_TCP)
        return sim_refuse(NULL, ENOSYS, "only RDMA_PS_TCP with an event channel is simulated");
    struct sim_object *channel = sim_at(((struct channel *)handle->id.channel)->object);
    int error = sim_call("rdma_create_id", channel);
    if (error)
        return error;
    struct sim_cm_id *id = sim_object_create(SIM_CM_ID, sizeof *id, channel, handle);
    id->channel = sim_ref(channel);
    channel->users++;
    handle->object = sim_ref(id);
    return 0;
}

int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context,
                   enum rdma_port_space ps)
{
    struct sim_cm_handle *handle = sim_new(sizeof *handle);
    handle->id = (struct rdma_cm_id){
        .channel = channel, .context = context, .ps = ps, .qp_type = IBV_QPT_RC};
    handle = sim_created(handle, create_id(handle));
    if (handle)
        *id = &handle->id;
    return handle ? 0 : -1;
}

static struct sim_cm_id *first_pending_request(const struct sim_cm_id *listener)
{
    SIM_EACH (struct event, event, events_of(listener->channel)->queue)
        if (event->cm.event == RDMA_CM_EVENT_CONNECT_REQUEST &&
            event->link.object == sim_ref(listener))
            return sim_at(event->id);
    return NULL;
}

static bool is_about(const struct sim_event *event, const struct sim_object *id)
{
    return ((const struct event *)event)->id == sim_ref(id);
}

/* Requests that were never handed out go with their listener. */
static void release_id(struct sim_object *object)
{
    struct sim_cm_id *id = (struct sim_cm_id *)object;
    for (struct sim_cm_id *child; (child = first_pending_request(id));) {
        release_id(&child->object);
        sim_object_destroy(&child->object);
    }
    sim_cm_hang_up(object);
    sim_events_purge(events_of(id->channel), object, is_about);
    sim_use(id->channel, -1);
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
    return sim_result(sim_destroy_verb(__func__, sim_ref(sim_cm_id_of(id)), release_id));
}

void sim_cm_notify(struct sim_cm_id *id, enum rdma_cm_event_type type, int status,
                   const struct sim_cm_offer *offer, uint8_t padded)
{
    if (type == RDMA_CM_EVENT_DISCONNECTED && sim_fabric->knobs.lose_disconnect)
        return;
    struct event *event = sim_alloc(sizeof *event);
    /* A request counts against its listener until it is acknowledged. */
    event->link.object = type == RDMA_CM_EVENT_CONNECT_REQUEST ? id->listener : sim_ref(id);
    event->id = sim_ref(id);
    event->cm.event = type;
    event->cm.status = status;
    if (offer) {
        memcpy(event->data, offer->data, offer->length);
        event->cm.param.conn = (struct rdma_conn_param){
            .private_data_len = sim_is_iwarp(&id->object) ? offer->length : padded,
            .responder_resources = offer->initiator_depth,
            .initiator_depth = offer->responder_resources,
            .retry_count = offer->retry_count,
            .rnr_retry_count = offer->rnr_retry_count,
            .srq = offer->srq,
            .qp_num = sim_is_iwarp(&id->object) ? 0 : offer->qp_number};
    }
    sim_events_push(events_of(id->channel), &event->link);
}

/* Brings the caller's structure up to date with the identifier. */
void sim_cm_show_addresses(struct sim_cm_handle *handle, bool routed)
{
    struct sim_cm_id *id = sim_at(handle->object);
    struct sim_cm_id seen;
    {
        SIM_LOCKED;
        seen = *id;
    }
    struct rdma_addr *addr = &handle->id.route.addr;
    const struct sim_port *port = sim_at(seen.port), *remote = sim_at(seen.remote_rail);
    sim_ip_to_socket(&seen.local, seen.local_port, &addr->src_storage);
    if (seen.remote_port || remote)
        sim_ip_to_socket(&seen.remote, seen.remote_port, &addr->dst_storage);
    if (!port)
        return;
    struct sim_card *card = sim_port_card(port);
    handle->id.verbs = default_context(card, sim_owner(&seen.object));
    handle->id.port_num = (uint8_t)port->number;
    addr->addr.ibaddr.pkey = htobe16(port->pkey[0]);
    memcpy(&addr->addr.ibaddr.sgid, card->link == SIM_ROCE ? (void *)&seen.local : port->gid, 16);
    if (!remote)
        return;
    memcpy(&addr->addr.ibaddr.dgid, card->link == SIM_ROCE ? (void *)&seen.remote : remote->gid,
           16);
    if (!routed || card->link == SIM_IWARP)
        return;
    handle->path = (struct ibv_sa_path_rec){.dgid = addr->addr.ibaddr.dgid,
                                            .sgid = addr->addr.ibaddr.sgid,
                                            .dlid = htobe16((uint16_t)remote->lid),
                                            .slid = htobe16((uint16_t)port->lid),
                                            .reversible = 1,
                                            .pkey = addr->addr.ibaddr.pkey,
                                            .mtu = (uint8_t)seen.mtu};
    handle->id.route.path_rec = &handle->path;
    handle->id.route.num_paths = 1;
}

struct delivery {
    struct event *event;
    struct sim_cm_handle *spare; /* for the identifier of a connection request */
};

static void take_event(const void *queued, void *out)
{
    struct delivery *delivery = out;
    struct event *event = delivery->event;
    *event = *(const struct event *)queued;
    struct sim_cm_id *id = sim_at(event->id);
    if (event->cm.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
        struct rdma_cm_id *listener = ((struct sim_object *)sim_at(id->listener))->handle;
        delivery->spare->id = (struct rdma_cm_id){.channel = listener->channel,
                                                  .context = listener->context,
                                                  .ps = listener->ps,
                                                  .qp_type = IBV_QPT_RC};
        delivery->spare->object = event->id;
        id->object.handle = delivery->spare;
        id->listener = 0;
        event->cm.listen_id = listener;
        delivery->spare = NULL;
    }
    event->cm.id = id->object.handle;
    if (event->cm.param.conn.private_data_len)
        event->cm.param.conn.private_data = event->data;
    struct ibv_qp *qp = event->cm.id->qp;
    if (qp && event->cm.event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
        event->cm.status = -sim_cm_complete(id, qp);
        event->cm.event =
            event->cm.status ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_ESTABLISHED;
    } else if (qp && event->cm.event == RDMA_CM_EVENT_REJECTED) {
        sim_qp_fail(sim_at(qp->handle));
    }
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
    struct sim_events *events = events_of(((struct channel *)channel)->object);
    if (sim_events_wait(events))
        return -1;
    struct delivery delivery = {sim_new(sizeof *delivery.event), sim_new(sizeof *delivery.spare)};
    bool taken = sim_events_take(events, take_event, &delivery);
    free(delivery.spare);
    if (!taken) { /* another thread was faster */
        free(delivery.event);
        return rdma_get_cm_event(channel, event);
    }
    *event = &delivery.event->cm;
    enum rdma_cm_event_type type = (*event)->event;
    if (type == RDMA_CM_EVENT_ADDR_RESOLVED || type == RDMA_CM_EVENT_ROUTE_RESOLVED ||
        type == RDMA_CM_EVENT_CONNECT_REQUEST)
        sim_cm_show_addresses((struct sim_cm_handle *)(*event)->id,
                              type != RDMA_CM_EVENT_ADDR_RESOLVED);
    return 0;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
    struct event *whole = (struct event *)((char *)event - offsetof(struct event, cm));
    sim_object_ack(sim_at(whole->link.object), 1);
    free(whole);
    return 0;
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct sim_cm_id *owner = sim_cm_id_of(id);
    int error;
    {
        SIM_LOCKED;
        error = sim_call(__func__, &owner->object);
        if (!error && (id->qp || !id->verbs || (pd && pd->context != id->verbs)))
            error = sim_violation(&owner->object, EINVAL, "rdma_create_qp: not on id->verbs");
    }
    if (error)
        return sim_result(error);
    id->pd = pd ? pd : default_pd(sim_card_of(&owner->object), sim_owner(&owner->object));
    id->qp = ibv_create_qp(id->pd, qp_init_attr);
    if (!id->qp)
        return -1;
    SIM_LOCKED;
    return sim_result(sim_cm_move_qp(owner, id->qp, IBV_QPS_INIT));
}

void rdma_destroy_qp(struct rdma_cm_id *id)
{
    ibv_destroy_qp(id->qp);
    id->qp = NULL;
}
