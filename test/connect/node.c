#include "node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/names.h"

enum { RECEIVED, SENT, READ, NUDGED };

struct node_memory {
    uint32_t greetings[NODE_LINKS], received[NODE_LINKS];
    uint8_t source[NODE_BULK], sink[NODE_BULK];
};

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "node: expected that %s\n", what);
    abort();
}

static void show(void *context, enum ourib_log_level level, const char *topic, const char *text)
{
    struct node *node = context;
    (void)topic;
    if (level < 0) {
        node->warnings++;
        snprintf(node->warning, sizeof node->warning, "%s", text);
    }
    if (node->log.level > 0)
        fprintf(stderr, "%.3f rank %u: %s\n", ourib_clock_seconds(ourib_clock_now()),
                node->name.rank, text);
}

struct link *node_link(struct node *node, const struct ourib_route *route, unsigned nth)
{
    for (struct link *link = node->links; link < node->links + NODE_LINKS; link++)
        if (link->stage != LINK_FREE && ourib_name_equal(link->route.peer, route->peer) &&
            link->route.path.local == route->path.local &&
            link->route.path.remote == route->path.remote && link->route.lane == route->lane &&
            nth-- == 0)
            return link;
    return NULL;
}

static const struct ourib_device *device_of(const struct node *node, const struct link *link)
{
    return node->ports.ports[link->route.path.local].device;
}

static uint64_t work_id(const struct node *node, const struct link *link, unsigned kind)
{
    return (uint64_t)link->serial << 32 | (uint64_t)(link - node->links) << 2 | kind;
}

