/* SPDX-License-Identifier: BSD-3-Clause */
#include "device/caps.h"

enum {
    BROADCOM_VENDOR = 0x14e4,
    INTEL_VENDOR = 0x8086,
    MELLANOX_OUI = 0x2c9,
    MELLANOX_VENDOR = 0x15b3,
    SOFT_IWARP_VENDOR = 0x626d74,
    SOFT_ROCE_VENDOR = 0xffffff,
};

static const struct {
    const char *name;
    struct ourib_quirks quirks;
} fabrics[] = {
    [OURIB_FABRIC_INFINIBAND] = {"InfiniBand", {0}},
    /* Soft-RoCE has this fault, and avoiding it costs other adapters nothing. */
    [OURIB_FABRIC_ROCE] = {"RoCE", {.cm_needs_link = true}},
    /* The last two are Soft-iWARP's, which any iWARP peer may be. */
    [OURIB_FABRIC_IWARP] = {"iWARP",
                            {.no_datagrams = true,
                             .no_partitions = true,
                             .no_rnr_retry = true,
                             .completes_locally = true,
                             .active_side_sends_first = true,
                             .read_needs_remote_write = true,
                             .driver_connects_qp = true,
                             .shares_read_depth = true,
                             .finds_mtu = true,
                             .may_miss_first_bytes = true,
                             .short_source_in_one_page = true}},
};

const char *ourib_fabric_name(enum ourib_fabric fabric)
{
    return fabrics[fabric].name;
}

struct ourib_quirks ourib_quirks_of(enum ourib_fabric fabric, uint32_t vendor_id)
{
    struct ourib_quirks quirks = fabrics[fabric].quirks;
    /* Its driver works on a TCP socket in the thread that calls it. */
    quirks.connect_blocks = quirks.post_raises_sigpipe = vendor_id == SOFT_IWARP_VENDOR;
    quirks.splits_unsignalled = vendor_id == SOFT_IWARP_VENDOR;
    quirks.resize_loses_cq = vendor_id == BROADCOM_VENDOR;
    /* Few programs use the extended verbs, and providers have shipped them broken. Soft-RoCE's
     * poll skips entries before rdma-core 55. HiSilicon's returns -1 for an empty queue, and its
     * posts go wrong when the queue wraps. So they are used only where ourib has run on them. */
    quirks.classic_poll =
        vendor_id != MELLANOX_OUI && vendor_id != MELLANOX_VENDOR && vendor_id != INTEL_VENDOR;
    quirks.classic_post = quirks.classic_poll && vendor_id != SOFT_ROCE_VENDOR;
    return quirks;
}
