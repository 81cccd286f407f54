/* Provokes a verbs device and prints what it does. It knows nothing of the simulator: Soft-RoCE and
 * the simulated fabric must both print conformance.expected.
 *
 *     conformance IP-ADDRESS-OF-THE-FIRST-DEVICE */
#include "pair.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long to wait for what must come, and for what must not. */
enum { LONG_MS = 20000, SHORT_MS = 50 };

static struct end a, b;
static const char *address;

static void show_error(const char *what, int error)
{
    printf("  %s: %s\n", what, error ? strerrorname_np(error) : "ok");
}

static void show_completion(const char *what, struct end *end, int timeout_ms)
{
    int status = end_completion(end, timeout_ms);
    printf("  %s: %s", what, status == END_NOTHING ? "nothing" : ibv_wc_status_str(status));
    if (status == IBV_WC_SUCCESS)
        printf(", opcode %d", end->wc.opcode);
    if (status == IBV_WC_SUCCESS && end->wc.opcode & IBV_WC_RECV)
        printf(", %u bytes, immediate %u", end->wc.byte_len,
               end->wc.wc_flags & IBV_WC_WITH_IMM ? end->wc.imm_data : 0);
    printf("\n");
}

static void show_cm_event(const char *what, struct end *end)
{
    int event = end_cm_event(end, LONG_MS);
    printf("  %s: %s, status %d", what, event == END_NOTHING ? "nothing" : rdma_event_str(event),
           end->status);
    if (*end->data)
        printf(", \"%s\" in %u bytes", end->data, end->param.private_data_len);
    printf("\n");
}

static void show_data(const char *what, const struct end *end, size_t offset)
{
    printf("  %s holds \"%s\"\n", what, end->memory + offset);
}

static void open_both(enum ibv_qp_type type)
{
    end_open(&a, type, false);
    end_open(&b, type, false);
    snprintf((char *)a.memory, END_BYTES, "from a");
}

static void connect_both(enum ibv_qp_type type)
{
    open_both(type);
    end_connect(&a, &b);
}

static void run(const char *what, struct request request)
{
    MUST(!end_post(&a, request));
    show_completion(what, &a, LONG_MS);
}

static void registration(void)
{
    open_both(IBV_QPT_RC);
    char *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(pages != MAP_FAILED && !munmap(pages + 4096, 4096));
    show_error("unmapped", ibv_reg_mr(a.pd, pages, 8192, 0) ? 0 : errno);
    show_error("read-only, to write", ibv_reg_mr(a.pd, pages, 4096, END_ACCESS) ? 0 : errno);
    show_error("remote write alone",
               ibv_reg_mr(a.pd, a.memory, 8, IBV_ACCESS_REMOTE_WRITE) ? 0 : errno);
    struct ibv_mr *mr = ibv_reg_mr(a.pd, pages, 4096, IBV_ACCESS_REMOTE_READ);
    show_error("read-only, to read", mr ? ibv_dereg_mr(mr) : errno);
    show_error("free a domain in use", ibv_dealloc_pd(a.pd));
    show_error("destroy a CQ in use", ibv_destroy_cq(a.cq));
    show_error("huge CQ", ibv_create_cq(a.context, 1 << 30, NULL, NULL, 0) ? 0 : errno);
}

static void states(void)
{
    open_both(IBV_QPT_RC);
    end_aim(&a, &b);
    show_error("RESET to RTR", end_move(&a, IBV_QPS_RTR));
    a.attr.qp_state = IBV_QPS_INIT;
    show_error("mask too small", ibv_modify_qp(a.qp, &a.attr, IBV_QP_STATE | IBV_QP_PORT));
    show_error("RESET to INIT", end_move(&a, IBV_QPS_INIT));
    show_error("mask too large", ibv_modify_qp(a.qp, &a.attr, IBV_QP_STATE | IBV_QP_TIMEOUT));
    show_error("INIT to RTS", end_move(&a, IBV_QPS_RTS));
    show_error("INIT to RTR", end_move(&a, IBV_QPS_RTR));
    show_error("RTR to RTR", end_move(&a, IBV_QPS_RTR));
    a.attr.max_rd_atomic = 255;
    show_error("read depth 255", end_move(&a, IBV_QPS_RTS));
    a.attr.max_rd_atomic = 1;
    a.attr.timeout = 32;
    show_error("time-out 32", end_move(&a, IBV_QPS_RTS));
    show_error("to ERR", end_move(&a, IBV_QPS_ERR));
    show_error("ERR to INIT", end_move(&a, IBV_QPS_INIT));
    show_error("ERR to RESET", end_move(&a, IBV_QPS_RESET));
}

