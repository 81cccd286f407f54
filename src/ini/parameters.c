/* SPDX-License-Identifier: BSD-3-Clause */
#include "ini/parameters.h"

#include "ini/config.h"
#include "ini/keys.h"
#include "ini/queues.h"
#include "util/text.h"

#include <limits.h>
#include <stdio.h>

static const struct ourib_word verbose_words[] = {
    {"false", 0, false}, {"true", OURIB_LOG_SETTING, false},
    {"no", 0, true},     {"yes", OURIB_LOG_SETTING, true},
    {"off", 0, true},    {"on", OURIB_LOG_SETTING, true},
    {"none", 0, true},   {"max", 100, true},
    {NULL, 0, false}};

static const struct ourib_word manager_words[] = {
    {"udcm", OURIB_CPC_UDCM, false}, {"rdmacm", OURIB_CPC_RDMACM, false}, {NULL, 0, false}};

static const struct ourib_word device_type_words[] = {
    {"all", 0, false},
    /* openib tells transports apart, and RoCE's is InfiniBand's. */
    {"infiniband", 1 << OURIB_LINK_INFINIBAND | 1 << OURIB_LINK_ROCE, false},
    {"ib", 1 << OURIB_LINK_INFINIBAND | 1 << OURIB_LINK_ROCE, true},
    {"iwarp", 1 << OURIB_LINK_IWARP, false},
    {"iw", 1 << OURIB_LINK_IWARP, true},
    {NULL, 0, false}};

/* The unlisted ones are what ompi_info prints for openib, and so what people paste. */
static const struct ourib_word flag_words[] = {{"send", OURIB_FLAG_SEND, false},
                                               {"put", OURIB_FLAG_PUT, false},
                                               {"get", OURIB_FLAG_GET, false},
                                               {"inplace", 0, true},
                                               {"atomics", 0, true},
                                               {"fetching-atomics", 0, true},
                                               {"need-ack", 0, true},
                                               {"need-csum", 0, true},
                                               {"hetero-rdma", 0, true},
                                               {"signaled", 0, true},
                                               {"failover", 0, true},
                                               {"rdma-flush", 0, true},
                                               {"static", 0, true},
                                               {NULL, 0, false}};

static const struct ourib_word atomics_words[] = {{"auto", OURIB_ATOMICS_AUTO, false},
                                                  {"software", OURIB_ATOMICS_SOFTWARE, false},
                                                  {NULL, 0, false}};

static const struct ourib_word watch_words[] = {{"auto", OURIB_WATCH_AUTO, false},
                                                {"strict", OURIB_WATCH_STRICT, false},
                                                {"hooks", OURIB_WATCH_HOOKS, false},
                                                {NULL, 0, false}};

enum { DAY_MS = 24 * 60 * 60 * 1000 };

#define FIELD(kind, name) #name, OURIB_PARAMETER_##kind, offsetof(struct ourib_config, name)
#define KEY(name)         #name, OURIB_PARAMETER_KEY, 0
#define UNNEEDED(name, reason)                                                                     \
#name, OURIB_PARAMETER_UNNEEDED, .level = 9, .help = "No longer needed, and ignored: " reason

#define SWITCH            .rule.kind = OURIB_RULE_SWITCH
#define RANGE(of, lo, hi) .rule.kind = OURIB_RULE_##of, .rule.min = (lo), .rule.max = (hi)
#define WORDS(of, list)   .rule.kind = OURIB_RULE_##of, .rule.words = (list)
#define OR_AUTO           .rule.automatic = true

