/* The parts of libc that tell a program which host it is on. Without a fabric they do as usual.
 * Each falls back on a sibling that is not replaced here, or on the kernel. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include "object.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <rdma/rdma_cma.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <unistd.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */

int uname(struct utsname *name)
{
    if (syscall(SYS_uname, name))
        return -1;
    if (!sim_fabric)
        return 0;
    SIM_LOCKED;
    const struct sim_host *host = sim_current_host();
    /* Open MPI 5's launchers crash on a host that has neither a network nor a second name. */
    bool needs_alias = !strncmp(program_invocation_short_name, "prte", 4);
    snprintf(name->nodename, sizeof name->nodename, needs_alias ? "%.56s.invalid" : "%s",
             host->name);
    if (*host->kernel)
        snprintf(name->release, sizeof name->release, "%s", host->kernel);
    return 0;
}

int gethostname(char *name, size_t size)
{
    struct utsname system = {0};
    if (uname(&system))
        return -1;
    return sim_result((size_t)snprintf(name, size, "%s", system.nodename) < size ? 0
                                                                                 : ENAMETOOLONG);
}

static rlim_t to_rlim(uint64_t limit)
{
    return limit == UINT64_MAX ? RLIM_INFINITY : (rlim_t)limit;
}

int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
    if (!sim_fabric || resource != RLIMIT_MEMLOCK)
        return prlimit(0, resource, NULL, limit);
    SIM_LOCKED;
    const struct sim_process *process = sim_current_process();
    *limit = (struct rlimit){to_rlim(process->memlock), to_rlim(process->memlock_hard)};
    return 0;
}

int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    if (!sim_fabric || resource != RLIMIT_MEMLOCK)
        return prlimit(0, resource, limit, NULL);
    SIM_LOCKED;
    struct sim_process *process = sim_current_process();
    if (limit->rlim_cur > limit->rlim_max || limit->rlim_max > to_rlim(process->memlock_hard))
        return sim_result(limit->rlim_cur > limit->rlim_max ? EINVAL : EPERM);
    process->memlock = limit->rlim_cur == RLIM_INFINITY ? UINT64_MAX : limit->rlim_cur;
    process->memlock_hard = limit->rlim_max == RLIM_INFINITY ? UINT64_MAX : limit->rlim_max;
    return 0;
}

const char *ibv_get_sysfs_path(void)
{
    static _Thread_local char path[SIM_PATH + 8];
    SIM_LOCKED;
    sim_host_files(sim_current_host(), path);
    snprintf(path + strlen(path), 8, "/sys");
    return path;
}

/* A path, which leads into the host's own files if it is below /dev/infiniband. */
struct place {
    const char *path;
    dev_t device; /* 0 if it is no device node */
    bool denied;
    char buffer[2 * SIM_PATH];
};

static const char *locate(const char *path, struct place *place)
{
    static const char prefix[] = "/dev/infiniband";
    const size_t length = sizeof prefix - 1;
    place->device = 0;
    place->denied = false;
    if (!sim_fabric || strncmp(path, prefix, length) != 0)
        return place->path = path;
    SIM_LOCKED;
    struct sim_host *host = sim_current_host();
    sim_host_files(host, place->buffer);
    snprintf(place->buffer + strlen(place->buffer), SIM_PATH, "%s", path);
    enum sim_node node = (enum sim_node)host->dev;
    if (!strcmp(path + length, "/rdma_cm"))
        place->device = makedev(10, 58);
    if (!strncmp(path + length, "/uverbs", 7)) {
        unsigned index = (unsigned)strtoul(path + length + 7, NULL, 10);
        if (index < host->card_count)
            node = sim_card_node(sim_at(host->cards[index]));
        place->device =
            makedev(SIM_UVERBS_MAJOR, (node == SIM_NODE_MISMATCH ? 64 : SIM_UVERBS_MINOR) + index);
    }
    place->denied = place->device && node == SIM_NODE_DENIED;
    return place->path = place->buffer;
}

static void disguise(const struct place *place, mode_t *mode, dev_t *device, uid_t *owner)
{
    if (!place->device)
        return;
    *mode = S_IFCHR | (place->denied ? 0600 : 0666);
    *device = place->device;
    *owner = 0;
}

static int stat_at(const char *path, struct stat *status, int flags)
{
    struct place place;
    int result = fstatat(AT_FDCWD, locate(path, &place), status, flags);
    if (!result)
        disguise(&place, &status->st_mode, &status->st_rdev, &status->st_uid);
    return result;
}

int stat(const char *restrict path, struct stat *restrict status)
{
    return stat_at(path, status, 0);
}

