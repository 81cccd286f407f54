#include "btl/peers.h"

#include <stdlib.h>

static struct ourib_peer *peer_of(struct ourib_hash_entry *entry)
{
    return OURIB_CONTAINER_OF(entry, struct ourib_peer, entry);
}

void ourib_peers_init(struct ourib_peers *peers)
{
    pthread_mutex_init(&peers->mutex, NULL);
    peers->table = (struct ourib_hash){0};
}

static void destroy_peer(struct ourib_hash_entry *entry)
{
    struct ourib_peer *peer = peer_of(entry);
    if (peer->address)
        ourib_address_free(peer->address);
    free(peer);
}

void ourib_peers_cleanup(struct ourib_peers *peers)
{
    ourib_hash_cleanup(&peers->table, destroy_peer);
    pthread_mutex_destroy(&peers->mutex);
}

static struct ourib_peer *add_peer(struct ourib_peers *peers, struct ourib_name name, uint64_t key)
{
    struct ourib_peer *peer = malloc(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct ourib_peer){.entry.key = key, .name = name};
    if (ourib_hash_insert(&peers->table, &peer->entry) == OURIB_OK)
        return peer;
    free(peer);
    return NULL;
}

struct ourib_peer *ourib_peers_get(struct ourib_peers *peers, struct ourib_name name)
{
    const uint64_t key = (uint64_t)name.job << 32 | name.rank;
    pthread_mutex_lock(&peers->mutex);
    struct ourib_hash_entry *entry = ourib_hash_find(&peers->table, key);
    struct ourib_peer *peer = entry ? peer_of(entry) : add_peer(peers, name, key);
    pthread_mutex_unlock(&peers->mutex);
    return peer;
}

struct ourib_channel *ourib_peers_channel(struct ourib_peers *peers, struct ourib_peer *peer,
                                          struct ourib_engine *engine)
{
    struct ourib_channel *channel = atomic_load(&peer->channels[engine->lane]);
    if (channel)
        return channel;
    pthread_mutex_lock(&peers->mutex);
    channel = atomic_load(&peer->channels[engine->lane]);
    if (!channel && (channel = ourib_channel_create(engine, peer))) {
        channel->next = atomic_load(&engine->channels);
        atomic_store(&engine->channels, channel);
        atomic_store(&peer->channels[engine->lane], channel);
    }
    pthread_mutex_unlock(&peers->mutex);
    return channel;
}
