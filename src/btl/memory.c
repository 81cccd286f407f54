#include "btl/memory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/memory.h"
#include "device/names.h"

/* With no limit and no btl_ourib_rcache_size, idle registrations may hold this part of the RAM. */
enum { DEFAULT_BUDGET_DIVISOR = 16 };

static void count_pinned(struct ourib_memory *memory, uint64_t bytes)
{
    const uint64_t now = atomic_fetch_add(&memory->pinned, bytes) + bytes;
    uint64_t peak = atomic_load(&memory->pinned_peak);
    while (now > peak && !atomic_compare_exchange_weak(&memory->pinned_peak, &peak, now))
        continue;
}

static struct ibv_mr *register_pages(struct ourib_memory *memory, const struct ourib_device *device,
                                     void *start, size_t size, int access)
{
    /* The parentheses avoid the macro, which wants its flags constant. */
    struct ibv_mr *mr = (ibv_reg_mr)(device->pd, start, size, access);
    if (mr)
        count_pinned(memory, size);
    return mr;
}

static void deregister_pages(struct ourib_memory *memory, struct ibv_mr *mr)
{
    const size_t size = mr->length;
    const int error = ibv_dereg_mr(mr);
    if (error)
        OURIB_LOG(memory->log, OURIB_LOG_DEVICE, "ibv_dereg_mr: %s", strerror(error));
    atomic_fetch_sub(&memory->pinned, size);
}

static bool is_shortage(int error)
{
    return error == ENOMEM || error == EAGAIN || error == ENOSPC || error == EPERM;
}

static int verbs_access(const struct ourib_memory *memory, const struct ourib_device *device,
                        unsigned access)
{
    int flags = 0;
    if (access & ~(unsigned)OURIB_ACCESS_REMOTE_READ)
        flags |= IBV_ACCESS_LOCAL_WRITE;
    if (access & OURIB_ACCESS_REMOTE_READ)
        flags |= IBV_ACCESS_REMOTE_READ;
    /* On iWARP the answer to a read arrives as a remote write. */
    const bool iwarp = device->context->device->transport_type == IBV_TRANSPORT_IWARP;
    if (access & OURIB_ACCESS_REMOTE_WRITE || (iwarp && access & OURIB_ACCESS_LOCAL_WRITE))
        flags |= IBV_ACCESS_REMOTE_WRITE;
    if (access & OURIB_ACCESS_REMOTE_ATOMIC && memory->nic_atomics)
        flags |= IBV_ACCESS_REMOTE_ATOMIC;
    return flags;
}

static void unpin_region(void *context, struct ourib_region *region)
{
    struct ourib_memory *memory = context;
    struct ourib_registration *registration = (struct ourib_registration *)region;
    for (unsigned i = 0; i < memory->ports->device_count; i++) {
        if (!registration->by_device[i])
            continue;
        deregister_pages(memory, registration->by_device[i]);
        registration->by_device[i] = NULL;
        memory->program_bytes -= region->end - region->start;
    }
}

static enum ourib_status pin_region_on(struct ourib_memory *memory,
                                       const struct ourib_device *device,
                                       struct ourib_registration *registration)
{
    const struct ourib_region *region = &registration->region;
    const size_t size = region->end - region->start;
    if (atomic_load(&memory->device_lost[device->index]))
        return OURIB_OK;
    if (size > memory->program_limit - memory->program_bytes)
        return OURIB_ERR_NO_MEMORY;
    struct ibv_mr *mr = register_pages(memory, device, (void *)region->start, size,
                                       verbs_access(memory, device, region->access));
    if (!mr)
        return is_shortage(errno) ? OURIB_ERR_NO_MEMORY : OURIB_ERR_DEVICE;
    registration->by_device[device->index] = mr;
    memory->program_bytes += size;
    return OURIB_OK;
}

static enum ourib_status pin_region(void *context, struct ourib_region *region)
{
    struct ourib_memory *memory = context;
    const struct ourib_ports *ports = memory->ports;
    struct ourib_registration *registration = (struct ourib_registration *)region;
    /* Evicting cannot help a buffer that is larger than the whole share. */
    if (region->end - region->start > memory->program_limit)
        return OURIB_ERR_INVALID;
    for (unsigned i = 0; i < ports->device_count; i++) {
        const enum ourib_status status = pin_region_on(memory, &ports->devices[i], registration);
        if (status != OURIB_OK) {
            unpin_region(memory, region);
            return status;
        }
    }
    for (unsigned i = 0; i < ports->port_count; i++) {
        const struct ibv_mr *mr = registration->by_device[ports->ports[i].device->index];
        registration->keys.by_port[i] = mr ? htole32(mr->rkey) : 0;
    }
    registration->keys.nic_atomics = memory->nic_atomics;
    return OURIB_OK;
}

bool ourib_memory_has_nic_atomics(const struct ourib_ports *ports,
                                  const struct ourib_config *config)
{
    bool able = config->atomics == OURIB_ATOMICS_AUTO;
    for (unsigned i = 0; i < ports->port_count; i++)
        able = able && ports->ports[i].nic_atomics;
    return able;
}

