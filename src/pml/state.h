/* SPDX-License-Identifier: BSD-3-Clause */
/* What the PML's modules share: the PML itself, its peers and its requests.
 *
 * To *hold* the PML is to have entered or seized the message lane and taken the PML's lock. The
 * service thread holds it too, to match messages while the program computes. Whatever may block or
 * calls the user is left as a *task*, which the program's next progress runs with nothing held. */
#ifndef OURIB_PML_STATE_H
#define OURIB_PML_STATE_H

#include "btl/transport.h"
#include "pml/wire.h"

struct ourib_pml;

struct ourib_pml_task {
    struct ourib_list node;
    void (*run)(struct ourib_pml *pml, struct ourib_pml_task *task);
};

/* It lasts as long as the PML. A remote peer has a channel, which is kept, and any other a carrier.
 */
struct ourib_pml_peer {
    struct ourib_channel *channel;
    const struct ourib_pml_carrier *carrier;
    size_t eager_limit, fragment_size; /* of data */
    int64_t credit;                    /* bytes of eager messages that we may still send */
    uint64_t owed;                     /* credit that it has yet to get back */
    void *context, *endpoint;          /* the user's, and the carrier's */
    struct ourib_list queue;           /* messages that its carrier has not taken yet */
    struct ourib_list blocked;         /* in the PML's list while there are any */
    struct ourib_pml_task contact;
    struct ourib_hash_entry entry;
};

/* The user owns a request until its callback, and sets the fields of the first group in each of
 * these three. */
struct ourib_pml_request {
    unsigned char *data;
    bool packed; /* the data is not at `data`, but goes through the user's pack or unpack */

    enum ourib_status status;
    struct ourib_pml_peer *peer; /* the user sets a send's */
    void *registration;          /* the transport's or the carrier's; NULL if there is none */
    size_t length, moved;        /* that the receiver takes, and has been copied so far */
    struct ourib_pml_task task;
    struct ourib_hash_entry id;
};

struct ourib_pml_send {
    struct ourib_pml_request request;
    struct ourib_envelope envelope;
    size_t size;
    bool synchronous;

    uint64_t receive_id;
};

struct ourib_pml_receive {
    struct ourib_pml_request request;
    struct ourib_posted posted; /* its envelope becomes the message's */
    size_t capacity;
    bool async; /* the service thread is to serve it while the program computes */

    size_t size; /* of the message, which may be more than the capacity */
    uint64_t send_id;
    struct ourib_list pieces; /* that the service thread could not unpack */
    struct ourib_transfer transfer;
    struct ourib_pml *pml;
};

/* How messages reach a peer on this host. Only the program's threads call these. */
struct ourib_pml_carrier {
    /* With the PML held. False if there is no room now. Messages must arrive in order. */
    bool (*send)(struct ourib_pml *pml, struct ourib_pml_peer *peer, uint8_t kind,
                 const void *header, size_t header_size, const void *data, size_t length);
    bool loops_back; /* `send` delivers at once, so it gets whole messages, one after another */
    /* With nothing held. `expose` lets the peer read the data with `key`. `read` leads to
     * ourib_pml_read_ended. Each may refuse, and the data is then copied through messages. */
    bool (*expose)(struct ourib_pml_send *send, void *key);
    bool (*read)(struct ourib_pml *pml, struct ourib_pml_receive *receive);
    void (*deregister)(struct ourib_pml_request *request);
};

/* Only the program's threads call these, and only the first two with the PML held. */
struct ourib_pml_callbacks {
    /* Each goes on where the last call ended. `pack` returns how much of `most` it gave. */
    size_t (*pack)(struct ourib_pml_send *send, void *place, size_t most);
    void (*unpack)(struct ourib_pml_receive *receive, const void *data, size_t length);
    void (*sent)(struct ourib_pml_send *send);
    void (*received)(struct ourib_pml_receive *receive);
    /* With the PML held: a peer on this host cannot be served. A channel reports its own. */
    void (*fail)(const struct ourib_pml_peer *peer, const char *cause);
};

struct ourib_pml_params {
    struct ourib_transport *transport;
    struct ourib_pml_callbacks callbacks;
    size_t eager_limit, longest_message; /* by a channel, headers included */
    uint64_t unexpected_limit;           /* a peer's first credit */
    bool may_read;
};

struct ourib_pml {
    struct ourib_lane *lane;
    struct ourib_lock lock;
    atomic_bool busy; /* one of the three lists below may hold something */
    bool in_service;  /* it is the service thread that holds the PML */
    bool closed;
    uint64_t owed_limit;
    struct ourib_pml_params params;
    struct ourib_match match;
    struct ourib_list tasks;
    struct ourib_list reads;                  /* tasks that the service thread may run too */
    struct ourib_list blocked;                /* peers */
    struct ourib_hash peers, sends, receives; /* the last two by ID */
    uint64_t last_id;
    size_t async_receives;
    struct ourib_pool waiting_sends;
    struct ourib_upcalls btl; /* for the transport's other messages, and its failures */
};

