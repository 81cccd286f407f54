/* Progress: polls the rings and the rails, then serves each channel that has something to do, by
 * posting what waits, delivering packets in sequence and completing operations. */
#include <stdlib.h>

#include "btl/receive.h"
#include "btl/send.h"
#include "btl/update.h"

enum {
    /* Rings are cheaper to poll than completion queues, and may put those off this often. */
    MOST_POLLS_SKIPPED = 8,
    /* Nesting this deep means that upcalls wait for each other; going deeper cannot help. */
    DEEPEST_DELIVERY = 64,
    OWED_BYTES = 512, /* a ring packet weighs one more for each so many */
};

OURIB_INLINE void upcall(struct ourib_channel *channel, uint8_t tag, void *data, uint32_t length,
                         bool threaded)
{
    const struct ourib_upcalls *upcalls = &channel->engine->upcalls;
    ourib_channel_leave(channel, threaded);
    upcalls->deliver(channel->peer, tag, data, length, upcalls->context);
    ourib_channel_enter(channel, threaded);
}

/* The position is the channel's, so that progress inside an upcall goes on in order. */
static void deliver_batch(struct ourib_channel *channel)
{
    const bool threaded = channel->engine->threaded;
    while (channel->batch != channel->batch_end) {
        struct ourib_batch_item item = {0};
        const size_t left = (size_t)(channel->batch_end - channel->batch);
        if (left >= sizeof item)
            memcpy(&item, channel->batch, sizeof item);
        const uint32_t length = le32toh(item.length);
        if (left % sizeof item || length > left - sizeof item) {
            channel->batch = channel->batch_end;
            ourib_channel_reject(channel, "a batch whose messages overrun it");
            return;
        }
        unsigned char *data = channel->batch + sizeof item;
        channel->batch = data + OURIB_ROUND_UP(length, sizeof item);
        upcall(channel, item.tag, data, length, threaded);
    }
}

static void deliver_part(struct ourib_channel *channel, const void *payload, uint32_t shape)
{
    const uint32_t length = ourib_shape_length(shape), total = channel->parts_length + length;
    if (length == 0 || total > OURIB_LONGEST_MESSAGE) {
        ourib_channel_reject(channel, "parts that add up to no possible message");
        return;
    }
    unsigned char *message = realloc(channel->parts, total);
    if (!message) {
        ourib_channel_fail(channel, OURIB_ERR_NO_MEMORY, "no memory for a message of its");
        return;
    }
    memcpy(message + channel->parts_length, payload, length);
    const bool last = ourib_shape_kind(shape) == OURIB_KIND_LAST_PART;
    channel->parts = last ? NULL : message;
    channel->parts_length = last ? 0 : total;
    if (last) {
        upcall(channel, (uint8_t)shape, message, total, channel->engine->threaded);
        free(message);
    }
}

static OURIB_NOINLINE void deliver_unusual(struct ourib_channel *channel, unsigned char *payload,
                                           uint32_t shape)
{
    const uint32_t length = ourib_shape_length(shape);
    switch (ourib_shape_kind(shape)) {
    case OURIB_KIND_MESSAGE:
        upcall(channel, (uint8_t)shape, payload, length, channel->engine->threaded);
        break;
    case OURIB_KIND_BATCH:
        channel->batch = payload;
        channel->batch_end = payload + length;
        deliver_batch(channel);
        break;
    case OURIB_KIND_PART:
    case OURIB_KIND_LAST_PART:
        deliver_part(channel, payload, shape);
        break;
    default:
        ourib_channel_reject(channel, "a packet of an unknown kind");
    }
    if (shape & OURIB_SHAPE_URGENT)
        channel->owed += OURIB_OWED_LIMIT;
}

OURIB_INLINE void deliver_packet(struct ourib_channel *channel, struct ourib_header *header,
                                 uint32_t shape, bool threaded)
{
    unsigned char *payload = (unsigned char *)(header + 1);
    channel->expected++;
    if (OURIB_LIKELY(!(shape & (OURIB_SHAPE_KIND_MASK | OURIB_SHAPE_URGENT))))
        upcall(channel, (uint8_t)shape, payload, ourib_shape_length(shape), threaded);
    else
        deliver_unusual(channel, payload, shape);
}

