/* SPDX-License-Identifier: BSD-3-Clause */
/* A peer sends what the protocol forbids. It is given up by name, and nothing of it is delivered.
 */
#include "traffic.h"

struct forgery {
    const char *complaint;
    enum ourib_kind kind;
    uint32_t length;                             /* of the payload */
    int32_t claimed;                             /* more than that, in the header */
    uint32_t lead, acknowledged, credits, epoch; /* each added to the right value */
    uint32_t words[5];                           /* the start of the payload */
    bool by_ring;
};

static const struct forgery forgeries[] = {
    {"length is not what its header says", .length = 8, .claimed = 4000},
    {"length is not what its header says", .length = 8, .claimed = -8},
    {"beyond its window", .lead = OURIB_WINDOW},
    {"never sent", .acknowledged = 1000},
    {"credits that it does not have", .credits = 100},
    {"another connection", .epoch = 1},
    {"unknown kind", .kind = 7},
    {"overrun", OURIB_KIND_BATCH, .length = 16, .words = {0, 9}},
    {"overrun", OURIB_KIND_BATCH, .length = 16, .words = {0, UINT32_MAX}},
    {"overrun", OURIB_KIND_BATCH, .length = 3},
    {"no possible message", OURIB_KIND_LAST_PART, .length = 0},
    {"makes no sense", OURIB_KIND_CTRL, .length = 8},
    {"makes no sense", OURIB_KIND_CTRL, sizeof(struct ourib_ctrl), .words = {0, 0, 0, 1001, 99}},
    {"too long for its ring", .claimed = 5000, .by_ring = true},
    {"beyond its window", .lead = 1000, .by_ring = true},
    {"never sent", .acknowledged = 1000, .by_ring = true},
    {"unknown kind", OURIB_KIND_CTRL, .by_ring = true},
};

static void forge(struct ourib_channel *channel, const struct forgery *forgery)
{
    struct ourib_conn *conn = channel->conn;
    struct ourib_packet *packet = channel->unacked.spares.first;
    struct ourib_header *header = &packet->header;
    const uint32_t size = OURIB_HEADER_SIZE + forgery->length;
    memset(header, 0, OURIB_SMALL_PACKET);
    for (unsigned i = 0; i < OURIB_COUNT(forgery->words); i++)
        ((uint32_t *)packet->payload)[i] = htole32(forgery->words[i]);
    *header = (struct ourib_header){
        htole32((conn->epoch + forgery->epoch) << 16 |
                (uint16_t)(conn->credits.reposts + forgery->credits)),
        htole32(channel->unacked.next_sequence + forgery->lead),
        htole32(channel->window.delivered + forgery->acknowledged),
        htole32(ourib_shape(forgery->kind, 0, forgery->length + (uint32_t)forgery->claimed))};
    if (forgery->by_ring) {
        ourib_conn_write_ring(conn, packet, size);
        return;
    }
    const struct ibv_sge bytes = {(uintptr_t)header, size, packet->pool->key};
    assert_int_equal(ourib_send_queue_send(&conn->sq, bytes, 0), 0);
}

/* An idle channel gives its spare packets back, so this may have to be tried again. */
static bool try_to_forge(const struct forgery *forgery)
{
    rank_ping_pong(job.ranks[0], job.ranks[1], 20);
    struct ourib_channel *channel = rank_channel(job.ranks[0], 1);
    ourib_channel_enter(channel, ourib_channel_is_threaded(channel));
    const bool able = channel->unacked.spares.first && channel->conn->ring.size;
    if (able)
        forge(channel, forgery);
    ourib_channel_leave(channel, ourib_channel_is_threaded(channel));
    return able;
}

static void every_forgery_is_rejected(void **state)
{
    (void)state;
    for (unsigned i = 0; i < OURIB_COUNT(forgeries); i++) {
        job_begin_pair("mlx5 hosts=2", "finalize_timeout=0.1");
        snprintf(job.label, sizeof job.label, "forgery %u", i);
        JOB_UNTIL(try_to_forge(&forgeries[i]));
        JOB_UNTIL(job.ranks[1]->failures);
        assert_holds(job.ranks[1]->failure, "gives up on rank 0 on node1: it sent");
        assert_holds(job.ranks[1]->failure, forgeries[i].complaint);
        assert_int_equal(job.ranks[1]->streams[0].received, job.ranks[0]->streams[1].sent);
        job_end();
    }
}

/* The simulated adapter checks rights as a real one does. */
static void memory_gets_only_the_rights_that_were_asked_for(void **state)
{
    (void)state;
    job_begin_pair("mlx5 hosts=2", "finalize_timeout=0.1");
    struct region local = region_create(job.ranks[0], 4096, 1);
    static _Alignas(4096) unsigned char source[4096];
    struct region remote = {job.ranks[1], source, sizeof source,
                            ourib_transport_register(&job.ranks[1]->transport, source,
                                                     sizeof source, OURIB_ACCESS_REMOTE_READ)};
    region_transfer(OURIB_PUT, &local, &remote, 0, 4096);
    JOB_UNTIL(job.ranks[0]->pending == 0);
    assert_int_equal(job.ranks[0]->failed_ops, 1);
    assert_int_equal(source[4], 0);
    region_destroy(&local);
    job_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_forgery_is_rejected),
        cmocka_unit_test(memory_gets_only_the_rights_that_were_asked_for),
    };
    return JOB_RUN_TESTS(tests);
}
