/* Which ports may reach each other, and through which manager and pair of addresses. Everything
 * here follows from the two published addresses, so both ends come to the same answer. No I/O and
 * no state: any thread may call it. */
#ifndef OURIB_CONNECT_WAY_H
#define OURIB_CONNECT_WAY_H

#include "connect/connector.h"
#include "connect/contact.h"

/* One manager and one address at each end. */
struct ourib_way {
    uint8_t local[16], remote[16];  /* GIDs for UDCM, IP addresses for RDMACM */
    uint16_t local_lid, remote_lid; /* with their path bits; UDCM on InfiniBand only */
    uint32_t listener;              /* the peer's UD queue pair, or its RDMACM port number */
    uint8_t manager;                /* one OURIB_CPC_* bit */
    uint8_t gid_kind;
};

struct ourib_way_query {
    const struct ourib_contact *ours, *theirs;
    bool leads;                     /* we have the lower name */
    unsigned spread;                /* equal at both ends; picks the path bits */
    const struct ourib_way *proven; /* if not NULL, each manager keeps to these addresses */
};

static inline bool ourib_name_leads(struct ourib_name ours, struct ourib_name theirs)
{
    return ours.job != theirs.job ? ours.job < theirs.job : ours.rank <= theirs.rank;
}

/* The way for attempt number `turn`, from 0: the managers alternate, UDCM first, and each goes
 * through its pairs of addresses, likeliest first. Returns how many ways there are to try. */
unsigned ourib_way_choose(const struct ourib_way_query *query, unsigned turn,
                          struct ourib_way *way);

bool ourib_way_equal(const struct ourib_way *a, const struct ourib_way *b);

/* As ourib_connector_paths. */
unsigned ourib_way_paths(const struct ourib_address *ours, const struct ourib_address *theirs,
                         bool leads, struct ourib_path paths[OURIB_MAX_PATHS], char *why,
                         size_t why_size);

/* Adds to `why` what two ports with no way between them lack. */
void ourib_way_explain(const struct ourib_contact *ours, const struct ourib_contact *theirs,
                       char *why, size_t why_size);

bool ourib_ip_is_v4(const uint8_t address[16]);
bool ourib_ip_is_link_local(const uint8_t address[16]);

#endif
