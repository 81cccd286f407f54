#include "btl/events.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/names.h"
#include "util/clock.h"

/* All ranks of a host see a port's event at about the same time. */
static const uint64_t report_period = 5 * OURIB_SECOND;

static const struct ourib_engine *messages_of(const struct ourib_service *service)
{
    return &service->engines[OURIB_LANE_MESSAGES];
}

static void fail_links_on(struct ourib_service *service, unsigned port, const char *event)
{
    const struct ourib_engine *engine = messages_of(service);
    char cause[384];
    snprintf(cause, sizeof cause, "%s on %s %s", engine->rails[port].port->name,
             engine->memory->ports->host, event);
    for (unsigned lane = 0; lane < OURIB_LANES; lane++) {
        for (struct ourib_channel *channel = atomic_load(&service->engines[lane].channels); channel;
             channel = channel->next) {
            ourib_channel_lock(channel);
            for (struct ourib_link *link = channel->links; link; link = link->next) {
                if (link->path.local != port || link->state > OURIB_LINK_FAILED)
                    continue;
                link->foreseen = true;
                ourib_link_fail(link, "%s", cause);
                /* If it had failed already, this is still the truer cause. */
                free(link->cause);
                link->cause = strdup(cause);
            }
            ourib_channel_unlock(channel);
        }
    }
}

static void report(const struct ourib_service *service, unsigned port, bool warn, const char *event,
                   const char *action)
{
    const struct ourib_engine *engine = messages_of(service);
    const char *name = engine->rails[port].port->name;
    char topic[256];
    snprintf(topic, sizeof topic, "%s %s %llu", name, event,
             (unsigned long long)(ourib_clock_now() / report_period));
    warn = warn && !atomic_load(&engine->leaving);
    OURIB_LOG_ONCE(engine->log, warn ? OURIB_LOG_WARNING : OURIB_LOG_DEVICE, warn ? topic : NULL,
                   "%s %s; %s", name, event, action);
}

static void leave_port(struct ourib_service *service, unsigned port, const char *event)
{
    const struct ourib_engine *engine = messages_of(service);
    char action[128];
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        service->engines[lane].rails[port].down = true;
    fail_links_on(service, port, event);
    ourib_connector_port_changed(service->connector, port, false);
    if (service->port_lost[port])
        snprintf(action, sizeof action, "no other rail is left");
    else
        snprintf(action, sizeof action, "waiting up to %g s for it, as no other rail is left",
                 engine->config->reconnect_timeout);
    for (unsigned i = engine->rail_count; i-- > 0;)
        if (ourib_rail_usable(&engine->rails[i]))
            snprintf(action, sizeof action, "traffic moves to %s", engine->rails[i].port->name);
    /* A job that ourib carries nothing for has no use for the news. */
    report(service, port, atomic_load(&engine->channels) != NULL, event, action);
}

static void return_to_port(struct ourib_service *service, unsigned port)
{
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        service->engines[lane].rails[port].down = false;
    ourib_connector_port_changed(service->connector, port, true);
    report(service, port, atomic_load(&messages_of(service)->channels) != NULL, "is up again",
           "traffic returns to it");
}

static void lose_port(struct ourib_service *service, unsigned port, int error)
{
    char event[128];
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        atomic_store(&service->engines[lane].rails[port].broken, error);
    service->port_lost[port] = true;
    if (error == ENODEV)
        snprintf(event, sizeof event, "is lost: its device has failed or been removed");
    else
        snprintf(event, sizeof event, "is lost: its queues no longer work (%s)", strerror(error));
    leave_port(service, port, event);
}

void ourib_events_check_port(struct ourib_service *service, unsigned index)
{
    const struct ourib_rail *rail = &messages_of(service)->rails[index];
    if (service->port_lost[index])
        return;
    for (unsigned lane = 0; lane < OURIB_LANES; lane++) {
        const int error = atomic_load(&service->engines[lane].rails[index].broken);
        if (error) {
            lose_port(service, index, error);
            return;
        }
    }
    struct ibv_port_attr attr;
    if (ibv_query_port(rail->port->device->context, rail->port->number, &attr) != 0)
        return;
    const bool down = attr.state != IBV_PORT_ACTIVE;
    if (down && !rail->down) {
        char event[64];
        snprintf(event, sizeof event, "went down (state %s)", ourib_port_state_name(attr.state));
        leave_port(service, index, event);
    } else if (!down && rail->down) {
        return_to_port(service, index);
    }
}

void ourib_events_lose_device(struct ourib_service *service, const struct ourib_device *device)
{
    struct ourib_engine *engine = &service->engines[OURIB_LANE_MESSAGES];
    atomic_store(&engine->memory->device_lost[device->index], true);
    for (unsigned i = 0; i < engine->rail_count; i++)
        if (engine->rails[i].port->device == device)
            atomic_store(&engine->rails[i].broken, ENODEV);
}

