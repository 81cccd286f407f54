/* A channel's state for people: sequence numbers, queues, and each link's credits. */
#ifndef OURIB_BTL_DUMP_H
#define OURIB_BTL_DUMP_H

#include "btl/channel.h"

struct ourib_dump {
    char text[3072];
};

/* Starts with the peer's name. The caller holds the channel. */
struct ourib_dump ourib_dump_channel(const struct ourib_channel *channel);

#endif
