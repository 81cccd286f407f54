/* SPDX-License-Identifier: BSD-3-Clause */
/* The program's buffers, registered through the registration cache. A buffer is registered with
 * the devices that are likely to carry it, and with another when a transfer needs that. The
 * transport owns the one `struct ourib_memory`.
 *
 * Register and deregister are for the program's threads; any thread may call the rest. No caller
 * holds a lock. */
#ifndef OURIB_MEM_MEMORY_H
#define OURIB_MEM_MEMORY_H

#include "mem/registration.h"

/* Either may be added to a mask of enum ourib_access. */
enum {
    /* Copying is no way round a refusal, so wait for the host's other ranks to make room. */
    OURIB_REGISTER_ESSENTIAL = 1 << 8,
    /* Decline a buffer that is likely to be used once; see reuse.h. */
    OURIB_REGISTER_OPTIONAL = 1 << 9,
};

struct ourib_memory_params {
    const struct ourib_ports *ports;
    const struct ourib_config *config;
    const struct ourib_log *log;
    uint64_t reserve; /* of the locked-memory limit, kept from the program's buffers */
    bool may_cache;   /* unmapping will be reported */
    bool threaded;
};

enum ourib_status ourib_memory_init(struct ourib_memory *memory,
                                    const struct ourib_memory_params *params,
                                    struct ourib_error *error);
void ourib_memory_cleanup(struct ourib_memory *memory);

/* For the service thread's tick: unpins what was unmapped, and what a neighbour needs. */
void ourib_memory_tick(struct ourib_memory *memory);

/* Whether every port that is not a spare can do atomics, and the user lets them. */
bool ourib_memory_has_nic_atomics(const struct ourib_ports *ports,
                                  const struct ourib_config *config);

/* `access` is a mask of enum ourib_access. NULL means that the message has to be copied. */
struct ourib_registration *ourib_memory_register(struct ourib_memory *memory, const void *address,
                                                 size_t length, unsigned access);
void ourib_memory_deregister(struct ourib_memory *memory, struct ourib_registration *registration);

/* Registers for the service thread. */
struct ourib_registration *ourib_memory_register_in_service(struct ourib_memory *memory,
                                                            const void *address, size_t length,
                                                            unsigned access);

/* The key of a registration on a port, whose device gets it now if need be, and all later ones.
 * 0 means that the device refuses, or that there is no such registration. */
uint32_t ourib_memory_find_key(struct ourib_memory *memory, uint32_t id, unsigned port,
                               bool remote);

/* Calls `visit` if a registration that allows atomics holds the aligned word at `address`, and
 * keeps it registered meanwhile. Returns whether it did. */
bool ourib_memory_visit_word(struct ourib_memory *memory, uint64_t address,
                             void (*visit)(const struct ourib_registration *, void *),
                             void *context);

/* Says why ourib_memory_register has just refused a buffer of `size` bytes, and what to do. */
void ourib_memory_explain_refusal(const struct ourib_memory *memory, size_t size,
                                  struct ourib_error *error);

/* Unpins idle registrations until `bytes` are freed. Returns whether any were. */
bool ourib_memory_evict(struct ourib_memory *memory, uint64_t bytes);

/* The same, but failing that it may wait for the host's other ranks to do so. Returns whether to
 * try again. */
bool ourib_memory_make_room(struct ourib_memory *memory, size_t size);

struct ourib_rcache_counters ourib_memory_counters(struct ourib_memory *memory);

/* No thread of the program may be in a call. */
void ourib_memory_allow_threads(struct ourib_memory *memory);

static inline void ourib_memory_cut_off_adapter(struct ourib_memory *memory, bool cut_off)
{
    atomic_store(&memory->adapter_cut_off, cut_off);
}

/* The device has failed, and gets no more registrations. */
static inline void ourib_memory_lose_device(struct ourib_memory *memory,
                                            const struct ourib_device *device)
{
    atomic_store(&memory->device_lost[device->index], true);
}

/* For a lost device. Returns true once nothing is registered with it, nor can be. */
bool ourib_memory_leave_device(struct ourib_memory *memory, const struct ourib_device *device);

/* After that, it has been opened again. Returns the new count of resets. */
uint8_t ourib_memory_regain_device(struct ourib_memory *memory, const struct ourib_device *device);

#endif
