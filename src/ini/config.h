/* SPDX-License-Identifier: BSD-3-Clause */
/* The btl_ourib_* parameters as plain values; parameters.h describes them. The component
 * fills the struct from Open MPI's variables, the tools from the environment and the parameter
 * files; tests may assign fields. One thread fills it; after that any thread may read it. */
#ifndef OURIB_INI_CONFIG_H
#define OURIB_INI_CONFIG_H

#include "ini/settings.h"

#include <stddef.h>

/* The bits of `flags`, with Open MPI's values. */
enum { OURIB_FLAG_SEND = 1, OURIB_FLAG_PUT = 2, OURIB_FLAG_GET = 4 };

enum { OURIB_ATOMICS_AUTO, OURIB_ATOMICS_SOFTWARE };
enum { OURIB_WATCH_AUTO, OURIB_WATCH_STRICT, OURIB_WATCH_HOOKS };

/* The bits of `cpc_include` and `cpc_exclude`. */
enum { OURIB_CPC_UDCM = 1, OURIB_CPC_RDMACM = 2 };

struct ourib_config {
    int verbose; /* an enum ourib_log_level, or 0 */
    bool report;

    /* Comma lists without blanks or empty items; NULL when not set. */
    const char *if_include, *if_exclude;
    const char *ipaddr_include, *ipaddr_exclude; /* ADDRESS/BITS, IPv4 or IPv6, checked */
    bool warn_nonexistent_if;
    int cpc_include, cpc_exclude; /* allowed: cpc_include & ~cpc_exclude, never none */
    int device_type; /* 1 << enum ourib_link_layer; ourib_settings_resolve applies it */
    int max_btls;    /* most rails, or OURIB_AUTO: all that are worth using */

    int max_lmc;    /* LIDs to use per port; 0 means all */
    int ib_timeout; /* or OURIB_AUTO */
    int ib_retry_count, ib_min_rnr_timer;

    int flags;   /* OURIB_FLAG_*; SEND is always set */
    int atomics; /* OURIB_ATOMICS_* */
    int cq_size; /* least entries; 0 leaves it to ourib */
    /* 0 takes them from the buffer size; otherwise 256 to OURIB_BUFFER_SIZE_MAX. */
    int eager_limit, max_send_size, rndv_eager_limit;
    int max_connections; /* at least 2, or OURIB_AUTO */
    int max_eager_rdma, eager_rdma_threshold;
    int ring_size; /* a power of two, 4 KiB to 1 MiB */
    bool use_message_coalescing;

    bool use_rcache;
    uint64_t rcache_size; /* 0 leaves it to ourib */
    uint64_t rcache_copy_limit;
    int rcache_watch;         /* OURIB_WATCH_* */
    int use_on_demand_paging; /* 0, 1 or OURIB_AUTO */
    int want_fork_support;    /* 0, 1 or OURIB_AUTO */

    /* These keep openib's names, and apply to every kind of GPU. A size of 0 is not set. */
    int want_cuda_gdr; /* 0, 1 or OURIB_AUTO */
    uint64_t cuda_rdma_limit;
    int cuda_max_send_size, cuda_eager_limit;
    bool cuda_async_send, cuda_async_recv;

    /* Seconds. A stall_timeout of 0 is off. */
    double connect_timeout, reconnect_timeout, failover_timeout, finalize_timeout, stall_timeout;

    /* For Open MPI's choice among BTLs. A latency or bandwidth of 0 leaves it to ourib. */
    int exclusivity, latency, bandwidth;

    const char *device_param_files; /* colon list, or NULL */
    /* NULL for the installed ones: under $OURIB_PREFIX if set, else where configure put them. */
    const char *shipped_file, *site_file;
    /* Only those whose origin is a parameter count; ourib_settings_resolve applies them. */
    struct ourib_settings overrides;

    struct ourib_config_string *strings; /* the copies that the fields above point into */
};

#endif
