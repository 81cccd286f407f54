/* SPDX-License-Identifier: BSD-3-Clause */
/* Today's hosts: many cards, slow ones, partitions and useless addresses. The names
 * begin with those of the field cases. */
#include <hwloc.h>
#include <inttypes.h>

#include "device/locality.h"
#include "pair.h"
#include "util/text.h"

#define FAST_AND_SLOW                                                                              \
    "host node[1-2]; card roce name=slow speed=32 width=1; card mlx5 name=fast; set time_scale=20"

static unsigned devices_of(const struct region *region)
{
    unsigned count = 0;
    for (unsigned i = 0; i < OURIB_MAX_RAILS; i++)
        count += atomic_load(&region->registration->by_device[i]) != NULL;
    return count;
}

static void only_the_last_of_sixteen_cards_is_connected(void **state)
{
    char fabric[2048] = "";
    (void)state;
    for (unsigned host = 1; host <= 2; host++) {
        ourib_text_append(fabric, sizeof fabric, "host node%u;", host);
        for (unsigned card = 0; card < 15; card++)
            ourib_text_append(fabric, sizeof fabric, "card mlx5 ip=none net=n%u-%u;", host, card);
        ourib_text_append(fabric, sizeof fabric, "card mlx5 name=z net=shared;");
    }
    begin(fabric, "");
    assert_in_range(share_of("z:1"), 100, 101);
    assert_true(messages_use("z:1"));
    end();
}

static void a_slow_card_costs_nothing_until_the_fast_one_fails(void **state)
{
    (void)state;
    begin(FAST_AND_SLOW, "");
    JOB_UNTIL(share_of("fast:1") >= 100);
    job_run(0.2);
    assert_int_equal(share_of("slow:1"), 0);
    assert_int_equal(devices_of(&local) + devices_of(&remote), 2);
    assert_int_equal(sim_do("down host=node2 card=fast"), 0);
    assert_in_range(share_of("slow:1"), 100, 101);
    assert_int_equal(devices_of(&local) + devices_of(&remote), 4);
    assert_int_equal(sim_do("up"), 0);
    JOB_UNTIL(messages_use("fast:1"));
    assert_int_equal(share_of("slow:1"), 0);
    end();
}

static void a_buffer_that_the_spare_card_refuses_is_named(void **state)
{
    (void)state;
    begin("host node[1-2]; card roce name=slow speed=32 width=1 max_pinned=4M; card mlx5 "
          "name=fast; set time_scale=20",
          "");
    struct region huge = region_create(job.ranks[1], 4 << 20, 0);
    assert_int_equal(sim_do("down card=fast"), 0);
    region_transfer(OURIB_GET, &local, &huge, 0, LARGE);
    JOB_UNTIL(job.ranks[0]->failures && !job.ranks[0]->pending);
    assert_holds(job.ranks[0]->failure,
                 "slow:1 -> slow:1, but its buffer could not be registered with that card there");
    region_destroy(&huge);
    end();
}

static void add_one(uint64_t expected)
{
    uint64_t old = ~expected;
    region_atomic(job.ranks[0], OURIB_FETCH_ADD, &remote, 0, 1, 0, &old);
    job_settle();
    assert_int_equal(old, expected);
}

static void a_slow_card_does_not_turn_off_adapter_atomics(void **state)
{
    /* The target's adapter is out of the origin's reach, and then out of its own. */
    static const char *const faults[] = {"down host=node1 card=fast", "down host=node2 card=fast"};
    (void)state;
    begin(FAST_AND_SLOW, "");
    memset(remote.bytes, 0, sizeof(uint64_t));
    JOB_UNTIL(messages_use("fast:1"));
    add_one(0);
    assert_int_equal(rank_count(job.ranks[0], OURIB_COUNT_NIC_ATOMICS), 1);
    for (unsigned i = 0; i < OURIB_COUNT(faults); i++) {
        assert_int_equal(sim_do("%s", faults[i]), 0);
        JOB_UNTIL(job_count_said("fast:1 went down") > i && messages_use("slow:1"));
        add_one(1 + i);
        assert_int_equal(rank_count(job.ranks[0], OURIB_COUNT_MESSAGE_ATOMICS), 1 + i);
        assert_int_equal(rank_count(job.ranks[1], OURIB_COUNT_NIC_ATOMICS), 1);
    }
    end();
}

static void a_path_weighs_as_its_slower_end(void **state)
{
    (void)state;
    begin("host node1; card mlx5 ports=2; host node2; card mlx5 ports=2; port 1 width=1 speed=1",
          "");
    JOB_UNTIL(messages_use("mlx5_0:2"));
    for (unsigned i = 0; i < 3; i++) {
        assert_int_equal(share_of("mlx5_0:1"), 0);
        job_run(0.05);
    }
    end();
}

