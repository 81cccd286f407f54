/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages: sizes, rings, flow control and bursts. */
#include <stdlib.h>
#include <unistd.h>

#include "traffic.h"

static const char *const fabrics[] = {
    "mlx5 hosts=2; set shuffle=100",
    "mlx5 hosts=2 in_order=1",
    "tavor hosts=2",
    "roce hosts=2 srq=0",
    "mlx4 hosts=2 inline=0",
    "iwarp hosts=2",
};

static void expect_healthy(void)
{
    job_settle();
    for (unsigned i = 0; i < job.size; i++)
        assert_int_equal(rank_count(job.ranks[i], OURIB_COUNT_RECONNECTS), 0);
    assert_int_equal(sim_count(NULL, SIM_VIOLATIONS), 0);
    assert_string_equal(job_said(), "");
}

/* Bytes land one at a time in a random order; the packet is whole exactly when it is equal. */
static void ring_packet_is_whole_only_when_it_is(void **state)
{
    static _Alignas(16) unsigned char sent[OURIB_RING_OVERHANG], landed[OURIB_RING_OVERHANG];
    struct ourib_header *header = (void *)sent;
    uint64_t seed = 2;
    (void)state;
    for (unsigned round = 0; round < 3000; round++) {
        const uint32_t length = random_below(&seed, 300), density = round % 3;
        const uint32_t padded = ourib_ring_padded(OURIB_HEADER_SIZE + length);
        /* The two ends need not have the same processor. */
        const struct ourib_ring_check checks[] = {ourib_ring_check_for(false), {0}};
        const struct ourib_ring_reader reader = {.next = (void *)landed,
                                                 .check = checks[round % 2]};
        uint32_t order[OURIB_RING_OVERHANG];
        for (uint32_t i = 0; i < padded; i++) {
            sent[i] =
                random_below(&seed, 2) < density ? (unsigned char)random_below(&seed, 256) : 0;
            const uint32_t other = random_below(&seed, i + 1);
            order[i] = i;
            order[i] = order[other];
            order[other] = i;
        }
        header->shape = htole32(ourib_shape(OURIB_KIND_MESSAGE, 0, length));
        ourib_ring_seal(&(struct ourib_ring_writer){.check = checks[round / 2 % 2]}, header,
                        OURIB_HEADER_SIZE + length, padded);
        for (uint32_t i = 0; i < padded; i++) {
            landed[order[i]] = sent[order[i]];
            const uint32_t shape = ourib_ring_shape(&reader);
            const bool whole = ourib_ring_is_whole(&reader, shape, ourib_ring_padded_of(shape));
            assert_int_equal(whole, memcmp(sent, landed, padded) == 0);
        }
        ourib_ring_clear(&reader, landed, padded);
    }
}

/* Bytes land one at a time in order; the packet is whole once its stamp is there, and no sooner. */
static void stamped_packet_is_whole_only_when_it_is(void **state)
{
    static _Alignas(16) unsigned char sent[OURIB_RING_OVERHANG], landed[OURIB_RING_OVERHANG];
    const struct ourib_ring_check check = ourib_ring_check_for(true);
    const struct ourib_ring_reader reader = {.next = (void *)landed, .check = check};
    struct ourib_header *header = (void *)sent;
    (void)state;
    for (uint32_t length = 0; length < 1100; length++) {
        const uint32_t size = OURIB_HEADER_SIZE + length, padded = ourib_ring_padded(size);
        const uint32_t last = OURIB_MAX(size, OURIB_RING_UNIT - 1U);
        memset(sent, 0xff, padded);
        header->shape = htole32(ourib_shape(OURIB_KIND_MESSAGE, 1, length));
        ourib_ring_seal(&(struct ourib_ring_writer){.check = check}, header, size, padded);
        for (uint32_t i = 0; i <= last; i++) {
            landed[i] = sent[i];
            const uint32_t shape = ourib_ring_shape(&reader);
            assert_int_equal(ourib_ring_is_whole(&reader, shape, ourib_ring_padded_of(shape)),
                             i == last);
        }
        ourib_ring_clear(&reader, landed, padded);
    }
}

static void every_size_arrives_in_order(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 2 * OURIB_COUNT(fabrics); i++) {
        job_begin_pair(fabrics[i / 2], "");
        job.zeros = i % 2;
        const uint32_t longest = ourib_transport_eager_limit(&job.ranks[0]->transport);
        for (uint32_t length = 0; length <= longest + 40; length += length < 600 ? 1 : 13) {
            rank_send(job.ranks[0], 1, length);
            rank_send(job.ranks[0], 1, length % 40);
            rank_send(job.ranks[1], 0, length);
            if (length % 5 == 0)
                job_settle();
        }
        expect_healthy();
        const uint64_t by_ring = rank_count(job.ranks[0], OURIB_COUNT_RING_SENDS);
        assert_int_equal(by_ring > 0, job.ranks[0]->ports.ports[0].fabric != OURIB_FABRIC_IWARP);
        assert_int_equal(by_ring + rank_count(job.ranks[0], OURIB_COUNT_CHANNEL_SENDS),
                         job.ranks[0]->streams[1].sent);
        job_end();
    }
}

