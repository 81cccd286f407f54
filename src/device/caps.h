/* SPDX-License-Identifier: BSD-3-Clause */
/* What a port can do, and how it differs from others. It is found once, by query and by trial, and
 * the datapath and the connection managers ask this table instead of asking what the fabric is. */
#ifndef OURIB_DEVICE_CAPS_H
#define OURIB_DEVICE_CAPS_H

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdint.h>

enum ourib_fabric { OURIB_FABRIC_INFINIBAND, OURIB_FABRIC_ROCE, OURIB_FABRIC_IWARP };

const char *ourib_fabric_name(enum ourib_fabric fabric);

/* All false is a plain InfiniBand adapter. */
struct ourib_quirks {
    bool no_datagrams;
    bool no_partitions;
    bool no_rnr_retry;             /* a send that finds no receive ends the connection */
    bool completes_locally;        /* a send or write completes before the peer has it */
    bool active_side_sends_first;  /* the side that accepted must wait for that */
    bool read_needs_remote_write;  /* the answer to a read arrives as a remote write */
    bool driver_connects_qp;       /* RDMACM takes the queue pair to RTS, and needs no READY */
    bool cm_needs_link;            /* the kernel's management queue pair dies if it sends without */
    bool may_miss_first_bytes;     /* of a connection, until more arrive; either end may */
    bool short_source_in_one_page; /* see OURIB_SHORT_PAYLOAD; either end may need it */
    bool shares_read_depth;        /* all queue pairs together may have `max_res_rd_atom` */
    bool finds_mtu;                /* TCP does, along the path */
    bool connect_blocks;           /* rdma_connect waits for TCP */
    bool splits_unsignalled;       /* see OURIB_SPLIT_PAYLOAD */
    bool post_raises_sigpipe;
    bool resize_loses_cq;            /* if ibv_resize_cq is refused */
    bool classic_poll, classic_post; /* the extended verbs are not to be trusted */
};

/* Soft-iWARP copies a payload of up to this size behind its header. Before Linux commit
 * aac27aa8c5cf it takes the wrong bytes if they lie across a page boundary. */
enum { OURIB_SHORT_PAYLOAD = 32 };

/* It sends this much or more in pieces, which doubles the latency, unless the send is signalled. */
enum { OURIB_SPLIT_PAYLOAD = 4096 };

struct ourib_quirks ourib_quirks_of(enum ourib_fabric fabric, uint32_t vendor_id);

/* A port in ACTIVE_DEFER is recovering from an error of the link, and keeps its connections. */
static inline bool ourib_port_is_active(const struct ibv_port_attr *attr)
{
    return attr->state == IBV_PORT_ACTIVE || attr->state == IBV_PORT_ACTIVE_DEFER;
}

/* The device's limits, the INI files and the parameters are all applied. */
struct ourib_caps {
    enum ibv_mtu mtu;
    uint32_t max_message;    /* bytes in one work request */
    uint32_t max_inline;     /* found by trial; may be 0 */
    uint8_t initiator_depth; /* reads and atomics that we may have in flight on a queue pair */
    uint8_t responder_depth; /* those that a peer may */
    uint8_t queue_pairs;     /* that it takes to fill the port with large transfers */
    bool use_srq, use_ring, in_order_placement, nic_atomics, relaxed_ordering;
    bool extended_qp, extended_cq; /* see extended.h */
    struct ourib_quirks quirks;
};

#endif
