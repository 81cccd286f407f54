/* SPDX-License-Identifier: BSD-3-Clause */
#include "pml/rendezvous.h"

#include <stdlib.h>

struct piece {
    struct ourib_list node;
    size_t length;
    unsigned char bytes[];
};

static struct ourib_pml_receive *receive_of(struct ourib_pml_task *task)
{
    return OURIB_CONTAINER_OF(task, struct ourib_pml_receive, request.task);
}

static void unpack_pieces(const struct ourib_pml *pml, struct ourib_pml_receive *receive)
{
    OURIB_LIST_FOR_EACH (node, &receive->pieces) {
        struct piece *piece = OURIB_CONTAINER_OF(node, struct piece, node);
        pml->params.callbacks.unpack(receive, piece->bytes, piece->length);
        free(piece);
    }
    ourib_list_init(&receive->pieces);
}

/* Takes the message's next bytes, as far as the receive wants them. Returns whether it has all. */
static bool store(struct ourib_pml *pml, struct ourib_pml_receive *receive,
                  const unsigned char *data, size_t length)
{
    struct ourib_pml_request *request = &receive->request;
    length = OURIB_MIN(length, request->length - request->moved);
    if (length && !request->packed) {
        memcpy(request->data + request->moved, data, length);
    } else if (length && !pml->in_service) {
        unpack_pieces(pml, receive);
        pml->params.callbacks.unpack(receive, data, length);
    } else if (length) {
        struct piece *piece = malloc(sizeof *piece + length);
        if (!piece) {
            ourib_pml_fail(pml, request->peer, NULL);
            return false;
        }
        piece->length = length;
        memcpy(piece->bytes, data, length);
        ourib_list_append(&receive->pieces, &piece->node);
    }
    request->moved += length;
    return request->moved == request->length;
}

void ourib_pml_receive_finish(struct ourib_pml *pml, struct ourib_pml_task *task)
{
    struct ourib_pml_receive *receive = receive_of(task);
    unpack_pieces(pml, receive);
    ourib_pml_deregister(pml, &receive->request);
    pml->params.callbacks.received(receive);
}

void ourib_pml_count_async(struct ourib_pml *pml, int change)
{
    const bool before = pml->async_receives;
    pml->async_receives += (size_t)change;
    if (before != (pml->async_receives > 0))
        ourib_engine_want_async(&pml->params.transport->engines[OURIB_LANE_MESSAGES], !before);
}

static void end(struct ourib_pml *pml, const struct ourib_pml_receive *receive)
{
    if (receive->async)
        ourib_pml_count_async(pml, -1);
}

static void post_fin(struct ourib_pml *pml, const struct ourib_pml_receive *receive)
{
    ourib_pml_post_reply(pml, receive->request.peer, OURIB_PML_FIN,
                         (struct ourib_pml_reply){.send_id = receive->send_id});
}

static void ask_for_copy(struct ourib_pml *pml, struct ourib_pml_receive *receive)
{
    struct ourib_pml_request *request = &receive->request;
    if (ourib_pml_name_request(pml, &pml->receives, request))
        ourib_pml_post_reply(pml, request->peer, OURIB_PML_CTS,
                             (struct ourib_pml_reply){.send_id = receive->send_id,
                                                      .receive_id = request->id.key,
                                                      .length = request->length});
}

void ourib_pml_take_data(struct ourib_pml *pml, struct ourib_pml_peer *peer,
                         const unsigned char *message, size_t length)
{
    uint64_t id = 0; /* which no request has */
    if (length >= sizeof id)
        memcpy(&id, message, sizeof id);
    struct ourib_pml_request *request =
        ourib_pml_find_request(pml, &pml->receives, peer, le64toh(id));
    if (!request ||
        !store(pml, receive_of(&request->task), message + sizeof id, length - sizeof id))
        return;
    ourib_hash_remove(&pml->receives, &request->id);
    end(pml, receive_of(&request->task));
    ourib_pml_schedule(pml, &request->task, ourib_pml_receive_finish);
}

void ourib_pml_read_ended(struct ourib_pml *pml, struct ourib_pml_receive *receive,
                          enum ourib_status status)
{
    if (pml->closed)
        return;
    if (status != OURIB_OK && !receive->request.peer->channel) {
        ask_for_copy(pml, receive);
        return;
    }
    receive->request.status = status;
    if (status == OURIB_OK)
        post_fin(pml, receive);
    end(pml, receive);
    ourib_pml_schedule(pml, &receive->request.task, ourib_pml_receive_finish);
}

void ourib_pml_read_complete(struct ourib_op *op)
{
    struct ourib_pml_receive *receive =
        OURIB_CONTAINER_OF(op, struct ourib_pml_receive, transfer.op);
    struct ourib_pml *pml = receive->pml;
    ourib_pml_enter(pml);
    ourib_pml_read_ended(pml, receive, op->status);
    ourib_pml_leave(pml);
}

