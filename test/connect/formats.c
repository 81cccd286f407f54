/* SPDX-License-Identifier: BSD-3-Clause */
/* The published address and the connection messages, as bytes. */
#include <malloc.h>
#include <stdlib.h>

#include "connect/message.h"
#include "tests.h"

static struct ourib_locator locators[3] = {
    {{[10] = 0xff, 0xff, 192, 0, 2, 1}, 120, OURIB_GID_ROCE_V2, 0x1234}};
static const struct ourib_port_address contact = {
    .name = "mlx5_0:1",
    .locators = locators,
    .datagram_qp = 0xabcdef,
    .megabits = 100000,
    .lid = 0x0102,
    .pkey = 0x8108,
    .fabric = OURIB_FABRIC_ROCE,
    .lid_count = 4,
    .locator_count = 1,
    .memberships = &(struct ourib_membership){0x010203, 0x8209},
    .membership_count = 1,
    .distance = 9,
    .limits = {IBV_MTU_1024, 16, 4},
};
static const char record[] =
    "OURB\3\2n1\1"
    "\x08\x07\x06\x05\x04\x03\x02\x01"
    "\x08mlx5_0:1\1\0\3\x10\4\x09\xa0\x86\1\0\2\1\4\x08\x81\xef\xcd\xab\1\1\x09\x82\3\2\1"
    "\0\0\0\0\0\0\0\0\0\0\xff\xff\xc0\0\2\1\x78\4\x34\x12";
enum { RECORD_SIZE = sizeof record - 1 };

static struct ourib_error error;

static enum ourib_status refusal_of(const void *bytes, size_t size)
{
    struct ourib_address *address;
    const enum ourib_status status = ourib_address_decode(bytes, size, &address, &error);
    assert_null(address);
    return status;
}

static void an_address_has_fixed_bytes(void **unused)
{
    (void)unused;
    struct ourib_address *address;
    assert_int_equal(ourib_address_decode(record, RECORD_SIZE, &address, &error), OURIB_OK);
    assert_string_equal(ourib_address_host(address), "n1");
    assert_string_equal(ourib_address_port_name(address, 0), "mlx5_0:1");
    const struct ourib_port_address *sources[] = {&contact, address->ports};
    for (size_t i = 0; i < OURIB_COUNT(sources); i++) {
        size_t size;
        void *bytes = ourib_address_encode("n1", address->token, sources[i], 1, &size);
        assert_int_equal(size, RECORD_SIZE);
        assert_memory_equal(bytes, record, size);
        free(bytes);
    }
    assert_true(address->token == UINT64_C(0x0102030405060708));
    ourib_address_free(address);
}

static void a_decoded_address_is_small(void **unused)
{
    (void)unused;
    struct ourib_port_address port = contact;
    port.locator_count = OURIB_COUNT(locators);
    port.membership_count = 0;
    size_t size;
    void *bytes = ourib_address_encode("compute-0123.cluster.example.org", 1, &port, 1, &size);
    struct ourib_address *address;
    assert_int_equal(ourib_address_decode(bytes, size, &address, &error), OURIB_OK);
    assert_in_range(malloc_usable_size(address), 1, 200);
    ourib_address_free(address);
    free(bytes);
}

static void an_address_of_any_other_length_is_damaged(void **unused)
{
    (void)unused;
    for (size_t size = 0; size <= RECORD_SIZE + 1; size++) {
        if (size == RECORD_SIZE)
            continue;
        assert_int_equal(refusal_of(record, size), OURIB_ERR_PROTOCOL);
        assert_mentions(error.text, "damaged");
    }
}

static void another_wire_version_is_named_with_ours(void **unused)
{
    (void)unused;
    static const char later[] = "OURB\x09\5node7 and what a later version puts here";
    assert_int_equal(refusal_of(later, sizeof later), OURIB_ERR_UNSUPPORTED);
    assert_mentions(error.text, "node7 speaks wire version 9 and this one speaks version 3");
}

static void a_host_without_a_port_says_why(void **unused)
{
    (void)unused;
    size_t size;
    void *bytes = ourib_address_encode_absent("node5", "no /dev/infiniband\033[2J", &size);
    assert_int_equal(refusal_of(bytes, size), OURIB_ERR_NO_DEVICE);
    assert_string_equal(error.text, "node5 has no usable port: no /dev/infiniband?[2J");
    free(bytes);
}

static const struct ourib_message request = {
    .signal = OURIB_SIGNAL_REQUEST,
    .token = UINT64_C(0x0102030405060708),
    .source = {1, 2},
    .target = {3, 4},
    .source_port = 2,
    .target_port = 13,
    .lane = 1,
    .epoch = 5,
    .limits = {IBV_MTU_2048, 6, 7},
    .offer = "an offer of 20 bytes",
};

