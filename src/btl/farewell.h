/* Leaving in good order: each link says goodbye, so that its end is not taken for a fault, and the
 * process lingers until what it sent has been acknowledged or btl_ourib_finalize_timeout passes. */
#ifndef OURIB_BTL_FAREWELL_H
#define OURIB_BTL_FAREWELL_H

#include "btl/engine.h"

/* For the one thread that still uses the transport. The service thread is still running. */
void ourib_farewell(struct ourib_engine engines[OURIB_LANES]);

#endif
