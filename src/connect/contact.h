/* The inside of an address, for this folder only. */
#ifndef OURIB_CONNECT_CONTACT_H
#define OURIB_CONNECT_CONTACT_H

#include "connect/address.h"

enum { OURIB_MAX_LOCATORS = UINT8_MAX };

/* How a GID is used. A way has one of these, or 0 for InfiniBand without a GRH. */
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

/* One port, as its peers see it. */
struct ourib_contact {
    const char *name;
    struct ourib_locator *locators;
    uint32_t datagram_qp; /* 0 without UDCM */
    uint16_t lid, pkey;
    uint8_t fabric; /* an enum ourib_fabric */
    uint8_t lid_count, locator_count, distance;
    bool needs_grh;
    struct ourib_limits limits;
};

struct ourib_address {
    uint64_t token;
    const char *host;
    unsigned port_count;
    struct ourib_contact ports[];
};

/* The caller frees the record. NULL means no memory. */
void *ourib_address_encode(const char *host, uint64_t token, const struct ourib_contact *ports,
                           unsigned port_count, size_t *size);

/* The OURIB_CPC_* bits of the managers that listen on the port. */
unsigned ourib_contact_managers(const struct ourib_contact *contact);

static inline bool ourib_limits_valid(struct ourib_limits limits)
{
    return limits.mtu >= IBV_MTU_256 && limits.mtu <= IBV_MTU_4096;
}

/* What our end of a connection may use. The peer comes to the mirror image. */
struct ourib_limits ourib_limits_agree(struct ourib_limits ours, struct ourib_limits theirs);

#endif
