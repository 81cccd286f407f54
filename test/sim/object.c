/* Objects, their index, their timers and their event queues. */
#include "object.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define ALL   offsetof(struct sim_object, all)
#define TIMER offsetof(struct sim_object, timer)

static struct sim_links *links_of(uint32_t object, size_t list)
{
    return (struct sim_links *)((char *)sim_fabric + object + list);
}

static void list_add(uint32_t *head, const struct sim_object *object, size_t list)
{
    *links_of(sim_ref(object), list) = (struct sim_links){.next = *head};
    if (*head)
        links_of(*head, list)->previous = sim_ref(object);
    *head = sim_ref(object);
}

static void list_remove(uint32_t *head, const struct sim_object *object, size_t list)
{
    const struct sim_links *links = links_of(sim_ref(object), list);
    *(links->previous ? &links_of(links->previous, list)->next : head) = links->next;
    if (links->next)
        links_of(links->next, list)->previous = links->previous;
}

static uint64_t index_key(enum sim_kind kind, uint32_t owner, uint32_t number)
{
    /* A ref is a multiple of 8 below 2^30, which leaves room for the kind. */
    return (uint64_t)kind << 60 | (uint64_t)(owner / 8) << 32 | number;
}

static uint32_t *bucket(uint64_t key)
{
    return &sim_fabric->buckets[(key * 0x9e3779b97f4a7c15 >> 40) % SIM_BUCKETS];
}

void sim_index_add(struct sim_object *object, uint32_t owner, uint32_t number)
{
    object->key = index_key(object->kind, owner, number);
    object->chain = *bucket(object->key);
    *bucket(object->key) = sim_ref(object);
}

void *sim_index_find(enum sim_kind kind, uint32_t owner, uint32_t number,
                     const struct sim_object *after)
{
    uint64_t key = index_key(kind, owner, number);
    struct sim_object *object = sim_at(after ? after->chain : *bucket(key));
    while (object && object->key != key)
        object = sim_at(object->chain);
    return object;
}

void *sim_object_create(enum sim_kind kind, size_t size, const struct sim_object *parent,
                        void *handle)
{
    struct sim_object *object = sim_alloc(size);
    object->kind = kind;
    object->handle = handle;
    object->process = parent ? parent->process : sim_ref(sim_current_process());
    if (parent) {
        object->card = parent->card;
        object->context = parent->context;
    }
    list_add(&sim_fabric->objects, object, ALL);
    sim_tally(object, SIM_OBJECTS, 1);
    return object;
}

void sim_object_destroy(struct sim_object *object)
{
    if (object->key) {
        uint32_t *link = bucket(object->key);
        while (*link != sim_ref(object))
            link = &((struct sim_object *)((char *)sim_fabric + *link))->chain;
        *link = object->chain;
    }
    sim_timer_cancel(object);
    list_remove(&sim_fabric->objects, object, ALL);
    sim_tally(object, SIM_OBJECTS, object->internal ? 0 : -1);
    sim_free(object);
}

void sim_object_ack(struct sim_object *object, unsigned count)
{
    sim_order_release();
    SIM_LOCKED;
    if (count > object->unacked)
        sim_die("more events are acknowledged than were handed out");
    object->unacked -= count;
}

void sim_object_await_acks(const struct sim_object *object, const char *verb)
{
    for (uint64_t deadline = sim_now() + 20000 * SIM_MS; sim_now() < deadline; usleep(1000)) {
        SIM_LOCKED;
        if (!object->unacked)
            return;
    }
    sim_die("%s would block for ever: an event was never acknowledged", verb);
}

static struct {
    pthread_t thread;
    pid_t pid; /* of the process in which the thread runs */
    bool stop;
} timers;

static void wake_timers(void)
{
    sim_fabric->timer_futex++;
    syscall(SYS_futex, &sim_fabric->timer_futex, FUTEX_WAKE, 1, NULL, NULL, 0);
}

void sim_timer_set(struct sim_object *object, uint64_t delay_ns)
{
    if (!object->wake)
        list_add(&sim_fabric->timers, object, TIMER);
    object->wake = sim_now() + delay_ns;
    if (object->wake < sim_fabric->timer_sleeps_until) {
        sim_fabric->timer_sleeps_until = object->wake;
        wake_timers();
    }
}

void sim_timer_cancel(struct sim_object *object)
{
    if (object->wake)
        list_remove(&sim_fabric->timers, object, TIMER);
    object->wake = 0;
}

uint64_t sim_scaled(uint64_t timeout_ns)
{
    return SIM_MAX(timeout_ns / sim_fabric->knobs.time_scale, 20 * SIM_US);
}

/* Unlike kill(pid, 0), this takes a zombie for dead. */
static void reap_processes(void)
{
    SIM_EACH (struct sim_process, process, sim_fabric->processes) {
        char byte;
        struct iovec local = {&byte, 1}, remote = {NULL, 1};
        if (!process->gone &&
            syscall(SYS_process_vm_readv, process->pid, &local, 1, &remote, 1, 0) < 0 &&
            errno == ESRCH) {
            sim_process_kill(process);
            process->gone = true;
        }
    }
}

/* Returns the earliest timer. Firing one may set or cancel any other, hence no cursor is kept. */
static struct sim_object *earliest_timer(void)
{
    struct sim_object *earliest = sim_at(sim_fabric->timers);
    for (struct sim_object *object = earliest; object; object = sim_at(object->timer.next))
        if (object->wake < earliest->wake)
            earliest = object;
    return earliest;
}

