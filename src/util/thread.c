#include "util/thread.h"

#include <signal.h>

#include "util/clock.h"

int ourib_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

bool ourib_thread_join(pthread_t thread, uint64_t duration)
{
    if (duration == OURIB_NEVER)
        return pthread_join(thread, NULL) == 0;
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    duration += (uint64_t)end.tv_nsec;
    end.tv_sec += (time_t)(duration / OURIB_SECOND);
    end.tv_nsec = (long)(duration % OURIB_SECOND);
    return pthread_timedjoin_np(thread, NULL, &end) == 0;
}
