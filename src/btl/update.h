/* Updates: packets outside the sequence that carry credits, acknowledgements and a link's control
 * state. They are acted on as soon as they are polled, by whichever thread, so they work while the
 * program computes. The caller holds the channel. */
#ifndef OURIB_BTL_UPDATE_H
#define OURIB_BTL_UPDATE_H

#include "btl/link.h"

/* Sends what is due, if the link can now; otherwise it stays due. */
void ourib_update_send(struct ourib_link *link);

/* Acts on an update's payload. False if it makes no sense. */
bool ourib_update_receive(struct ourib_link *link, const void *payload, uint32_t length);

#endif
