/* SPDX-License-Identifier: BSD-3-Clause */
/* Transfers by the adapter. Each is cut into pieces, which large ones spread over the rails. A
 * piece that loses its conn is issued again: a read at once, a write when the peer has retired its
 * end.
 *
 * The caller holds the channel, unless a function says otherwise. */
#ifndef OURIB_BTL_RMA_RMA_H
#define OURIB_BTL_RMA_RMA_H

#include "btl/rma/detour.h"
#include "btl/rma/stripes.h"
#include "btl/rma/whole.h"

/* A channel, with what this folder keeps for it. */
struct ourib_rma {
    struct ourib_channel channel;
    struct ourib_list transfers;   /* with pieces still to issue */
    struct ourib_list lost;        /* pieces that have lost their conn */
    struct ourib_list awaiting;    /* atomics.h's operations that wait for the peer's reply */
    struct ourib_stripes *stripes; /* NULL until a transfer has been worth striping */
    /* Bytes in flight on each conn that stripes or whose probes are timed. It starts small and
     * grows as they arrive, so that on a slow link there is work left for the rails that connect
     * later. */
    uint32_t window;
    struct ourib_detours detours;
    struct {
        uint64_t get_bytes, put_bytes, nic_atomics, reissued;
    } counts;
};

/* As those of the channel. */
void ourib_rma_init(struct ourib_rma *rma, struct ourib_engine *engine, struct ourib_peer *peer);
void ourib_rma_cleanup(struct ourib_rma *rma);

static inline struct ourib_rma *ourib_rma_of(struct ourib_channel *channel)
{
    return OURIB_CONTAINER_OF(channel, struct ourib_rma, channel);
}

/* The first enters the channel itself. */
void ourib_rma_start(struct ourib_channel *channel, struct ourib_transfer *transfer);
void ourib_rma_start_held(struct ourib_channel *channel, struct ourib_transfer *transfer);

/* Takes over the works of a conn whose queue pair has been destroyed. */
void ourib_rma_take_works(struct ourib_conn *conn);

/* Ends every operation with an error, once the channel has no queue pair left and will get none. */
void ourib_rma_abandon(struct ourib_channel *channel);

#endif
