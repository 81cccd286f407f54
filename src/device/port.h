/* The ports that this process uses, with the limits and settings in force on each.
 *
 * The component or tool owns the one `struct ourib_ports`. It does not change between open and
 * close, so any thread may read it. */
#ifndef OURIB_DEVICE_PORT_H
#define OURIB_DEVICE_PORT_H

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "ini/config.h"
#include "ini/settings.h"
#include "util/log.h"
#include "util/status.h"

enum { OURIB_MAX_RAILS = 4, OURIB_PORT_NAME_SIZE = IBV_SYSFS_NAME_MAX + 4 };

enum ourib_fabric { OURIB_FABRIC_INFINIBAND, OURIB_FABRIC_ROCE, OURIB_FABRIC_IWARP };

struct ourib_device {
    struct ibv_context *context; /* its async descriptor does not block */
    struct ibv_pd *pd;
    struct ibv_device_attr attr;
    const char *name;
    unsigned index; /* in ourib_ports.devices */
};

struct ourib_port {
    struct ourib_device *device;
    unsigned index; /* in ourib_ports.ports */
    uint8_t number;
    char name[OURIB_PORT_NAME_SIZE]; /* "mlx5_0:1" */
    enum ourib_fabric fabric;

    /* In force: the device's limits, the INI files and the parameters are all applied. */
    enum ibv_mtu mtu;
    uint32_t max_message;    /* bytes in one work request */
    uint32_t max_inline;     /* found by trial; may be 0 */
    uint8_t initiator_depth; /* reads and atomics that we may have in flight on a queue pair */
    uint8_t responder_depth; /* those that a peer may */
    bool use_srq, use_ring, in_order_placement, nic_atomics;
    struct ourib_settings settings; /* the same and more, with origins */

    uint32_t megabits; /* per second; a guess, never 0, for an unknown speed or width code */
    unsigned distance; /* from this process's CPUs; 0 is the nearest */
};

struct ourib_ports {
    struct ourib_device devices[OURIB_MAX_RAILS];
    struct ourib_port ports[OURIB_MAX_RAILS]; /* best first: nearest, then this rank's turn */
    unsigned device_count, port_count;
    char host[64];
    uint64_t memory_limit; /* bytes that may be pinned; UINT64_MAX if there is no limit */
    char trouble[256];     /* with no port: the cause in one sentence, for the peers to quote */
};

#endif
