#include "btl/express.h"

#include <stdlib.h>

bool ourib_express_prepare(struct ourib_channel *channel)
{
    const struct ourib_link *link = channel->link;
    const size_t size = OURIB_WINDOW * sizeof *channel->slots;
    if (!link->ring.size || link->max_inline < OURIB_RING_UNIT)
        return false;
    if (!channel->slots && (channel->slots = aligned_alloc(OURIB_RING_UNIT, size)))
        memset(channel->slots, 0, size);
    return channel->slots != NULL;
}

void ourib_express_spill(struct ourib_channel *channel)
{
    struct ourib_packet **place = &channel->log;
    for (uint32_t sequence = channel->acknowledged;
         sequence != channel->next_sequence && channel->failure == OURIB_OK;
         sequence++, place = &(*place)->next) {
        if (*place && le32toh((*place)->header.sequence) == sequence)
            continue;
        struct ourib_packet *packet =
            ourib_engine_allocate_packet(channel->engine, OURIB_RING_UNIT);
        if (!packet) {
            ourib_channel_fail(channel, OURIB_ERR_NO_MEMORY,
                               "there is no memory to keep its messages");
            return;
        }
        const struct ourib_slot *slot = &channel->slots[sequence % OURIB_WINDOW];
        packet->header = slot->header;
        memcpy(packet->payload, slot->payload, sizeof slot->payload);
        packet->link = channel->link;
        packet->ring_span = OURIB_RING_UNIT;
        packet->next = *place;
        *place = packet;
        if (!packet->next)
            channel->log_end = &packet->next;
    }
}