static void sends(void)
{
    connect_both(IBV_QPT_RC);
    static const uint32_t lengths[] = {0, 7, 5000};
    for (size_t i = 0; i < 3; i++) {
        struct request request =
            end_request(&a, &b, i == 1 ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND, lengths[i]);
        request.wr.imm_data = 42;
        MUST(!end_post_recv(&b, END_BYTES));
        run("send", request);
        show_completion("receive", &b, LONG_MS);
        show_data("b", &b, 0);
    }
    char text[] = "inline";
    struct request request = end_request(&a, &b, IBV_WR_SEND, sizeof text);
    request.sge = (struct ibv_sge){(uintptr_t)text, sizeof text, 0};
    request.wr.send_flags = IBV_SEND_INLINE;
    MUST(!end_post(&a, request));
    text[0] = 'X';
    show_completion("before a receive is posted", &b, SHORT_MS);
    MUST(!end_post_recv(&b, END_BYTES));
    show_completion("after", &b, LONG_MS);
    show_data("b", &b, 0);
    show_completion("unsignalled", &a, SHORT_MS);
}

static void one_sided(void)
{
    connect_both(IBV_QPT_RC);
    run("write", end_request(&a, &b, IBV_WR_RDMA_WRITE, 5000));
    show_data("b", &b, 0);
    show_completion("at the target", &b, SHORT_MS);
    b.memory[5] = 'b';
    run("read", end_request(&a, &b, IBV_WR_RDMA_READ, 5000));
    show_data("a", &a, 0);
    struct request request = end_request(&a, &b, IBV_WR_RDMA_WRITE_WITH_IMM, 9);
    request.wr.imm_data = 7;
    MUST(!end_post_recv(&b, 1));
    run("write with immediate", request);
    show_completion("at the target", &b, LONG_MS);
    request = end_request(&a, &b, IBV_WR_RDMA_WRITE, 0);
    request.wr.wr.rdma.rkey = 0;
    run("empty write without a key", request);
}

static void atomics(void)
{
    connect_both(IBV_QPT_RC);
    static const uint64_t steps[][3] = {{IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0},
                                        {IBV_WR_ATOMIC_CMP_AND_SWP, 4, 9},
                                        {IBV_WR_ATOMIC_CMP_AND_SWP, 5, 9}};
    for (size_t i = 0; i < 3; i++) {
        struct request request = end_request(&a, &b, (enum ibv_wr_opcode)steps[i][0], 8);
        request.wr.wr.atomic.compare_add = steps[i][1];
        request.wr.wr.atomic.swap = steps[i][2];
        run("atomic", request);
        printf("  fetched %u, left %u\n", (unsigned)*(uint64_t *)a.memory,
               (unsigned)*(uint64_t *)b.memory);
    }
}

static void run_and_fail(struct request request)
{
    run("request", request);
    run("the next", end_request(&a, &b, IBV_WR_RDMA_WRITE, 1));
    printf("  state %d\n", end_state(&a));
    show_data("b", &b, 0);
}

static void wrong_remote_key(void)
{
    connect_both(IBV_QPT_RC);
    struct request request = end_request(&a, &b, IBV_WR_RDMA_WRITE, 8);
    request.wr.wr.rdma.rkey = a.mr->rkey;
    run_and_fail(request);
}

static void out_of_bounds(void)
{
    connect_both(IBV_QPT_RC);
    struct request request = end_request(&a, &b, IBV_WR_RDMA_READ, 8);
    request.wr.wr.rdma.remote_addr += END_BYTES - 7;
    run_and_fail(request);
}

static void no_right_to_write(void)
{
    connect_both(IBV_QPT_RC);
    MUST(!ibv_dereg_mr(b.mr));
    MUST((b.mr = ibv_reg_mr(b.pd, b.memory, END_BYTES, IBV_ACCESS_REMOTE_READ)));
    run_and_fail(end_request(&a, &b, IBV_WR_RDMA_WRITE, 8));
}

static void wrong_local_key(void)
{
    connect_both(IBV_QPT_RC);
    struct request request = end_request(&a, &b, IBV_WR_RDMA_WRITE, 8);
    request.sge.lkey = b.mr->lkey;
    request.wr.send_flags = 0;
    run_and_fail(request);
}

static void receiver_not_ready(void)
{
    open_both(IBV_QPT_RC);
    a.attr.rnr_retry = 2;
    end_connect(&a, &b);
    run_and_fail(end_request(&a, &b, IBV_WR_SEND, 8));
}