int lstat(const char *restrict path, struct stat *restrict status)
{
    return stat_at(path, status, AT_SYMLINK_NOFOLLOW);
}

int stat64(const char *restrict path, struct stat64 *restrict status)
{
    struct place place;
    int result = fstatat64(AT_FDCWD, locate(path, &place), status, 0);
    if (!result)
        disguise(&place, &status->st_mode, &status->st_rdev, &status->st_uid);
    return result;
}

int access(const char *path, int mode)
{
    struct place place;
    locate(path, &place);
    return place.denied && mode != F_OK ? sim_result(EACCES)
                                        : faccessat(AT_FDCWD, place.path, mode, 0);
}

static int open_with(const char *path, int flags, va_list arguments)
{
    bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
    struct place place;
    locate(path, &place);
    if (place.denied)
        return sim_result(EACCES);
    return openat(AT_FDCWD, place.path, flags, creates ? va_arg(arguments, mode_t) : 0);
}

int open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_with(path, flags, arguments);
    va_end(arguments);
    return fd;
}

int open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int fd = open_with(path, flags | O_LARGEFILE, arguments);
    va_end(arguments);
    return fd;
}

DIR *opendir(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? NULL : fdopendir(fd);
}

struct interface {
    struct ifaddrs entry;
    struct sockaddr_storage address, other; /* the netmask, or a link's broadcast address */
    char name[IF_NAMESIZE];
};

static void name_entry(struct interface *out, const char *name, unsigned flags)
{
    snprintf(out->name, sizeof out->name, "%.15s", name);
    out->entry = (struct ifaddrs){.ifa_next = &out[1].entry,
                                  .ifa_name = out->name,
                                  .ifa_flags = flags,
                                  .ifa_addr = (struct sockaddr *)&out->address};
}

/* IPoIB's link address ends in the port's GID, and its broadcast address holds the partition. */
static void add_link(struct interface *out, const struct sim_port *port, unsigned flags)
{
    bool infiniband = sim_port_card(port)->link == SIM_INFINIBAND;
    const struct sockaddr_ll link = {.sll_family = AF_PACKET,
                                     .sll_ifindex = (int)port->ifindex,
                                     .sll_hatype = infiniband ? ARPHRD_INFINIBAND : ARPHRD_ETHER,
                                     .sll_halen = infiniband ? 20 : 6};
    uint8_t *own = memcpy(&out->address, &link, sizeof link);
    uint8_t *all = memcpy(&out->other, &link, sizeof link);
    own += offsetof(struct sockaddr_ll, sll_addr);
    all += offsetof(struct sockaddr_ll, sll_addr);
    memset(all, 0xff, link.sll_halen);
    if (infiniband) {
        memcpy(own + 4, port->gid[0].gid.raw, 16);
        all[8] = (uint8_t)(port->pkey[0] >> 8 | 0x80);
        all[9] = (uint8_t)port->pkey[0];
    } else {
        uint64_t mac = htobe64(port->guid << 16);
        memcpy(own, &mac, 6);
    }
    name_entry(out, port->netdev, flags);
    out->entry.ifa_broadaddr = (struct sockaddr *)&out->other;
}

