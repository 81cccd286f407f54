/* SPDX-License-Identifier: BSD-3-Clause */
#include "mem/memory.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "mem/paging.h"
#include "util/clock.h"

enum {
    /* osc/rdma registers a buffer of this size on a window's first use, and cannot do without. */
    SCRATCH_BYTES = 32 << 10,
};

/* Most blocks can be done without, so a full adapter must not make each of them wait. */
static const uint64_t reclaim_interval = 5 * OURIB_SECOND;

bool ourib_memory_has_nic_atomics(const struct ourib_ports *ports,
                                  const struct ourib_config *config)
{
    bool able = config->atomics == OURIB_ATOMICS_AUTO;
    for (unsigned i = 0; i < ports->port_count; i++)
        able = able && (ports->ports[i].caps.nic_atomics || ourib_ports_is_spare(ports, i));
    return able;
}

/* Two adapters do not exclude each other's atomics, so only the first may serve, and only if all
 * others are spares. */
static uint16_t find_atomic_ports(const struct ourib_ports *ports,
                                  const struct ourib_config *config)
{
    unsigned found = 0;
    for (unsigned i = 0; i < ports->port_count; i++) {
        if (ports->ports[i].device->index == 0)
            found |= (unsigned)ports->ports[i].caps.nic_atomics << i;
        else if (!ourib_ports_is_spare(ports, i))
            return 0;
    }
    return ourib_memory_has_nic_atomics(ports, config) ? (uint16_t)found : 0;
}

static unsigned find_stripe_devices(const struct ourib_ports *ports)
{
    unsigned devices = 0;
    for (unsigned i = 0; i < ports->port_count && i < OURIB_MAX_STRIPES; i++)
        if (!ourib_ports_is_spare(ports, i) && ports->ports[i].distance <= ports->ports[0].distance)
            devices |= 1U << ports->ports[i].device->index;
    return devices;
}

