/* Threads of our own inside somebody else's program. */
#ifndef OURIB_UTIL_THREAD_H
#define OURIB_UTIL_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* As pthread_create, with all signals blocked: the program's handlers must run on its threads. */
int ourib_thread_start(pthread_t *thread, void *(*run)(void *), void *argument);

/* Joins the thread if it ends within `duration`, in nanoseconds or OURIB_NEVER. */
bool ourib_thread_join(pthread_t thread, uint64_t duration);

#endif
