/* Verbs on devices and contexts, and asynchronous events. */
#include "queue.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port

/* libmlx5 takes any device for one of its own until it has read far beyond `struct ibv_device`. */
struct device {
    struct ibv_device device;
    char padding[1024];
    uint32_t card, process, changes;
};

struct context {
    struct verbs_context verbs;
    uint32_t object; /* must follow `verbs`: see sim_context_of */
};

struct async_event {
    struct sim_event event;
    struct ibv_async_event body;
};

bool sim_card_listed(const struct sim_card *card)
{
    return sim_card_node(card) != SIM_NODE_MISSING && card->provider != SIM_PROVIDER_MISSING;
}

/* As in libibverbs, a device outlives the lists that it is on. */
static struct ibv_device *device_of(struct sim_card *card, struct sim_process *process)
{
    struct sim_host *host = sim_at(card->host);
    struct device *out = sim_at(process->devices[card->index]);
    if (out && (sim_fabric->shared || out->changes == host->changes))
        return &out->device;
    out = sim_alloc(sizeof *out);
    process->devices[card->index] = sim_ref(out);
    struct ibv_device *device = &out->device;
    char root[SIM_PATH];
    sim_host_files(host, root);
    out->changes = host->changes;
    out->card = sim_ref(card);
    out->process = sim_ref(process);
    device->node_type = card->link == SIM_IWARP ? IBV_NODE_RNIC : IBV_NODE_CA;
    device->transport_type = card->link == SIM_IWARP ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
    snprintf(device->name, sizeof device->name, "%s", card->name);
    snprintf(device->dev_name, sizeof device->dev_name, "uverbs%u", card->index);
    snprintf(device->dev_path, sizeof device->dev_path,
             "%.128s/sys/class/infiniband_verbs/uverbs%u", root, card->index);
    snprintf(device->ibdev_path, sizeof device->ibdev_path, "%.128s/sys/class/infiniband/%s", root,
             card->name);
    return device;
}

static int list_devices(struct ibv_device **list, int *count)
{
    SIM_LOCKED;
    int error = sim_call("ibv_get_device_list", NULL);
    const struct sim_host *host = sim_current_host();
    bool any_driver = false;
    for (unsigned i = 0; !error && i < host->card_count; i++) {
        struct sim_card *card = sim_at(host->cards[i]);
        any_driver |= card->provider != SIM_NO_DRIVER;
        if (sim_card_listed(card))
            list[(*count)++] = device_of(card, sim_current_process());
    }
    return error ? error : any_driver ? 0 : ENOSYS;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **list = sim_new((SIM_MAX_CARDS + 1) * sizeof(void *));
    int count = 0, error = list_devices(list, &count);
    if (num_devices)
        *num_devices = count;
    return sim_created((void *)list, error);
}

