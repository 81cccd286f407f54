/* The verbs objects, and how the parts of the adapter call each other. Whichever process posts a
 * work request, or the timer thread, carries it out on behalf of both ends. */
#ifndef OURIB_SIM_QUEUE_H
#define OURIB_SIM_QUEUE_H

#include "object.h"

enum { SIM_MAX_SGE = 32 };

struct sim_context {
    struct sim_object object;
    struct sim_events events;
};

struct sim_comp_channel {
    struct sim_object object;
    struct sim_events events;
};

struct sim_cq {
    struct sim_object object;
    struct sim_fifo ready, delayed;
    uint32_t size, channel;
    bool armed, solicited_only, overrun;
};

/* The receive queue of a queue pair or of an SRQ. */
struct sim_rq {
    struct sim_fifo queue;
    uint32_t max_wr, max_sge, pd;
    bool awaited; /* by a sender */
};

struct sim_recv {
    uint32_t next, num_sge;
    uint64_t wr_id;
    struct ibv_sge sge[];
};

struct sim_srq {
    struct sim_object object;
    struct sim_rq rq;
    uint32_t limit;
};

struct sim_ah {
    struct sim_object object;
    struct ibv_ah_attr attr;
    uint32_t pd;
};

struct sim_qp {
    struct sim_object object;
    enum ibv_qp_type type;
    struct ibv_qp_attr attr; /* its state, limits and sequence numbers too */
    uint32_t number, incarnation;
    uint32_t pd, send_cq, recv_cq, srq;
    bool signal_all;
    struct sim_rq rq;
    struct sim_fifo sq;
    uint32_t sq_used;     /* slots; only polling a completion frees them */
    uint32_t unsignalled; /* slots that the next completion will free */
    uint32_t awaited_rq;
    uint32_t path, path_wiring; /* the remote port, and the wiring for which that holds */
    struct sim_fifo overtaken;  /* UD: datagrams on their way here */
    uint32_t cm_id;             /* iWARP: its connection */
    uint32_t buffered;          /* iWARP: bytes completed and not yet delivered */
    bool silenced;              /* iWARP: the passive side, which has heard nothing yet */
};

struct sim_wqe {
    uint32_t next, num_sge;
    enum ibv_wr_opcode opcode;
    unsigned flags;
    uint64_t wr_id, remote_addr, compare_add, swap, length;
    uint32_t rkey, imm;
    uint32_t copy; /* of the payload, if that was taken at the post */
    uint64_t not_before;
    uint64_t unplaced; /* a shuffled write's missing parts, one bit each */
    enum sim_break fate;
    uint8_t retries, rnr_retries;
    bool executed, completed, buffered, met_rnr;
    struct ibv_sge sge[];
};

/* Memory as an adapter sees it, once keys are checked. */
struct sim_span {
    uint32_t pid, count;
    uint64_t length;
    struct sim_piece {
        uint64_t address, length;
    } piece[SIM_MAX_SGE];
};

static inline struct sim_object *sim_context_of(const struct ibv_context *context)
{
    /* Its ref follows the structure, which has no `handle`. */
    return sim_at(*(const uint32_t *)(context + 1));
}

static inline struct sim_port *sim_qp_port(const struct sim_qp *qp)
{
    return sim_card_port(sim_card_of(&qp->object), qp->attr.port_num);
}

static inline bool sim_is_iwarp(const struct sim_object *object)
{
    return sim_card_of(object)->link == SIM_IWARP;
}

static inline struct sim_rq *sim_qp_rq(struct sim_qp *qp)
{
    return qp->srq ? &((struct sim_srq *)sim_at(qp->srq))->rq : &qp->rq;
}

/* SIM_SENDS, SIM_WRITES, SIM_READS or SIM_ATOMICS. */
static inline enum sim_counter sim_operation(enum ibv_wr_opcode opcode)
{
    return opcode <= IBV_WR_RDMA_WRITE_WITH_IMM ? SIM_WRITES
           : opcode <= IBV_WR_SEND_WITH_IMM     ? SIM_SENDS
           : opcode == IBV_WR_RDMA_READ         ? SIM_READS
                                                : SIM_ATOMICS;
}

