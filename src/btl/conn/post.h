/* SPDX-License-Identifier: BSD-3-Clause */
/* Posting on a conn, and the completions of what was posted. The caller has checked room and
 * credit, and holds the owner's lock. A post that is refused fails the conn, and recovery then
 * takes care of the request. */
#ifndef OURIB_BTL_CONN_POST_H
#define OURIB_BTL_CONN_POST_H

#include "btl/conn/conn.h"

enum {
    OURIB_CONN_RESERVE = 4, /* send queue slots that data leaves to control packets and probes */
};

/* A signalled request that somebody waits for. */
struct ourib_work {
    struct ourib_list node;
    uint64_t id;                 /* 0 if it was never posted */
    struct ourib_packet *bounce; /* goes back with the work; or NULL */
    uint32_t rdma_bytes;
    bool round_trip; /* its completion proves that the peer's adapter answers */

    /* The rest is for whoever took it. `complete`, unless NULL, is called if it succeeds. */
    void (*complete)(struct ourib_conn *conn, const struct ourib_work *work);
    void *context;
    struct ourib_op *whole; /* an operation that this work alone carries, and that ends with it */
    uint64_t offset, time;
    struct ourib_path path;
    uint32_t epoch;
};

/* NULL if there is none now; the owner is then told, or sees a completion. */
struct ourib_work *ourib_conn_take_work(struct ourib_conn *conn, bool with_bounce);

/* With `read_behind`, a one-byte read follows, so that `work` completes only when a write's bytes
 * are in place. That takes two slots. */
void ourib_conn_post_rdma(struct ourib_conn *conn, struct ourib_work *work,
                          const struct ourib_rdma *rdma, bool read_behind);

/* The same, but the byte that is read is the last one written. */
void ourib_conn_write_and_read_back(struct ourib_conn *conn, struct ourib_work *work,
                                    const struct ourib_rdma *write);

/* Reads a byte from the peer, if there is room; `complete` may be NULL. */
bool ourib_conn_probe(struct ourib_conn *conn,
                      void (*complete)(struct ourib_conn *, const struct ourib_work *));

/* Sends a copy of a packet, so that the original is free at once, and fills in its prefix. With
 * `tracked` the send is a work even if it could go inline. False if there is no bounce buffer now.
 */
bool ourib_conn_send_copy(struct ourib_conn *conn, struct ourib_header *header, bool tracked);

/* Takes a work off its conn, and gives back its bounce buffer. */
OURIB_INLINE void ourib_conn_detach_work(struct ourib_conn *conn, struct ourib_work *work)
{
    if (work->bounce) {
        OURIB_ASSERT(conn->works.bounces > 0);
        ourib_packet_return(work->bounce);
        conn->works.bounces--;
        work->bounce = NULL;
    }
    conn->works.rdma_bytes -= work->rdma_bytes;
    ourib_list_remove(&work->node);
}

OURIB_INLINE void ourib_work_free(struct ourib_conn_owner *owner, struct ourib_work *work)
{
    ourib_pool_return(&owner->works, work);
}

/* `id` has completed without an error. Returns its work's `whole`, or NULL. Completions can come
 * out of order, so each vouches for no work other than its own. */
OURIB_INLINE struct ourib_op *ourib_conn_complete_send(struct ourib_conn *conn, uint64_t id)
{
    ourib_send_queue_complete(&conn->sq, id);
    for (struct ourib_list *node = conn->works.list.next; node != &conn->works.list;
         node = node->next) {
        struct ourib_work *work = OURIB_CONTAINER_OF(node, struct ourib_work, node);
        if (work->id != id)
            continue;
        conn->keepalive.heard |= work->round_trip;
        conn->bytes += work->rdma_bytes;
        if (work->complete)
            work->complete(conn, work);
        struct ourib_op *whole = work->whole;
        ourib_conn_detach_work(conn, work);
        ourib_work_free(conn->owner, work);
        return whole;
    }
    return NULL;
}

/* For the request that is posted next. */
OURIB_INLINE void ourib_conn_track(struct ourib_conn *conn, struct ourib_work *work,
                                   bool round_trip)
{
    work->round_trip = round_trip;
    work->id = conn->sq.last_id + OURIB_SEND_ID_STEP;
    conn->works.rdma_bytes += work->rdma_bytes;
    ourib_list_append(&conn->works.list, &work->node);
}

