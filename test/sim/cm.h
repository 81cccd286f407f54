/* RDMACM, shared by cm.c (identifiers, events), bind.c (addresses) and connection.c (the
 * handshake). */
#ifndef OURIB_SIM_CM_H
#define OURIB_SIM_CM_H

#include "queue.h"

#include <rdma/rdma_cma.h>

enum sim_cm_state {
    SIM_CM_IDLE,
    SIM_CM_BOUND,
    SIM_CM_LISTENING,
    SIM_CM_RESOLVING,
    SIM_CM_ADDRESSED,
    SIM_CM_ROUTED,
    SIM_CM_CONNECTING, /* the request is out */
    SIM_CM_ANSWERED,   /* the reply is in, and rdma_establish is due */
    SIM_CM_REQUESTED,  /* the request is in */
    SIM_CM_ACCEPTED,   /* the reply is out */
    SIM_CM_CONNECTED,
    SIM_CM_CLOSING, /* the disconnect request is out */
    SIM_CM_HUNG_UP, /* the peer's is in, and rdma_disconnect is due */
    SIM_CM_TIMEWAIT,
    SIM_CM_CLOSED,
};

struct sim_cm_channel {
    struct sim_object object;
    struct sim_events events;
};

/* What one side offers in its request or reply. */
struct sim_cm_offer {
    uint32_t qp_number, psn;
    uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count, srq;
    uint8_t length, data[UINT8_MAX];
};

struct sim_cm_id {
    struct sim_object object;
    enum sim_cm_state state;
    uint32_t channel, port, peer, listener;
    uint32_t qp; /* iWARP: that of the connection */
    struct in6_addr local, remote;
    uint16_t local_port, remote_port;
    uint32_t remote_rail;
    enum ibv_mtu mtu;
    uint8_t tos, ack_timeout;
    bool active, unsent, v6_only;
    uint64_t deadline;
    struct sim_cm_offer ours, theirs;
};

/* `struct rdma_cm_id` has no `handle`. */
struct sim_cm_handle {
    struct rdma_cm_id id;
    uint32_t object;
    struct ibv_sa_path_rec path;
};

static inline struct sim_cm_id *sim_cm_id_of(const struct rdma_cm_id *id)
{
    return sim_at(((const struct sim_cm_handle *)id)->object);
}

/* The event carries `offer`, if given, with its private data padded with zeroes to `padded`. */
void sim_cm_notify(struct sim_cm_id *id, enum rdma_cm_event_type type, int status,
                   const struct sim_cm_offer *offer, uint8_t padded);
/* Copies the addresses to where the user reads them. Call it without the lock. */
void sim_cm_show_addresses(struct sim_cm_handle *handle, bool routed);
void sim_cm_attach(struct sim_cm_id *id, const struct sim_port *port);
struct sim_cm_id *sim_cm_find_listener(const struct sim_port *port, const struct sim_cm_id *caller);
void sim_cm_retry_resolving(struct sim_cm_id *id);
/* Sets the timer for another try, or returns false once the deadline has passed. */
bool sim_cm_retry(struct sim_cm_id *id);

int sim_cm_qp_attr(const struct sim_cm_id *id, struct ibv_qp_attr *attr, int *mask);
/* Takes a queue pair from RESET to INIT, or from there on to RTS. */
int sim_cm_move_qp(const struct sim_cm_id *id, struct ibv_qp *qp, enum ibv_qp_state state);
/* What librdmacm does on seeing a reply for an identifier that owns its queue pair. */
int sim_cm_complete(struct sim_cm_id *id, struct ibv_qp *qp);

#endif