static OURIB_NOINLINE void acknowledge_now(struct ourib_channel *channel)
{
    if (!channel->link)
        return;
    channel->link->due |= OURIB_DUE_COUNTS;
    ourib_update_send(channel->link);
}

/* An inner delivery leaves this to the outer one, whose packet is still in use. */
OURIB_INLINE void settle(struct ourib_channel *channel, uint32_t weight)
{
    if (OURIB_UNLIKELY(channel->delivering > 1))
        return;
    channel->owed += channel->expected - channel->delivered + weight;
    channel->delivered = channel->expected;
    if (OURIB_UNLIKELY(channel->owed >= OURIB_OWED_LIMIT))
        acknowledge_now(channel);
}

OURIB_INLINE bool deliver_from_ring(struct ourib_channel *channel, bool threaded)
{
    struct ourib_ring_reader *ring = &channel->ring;
    struct ourib_header *header = ring->next;
    uint32_t shape;
    const enum ourib_ring_state state = ourib_ring_inspect(ring, &shape);
    if (OURIB_UNLIKELY(state != OURIB_RING_WHOLE)) {
        if (state == OURIB_RING_CORRUPT)
            ourib_channel_reject(channel, "a packet that is too long for its ring");
        return false;
    }
    const int32_t lead = ourib_receive_lead(channel, header);
    if (OURIB_UNLIKELY(lead > 0)) {
        if (lead >= OURIB_WINDOW)
            ourib_channel_reject(channel, "a packet beyond its window");
        return false;
    }
    const uint32_t padded = ourib_ring_padded(OURIB_HEADER_SIZE + ourib_shape_length(shape));
    ourib_ring_advance(ring, padded);
    ourib_send_acknowledge(channel, le32toh(header->acknowledged));
    if (OURIB_UNLIKELY(channel->failure != OURIB_OK))
        return false;
    if (OURIB_LIKELY(lead == 0))
        deliver_packet(channel, header, shape, threaded);
    else
        ourib_receive_count_duplicate(channel);
    ourib_ring_clear(header, padded);
    settle(channel, padded / OWED_BYTES);
    return true;
}

static bool deliver_arrival(struct ourib_channel *channel)
{
    struct ourib_arrival *arrival = channel->arrivals;
    const int32_t lead = ourib_receive_lead(channel, &arrival->header);
    if (OURIB_UNLIKELY(channel->failure != OURIB_OK))
        return false;
    if (OURIB_UNLIKELY(lead > 0)) {
        /* What is missing may need these buffers to get here. */
        ourib_receive_park(channel);
        return false;
    }
    channel->arrivals = arrival->next;
    if (OURIB_LIKELY(lead == 0))
        deliver_packet(channel, &arrival->header, le32toh(arrival->header.shape),
                       channel->engine->threaded);
    else
        ourib_receive_count_duplicate(channel);
    ourib_receive_release(arrival);
    settle(channel, 0);
    return true;
}

/* Whether this thread may deliver although an upcall of the channel is under way. */
static OURIB_COLD bool may_join(struct ourib_channel *channel)
{
    if (channel->delivering >= DEEPEST_DELIVERY ||
        (channel->engine->threaded && !pthread_equal(channel->deliverer, pthread_self())))
        return false;
    channel->delivering++;
    deliver_batch(channel);
    channel->delivering--;
    return true;
}

/* Ring and send/receive share one sequence, so the next packet is at the front of one of them. */
OURIB_INLINE int deliver(struct ourib_channel *channel, bool threaded)
{
    if (OURIB_UNLIKELY(channel->delivering) && !may_join(channel))
        return 0;
    if (threaded)
        channel->deliverer = pthread_self();
    channel->delivering++;
    /* Hearing from the peer shows that we are not sending in one long burst. */
    channel->burst_left = channel->burst_limit;
    int count = 0;
    while ((ourib_ring_stirs(&channel->ring) && deliver_from_ring(channel, threaded)) ||
           (channel->arrivals && deliver_arrival(channel))) {
        if (OURIB_UNLIKELY(++count == OURIB_WINDOW)) {
            ourib_channel_schedule(channel);
            break;
        }
    }
    channel->delivering--;
    return count;
}