OURIB_INLINE bool ourib_conn_has_room_for_data(const struct ourib_conn *conn)
{
    return ourib_send_queue_has_room(&conn->sq, OURIB_CONN_RESERVE + 1);
}

OURIB_INLINE void ourib_conn_check_post(struct ourib_conn *conn, int result)
{
    if (OURIB_UNLIKELY(result))
        ourib_conn_fail_call(conn, "ibv_post_send", result);
}

/* ourib_conn_post_rdma for a read or write that is all of an operation, on a device whose
 * completions come from the peer. Of `work`, only `complete`, `context` and `whole` are set. */
OURIB_INLINE void ourib_conn_post_whole(struct ourib_conn *conn, struct ourib_work *work,
                                        struct ourib_rdma rdma)
{
    OURIB_ASSERT(conn->state == OURIB_CONN_UP && !ourib_conn_quirks(conn)->completes_locally);
    work->bounce = NULL;
    work->rdma_bytes = rdma.local.length;
    work->offset = work->time = 0;
    ourib_conn_track(conn, work, true);
    ourib_conn_check_post(conn, ourib_send_queue_rdma(&conn->sq, rdma, IBV_SEND_SIGNALED));
}

OURIB_INLINE void ourib_conn_spend_credit(struct ourib_conn *conn, struct ourib_header *header)
{
    conn->ctrl.due &= (uint8_t)~OURIB_DUE_COUNTS;
    header->prefix = htole32(conn->epoch << 16 | ourib_credits_spend(&conn->credits));
}

OURIB_INLINE unsigned ourib_conn_packet_flags(const struct ourib_conn *conn, uint32_t size)
{
    if (size <= conn->sq.max_inline)
        return IBV_SEND_INLINE;
    return size >= OURIB_SPLIT_PAYLOAD && ourib_conn_quirks(conn)->splits_unsignalled
               ? IBV_SEND_SIGNALED
               : 0;
}

/* These two post a packet that the adapter can read where it lies: it is pinned there, or goes
 * inline. */
OURIB_INLINE void ourib_conn_send(struct ourib_conn *conn, struct ourib_packet *packet,
                                  uint32_t size)
{
    OURIB_ASSERT(conn->state == OURIB_CONN_UP);
    ourib_conn_spend_credit(conn, &packet->header);
    conn->bytes += size;
    const struct ibv_sge bytes = {(uintptr_t)&packet->header, size, packet->pool->key};
    ourib_conn_check_post(
        conn, ourib_send_queue_send(&conn->sq, bytes, ourib_conn_packet_flags(conn, size)));
}

OURIB_INLINE void ourib_conn_write_ring(struct ourib_conn *conn, struct ourib_packet *packet,
                                        uint32_t size)
{
    const uint32_t padded = ourib_ring_padded(size);
    OURIB_ASSERT(conn->state == OURIB_CONN_UP);
    ourib_ring_seal(&conn->ring, &packet->header, size, padded);
    (void)ourib_send_queue_charge(&conn->sq, padded / OURIB_RING_UNIT);
    conn->bytes += padded;
    const struct ibv_sge bytes = {(uintptr_t)&packet->header, padded, packet->pool->key};
    ourib_conn_check_post(conn, ourib_send_queue_write(&conn->sq, bytes, &conn->ring, padded,
                                                       ourib_conn_packet_flags(conn, padded)));
}

/* The same for a short send, which has been charged for. Beyond one unit its padding is zero, and
 * is not sent. */
OURIB_INLINE void ourib_conn_write_ring_inline(struct ourib_conn *conn, struct ourib_header *header,
                                               uint32_t size, uint32_t padded)
{
    const struct ibv_sge bytes = {(uintptr_t)header, ourib_ring_stamp_offset(size, padded) + 1, 0};
    OURIB_ASSERT(conn->state == OURIB_CONN_UP && conn->sq.max_inline >= bytes.length);
    conn->bytes += padded;
    ourib_ring_seal(&conn->ring, header, size, padded);
    ourib_conn_check_post(
        conn, ourib_send_queue_write(&conn->sq, bytes, &conn->ring, padded, IBV_SEND_INLINE));
}

#endif
