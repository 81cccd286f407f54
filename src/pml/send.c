/* SPDX-License-Identifier: BSD-3-Clause */
#include "pml/send.h"

static struct ourib_pml_send *send_of(struct ourib_pml_task *task)
{
    return OURIB_CONTAINER_OF(task, struct ourib_pml_send, request.task);
}

static void finish(struct ourib_pml *pml, struct ourib_pml_task *task)
{
    ourib_pml_deregister(pml, &send_of(task)->request);
    pml->params.callbacks.sent(send_of(task));
}

bool ourib_pml_send_unslotted(struct ourib_pml *pml, struct ourib_pml_peer *peer,
                              struct ourib_envelope envelope, const void *data, size_t size)
{
    struct ourib_channel *channel = peer->channel;
    if (!channel) {
        unsigned char header[OURIB_PML_ENVELOPE_SIZE];
        ourib_envelope_encode(header, envelope);
        return ourib_list_empty(&peer->queue) && !peer->carrier->loops_back &&
               peer->carrier->send(pml, peer, OURIB_PML_EAGER, header, sizeof header, data, size);
    }
    const uint32_t length = (uint32_t)size + OURIB_PML_ENVELOPE_SIZE;
    struct ourib_reservation reservation;
    ourib_channel_lock(channel);
    const bool has_room = ourib_send_reserve(channel, length, &reservation);
    if (OURIB_LIKELY(has_room)) {
        ourib_envelope_encode(reservation.packet->payload, envelope);
        if (size)
            memcpy(reservation.packet->payload + OURIB_PML_ENVELOPE_SIZE, data, size);
        ourib_send_commit(channel, &reservation, OURIB_PML_EAGER, length);
    }
    ourib_channel_unlock(channel);
    return has_room;
}

static bool has_credit(const struct ourib_pml_peer *peer, size_t size)
{
    return peer->credit >= (int64_t)size + OURIB_PML_OVERHEAD;
}

bool ourib_pml_send_is_throttled(struct ourib_pml *pml, const struct ourib_pml_peer *peer,
                                 size_t size)
{
    if (size > peer->eager_limit)
        return false;
    ourib_pml_enter(pml);
    const bool throttled = !has_credit(peer, size);
    ourib_pml_leave(pml);
    return throttled;
}

static bool expose(struct ourib_pml *pml, struct ourib_pml_send *send, void *key)
{
    struct ourib_pml_request *request = &send->request;
    if (!request->peer->channel)
        return request->peer->carrier->expose(send, key);
    struct ourib_registration *registration =
        pml->params.may_read
            ? ourib_transport_register(pml->params.transport, request->data, send->size,
                                       ourib_pml_access(OURIB_ACCESS_REMOTE_READ, send->size))
            : NULL;
    if (registration)
        memcpy(key, &registration->keys, OURIB_PML_KEY_SIZE);
    request->registration = registration;
    return registration;
}

/* `key` is NULL unless the data is exposed. */
static bool announce(struct ourib_pml *pml, struct ourib_pml_send *send, const void *key)
{
    struct ourib_pml_request *request = &send->request;
    struct ourib_pml_peer *peer = request->peer;
    unsigned char header[OURIB_PML_RTS_SIZE];
    struct ourib_pml_message message = {.header = header, .header_size = OURIB_PML_ENVELOPE_SIZE};
    enum ourib_pml_protocol protocol = OURIB_PML_COPY;
    ourib_envelope_encode(header, send->envelope);
    if (send->size <= peer->eager_limit && has_credit(peer, send->size)) {
        peer->credit -= (int64_t)send->size + OURIB_PML_OVERHEAD;
        message.kind = OURIB_PML_EAGER;
        message.data = request->data;
        message.length = send->size;
        message.packed = request->packed ? send : NULL;
        request->task.run = finish;
        if (!send->synchronous)
            return ourib_pml_post(pml, peer, &message, request);
        protocol = OURIB_PML_SYNCHRONOUS;
    } else if (key) {
        message.data = key;
        message.length = OURIB_PML_KEY_SIZE;
        message.wakes = send->size >= OURIB_PML_LEAST_WAKING;
        protocol = OURIB_PML_READ;
    }
    if (!ourib_pml_name_request(pml, &pml->sends, request))
        return false;
    const struct ourib_pml_rts rts = {htole64(request->id.key), htole64(send->size),
                                      htole64(key ? (uintptr_t)request->data : 0),
                                      htole64(protocol)};
    memcpy(header + OURIB_PML_ENVELOPE_SIZE, &rts, sizeof rts);
    message.kind = OURIB_PML_RTS;
    message.header_size = sizeof header;
    (void)ourib_pml_post(pml, peer, &message, NULL);
    return false;
}