static void peer_gone(void)
{
    open_both(IBV_QPT_RC);
    a.attr.timeout = 10;
    end_connect(&a, &b);
    MUST(!end_move(&b, IBV_QPS_RESET));
    run_and_fail(end_request(&a, &b, IBV_WR_RDMA_WRITE, 8));
}

static void full_queues_and_flush(void)
{
    connect_both(IBV_QPT_RC);
    int sent = 0, received = 0, flushed = 0, error;
    while (!(error = end_post(&a, end_request(&a, &b, IBV_WR_SEND, 8))))
        sent++;
    show_error("send queue", error);
    while (!(error = end_post_recv(&a, 8)))
        received++;
    show_error("receive queue", error);
    MUST(!end_move(&a, IBV_QPS_ERR));
    while (flushed < sent + received && end_completion(&a, LONG_MS) == IBV_WC_WR_FLUSH_ERR)
        flushed++;
    printf("  %d sends and %d receives, %d flushed\n", sent, received, flushed);
}

static void completion_events(void)
{
    connect_both(IBV_QPT_RC);
    struct request request = end_request(&a, &b, IBV_WR_SEND, 8);
    MUST(!end_post_recv(&b, 8) && !end_post_recv(&b, 8) && !end_post_recv(&b, 8));
    MUST(!ibv_req_notify_cq(b.cq, 1));
    run("plain", request);
    printf("  event: %d\n", end_readable(b.channel->fd, SHORT_MS));
    request.wr.send_flags |= IBV_SEND_SOLICITED;
    run("solicited", request);
    printf("  event: %d\n", end_readable(b.channel->fd, LONG_MS));
    struct ibv_cq *cq;
    void *context;
    MUST(!ibv_get_cq_event(b.channel, &cq, &context) && cq == b.cq && context == &b);
    ibv_ack_cq_events(cq, 1);
    run("not armed again", request);
    printf("  event: %d\n", end_readable(b.channel->fd, SHORT_MS));
    show_error("resize below the contents", ibv_resize_cq(b.cq, 1));
    show_error("resize", ibv_resize_cq(b.cq, 200));
    show_completion("kept", &b, LONG_MS);
}

static void shared_receive_queue(void)
{
    end_open(&a, IBV_QPT_RC, false);
    end_open(&b, IBV_QPT_RC, true);
    end_connect(&a, &b);
    MUST(!end_post_recv(&b, 8) && !end_post_recv(&b, 8) && !end_post_recv(&b, 8));
    show_error("limit",
               ibv_modify_srq(b.srq, &(struct ibv_srq_attr){.srq_limit = 2}, IBV_SRQ_LIMIT));
    for (int i = 0; i < 2; i++) {
        run("send", end_request(&a, &b, IBV_WR_SEND, 8));
        show_completion("receive", &b, LONG_MS);
        printf("  limit event: %d\n",
               end_async_event(&b, i ? LONG_MS : SHORT_MS) == IBV_EVENT_SRQ_LIMIT_REACHED);
    }
    show_error("destroy in use", ibv_destroy_srq(b.srq));
    MUST(!end_move(&b, IBV_QPS_ERR));
    show_completion("flushed from the SRQ", &b, SHORT_MS);
}

static void datagrams(void)
{
    connect_both(IBV_QPT_UD);
    MUST(!end_post_recv(&b, END_BYTES) && !end_post_recv(&a, END_BYTES));
    struct request request = end_request(&a, &b, IBV_WR_SEND, 3);
    request.wr.wr.ud.remote_qkey++;
    run("wrong Q_Key", request);
    show_completion("receive", &b, SHORT_MS);
    run("send", end_request(&a, &b, IBV_WR_SEND, 7));
    show_completion("receive", &b, LONG_MS);
    show_data("b", &b, 40);
    printf("  GRH %d, IP version %d, sender %d\n", (b.wc.wc_flags & IBV_WC_GRH) != 0,
           b.memory[20] >> 4, b.wc.src_qp == a.qp->qp_num);
    MUST((b.ah = ibv_create_ah_from_wc(b.pd, &b.wc, (struct ibv_grh *)b.memory, 1)));
    MUST(!end_post(&b, end_request(&b, &a, IBV_WR_SEND, 100)));
    show_completion("reply", &a, LONG_MS);
}

