/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/mca/onesided.h"

#include "btl/mca/accelerator.h"
#include "btl/mca/failure.h"
#include "btl/mca/handles.h"
#include "btl/mca/region_lock.h"
#include "btl/mca/thread_level.h"
#include "btl/mca/ulfm.h"

/* What all operations are called with. */
struct call {
    struct mca_btl_base_endpoint_t *endpoint;
    mca_btl_base_registration_handle_t *local_handle;
    mca_btl_base_rdma_completion_fn_t callback;
    void *context, *data;
};

struct request {
    struct ourib_bounce_op op; /* with a registered origin, only its transfer is used */
    struct call call;
    uint64_t discarded;  /* the old value of an atomic that fetches nothing */
    bool hides_own_lock; /* see region_lock.h */
};

static bool region_lock_deadlocks;

/* Every completion reaches Open MPI through here. */
static void call_back(const struct call *call, void *local, enum ourib_status status)
{
    if (OURIB_UNLIKELY(ourib_mca.leaving))
        return;
    /* osc/rdma does not look at the status, so a failure would pass for success. */
    if (OURIB_UNLIKELY(status != OURIB_OK))
        ourib_failure_raise(ourib_mca_peer(call->endpoint), status);
    if (OURIB_LIKELY(call->callback) && !ourib_ulfm_has_failed(ourib_mca_peer(call->endpoint)))
        call->callback(&ourib_mca.module, call->endpoint, local, call->local_handle, call->context,
                       call->data, ourib_mca_code(status));
}

static OURIB_NOINLINE void complete(struct ourib_op *op)
{
    struct request *request = OURIB_CONTAINER_OF(op, struct request, op.transfer.op);
    const struct call call = request->call;
    const enum ourib_status status = op->status;
    void *local = request->op.transfer.local;
    if (OURIB_UNLIKELY(request->hides_own_lock) && !ourib_mca.leaving)
        *(uint64_t *)local &= ~OURIB_REGION_LOCK_EXCLUSIVE;
    if (local == &request->discarded)
        local = NULL;
    ourib_pool_return(&ourib_mca.requests, request);
    call_back(&call, local, status);
}

/* The same for a put or get, which seldom needs any of that care. */
static void complete_transfer(struct ourib_op *op)
{
    struct request *request = OURIB_CONTAINER_OF(op, struct request, op.transfer.op);
    const struct call *call = &request->call;
    if (OURIB_UNLIKELY(op->status != OURIB_OK || ourib_mca.leaving || !call->callback ||
                       ourib_mca.requests.threaded || (OURIB_HAS_ULFM && ourib_mca.ulfm))) {
        complete(op);
        return;
    }
    /* No other thread can take the request before its fields have been read. */
    ourib_pool_return_as(&ourib_mca.requests, request, false);
    call->callback(&ourib_mca.module, call->endpoint, request->op.transfer.local,
                   call->local_handle, call->context, call->data, OPAL_SUCCESS);
}

/* The gets that osc/rdma makes for the program have callback data; its own have none. */
OURIB_INLINE bool may_touch_region_lock(const struct ourib_transfer *transfer,
                                        const struct call *call)
{
    return region_lock_deadlocks && transfer->size == sizeof(uint64_t) &&
           (transfer->kind >= OURIB_FETCH_ADD || (transfer->kind == OURIB_GET && !call->data));
}

OURIB_INLINE enum ourib_status hand_over(struct request *request, struct ourib_peer *peer)
{
    struct ourib_bounce_op *op = &request->op;
    if (OURIB_HAS_ACCELERATOR && OURIB_UNLIKELY(ourib_transfer_has_gpu(&op->transfer)) &&
        !ourib_transfer_is_atomic(&op->transfer))
        return ourib_transport_gpu_transfer(&ourib_mca.transport, peer, &op->transfer);
    if (OURIB_LIKELY(op->transfer.registration || op->transfer.kind >= OURIB_FETCH_ADD))
        return ourib_transport_transfer(&ourib_mca.transport, peer, &op->transfer);
    return ourib_transport_bounce(&ourib_mca.transport, peer, op);
}