static bool lacks_address(const struct ourib_port *port, const struct in6_addr *address)
{
    struct ourib_port_state state;
    if (ourib_port_state_read(port, &state) != OURIB_OK)
        return false;
    bool lacks = true;
    for (unsigned i = 0; i < state.ip_count; i++)
        lacks &= !IN6_ARE_ADDR_EQUAL(&state.ips[i].address, address);
    ourib_port_state_cleanup(&state);
    return lacks;
}

/* Links on an address that has gone would end only later, and with a cause that misleads. The port
 * stays in use, since it may have other addresses than its best. */
static void check_address(struct ourib_service *service, unsigned index)
{
    const struct ourib_engine *engine = messages_of(service);
    const struct ourib_port *port = engine->rails[index].port;
    if (!port->state.ip_count)
        return;
    const struct in6_addr *best = &port->state.ips[0].address;
    const bool lost = lacks_address(port, best);
    if (lost == service->address_lost[index])
        return;
    service->address_lost[index] = lost;
    char event[128];
    snprintf(event, sizeof event, "has %s its address %s", lost ? "lost" : "regained",
             ourib_ip_describe(best->s6_addr).text);
    if (lost)
        fail_links_on(service, index, event);
    report(service, index, atomic_load(&engine->channels) != NULL, event,
           lost ? "its connections are made again on any rail" : "traffic returns to it");
}

static void on_port_event(struct ourib_service *service, const struct ourib_device *device,
                          const struct ibv_async_event *event)
{
    const struct ourib_engine *engine = messages_of(service);
    for (unsigned i = 0; i < engine->rail_count; i++) {
        const struct ourib_rail *rail = &engine->rails[i];
        if (rail->port->device != device || rail->port->number != event->element.port_num)
            continue;
        ourib_events_check_port(service, i);
        if (event->event_type == IBV_EVENT_PORT_ERR || !ourib_rail_usable(rail))
            continue;
        if (event->event_type == IBV_EVENT_GID_CHANGE)
            check_address(service, i);
        /* Also after a bounce that was over before we looked. */
        ourib_connector_port_changed(service->connector, i, true);
    }
}

static void on_queue_pair_event(const struct ibv_async_event *event)
{
    /* The datagram queue pairs are the connector's, which learns from its completions. */
    if (event->element.qp->qp_type != IBV_QPT_RC)
        return;
    struct ourib_link *link = event->element.qp->qp_context;
    if (!link) /* the reaper has it */
        return;
    /* A completion tells the cause better than the event does. */
    ourib_rail_drain(link->rail);
    ourib_channel_lock(link->channel);
    link->last_taken |= event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
    ourib_link_fail(link, "%s",
                    link->last_taken ? "its queue pair entered the error state"
                                     : ourib_event_name(event->event_type));
    ourib_channel_alert(link->channel);
    ourib_channel_unlock(link->channel);
}

static void break_rail_of_queue(struct ourib_service *service, const struct ibv_cq *cq)
{
    for (unsigned lane = 0; lane < OURIB_LANES; lane++)
        for (unsigned i = 0; i < service->engines[lane].rail_count; i++)
            if (cq->cq_context == &service->engines[lane].rails[i])
                atomic_store(&service->engines[lane].rails[i].broken, EOVERFLOW);
}

static void act_on(struct ourib_service *service, const struct ourib_device *device,
                   const struct ibv_async_event *event)
{
    switch (event->event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        on_queue_pair_event(event);
        break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
        ourib_rail_grow(event->element.srq->srq_context);
        break;
    case IBV_EVENT_SRQ_ERR:
        atomic_store(&((struct ourib_rail *)event->element.srq->srq_context)->broken, EIO);
        break;
    case IBV_EVENT_CQ_ERR:
        break_rail_of_queue(service, event->element.cq);
        break;
    case IBV_EVENT_DEVICE_FATAL:
        ourib_events_lose_device(service, device);
        break;
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_LID_CHANGE:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_GID_CHANGE:
        on_port_event(service, device, event);
        break;
    default:
        break;
    }
}

bool ourib_events_read(struct ourib_service *service, const struct ourib_device *device)
{
    struct ibv_async_event event;
    bool ran_low = false;
    while (ibv_get_async_event(device->context, &event) == 0) {
        OURIB_LOG(messages_of(service)->log, OURIB_LOG_PROTOCOL, "%s: %s", device->name,
                  ourib_event_name(event.event_type));
        ran_low |= event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED;
        act_on(service, device, &event);
        ibv_ack_async_event(&event);
    }
    /* The kernel has taken the device away, and the descriptor would stay readable for ever. */
    if (errno != EAGAIN && errno != EINTR) {
        service->events_ended[device->index] = true;
        ourib_events_lose_device(service, device);
    }
    return ran_low;
}
