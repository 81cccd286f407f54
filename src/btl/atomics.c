#include "btl/atomics.h"

#include "btl/send.h"

/* A request or a reply on its way out. */
struct letter {
    struct ourib_send send;
    struct ourib_atomics *atomics;
};

/* At the origin, an operation that awaits its reply. At the target, one that the adapter is
 * carrying out. */
struct errand {
    struct ourib_transfer transfer;
    struct ourib_atomics *atomics;
    struct ourib_transfer *asked; /* at the origin */
    struct ourib_channel *origin; /* at the target */
    uint64_t ticket, old_value;
};

static struct errand *errand_of(struct ourib_op *op)
{
    return OURIB_CONTAINER_OF(op, struct errand, transfer.op);
}

static void drop_letter(struct ourib_op *op)
{
    struct letter *letter = OURIB_CONTAINER_OF(op, struct letter, send.op);
    ourib_pool_return(&letter->atomics->letters, letter);
}

static void fail_for_memory(struct ourib_channel *channel)
{
    ourib_channel_lock(channel);
    ourib_channel_fail(channel, OURIB_ERR_NO_MEMORY, "there is no memory for an atomic operation");
    ourib_channel_unlock(channel);
}

static void post(struct ourib_atomics *atomics, struct ourib_channel *channel, uint8_t tag,
                 struct ourib_atomic_message message)
{
    struct letter *letter = ourib_pool_take(&atomics->letters);
    struct ourib_packet *packet = letter ? ourib_send_prepare(channel, sizeof message) : NULL;
    if (!packet) {
        if (letter)
            ourib_pool_return(&atomics->letters, letter);
        fail_for_memory(channel);
        return;
    }
    message = (struct ourib_atomic_message){htole64(message.ticket), htole64(message.address),
                                            htole64(message.operand), htole64(message.compare)};
    memcpy(packet->payload, &message, sizeof message);
    *letter = (struct letter){.send = {.op.complete = drop_letter,
                                       .packet = packet,
                                       .length = sizeof message,
                                       .tag = tag},
                              .atomics = atomics};
    if (ourib_send_submit(channel, &letter->send, 0))
        drop_letter(&letter->send.op);
}

/* This may run on the service thread, which must leave the completion to the program. */
static void hand_back(struct ourib_op *op)
{
    struct errand *errand = errand_of(op);
    struct ourib_atomics *atomics = errand->atomics;
    errand->asked->op.status = op->status;
    ourib_lock_take(&atomics->lock, true);
    ourib_list_append(&atomics->finished, &op->node);
    atomic_store(&atomics->any_finished, true);
    ourib_lock_drop(&atomics->lock, true);
}

enum ourib_status ourib_atomics_start(struct ourib_atomics *atomics, struct ourib_peer *peer,
                                      struct ourib_transfer *transfer)
{
    struct ourib_channel *channel = ourib_peers_channel(atomics->peers, peer, atomics->engine);
    struct errand *errand = channel ? ourib_pool_take(&atomics->errands) : NULL;
    if (!errand)
        return OURIB_ERR_NO_MEMORY;
    const struct ourib_atomic_message request = {atomic_fetch_add(&atomics->sent, 1),
                                                 transfer->remote, transfer->operand,
                                                 transfer->compare};
    const uint8_t tag =
        transfer->kind == OURIB_FETCH_ADD ? OURIB_TAG_FETCH_ADD : OURIB_TAG_COMPARE_SWAP;
    *errand = (struct errand){.transfer.op.complete = hand_back,
                              .atomics = atomics,
                              .asked = transfer,
                              .ticket = request.ticket};
    ourib_channel_lock(channel);
    ourib_list_append(&channel->awaiting, &errand->transfer.op.node);
    ourib_channel_unlock(channel);
    post(atomics, channel, tag, request);
    return OURIB_OK;
}

static void take_reply(struct ourib_channel *channel, const struct ourib_atomic_message *reply,
                       bool done)
{
    struct errand *found = NULL;
    ourib_channel_lock(channel);
    OURIB_LIST_FOR_EACH (node, &channel->awaiting) {
        struct errand *errand = errand_of(OURIB_CONTAINER_OF(node, struct ourib_op, node));
        if (errand->ticket == reply->ticket) {
            found = errand;
            break;
        }
    }
    if (!found)
        ourib_channel_reject(channel, "the result of an atomic operation that nobody asked for");
    else if (!done)
        ourib_channel_fail(channel, OURIB_ERR_INVALID,
                           "it could not carry out an atomic operation at 0x%llx, which must be an "
                           "aligned word of one of its windows",
                           (unsigned long long)reply->address);
    else
        ourib_list_remove(&found->transfer.op.node);
    ourib_channel_unlock(channel);
    if (found && done) {
        found->old_value = reply->operand;
        hand_back(&found->transfer.op);
    }
}

static void reply(const struct errand *errand, bool done)
{
    post(errand->atomics, errand->origin, done ? OURIB_TAG_ATOMIC_DONE : OURIB_TAG_ATOMIC_REFUSED,
         (struct ourib_atomic_message){errand->ticket, errand->transfer.remote, errand->old_value,
                                       0});
}

static void reply_and_drop(struct ourib_op *op)
{
    struct errand *errand = errand_of(op);
    reply(errand, op->status == OURIB_OK);
    ourib_pool_return(&errand->atomics->errands, errand);
}

