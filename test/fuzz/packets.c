/* SPDX-License-Identifier: BSD-3-Clause */
/* libFuzzer target: what a connected peer can send. An input is a series of steps on one fresh
 * channel: packets by send/receive, bytes in the ring, and traffic of our own for the peer's
 * acknowledgements and credits to refer to. Posting is stubbed out, and no service thread runs. */
#include "btl/channel/attach.h"
#include "btl/channel/receive.h"
#include "btl/channel/ring_grant.h"
#include "btl/conn/receives.h"
#include "btl/conn/setup.h"
#include "traffic.h"

enum { MOST_STEPS = 200 };
enum step { RECEIVE, RECEIVE_RAW, RING, RING_RAW, SEND, COMPLETE, PROGRESS, TICK, STEPS };

struct input {
    const uint8_t *next, *end;
};

struct run {
    struct input input;
    struct ourib_conn *conn;
    struct ourib_ring_writer writer;
    struct ourib_recv_buf *buffers[MOST_STEPS];
    unsigned buffer_count;
};

static struct rank *rank;
static struct region window;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take(struct input *input, void *bytes, size_t size)
{
    const size_t there = OURIB_MIN(size, (size_t)(input->end - input->next));
    memcpy(bytes, input->next, there);
    memset((char *)bytes + there, 0, size - there);
    input->next += there;
}

static uint8_t take_byte(struct input *input)
{
    uint8_t byte;
    take(input, &byte, 1);
    return byte;
}

static int accept_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    (void)qp, (void)request, (void)refused;
    return 0;
}

static int accept_receive(struct ibv_qp *qp, struct ibv_recv_wr *request,
                          struct ibv_recv_wr **refused)
{
    (void)qp, (void)request, (void)refused;
    return 0;
}

static void read_message(struct ourib_peer *peer, uint8_t tag, void *data, size_t length,
                         void *context)
{
    static volatile unsigned char sink;
    (void)peer, (void)context;
    for (size_t i = 0; i < length; i++)
        sink += ((unsigned char *)data)[i];
    if (tag == UINT8_MAX)
        ourib_transport_progress(&rank->transport);
    memset(data, 0xff, ourib_writable_length(length));
}

static void end_job(void)
{
    window.owner = rank;
    region_destroy(&window);
    job_end();
}

static void start_once(void)
{
    job_begin("mlx5 hosts=1 srq=0");
    rank = job_add("node1", "receive_queues=P,1024,4 ring_size=4096 eager_rdma_threshold=1 "
                            "in_order_placement=0 atomics=software");
    ourib_service_stop(&rank->transport.service);
    rank->log.level = OURIB_LOG_ERROR - 1;
    rank->transport.engines[OURIB_LANE_MESSAGES].upcalls.deliver = read_message;
    rank->ports.devices[0].context->ops.post_send = accept_send;
    rank->ports.devices[0].context->ops.post_recv = accept_receive;
    window = region_create(rank, 4096, 0);
    static struct rank other = {.number = 1};
    window.owner = &other;
    atexit(end_job);
}

/* Unless it is raw, a header is near enough to right that the fuzzer gets past the first checks. */
static struct ourib_header take_header(struct run *run, uint32_t length, bool raw)
{
    const struct ourib_channel *channel = run->conn->channel;
    struct input *input = &run->input;
    struct ourib_header header;
    if (raw) {
        take(input, &header, sizeof header);
        return header;
    }
    header.prefix =
        run->conn->epoch << 16 | (uint16_t)(run->conn->credits.peer_reposts + take_byte(input));
    header.sequence = channel->window.expected + (uint32_t)(int8_t)take_byte(input);
    header.acknowledged = channel->unacked.acknowledged + (uint32_t)(int8_t)take_byte(input);
    header.shape = length << OURIB_SHAPE_LENGTH_SHIFT | take_byte(input);
    header.shape |= (take_byte(input) & 15U) << OURIB_SHAPE_KIND_SHIFT;
    return header;
}

/* The buffer is as long as the packet, so that reading past it is a finding. */
static void receive(struct run *run, bool raw)
{
    const uint32_t length = take_byte(&run->input);
    struct ourib_recv_buf *buf = malloc(sizeof *buf + length);
    if (!buf)
        abort();
    *buf = (struct ourib_recv_buf){.header = take_header(run, length, raw)};
    take(&run->input, buf->payload, length);
    run->buffers[run->buffer_count++] = buf;
    const uint32_t size = raw && length < OURIB_HEADER_SIZE ? length : OURIB_HEADER_SIZE + length;
    ourib_receive_packet(run->conn, ourib_conn_lend(run->conn, (uintptr_t)buf), size);
}

