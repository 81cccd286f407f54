#include "util/lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SPINS = 200, NAP_NANOSECONDS = 20000 };

/* The holder may share our core, so waiting must soon give the core away. */
static void back_off(unsigned attempt)
{
    if (attempt >= SPINS)
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

void ourib_lock_wait(struct ourib_lock *lock)
{
    for (unsigned attempt = 0; !ourib_lock_try(lock, true); attempt++)
        back_off(attempt);
}

static bool barrier(int command)
{
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

bool ourib_gate_supported(void)
{
    return barrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) &&
           barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
}

void ourib_gate_init(struct ourib_gate *gate)
{
    atomic_init(&gate->inside, false);
    atomic_init(&gate->wanted, false);
    pthread_mutex_init(&gate->mutex, NULL);
}

void ourib_gate_cleanup(struct ourib_gate *gate)
{
    pthread_mutex_destroy(&gate->mutex);
}

void ourib_gate_give_way(struct ourib_gate *gate)
{
    ourib_gate_leave(gate);
    pthread_mutex_lock(&gate->mutex);
    atomic_store_explicit(&gate->inside, true, memory_order_relaxed);
    pthread_mutex_unlock(&gate->mutex);
}

void ourib_gate_seize(struct ourib_gate *gate)
{
    pthread_mutex_lock(&gate->mutex);
    atomic_store(&gate->wanted, true);
    /* After this the busy thread either sees `wanted`, or we see `inside`. Once the command has
     * worked, it can fail only for a moment's lack of kernel memory. */
    while (!barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        back_off(SPINS);
    for (unsigned attempt = 0; atomic_load_explicit(&gate->inside, memory_order_acquire); attempt++)
        back_off(attempt);
}

void ourib_gate_release(struct ourib_gate *gate)
{
    atomic_store_explicit(&gate->wanted, false, memory_order_release);
    pthread_mutex_unlock(&gate->mutex);
}