static uint64_t cache_budget(const struct ourib_memory_params *params)
{
    if (!params->may_cache || !params->config->use_rcache)
        return 0;
    if (params->config->rcache_size)
        return params->config->rcache_size;
    return ourib_budget_default((uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
                                params->ports->host_ranks);
}

static void join_neighbours(struct ourib_memory *memory)
{
    const struct ourib_ports *ports = memory->ports;
    char path[PATH_MAX];
    if (!ports->job_folder || ports->host_ranks < 2 || ports->local_rank >= ports->host_ranks)
        return;
    snprintf(path, sizeof path, "%s/ourib-neighbours.%s", ports->job_folder, ports->host);
    struct ourib_error error;
    if (ourib_neighbours_open(&memory->budget.neighbours, path, ports->host_ranks,
                              ports->local_rank, &error) != OURIB_OK)
        OURIB_LOG(memory->pinned.log, OURIB_LOG_DEVICE,
                  "this rank cannot ask the others on its host for room on the adapter: %s: %s",
                  path, error.text);
}

enum ourib_status ourib_memory_init(struct ourib_memory *memory,
                                    const struct ourib_memory_params *params,
                                    struct ourib_error *error)
{
    const uint64_t limit = params->ports->memory_limit, page = (uint64_t)sysconf(_SC_PAGESIZE);
    *memory = (struct ourib_memory){
        .ports = params->ports,
        .pinned = {params->ports, params->log},
        .atomic_ports = find_atomic_ports(params->ports, params->config),
        .devices = 1,
        .stripe_devices = find_stripe_devices(params->ports),
        .program_limit = limit - OURIB_MIN(limit, params->reserve),
        .scratch_size = OURIB_ROUND_UP((uint64_t)SCRATCH_BYTES, page) + page,
        .budget = {.most = cache_budget(params), .host_ranks = params->ports->host_ranks},
    };
    ourib_biased_lock_init(&memory->lock, OURIB_LOCK_CACHE, params->threaded);
    pthread_mutex_init(&memory->windows_mutex, NULL);
    ourib_list_init(&memory->windows);
    pthread_mutex_init(&memory->regions_mutex, NULL);
    ourib_list_init(&memory->regions);
    memory->cache = ourib_rcache_create(&(struct ourib_rcache_params){
        .region_size = sizeof(struct ourib_registration),
        .budget = memory->budget.most,
        .copy_limit = params->config->rcache_copy_limit,
        .thread_safe = params->threaded,
        .paging = ourib_paging_choose(params->ports, params->config, memory->atomic_ports != 0,
                                      params->log),
        .pin = ourib_registration_pin,
        .unpin = ourib_registration_unpin,
        .context = memory,
        .log = params->log,
    });
    memory->budget.cache = memory->cache;
    join_neighbours(memory);
    return memory->cache ? OURIB_OK : ourib_error_no_memory(error);
}

void ourib_memory_cleanup(struct ourib_memory *memory)
{
    if (memory->cache)
        ourib_rcache_destroy(memory->cache);
    ourib_neighbours_close(&memory->budget.neighbours);
    pthread_mutex_destroy(&memory->regions_mutex);
    pthread_mutex_destroy(&memory->windows_mutex);
    ourib_biased_lock_cleanup(&memory->lock);
}

/* The cache has no idle registration left, but a neighbour's may fill the adapter. A buffer that
 * can be copied does not wait, and finds room the next time. Returns whether to try again. */
static OURIB_COLD bool seek_room(struct ourib_memory *memory, size_t size, bool essential)
{
    if (!ourib_pinned_is_shortage(atomic_load(&memory->refusal)))
        return false;
    if (essential)
        return ourib_budget_reclaim(&memory->budget);
    if (!ourib_pinned_is_near_limit(&memory->pinned, size))
        ourib_neighbours_ask(&memory->budget.neighbours);
    return false;
}

OURIB_INLINE struct ourib_registration *register_buffer(struct ourib_memory *memory,
                                                        const void *address, size_t length,
                                                        unsigned access, bool in_service)
{
    const unsigned rights =
        access & ~(unsigned)(OURIB_REGISTER_ESSENTIAL | OURIB_REGISTER_OPTIONAL);
    bool declined = false;
    const bool threaded = memory->lock.revoked;
    if (in_service)
        ourib_biased_lock_seize(&memory->lock);
    else
        ourib_biased_lock_enter(&memory->lock, threaded);
    struct ourib_region *region =
        ourib_rcache_acquire_optional(memory->cache, address, length, rights,
                                      access & OURIB_REGISTER_OPTIONAL ? &declined : NULL);
    if (OURIB_UNLIKELY(!region) && !declined &&
        seek_room(memory, length, access & OURIB_REGISTER_ESSENTIAL))
        region = ourib_rcache_acquire(memory->cache, address, length, rights);
    if (in_service)
        ourib_biased_lock_release(&memory->lock);
    else
        ourib_biased_lock_leave(&memory->lock, threaded);
    struct ourib_registration *registration = (struct ourib_registration *)region;
    if (!registration)
        return NULL;
    if (OURIB_UNLIKELY(atomic_load(&registration->offered) != atomic_load(&memory->devices)))
        ourib_registration_catch_up(memory, registration);
    if (OURIB_UNLIKELY(registration->region.access & OURIB_ACCESS_REMOTE_ATOMIC)) {
        pthread_mutex_lock(&memory->windows_mutex);
        if (registration->window_users++ == 0)
            ourib_list_prepend(&memory->windows, &registration->window);
        pthread_mutex_unlock(&memory->windows_mutex);
    }
    return registration;
}

struct ourib_registration *ourib_memory_register(struct ourib_memory *memory, const void *address,
                                                 size_t length, unsigned access)
{
    return register_buffer(memory, address, length, access, false);
}

struct ourib_registration *ourib_memory_register_in_service(struct ourib_memory *memory,
                                                            const void *address, size_t length,
                                                            unsigned access)
{
    return register_buffer(memory, address, length, access, true);
}

void ourib_memory_deregister(struct ourib_memory *memory, struct ourib_registration *registration)
{
    if (OURIB_UNLIKELY(registration->region.access & OURIB_ACCESS_REMOTE_ATOMIC)) {
        pthread_mutex_lock(&memory->windows_mutex);
        if (--registration->window_users == 0)
            ourib_list_remove(&registration->window);
        pthread_mutex_unlock(&memory->windows_mutex);
    }
    const bool threaded = memory->lock.revoked;
    ourib_biased_lock_enter(&memory->lock, threaded);
    ourib_rcache_release(memory->cache, &registration->region);
    ourib_biased_lock_leave(&memory->lock, threaded);
}

uint32_t ourib_memory_find_key(struct ourib_memory *memory, uint32_t id, unsigned port, bool remote)
{
    uint32_t key = 0;
    if (port >= memory->ports->port_count)
        return 0;
    const unsigned device = memory->ports->ports[port].device->index;
    if (ourib_registration_add_device(memory, id, device, remote, &key) == OURIB_ERR_NO_MEMORY &&
        ourib_memory_evict(memory, UINT64_MAX))
        (void)ourib_registration_add_device(memory, id, device, remote, &key);
    if (key)
        atomic_fetch_or(&memory->devices, 1U << device);
    return key;
}

bool ourib_memory_visit_word(struct ourib_memory *memory, uint64_t address,
                             void (*visit)(const struct ourib_registration *, void *),
                             void *context)
{
    bool found = false;
    if (address % sizeof(uint64_t))
        return false;
    pthread_mutex_lock(&memory->windows_mutex);
    OURIB_LIST_FOR_EACH (node, &memory->windows) {
        const struct ourib_registration *window =
            OURIB_CONTAINER_OF(node, struct ourib_registration, window);
        found = address >= window->region.start && address < window->region.end;
        if (found) {
            ourib_list_remove(node);
            ourib_list_prepend(&memory->windows, node);
            visit(window, context);
            break;
        }
    }
    pthread_mutex_unlock(&memory->windows_mutex);
    return found;
}

void ourib_memory_tick(struct ourib_memory *memory)
{
    ourib_budget_grow(&memory->budget);
    if (!ourib_rcache_has_stale(memory->cache) &&
        !ourib_neighbours_are_asking(&memory->budget.neighbours))
        return;
    ourib_biased_lock_seize(&memory->lock);
    ourib_rcache_collect(memory->cache);
    ourib_budget_answer(&memory->budget);
    ourib_biased_lock_release(&memory->lock);
}

bool ourib_memory_evict(struct ourib_memory *memory, uint64_t bytes)
{
    ourib_biased_lock_seize(&memory->lock);
    const uint64_t freed = ourib_rcache_evict(memory->cache, bytes);
    ourib_biased_lock_release(&memory->lock);
    return freed > 0;
}

bool ourib_memory_make_room(struct ourib_memory *memory, size_t size)
{
    if (ourib_memory_evict(memory, size))
        return true;
    const uint64_t now = ourib_clock_now();
    if (now < atomic_load(&memory->next_reclaim))
        return false;
    atomic_store(&memory->next_reclaim, now + reclaim_interval);
    ourib_biased_lock_seize(&memory->lock);
    const bool asked = ourib_budget_reclaim(&memory->budget);
    ourib_biased_lock_release(&memory->lock);
    return asked;
}

bool ourib_memory_leave_device(struct ourib_memory *memory, const struct ourib_device *device)
{
    ourib_registrations_leave_device(memory, device->index);
    return ourib_pinned_bar(&memory->pinned, device);
}

uint8_t ourib_memory_regain_device(struct ourib_memory *memory, const struct ourib_device *device)
{
    const uint8_t resets = ++memory->resets;
    ourib_pinned_unbar(&memory->pinned, device);
    atomic_store(&memory->device_lost[device->index], false);
    /* Each use of an older registration would have to look its keys up. */
    (void)ourib_memory_evict(memory, UINT64_MAX);
    return resets;
}

struct ourib_rcache_counters ourib_memory_counters(struct ourib_memory *memory)
{
    ourib_biased_lock_seize(&memory->lock);
    const struct ourib_rcache_counters counters = ourib_rcache_counters(memory->cache);
    ourib_biased_lock_release(&memory->lock);
    return counters;
}

void ourib_memory_allow_threads(struct ourib_memory *memory)
{
    ourib_biased_lock_seize(&memory->lock);
    ourib_rcache_allow_threads(memory->cache);
    ourib_biased_lock_revoke(&memory->lock);
    ourib_biased_lock_release(&memory->lock);
}

void ourib_memory_explain_refusal(const struct ourib_memory *memory, size_t size,
                                  struct ourib_error *error)
{
    const struct ourib_pinned *pinned = &memory->pinned;
    const int code = atomic_load(&memory->refusal);
    const uint64_t reserve = memory->ports->memory_limit - memory->program_limit;
    if (!code || (ourib_pinned_is_shortage(code) && ourib_pinned_is_near_limit(pinned, size))) {
        const uint64_t own =
            OURIB_MAX(reserve + memory->program_bytes, atomic_load(&pinned->bytes));
        ourib_pinned_explain_limit(pinned,
                                   own + ourib_registration_spare_bytes(memory) +
                                       size * ourib_registration_copies(memory, size),
                                   error);
        return;
    }
    ourib_pinned_explain(pinned, size, code, error);
    ourib_error_append(error, "; %s",
                       ourib_pinned_is_shortage(code)
                           ? "expose less memory on this host, or raise the driver's limit on "
                             "registered memory (log_num_mtt for mlx4_core)"
                           : "use memory that is writable and that no file or device backs");
}
