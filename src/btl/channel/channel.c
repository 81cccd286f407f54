/* SPDX-License-Identifier: BSD-3-Clause */
#include "btl/channel/channel.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void ourib_channel_init(struct ourib_channel *channel, struct ourib_engine *engine,
                        struct ourib_peer *peer)
{
    const uint32_t start = engine->lane.counter_start;
    const struct ourib_closed_channel from =
        peer->closed && engine->lane.id == OURIB_LANE_MESSAGES
            ? *peer->closed
            : (struct ourib_closed_channel){start, start, false};
    *channel = (struct ourib_channel){
        .engine = engine,
        .peer = peer,
        .lock.order = OURIB_LOCK_CHANNEL,
        .quiet = true,
        .window = {.expected = from.expected,
                   .delivered = from.expected,
                   .owed_from = from.expected,
                   .promised = from.expected},
        .status.departed = from.departed,
        .ops.progress = start,
    };
    ourib_unacked_init(&channel->unacked, from.next_sequence);
    ourib_backlog_init(&channel->backlog);
    ourib_ring_reader_init(&channel->ring, (struct ourib_block){0}, 0, false);
    ourib_list_init(&channel->ops.finished);
}

void ourib_channel_publish(struct ourib_channel *channel)
{
    struct ourib_engine *engine = channel->engine;
    channel->next = atomic_load(&engine->channels);
    if (channel->next)
        channel->next->previous = channel;
    atomic_store(&engine->channels, channel);
    atomic_store(&channel->peer->channels[engine->lane.id], channel);
}

bool ourib_channel_is_unused(const struct ourib_channel *channel)
{
    const bool queued = channel->scheduled || channel->alerted.next || channel->deferred.next ||
                        channel->resumed.next;
    const bool receiving = channel->window.first || channel->delivery.depth ||
                           channel->delivery.parts || channel->grant.state != OURIB_RING_NONE ||
                           ourib_recv_window_promise(&channel->window);
    return !queued && !receiving && !channel->conns && !channel->holders &&
           !ourib_channel_has_work(channel) && ourib_list_empty(&channel->ops.finished);
}

bool ourib_channel_unpublish(struct ourib_channel *channel)
{
    struct ourib_peer *peer = channel->peer;
    if (!peer->closed && !(peer->closed = malloc(sizeof *peer->closed)))
        return false;
    *peer->closed = (struct ourib_closed_channel){
        channel->unacked.next_sequence, channel->window.expected, channel->status.departed};
    if (channel->next)
        channel->next->previous = channel->previous;
    if (channel->previous)
        channel->previous->next = channel->next;
    else
        atomic_store(&channel->engine->channels, channel->next);
    atomic_store(&peer->channels[channel->engine->lane.id], NULL);
    ourib_address_free(atomic_exchange(&peer->address, NULL));
    return true;
}

void ourib_channel_keep(struct ourib_channel *channel)
{
    ourib_channel_enter(channel, ourib_channel_is_threaded(channel));
    ourib_channel_keep_held(channel);
    ourib_channel_leave(channel, ourib_channel_is_threaded(channel));
}

void ourib_channel_cleanup(struct ourib_channel *channel)
{
    OURIB_ASSERT(!channel->conns && !ourib_channel_has_work(channel));
    ourib_unacked_cleanup(&channel->unacked);
    ourib_engine_unpin_ring(channel->engine, channel->ring.block);
    ourib_epochs_cleanup(&channel->epochs);
    free(channel->delivery.parts);
    free(channel->status.trouble);
}

/* Of two conns on one path, which only a channel to itself has, either will do. */
struct ourib_conn *ourib_channel_best_conn(const struct ourib_channel *channel,
                                           unsigned local_ports, unsigned remote_ports)
{
    struct ourib_conn *best = NULL;
    for (struct ourib_conn *conn = channel->conns; conn; conn = conn->next) {
        if (conn->state != OURIB_CONN_UP || conn->closing.stopped || conn->path.queue ||
            local_ports >> conn->path.local & 1 || remote_ports >> conn->path.remote & 1)
            continue;
        if (!best || ourib_merit_is_better(conn->merit, best->merit))
            best = conn;
    }
    return best;
}

void ourib_channel_spill(struct ourib_channel *channel)
{
    channel->send_mode = OURIB_SEND_UNKNOWN;
    if (!ourib_channel_has_failed(channel) &&
        ourib_unacked_spill(&channel->unacked, channel->conn, &channel->engine->heap) != OURIB_OK)
        ourib_channel_fail(channel, OURIB_ERR_NO_MEMORY, "there is no memory to keep its messages");
}

static void choose_conn(struct ourib_channel *channel)
{
    channel->conn_changes++;
    if (ourib_channel_best_conn(channel, 0, 0) == channel->conn)
        return;
    ourib_channel_spill(channel);
    /* Not the same, if that has failed the channel. */
    channel->conn = ourib_channel_best_conn(channel, 0, 0);
    ourib_packet_cache_reset(&channel->unacked.spares,
                             channel->conn ? &channel->conn->rail->small : NULL);
}