static void a_partition_is_chosen_in_which_both_can_talk(void **state)
{
    static const char *const tables[][2] = {
        {"0x7fff,0x8108", "0x7fff,0x8108"},
        {"0x7fff,0x8108,0x8200", "0x8300,0x7fff,0x8301,0x8200"},
        {"0x7fff,0x0108", "0x7fff,0x8001,0x8108"},
        {"0xffff,0x8108", "0x0108"},
    };
    (void)state;
    for (unsigned i = 0; i < 2 * OURIB_COUNT(tables); i++) {
        char fabric[256];
        snprintf(fabric, sizeof fabric,
                 "host node1; card mlx5 pkeys=%s; host node2; card mlx5 pkeys=%s",
                 tables[i / 2][i % 2], tables[i / 2][1 - i % 2]);
        begin(fabric, "");
        assert_in_range(share_of("mlx5_0:1"), 100, 101);
        assert_string_equal(job_said(), "");
        end();
    }
}

static void an_address_that_both_hosts_have_is_never_tried(void **state)
{
    static const char *const fabrics[] = {
        "host node1; card roce ip=172.17.0.1/16,10.1.0.1/24 router=r net=a;"
        "host node2; card roce ip=172.17.0.1/16,10.2.0.2/24 router=r net=b",
        "host node1; card iwarp name=a net=x ip=172.17.0.1/16; card iwarp name=b net=n;"
        "host node2; card iwarp name=a net=y ip=172.17.0.1/16; card iwarp name=b net=n",
    };
    (void)state;
    for (unsigned i = 0; i < OURIB_COUNT(fabrics); i++) {
        begin(fabrics[i], "verbose=20");
        (void)share_of(job.ranks[0]->ports.ports[0].name);
        job_run(0.15);
        assert_holds(job_said(), "asking through");
        assert_int_equal(job_count_said("to 172.17.0.1") + job_count_said("from 172.17.0.1"), 0);
        end();
    }
}

static void a_routed_path_that_answered_first_gives_way_to_the_direct_ones(void **state)
{
    (void)state;
    begin("host node[1-2]; card roce name=a router=r; card roce name=b router=r", "verbose=20");
    assert_int_equal(sim_do("mute host=node1 card=b"), 0);
    assert_int_equal(sim_do("mute host=node2 card=a"), 0);
    assert_true(messages_use("a:1"));
    assert_int_equal(sim_do("unmute"), 0);
    JOB_UNTIL(share_of("b:1") >= 30 && share_of("a:1") >= 30);
    /* The other routed path, b to a, may have answered as well, and is then closed too. */
    JOB_UNTIL(rank_count(job.ranks[0], OURIB_COUNT_CLOSES) ==
              job_count_said("(a:1 -> b:1), epoch") + job_count_said("(b:1 -> a:1), epoch"));
    assert_in_range(rank_count(job.ranks[0], OURIB_COUNT_CLOSES), 1, 2);
    assert_int_equal(rank_count(job.ranks[0], OURIB_COUNT_RECONNECTS), 0);
    end();
}

static void cards_that_a_container_lacks_are_no_error(void **state)
{
    (void)state;
    begin("host node[1-2]; card mlx5 name=a dev=missing; card mlx5 name=b; card mlx5 name=c "
          "dev=denied",
          "");
    assert_in_range(share_of("b:1"), 100, 101);
    assert_string_equal(job_said(), "");
    end();
}

/* With the usual patience, the third would be reached after 2.5 s at the earliest. */
static void silent_addresses_get_little_time(void **state)
{
    (void)state;
    begin("host node1; card roce ip=10.1.0.1/16,10.2.0.1/16,10.3.0.1/16; host node2; card roce "
          "ip=10.1.0.2/16,10.2.0.2/16,10.3.0.2/16",
          "verbose=20 cpc_include=udcm");
    assert_int_equal(sim_do("mute"), 0);
    rank_send(job.ranks[0], 1, 8);
    JOB_UNTIL(job_count_said("asking through UDCM from 10.1.0.1"));
    const uint64_t start = ourib_clock_now();
    JOB_UNTIL(job_count_said("asking through UDCM from 10.3.0.1"));
    assert_in_range((ourib_clock_now() - start) / OURIB_MILLISECOND, 0, 2400);
    assert_int_equal(sim_do("unmute"), 0);
    job_settle();
    end();
}

static uint64_t share_of_the_limit(const char *cards)
{
    job_begin("host node1 memlock=8M memlock_hard=8M; %s", cards);
    const uint64_t share = job_add("node1", "")->transport.memory.program_limit;
    job_end();
    return share;
}

static void a_port_without_a_link_takes_nothing_from_the_buffers(void **state)
{
    (void)state;
    const uint64_t share = share_of_the_limit("card mlx5");
    assert_int_equal(share_of_the_limit("card mlx5 ports=2; port 2 state=down"), share);
}

