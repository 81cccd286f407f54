/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/mca/fast_path.h"

#include "btl/mca/messages.h"
#include "btl/mca/thread_level.h"

enum {
    MATCH_HEADER = 14, /* ob1's, of a message that it sends eagerly */
    LONGEST_IN_UNIT = OURIB_RING_UNIT - OURIB_HEADER_SIZE - MATCH_HEADER - 1,
    LONGEST_IN_SLOT = OURIB_SLOT_SIZE - OURIB_HEADER_SIZE - MATCH_HEADER - 1,
};

OURIB_INLINE struct ourib_engine *engine(void)
{
    return &ourib_mca.transport.engines[OURIB_LANE_MESSAGES];
}

/* Two moves of `width` bytes, which may overlap. */
OURIB_INLINE void copy_ends(unsigned char *to, const unsigned char *from, size_t size, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + size - width, from + size - width, width);
}

/* A call of memcpy would cost more than the copying. */
OURIB_INLINE void copy_into_unit(unsigned char *to, const unsigned char *from, size_t size)
{
    if (OURIB_LIKELY(size - 8 <= 8)) {
        copy_ends(to, from, size, 8);
    } else if (size > 16) {
        copy_ends(to, from, size, 16);
        to[16] = from[16];
    } else if (size >= 4) {
        copy_ends(to, from, size, 4);
    } else if (size) {
        copy_ends(to, from, size, 1);
        to[size / 2] = from[size / 2];
    }
}

OURIB_INLINE void copy_into_slot(unsigned char *to, const unsigned char *from, size_t size)
{
    if (size <= 64)
        copy_ends(to, from, size, 32);
    else if (size <= 128)
        copy_ends(to, from, size, 64);
    else if (size <= 256)
        copy_ends(to, from, size, 128);
    else
        copy_ends(to, from, size, OURIB_SLOT_SIZE / 2);
}

_Static_assert(LONGEST_IN_UNIT == 2 * 16 + 1, "copy_into_unit copies it whole");

/* Returns whether the message has gone. Without a payload the convertor may be anything. */
OURIB_INLINE bool try_short(struct mca_btl_base_endpoint_t *endpoint,
                            const opal_convertor_t *convertor, const void *header, size_t size,
                            uint8_t tag, bool one_unit, bool threaded)
{
    struct ourib_biased_lock *lane_lock = &engine()->lane.lock;
    struct ourib_channel *channel =
        atomic_load_explicit(&ourib_mca_peer(endpoint)->contacted, memory_order_acquire);
    const size_t length = MATCH_HEADER + size,
                 padded = one_unit ? OURIB_RING_UNIT
                                   : ((OURIB_HEADER_SIZE + length) | (OURIB_RING_UNIT - 1)) + 1;
    const unsigned char *data = NULL;
    OURIB_ASSUME(one_unit == (size <= LONGEST_IN_UNIT));
    if (OURIB_UNLIKELY(!channel || (!threaded && ourib_thread_level_is_multiple())))
        return false;
    if (OURIB_LIKELY(size)) {
        if (OURIB_UNLIKELY(ourib_compat_needs_packing(convertor)))
            return false;
        data = ourib_messages_data(convertor);
    }
    if (!threaded && OURIB_UNLIKELY(!ourib_biased_lock_try_enter(lane_lock))) {
        ourib_biased_lock_leave(lane_lock, false);
        return false;
    }
    if (OURIB_UNLIKELY(!ourib_lock_try(&channel->lock, threaded)))
        return false;
    const bool has_room =
        ourib_send_short_try(channel, one_unit ? OURIB_RING_UNIT - 1 : OURIB_HEADER_SIZE + length);
    if (OURIB_LIKELY(has_room)) {
        OURIB_ASSUME(padded <= OURIB_SLOT_SIZE && one_unit == (padded == OURIB_RING_UNIT));
        struct ourib_slot *slot = ourib_send_short_slot(channel, padded);
        memcpy(slot->payload, header, MATCH_HEADER);
        if (one_unit)
            copy_into_unit(slot->payload + MATCH_HEADER, data, size);
        else
            copy_into_slot(slot->payload + MATCH_HEADER, data, size);
        ourib_send_short_commit(channel, slot, tag, (uint32_t)length, (uint32_t)padded);
    }
    ourib_lock_drop(&channel->lock, threaded);
    ourib_biased_lock_leave(lane_lock, threaded);
    return has_room;
}

