/* Two kinds of exclusion. A lock guards a few instructions among several threads. A gate guards
 * everything at once between one busy thread, which pays no atomic instruction for it, and one
 * rare visitor, which pays a system call. */
#ifndef OURIB_UTIL_LOCK_H
#define OURIB_UTIL_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "util/compiler.h"

/* All zero is unlocked. Each call does nothing unless `threaded`. */
struct ourib_lock {
    atomic_bool held;
};

void ourib_lock_wait(struct ourib_lock *lock);

OURIB_INLINE bool ourib_lock_try(struct ourib_lock *lock, bool threaded)
{
    return !threaded || (!atomic_load_explicit(&lock->held, memory_order_relaxed) &&
                         !atomic_exchange_explicit(&lock->held, true, memory_order_acquire));
}

OURIB_INLINE void ourib_lock_take(struct ourib_lock *lock, bool threaded)
{
    if (!ourib_lock_try(lock, threaded))
        ourib_lock_wait(lock);
}

OURIB_INLINE void ourib_lock_drop(struct ourib_lock *lock, bool threaded)
{
    if (threaded)
        atomic_store_explicit(&lock->held, false, memory_order_release);
}

struct ourib_gate {
    atomic_bool inside; /* the busy thread is */
    atomic_bool wanted; /* by the visitor, who holds the mutex meanwhile */
    pthread_mutex_t mutex;
};

/* False if the kernel lacks the barrier that a gate needs; locks must then serve. */
bool ourib_gate_supported(void);

void ourib_gate_init(struct ourib_gate *gate);
void ourib_gate_cleanup(struct ourib_gate *gate);
OURIB_COLD void ourib_gate_give_way(struct ourib_gate *gate);

/* For the busy thread. Not recursive. Even if this fails, leave must follow. */
OURIB_INLINE bool ourib_gate_try_enter(struct ourib_gate *gate)
{
    atomic_store_explicit(&gate->inside, true, memory_order_relaxed);
    /* Pairs with the membarrier in ourib_gate_seize, which makes this a full fence when needed. */
    atomic_signal_fence(memory_order_seq_cst);
    return OURIB_LIKELY(!atomic_load_explicit(&gate->wanted, memory_order_acquire));
}

OURIB_INLINE void ourib_gate_enter(struct ourib_gate *gate)
{
    if (!ourib_gate_try_enter(gate))
        ourib_gate_give_way(gate);
}

OURIB_INLINE void ourib_gate_leave(struct ourib_gate *gate)
{
    atomic_store_explicit(&gate->inside, false, memory_order_release);
}

/* For the visitor. */
void ourib_gate_seize(struct ourib_gate *gate);
void ourib_gate_release(struct ourib_gate *gate);

#endif
