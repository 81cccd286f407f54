/* Starting the managers on one port, and following the port's addresses. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "connect/ids.h"
#include "util/text.h"

enum { FRUGAL_BELOW = 1 << 20 }; /* bytes that may be pinned */

static uint8_t kind_of(const struct ourib_gid *gid)
{
    if (gid->type == IBV_GID_TYPE_IB)
        return OURIB_GID_IB;
    return gid->type == IBV_GID_TYPE_ROCE_V1 ? OURIB_GID_ROCE_V1 : OURIB_GID_ROCE_V2;
}

const struct ourib_gid *ourib_station_gid(const struct ourib_station *station,
                                          const uint8_t bytes[16], unsigned kinds)
{
    const struct ourib_port_state *state = &station->state;
    for (unsigned i = 0; i < state->gid_count; i++)
        if ((kind_of(&state->gids[i]) & kinds) && memcmp(state->gids[i].gid.raw, bytes, 16) == 0)
            return &state->gids[i];
    return NULL;
}

const struct ourib_ip *ourib_station_ip(const struct ourib_station *station,
                                        const uint8_t bytes[16])
{
    const struct ourib_port_state *state = &station->state;
    for (unsigned i = 0; i < state->ip_count; i++)
        if (memcmp(&state->ips[i].address, bytes, 16) == 0)
            return &state->ips[i];
    return NULL;
}

struct ourib_limits ourib_station_limits(const struct ourib_station *station)
{
    const struct ourib_port *port = station->port;
    return (struct ourib_limits){(uint8_t)port->mtu, port->initiator_depth, port->responder_depth};
}

/* Finds or adds the locator. NULL means that the list is full. */
static struct ourib_locator *locate(struct ourib_contact *contact, const uint8_t bytes[16],
                                    uint8_t prefix_bits)
{
    for (unsigned i = 0; i < contact->locator_count; i++)
        if (memcmp(contact->locators[i].bytes, bytes, 16) == 0)
            return &contact->locators[i];
    if (contact->locator_count == OURIB_MAX_LOCATORS)
        return NULL;
    struct ourib_locator *locator = &contact->locators[contact->locator_count++];
    memcpy(locator->bytes, bytes, sizeof locator->bytes);
    locator->prefix_bits = prefix_bits;
    return locator;
}

static enum ourib_status check_allowed(struct ourib_connector *connector, int manager)
{
    const struct ourib_config *config = connector->config;
    if (config->cpc_include & ~config->cpc_exclude & manager)
        return OURIB_OK;
    return ourib_why_set(&connector->why, OURIB_ERR_NO_DEVICE, "btl_ourib_cpc_%s leaves it out",
                         config->cpc_exclude & manager ? "exclude" : "include");
}

/* OURIB_ERR_NO_DEVICE, here and for RDMACM, is an absence that is no fault. */
static enum ourib_status start_udcm(struct ourib_connector *connector,
                                    struct ourib_station *station, struct ourib_contact *contact)
{
    const struct ourib_port *port = station->port;
    struct ourib_why *why = &connector->why;
    if (check_allowed(connector, OURIB_CPC_UDCM) != OURIB_OK)
        return OURIB_ERR_NO_DEVICE;
    if (port->fabric == OURIB_FABRIC_IWARP)
        return ourib_why_set(why, OURIB_ERR_NO_DEVICE, "iWARP has no datagrams");
    if (!port->settings.use_udcm.value)
        return ourib_why_set(why, OURIB_ERR_NO_DEVICE, "use_udcm is 0 (%s)",
                             ourib_origin_describe(&port->settings.use_udcm.origin).text);
    if (station->state.gid_count == 0)
        return ourib_why_set(why, OURIB_ERR_NO_DEVICE, "the port has no usable GID");
    enum ourib_status status = ourib_mailbox_open(
        &station->mailbox, port, connector->ports->memory_limit < FRUGAL_BELOW, why);
    if (status == OURIB_OK)
        status = ourib_connector_watch(connector, station->mailbox.channel->fd);
    if (status != OURIB_OK) {
        ourib_mailbox_close(&station->mailbox, connector->log);
        return status;
    }
    contact->datagram_qp = station->mailbox.qp->qp_num;
    return OURIB_OK;
}

static enum ourib_status start_rdmacm(struct ourib_connector *connector,
                                      struct ourib_station *station, struct ourib_contact *contact)
{
    const struct ourib_port_state *state = &station->state;
    if (check_allowed(connector, OURIB_CPC_RDMACM) != OURIB_OK)
        return OURIB_ERR_NO_DEVICE;
    if (state->ip_count == 0)
        return ourib_why_set(&connector->why, OURIB_ERR_NO_DEVICE, "the port has no IP address");
    enum ourib_status status = ourib_ids_open(connector);
    if (status != OURIB_OK)
        return status;
    station->listeners = calloc(state->ip_count, sizeof(void *));
    if (!station->listeners)
        return ourib_why_set(&connector->why, OURIB_ERR_NO_MEMORY, "there is no memory");
    for (unsigned i = 0; i < state->ip_count; i++) {
        const struct ourib_ip *ip = &state->ips[i];
        struct ourib_locator *locator = locate(contact, ip->address.s6_addr, ip->prefix_bits);
        if (!locator || locator->service)
            continue;
        status = ourib_id_listen(connector, station, ip, &locator->service);
        if (status != OURIB_OK)
            OURIB_LOG(connector->log, OURIB_LOG_DEVICE, "%s: %s", station->port->name,
                      connector->why.text);
    }
    return station->listener_count ? OURIB_OK : OURIB_ERR_DEVICE;
}