static void change_word(const struct ourib_registration *window, void *context)
{
    struct errand *errand = context;
    struct ourib_transfer *transfer = &errand->transfer;
    _Atomic uint64_t *word = (_Atomic uint64_t *)(uintptr_t)transfer->remote;
    transfer->keys = window->keys;
    if (window->keys.nic_atomics)
        return;
    errand->old_value = transfer->compare;
    if (transfer->kind == OURIB_FETCH_ADD)
        errand->old_value = atomic_fetch_add(word, transfer->operand);
    else
        atomic_compare_exchange_strong(word, &errand->old_value, transfer->operand);
}

static bool pass_to_adapter(const struct errand *request)
{
    struct ourib_atomics *atomics = request->atomics;
    struct ourib_peer *self = ourib_peers_get(atomics->peers, atomics->engine->self);
    struct ourib_channel *loop =
        self ? ourib_peers_channel(atomics->peers, self, atomics->engine) : NULL;
    struct errand *errand = loop ? ourib_pool_take(&atomics->errands) : NULL;
    if (!errand)
        return false;
    *errand = *request;
    errand->transfer.op.complete = reply_and_drop;
    errand->transfer.local = &errand->old_value;
    ourib_transfer_start(loop, &errand->transfer);
    return true;
}

static void take_request(struct ourib_atomics *atomics, struct ourib_channel *channel,
                         const struct ourib_atomic_message *request, enum ourib_transfer_kind kind)
{
    struct errand errand = {.transfer = {.kind = kind,
                                         .remote = request->address,
                                         .size = sizeof(uint64_t),
                                         .operand = request->operand,
                                         .compare = request->compare},
                            .atomics = atomics,
                            .origin = channel,
                            .ticket = request->ticket};
    const bool found =
        ourib_memory_visit_word(atomics->engine->memory, request->address, change_word, &errand);
    if (!found || !errand.transfer.keys.nic_atomics)
        reply(&errand, found);
    else if (!pass_to_adapter(&errand))
        reply(&errand, false);
}

static void deliver(struct ourib_peer *peer, uint8_t tag, void *data, size_t length, void *context)
{
    struct ourib_channel *channel = atomic_load(&peer->channels[OURIB_LANE_SERVICE]);
    struct ourib_atomic_message message;
    if (length != sizeof message || tag > OURIB_TAG_ATOMIC_REFUSED) {
        ourib_channel_lock(channel);
        ourib_channel_reject(channel, "a malformed atomic operation");
        ourib_channel_unlock(channel);
        return;
    }
    memcpy(&message, data, sizeof message);
    message = (struct ourib_atomic_message){le64toh(message.ticket), le64toh(message.address),
                                            le64toh(message.operand), le64toh(message.compare)};
    if (tag >= OURIB_TAG_ATOMIC_DONE)
        take_reply(channel, &message, tag == OURIB_TAG_ATOMIC_DONE);
    else
        take_request(context, channel, &message,
                     tag == OURIB_TAG_FETCH_ADD ? OURIB_FETCH_ADD : OURIB_COMPARE_SWAP);
}

/* The program learns of it from its operations, which complete with the error. */
static void note_failure(struct ourib_peer *peer, enum ourib_status status, const char *why,
                         void *context)
{
    const struct ourib_atomics *atomics = context;
    (void)peer, (void)status;
    if (!atomic_load(&atomics->engine->leaving))
        OURIB_LOG(atomics->engine->log, OURIB_LOG_ERROR, "%s", why);
}

struct ourib_upcalls ourib_atomics_init(struct ourib_atomics *atomics, struct ourib_engine *engine,
                                        struct ourib_peers *peers)
{
    *atomics = (struct ourib_atomics){.engine = engine, .peers = peers};
    ourib_pool_init(&atomics->letters, sizeof(struct letter), true);
    ourib_pool_init(&atomics->errands, sizeof(struct errand), true);
    ourib_list_init(&atomics->finished);
    return (struct ourib_upcalls){.deliver = deliver, .fail = note_failure, .context = atomics};
}

void ourib_atomics_cleanup(struct ourib_atomics *atomics)
{
    ourib_pool_cleanup(&atomics->letters);
    ourib_pool_cleanup(&atomics->errands);
}

/* One at a time, since a callback may spin in progress until a later one has run. */
static struct errand *take_finished(struct ourib_atomics *atomics)
{
    if (!atomic_load_explicit(&atomics->any_finished, memory_order_relaxed))
        return NULL;
    struct errand *errand = NULL;
    ourib_lock_take(&atomics->lock, true);
    if (!ourib_list_empty(&atomics->finished)) {
        struct ourib_op *op = OURIB_CONTAINER_OF(atomics->finished.next, struct ourib_op, node);
        ourib_list_remove(&op->node);
        errand = errand_of(op);
    }
    atomic_store(&atomics->any_finished, !ourib_list_empty(&atomics->finished));
    ourib_lock_drop(&atomics->lock, true);
    return errand;
}

int ourib_atomics_progress(struct ourib_atomics *atomics)
{
    int count = 0;
    ourib_engine_progress(atomics->engine);
    for (struct errand *errand; (errand = take_finished(atomics)); count++) {
        struct ourib_transfer *asked = errand->asked;
        if (asked->op.status == OURIB_OK && !atomic_load(&atomics->engine->leaving))
            memcpy(asked->local, &errand->old_value, sizeof errand->old_value);
        ourib_pool_return(&atomics->errands, errand);
        asked->op.complete(&asked->op);
    }
    return count;
}