static void request_connection(void)
{
    static const char data[] = "request";
    end_listen(&b, address);
    MUST(end_resolve(&a, &b) == RDMA_CM_EVENT_ROUTE_RESOLVED);
    end_equip(&a);
    struct rdma_conn_param param = {data, 8, 3, 1, .retry_count = 6, .rnr_retry_count = 7};
    show_error("connect", rdma_connect(a.id, &param) ? errno : 0);
    show_cm_event("b", &b);
    printf("  depths %u and %u\n", b.param.responder_resources, b.param.initiator_depth);
}

static void rdmacm_connection(void)
{
    request_connection();
    end_equip(&b);
    MUST(!rdma_accept(b.id, &(struct rdma_conn_param){"reply", 6, 1, 2, .rnr_retry_count = 7}));
    show_cm_event("a", &a);
    show_cm_event("b", &b);
    run("read", end_request(&a, &b, IBV_WR_RDMA_READ, 8));
    MUST(!end_post_recv(&a, 8) && !rdma_disconnect(a.id));
    show_completion("posted receive", &a, LONG_MS);
    show_cm_event("b", &b);
    printf("  states %d and %d\n", end_state(&a), end_state(&b));
    MUST(!rdma_disconnect(b.id));
    show_cm_event("a", &a);
}

static void rdmacm_rejection(void)
{
    request_connection();
    MUST(!rdma_reject(b.id, "no", 3));
    show_cm_event("a", &a);
}

static void rdmacm_own_queue_pair(void)
{
    end_listen(&b, address);
    MUST(end_resolve(&a, &b) == RDMA_CM_EVENT_ROUTE_RESOLVED);
    struct rdma_conn_param param = {.responder_resources = 1, .initiator_depth = 2, .qp_num = 77};
    MUST(!rdma_connect(a.id, &param));
    show_cm_event("b", &b);
    param = (struct rdma_conn_param){.responder_resources = 2, .initiator_depth = 1, .qp_num = 78};
    MUST(!rdma_accept(b.id, &param));
    show_cm_event("a", &a);
    for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        struct ibv_qp_attr attr = {.qp_state = state};
        int mask;
        MUST(!rdma_init_qp_attr(a.id, &attr, &mask));
        printf("  state %d: mask 0x%x, access %u, peer %u, depths %u and %u\n", state,
               mask & ~(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE), attr.qp_access_flags & END_ACCESS,
               attr.dest_qp_num, attr.max_dest_rd_atomic, attr.max_rd_atomic);
    }
    show_error("establish", rdma_establish(a.id) ? errno : 0);
    show_cm_event("b", &b);
    MUST(!rdma_destroy_id(a.id));
    a.id = NULL;
    show_cm_event("b, once a is destroyed", &b);
}

static void rdmacm_no_listener(void)
{
    static const char data[57];
    end_listen(&b, address);
    MUST(end_resolve(&a, &b) == RDMA_CM_EVENT_ROUTE_RESOLVED);
    end_close(&b);
    MUST(!rdma_connect(a.id, &(struct rdma_conn_param){data, 56, .qp_num = 77}));
    show_cm_event("a", &a);
    end_close(&a);
    end_listen(&b, address);
    MUST(end_resolve(&a, &b) == RDMA_CM_EVENT_ROUTE_RESOLVED);
    show_error("57 bytes",
               rdma_connect(a.id, &(struct rdma_conn_param){data, 57, .qp_num = 77}) ? errno : 0);
}

/* So that one case that aborts does not hide the rest. */
static void run_apart(void (*run_case)(void))
{
    pid_t child = fork();
    if (!child) {
        run_case();
        end_close(&a);
        end_close(&b);
        _exit(0);
    }
    int status = 0;
    MUST(child > 0 && waitpid(child, &status, 0) == child);
    if (status)
        printf("  did not finish\n");
}

int main(int argc, char **argv)
{
    /* clang-format off */
#define CASE(name) {#name, name}
    /* clang-format on */
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {CASE(registration),
                 CASE(states),
                 CASE(sends),
                 CASE(one_sided),
                 CASE(atomics),
                 CASE(wrong_remote_key),
                 CASE(out_of_bounds),
                 CASE(no_right_to_write),
                 CASE(wrong_local_key),
                 CASE(receiver_not_ready),
                 CASE(peer_gone),
                 CASE(full_queues_and_flush),
                 CASE(completion_events),
                 CASE(shared_receive_queue),
                 CASE(datagrams),
                 CASE(rdmacm_connection),
                 CASE(rdmacm_rejection),
                 CASE(rdmacm_own_queue_pair),
                 CASE(rdmacm_no_listener)};
    MUST(argc == 2);
    address = argv[1];
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        printf("%s\n", cases[i].name);
        run_apart(cases[i].run);
    }
    return 0;
}