const struct ourib_parameter ourib_parameters[] = {
    {FIELD(INT, verbose), 1, "0",
     "How much to say. 1 lists the ports, 10 or true adds each setting with its origin, 20 "
     "connections and 40 protocol events. Follows btl_base_verbose if not set",
     RANGE(NUMBER, 0, INT_MAX), .rule.words = verbose_words},
    {FIELD(BOOL, report), 1, "0", "Print each rank's traffic counters at MPI_Finalize", SWITCH},

    {FIELD(NAMES, if_include), 1,
     .help = "Use only these: a comma list of devices (mlx5_0), ports (mlx5_0:1) and network "
             "interfaces (ib0)"},
    {FIELD(NAMES, if_exclude), 1, .help = "Do not use these; the opposite of if_include"},
    {FIELD(NETWORKS, ipaddr_include), 2,
     .help = "Use only addresses in these networks: a comma list such as 10.1.0.0/16,fd00::/64",
     .aliases = {"addr_include"}},
    {FIELD(NETWORKS, ipaddr_exclude), 2,
     .help = "Do not use addresses in these networks; the opposite of ipaddr_include",
     .aliases = {"addr_exclude"}},
    {FIELD(BOOL, warn_nonexistent_if), 3, "1",
     "Report names in if_include and if_exclude that this host does not have", SWITCH},
    {FIELD(INT, device_type), 3, "all",
     "Use only devices of this transport; infiniband includes RoCE",
     WORDS(CHOICE, device_type_words)},
    {FIELD(INT, max_btls), 3, "auto", "Most ports that one process uses", RANGE(NUMBER, 1, INT_MAX),
     OR_AUTO},
    {FIELD(INT, cpc_include), 3, "udcm,rdmacm", "Connection managers that may be used",
     WORDS(SET, manager_words)},
    {FIELD(INT, cpc_exclude), 3, NULL, "Connection managers that may not be used",
     WORDS(SET, manager_words)},

    {FIELD(INT, max_lmc), 6, "1", "LIDs to use per port; 0 means all", RANGE(NUMBER, 0, 128)},
    {FIELD(INT, ib_timeout), 5, "auto",
     "The adapter resends after 4.096 us times 2 to this power; 0 waits for ever. auto is 16, or "
     "18 where no other path leads to the peer",
     RANGE(NUMBER, 0, 31), OR_AUTO, .clamped = true},
    {FIELD(INT, ib_retry_count), 5, "6", "Times that the adapter resends before it gives up",
     RANGE(NUMBER, 0, 7), .clamped = true},
    {FIELD(INT, ib_min_rnr_timer), 6, "12",
     "Code for the pause after 'receiver not ready': 1 is 0.01 ms, 12 is 0.64 ms, 31 is 492 ms "
     "and 0 is 655 ms",
     RANGE(NUMBER, 0, 31), .clamped = true},

    {FIELD(SECONDS, connect_timeout), 2, "30", "How long to try to reach a peer at first",
     RANGE(SECONDS, 1, DAY_MS)},
    {FIELD(SECONDS, reconnect_timeout), 2, "60",
     "How long to try to reach a peer again after a failure", RANGE(SECONDS, 0, DAY_MS)},
    {FIELD(SECONDS, failover_timeout), 3, "3",
     "How long a rail may be silent before it counts as failed; 2.5 times as long where no other "
     "path leads to the peer",
     RANGE(SECONDS, 0, DAY_MS)},
    {FIELD(SECONDS, finalize_timeout), 3, "10", "How long MPI_Finalize waits for peers",
     RANGE(SECONDS, 0, DAY_MS)},
    {FIELD(SECONDS, stall_timeout), 2, "0",
     "Report traffic that has not moved for this long; 0 is off", RANGE(SECONDS, 0, DAY_MS)},

    {FIELD(INT, flags), 5, "send,put,get", "Operations to offer: send is 1, put 2 and get 4",
     WORDS(SET, flag_words), .rule.max = INT_MAX},
    {FIELD(INT, atomics), 5, "auto", "Whether the adapter may carry out atomic operations",
     WORDS(CHOICE, atomics_words)},
    {FIELD(INT, eager_limit), 4, "0",
     "Largest message sent before it is matched, with its header; 0 follows the buffer size",
     RANGE(SIZE, 0, INT_MAX)},
    {FIELD(INT, rndv_eager_limit), 4, "0",
     "Bytes sent with the announcement of a larger message; 0 follows the buffer size",
     RANGE(SIZE, 0, INT_MAX)},
    {FIELD(INT, max_send_size), 4, "0",
     "Largest fragment that is copied through a buffer; 0 follows the buffer size",
     RANGE(SIZE, 0, INT_MAX)},
    {FIELD(INT, cq_size), 6, "0", "Least entries in a completion queue; 0 leaves it to ourib",
     RANGE(COUNT, 0, INT_MAX), .aliases = {"ib_cq_size"}},
    {FIELD(INT, max_connections), 4, "auto",
     "Most connections that a rank holds at a time; past that, it closes idle ones",
     RANGE(NUMBER, 2, 1 << 24), OR_AUTO},
    {FIELD(INT, max_eager_rdma), 5, "16", "Most peers that have a ring at one time",
     RANGE(NUMBER, 0, 4096)},
    {FIELD(INT, eager_rdma_threshold), 5, "16", "Messages from a peer before it gets a ring",
     RANGE(NUMBER, 0, INT_MAX)},
    {FIELD(INT, ring_size), 5, "32k", "Size of one peer's ring", RANGE(SIZE, 4096, 1 << 20),
     .rule.power_of_two = true},
    {FIELD(BOOL, use_message_coalescing), 4, "1",
     "Send the small messages of a burst together, in one packet", SWITCH, .lenient = true},
    {FIELD(BOOL, use_rcache), 4, "1", "Keep user buffers registered between transfers", SWITCH},
    {FIELD(UINT64, rcache_size), 4, "0",
     "Most memory that the registration cache keeps pinned; 0 leaves it to ourib",
     RANGE(SIZE, 0, INT64_C(1) << 50)},
    {FIELD(UINT64, rcache_copy_limit), 5, "262144",
     "Messages below this size are copied, not registered, while their buffers are not reused; 0 "
     "always registers",
     RANGE(SIZE, 0, INT64_C(1) << 50)},
    {FIELD(INT, rcache_watch), 4, "auto",
     "How the registration cache learns that a buffer's pages were replaced",
     WORDS(CHOICE, watch_words)},
    {FIELD(INT, use_on_demand_paging), 4, "auto",
     "Register user buffers without pinning them; auto does so if they cannot be pinned or watched",
     SWITCH, OR_AUTO},
    {FIELD(INT, want_fork_support), 3, "auto", "Prepare registered memory for fork()", SWITCH,
     OR_AUTO},
    {FIELD(INT, exclusivity), 7, "1024",
     "Open MPI reaches each peer by the BTLs where this is highest: tcp has 100, shared memory "
     "65536",
     RANGE(NUMBER, 0, INT_MAX)},
    {FIELD(INT, latency), 7, "0", "Latency in microseconds to tell Open MPI; 0 leaves it to ourib",
     RANGE(NUMBER, 0, INT_MAX)},
    {FIELD(INT, bandwidth), 7, "0", "Bandwidth in Mbit/s to tell Open MPI; 0 leaves it to ourib",
     RANGE(NUMBER, 0, INT_MAX)},

    {FIELD(INT, want_cuda_gdr), 4, "auto",
     "Let the adapter read and write GPU memory if it can; 1 also warns if it cannot", SWITCH,
     OR_AUTO},
    {FIELD(UINT64, cuda_rdma_limit), 5, "0",
     "GPU buffers that are larger than this are staged; 0 is no limit",
     RANGE(SIZE, 0, INT64_C(1) << 50)},
    {FIELD(INT, cuda_max_send_size), 5, "0", "Size of each staging buffer; 0 leaves it to ourib",
     RANGE(SIZE, 0, INT_MAX)},
    {FIELD(BOOL, cuda_async_send), 6, "1", "Staging copies from the GPU run in the background",
     SWITCH},
    {FIELD(BOOL, cuda_async_recv), 6, "1", "Staging copies to the GPU run in the background",
     SWITCH},
    {FIELD(INT, cuda_eager_limit), 5, "0",
     "A lower eager_limit for GPU buffers, in a CUDA build of Open MPI 5; 0 is none",
     RANGE(SIZE, 0, INT_MAX)},

    {FIELD(PATHS, device_param_files), 2,
     .help = "Colon list of INI files, read after the shipped file and the site's; later ones win",
     .aliases = {"hca_param_files"}},
    {KEY(mtu), 4, .help = "Largest MTU; openib's codes 1 to 5 also work", .aliases = {"ib_mtu"}},
    {KEY(use_eager_rdma), 4, .help = "Give busy peers an RDMA ring for short messages"},
    {KEY(max_inline_data), 5, .help = "Most data copied into a work request; auto probes",
     .aliases = {"ib_max_inline_data"}},
    {KEY(receive_queues), 4, .help = "Kind, size and count of the receive buffers"},
    {KEY(rdmacm_reject_causes_connect_error), 6,
     .help = "The driver reports a rejected connection as a connect error"},
    {KEY(ignore_device), 6, .help = "Skip every device; 0 brings back those that a file skips"},
    {KEY(in_order_placement), 6,
     .help = "The device places the bytes of an RDMA write in order; auto asks it"},
    {KEY(use_srq), 5, .help = "Use a shared receive queue"},
    {KEY(use_udcm), 6, .help = "The datagram connection manager may be used"},
    {KEY(use_nic_atomics), 6, .help = "The adapter's atomic operations may be used"},
    {KEY(max_read_depth), 6, .help = "Most RDMA reads and atomics in flight to one peer",
     .aliases = {"ib_qp_ous_rd_atom", "ib_max_rdma_dst_ops"}},
    {KEY(gid_index), 3, .help = "Slot in the port's GID table"},
    {KEY(pkey), 2, .help = "Partition key, with or without its top bit; 0 leaves it to ourib",
     .aliases = {"of_pkey_val", "ib_pkey_val"}},
    {KEY(ib_service_level), 3, .help = "InfiniBand service level, or RoCE priority"},
    {KEY(traffic_class), 3,
     .help = "Traffic class of RoCE packets: the DSCP times 4; auto follows the host's setting"},
    {KEY(queue_pairs), 5,
     .help =
         "Queue pairs that share the large transfers to a peer on one port; auto follows the link"},
    {KEY(use_relaxed_ordering), 6,
     .help = "The adapter's PCIe writes into message buffers may pass each other"},

    {UNNEEDED(allow_ib, "InfiniBand ports are always allowed")},
    {UNNEEDED(warn_default_gid_prefix, "the default prefix does no harm")},
    {UNNEEDED(warn_no_device_params_found, "a card need not be in any file")},
    {UNNEEDED(rroce_enable, "routed RoCE works without it")},
    {UNNEEDED(allow_different_subnets, "ourib finds out which ports reach which")},
    {UNNEEDED(btls_per_lid, "one module serves all ports")},
    {UNNEEDED(free_list_num, "pools grow on demand")},
    {UNNEEDED(free_list_max, "pools grow on demand")},
    {UNNEEDED(free_list_inc, "pools grow on demand")},
    {UNNEEDED(eager_rdma_num, "ring_size gives the size of a ring")},
    {UNNEEDED(ib_rnr_retry, "flow control is ourib's own")},
    {UNNEEDED(enable_srq_resize, "flow control is ourib's own")},
    {UNNEEDED(use_async_event_thread, "the service thread always runs")},
    {UNNEEDED(enable_apm_over_lmc, "ourib moves to another rail by itself")},
    {UNNEEDED(enable_apm_over_ports, "ourib moves to another rail by itself")},
    {UNNEEDED(abort_not_enough_reg_mem, "data is copied when memory cannot be pinned")},
    {UNNEEDED(allow_max_memory_registration, "data is copied when memory cannot be pinned")},
    {UNNEEDED(ignore_locality, "if_include names the ports to use")},
    {UNNEEDED(connect_udcm_priority, "cpc_include chooses the connection manager")},
    {UNNEEDED(connect_rdmacm_priority, "cpc_include chooses the connection manager")},
    {UNNEEDED(connect_udcm_timeout, "connect_timeout is the one deadline")},
    {UNNEEDED(connect_udcm_max_retry, "connect_timeout is the one deadline")},
};

