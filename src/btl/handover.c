/* The connector's callbacks: where its connections become the links of channels. */
#include <stdio.h>

#include "btl/events.h"
#include "btl/recovery.h"
#include "btl/search.h"
#include "device/names.h"

static struct ourib_channel *channel_of(struct ourib_service *service,
                                        const struct ourib_route *route)
{
    struct ourib_peer *peer = ourib_peers_get(service->peers, route->peer);
    return peer ? ourib_peers_channel(service->peers, peer, &service->engines[route->lane]) : NULL;
}

/* The connector may wait on the kernel between callbacks, so the gate is held for each alone. */
static void hold(struct ourib_service *service, struct ourib_channel *channel)
{
    ourib_service_seize(service);
    ourib_channel_lock(channel);
}

static void let_go(struct ourib_service *service, struct ourib_channel *channel)
{
    ourib_channel_unlock(channel);
    ourib_service_release(service);
}

static enum ourib_status on_create(void *context, const struct ourib_route *route,
                                   struct ourib_end *end, char *why, size_t why_size)
{
    struct ourib_service *service = context;
    struct ourib_channel *channel = channel_of(service, route);
    if (!channel) {
        snprintf(why, why_size, "%s", ourib_status_name(OURIB_ERR_NO_MEMORY));
        return OURIB_ERR_NO_MEMORY;
    }
    struct ourib_offer offer;
    struct ourib_link *link = NULL;
    hold(service, channel);
    const bool given_up = channel->failure != OURIB_OK;
    ourib_channel_unlock(channel);
    if (given_up)
        snprintf(why, why_size, "that peer has been given up");
    else
        link = ourib_link_create(channel, route->path, &offer, why, why_size);
    ourib_service_release(service);
    if (!link)
        return given_up ? OURIB_ERR_UNREACHABLE : OURIB_ERR_DEVICE;
    if (route->lane == OURIB_LANE_SERVICE)
        atomic_store(&service->service_lane_used, true);
    end->link = link;
    end->qp = link->qp;
    memcpy(end->offer, &offer, sizeof offer);
    return OURIB_OK;
}

static enum ourib_status on_arm(void *context, void *handle)
{
    struct ourib_link *link = handle;
    hold(context, link->channel);
    const enum ourib_status status = ourib_link_arm(link);
    let_go(context, link->channel);
    return status;
}

static void note_usage(struct ourib_port_usage *usage, const struct ourib_agreement *agreement)
{
    const char *first = atomic_load(&usage->managers[0]);
    const unsigned mtu = ourib_mtu_bytes(agreement->mtu), least = atomic_load(&usage->least_mtu);
    atomic_store(&usage->managers[first && strcmp(first, agreement->manager) != 0],
                 agreement->manager);
    if (!least || mtu < least)
        atomic_store(&usage->least_mtu, mtu);
}

static void on_established(void *context, void *handle, const struct ourib_agreement *agreement)
{
    struct ourib_service *service = context;
    struct ourib_link *link = handle;
    struct ourib_channel *channel = link->channel;
    note_usage(&service->usage[link->path.local], agreement);
    hold(service, channel);
    ourib_link_establish(link, agreement);
    ourib_recovery_note_established(link, service->now);
    OURIB_LOG(channel->engine->log, OURIB_LOG_CONNECT,
              "%s of %s (%s), epoch %u: packets up to %u bytes, %u credits out and %u in, inline "
              "up to %u",
              channel->engine->lane == OURIB_LANE_MESSAGES ? "link" : "atomics link",
              ourib_channel_peer_text(channel).text,
              ourib_channel_path_text(channel, link->path).text, link->epoch,
              channel->longest_packet, link->peer_credits, link->credits, link->max_inline);
    ourib_channel_flush(channel);
    let_go(service, channel);
}

static void on_closed(void *context, void *handle, const char *why)
{
    struct ourib_link *link = handle;
    hold(context, link->channel);
    link->attached = false;
    /* The end that saw the fault reports it. */
    link->foreseen |= link->state < OURIB_LINK_FAILED;
    ourib_link_fail(link, "%s", why);
    let_go(context, link->channel);
}

static void on_refused(void *context, const struct ourib_route *route, const char *why)
{
    struct ourib_channel *channel = channel_of(context, route);
    if (!channel)
        return;
    hold(context, channel);
    ourib_search_note_refused(channel, route->path, why);
    let_go(context, channel);
}

static void on_removed(void *context, const struct ourib_device *device)
{
    ourib_events_lose_device(context, device);
}

struct ourib_connector_callbacks ourib_service_callbacks(struct ourib_service *service)
{
    return (struct ourib_connector_callbacks){
        .create = on_create,
        .arm = on_arm,
        .established = on_established,
        .closed = on_closed,
        .refused = on_refused,
        .removed = on_removed,
        .context = service,
    };
}