static void a_request_has_fixed_bytes_that_fit_rdmacm(void **unused)
{
    (void)unused;
    static const char expected[] = "oC\3\x08\x07\x06\x05\x04\x03\x02\x01\x21"
                                   "\1\0\0\0\2\0\0\0\3\0\0\0\4\0\0\0\xd2\5\0\0\0\4\6\7"
                                   "an offer of 20 bytes";
    uint8_t bytes[OURIB_MESSAGE_SIZE];
    assert_int_equal(ourib_message_encode(&request, NULL, bytes), 56);
    assert_memory_equal(bytes, expected, 56);
    struct ourib_message message;
    assert_int_equal(ourib_message_decode(expected, 56, &message, NULL), OURIB_OK);
    assert_int_equal(ourib_message_encode(&message, NULL, bytes), 56);
    assert_memory_equal(bytes, expected, 56);
    for (size_t size = 0; size < 56; size++)
        assert_int_equal(ourib_message_decode(expected, size, &message, NULL), OURIB_ERR_PROTOCOL);
}

static void the_longest_refusal_fits_and_the_envelope_swaps_ends(void **unused)
{
    (void)unused;
    struct ourib_message refusal = request;
    refusal.signal = OURIB_SIGNAL_FAILED;
    memset(refusal.reason, 'x', sizeof refusal.reason - 1);
    uint8_t bytes[OURIB_MESSAGE_SIZE];
    assert_in_range(ourib_message_encode(&refusal, NULL, bytes), 1, 148); /* rdma_reject's limit */

    struct ourib_envelope envelope = {9, 10, 11, {{1}, {2}, 3, 4, 5, 0, OURIB_CPC_UDCM, 0}};
    const size_t size = ourib_message_encode(&refusal, &envelope, bytes);
    assert_in_range(size, 1, sizeof bytes);
    struct ourib_message message;
    assert_int_equal(ourib_message_decode(bytes, size, &message, &envelope), OURIB_OK);
    assert_string_equal(message.reason, refusal.reason);
    const struct ourib_candidate mirror = {{2}, {1}, 4, 3, 5, 0, OURIB_CPC_UDCM, 0};
    assert_true(ourib_candidate_equal(&envelope.candidate, &mirror));
}

static void each_queue_pair_of_a_path_has_its_own_bits(void **unused)
{
    (void)unused;
    for (unsigned queue = 0; queue < OURIB_MAX_QUEUE_PAIRS; queue++) {
        struct ourib_message message = request;
        uint8_t bytes[OURIB_MESSAGE_SIZE];
        message.lane = 0;
        message.queue = (uint8_t)queue;
        message.sole_path = queue % 2;
        const size_t size = ourib_message_encode(&message, NULL, bytes);
        assert_int_equal(ourib_message_decode(bytes, size, &message, NULL), OURIB_OK);
        assert_true(message.lane == 0 && message.queue == queue && message.sole_path == queue % 2);
        assert_int_equal(message.limits.mtu, request.limits.mtu);
    }
}

static void fields_out_of_range_are_refused(void **unused)
{
    (void)unused;
    struct ourib_message bad[] = {request, request, request, request};
    bad[0].signal = OURIB_SIGNAL_BUSY + 1;
    bad[1].epoch = 0;
    bad[2].epoch = UINT32_MAX;
    bad[3].limits.mtu = IBV_MTU_4096 + 1;
    for (size_t i = 0; i < OURIB_COUNT(bad); i++) {
        uint8_t bytes[OURIB_MESSAGE_SIZE];
        const size_t size = ourib_message_encode(&bad[i], NULL, bytes);
        assert_int_equal(ourib_message_decode(bytes, size, &bad[i], NULL), OURIB_ERR_PROTOCOL);
    }
}

int run_format_tests(void)
{
    const struct CMUnitTest formats[] = {
        cmocka_unit_test(an_address_has_fixed_bytes),
        cmocka_unit_test(a_decoded_address_is_small),
        cmocka_unit_test(an_address_of_any_other_length_is_damaged),
        cmocka_unit_test(another_wire_version_is_named_with_ours),
        cmocka_unit_test(a_host_without_a_port_says_why),
        cmocka_unit_test(a_request_has_fixed_bytes_that_fit_rdmacm),
        cmocka_unit_test(the_longest_refusal_fits_and_the_envelope_swaps_ends),
        cmocka_unit_test(each_queue_pair_of_a_path_has_its_own_bits),
        cmocka_unit_test(fields_out_of_range_are_refused),
    };
    return cmocka_run_group_tests(formats, NULL, NULL);
}