static void add_ip(struct interface *out, const char *name, unsigned flags,
                   const struct sim_address *address)
{
    struct in6_addr mask = {0};
    for (unsigned bit = 0; bit < address->bits; bit++)
        mask.s6_addr[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
    if (IN6_IS_ADDR_V4MAPPED(&address->ip))
        memcpy(&mask, &address->ip, 12);
    sim_ip_to_socket(&address->ip, 0, &out->address);
    sim_ip_to_socket(&mask, 0, &out->other);
    name_entry(out, name, flags);
    out->entry.ifa_netmask = (struct sockaddr *)&out->other;
}

/* One block from the heap, so that glibc's freeifaddrs can free it. */
int getifaddrs(struct ifaddrs **list)
{
    static const struct sim_address loopback = {{.s6_addr = {[10] = 0xff, 0xff, 127, 0, 0, 1}},
                                                104};
    if (!sim_fabric)
        return ((int (*)(struct ifaddrs **))dlsym(RTLD_NEXT, "getifaddrs"))(list);
    struct interface *first =
        sim_new((1 + SIM_MAX_CARDS * SIM_MAX_PORTS * (1 + SIM_MAX_ADDRESSES)) * sizeof *first);
    struct interface *last = first;
    add_ip(first, "lo", IFF_UP | IFF_RUNNING | IFF_LOOPBACK, &loopback);
    SIM_LOCKED;
    const struct sim_host *host = sim_current_host();
    for (unsigned i = 0; i < host->port_count; i++) {
        const struct sim_port *port = sim_host_rail(host, i);
        unsigned flags = IFF_UP | (sim_port_state(port) == IBV_PORT_ACTIVE ? IFF_RUNNING : 0);
        if (sim_port_card(port)->removed)
            continue;
        add_link(++last, port, flags | IFF_BROADCAST);
        const struct sim_address *address;
        for (unsigned k = 0; (address = sim_port_address(port, k)); k++) {
            add_ip(++last, port->netdev, flags, address);
            if (IN6_IS_ADDR_LINKLOCAL(&address->ip))
                ((struct sockaddr_in6 *)&last->address)->sin6_scope_id = port->ifindex;
        }
    }
    last->entry.ifa_next = NULL;
    *list = &first->entry;
    return 0;
}

/* Index 1 is the loopback interface, and the ports follow. */
static const char *interface_name(unsigned index)
{
    SIM_LOCKED;
    const struct sim_host *host = sim_current_host();
    if (index < 1 || index > host->port_count + 1)
        return NULL;
    return index == 1 ? "lo" : sim_host_rail(host, index - 2)->netdev;
}

unsigned if_nametoindex(const char *name)
{
    if (!sim_fabric)
        return ((unsigned (*)(const char *))dlsym(RTLD_NEXT, "if_nametoindex"))(name);
    for (unsigned index = 1; interface_name(index); index++)
        if (!strcmp(interface_name(index), name))
            return index;
    errno = ENODEV;
    return 0;
}

char *if_indextoname(unsigned index, char name[IF_NAMESIZE])
{
    if (!sim_fabric)
        return ((char *(*)(unsigned, char *))dlsym(RTLD_NEXT, "if_indextoname"))(index, name);
    const char *found = interface_name(index);
    if (!found) {
        errno = ENXIO;
        return NULL;
    }
    snprintf(name, IF_NAMESIZE, "%.15s", found);
    return name;
}

/* A host's name stands for the first address that its first port was given. */
static bool look_up(const char *name, struct in6_addr *ip)
{
    SIM_LOCKED;
    const struct sim_host *host = sim_host_find(name);
    if (!host || !host->port_count)
        return sim_ip_parse(name, ip);
    const struct sim_port *port = sim_host_rail(host, 0);
    const struct sim_address *address =
        sim_port_address(port, sim_port_card(port)->link != SIM_INFINIBAND);
    if (address)
        *ip = address->ip;
    return address;
}

int rdma_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
                     struct rdma_addrinfo **res)
{
    struct in6_addr ip;
    if (!look_up(node ? node : "0.0.0.0", &ip))
        return sim_result(ENOENT);
    struct answer {
        struct rdma_addrinfo info;
        struct sockaddr_in6 address;
    } *answer = sim_new(sizeof *answer);
    struct rdma_addrinfo *info = *res = &answer->info;
    uint16_t port = service ? (uint16_t)strtoul(service, NULL, 10) : 0;
    bool passive = hints && (hints->ai_flags & RAI_PASSIVE);
    *(passive ? &info->ai_src_len : &info->ai_dst_len) =
        sim_ip_to_socket(&ip, port, &answer->address);
    *(passive ? &info->ai_src_addr : &info->ai_dst_addr) = (struct sockaddr *)&answer->address;
    info->ai_flags = passive ? RAI_PASSIVE : 0;
    info->ai_family = answer->address.sin6_family;
    info->ai_qp_type = IBV_QPT_RC;
    info->ai_port_space = RDMA_PS_TCP;
    return 0;
}

void rdma_freeaddrinfo(struct rdma_addrinfo *res)
{
    free(res);
}

static bool needs_name_server(const char *name)
{
    struct in6_addr ip;
    return sim_fabric && name && strcmp(name, "localhost") != 0 && !sim_ip_parse(name, &ip);
}

struct hostent *gethostbyname(const char *name)
{
    h_errno = HOST_NOT_FOUND;
    return needs_name_server(name) ? NULL : gethostbyname2(name, AF_INET);
}

/* No name server is asked, and a server that names no address listens on loopback alone. */
int getaddrinfo(const char *restrict node, const char *restrict service,
                const struct addrinfo *restrict hints, struct addrinfo **restrict result)
{
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **) =
        (__typeof__(real))dlsym(RTLD_NEXT, "getaddrinfo");
    if (needs_name_server(node))
        return EAI_NONAME;
    if (sim_fabric && !node && hints) {
        struct addrinfo on_loopback = *hints;
        on_loopback.ai_flags &= ~AI_PASSIVE;
        on_loopback.ai_family = hints->ai_family ? hints->ai_family : AF_INET;
        return real(NULL, service, &on_loopback, result);
    }
    return real(node, service, hints, result);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