static void only_soft_iwarp_completes_each_large_send(void **state)
{
    enum { MESSAGES = 400 };
    static const char *const cards[] = {"siw", "mlx5", "iwarp", "rxe"};
    (void)state;
    for (unsigned i = 0; i < OURIB_COUNT(cards); i++) {
        job_begin_pair(cards[i], "");
        rank_send(job.ranks[0], 1, 8);
        job_settle();
        const uint64_t before = sim_count("node1", SIM_COMPLETIONS);
        for (unsigned sent = 0; sent < MESSAGES; sent++)
            rank_send(job.ranks[0], 1, 6000);
        expect_healthy();
        /* The peer's acknowledgements and credits complete here too. */
        const uint64_t completions = sim_count("node1", SIM_COMPLETIONS) - before;
        assert_in_range(completions, i == 0 ? MESSAGES : 1, i == 0 ? 2 * MESSAGES : MESSAGES / 2);
        job_end();
    }
}

static void peers_with_other_buffer_sizes_exchange_parts(void **state)
{
    (void)state;
    job_begin("mlx5 hosts=2");
    struct rank *large = job_add("node1", "eager_limit=65536");
    struct rank *small = job_add("node2", "receive_queues=P,1024,4");
    for (uint32_t length = 1000; length <= 65536; length += 1021) {
        rank_send(large, 1, length);
        rank_send(large, 1, 8);
        rank_send(small, 0, length);
    }
    expect_healthy();
    job_end();
}

static void floods_starve_nobody(void **state)
{
    enum { SENDERS = 12, MESSAGES = 300 };
    static const char *const profiles[] = {"mlx5", "roce srq=0", "iwarp"};
    (void)state;
    for (unsigned i = 0; i < OURIB_COUNT(profiles); i++) {
        job_begin("%s hosts=2; set time_scale=10", profiles[i]);
        struct rank *slow = job_add("node1", "");
        for (unsigned sender = 1; sender <= SENDERS; sender++)
            job_add("node2", "");
        slow->computing = true;
        for (unsigned message = 0; message < MESSAGES; message++) {
            for (unsigned sender = 1; sender <= SENDERS; sender++) {
                rank_send(job.ranks[sender], 0, 5000 + message);
                rank_send(slow, sender, 5000 + message);
            }
        }
        job_run(0.3);
        slow->computing = false;
        expect_healthy();
        if (i > 0)
            assert_int_equal(sim_count(NULL, SIM_RNR_NAKS), 0);
        job_end();
    }
}

/* Large packets that a computing peer has not acknowledged use up the pinned pool. */
static void a_computing_peer_holds_up_no_other(void **state)
{
    (void)state;
    job_begin("mlx5 hosts=4");
    struct rank *sender = job_add("node1", "");
    job_add("node2", "")->computing = true;
    job_add("node3", "")->computing = true;
    const struct rank *awake = job_add("node4", "");
    for (unsigned i = 0; i < 200; i++)
        rank_send(sender, 1 + i % 2, 8000);
    JOB_UNTIL(sender->transport.engines[0].rails[0].large.available == 0);
    for (unsigned i = 0; i < 200; i++)
        rank_send(sender, 3, 8000);
    JOB_UNTIL(awake->streams[0].received == 200);
    job.ranks[1]->computing = job.ranks[2]->computing = false;
    expect_healthy();
    job_end();
}

static void progress_inside(struct rank *rank, unsigned from)
{
    if (rank->streams[from].received % 7 == 0)
        ourib_transport_progress(&rank->transport);
}

static void progress_inside_an_upcall_keeps_order(void **state)
{
    (void)state;
    job_begin_pair("mlx5 hosts=2", "");
    job.ranks[1]->on_message = progress_inside;
    for (unsigned i = 0; i < 5000; i++) {
        rank_send(job.ranks[0], 1, i % 50 == 0 ? 6000 : i % 100);
        if (i % 300 == 0)
            job_settle();
    }
    expect_healthy();
    job_end();
}

/* Reads keep a signalled request in flight as the IDs wrap, and a lost completion leaves it there.
 */
static void every_counter_wraps(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 12; i++) {
        job_begin("%s", i % 2 ? "mlx5 hosts=2" : "iwarp hosts=2");
        job.counts_to_wrap = i * 13;
        struct region local = region_create(job_add("node1", ""), 4096, 1);
        struct region remote = region_create(job_add("node2", ""), 4096, 2);
        for (unsigned round = 0; round < 40; round++) {
            for (unsigned read = 0; read < 8; read++)
                region_transfer(OURIB_GET, &local, &remote, 0, local.size);
            rank_ping_pong(job.ranks[0], job.ranks[1], 4);
        }
        assert_in_range(rank_channel(job.ranks[0], 1)->unacked.next_sequence, 1, 160);
        expect_healthy();
        region_destroy(&local);
        region_destroy(&remote);
        job_end();
    }
}