bool ourib_pml_send_start(struct ourib_pml *pml, struct ourib_pml_send *send)
{
    struct ourib_pml_request *request = &send->request;
    struct ourib_pml_peer *peer = request->peer;
    unsigned char key[OURIB_PML_KEY_SIZE] = {0};
    request->status = OURIB_OK;
    request->registration = NULL;
    const bool exposed =
        send->size > peer->eager_limit && !request->packed && expose(pml, send, key);
    ourib_pml_enter(pml);
    const bool complete = announce(pml, send, exposed ? key : NULL);
    if (!peer->channel && peer->carrier->loops_back)
        ourib_pml_post_queued(pml, peer);
    ourib_pml_leave(pml);
    return complete;
}

/* Copies the data into messages, until one has to wait. That one runs this again. */
static void stream(struct ourib_pml *pml, struct ourib_pml_task *task)
{
    struct ourib_pml_send *send = send_of(task);
    struct ourib_pml_request *request = &send->request;
    const uint64_t id = htole64(send->receive_id);
    ourib_pml_deregister(pml, request);
    while (request->moved < request->length && request->status == OURIB_OK) {
        struct ourib_pml_message message = {
            .kind = OURIB_PML_DATA,
            .header = &id,
            .header_size = sizeof id,
            .data = request->packed ? NULL : request->data + request->moved,
            /* Packing cannot stop inside an element, so a truncated message may end beyond what
             * the receiver takes. */
            .length = OURIB_MIN(send->size - request->moved, request->peer->fragment_size),
            .packed = request->packed ? send : NULL,
        };
        ourib_pml_enter(pml);
        const bool gone = ourib_pml_post(pml, request->peer, &message, request);
        request->moved += message.length;
        ourib_pml_leave(pml);
        if (!gone)
            return;
    }
    finish(pml, task);
}

void ourib_pml_send_take_reply(struct ourib_pml *pml, struct ourib_pml_peer *peer, uint8_t kind,
                               const void *message, size_t length)
{
    struct ourib_pml_reply reply = {.credit = UINT64_MAX};
    if (length == sizeof reply)
        memcpy(&reply, message, sizeof reply);
    if (le64toh(reply.credit) > pml->params.unexpected_limit - (uint64_t)peer->credit) {
        ourib_pml_fail(pml, peer, "a reply that makes no sense");
        return;
    }
    peer->credit += (int64_t)le64toh(reply.credit);
    struct ourib_pml_request *request =
        kind == OURIB_PML_CREDIT
            ? NULL
            : ourib_pml_find_request(pml, &pml->sends, peer, le64toh(reply.send_id));
    if (!request)
        return;
    struct ourib_pml_send *send = send_of(&request->task);
    ourib_hash_remove(&pml->sends, &request->id);
    send->receive_id = le64toh(reply.receive_id);
    request->length = OURIB_MIN(le64toh(reply.length), send->size);
    request->moved = 0;
    ourib_pml_schedule(pml, &request->task, kind == OURIB_PML_CTS ? stream : finish);
}