/* Needs the PML held, as do the next three. NULL if the heap is exhausted. */
struct ourib_pml_peer *ourib_pml_peer_create(struct ourib_pml *pml, struct ourib_name name,
                                             size_t eager_limit, size_t longest_message);

/* Gives the request an ID, by which the peer's replies name it. */
bool ourib_pml_name_request(struct ourib_pml *pml, struct ourib_hash *table,
                            struct ourib_pml_request *request);

/* NULL, and the peer fails, unless it has a request with this ID in the table. */
struct ourib_pml_request *ourib_pml_find_request(struct ourib_pml *pml, struct ourib_hash *table,
                                                 struct ourib_pml_peer *peer, uint64_t id);

/* Ends all exchange with the peer: it sent `what`, or if that is NULL, the heap is exhausted. */
OURIB_COLD void ourib_pml_fail(struct ourib_pml *pml, struct ourib_pml_peer *peer,
                               const char *what);

/* Needs nothing held. */
void ourib_pml_deregister(struct ourib_pml *pml, struct ourib_pml_request *request);

static inline uint64_t ourib_pml_peer_key(struct ourib_name name)
{
    return (uint64_t)name.job << 32 | name.rank;
}

static inline struct ourib_pml_peer *ourib_pml_peer_find(const struct ourib_pml *pml,
                                                         struct ourib_name name)
{
    struct ourib_hash_entry *entry = ourib_hash_find(&pml->peers, ourib_pml_peer_key(name));
    return entry ? OURIB_CONTAINER_OF(entry, struct ourib_pml_peer, entry) : NULL;
}

OURIB_INLINE bool ourib_pml_is_threaded(const struct ourib_pml *pml)
{
    return ourib_lane_is_threaded(pml->lane);
}

/* For the program's threads. `threaded` is the lane's, passed so that it can be a constant. */
OURIB_INLINE void ourib_pml_enter_as(struct ourib_pml *pml, bool threaded)
{
    ourib_lane_enter(pml->lane, threaded);
    ourib_lock_take(&pml->lock, threaded);
}

OURIB_INLINE void ourib_pml_leave_as(struct ourib_pml *pml, bool threaded)
{
    ourib_lock_drop(&pml->lock, threaded);
    ourib_lane_leave(pml->lane, threaded);
}

static inline void ourib_pml_enter(struct ourib_pml *pml)
{
    ourib_pml_enter_as(pml, ourib_pml_is_threaded(pml));
}

static inline void ourib_pml_leave(struct ourib_pml *pml)
{
    ourib_pml_leave_as(pml, ourib_pml_is_threaded(pml));
}

/* For the service thread, which has seized the lane. */
static inline void ourib_pml_service_lock(struct ourib_pml *pml)
{
    ourib_lane_lock(pml->lane, &pml->lock);
    pml->in_service = true;
}

static inline void ourib_pml_service_unlock(struct ourib_pml *pml)
{
    pml->in_service = false;
    ourib_lane_unlock(pml->lane, &pml->lock);
}

/* Appends to one of the PML's three lists, with the PML held. */
static inline void ourib_pml_enqueue(struct ourib_pml *pml, struct ourib_list *list,
                                     struct ourib_list *node)
{
    ourib_list_append(list, node);
    atomic_store_explicit(&pml->busy, true, memory_order_relaxed);
}

static inline void ourib_pml_schedule(struct ourib_pml *pml, struct ourib_pml_task *task,
                                      void (*run)(struct ourib_pml *, struct ourib_pml_task *))
{
    task->run = run;
    ourib_pml_enqueue(pml, &pml->tasks, &task->node);
}

/* NULL if the list is empty. */
static inline struct ourib_pml_task *ourib_pml_take_task(struct ourib_list *list)
{
    struct ourib_list *node = list->next;
    if (node == list)
        return NULL;
    ourib_list_remove(node);
    return OURIB_CONTAINER_OF(node, struct ourib_pml_task, node);
}

/* From this size on, an RTS goes by send/receive. That costs little beside the transfer, and its
 * completion wakes the receiver's service thread. */
enum { OURIB_PML_LEAST_WAKING = 128 * 1024 };

/* Such a message moves while the ranks compute, which it could not if it were copied. */
static inline unsigned ourib_pml_access(unsigned rights, size_t size)
{
    return size < OURIB_PML_LEAST_WAKING ? rights | OURIB_REGISTER_OPTIONAL : rights;
}

#endif
