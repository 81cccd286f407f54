/* SPDX-License-Identifier: BSD-3-Clause */
/* Everything that the datapath sends to a peer. All fields are little-endian, and
 * OURIB_WIRE_VERSION covers them. docs/maintainers/architecture.md describes the protocol. */
#ifndef OURIB_BTL_WIRE_H
#define OURIB_BTL_WIRE_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>

#include "connect/callbacks.h"
#include "mem/memory.h"

enum {
    OURIB_WINDOW = 64,              /* packets that may be unacknowledged on a channel */
    OURIB_LEAST_CREDITS = 4,        /* fewer would leave no room between data and control packets */
    OURIB_MOST_CREDITS = 1024,      /* far below what the 16-bit count can tell apart */
    OURIB_LONGEST_MESSAGE = 1 << 19 /* after reassembly */
};

/* Starts every packet, whether it travels by send/receive or through a ring. */
struct ourib_header {
    /* By send/receive: receives reposted on this connection so far (low half), and the connection's
     * epoch. In a ring: the seal. */
    uint32_t prefix;
    uint32_t sequence;     /* of this packet on its channel; a control packet takes none */
    uint32_t acknowledged; /* every packet before this one has been delivered */
    uint32_t shape;        /* tag (8 bits), length of the payload (20), kind (3), urgent (1) */
};

enum ourib_kind {
    OURIB_KIND_MESSAGE,
    OURIB_KIND_BATCH,     /* several messages, each behind a struct ourib_batch_item */
    OURIB_KIND_PART,      /* of a message that is larger than the receiver's buffers */
    OURIB_KIND_LAST_PART, /* carries the tag */
    OURIB_KIND_CTRL,      /* no payload, or a struct ourib_ctrl */
};

enum { OURIB_SHAPE_LENGTH_SHIFT = 8, OURIB_SHAPE_KIND_SHIFT = 28 };

/* The sender is short of buffers: acknowledge at once. */
#define OURIB_SHAPE_URGENT (UINT32_C(1) << 31)

static inline uint32_t ourib_shape(enum ourib_kind kind, uint8_t tag, uint32_t length)
{
    return (length << OURIB_SHAPE_LENGTH_SHIFT) + ((uint32_t)kind << OURIB_SHAPE_KIND_SHIFT) + tag;
}

static inline enum ourib_kind ourib_shape_kind(uint32_t shape)
{
    return (enum ourib_kind)((shape & ~OURIB_SHAPE_URGENT) >> OURIB_SHAPE_KIND_SHIFT);
}

static inline uint32_t ourib_shape_length(uint32_t shape)
{
    return shape % (1U << OURIB_SHAPE_KIND_SHIFT) >> OURIB_SHAPE_LENGTH_SHIFT;
}

/* Whether it is a message, not urgent, of at most `length` bytes. */
static inline bool ourib_shape_is_plain(uint32_t shape, uint32_t length)
{
    return shape <= ourib_shape(OURIB_KIND_MESSAGE, UINT8_MAX, length);
}

/* A receiver may overwrite its message and what follows, up to the next multiple of this: ob1 of
 * Open MPI 5.0 stores into bytes 34 and 35 of its 32-byte reply about a communicator. */
enum { OURIB_RECEIVER_SLACK = 4 };

static inline size_t ourib_writable_length(size_t length)
{
    return (length | (OURIB_RECEIVER_SLACK - 1)) + 1;
}

/* The message follows, padded to a multiple of this struct's size. */
struct ourib_batch_item {
    uint8_t slack[OURIB_RECEIVER_SLACK]; /* of the message before */
    uint16_t length;
    uint8_t tag;
    uint8_t unused;
};

enum ourib_ctrl_flags {
    OURIB_CTRL_IN_ORDER = 1, /* the ring's device places bytes in order */
    OURIB_CTRL_LEAVING = 2,  /* the sender is finalizing */
    OURIB_CTRL_WAITING = 4,  /* and lingers for an acknowledgement */
    /* It posts no more on this connection, and the header's `sequence` follows its last packet. */
    OURIB_CTRL_CLOSING = 8,
    OURIB_CTRL_CLOSED = 16,    /* and it has the receiver's CLOSING, with all packets before that */
    OURIB_CTRL_PORT_NEWS = 32, /* a struct ourib_port_news ends the packet */
};

