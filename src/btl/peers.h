/* The table of peers, by name. The program adds peers, and so does the service thread when one
 * calls first; whoever comes second finds the same record. Records last as long as the table, and
 * any thread may call these with nothing held. */
#ifndef OURIB_BTL_PEERS_H
#define OURIB_BTL_PEERS_H

#include "btl/engine.h"

struct ourib_peers {
    pthread_mutex_t mutex;
    struct ourib_hash table;
};

void ourib_peers_init(struct ourib_peers *peers);
void ourib_peers_cleanup(struct ourib_peers *peers);

/* These two create what is not there yet, and return NULL only if the heap is exhausted. */
struct ourib_peer *ourib_peers_get(struct ourib_peers *peers, struct ourib_name name);
struct ourib_channel *ourib_peers_channel(struct ourib_peers *peers, struct ourib_peer *peer,
                                          struct ourib_engine *engine);

#endif