static uint64_t cache_budget(const struct ourib_memory_params *params)
{
    if (!params->may_cache || !params->config->use_rcache)
        return 0;
    if (params->config->rcache_size)
        return params->config->rcache_size;
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE) /
           DEFAULT_BUDGET_DIVISOR;
}

enum ourib_status ourib_memory_init(struct ourib_memory *memory,
                                    const struct ourib_memory_params *params)
{
    const uint64_t limit = params->ports->memory_limit;
    *memory = (struct ourib_memory){
        .ports = params->ports,
        .log = params->log,
        /* Two adapters do not exclude each other's atomics, so only a lone one may serve. */
        .nic_atomics = params->ports->device_count == 1 &&
                       ourib_memory_has_nic_atomics(params->ports, params->config),
        .program_limit = limit - OURIB_MIN(limit, params->reserve),
    };
    pthread_mutex_init(&memory->windows_mutex, NULL);
    ourib_list_init(&memory->windows);
    memory->cache = ourib_rcache_create(&(struct ourib_rcache_params){
        .region_size = sizeof(struct ourib_registration),
        .budget = cache_budget(params),
        .thread_safe = params->threaded,
        .pin = pin_region,
        .unpin = unpin_region,
        .context = memory,
        .log = params->log,
    });
    return memory->cache ? OURIB_OK : OURIB_ERR_NO_MEMORY;
}

void ourib_memory_cleanup(struct ourib_memory *memory)
{
    if (memory->cache)
        ourib_rcache_destroy(memory->cache);
    pthread_mutex_destroy(&memory->windows_mutex);
}

struct ourib_registration *ourib_memory_register(struct ourib_memory *memory, const void *address,
                                                 size_t length, unsigned access)
{
    struct ourib_registration *registration =
        (struct ourib_registration *)ourib_rcache_acquire(memory->cache, address, length, access);
    if (registration && OURIB_UNLIKELY(registration->region.access & OURIB_ACCESS_REMOTE_ATOMIC)) {
        pthread_mutex_lock(&memory->windows_mutex);
        if (registration->window_users++ == 0)
            ourib_list_prepend(&memory->windows, &registration->window);
        pthread_mutex_unlock(&memory->windows_mutex);
    }
    return registration;
}

void ourib_memory_deregister(struct ourib_memory *memory, struct ourib_registration *registration)
{
    if (OURIB_UNLIKELY(registration->region.access & OURIB_ACCESS_REMOTE_ATOMIC)) {
        pthread_mutex_lock(&memory->windows_mutex);
        if (--registration->window_users == 0)
            ourib_list_remove(&registration->window);
        pthread_mutex_unlock(&memory->windows_mutex);
    }
    ourib_rcache_release(memory->cache, &registration->region);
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

enum ourib_status ourib_block_pin(struct ourib_block *block, struct ourib_memory *memory,
                                  const struct ourib_device *device, size_t size, int access)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size = OURIB_ROUND_UP(size, page);
    void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return OURIB_ERR_NO_MEMORY;
    /* A child has no use for these pages, and older kernels would take them from the adapter. */
    int error = madvise(bytes, size, MADV_DONTFORK) ? errno : 0;
    struct ibv_mr *mr = NULL;
    while (!error && !(mr = register_pages(memory, device, bytes, size, access))) {
        error = errno ? errno : EIO;
        if (is_shortage(error) && ourib_rcache_evict(memory->cache, size))
            error = 0;
    }
    if (error) {
        munmap(bytes, size);
        errno = error;
        return OURIB_ERR_NO_MEMORY;
    }
    *block = (struct ourib_block){.bytes = bytes, .size = size, .mr = mr};
    return OURIB_OK;
}

void ourib_block_unpin(struct ourib_block *block, struct ourib_memory *memory)
{
    if (!block->mr)
        return;
    deregister_pages(memory, block->mr);
    munmap(block->bytes, block->size);
    *block = (struct ourib_block){0};
}

void ourib_memory_explain(const struct ourib_memory *memory, size_t size, int error, char *why,
                          size_t why_size)
{
    const uint64_t limit = memory->ports->memory_limit, pinned = atomic_load(&memory->pinned);
    /* The provider's queues and other libraries count against the limit too, unseen by us. */
    enum { UNSEEN_BYTES = 64 << 20, LEAST_NEED = 64 << 10 };
    if (is_shortage(error) && (limit < pinned + size || limit - (pinned + size) < UNSEEN_BYTES))
        snprintf(why, why_size,
                 "the locked-memory limit is %s, and ourib needs at least %s besides the adapter's "
                 "queues; " OURIB_MEMORY_CURE,
                 ourib_size_describe(limit).text,
                 ourib_size_describe(OURIB_MAX(pinned + size, LEAST_NEED)).text);
    else
        snprintf(why, why_size,
                 "the adapter refused to register %s with %s registered already (ibv_reg_mr: %s); "
                 "the locked-memory limit, %s, is not the cause",
                 ourib_size_describe(size).text, ourib_size_describe(pinned).text, strerror(error),
                 ourib_size_describe(limit).text);
}