static void describe(const struct ourib_station *station, struct ourib_contact *contact)
{
    const struct ourib_port *port = station->port;
    const struct ourib_port_state *state = &station->state;
    contact->name = port->name;
    contact->fabric = (uint8_t)port->fabric;
    contact->limits = ourib_station_limits(station);
    contact->distance = (uint8_t)OURIB_MIN(port->distance, UINT8_MAX);
    contact->pkey = state->pkey;
    contact->lid_count = 1;
    if (port->fabric == OURIB_FABRIC_INFINIBAND) {
        const int lids = 1 << (state->attr.lmc & 7);
        const int most = port->config->max_lmc;
        contact->lid = state->attr.lid;
        contact->lid_count = (uint8_t)(most > 0 && most < lids ? most : lids);
        contact->needs_grh = (state->attr.flags & IBV_QPF_GRH_REQUIRED) ||
                             (state->gid_count > 0 && state->gids[0].index != 0);
    }
    for (unsigned i = 0; i < state->gid_count; i++) {
        const struct ourib_gid *gid = &state->gids[i];
        struct ourib_locator *locator = locate(contact, gid->gid.raw, gid->prefix_bits);
        if (locator)
            locator->gid_kinds |= kind_of(gid);
    }
}

static enum ourib_status record(struct ourib_connector *connector, struct ourib_station *station,
                                const struct ourib_manager *manager, enum ourib_status status)
{
    if (status == OURIB_OK)
        return status;
    char *lacks = station->lacks.text;
    ourib_text_append(lacks, sizeof station->lacks.text, "%sno %s: %s", *lacks ? "; " : "",
                      manager->title, connector->why.text);
    return status;
}

static void start_managers(struct ourib_connector *connector, struct ourib_station *station,
                           struct ourib_contact *contact)
{
    const struct ourib_port *port = station->port;
    const struct ourib_device *device = port->device;
    const enum ourib_status udcm =
        record(connector, station, &ourib_udcm, start_udcm(connector, station, contact));
    const struct ourib_why udcm_fault = connector->why;
    const enum ourib_status rdmacm =
        record(connector, station, &ourib_rdmacm, start_rdmacm(connector, station, contact));
    if (udcm != OURIB_OK || rdmacm != OURIB_OK)
        OURIB_LOG(connector->log, OURIB_LOG_DEVICE, "%s has %s", port->name, station->lacks.text);
    if (udcm == OURIB_OK || udcm == OURIB_ERR_NO_DEVICE || rdmacm != OURIB_OK)
        return;
    OURIB_LOG_ONCE(
        connector->log, OURIB_LOG_WARNING, "udcm-unavailable",
        "%s cannot use UDCM, and will connect through RDMACM: %s. Its driver is %s and its "
        "firmware %s; compare them with those of the other hosts.",
        port->name, udcm_fault.text, device->driver, device->attr.fw_ver);
}

enum ourib_status ourib_station_open(struct ourib_connector *connector,
                                     struct ourib_station *station, struct ourib_contact *contact)
{
    station->up = true;
    station->reread_at = OURIB_NEVER;
    if (ourib_port_state_read(station->port, &station->state) != OURIB_OK)
        return ourib_why_set(&connector->why, OURIB_ERR_DEVICE, "%s cannot be queried: %s",
                             station->port->name, strerror(errno));
    contact->locators =
        calloc(station->state.gid_count + station->state.ip_count + 1, sizeof *contact->locators);
    if (!contact->locators)
        return ourib_why_set(&connector->why, OURIB_ERR_NO_MEMORY, "there is no memory");
    describe(station, contact);
    start_managers(connector, station, contact);
    return OURIB_OK;
}

void ourib_station_close(struct ourib_connector *connector, struct ourib_station *station)
{
    ourib_mailbox_close(&station->mailbox, connector->log);
    while (station->listener_count > 0)
        ourib_id_destroy(connector, station->listeners[--station->listener_count]);
    free(station->listeners);
    station->listeners = NULL;
    ourib_port_state_cleanup(&station->state);
}

/* Whether the port has every address that it was opened with. */
static bool is_whole(const struct ourib_station *station)
{
    const struct ourib_port_state *first = &station->port->state;
    for (unsigned i = 0; i < first->gid_count; i++)
        if (!ourib_station_gid(station, first->gids[i].gid.raw, kind_of(&first->gids[i])))
            return false;
    for (unsigned i = 0; i < first->ip_count; i++)
        if (!ourib_station_ip(station, first->ips[i].address.s6_addr))
            return false;
    return true;
}

uint64_t ourib_station_refresh(struct ourib_connector *connector, struct ourib_station *station)
{
    const uint64_t now = ourib_connector_now(connector);
    if (station->removed || !station->up)
        return OURIB_NEVER;
    if (now < station->reread_at)
        return station->reread_at;
    struct ourib_port_state fresh;
    const bool read = ourib_port_state_read(station->port, &fresh) == OURIB_OK;
    if (read) {
        /* The mailbox takes its partition's index only on the way up from RESET. */
        if (fresh.pkey_index != station->state.pkey_index && station->mailbox.qp)
            station->mailbox.broken = true;
        ourib_port_state_cleanup(&station->state);
        station->state = fresh;
    }
    /* No event announces the return of an address on iWARP or IPoIB, so keep looking. */
    station->reread_at = read && is_whole(station) ? OURIB_NEVER : now + OURIB_SECOND;
    return station->reread_at;
}
