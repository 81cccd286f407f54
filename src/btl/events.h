/* What devices report of their own accord, and the state of the ports. Only the service thread
 * calls these. */
#ifndef OURIB_BTL_EVENTS_H
#define OURIB_BTL_EVENTS_H

#include "btl/service.h"

/* Inside the gate. Returns true if a shared receive queue has run low. */
bool ourib_events_read(struct ourib_service *service, const struct ourib_device *device);

/* Inside the gate. Looks at a port, and acts if it has gone down, come up or been lost. */
void ourib_events_check_port(struct ourib_service *service, unsigned index);

/* Anywhere. The next check of its ports acts on it. */
void ourib_events_lose_device(struct ourib_service *service, const struct ourib_device *device);

#endif