void ibv_free_device_list(struct ibv_device **list)
{
    free((void *)list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
    return device->name;
}

static const struct sim_card *card_of_device(const struct ibv_device *device)
{
    return sim_at(((const struct device *)device)->card);
}

__be64 ibv_get_device_guid(struct ibv_device *device)
{
    return htobe64(card_of_device(device)->guid);
}

int ibv_get_device_index(struct ibv_device *device)
{
    return (int)card_of_device(device)->index;
}

static void fill_device(const struct sim_card *card, struct ibv_device_attr *attr)
{
    *attr = (struct ibv_device_attr){
        .node_guid = htobe64(card->guid),
        .sys_image_guid = htobe64(card->guid),
        .max_mr_size = UINT64_MAX,
        .page_size_cap = 0xfffff000,
        .vendor_id = (uint32_t)card->vendor,
        .vendor_part_id = (uint32_t)card->part,
        .max_qp = (int)card->max_qp,
        .max_qp_wr = (int)card->max_qp_wr,
        .device_cap_flags = card->link == SIM_IWARP ? 0 : IBV_DEVICE_RC_RNR_NAK_GEN,
        .max_sge = (int)card->max_sge,
        .max_sge_rd = (int)SIM_MIN(card->max_sge, card->max_sge_rd),
        .max_cq = 65408,
        .max_cqe = (int)card->max_cqe,
        .max_mr = (int)card->max_mr,
        .max_pd = 32764,
        .max_qp_rd_atom = (int)card->rd_atom,
        .max_res_rd_atom = (int)(card->rd_atom * card->max_qp),
        .max_qp_init_rd_atom = (int)card->rd_atom,
        .atomic_cap = (enum ibv_atomic_cap)card->atomics,
        .max_ah = card->link == SIM_IWARP ? 0 : INT32_MAX,
        .max_srq = card->srq ? 65472 : 0,
        .max_srq_wr = card->srq ? (int)card->max_qp_wr - 1 : 0,
        .max_srq_sge = card->srq ? (int)card->max_sge : 0,
        .max_pkeys = SIM_MAX_PKEYS,
        .local_ca_ack_delay = 15,
        .phys_port_cnt = (uint8_t)card->ports,
    };
    snprintf(attr->fw_ver, sizeof attr->fw_ver, "%s", card->fw);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    SIM_LOCKED;
    int error = sim_call(__func__, sim_context_of(context));
    if (!error)
        fill_device(card_of_device(context->device), device_attr);
    return error;
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size)
{
    (void)input;
    SIM_LOCKED;
    const struct sim_card *card = card_of_device(context->device);
    int error = sim_call("ibv_query_device_ex", sim_context_of(context));
    if (error || !card->query_ex)
        return error ? error : EINVAL;
    struct ibv_device_attr_ex full = {.phys_port_cnt_ex = (uint32_t)card->ports};
    fill_device(card, &full.orig_attr);
    memcpy(memset(attr, 0, size), &full, SIM_MIN(size, sizeof full));
    return 0;
}

static int begin_port_query(const char *verb, struct ibv_context *context, uint32_t number,
                            const struct sim_port **port)
{
    int error = sim_call(verb, sim_context_of(context));
    *port = sim_card_port(card_of_device(context->device), number);
    return error ? error : *port ? 0 : EINVAL;
}

static uint32_t gid_table_length(const struct sim_port *port)
{
    uint64_t link = sim_port_card(port)->link;
    return link == SIM_ROCE ? SIM_MAX_GIDS : link == SIM_IWARP ? 1 : 8;
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr,
                      size_t size)
{
    SIM_LOCKED;
    const struct sim_port *port;
    int error = begin_port_query("ibv_query_port", context, number, &port);
    if (error)
        return error;
    const struct sim_card *card = sim_port_card(port);
    bool infiniband = card->link == SIM_INFINIBAND;
    bool managed = infiniband && sim_port_state(port) == IBV_PORT_ACTIVE;
    struct ibv_port_attr full = {
        .state = sim_port_state(port),
        .max_mtu = infiniband ? sim_port_mtu(port) : IBV_MTU_4096,
        .active_mtu = sim_port_mtu(port),
        .gid_tbl_len = (int)gid_table_length(port),
        .port_cap_flags = IBV_PORT_CM_SUP | (card->link == SIM_ROCE ? IBV_PORT_IP_BASED_GIDS : 0),
        .max_msg_sz = (uint32_t)card->max_msg,
        .pkey_tbl_len = infiniband ? SIM_MAX_PKEYS : card->link == SIM_ROCE,
        .lid = managed ? (uint16_t)port->lid : 0,
        .sm_lid = managed,
        .lmc = managed ? (uint8_t)port->lmc : 0,
        .max_vl_num = 4,
        .subnet_timeout = 18,
        .active_width = (uint8_t)port->width,
        .active_speed = (uint8_t)port->speed,
        .phys_state = sim_port_state(port) == IBV_PORT_DOWN ? 2 : 5,
        .link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
        .flags = port->grh || card->link == SIM_ROCE ? IBV_QPF_GRH_REQUIRED : 0,
    };
    memcpy(memset(attr, 0, size), &full, SIM_MIN(size, sizeof full));
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    return query_port(context, port_num, (struct ibv_port_attr *)port_attr,
                      offsetof(struct ibv_port_attr, port_cap_flags2));
}

static int fill_gid(const struct sim_port *port, uint32_t index, struct ibv_gid_entry *out)
{
    const struct sim_gid *entry = sim_port_gid(port, index);
    if (!entry)
        return index < gid_table_length(port) ? ENODATA : EINVAL;
    bool infiniband = sim_port_card(port)->link == SIM_INFINIBAND;
    *out = (struct ibv_gid_entry){entry->gid, index, port->number, entry->type,
                                  infiniband ? 0 : port->ifindex};
    return 0;
}

static int query_gid(const char *verb, struct ibv_context *context, uint32_t number, uint32_t index,
                     struct ibv_gid_entry *entry)
{
    SIM_LOCKED;
    const struct sim_port *port;
    int error = begin_port_query(verb, context, number, &port);
    return error ? error : fill_gid(port, index, entry);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    if (flags || entry_size < sizeof *entry)
        return EINVAL;
    return query_gid("ibv_query_gid_ex", context, port_num, gid_index, entry);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    SIM_LOCKED;
    const struct sim_card *card = card_of_device(context->device);
    int error = sim_call("ibv_query_gid_table", sim_context_of(context));
    if (error || flags || entry_size != sizeof *entries)
        return error ? -error : -EINVAL;
    size_t count = 0;
    for (uint32_t i = 0; i < card->ports * SIM_MAX_GIDS; i++) {
        struct ibv_gid_entry entry;
        if (fill_gid(sim_at(card->port[i / SIM_MAX_GIDS]), i % SIM_MAX_GIDS, &entry))
            continue;
        if (count == max_entries)
            return -EINVAL;
        entries[count++] = entry;
    }
    return (ssize_t)count;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port_num, int index, union ibv_gid *gid)
{
    struct ibv_gid_entry entry = {0};
    int error = query_gid(__func__, context, port_num, (uint32_t)index, &entry);
    *gid = entry.gid;
    return sim_result(error == ENODATA ? 0 : error);
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port_num, int index, __be16 *pkey)
{
    SIM_LOCKED;
    const struct sim_port *port;
    int error = begin_port_query(__func__, context, port_num, &port);
    if (error)
        return sim_result(error);
    uint64_t link = sim_port_card(port)->link;
    if (index < 0 || index >= (link == SIM_INFINIBAND ? SIM_MAX_PKEYS : link == SIM_ROCE))
        return sim_result(ENOENT);
    *pkey = htobe16(port->pkey[index]);
    return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, uint8_t port_num, __be16 pkey)
{
    __be16 found = 0;
    for (int index = 0; !ibv_query_pkey(context, port_num, index, &found); index++)
        if (found == pkey)
            return index;
    return -1;
}

static int open_context(struct context *handle, bool internal)
{
    SIM_LOCKED;
    const struct device *device = (const struct device *)handle->verbs.context.device;
    const struct sim_object parent = {.process = device->process, .card = device->card};
    int error = internal ? 0 : sim_call("ibv_open_device", &parent);
    enum sim_node node = sim_card_node(sim_card_of(&parent));
    if (error || node != SIM_NODE_OK)
        return error ? error : node == SIM_NODE_DENIED ? EACCES : ENOENT;
    struct ibv_context *verbs = &handle->verbs.context;
    struct sim_context *context = sim_object_create(SIM_CONTEXT, sizeof *context, &parent, verbs);
    handle->object = context->object.context = sim_ref(context);
    error = sim_events_open(&context->events, parent.process);
    if (error)
        sim_object_destroy(&context->object);
    else
        verbs->async_fd = context->events.fd;
    return error;
}

static struct ibv_context *open_device(struct ibv_device *device, bool internal)
{
    if (!sim_fabric->shared)
        sim_timers_start(); /* anew, after a fork */
    struct context *handle = sim_new(sizeof *handle);
    handle->verbs.query_port = query_port;
    handle->verbs.query_device_ex = query_device_ex;
    handle->verbs.sz = sizeof handle->verbs;
    handle->verbs.context = (struct ibv_context){
        .device = device,
        .ops = {.poll_cq = sim_poll_cq,
                .req_notify_cq = sim_req_notify_cq,
                .post_srq_recv = sim_post_srq_recv,
                .post_send = sim_post_send,
                .post_recv = sim_post_recv},
        .cmd_fd = -1,
        .num_comp_vectors = 1,
        .abi_compat = __VERBS_ABI_IS_EXTENDED,
    };
    handle = sim_created(handle, open_context(handle, internal));
    return handle ? &handle->verbs.context : NULL;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    return open_device(device, false);
}

static void release_context(struct sim_object *object)
{
    sim_events_close(&((struct sim_context *)object)->events);
}

/* The kernel would clean up after a context closed too early; here that counts as a leak. */
int ibv_close_device(struct ibv_context *context)
{
    struct sim_object *object = sim_context_of(context);
    int error;
    {
        SIM_LOCKED;
        error = sim_card_of(object)->removed ? 0 : sim_call(__func__, object);
        if (object->users)
            return sim_result(sim_violation(object, error, "a context is closed while in use"));
        release_context(object);
        sim_object_destroy(object);
    }
    free((char *)context - offsetof(struct context, verbs.context));
    return sim_result(error);
}

struct ibv_pd *sim_open_internal(struct sim_card *card, struct sim_process *process)
{
    struct ibv_device *device;
    {
        SIM_LOCKED;
        device = device_of(card, process);
    }
    struct ibv_context *context = open_device(device, true);
    if (!context)
        return NULL;
    struct ibv_pd *handle = sim_new(sizeof *handle);
    SIM_LOCKED;
    struct sim_object *parent = sim_context_of(context);
    struct sim_object *pd = sim_object_create(SIM_PD, sizeof *pd, parent, handle);
    *handle = (struct ibv_pd){context, sim_ref(pd)};
    pd->internal = parent->internal = true;
    sim_tally(pd, SIM_OBJECTS, -2);
    return handle;
}

void sim_close_internal(struct ibv_pd *pd)
{
    {
        SIM_LOCKED;
        release_context(sim_context_of(pd->context));
        sim_object_destroy(sim_context_of(pd->context));
        sim_object_destroy(sim_at(pd->handle));
    }
    free((char *)pd->context - offsetof(struct context, verbs.context));
    free(pd);
}

int sim_destroy_verb(const char *verb, uint32_t ref, void (*release)(struct sim_object *))
{
    struct sim_object *object = sim_at(ref);
    void *handle;
    int error;
    for (;; sim_object_await_acks(object, verb)) {
        SIM_LOCKED;
        if (object->users)
            return sim_violation(object, EBUSY, "%s: still in use", verb);
        if (object->unacked)
            continue;
        error = object->card && sim_card_of(object)->removed ? 0 : sim_call(verb, object);
        handle = object->handle;
        release(object);
        if (object->context)
            sim_async_purge(object);
        sim_object_destroy(object);
        break;
    }
    sim_order_acquire();
    free(handle);
    return error;
}

void sim_async_event(const struct sim_object *object, enum ibv_event_type type, uint32_t port)
{
    struct sim_context *context = sim_at(object->context);
    if (context->object.internal && object == &context->object && context->events.queue.count > 64)
        return; /* nobody may ever read them */
    struct async_event *event = sim_alloc(sizeof *event);
    event->event.object = sim_ref(object);
    event->body.event_type = type;
    if (object->kind == SIM_CONTEXT)
        event->body.element.port_num = (int)port;
    else
        event->body.element.qp = object->handle;
    sim_events_push(&context->events, &event->event);
}

void sim_async_purge(const struct sim_object *object)
{
    sim_events_purge(&((struct sim_context *)sim_at(object->context))->events, object, NULL);
}

static void take_async_event(const void *event, void *out)
{
    *(struct ibv_async_event *)out = ((const struct async_event *)event)->body;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    return sim_events_get(&((struct sim_context *)sim_context_of(context))->events,
                          take_async_event, event);
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
        sim_object_ack(sim_at(event->element.cq->handle), 1);
        break;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        sim_object_ack(sim_at(event->element.qp->handle), 1);
        break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        sim_object_ack(sim_at(event->element.srq->handle), 1);
        break;
    default:
        break;
    }
}
