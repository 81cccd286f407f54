/* What a process publishes so that others can connect to it: a versioned, little-endian record
 * with its host, its secret token and each port's addresses, limits and listeners. */
#ifndef OURIB_CONNECT_ADDRESS_H
#define OURIB_CONNECT_ADDRESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "device/port.h"

/* Covers the address, the connection messages and the datapath's packets. */
enum { OURIB_WIRE_VERSION = 1 };

struct ourib_name {
    uint32_t job, rank;
};

static inline bool ourib_name_equal(struct ourib_name a, struct ourib_name b)
{
    return a.job == b.job && a.rank == b.rank;
}

/* A peer's decoded address: one small allocation, never changed, which any thread may read. */
struct ourib_address;

/* The record of a process with no usable port, which tells its peers why. The caller frees it. */
void *ourib_address_encode_absent(const char *host, const char *trouble, size_t *size);

/* On failure `why` gets a sentence: the record is damaged, or has another wire version (both are
 * named), or its host has no usable port (the host and its trouble are named). */
enum ourib_status ourib_address_decode(const void *record, size_t size,
                                       struct ourib_address **address, char *why, size_t why_size);
void ourib_address_free(struct ourib_address *address);

const char *ourib_address_host(const struct ourib_address *address);
const char *ourib_address_port_name(const struct ourib_address *address, unsigned port);

#endif