/* Those that are volatile stay on the stack unless they are needed. */
#define SENDI_PARAMETERS                                                                           \
    mca_btl_base_module_t *module, struct mca_btl_base_endpoint_t *endpoint,                       \
        opal_convertor_t *convertor, void *header, size_t header_size, size_t size, uint8_t order, \
        const volatile uint32_t flags, mca_btl_base_tag_t tag,                                     \
        mca_btl_base_descriptor_t **const volatile fallback
#define SENDI_ARGUMENTS                                                                            \
    &ourib_mca.module, endpoint, convertor, header, header_size, size, MCA_BTL_NO_ORDER, flags,    \
        tag, fallback

/* Packets of more than one unit get a function of their own, since they need more registers. */
#define DEFINE_SENDI(name, threaded)                                                               \
    static OURIB_NOCLONE int name##_longer(SENDI_PARAMETERS)                                       \
    {                                                                                              \
        (void)module, (void)order;                                                                 \
        return OURIB_LIKELY(header_size == MATCH_HEADER &&                                         \
                            try_short(endpoint, convertor, header, size, tag, false, threaded))    \
                   ? OPAL_SUCCESS                                                                  \
                   : ourib_messages_send_now(SENDI_ARGUMENTS);                                     \
    }                                                                                              \
    static int name(SENDI_PARAMETERS)                                                              \
    {                                                                                              \
        (void)module, (void)order;                                                                 \
        if (OURIB_UNLIKELY(size > LONGEST_IN_UNIT))                                                \
            return size <= LONGEST_IN_SLOT ? name##_longer(SENDI_ARGUMENTS)                        \
                                           : ourib_messages_send_now(SENDI_ARGUMENTS);             \
        return OURIB_LIKELY(header_size == MATCH_HEADER &&                                         \
                            try_short(endpoint, convertor, header, size, tag, true, threaded))     \
                   ? OPAL_SUCCESS                                                                  \
                   : ourib_messages_send_now(SENDI_ARGUMENTS);                                     \
    }

DEFINE_SENDI(sendi_single, false)
DEFINE_SENDI(sendi_threaded, true)

mca_btl_base_module_sendi_fn_t ourib_fast_path_sendi(void)
{
    return ourib_engine_is_threaded(engine()) ? sendi_threaded : sendi_single;
}

static OURIB_NOINLINE int finish(struct ourib_engine *messages, struct ourib_channel *held,
                                 int count)
{
    count = ourib_progress_finish(messages, held, count);
    return count + ourib_transport_progress_atomics(&ourib_mca.transport);
}

static OURIB_NOINLINE int progress_any(void)
{
    ourib_thread_level_follow();
    return ourib_transport_progress(&ourib_mca.transport);
}

OURIB_PROGRESS_DEFINE(poll_single, false, ourib_messages_deliver, finish)
OURIB_PROGRESS_DEFINE(poll_threaded, true, ourib_messages_deliver, finish)

/* Open MPI keeps the function that it was given, even if the thread level rises. */
static int progress_single(void)
{
    if (OURIB_UNLIKELY(ourib_thread_level_is_multiple() || ourib_engine_is_threaded(engine())))
        return progress_any();
    return poll_single(engine());
}

static int progress_threaded(void)
{
    return poll_threaded(engine());
}

mca_btl_base_component_progress_fn_t ourib_fast_path_progress(void)
{
    return ourib_engine_is_threaded(engine()) ? progress_threaded : progress_single;
}