static OURIB_NOINLINE int submit(struct request *request, struct ourib_peer *peer)
{
    const enum ourib_status status = hand_over(request, peer);
    if (OURIB_UNLIKELY(status != OURIB_OK))
        ourib_pool_return(&ourib_mca.requests, request);
    return ourib_mca_code(status);
}

OURIB_INLINE bool try_whole(struct ourib_transfer *transfer, struct ourib_peer *peer, bool put)
{
    struct ourib_engine *engine = &ourib_mca.transport.engines[OURIB_LANE_MESSAGES];
    struct ourib_channel *channel = atomic_load_explicit(&peer->contacted, memory_order_acquire);
    return channel && transfer->registration && !ourib_engine_is_threaded(engine) &&
           !(OURIB_HAS_ACCELERATOR && ourib_transfer_has_gpu(transfer)) &&
           ourib_rma_try_whole(engine, channel, transfer, put);
}

/* What differs between the operations. Only atomics have the last two. */
struct operation {
    enum ourib_transfer_kind kind;
    void *local;
    uint64_t remote;
    size_t size;
    uint64_t operand, compare;
};

/* Clearing the request would cost more than all the rest, so each field is set by name. */
OURIB_INLINE int start(struct operation asked, const void *remote_handle, struct call call)
{
    const bool atomic = asked.kind >= OURIB_FETCH_ADD;
    if (OURIB_UNLIKELY(!remote_handle || (!atomic && !call.local_handle)))
        return OPAL_ERR_BAD_PARAM;
    ourib_thread_level_follow();
    struct request *request = ourib_pool_take(&ourib_mca.requests);
    if (OURIB_UNLIKELY(!request))
        return OPAL_ERR_OUT_OF_RESOURCE;
    struct ourib_peer *peer = ourib_mca_peer(call.endpoint);
    struct ourib_transfer *transfer = &request->op.transfer;
    request->call = call;
    transfer->op.complete = atomic ? complete : complete_transfer;
    transfer->local = asked.local;
    transfer->remote = asked.remote;
    transfer->size = asked.size;
    if (atomic) {
        transfer->operand = asked.operand;
        transfer->compare = asked.compare;
    }
    memcpy(&transfer->keys, remote_handle, sizeof transfer->keys);
    transfer->kind = asked.kind;
    transfer->into_gpu = false;
    transfer->ports_to_flush = 0;
    request->hides_own_lock =
        may_touch_region_lock(transfer, &call) && ourib_region_lock_observe(peer, transfer);
    if (asked.kind == OURIB_FETCH_ADD && !asked.local)
        transfer->local = &request->discarded;
    transfer->registration = ourib_handle_registration(call.local_handle);
    return !atomic && OURIB_LIKELY(try_whole(transfer, peer, asked.kind == OURIB_PUT))
               ? OPAL_SUCCESS
               : submit(request, peer);
}

static int put(mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint, void *local,
               uint64_t remote, mca_btl_base_registration_handle_t *local_handle,
               mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void)module, (void)flags, (void)order;
    return start((struct operation){OURIB_PUT, local, remote, size, 0, 0}, remote_handle,
                 (struct call){endpoint, local_handle, callback, context, data});
}

static int get(mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint, void *local,
               uint64_t remote, mca_btl_base_registration_handle_t *local_handle,
               mca_btl_base_registration_handle_t *remote_handle, size_t size, int flags, int order,
               mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void)module, (void)flags, (void)order;
    return start((struct operation){OURIB_GET, local, remote, size, 0, 0}, remote_handle,
                 (struct call){endpoint, local_handle, callback, context, data});
}

static void copy_keys(const struct ourib_registration *window, void *keys)
{
    *(struct ourib_keys *)keys = window->keys;
}

/* In a window on one host, osc/rdma of 4.1 has no handle for a rank's own memory. If we refused, it
 * would change the word with plain stores, while the other ranks' atomics take no lock. */
static OURIB_NOINLINE int start_on_own_window(struct operation asked, struct call call)
{
    struct ourib_transport *transport = &ourib_mca.transport;
    struct ourib_keys keys;
    if (!call.endpoint ||
        !ourib_name_equal(ourib_mca_peer(call.endpoint)->name, transport->params.self) ||
        !ourib_memory_visit_word(&transport->memory, asked.remote, copy_keys, &keys))
        return OPAL_ERR_BAD_PARAM;
    /* As a message it reaches the adapter over the loopback that other ranks' messages use. */
    keys.nic_atomics = 0;
    return start(asked, &keys, call);
}

