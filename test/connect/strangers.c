/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages that are malformed or meant for somebody else. Rank 0 sends them to rank 1. */
#include "cluster.h"
#include "connect/cm.h"

enum { VERSION_OFFSET = 2 };

static struct ourib_message request;
static struct ourib_envelope envelope;

/* Prepares a request that rank 1 would accept. */
static void start(void)
{
    cluster_start("mlx5 hosts=2", 2, "");
    const struct ourib_port_address *ours = nodes[0].address->ports;
    request = (struct ourib_message){.signal = OURIB_SIGNAL_REQUEST,
                                     .token = nodes[1].address->token,
                                     .source = nodes[0].name,
                                     .target = nodes[1].name,
                                     .epoch = 1,
                                     .limits = ours->limits};
    envelope = (struct ourib_envelope){
        .source_token = nodes[0].address->token,
        .qp_number = 99,
        .candidate = {.local_lid = ours->lid,
                      .remote_lid = nodes[1].address->ports->lid,
                      .listener = ours->datagram_qp},
    };
}

static void send_bytes(const uint8_t *bytes, size_t size)
{
    const struct ourib_port_address *theirs = nodes[1].address->ports;
    struct ibv_ah_attr target = {.dlid = theirs->lid, .port_num = 1};
    struct ourib_error error;
    assert_int_equal(ourib_ud_qp_send(nodes[0].connector->cm_ports[0].ud_qps, &target,
                                      theirs->datagram_qp, bytes, size, &error),
                     OURIB_OK);
    cluster_wait(0.001);
}

static void send_message(const struct ourib_message *message)
{
    uint8_t bytes[OURIB_MESSAGE_SIZE];
    send_bytes(bytes, ourib_message_encode(message, &envelope, bytes));
}

static void expect_only_drops(uint64_t count)
{
    assert_int_equal(ourib_connector_dropped(nodes[1].connector), count);
    assert_int_equal(nodes[1].created + nodes[1].connector->table.count, 0);
}

static void noise_and_cut_requests_leave_nothing(void **unused)
{
    (void)unused;
    start();
    uint64_t random = 1;
    uint8_t bytes[OURIB_MESSAGE_SIZE];
    const size_t size = ourib_message_encode(&request, &envelope, bytes);
    for (size_t cut = 1; cut < size; cut++)
        send_bytes(bytes, cut);
    for (size_t length = 1; length <= sizeof bytes; length++) {
        for (size_t i = 0; i < length; i++)
            bytes[i] = (uint8_t)roll(&random, 256);
        send_bytes(bytes, length);
    }
    expect_only_drops(size - 1 + sizeof bytes);
    assert_int_equal(sim_count("node2", SIM_DATAGRAMS) + nodes[1].warnings, 0);
    send_message(&request);
    assert_int_equal(nodes[1].created, 1);
}

static void requests_for_others_get_no_answer(void **unused)
{
    (void)unused;
    start();
    struct ourib_message wrong[] = {request, request, request, request, request};
    wrong[0].token ^= 1;
    wrong[1].target.rank++;
    wrong[2].target.job++;
    wrong[3].to_callee = true;
    wrong[4].signal = OURIB_SIGNAL_ACCEPT;
    for (size_t i = 0; i < OURIB_COUNT(wrong); i++)
        send_message(&wrong[i]);
    expect_only_drops(OURIB_COUNT(wrong));
    assert_int_equal(sim_count("node2", SIM_DATAGRAMS), 0);
}

static void an_answer_needs_the_token_of_the_process_asked(void **unused)
{
    (void)unused;
    start();
    nodes[0].frozen = true;
    cluster_ask(1, 0);
    cluster_step();
    request.signal = OURIB_SIGNAL_ACCEPT;
    envelope.source_token ^= 1;
    send_message(&request);
    assert_int_equal(ourib_connector_dropped(nodes[1].connector), 1);
    assert_int_equal(nodes[1].established, 0);
}

static void another_wire_version_gets_one_message(void **unused)
{
    (void)unused;
    start();
    uint8_t bytes[OURIB_MESSAGE_SIZE];
    const size_t size = ourib_message_encode(&request, &envelope, bytes);
    bytes[VERSION_OFFSET] = 9;
    send_bytes(bytes, size);
    send_bytes(bytes, size);
    expect_only_drops(2);
    assert_int_equal(nodes[1].warnings, 1);
    assert_mentions(nodes[1].warning, "wire version 9 and ourib here speaks version 3");
}

/* As with an address left over from an earlier job. */
static void rdmacm_turns_away_a_wrong_token(void **unused)
{
    (void)unused;
    cluster_start("iwarp hosts=2", 2, "");
    size_t size;
    const void *record = ourib_connector_address(nodes[1].connector, &size);
    struct ourib_address *outdated;
    assert_int_equal(ourib_address_decode(record, size, &outdated, &nodes[0].error), OURIB_OK);
    outdated->token ^= 1;
    const uint64_t objects = sim_count("node2", SIM_OBJECTS);
    node_connect(&nodes[0], &(struct ourib_route){.peer = nodes[1].name}, outdated);
    cluster_wait(0.5);
    assert_true(nodes[0].closed > 2);
    expect_only_drops(nodes[0].closed);
    assert_int_equal(sim_count("node2", SIM_OBJECTS), objects);
    ourib_address_free(outdated);
}

int run_stranger_tests(void)
{
    const struct CMUnitTest strangers[] = {
        CLUSTER_TEST(noise_and_cut_requests_leave_nothing),
        CLUSTER_TEST(requests_for_others_get_no_answer),
        CLUSTER_TEST(an_answer_needs_the_token_of_the_process_asked),
        CLUSTER_TEST(another_wire_version_gets_one_message),
        CLUSTER_TEST(rdmacm_turns_away_a_wrong_token),
    };
    return cmocka_run_group_tests(strangers, NULL, NULL);
}
