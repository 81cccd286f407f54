/* Recovery from a failed link, and the watch for links that have fallen silent.
 *
 *   1. FAILED     nothing more is posted; packets move to the best link that is still up.
 *   2. DRAINING   the queue pair is put in the error state, and its completions are collected.
 *   3. DESTROYED  reaper.h has it; what it had not finished is marked, and the peer is told that it
 *                 is retired.
 *   4. Unacknowledged packets are replayed, and the peer drops those that it has. Reads are issued
 *      again at once, writes when the peer has retired its end too.
 *
 * If no link is left, search.h finds one. Only the service thread calls these, inside the gate. */
#ifndef OURIB_BTL_RECOVERY_H
#define OURIB_BTL_RECOVERY_H

#include "btl/channel.h"
#include "util/clock.h"

#define OURIB_TICK (100 * OURIB_MILLISECOND)

/* Takes the channel's failed links as far as they can go now. It locks the channel itself. */
void ourib_recovery_step(struct ourib_channel *channel, struct ourib_connector *connector,
                         uint64_t now);

/* Destroys all of a channel's links, once the connector and the service thread are gone. */
void ourib_recovery_end_links(struct ourib_channel *channel);

/* The Linux siw driver can miss the first bytes of a connection until more arrive. So a new iWARP
 * link is probed after this long, and then at doubling intervals, until the peer has answered. */
#define OURIB_NUDGE (20 * OURIB_MILLISECOND)

/* These three need the channel held. The first returns whether it should be called again after
 * OURIB_NUDGE; the second is called on each tick. */
bool ourib_recovery_nudge(struct ourib_channel *channel, uint64_t now);
void ourib_recovery_watch(struct ourib_channel *channel, uint64_t now);
void ourib_recovery_note_established(struct ourib_link *link, uint64_t now);

#endif
