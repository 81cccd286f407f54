/* Processes and the objects that verbs create. The caller of a verb gets a plain libibverbs
 * structure from the heap, whose `handle` is the ref of the object in the arena. */
#ifndef OURIB_SIM_OBJECT_H
#define OURIB_SIM_OBJECT_H

#include "topology.h"

/* One process on one host. A private fabric has one for each host, all with pid 0. */
struct sim_process {
    uint32_t next, host, pid;
    bool dead, gone; /* `gone`: really so, not on command */
    bool fork_safe;
    uint64_t memlock, memlock_hard;
    uint64_t counters[SIM_COUNTERS];
    uint32_t devices[SIM_MAX_CARDS];
    struct ibv_pd *cm_pd[SIM_MAX_CARDS]; /* librdmacm's own, each with its own context */
};

enum sim_kind {
    SIM_CONTEXT,
    SIM_PD,
    SIM_MR,
    SIM_COMP_CHANNEL,
    SIM_CQ,
    SIM_SRQ,
    SIM_QP,
    SIM_AH,
    SIM_CM_CHANNEL,
    SIM_CM_ID,
    SIM_DEFERRED,
    SIM_KINDS
};

struct sim_links {
    uint32_t next, previous;
};

struct sim_object {
    enum sim_kind kind;
    uint32_t process, card, context;
    uint32_t users;   /* objects that must be destroyed first */
    uint32_t unacked; /* events handed out */
    bool internal;    /* no leak if it stays */
    void *handle;     /* valid in its process only */
    struct sim_links all, timer;
    uint64_t wake; /* 0 if no timer runs */
    uint64_t key;  /* 0 if not indexed */
    uint32_t chain;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `object` is a name being declared. */
#define SIM_EACH_OBJECT(object)                                                                    \
    for (struct sim_object *object = sim_at(sim_fabric->objects); object;                          \
         object = sim_at(object->all.next))
/* NOLINTEND(bugprone-macro-parentheses) */

extern uint32_t sim_pid;

struct sim_host *sim_current_host(void);
struct sim_process *sim_current_process(void);
/* What a new thread inherits. No lock. */
uint64_t sim_thread_host(void);
void sim_thread_adopt(uint64_t host);

/* These two need no lock. Without a directory the fabric is private. */
bool sim_fabric_create(const char *description, const char *directory, unsigned hosts);
void sim_fabric_attach(const char *directory);

/* Ends a process as the kernel would. */
void sim_process_kill(struct sim_process *process);

static inline struct sim_process *sim_owner(const struct sim_object *object)
{
    return sim_part(object->process);
}

static inline struct sim_card *sim_card_of(const struct sim_object *object)
{
    return sim_at(object->card);
}

static inline void sim_tally(const struct sim_object *object, enum sim_counter counter, int64_t n)
{
    sim_owner(object)->counters[counter] += (uint64_t)n;
}

/* The object takes process, card and context from `parent`, if there is one. */
void *sim_object_create(enum sim_kind kind, size_t size, const struct sim_object *parent,
                        void *handle);
void sim_object_destroy(struct sim_object *object);
/* Without the lock: waits, as destroying verbs do, until all events are acknowledged. */
void sim_object_await_acks(const struct sim_object *object, const char *verb);
void sim_object_ack(struct sim_object *object, unsigned count);

/* An index by kind, owner (a ref) and number. A search goes on from `after`, if given. */
void sim_index_add(struct sim_object *object, uint32_t owner, uint32_t number);
void *sim_index_find(enum sim_kind kind, uint32_t owner, uint32_t number,
                     const struct sim_object *after);

/* One thread serves the timers of the whole fabric, and calls the function for the object's kind.
 */
void sim_timer_set(struct sim_object *object, uint64_t delay_ns);
void sim_timer_cancel(struct sim_object *object);
uint64_t sim_scaled(uint64_t timeout_ns);
void sim_qp_timer(struct sim_object *object);
void sim_cq_timer(struct sim_object *object);
void sim_cm_timer(struct sim_object *object);
void sim_deferred_timer(struct sim_object *object);
/* These need no lock. */
void sim_timers_start(void);
void sim_timers_stop(void);

/* Events behind a descriptor: the pipe holds one byte whenever the queue holds anything. */
struct sim_event {
    uint32_t next, object;
};

struct sim_events {
    struct sim_fifo queue;
    uint32_t process;
    int fd;
};

int sim_events_open(struct sim_events *events, uint32_t process);
void sim_events_close(struct sim_events *events);
void sim_events_push(struct sim_events *events, struct sim_event *event);
/* Without `is_about`, an event is about the object that it counts against. */
void sim_events_purge(struct sim_events *events, const struct sim_object *object,
                      bool (*is_about)(const struct sim_event *, const struct sim_object *));
/* These three need no lock. The first waits, unless the descriptor is non-blocking, and returns 0,
 * or -1 with errno set. The second calls `take` under the lock if there is an event. The third does
 * both. */
int sim_events_wait(const struct sim_events *events);
bool sim_events_take(struct sim_events *events, void (*take)(const void *event, void *out),
                     void *out);
int sim_events_get(struct sim_events *events, void (*take)(const void *event, void *out),
                   void *out);

/* Starts a verb: counts it, and returns the error that it is to fail with, or 0. */
int sim_call(const char *verb, const struct sim_object *object);
int sim_call_qp(const char *verb, const struct sim_object *object, enum ibv_qp_type type, int mask);

/* Both trace the reason and return `result`. The second is for a breach of the rules. */
int sim_refuse(const struct sim_object *object, int result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
int sim_violation(const struct sim_object *object, int result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

enum sim_break { SIM_BREAK_LOST, SIM_BREAK_EXECUTED, SIM_BREAK_PARTIAL, SIM_BREAK_NONE };
/* Says whether a `break` command strikes this work request. */
enum sim_break sim_break_due(const struct sim_port *port, enum sim_counter operation);
/* Counts a work request, and runs the commands that waited for it. */
void sim_work_request_posted(void);

#endif