/* Only what every adapter with atomics can do is accepted: 64-bit add and compare-and-swap.
 * osc/rdma builds the rest from those, but only after this code; NOT_AVAILABLE would make it loop.
 */
OURIB_INLINE int start_atomic(struct operation asked, int flags, const void *remote_handle,
                              struct call call)
{
    if (flags & (MCA_BTL_ATOMIC_FLAG_32BIT | MCA_BTL_ATOMIC_FLAG_FLOAT) ||
        asked.remote % sizeof(uint64_t))
        return OPAL_ERR_NOT_SUPPORTED;
    return OURIB_LIKELY(remote_handle) ? start(asked, remote_handle, call)
                                       : start_on_own_window(asked, call);
}

static int fetch_and_op(mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint,
                        void *local, uint64_t remote,
                        mca_btl_base_registration_handle_t *local_handle,
                        mca_btl_base_registration_handle_t *remote_handle,
                        mca_btl_base_atomic_op_t operation, uint64_t operand, int flags, int order,
                        mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void)module, (void)order;
    if (operation != MCA_BTL_ATOMIC_ADD)
        return OPAL_ERR_NOT_SUPPORTED;
    return start_atomic(
        (struct operation){OURIB_FETCH_ADD, local, remote, sizeof operand, operand, 0}, flags,
        remote_handle, (struct call){endpoint, local_handle, callback, context, data});
}

/* Without this, osc/rdma needs a buffer for the old value to release a lock. It does so in a put's
 * callback, before it frees that put's buffer, and spins for ever if there is no other. */
static int atomic_op(mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint,
                     uint64_t remote, mca_btl_base_registration_handle_t *remote_handle,
                     mca_btl_base_atomic_op_t operation, uint64_t operand, int flags, int order,
                     mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    return fetch_and_op(module, endpoint, NULL, remote, NULL, remote_handle, operation, operand,
                        flags, order, callback, context, data);
}

static int compare_and_swap(mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint,
                            void *local, uint64_t remote,
                            mca_btl_base_registration_handle_t *local_handle,
                            mca_btl_base_registration_handle_t *remote_handle, uint64_t compare,
                            uint64_t value, int flags, int order,
                            mca_btl_base_rdma_completion_fn_t callback, void *context, void *data)
{
    (void)module, (void)order;
    return start_atomic(
        (struct operation){OURIB_COMPARE_SWAP, local, remote, sizeof value, value, compare}, flags,
        remote_handle, (struct call){endpoint, local_handle, callback, context, data});
}

void ourib_onesided_install(mca_btl_base_module_t *module, bool threaded)
{
    int allowed = ourib_mca.config.flags & (OURIB_FLAG_PUT | OURIB_FLAG_GET);
    ourib_pool_init(&ourib_mca.requests, sizeof(struct request), threaded);
    region_lock_deadlocks = ourib_compat_region_lock_deadlocks();
    /* A put needs reads too, to learn that it has landed. */
    for (unsigned i = 0; i < ourib_mca.ports.port_count; i++)
        if (!ourib_mca.ports.ports[i].caps.initiator_depth)
            allowed = 0;
    if (!allowed)
        return;
    module->btl_flags |= (uint32_t)allowed | OURIB_REMOTE_COMPLETION | MCA_BTL_FLAGS_ATOMIC_FOPS |
                         MCA_BTL_FLAGS_ATOMIC_OPS;
    module->btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
    ourib_handles_install(module);
    if (allowed == (OURIB_FLAG_PUT | OURIB_FLAG_GET))
        ourib_accelerator_install(module);
    /* Transfers are cut to the device's limit further down. */
    module->btl_put_limit = module->btl_get_limit = SIZE_MAX;
    module->btl_put = allowed & OURIB_FLAG_PUT ? put : NULL;
    module->btl_get = allowed & OURIB_FLAG_GET ? get : NULL;
    module->btl_atomic_op = atomic_op;
    module->btl_atomic_fop = fetch_and_op;
    module->btl_atomic_cswap = compare_and_swap;
}
