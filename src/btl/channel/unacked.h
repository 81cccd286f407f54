/* SPDX-License-Identifier: BSD-3-Clause */
/* The packets that a channel has sent and the peer has not acknowledged, kept for replay.
 *
 * A short message is packed into a slot that its sequence number names. Every other packet is on
 * the list. So one that is not on the list is in its slot, and holds part of the ring of the
 * channel's conn. Before that conn or its ring changes, the slots are spilled onto the list. */
#ifndef OURIB_BTL_CHANNEL_UNACKED_H
#define OURIB_BTL_CHANNEL_UNACKED_H

#include "btl/conn/conn.h"

enum { OURIB_SLOT_SIZE = 5 * OURIB_RING_UNIT };

/* The bytes that pad a packet of one unit are left from earlier messages to the same peer. */
struct ourib_slot {
    _Alignas(OURIB_RING_UNIT) struct ourib_header header;
    unsigned char payload[OURIB_SLOT_SIZE - sizeof(struct ourib_header)];
};

struct ourib_slots {
    struct ourib_slot slots[OURIB_WINDOW];
    uint32_t ring_claimed[OURIB_WINDOW]; /* as in a packet */
};

struct ourib_unacked {
    struct ourib_slots *shorts;
    struct ourib_packet *first, **end;    /* oldest first */
    uint32_t next_sequence, acknowledged; /* its two ends */
    struct ourib_packet_cache spares;     /* small, and pinned on the rail of the channel's conn */
    uint32_t to_replay;                   /* packets that have lost their conn */
};

/* It must not move. */
void ourib_unacked_init(struct ourib_unacked *unacked, uint32_t first_sequence);
void ourib_unacked_cleanup(struct ourib_unacked *unacked);

/* Allocates the slots if need be. Returns whether there are any. */
bool ourib_unacked_use_slots(struct ourib_unacked *unacked);

/* `conn` is the channel's. Fails if the heap is exhausted. */
enum ourib_status ourib_unacked_spill(struct ourib_unacked *unacked, struct ourib_conn *conn,
                                      struct ourib_heap_packets *heap);

/* Takes in a cumulative acknowledgement that is newer than the last, and not beyond what was sent.
 * `conn` is the channel's, or NULL. */
void ourib_unacked_release(struct ourib_unacked *unacked, uint32_t acknowledged,
                           struct ourib_conn *conn);

/* Tells the ring of the channel's conn how much of it is free. */
void ourib_unacked_release_ring(const struct ourib_unacked *unacked, struct ourib_conn *conn);

/* The conn's ring has changed, so what was written to the old one says nothing of it. */
void ourib_unacked_forget_ring(struct ourib_unacked *unacked, const struct ourib_conn *conn);

/* Marks for replay what was posted on a conn whose queue pair has been destroyed. */
void ourib_unacked_disown(struct ourib_unacked *unacked, const struct ourib_conn *conn);
void ourib_unacked_note_replayed(struct ourib_unacked *unacked, struct ourib_packet *packet,
                                 struct ourib_conn *conn);

OURIB_INLINE uint32_t ourib_unacked_count(const struct ourib_unacked *unacked)
{
    return unacked->next_sequence - unacked->acknowledged;
}

/* Returns the packet's sequence number, as on the wire. */
OURIB_INLINE uint32_t ourib_unacked_append(struct ourib_unacked *unacked,
                                           struct ourib_packet *packet, struct ourib_conn *conn)
{
    OURIB_ASSERT(ourib_unacked_count(unacked) < OURIB_WINDOW);
    packet->next = NULL;
    packet->conn = conn;
    packet->ring_claimed = conn->ring.claimed;
    packet->knows_ring = true;
    *unacked->end = packet;
    unacked->end = &packet->next;
    return htole32(unacked->next_sequence++);
}

/* For the next message, which is to go on `conn`. Its header gets its sequence number. */
OURIB_INLINE struct ourib_slot *ourib_unacked_slot(const struct ourib_unacked *unacked,
                                                   const struct ourib_conn *conn)
{
    const uint32_t sequence = unacked->next_sequence;
    struct ourib_slots *shorts = unacked->shorts;
    struct ourib_slot *slot = &shorts->slots[sequence % OURIB_WINDOW];
    OURIB_ASSERT(ourib_unacked_count(unacked) < OURIB_WINDOW);
    shorts->ring_claimed[sequence % OURIB_WINDOW] = conn->ring.claimed;
    slot->header.sequence = htole32(sequence);
    return slot;
}

/* As ourib_unacked_append, for the message in that slot. */
OURIB_INLINE void ourib_unacked_append_slot(struct ourib_unacked *unacked)
{
    unacked->next_sequence++;
}

/* ourib_unacked_release, for when all are in slots; their part of the ring is released later. False
 * if that is not so, or the acknowledgement is old or false. */
OURIB_INLINE bool ourib_unacked_release_slots(struct ourib_unacked *unacked, uint32_t acknowledged)
{
    if (OURIB_UNLIKELY(unacked->first) ||
        (OURIB_UNLIKELY(acknowledged != unacked->next_sequence) &&
         unacked->next_sequence - acknowledged > ourib_unacked_count(unacked)))
        return false;
    unacked->acknowledged = acknowledged;
    return true;
}

#endif
