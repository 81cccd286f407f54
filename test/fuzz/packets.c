/* libFuzzer target: what a connected peer can send. An input is a series of steps on one fresh
 * channel: packets by send/receive, bytes in the ring, and traffic of our own for the peer's
 * acknowledgements and credits to refer to. Posting is stubbed out, and no service thread runs. */
#include "btl/receive.h"
#include "btl/recovery.h"
#include "traffic.h"

enum { MOST_STEPS = 200 };
enum step { RECEIVE, RECEIVE_RAW, RING, RING_RAW, SEND, COMPLETE, PROGRESS, TICK, STEPS };

struct input {
    const uint8_t *next, *end;
};

struct run {
    struct input input;
    struct ourib_link *link;
    struct ourib_ring_writer writer;
    struct ourib_arrival *buffers[MOST_STEPS];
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
    const struct ourib_channel *channel = run->link->channel;
    struct input *input = &run->input;
    struct ourib_header header;
    if (raw) {
        take(input, &header, sizeof header);
        return header;
    }
    header.prefix = run->link->epoch << 16 | (uint16_t)(run->link->peer_reposts + take_byte(input));
    header.sequence = channel->expected + (uint32_t)(int8_t)take_byte(input);
    header.acknowledged = channel->acknowledged + (uint32_t)(int8_t)take_byte(input);
    header.shape = length << OURIB_SHAPE_LENGTH_SHIFT | take_byte(input);
    header.shape |= (take_byte(input) & 15U) << OURIB_SHAPE_KIND_SHIFT;
    return header;
}

/* The buffer is as long as the packet, so that reading past it is a finding. */
static void receive(struct run *run, bool raw)
{
    const uint32_t length = take_byte(&run->input);
    struct ourib_arrival *arrival = malloc(sizeof *arrival + length);
    if (!arrival)
        abort();
    *arrival = (struct ourib_arrival){.header = take_header(run, length, raw)};
    take(&run->input, arrival->payload, length);
    run->buffers[run->buffer_count++] = arrival;
    const uint32_t size = raw && length < OURIB_HEADER_SIZE ? length : OURIB_HEADER_SIZE + length;
    ourib_receive_complete(run->link,
                           &(struct ibv_wc){.wr_id = (uintptr_t)arrival, .byte_len = size});
}

static void write_ring(struct run *run, bool raw)
{
    const struct ourib_ring_reader *ring = &run->link->channel->ring;
    const uint32_t length = take_byte(&run->input) * (1U + (take_byte(&run->input) & 7U));
    if (!ring->block.mr)
        return;
    struct ourib_header *header = (void *)((char *)ring->block.bytes + run->writer.offset);
    uint32_t span;
    *header = take_header(run, length, raw);
    take(&run->input, header + 1, length);
    if (raw)
        return;
    ourib_ring_seal(&run->writer, header, ourib_ring_padded_of(header->shape));
    ourib_ring_claim(&run->writer, ourib_ring_padded_of(header->shape), &span);
}

static void send_something(struct run *run)
{
    static uint64_t old_value;
    struct ourib_channel *channel = run->link->channel;
    if (channel->engine->lane == OURIB_LANE_MESSAGES)
        rank_send(rank, 1, take_byte(&run->input) * 9U);
    else
        region_atomic(rank, OURIB_FETCH_ADD, &window, 0, 1, 0, &old_value);
}

static void take_step(struct run *run)
{
    const enum step step = take_byte(&run->input) % STEPS;
    if (step == RECEIVE || step == RECEIVE_RAW)
        receive(run, step == RECEIVE_RAW);
    else if (step == RING || step == RING_RAW)
        write_ring(run, step == RING_RAW);
    else if (step == SEND)
        send_something(run);
    else if (step == COMPLETE)
        ourib_link_complete(run->link, &(struct ibv_wc){.wr_id = run->link->last_id});
    else if (step == PROGRESS)
        ourib_transport_progress(&rank->transport);
    else
        ourib_ring_tend(run->link->channel);
}

static struct ourib_link *connect_link(struct ourib_channel *channel, struct input *input)
{
    struct ourib_offer offer;
    char why[256];
    struct ourib_link *link =
        ourib_link_create(channel, (struct ourib_path){0, 0}, &offer, why, sizeof why);
    if (!link || ourib_link_arm(link) != OURIB_OK)
        abort();
    if (take_byte(input) == 1)
        take(input, &offer, sizeof offer);
    ourib_link_establish(
        link, &(struct ourib_agreement){.epoch = 1, .active = true, .offer = (uint8_t *)&offer});
    return link;
}

static void end_channel(struct ourib_channel *channel)
{
    struct ourib_engine *engine = channel->engine;
    ourib_recovery_end_links(channel);
    while (ourib_engine_ready_count(engine)) {
        ourib_transport_progress(&rank->transport);
        ourib_channel_abandon(channel);
    }
    ourib_transport_progress(&rank->transport);
    engine->alerted = NULL;
    ourib_channel_destroy(channel);
    if (rank->pending)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct run run = {.input = {data, data + size}, .writer.size = 4096};
    if (!rank)
        start_once();
    struct ourib_transport *transport = &rank->transport;
    struct ourib_peer peer = {.name = {1, 1}, .address = rank_peer(rank, 0)->address};
    struct ourib_engine *engine = &transport->engines[take_byte(&run.input) % OURIB_LANES];
    struct ourib_channel *channel = ourib_channel_create(engine, &peer);
    peer.contacted = peer.channels[engine->lane] = channel;
    transport->service.service_lane_used = true;
    rank->peers[1] = &peer;
    run.link = connect_link(channel, &run.input);
    for (unsigned i = 0; i < MOST_STEPS && run.input.next < run.input.end; i++)
        take_step(&run);
    ourib_transport_progress(transport);
    end_channel(channel);
    while (run.buffer_count)
        free(run.buffers[--run.buffer_count]);
    rank->peers[1] = NULL;
    return 0;
}