/* `registration` is NULL if the buffer could not be pinned. */
static void read_remote(struct ourib_pml *pml, struct ourib_pml_receive *receive,
                        struct ourib_registration *registration)
{
    struct ourib_channel *channel = receive->request.peer->channel;
    if (!registration) {
        ask_for_copy(pml, receive);
        return;
    }
    receive->request.registration = registration;
    receive->transfer.registration = registration;
    ourib_channel_lock(channel);
    ourib_rma_start_held(channel, &receive->transfer);
    ourib_channel_unlock(channel);
}

static void start_remote_read(struct ourib_pml *pml, struct ourib_pml_task *task)
{
    struct ourib_pml_receive *receive = receive_of(task);
    struct ourib_registration *registration = ourib_transport_register(
        pml->params.transport, receive->request.data, receive->request.length,
        ourib_pml_access(OURIB_ACCESS_LOCAL_WRITE, receive->request.length));
    ourib_pml_enter(pml);
    read_remote(pml, receive, registration);
    ourib_pml_leave(pml);
}

void ourib_pml_read_in_service(struct ourib_pml *pml, struct ourib_pml_task *task)
{
    struct ourib_pml_receive *receive = receive_of(task);
    ourib_lane_release(pml->lane);
    struct ourib_registration *registration =
        ourib_memory_register_in_service(&pml->params.transport->memory, receive->request.data,
                                         receive->request.length, OURIB_ACCESS_LOCAL_WRITE);
    ourib_lane_seize(pml->lane);
    ourib_pml_service_lock(pml);
    read_remote(pml, receive, registration);
    ourib_pml_service_unlock(pml);
}

static void start_local_read(struct ourib_pml *pml, struct ourib_pml_task *task)
{
    struct ourib_pml_receive *receive = receive_of(task);
    if (receive->request.peer->carrier->read(pml, receive))
        return;
    ourib_pml_enter(pml);
    ask_for_copy(pml, receive);
    ourib_pml_leave(pml);
}

/* The buffer must be registered first, which cannot be done with the PML held. */
static void schedule_read(struct ourib_pml *pml, struct ourib_pml_receive *receive,
                          uint64_t address, const unsigned char *key)
{
    struct ourib_pml_request *request = &receive->request;
    receive->pml = pml;
    receive->transfer = (struct ourib_transfer){.op.complete = ourib_pml_read_complete,
                                                .kind = OURIB_GET,
                                                .local = request->data,
                                                .remote = address,
                                                .size = request->length};
    memcpy(&receive->transfer.keys, key, OURIB_PML_KEY_SIZE);
    request->task.run = request->peer->channel ? start_remote_read : start_local_read;
    ourib_pml_enqueue(pml, request->peer->channel ? &pml->reads : &pml->tasks, &request->task.node);
}

static bool accept_rts(struct ourib_pml *pml, struct ourib_pml_receive *receive,
                       const unsigned char *message)
{
    struct ourib_pml_request *request = &receive->request;
    const struct ourib_pml_rts rts = ourib_pml_rts_decode(message);
    const unsigned char *rest = message + OURIB_PML_RTS_SIZE;
    receive->send_id = rts.send_id;
    receive->size = rts.size;
    request->length = OURIB_MIN(receive->size, receive->capacity);
    if (rts.protocol == OURIB_PML_SYNCHRONOUS) {
        if (!store(pml, receive, rest, receive->size))
            return false;
        request->peer->owed += receive->size + OURIB_PML_OVERHEAD;
    } else if (request->length) {
        if (rts.protocol == OURIB_PML_READ && !request->packed &&
            (pml->params.may_read || !request->peer->channel))
            schedule_read(pml, receive, rts.address, rest);
        else
            ask_for_copy(pml, receive);
        return false;
    }
    post_fin(pml, receive);
    return true;
}

bool ourib_pml_accept(struct ourib_pml *pml, struct ourib_pml_receive *receive,
                      struct ourib_pml_peer *peer, uint8_t kind, const unsigned char *message,
                      size_t length)
{
    struct ourib_pml_request *request = &receive->request;
    bool ended;
    receive->posted.node.envelope = ourib_envelope_decode(message);
    ourib_list_init(&receive->pieces);
    request->peer = peer;
    request->status = OURIB_OK;
    request->registration = NULL;
    request->moved = 0;
    if (kind == OURIB_PML_EAGER) {
        receive->size = length - OURIB_PML_ENVELOPE_SIZE;
        request->length = OURIB_MIN(receive->size, receive->capacity);
        ended = store(pml, receive, message + OURIB_PML_ENVELOPE_SIZE, receive->size);
        ourib_pml_owe(pml, peer, receive->size);
    } else {
        ended = accept_rts(pml, receive, message);
    }
    if (ended)
        end(pml, receive);
    return ended;
}