/* Returns the time of the next timer, or `limit` if that is earlier. */
static uint64_t fire_timers(uint64_t now, uint64_t limit)
{
    static void (*const expire[SIM_KINDS])(struct sim_object *) = {
        [SIM_QP] = sim_qp_timer,
        [SIM_CQ] = sim_cq_timer,
        [SIM_CM_ID] = sim_cm_timer,
        [SIM_DEFERRED] = sim_deferred_timer,
    };
    sim_fabric->timer_sleeps_until = 0;
    for (struct sim_object *object; (object = earliest_timer());) {
        if (object->wake > now)
            return SIM_MIN(object->wake, limit);
        sim_timer_cancel(object);
        expire[object->kind](object);
    }
    return limit;
}

static void *serve_timers(void *unused)
{
    prctl(PR_SET_TIMERSLACK, 1000);
    for (uint64_t next_reaping = 0;;) {
        uint32_t seen;
        uint64_t until;
        {
            SIM_LOCKED;
            if (timers.stop)
                return unused;
            uint64_t now = sim_now();
            if (now >= next_reaping) {
                next_reaping = now + (sim_fabric->shared ? 100 : 100000) * SIM_MS;
                if (sim_fabric->shared)
                    reap_processes();
            }
            until = sim_fabric->timer_sleeps_until = fire_timers(now, next_reaping);
            seen = sim_fabric->timer_futex;
        }
        struct timespec deadline = {(time_t)(until / 1000000000), (long)(until % 1000000000)};
        syscall(SYS_futex, &sim_fabric->timer_futex, FUTEX_WAIT_BITSET, seen, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
    }
}

void sim_timers_start(void)
{
    pid_t self = getpid();
    if (__atomic_exchange_n(&timers.pid, self, __ATOMIC_RELAXED) == self)
        return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&timers.thread, NULL, serve_timers, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        sim_die("cannot start the timer thread: %s", strerror(error));
}

void sim_timers_stop(void)
{
    if (timers.pid != getpid())
        return;
    {
        SIM_LOCKED;
        timers.stop = true;
        wake_timers();
    }
    pthread_join(timers.thread, NULL);
    timers.pid = 0;
    timers.stop = false;
}

/* One descriptor is both ends: closing it must not wake a thread that still waits on it. */
int sim_events_open(struct sim_events *events, uint32_t process)
{
    int ends[2];
    if (syscall(SYS_pipe2, ends, O_CLOEXEC))
        return errno;
    char path[SIM_NAME];
    snprintf(path, sizeof path, "/proc/self/fd/%d", ends[0]);
    events->process = process;
    events->fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    int error = events->fd < 0 ? errno : 0;
    syscall(SYS_close, ends[0]);
    syscall(SYS_close, ends[1]);
    return error;
}

void sim_events_close(struct sim_events *events)
{
    sim_fifo_clear(&events->queue);
    syscall(SYS_close, events->fd);
}

static void ring(const struct sim_events *events)
{
    const struct sim_process *process = sim_at(events->process);
    if (process->pid == sim_pid) {
        syscall(SYS_write, events->fd, "", 1);
        return;
    }
    char path[SIM_NAME];
    snprintf(path, sizeof path, "/proc/%u/fd/%d", process->pid, events->fd);
    long fd = process->dead ? -1 : syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    /* After an exec the number may have come to mean a file; only a pipe has a pipe size. */
    if (fcntl((int)fd, F_GETPIPE_SZ) > 0)
        syscall(SYS_write, fd, "", 1);
    syscall(SYS_close, fd);
}

void sim_events_push(struct sim_events *events, struct sim_event *event)
{
    sim_fifo_push(&events->queue, event);
    if (events->queue.count == 1)
        ring(events);
}

static void drop_event(struct sim_events *events, struct sim_event *previous,
                       struct sim_event *event)
{
    sim_fifo_unlink(&events->queue, previous, event);
    sim_free(event);
    if (events->queue.count)
        return;
    struct pollfd rung = {.fd = events->fd, .events = POLLIN};
    struct timespec no_wait = {0};
    char byte;
    if (syscall(SYS_ppoll, &rung, 1, &no_wait, NULL, 0) != 0)
        syscall(SYS_read, events->fd, &byte, 1);
}

void sim_events_purge(struct sim_events *events, const struct sim_object *object,
                      bool (*is_about)(const struct sim_event *, const struct sim_object *))
{
    struct sim_event *previous = NULL, *event;
    while ((event = sim_at(previous ? previous->next : events->queue.head))) {
        if (is_about ? is_about(event, object) : event->object == sim_ref(object))
            drop_event(events, previous, event);
        else
            previous = event;
    }
}

static bool is_empty(const struct sim_events *events)
{
    SIM_LOCKED;
    return !events->queue.count;
}

int sim_events_wait(const struct sim_events *events)
{
    while (is_empty(events)) {
        struct pollfd readable = {.fd = events->fd, .events = POLLIN};
        const int flags = fcntl(readable.fd, F_GETFL);
        if (flags < 0 || flags & O_NONBLOCK)
            return sim_result(flags < 0 ? errno : EAGAIN);
        if (poll(&readable, 1, -1) < 0 && errno != EINTR)
            return -1;
    }
    return 0;
}

bool sim_events_take(struct sim_events *events, void (*take)(const void *event, void *out),
                     void *out)
{
    {
        SIM_LOCKED;
        struct sim_event *event = sim_at(events->queue.head);
        if (!event)
            return false;
        ((struct sim_object *)sim_at(event->object))->unacked++;
        take(event, out);
        drop_event(events, NULL, event);
    }
    sim_order_acquire();
    return true;
}

int sim_events_get(struct sim_events *events, void (*take)(const void *event, void *out), void *out)
{
    while (!sim_events_take(events, take, out))
        if (sim_events_wait(events))
            return -1;
    return 0;
}