static enum ourib_status create(void *context, const struct ourib_route *route,
                                struct ourib_end *end, char *why, size_t why_size)
{
    struct node *node = context;
    require(!node_link(node, route, ourib_name_equal(route->peer, node->name)),
            "a route's earlier link is closed before another is created");
    struct link *link = node->links;
    while (link->stage != LINK_FREE)
        require(++link < node->links + NODE_LINKS, "the test has room for its links");
    *link = (struct link){.route = *route, .serial = node->name.rank << 20 | ++node->created};
    const struct ourib_device *device = device_of(node, link);
    struct ibv_qp_init_attr attr = {
        .send_cq = node->cqs[device->index],
        .recv_cq = node->cqs[device->index],
        .cap = {.max_send_wr = 3, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };
    if (node->refusals_to_come > 0)
        node->refusals_to_come--;
    else
        link->qp = ibv_create_qp(device->pd, &attr);
    if (!link->qp) {
        snprintf(why, why_size, "the test has no queue pair");
        return OURIB_ERR_DEVICE;
    }
    link->stage = LINK_CREATED;
    const struct node_offer offer = {(uintptr_t)node->memory->source,
                                     node->regions[device->index]->rkey, link->serial};
    *end = (struct ourib_end){.link = link, .qp = link->qp};
    memcpy(end->offer, &offer, sizeof offer);
    return OURIB_OK;
}

static struct ibv_sge piece(const struct node *node, const struct link *link, const void *start,
                            uint32_t size)
{
    return (struct ibv_sge){(uintptr_t)start, size,
                            node->regions[device_of(node, link)->index]->lkey};
}

static enum ourib_status arm(void *context, void *opaque)
{
    struct node *node = context;
    struct link *link = opaque;
    require(link->stage == LINK_CREATED, "arm follows create");
    link->stage = LINK_ARMED;
    struct ibv_sge slot =
        piece(node, link, &node->memory->received[link - node->links], sizeof(uint32_t));
    struct ibv_recv_wr request = {
        .wr_id = work_id(node, link, RECEIVED), .sg_list = &slot, .num_sge = 1};
    struct ibv_recv_wr *refused;
    return ibv_post_recv(link->qp, &request, &refused) == 0 ? OURIB_OK : OURIB_ERR_DEVICE;
}

static void post(struct node *node, struct link *link, unsigned kind)
{
    static const enum ibv_wr_opcode opcodes[] = {
        [SENT] = IBV_WR_SEND, [READ] = IBV_WR_RDMA_READ, [NUDGED] = IBV_WR_RDMA_WRITE};
    uint32_t *greeting = &node->memory->greetings[link - node->links];
    *greeting = link->serial;
    struct ibv_sge slot = kind == SENT ? piece(node, link, greeting, sizeof *greeting)
                                       : piece(node, link, node->memory->sink, NODE_BULK);
    struct ibv_send_wr request = {
        .wr_id = work_id(node, link, kind),
        .sg_list = &slot,
        .num_sge = kind != NUDGED,
        .opcode = opcodes[kind],
        .wr.rdma = {link->peer.bulk, link->peer.key},
    };
    struct ibv_send_wr *refused;
    link->failed |= ibv_post_send(link->qp, &request, &refused) != 0;
}

/* The active end greets first, as iWARP demands. */
static void answer(struct node *node, struct link *link)
{
    if (link->stage != LINK_ESTABLISHED || !link->greeted || link->answered)
        return;
    require(node->memory->received[link - node->links] == link->peer.serial,
            "the queue pair is connected to the end that made the offer");
    link->answered = true;
    if (!link->agreement.active)
        post(node, link, SENT);
    post(node, link, READ);
}

static void established(void *context, void *opaque, const struct ourib_agreement *agreement)
{
    struct node *node = context;
    struct link *link = opaque;
    require(link->stage == LINK_ARMED, "established follows arm");
    node->established++;
    link->stage = LINK_ESTABLISHED;
    link->agreement = *agreement;
    memcpy(&link->peer, agreement->offer, sizeof link->peer);
    if (agreement->active)
        post(node, link, SENT);
    answer(node, link);
}

static void destroy_link(struct link *link)
{
    (void)ibv_destroy_qp(link->qp); /* the simulator counts what is left */
    link->stage = LINK_FREE;
}

static void closed(void *context, void *opaque, const char *why)
{
    struct node *node = context;
    struct link *link = opaque;
    require(link->stage != LINK_FREE, "a link is closed once");
    node->closed++;
    snprintf(node->why, sizeof node->why, "%s", why);
    destroy_link(link);
}

static void refused(void *context, const struct ourib_route *route, const char *why)
{
    struct node *node = context;
    (void)route;
    node->refused++;
    snprintf(node->why, sizeof node->why, "%s", why);
}

static void removed(void *context, const struct ourib_device *device)
{
    struct node *node = context;
    for (const struct link *link = node->links; link < node->links + NODE_LINKS; link++)
        require(link->stage == LINK_FREE || device_of(node, link) != device,
                "the links of a removed device have been closed");
    node->removed++;
}

static void configure(struct node *node, const char *settings)
{
    ourib_config_init(&node->config);
    char name[64];
    char value[128];
    int used;
    for (; sscanf(settings, " %63[^=]=%127s%n", name, value, &used) == 2; settings += used)
        require(ourib_config_set(&node->config, name, value, &node->log) == OURIB_OK,
                "the settings are valid");
    node->log.level = getenv("CONNECT_VERBOSE") ? OURIB_LOG_CONNECT : node->config.verbose;
}

bool node_open(struct node *node, uint32_t rank, const char *settings)
{
    *node = (struct node){.name = {NODE_JOB, rank}, .log = {0, show, node}};
    configure(node, settings);
    const struct ourib_placement placement = {.requested = true};
    if (ourib_ports_open(&node->ports, &node->config, &node->log, &placement) != OURIB_OK) {
        snprintf(node->why, sizeof node->why, "%s", node->ports.trouble);
        return false;
    }
    node->memory = calloc(1, sizeof *node->memory);
    require(node->memory, "there is memory");
    snprintf(node->why, sizeof node->why, "the test has no queue or region");
    for (unsigned i = 0; i < node->ports.device_count; i++) {
        const struct ourib_device *device = &node->ports.devices[i];
        node->cqs[i] = ibv_create_cq(device->context, 4 * NODE_LINKS, NULL, NULL, 0);
        node->regions[i] =
            ibv_reg_mr(device->pd, node->memory, sizeof *node->memory,
                       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE);
        if (!node->cqs[i] || !node->regions[i])
            return false;
    }
    const struct ourib_connector_callbacks callbacks = {create,  arm,     established, closed,
                                                        refused, removed, node};
    if (ourib_connector_create(&node->ports, &node->config, &node->log, node->name, &callbacks,
                               &node->connector, node->why, sizeof node->why) != OURIB_OK)
        return false;
    size_t size;
    const void *record = ourib_connector_address(node->connector, &size);
    node->why[0] = '\0';
    return ourib_address_decode(record, size, &node->address, node->why, sizeof node->why) ==
           OURIB_OK;
}

void node_close(struct node *node)
{
    ourib_connector_destroy(node->connector);
    for (struct link *link = node->links; link < node->links + NODE_LINKS; link++)
        if (link->stage != LINK_FREE)
            destroy_link(link);
    for (unsigned i = 0; i < OURIB_MAX_RAILS; i++) {
        if (node->cqs[i])
            (void)ibv_destroy_cq(node->cqs[i]);
        if (node->regions[i])
            (void)ibv_dereg_mr(node->regions[i]);
    }
    ourib_address_free(node->address);
    free(node->memory);
    ourib_ports_close(&node->ports, &node->log);
    ourib_config_cleanup(&node->config);
}

static void complete(struct node *node, const struct ibv_wc *completion)
{
    struct link *link = &node->links[(uint32_t)completion->wr_id >> 2];
    if (link->stage == LINK_FREE || link->serial != completion->wr_id >> 32)
        return;
    if (completion->status != IBV_WC_SUCCESS) {
        OURIB_LOG(&node->log, OURIB_LOG_CONNECT, "a link has failed with %s",
                  ourib_completion_status_name(completion->status));
        link->failed = true;
    } else if ((completion->wr_id & 3) == RECEIVED) {
        link->greeted = true;
        answer(node, link);
    } else if ((completion->wr_id & 3) == READ) {
        link->proven = true;
    } else if (link->agreement.active && node->ports.ports[0].fabric == OURIB_FABRIC_IWARP) {
        link->nudge_at = ourib_clock_now() + 50 * OURIB_MILLISECOND;
    }
}

/* Soft-iWARP can leave a connection's first message unread until a second one arrives. */
static void nudge(struct node *node)
{
    const uint64_t now = ourib_clock_now();
    for (struct link *link = node->links; link < node->links + NODE_LINKS; link++) {
        if (link->stage == LINK_ESTABLISHED && !link->greeted && link->nudge_at &&
            now >= link->nudge_at) {
            link->nudge_at = 0;
            post(node, link, NUDGED);
        }
    }
}

static void follow_ports(struct node *node, const struct ourib_device *device)
{
    struct ibv_async_event event;
    while (ibv_get_async_event(device->context, &event) == 0) {
        const enum ibv_event_type type = event.event_type;
        ibv_ack_async_event(&event);
        if (type != IBV_EVENT_PORT_ACTIVE && type != IBV_EVENT_PORT_ERR &&
            type != IBV_EVENT_GID_CHANGE)
            continue;
        for (unsigned i = 0; i < node->ports.port_count; i++) {
            const struct ourib_port *port = &node->ports.ports[i];
            struct ibv_port_attr attr;
            if (port->device == device && ibv_query_port(device->context, port->number, &attr) == 0)
                ourib_connector_port_changed(node->connector, i, attr.state == IBV_PORT_ACTIVE);
        }
    }
}

bool node_step(struct node *node, uint64_t now)
{
    const unsigned established = node->established;
    bool completed = false;
    for (unsigned i = 0; i < node->ports.device_count; i++)
        follow_ports(node, &node->ports.devices[i]);
    node->next_run = ourib_connector_run(node->connector, now);
    struct ibv_wc completion;
    for (unsigned i = 0; i < node->ports.device_count; i++)
        for (; ibv_poll_cq(node->cqs[i], 1, &completion) > 0; completed = true)
            complete(node, &completion);
    nudge(node);
    return completed || node->established != established;
}

void node_connect(struct node *node, const struct ourib_route *route,
                  const struct ourib_address *address)
{
    require(ourib_connector_connect(node->connector, route, address) == OURIB_OK,
            "the route is valid");
    node->next_run = 0;
}

void node_release(struct node *node, struct link *link)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    (void)ibv_modify_qp(link->qp, &attr, IBV_QP_STATE); /* it is destroyed either way */
    ourib_connector_release(node->connector, &link->route, link);
    destroy_link(link);
    node->next_run = 0;
}