static void write_ring(struct run *run, bool raw)
{
    const struct ourib_ring_reader *ring = &run->conn->channel->ring;
    const uint32_t length = take_byte(&run->input) * (1U + (take_byte(&run->input) & 7U));
    if (!ring->block.mr)
        return;
    struct ourib_header *header =
        (void *)((char *)ring->block.bytes + (run->writer.claimed & run->writer.mask));
    *header = take_header(run, length, raw);
    take(&run->input, header + 1, length);
    if (raw)
        return;
    ourib_ring_seal(&run->writer, header, OURIB_HEADER_SIZE + length,
                    ourib_ring_padded_of(header->shape));
    ourib_ring_release(&run->writer, run->writer.claimed);
    ourib_ring_claim(&run->writer, ourib_ring_padded_of(header->shape));
}

static void send_something(struct run *run)
{
    static uint64_t old_value;
    struct ourib_channel *channel = run->conn->channel;
    if (channel->engine->lane.id == OURIB_LANE_MESSAGES)
        rank_send(rank, 1, take_byte(&run->input) * 9U);
    else
        region_atomic(rank, OURIB_FETCH_ADD, &window, 0, 1, 0, &old_value);
}

static void take_held_step(struct run *run, enum step step)
{
    struct ourib_channel *channel = run->conn->channel;
    struct ourib_block ring = {0};
    ourib_channel_enter(channel, ourib_channel_is_threaded(channel));
    if (step == RECEIVE || step == RECEIVE_RAW)
        receive(run, step == RECEIVE_RAW);
    else if (step == RING || step == RING_RAW)
        write_ring(run, step == RING_RAW);
    else if (step == COMPLETE)
        ourib_conn_complete_send(run->conn, run->conn->sq.last_id);
    else
        ring = ourib_ring_tick(channel, &rank->log);
    ourib_channel_schedule(channel);
    ourib_channel_leave(channel, ourib_channel_is_threaded(channel));
    ourib_block_unpin(&ring, &rank->transport.memory);
}

static void take_step(struct run *run)
{
    const enum step step = take_byte(&run->input) % STEPS;
    if (step == SEND)
        send_something(run);
    else if (step == PROGRESS)
        ourib_transport_progress(&rank->transport);
    else
        take_held_step(run, step);
}

static struct ourib_conn *connect_conn(struct ourib_channel *channel, struct input *input)
{
    struct ourib_offer offer;
    struct ourib_error error;
    struct ourib_conn *conn;
    if (ourib_channel_attach(channel, (struct ourib_path){0}, &conn, &offer, &error) != OURIB_OK)
        abort();
    if (take_byte(input) == 1)
        take(input, &offer, sizeof offer);
    ourib_channel_enter(channel, ourib_channel_is_threaded(channel));
    if (ourib_conn_arm(conn) != OURIB_OK)
        abort();
    ourib_channel_establish(
        conn, &(struct ourib_agreement){.epoch = 1, .active = true, .offer = (uint8_t *)&offer}, 0);
    ourib_channel_leave(channel, ourib_channel_is_threaded(channel));
    return conn;
}

static void end_channel(struct ourib_channel *channel)
{
    struct ourib_engine *engine = channel->engine;
    ourib_failover_end_conns(channel);
    while (ourib_engine_ready_count(engine)) {
        ourib_transport_progress(&rank->transport);
        ourib_channel_enter(channel, ourib_channel_is_threaded(channel));
        ourib_failover_abandon(channel);
        ourib_channel_leave(channel, ourib_channel_is_threaded(channel));
    }
    ourib_transport_progress(&rank->transport);
    engine->alerted = engine->deferred = NULL;
    engine->rings[0] = NULL;
    engine->ring_count = 0;
    ourib_rma_cleanup(ourib_rma_of(channel));
    if (rank->pending)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct run run = {.input = {data, data + size}, .writer = {.size = 4096, .mask = 4095}};
    if (!rank)
        start_once();
    struct ourib_transport *transport = &rank->transport;
    struct ourib_peer peer = {.name = {1, 1}, .address = rank_peer(rank, 0)->address};
    struct ourib_engine *engine = &transport->engines[take_byte(&run.input) % OURIB_LANES];
    struct ourib_rma rma;
    struct ourib_channel *channel = &rma.channel;
    ourib_rma_init(&rma, engine, &peer);
    peer.contacted = peer.channels[engine->lane.id] = channel;
    ourib_cm_events_use_service_lane(&transport->service.cm_events);
    rank->peers[1] = &peer;
    run.conn = connect_conn(channel, &run.input);
    for (unsigned i = 0; i < MOST_STEPS && run.input.next < run.input.end; i++)
        take_step(&run);
    ourib_transport_progress(transport);
    end_channel(channel);
    while (run.buffer_count)
        free(run.buffers[--run.buffer_count]);
    rank->peers[1] = NULL;
    return 0;
}
