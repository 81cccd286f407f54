/* Keeps a route's time: when to repeat a message, when to give up a way, and when to ask again.
 * Only the connector's thread may call it. */
#ifndef OURIB_CONNECT_PACE_H
#define OURIB_CONNECT_PACE_H

#include "connect/internal.h"

uint32_t ourib_pace_draw(struct ourib_connector *connector);

/* These three plan the next request, if the route is wanted. */
void ourib_pace_ask_now(struct ourib_connector *connector, struct ourib_entry *entry);
/* Leaves time for the peer's request, which has outranked ours. */
void ourib_pace_yield(struct ourib_connector *connector, struct ourib_entry *entry);
/* Also counts the failed attempt. */
void ourib_pace_back_off(struct ourib_connector *connector, struct ourib_entry *entry,
                         enum ourib_status cause);

/* Of the present phase of the handshake, from now. */
void ourib_pace_set_deadline(struct ourib_connector *connector, struct ourib_entry *entry);
/* Makes the entry due at its deadline, or when a datagram is to be repeated. */
void ourib_pace_await(struct ourib_connector *connector, struct ourib_entry *entry);
void ourib_pace_begin_phase(struct ourib_connector *connector, struct ourib_entry *entry);
/* After a repeat. */
void ourib_pace_await_longer(struct ourib_connector *connector, struct ourib_entry *entry);

#endif
