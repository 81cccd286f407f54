/* Who a message is from and for. Nothing is allocated or answered before it has shown our token
 * and our name. */
#include <stdio.h>
#include <string.h>

#include "connect/internal.h"

struct ourib_message ourib_post_compose(struct ourib_connector *connector,
                                        const struct ourib_entry *entry, enum ourib_signal signal)
{
    const struct ourib_route *route = &entry->route;
    struct ourib_message message = {
        .signal = signal,
        .token = entry->token,
        .source = connector->self,
        .target = route->peer,
        .source_port = route->path.local,
        .target_port = route->path.remote,
        .lane = route->lane,
        .to_callee = ourib_name_equal(route->peer, connector->self) && !entry->callee,
        .epoch = entry->handshake.epoch,
        .limits = ourib_station_limits(ourib_station_of(connector, entry)),
    };
    memcpy(message.offer, entry->end.offer, sizeof message.offer);
    return message;
}

void ourib_post_refuse(struct ourib_connector *connector, const struct ourib_arrival *arrival,
                       enum ourib_signal signal, uint32_t current, const char *reason)
{
    const struct ourib_message *message = &arrival->message;
    const struct ourib_way *way = &arrival->envelope.way;
    struct ourib_message refusal = {
        .signal = signal,
        .token = way->manager == OURIB_CPC_UDCM ? arrival->envelope.source_token : message->token,
        .source = connector->self,
        .target = message->source,
        .source_port = message->target_port,
        .target_port = message->source_port,
        .lane = message->lane,
        .to_callee = ourib_name_equal(message->source, connector->self) && !message->to_callee,
        .epoch = message->epoch,
        .current = current,
    };
    snprintf(refusal.reason, sizeof refusal.reason, "%.*s", OURIB_REASON_SIZE - 1, reason);
    ourib_manager_of(way)->refuse(connector, arrival, &refusal);
}

void ourib_post_drop(struct ourib_connector *connector, const char *what)
{
    atomic_fetch_add_explicit(&connector->dropped, 1, memory_order_relaxed);
    OURIB_LOG(connector->log, OURIB_LOG_CONNECT, "dropped a connection message: %s", what);
}

bool ourib_post_answers(const struct ourib_connector *connector, const struct ourib_entry *entry,
                        const struct ourib_message *message)
{
    const struct ourib_route *route = &entry->route;
    return message->token == entry->token && ourib_name_equal(message->source, route->peer) &&
           ourib_name_equal(message->target, connector->self) &&
           message->source_port == route->path.remote &&
           message->target_port == route->path.local && message->lane == route->lane &&
           message->epoch == entry->handshake.epoch;
}

static void warn_of_version(struct ourib_connector *connector, unsigned version)
{
    if (!connector->warned_of_version)
        OURIB_LOG_ONCE(connector->log, OURIB_LOG_WARNING, "wire-version",
                       "a peer speaks wire version %u and ourib here speaks version %u; install "
                       "the same release on every host",
                       version, OURIB_WIRE_VERSION);
    connector->warned_of_version = true;
}

/* Returns what is wrong with the message, or NULL. */
static const char *admit(struct ourib_connector *connector, struct ourib_arrival *arrival,
                         const void *bytes, size_t size)
{
    const struct ourib_message *message = &arrival->message;
    const enum ourib_status status = ourib_message_decode(bytes, size, &arrival->message,
                                                          arrival->id ? NULL : &arrival->envelope);
    if (status == OURIB_ERR_PROTOCOL)
        return "it is malformed";
    if (message->token != connector->address->token)
        return "it lacks our token";
    if (status == OURIB_ERR_UNSUPPORTED) {
        warn_of_version(connector, message->version);
        return "it has another wire version";
    }
    if (!ourib_name_equal(message->target, connector->self))
        return "it is for another process";
    const bool request = message->signal == OURIB_SIGNAL_REQUEST;
    const bool own = ourib_name_equal(message->source, connector->self);
    if ((arrival->id && !request) || (message->to_callee && !own))
        return "it is malformed";
    if (message->target_port != arrival->station->port->index) {
        if (request)
            ourib_post_refuse(connector, arrival, OURIB_SIGNAL_MISWIRED, 0,
                              arrival->station->port->name);
        return "it is for another port";
    }
    return NULL;
}

void ourib_post_deliver(struct ourib_connector *connector, struct ourib_arrival *arrival,
                        const void *bytes, size_t size)
{
    const char *fault = admit(connector, arrival, bytes, size);
    if (fault) {
        ourib_post_drop(connector, fault);
        return;
    }
    const struct ourib_message *message = &arrival->message;
    const struct ourib_route route = {
        message->source, {message->target_port, message->source_port}, message->lane};
    struct ourib_entry *entry =
        message->signal == OURIB_SIGNAL_REQUEST
            ? ourib_route_obtain(connector, &route, message->to_callee)
            : ourib_table_find(&connector->table, &route, message->to_callee);
    if (!entry)
        ourib_post_drop(connector, "it belongs to no route");
    else if (!arrival->id && entry->address &&
             arrival->envelope.source_token != entry->address->token)
        ourib_post_drop(connector, "it lacks the token of the process that it names");
    else
        ourib_route_receive(connector, entry, arrival);
}
