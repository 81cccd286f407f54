/* What ourib does on one port, and why. Each value comes from the last of these that gives one:
 * built-in, the device, the files' [default] sections, their matching sections, an MCA parameter.
 * It is then lowered to what the device can do.
 *
 * The caller owns the table. It does not change once loaded, so any thread may resolve against
 * it. Settings borrow their strings from the table and the configuration, which must outlive
 * them. */
#ifndef OURIB_INI_SETTINGS_H
#define OURIB_INI_SETTINGS_H

#include "util/log.h"
#include "util/status.h"

#include <stdbool.h>
#include <stdint.h>

struct ourib_config;

/* As a value: find out at run time. */
#define OURIB_AUTO (-1)

/* Payload bytes of one receive buffer. */
#define OURIB_BUFFER_SIZE_MIN 1024
#define OURIB_BUFFER_SIZE_MAX (256 * 1024)

enum ourib_origin_kind {
    OURIB_ORIGIN_BUILT_IN,
    OURIB_ORIGIN_DEVICE,
    OURIB_ORIGIN_FILE,
    OURIB_ORIGIN_PARAMETER,
};

struct ourib_origin {
    enum ourib_origin_kind kind;
    unsigned line;    /* of a file */
    const char *name; /* the file's path, or the parameter's name after "btl_ourib_" */
};

struct ourib_setting {
    int value;
    struct ourib_origin origin;
};

enum ourib_queue_kind { OURIB_QUEUE_AUTO, OURIB_QUEUE_SHARED, OURIB_QUEUE_PER_PEER };

/* A receive_queues string, mapped onto ourib's one queue. Zero means that ourib chooses. */
struct ourib_queues {
    enum ourib_queue_kind kind; /* never shared once resolved with use_srq 0 */
    uint32_t buffer_size;       /* payload, from OURIB_BUFFER_SIZE_MIN to _MAX */
    uint32_t buffer_count;      /* shared: in all; per peer: credits. At least 2 */
};

struct ourib_queues_setting {
    struct ourib_queues value;
    const char *text; /* as written */
    struct ourib_origin origin;
};

/* Switches are 0 or 1. */
struct ourib_settings {
    struct ourib_setting mtu; /* bytes, 256 to 4096 */
    struct ourib_setting use_eager_rdma;
    struct ourib_setting max_inline_data; /* bytes, or OURIB_AUTO: probe */
    struct ourib_queues_setting receive_queues;
    struct ourib_setting rdmacm_reject_causes_connect_error;
    struct ourib_setting ignore_device;
    struct ourib_setting in_order_placement; /* 0, 1, or OURIB_AUTO: ask the queue pair */
    struct ourib_setting use_srq;
    struct ourib_setting use_udcm;
    struct ourib_setting use_nic_atomics;
    struct ourib_setting max_read_depth; /* 0 only if the device cannot read at all */
};

enum ourib_link_layer {
    OURIB_LINK_UNKNOWN,
    OURIB_LINK_INFINIBAND,
    OURIB_LINK_ROCE,
    OURIB_LINK_IWARP
};

struct ourib_settings_limits {
    int mtu;             /* the port's active MTU in bytes */
    int max_inline_data; /* OURIB_AUTO if not probed yet: see ourib_setting_lower */
    int max_read_depth;
    bool srq, ud, atomics;
};

/* The port to resolve for. A section narrowed to a firmware or a link does not match while that
 * is unknown. */
struct ourib_settings_query {
    const char *name; /* "mlx5_0:1", for messages */
    uint32_t vendor_id, part_id;
    const char *firmware; /* fw_ver, or NULL */
    enum ourib_link_layer link;
    const struct ourib_settings_limits *limits; /* NULL without an adapter */
};

/* The sections of all files read. */
struct ourib_ini_table;

/* Reads the shipped file, the site file if there is one, and config->device_param_files. Logs
 * every problem of every file; after an error `*table` is NULL and the job must not go on. */
enum ourib_status ourib_ini_table_load(const struct ourib_config *config,
                                       const struct ourib_log *log, struct ourib_ini_table **table);

/* Takes NULL too. */
void ourib_ini_table_destroy(struct ourib_ini_table *table);

/* Logs each value at OURIB_LOG_SETTING, and each lowering of a value that someone chose at
 * OURIB_LOG_DEVICE. A NULL table has no sections. */
void ourib_settings_resolve(const struct ourib_ini_table *table, const struct ourib_config *config,
                            const struct ourib_settings_query *query, const struct ourib_log *log,
                            struct ourib_settings *settings);

/* For a limit found after resolving, such as the inline size or an SRQ that cannot be created:
 * caps the setting called `key` on the port called `port`, and logs it if that changes a value.
 * OURIB_AUTO becomes the limit. */
void ourib_setting_lower(struct ourib_setting *setting, int limit, const char *port,
                         const char *key, const struct ourib_log *log);

/* "built-in", "device", "FILE:LINE" or "MCA parameter btl_ourib_NAME". */
struct ourib_origin_text {
    char text[1024];
};
struct ourib_origin_text ourib_origin_describe(const struct ourib_origin *origin);

#endif
