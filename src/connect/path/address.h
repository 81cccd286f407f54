/* SPDX-License-Identifier: BSD-3-Clause */
/* What a process publishes so that others can connect to it: a versioned, little-endian record
 * with its host, its secret token and each port's addresses, limits and listeners. */
#ifndef OURIB_CONNECT_PATH_ADDRESS_H
#define OURIB_CONNECT_PATH_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device/port.h"
#include "util/error.h"

/* Covers the address, the connection messages and the datapath's packets. */
enum { OURIB_WIRE_VERSION = 3 };

struct ourib_name {
    uint32_t job, rank;
};

static inline bool ourib_name_equal(struct ourib_name a, struct ourib_name b)
{
    return a.job == b.job && a.rank == b.rank;
}

enum { OURIB_MAX_LOCATORS = UINT8_MAX };

/* How a GID is used. A candidate has one of these, or 0 for InfiniBand without a GRH. */
enum { OURIB_GID_IB = 1, OURIB_GID_ROCE_V1 = 2, OURIB_GID_ROCE_V2 = 4 };

/* A GID, an IP address, or on RoCE both at once. */
struct ourib_locator {
    uint8_t bytes[16];
    uint8_t prefix_bits;
    uint8_t gid_kinds; /* those in the port's table */
    uint16_t service;  /* the port number of the RDMACM listener, or 0 */
};

struct ourib_limits {
    uint8_t mtu; /* an enum ibv_mtu */
    uint8_t initiator_depth, responder_depth;
};

/* UDCM listens in each of a port's partitions. */
struct ourib_membership {
    uint32_t datagram_qp;
    uint16_t pkey;
};

/* One port, as its peers see it. */
struct ourib_port_address {
    const char *name;
    struct ourib_locator *locators;
    struct ourib_membership *memberships; /* besides that of `pkey` and `datagram_qp` */
    uint32_t datagram_qp;                 /* 0 without UDCM */
    uint32_t megabits;
    uint16_t lid, pkey;
    uint8_t fabric; /* an enum ourib_fabric */
    uint8_t lid_count, locator_count, membership_count, distance;
    bool needs_grh;
    bool late; /* it was not active yet, so it may have had no LID */
    struct ourib_limits limits;
};

/* Decoded: one small allocation, never changed, which any thread may read. */
struct ourib_address {
    uint64_t token;
    const char *host;
    unsigned port_count;
    struct ourib_port_address ports[];
};

/* The caller frees the record. NULL means no memory. */
void *ourib_address_encode(const char *host, uint64_t token, const struct ourib_port_address *ports,
                           unsigned port_count, size_t *size);

/* The OURIB_CPC_* bits of the managers that listen on the port. */
unsigned ourib_port_address_managers(const struct ourib_port_address *contact);

static inline bool ourib_limits_valid(struct ourib_limits limits)
{
    return limits.mtu >= IBV_MTU_256 && limits.mtu <= IBV_MTU_4096;
}

/* What our end of a connection may use. The peer comes to the mirror image. */
struct ourib_limits ourib_limits_agree(struct ourib_limits ours, struct ourib_limits theirs);

/* The record of a process with no usable port, which tells its peers why. The caller frees it. */
void *ourib_address_encode_absent(const char *host, const char *trouble, size_t *size);

/* On failure `error` gets a sentence: the record is damaged, or has another wire version (both are
 * named), or its host has no usable port (the host and its trouble are named). */
enum ourib_status ourib_address_decode(const void *record, size_t size,
                                       struct ourib_address **address, struct ourib_error *error);
void ourib_address_free(struct ourib_address *address);

const char *ourib_address_host(const struct ourib_address *address);
const char *ourib_address_port_name(const struct ourib_address *address, unsigned port);

#endif
