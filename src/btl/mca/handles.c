/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/mca/handles.h"

#include <stdlib.h>
#include <unistd.h>

#include "btl/mca/failure.h"
#include "btl/mca/thread_level.h"
#include "device/names.h"
#include "util/clock.h"

_Static_assert((int)MCA_BTL_REG_FLAG_LOCAL_WRITE == (int)OURIB_ACCESS_LOCAL_WRITE &&
                   (int)MCA_BTL_REG_FLAG_REMOTE_READ == (int)OURIB_ACCESS_REMOTE_READ &&
                   (int)MCA_BTL_REG_FLAG_REMOTE_WRITE == (int)OURIB_ACCESS_REMOTE_WRITE &&
                   (int)MCA_BTL_REG_FLAG_REMOTE_ATOMIC == (int)OURIB_ACCESS_REMOTE_ATOMIC,
               "access flags pass through unchanged");

enum {
    REMOTE_ACCESS =
        OURIB_ACCESS_REMOTE_READ | OURIB_ACCESS_REMOTE_WRITE | OURIB_ACCESS_REMOTE_ATOMIC,
};

struct ourib_keys ourib_keyless;

/* osc/rdma registers a scratch buffer for each window on first use, just as it does the window. If
 * that fails it asks again for ever, and leaks a buffer each time. These tell such a loop. */
static const uint64_t retry_nap = 10 * OURIB_MILLISECOND, longest_retry_gap = OURIB_SECOND / 4,
                      longest_retrying = 5 * OURIB_SECOND;

/* This thread's unbroken series of refusals of one size. All zero is none. */
static _Thread_local struct refusals {
    size_t size;
    uint64_t first, last;
} refusals;

static mca_btl_base_registration_handle_t *handle_of(struct ourib_registration *registration)
{
    return registration ? (mca_btl_base_registration_handle_t *)&registration->keys : NULL;
}

static void end_job_if_stuck(size_t size, uint64_t asked_at)
{
    if (size != refusals.size || asked_at - refusals.last > longest_retry_gap) {
        refusals = (struct refusals){.size = size, .first = asked_at};
    } else if (asked_at - refusals.first < longest_retrying) {
        nanosleep(&(struct timespec){.tv_nsec = (long)retry_nap}, NULL);
    } else {
        OURIB_LOG_ONCE(&ourib_mca.log, OURIB_LOG_ERROR, "window retried",
                       "Open MPI cannot go on without those %s for a window, so the job ends",
                       ourib_size_describe(size).text);
        ourib_failure_exit();
    }
    refusals.last = ourib_clock_now();
}

/* The bounce buffers come first: once a window exists, every put and get must be able to go on. */
static OURIB_NOINLINE struct ourib_registration *register_window(void *address, size_t size,
                                                                 unsigned access)
{
    const uint64_t asked_at = ourib_clock_now();
    struct ourib_registration *registration =
        ourib_bounce_reserve(&ourib_mca.transport.bounce)
            ? ourib_transport_register(&ourib_mca.transport, address, size,
                                       access | OURIB_REGISTER_ESSENTIAL)
            : NULL;
    if (registration) {
        refusals = (struct refusals){0};
        return registration;
    }
    struct ourib_error error;
    ourib_memory_explain_refusal(&ourib_mca.transport.memory, size, &error);
    OURIB_LOG_ONCE(&ourib_mca.log, OURIB_LOG_ERROR, "window",
                   "%s for a one-sided window cannot be registered: %s",
                   ourib_size_describe(size).text, error.text);
    end_job_if_stuck(size, asked_at);
    return NULL;
}

/* ob1 asks for remote reads or writes, and without a handle packs the message. osc/rdma cannot do
 * without. A window brings the bounce buffers, as above. */
static OURIB_NOINLINE struct ourib_registration *register_gpu(void *address, size_t size,
                                                              unsigned access)
{
    const uint64_t asked_at = ourib_clock_now();
    const bool window = access & OURIB_ACCESS_REMOTE_ATOMIC;
    struct ourib_registration *registration =
        !window || ourib_bounce_reserve(&ourib_mca.transport.bounce)
            ? ourib_gpu_register(&ourib_mca.transport.gpu, address, size, access)
            : NULL;
    if (registration)
        refusals = (struct refusals){0};
    if (registration || (!window && access & REMOTE_ACCESS))
        return registration;
    struct ourib_error error;
    ourib_memory_explain_refusal(&ourib_mca.transport.memory, (size_t)getpagesize(), &error);
    OURIB_LOG_ONCE(&ourib_mca.log, OURIB_LOG_ERROR, "gpu window",
                   "no host memory can be pinned to stage a GPU buffer: %s", error.text);
    end_job_if_stuck(size, asked_at);
    return NULL;
}

static mca_btl_base_registration_handle_t *register_memory(mca_btl_base_module_t *module,
                                                           struct mca_btl_base_endpoint_t *endpoint,
                                                           void *address, size_t size,
                                                           uint32_t flags)
{
    (void)module, (void)endpoint;
    ourib_thread_level_follow();
    const unsigned access = flags & (OURIB_ACCESS_LOCAL_WRITE | REMOTE_ACCESS);
    if (OURIB_UNLIKELY(ourib_compat_is_gpu_memory(address)))
        return handle_of(register_gpu(address, size, access));
    if (access & OURIB_ACCESS_REMOTE_ATOMIC)
        return handle_of(register_window(address, size, access));
    /* ob1 asks for these, and without a handle copies the message. */
    if (access & REMOTE_ACCESS)
        return handle_of(ourib_transport_register(&ourib_mca.transport, address, size,
                                                  access | OURIB_REGISTER_OPTIONAL));
    struct ourib_registration *registration =
        ourib_transport_register(&ourib_mca.transport, address, size, access);
    if (OURIB_LIKELY(registration) || !ourib_bounce_is_reserved(&ourib_mca.transport.bounce))
        return handle_of(registration);
    /* The operation goes on, with or without a scratch buffer. */
    refusals = (struct refusals){0};
    return (mca_btl_base_registration_handle_t *)&ourib_keyless;
}

static int deregister_memory(mca_btl_base_module_t *module,
                             mca_btl_base_registration_handle_t *handle)
{
    (void)module;
    ourib_thread_level_follow();
    struct ourib_registration *registration = ourib_handle_registration(handle);
    if (!registration)
        return OPAL_SUCCESS;
    if (OURIB_HAS_ACCELERATOR && OURIB_UNLIKELY(registration->keys.memory != OURIB_MEMORY_HOST))
        ourib_gpu_deregister(&ourib_mca.transport.gpu, registration);
    else
        ourib_transport_deregister(&ourib_mca.transport, registration);
    return OPAL_SUCCESS;
}

void ourib_handles_install(mca_btl_base_module_t *module)
{
    module->btl_registration_handle_size = sizeof(struct ourib_keys);
    module->btl_register_mem = register_memory;
    module->btl_deregister_mem = deregister_memory;
}