static void an_idle_ring_goes_to_a_busy_peer(void **state)
{
    (void)state;
    job_begin("mlx5 hosts=3");
    struct rank *receiver = job_add("node1", "max_eager_rdma=1");
    struct rank *first = job_add("node2", ""), *second = job_add("node3", "");
    rank_ping_pong(first, receiver, 40);
    assert_true(rank_count(first, OURIB_COUNT_RING_SENDS) > 0);
    const uint64_t deadline = job_deadline();
    while (rank_count(second, OURIB_COUNT_RING_SENDS) == 0) {
        rank_ping_pong(second, receiver, 5);
        job_run(0.01);
        job_step(deadline);
    }
    const uint64_t before = rank_count(first, OURIB_COUNT_RING_SENDS);
    rank_ping_pong(first, receiver, 5);
    assert_int_equal(rank_count(first, OURIB_COUNT_RING_SENDS), before);
    expect_healthy();
    job_end();
}

static void lone_messages_are_never_held(void **state)
{
    (void)state;
    job_begin_pair("mlx5 hosts=2", "");
    rank_ping_pong(job.ranks[0], job.ranks[1], 40);
    for (unsigned i = 0; i < 5 * OURIB_USUAL_BURST; i++) {
        usleep(500);
        rank_send(job.ranks[0], 1, 8);
        assert_int_equal(job.ranks[0]->pending, 0);
    }
    expect_healthy();
    job_end();
}

static void a_lone_message_is_not_held_after_a_stream(void **state)
{
    (void)state;
    job_begin_pair("mlx5 hosts=2", "");
    rank_ping_pong(job.ranks[0], job.ranks[1], 40);
    for (unsigned round = 0; round < 20; round++) {
        for (unsigned i = 0; i < 64; i++)
            rank_send(job.ranks[0], 1, 8);
        JOB_UNTIL(job.ranks[0]->pending == 0);
        for (unsigned i = 0; i < 3; i++) {
            usleep(500);
            rank_send(job.ranks[0], 1, 8);
            assert_int_equal(job.ranks[0]->pending, 0);
        }
        rank_ping_pong(job.ranks[0], job.ranks[1], 1);
    }
    expect_healthy();
    job_end();
}

static void a_burst_arrives_though_its_sender_computes(void **state)
{
    (void)state;
    job_begin_pair("mlx5 hosts=2", "");
    job.ranks[0]->computing = true;
    for (unsigned round = 1; round <= 2; round++) {
        for (unsigned i = 0; i < 50; i++)
            rank_send(job.ranks[0], 1, 8);
        JOB_UNTIL(job.ranks[1]->streams[0].received == 50 * round);
    }
    job.ranks[0]->computing = false;
    expect_healthy();
    job_end();
}

static void a_stall_is_shown_once(void **state)
{
    (void)state;
    job_begin_pair("iwarp hosts=2", "stall_timeout=0.3 failover_timeout=1");
    job.ranks[1]->computing = true;
    for (unsigned i = 0; i < 100; i++)
        rank_send(job.ranks[0], 1, 4000);
    JOB_UNTIL(job_count_said("work has waited 0.3 s for rank 1 on node2: connected"));
    /* Longer than failover_timeout: a busy peer is not taken for dead. */
    job_run(1.5);
    assert_holds(job_said(), "credits=");
    assert_holds(job_said(), "backlog=");
    assert_int_equal(job_count_said("broke"), 0);
    job.ranks[1]->computing = false;
    job_settle();
    assert_int_equal(job_count_said("work has waited"), 1);
    job_end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ring_packet_is_whole_only_when_it_is),
        cmocka_unit_test(stamped_packet_is_whole_only_when_it_is),
        cmocka_unit_test(every_size_arrives_in_order),
        cmocka_unit_test(only_soft_iwarp_completes_each_large_send),
        cmocka_unit_test(peers_with_other_buffer_sizes_exchange_parts),
        cmocka_unit_test(floods_starve_nobody),
        cmocka_unit_test(a_computing_peer_holds_up_no_other),
        cmocka_unit_test(progress_inside_an_upcall_keeps_order),
        cmocka_unit_test(every_counter_wraps),
        cmocka_unit_test(an_idle_ring_goes_to_a_busy_peer),
        cmocka_unit_test(lone_messages_are_never_held),
        cmocka_unit_test(a_lone_message_is_not_held_after_a_stream),
        cmocka_unit_test(a_burst_arrives_though_its_sender_computes),
        cmocka_unit_test(a_stall_is_shown_once),
    };
    return JOB_RUN_TESTS(tests);
}