void ourib_channel_notify(struct ourib_conn *conn, enum ourib_conn_event event)
{
    struct ourib_channel *channel = conn->channel;
    OURIB_ASSERT(ourib_channel_is_held(channel));
    if (event != OURIB_CONN_BROKE)
        ourib_channel_schedule(channel);
    if (event != OURIB_CONN_STARVED) {
        choose_conn(channel);
        ourib_channel_alert(channel);
    }
}

void ourib_channel_acknowledge(struct ourib_channel *channel, uint32_t acknowledged)
{
    const int32_t fresh = (int32_t)(acknowledged - channel->unacked.acknowledged);
    if (fresh <= 0)
        return;
    if (OURIB_UNLIKELY((uint32_t)fresh > ourib_unacked_count(&channel->unacked))) {
        ourib_channel_reject(channel, "an acknowledgement of packets that were never sent");
        return;
    }
    if (OURIB_UNLIKELY(!ourib_backlog_is_empty(&channel->backlog)))
        ourib_channel_schedule(channel);
    ourib_unacked_release(&channel->unacked, acknowledged, channel->conn);
}

void ourib_channel_alert(struct ourib_channel *channel)
{
    OURIB_ASSERT(ourib_channel_is_held(channel));
    if (!channel->alerted.next)
        ourib_engine_alert(channel->engine, &channel->alerted);
}

void ourib_channel_set_quiet(struct ourib_channel *channel, bool quiet)
{
    channel->quiet = quiet;
    if (quiet)
        channel->send_mode = OURIB_SEND_UNKNOWN;
}

void ourib_channel_resume(struct ourib_channel *channel)
{
    OURIB_ASSERT(ourib_channel_is_held(channel));
    channel->quiet = false;
    if (!channel->resumed.next)
        ourib_engine_resume(channel->engine, &channel->resumed);
}

void ourib_channel_finish(struct ourib_channel *channel, struct ourib_op *op,
                          enum ourib_status status)
{
    op->status = status;
    ourib_list_append(&channel->ops.finished, &op->node);
    ourib_channel_schedule(channel);
}

void ourib_channel_note_trouble(struct ourib_channel *channel, const char *trouble)
{
    if (ourib_channel_has_failed(channel))
        return;
    free(channel->status.trouble);
    channel->status.trouble = strdup(trouble);
}

void ourib_channel_fail(struct ourib_channel *channel, enum ourib_status status, const char *format,
                        ...)
{
    const struct ourib_lane *lane = &channel->engine->lane;
    OURIB_ASSERT(status != OURIB_OK);
    if (ourib_channel_has_failed(channel))
        return;
    char text[2048];
    const int used = snprintf(text, sizeof text, "rank %u on %s gives up on %s: ", lane->self.rank,
                              lane->memory->ports->host, ourib_channel_peer_text(channel).text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, sizeof text - (size_t)used, format, arguments);
    va_end(arguments);

    ourib_channel_note_trouble(channel, text);
    channel->status.failure = status;
    channel->status.failure_due = true;
    for (struct ourib_conn *conn = channel->conns; conn; conn = conn->next)
        ourib_conn_close(conn, "the peer was given up");
    ourib_channel_alert(channel);
    ourib_channel_schedule(channel);
}

void ourib_channel_fail_silently(struct ourib_channel *channel, const char *cause)
{
    ourib_channel_fail(channel, OURIB_ERR_UNREACHABLE, "%s", cause);
    channel->status.failure_due = false;
}

void ourib_channel_reject(struct ourib_channel *channel, const char *what)
{
    ourib_channel_fail(channel, OURIB_ERR_PROTOCOL,
                       "it sent %s. Either its memory has been overwritten, or an adapter on the "
                       "way corrupts data",
                       what);
}

struct ourib_channel_text ourib_channel_peer_text(const struct ourib_channel *channel)
{
    const struct ourib_peer *peer = channel->peer;
    const struct ourib_address *address = atomic_load(&peer->address);
    struct ourib_channel_text result;
    snprintf(result.text, sizeof result.text, "rank %u%s%s%s", peer->name.rank,
             peer->name.job == channel->engine->lane.self.job ? "" : " of another job",
             address ? " on " : "", address ? ourib_address_host(address) : "");
    return result;
}

struct ourib_channel_text ourib_channel_path_text(const struct ourib_channel *channel,
                                                  struct ourib_path path)
{
    const struct ourib_address *address = atomic_load(&channel->peer->address);
    struct ourib_channel_text result;
    snprintf(result.text, sizeof result.text, "%s%s%s",
             channel->engine->rails[path.local].port->name, address ? " -> " : "",
             address ? ourib_address_port_name(address, path.remote) : "");
    return result;
}