struct costs {
    uint64_t pinned, elapsed_us, processor_us;
};

static hwloc_topology_t topology;

static struct hwloc_topology *lend_topology(void)
{
    return topology;
}

static uint64_t processor_us(void)
{
    return (uint64_t)clock() * 1000000 / CLOCKS_PER_SEC;
}

/* From before the ports are opened until the answer to the first message is there. */
static void lower_costs(struct costs *least, unsigned cards, const char *verbs)
{
    static const char *const hosts[] = {"node1", "node2"};
    job_begin("mlx5 hosts=2 cards=%u slow_verbs=1 %s", cards, verbs);
    job.topology = lend_topology;
    /* The simulator writes a host's sysfs when it is first read. */
    for (unsigned i = 0; i < OURIB_COUNT(hosts); i++) {
        sim_enter(hosts[i]);
        (void)ourib_locality_node("mlx5_0");
    }
    const uint64_t start = ourib_clock_now(), used = processor_us();
    for (unsigned i = 0; i < OURIB_COUNT(hosts); i++)
        job_add(hosts[i], "");
    rank_ping_pong(job.ranks[0], job.ranks[1], 1);
    const struct costs costs = {sim_count("node1", SIM_PINNED_BYTES),
                                (ourib_clock_now() - start) / OURIB_MICROSECOND,
                                processor_us() - used};
    least->pinned = OURIB_MIN(least->pinned, costs.pinned);
    least->elapsed_us = OURIB_MIN(least->elapsed_us, costs.elapsed_us);
    least->processor_us = OURIB_MIN(least->processor_us, costs.processor_us);
    job_end();
}

/* A busy machine only adds to the costs, so the least of several runs counts. */
static void compare_cards(const char *verbs, bool (*holds)(struct costs eight, struct costs one))
{
    struct costs one = {UINT64_MAX, UINT64_MAX, UINT64_MAX}, eight = one;
    assert_int_equal(hwloc_topology_init(&topology), 0);
    assert_int_equal(hwloc_topology_load(topology), 0);
    for (unsigned i = 0; i < 5 || (i < 20 && !holds(eight, one)); i++) {
        lower_costs(&one, 1, verbs);
        lower_costs(&eight, 8, verbs);
    }
    hwloc_topology_destroy(topology);
    print_message("one card, and eight: %" PRIu64 " and %" PRIu64 " bytes pinned; %" PRIu64
                  " and %" PRIu64 " us, with %" PRIu64 " and %" PRIu64 " us of processor time\n",
                  one.pinned, eight.pinned, one.elapsed_us, eight.elapsed_us, one.processor_us,
                  eight.processor_us);
    assert_true(holds(eight, one));
}

static bool is_within_half(struct costs eight, struct costs one)
{
    return eight.pinned <= one.pinned * 3 / 2 && eight.elapsed_us <= one.elapsed_us * 3 / 2;
}

/* Verbs are 16 times as slow as usual, so that they outweigh a busy machine. */
static void eight_cards_cost_little_more_than_one(void **state)
{
    (void)state;
    compare_cards("create_us=8000 destroy_us=13600", is_within_half);
}

static bool adds_less_than_half(struct costs eight, struct costs one)
{
    return eight.processor_us <= one.processor_us + one.elapsed_us / 2;
}

/* The waits for the cards overlap, as above. A rank that is bound to one core must still do the
 * work for each in turn, and a busy machine hardly changes how long that takes. */
static void eight_cards_add_little_work_at_the_usual_speed(void **state)
{
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip();
#endif
    compare_cards("", adds_less_than_half);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_last_of_sixteen_cards_is_connected),
        cmocka_unit_test(a_slow_card_costs_nothing_until_the_fast_one_fails),
        cmocka_unit_test(a_buffer_that_the_spare_card_refuses_is_named),
        cmocka_unit_test(a_slow_card_does_not_turn_off_adapter_atomics),
        cmocka_unit_test(a_path_weighs_as_its_slower_end),
        cmocka_unit_test(a_partition_is_chosen_in_which_both_can_talk),
        cmocka_unit_test(an_address_that_both_hosts_have_is_never_tried),
        cmocka_unit_test(a_routed_path_that_answered_first_gives_way_to_the_direct_ones),
        cmocka_unit_test(cards_that_a_container_lacks_are_no_error),
        cmocka_unit_test(silent_addresses_get_little_time),
        cmocka_unit_test(a_port_without_a_link_takes_nothing_from_the_buffers),
        cmocka_unit_test(eight_cards_cost_little_more_than_one),
        cmocka_unit_test(eight_cards_add_little_work_at_the_usual_speed),
    };
    return JOB_RUN_TESTS(tests);
}