/* The sender's whole control state for a connection, so that repeating it is harmless. Up to
 * OURIB_MOST_RETIRED of struct ourib_retired follow it; further packets bring the rest. */
struct ourib_ctrl {
    uint64_t ring_address; /* of the ring that the receiver of this packet may write to */
    uint32_t ring_key;
    uint32_t ring_size;  /* 0 if there is none, or it is being taken back */
    uint16_t ring_grant; /* counts the changes to the three fields above */
    uint16_t ring_seen;  /* the last of the receiver's grants that the sender has obeyed */
    uint32_t flags;
};

enum { OURIB_MOST_RETIRED = 12 };

/* The sender's queue pairs on one path are destroyed, up to this epoch. */
struct ourib_retired {
    uint32_t epoch;
    uint8_t sender_port, receiver_port, queue;
    uint8_t unused;
};

/* Of the sender's ports that have become active, or have got a new LID, since it published them.
 * The top 16 bits count such changes, so that the highest value is the latest. The next 32 are the
 * number of UDCM's queue pair, and the last 16 the LID. */
struct ourib_port_news {
    uint64_t by_port[OURIB_MAX_RAILS];
};

enum { OURIB_NEWS_COUNT_SHIFT = 48, OURIB_NEWS_QP_SHIFT = 16 };

/* What each end of a new connection tells the other. */
struct ourib_offer {
    uint32_t probe_address[2]; /* low half first: a byte that may always be read */
    uint32_t probe_key;
    uint32_t buffer_size; /* of its receive buffers, header included */
    uint16_t credits;
    uint8_t longest_transfer_log2;
    uint8_t traits;
};

enum {
    OURIB_OFFER_STRICT =
        1, /* each credit is a posted receive, so that no send can be left waiting */
    OURIB_OFFER_RESETS_SHIFT = 1, /* four bits: keys with a lower `resets` are void on its port */
    OURIB_OFFER_QUEUE_PAIRS_SHIFT = 5, /* the bits from here: how many it takes to fill its port */
};

/* Atomics carried as messages; these are the tags and payloads of the service lane. */
enum {
    OURIB_TAG_FETCH_ADD,
    OURIB_TAG_COMPARE_SWAP,
    OURIB_TAG_FIND_KEY,   /* of the registration `operand`, on the receiver's port `compare` */
    OURIB_TAG_STAGED_PUT, /* these two bring a struct ourib_staging_message */
    OURIB_TAG_STAGED_GET,
    OURIB_TAG_ATOMIC_DONE,
    OURIB_TAG_ATOMIC_REFUSED
};

struct ourib_atomic_message {
    uint64_t id; /* repeated by the reply */
    uint64_t address;
    uint64_t operand; /* in a reply, the old value */
    uint64_t compare;
};

/* Asks the owner of staged GPU memory to carry out a put or get of the sender's. `address` is the
 * GPU's, `operand` the size, and `compare` the address of the sender's buffer. */
struct ourib_staging_message {
    struct ourib_atomic_message request;
    struct ourib_keys keys; /* of the sender's buffer */
    uint32_t buffer;        /* the ID in the keys of the GPU's */
    uint32_t unused;
};

_Static_assert(sizeof(struct ourib_staging_message) == 112, "wire format");
_Static_assert(sizeof(struct ourib_header) == 16, "wire format");
_Static_assert(sizeof(struct ourib_batch_item) == 8, "wire format");
_Static_assert(sizeof(struct ourib_ctrl) == 24, "wire format");
_Static_assert(sizeof(struct ourib_retired) == 8, "wire format");
_Static_assert(sizeof(struct ourib_offer) == OURIB_OFFER_SIZE, "wire format");
_Static_assert(sizeof(struct ourib_keys) == 72, "wire format");

/* No packet of the service lane is longer either. */
enum {
    OURIB_LONGEST_CTRL = sizeof(struct ourib_header) + sizeof(struct ourib_ctrl) +
                         OURIB_MOST_RETIRED * sizeof(struct ourib_retired) +
                         sizeof(struct ourib_port_news)
};

#define OURIB_HEADER_SIZE ((uint32_t)sizeof(struct ourib_header))

#endif