static inline bool sim_fetches(enum ibv_wr_opcode opcode)
{
    return sim_operation(opcode) >= SIM_READS;
}

static inline void sim_use(uint32_t object, int change)
{
    if (object)
        ((struct sim_object *)sim_at(object))->users += (uint32_t)change;
}

/* device.c. An event about a port or a card has the context as its object. */
void sim_async_event(const struct sim_object *object, enum ibv_event_type type, uint32_t port);
void sim_async_purge(const struct sim_object *object);
bool sim_card_listed(const struct sim_card *card);
/* Without the lock: a context and its protection domain that are no leak, and their end. */
struct ibv_pd *sim_open_internal(struct sim_card *card, struct sim_process *process);
void sim_close_internal(struct ibv_pd *pd);
/* Without the lock, the whole of a destroying verb. `release` undoes what is special to the kind.
 */
int sim_destroy_verb(const char *verb, uint32_t ref, void (*release)(struct sim_object *));

/* memory.c */
void sim_mr_unpin(struct sim_object *object);
bool sim_span_resolve(struct sim_span *span, uint32_t pd, const struct ibv_sge *sge, uint32_t count,
                      unsigned access);
void sim_span_local(struct sim_span *span, const void *start, uint64_t length);
/* Copies `length` bytes, each once and the last ones last. False if the memory is gone. */
bool sim_copy(const struct sim_span *to, uint64_t to_offset, const struct sim_span *from,
              uint64_t from_offset, uint64_t length);

/* cq.c. `slots` of the send queue come free when the completion is polled. */
void sim_complete(struct sim_qp *qp, uint32_t cq, const struct ibv_wc *wc, uint32_t slots,
                  bool solicited);
void sim_cq_purge(uint32_t cq, const struct sim_qp *qp);
void sim_cq_hasten(uint32_t cq); /* ends all delays */
int sim_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc);
int sim_req_notify_cq(struct ibv_cq *cq, int solicited_only);

/* qp.c */
struct sim_qp *sim_qp_find(const struct sim_card *card, uint32_t number);
int sim_qp_modify(struct sim_qp *qp, const struct ibv_qp_attr *attr, int mask);
void sim_qp_announce(const struct sim_qp *qp); /* traces its attributes */
void sim_qp_fail(struct sim_qp *qp);
void sim_qp_fail_with(struct sim_qp *qp, enum ibv_event_type event);

/* post.c */
int sim_post_send(struct ibv_qp *handle, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int sim_post_recv(struct ibv_qp *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int sim_post_srq_recv(struct ibv_srq *handle, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
bool sim_wqe_memory(const struct sim_qp *qp, const struct sim_wqe *wqe, struct sim_span *span);
void sim_wqe_complete(struct sim_qp *qp, struct sim_wqe *wqe, enum ibv_wc_status status);
/* Completes the oldest send request, and frees it. */
void sim_wqe_retire(struct sim_qp *qp, enum ibv_wc_status status);
void sim_wqe_free(struct sim_qp *qp, struct sim_wqe *wqe);
void sim_qp_flush(struct sim_qp *qp);
/* Uses up the next receive for `data`, if given, and completes it with `wc`. Returns its status. */
enum ibv_wc_status sim_receive(struct sim_qp *qp, const struct sim_span *data, struct ibv_wc *wc,
                               bool solicited);

/* rc.c. `hurry` overrides the delays that faults and iWARP's buffering ask for. */
void sim_rc_run(struct sim_qp *qp, bool hurry);

/* ud.c */
int sim_check_address(const struct sim_object *object, const struct ibv_ah_attr *attr);
void sim_ud_send(struct sim_qp *qp, const struct ibv_send_wr *wr);
void sim_ud_deliver_overtaken(struct sim_qp *qp);

/* cm.c and connection.c */
void sim_cm_hang_up(struct sim_object *id);
void sim_cm_qp_failed(struct sim_qp *qp);
void sim_cm_card_removed(struct sim_object *id);
void sim_cm_close_devices(struct sim_process *process); /* without the lock */
/* iWARP: the queue pair at the other end, if packets get there. `reset` says that they do, and
 * that nobody is left to take them. */
struct sim_qp *sim_cm_peer_qp(const struct sim_qp *qp, bool *reset);

#endif