const size_t ourib_parameter_count = OURIB_COUNT(ourib_parameters);
_Static_assert(OURIB_COUNT(ourib_parameters) <= OURIB_PARAMETERS_MAX, "raise the maximum");

const struct ourib_parameter *ourib_parameter_find(struct ourib_span name)
{
    for (size_t i = 0; i < ourib_parameter_count; i++) {
        const struct ourib_parameter *parameter = &ourib_parameters[i];
        if (ourib_span_is(name, parameter->name))
            return parameter;
        for (size_t j = 0; j < OURIB_COUNT(parameter->aliases); j++)
            if (parameter->aliases[j] && ourib_span_is(name, parameter->aliases[j]))
                return parameter;
    }
    return NULL;
}

/* Leaves out the spellings of a switch, and bounds that only keep a number from overflowing. */
static void describe_briefly(const struct ourib_rule *rule, char *text, size_t size)
{
    const char *or_auto = rule && rule->automatic ? ", or auto" : "";
    if (!rule)
        ourib_text_append(text, size, OURIB_QUEUES_SYNTAX);
    else if (rule->kind == OURIB_RULE_SWITCH)
        ourib_text_append(text, size, "0 or 1%s", or_auto);
    else if (rule->kind != OURIB_RULE_SET && rule->max >= INT_MAX)
        ourib_text_append(text, size, "%d or more%s%s", (int)rule->min,
                          rule->kind == OURIB_RULE_SIZE ? " bytes" : "", or_auto);
    else
        ourib_rule_describe(rule, text, size);
}

struct ourib_parameter_help ourib_parameter_describe(const struct ourib_parameter *parameter)
{
    struct ourib_parameter_help help;
    const bool is_key = parameter->kind == OURIB_PARAMETER_KEY;
    snprintf(help.text, sizeof help.text, "%s.%s", parameter->help,
             is_key ? " Overrides the INI files." : "");
    if (!is_key && parameter->kind > OURIB_PARAMETER_SECONDS)
        return help;
    const struct ourib_rule *rule =
        is_key ? ourib_key_find(ourib_span_of(parameter->name))->rule : &parameter->rule;
    ourib_text_append(help.text, sizeof help.text, " Takes ");
    describe_briefly(rule, help.text, sizeof help.text);
    ourib_text_append(help.text, sizeof help.text, ".");
    return help;
}