/* A callback may spin in progress until a later one has run, so the rest stay where a nested call
 * finds them. Those that finish meanwhile wait for the next turn, so that this one ends. */
static int complete_ops(struct ourib_channel *channel, bool threaded)
{
    const int due = (int)ourib_list_length(&channel->finished);
    int count = 0;
    for (; count < due && !ourib_list_empty(&channel->finished); count++) {
        struct ourib_op *op = OURIB_CONTAINER_OF(channel->finished.next, struct ourib_op, node);
        ourib_list_remove(&op->node);
        if (!ourib_list_empty(&channel->finished))
            ourib_channel_schedule(channel);
        ourib_channel_leave(channel, threaded);
        op->complete(op);
        ourib_channel_enter(channel, threaded);
    }
    return count;
}

static OURIB_COLD void report_failure(struct ourib_channel *channel, bool threaded)
{
    const struct ourib_upcalls *upcalls = &channel->engine->upcalls;
    channel->failure_due = false;
    ourib_channel_leave(channel, threaded);
    upcalls->fail(channel->peer, channel->failure,
                  channel->trouble ? channel->trouble : ourib_status_name(channel->failure),
                  upcalls->context);
    ourib_channel_enter(channel, threaded);
}

static int serve(struct ourib_channel *channel, bool threaded)
{
    int count = 0;
    if (channel->held)
        ourib_send_end_burst(channel);
    if (channel->arrivals || ourib_ring_stirs(&channel->ring))
        count += deliver(channel, threaded);
    ourib_channel_flush(channel);
    if (OURIB_UNLIKELY(channel->failure_due))
        report_failure(channel, threaded);
    if (!ourib_list_empty(&channel->finished))
        count += complete_ops(channel, threaded);
    return count;
}

static struct ourib_channel *next_ready(struct ourib_engine *engine, bool threaded)
{
    ourib_lock_take(&engine->lists_lock, threaded);
    struct ourib_channel *channel = engine->ready;
    if (channel) {
        engine->ready = channel->next_ready;
        if (!engine->ready)
            engine->ready_end = &engine->ready;
        ourib_engine_count_ready(engine, -1);
    }
    ourib_lock_drop(&engine->lists_lock, threaded);
    return channel;
}

static OURIB_NOINLINE int serve_ready(struct ourib_engine *engine)
{
    const bool threaded = engine->threaded;
    int count = 0;
    struct ourib_channel *channel;
    for (unsigned turns = ourib_engine_ready_count(engine);
         turns && (channel = next_ready(engine, threaded)); turns--) {
        ourib_lock_take(&channel->lock, threaded);
        channel->scheduled = false;
        count += serve(channel, threaded);
        ourib_lock_drop(&channel->lock, threaded);
    }
    return count;
}

OURIB_INLINE int poll_rings(struct ourib_engine *engine, bool threaded)
{
    int count = 0;
    /* Rings come and go meanwhile; a stale entry is a channel whose ring never stirs. */
    for (unsigned i = 0; i < atomic_load_explicit(&engine->ring_count, memory_order_acquire); i++) {
        struct ourib_channel *channel =
            atomic_load_explicit(&engine->rings[i], memory_order_acquire);
        if (!ourib_lock_try(&channel->lock, threaded))
            continue;
        if (ourib_ring_stirs(&channel->ring))
            count += deliver(channel, threaded);
        ourib_lock_drop(&channel->lock, threaded);
    }
    return count;
}

OURIB_INLINE int progress(struct ourib_engine *engine, bool threaded)
{
    ourib_engine_enter(engine, threaded);
    int count = poll_rings(engine, threaded);
    if (threaded || count == 0 || ++engine->polls_skipped % MOST_POLLS_SKIPPED == 0)
        for (unsigned i = 0; i < engine->rail_count; i++)
            ourib_rail_poll(&engine->rails[i]);
    if (ourib_engine_ready_count(engine))
        count += serve_ready(engine);
    ourib_engine_leave(engine, threaded);
    return count;
}

static OURIB_NOINLINE int progress_threaded(struct ourib_engine *engine)
{
    return progress(engine, true);
}

int ourib_engine_progress(struct ourib_engine *engine)
{
    return OURIB_UNLIKELY(engine->threaded) ? progress_threaded(engine) : progress(engine, false);
}
