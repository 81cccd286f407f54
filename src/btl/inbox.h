/* Receive buffers and the queue that they are posted to: a rail's shared receive queue, or one
 * link's own. Only the service thread adds buffers; any thread may repost them. */
#ifndef OURIB_BTL_INBOX_H
#define OURIB_BTL_INBOX_H

#include "btl/memory.h"
#include "util/lock.h"

struct ourib_link;
struct ourib_rail;

/* A received packet: in a posted buffer, whose address is the work request's ID, or copied to the
 * heap to wait there. */
struct ourib_arrival {
    struct ourib_arrival *next;
    struct ourib_link *link; /* that lent the buffer; NULL for a copy */
    uint32_t key;
    _Alignas(16) struct ourib_header header;
    unsigned char payload[];
};

struct ourib_inbox {
    struct ourib_arrival *spare; /* not posted */
    struct ibv_srq *srq;         /* one of these two */
    struct ibv_qp *qp;
    struct ourib_inbox_block *blocks;
    uint32_t spare_count, count;
    uint32_t buffer_size;
    uint16_t batch; /* spare buffers that are worth a call to post */
    bool threaded;
    struct ourib_lock lock;
};

/* Pins `count` more buffers and makes them spare. On failure errno holds the cause. */
enum ourib_status ourib_inbox_add(struct ourib_inbox *inbox, const struct ourib_rail *rail,
                                  uint32_t count);

/* The queue must have been destroyed. */
void ourib_inbox_cleanup(struct ourib_inbox *inbox, struct ourib_memory *memory);

/* These two return how many buffers they posted, or minus the error; the rest stay spare. */
int ourib_inbox_refill(struct ourib_inbox *inbox);
int ourib_inbox_return(struct ourib_inbox *inbox, struct ourib_arrival *arrival);

#endif
