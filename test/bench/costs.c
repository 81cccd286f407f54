/* SPDX-License-Identifier: BSD-3-Clause */
/* User-space instructions that rank 0 spends on one message out and one back, at several sizes. The
 * reply has arrived before rank 0 asks for it, so no spinning is counted.
 *
 *   mpirun -np 1 valgrind --tool=callgrind --collect-atstart=no ./costs LEVEL SIZE... : \
 *          -np 1 ./costs LEVEL SIZE...
 *
 * LEVEL is "single", for blocking and non-blocking calls, or "multiple", for blocking calls under
 * MPI_THREAD_MULTIPLE; or "one-sided", with no sizes, for an 8-byte put and an atomic, each with a
 * flush. Each case leaves a dump that bears its name; divide its total by COUNTED.
 *
 * With "each", every blocking exchange leaves a dump of its own, of which the least has no wait in
 * it even on a busy machine. "crowded" is the same with receives posted under CROWD other tags, and
 * "each-one-sided" the same for "one-sided". */
#include <dlfcn.h>
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

enum { WARM_UP = 48, COUNTED = 32, ARRIVAL_US = 60000, YIELD_US = 600, MOST_BYTES = 8192 };
enum { CROWD = 10000 };

static char sent[MOST_BYTES], received[MOST_BYTES];
static bool dumps_each;

static void toggle(bool counted)
{
    if (counted)
        CALLGRIND_TOGGLE_COLLECT;
}

static void await_reply(bool counted)
{
    if (!counted)
        return;
    CALLGRIND_TOGGLE_COLLECT;
    usleep(ARRIVAL_US);
    CALLGRIND_TOGGLE_COLLECT;
}

static void blocking(int size, bool counted)
{
    MPI_Send(sent, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    await_reply(counted);
    MPI_Recv(received, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void nonblocking(int size, bool counted)
{
    MPI_Request requests[2];
    MPI_Irecv(received, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, size, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[1]);
    await_reply(counted);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void echo(int size)
{
    MPI_Recv(received, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(received, size, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
}

/* The bytes are not zero, because a transport may treat zeroes apart. */
static void measure(int rank, const char *kind, void (*exchange)(int, bool), int size)
{
    char name[64];
    snprintf(name, sizeof name, "%s_%dB", kind, size);
    for (int i = -WARM_UP; i < COUNTED; i++) {
        if (rank == 1) {
            echo(size);
            continue;
        }
        memset(sent, i | 1, (size_t)size);
        toggle(i >= 0);
        exchange(size, i >= 0);
        toggle(i >= 0);
        if (memcmp(sent, received, (size_t)size) != 0) {
            fprintf(stderr, "costs: %d bytes came back changed\n", size);
            MPI_Abort(MPI_COMM_WORLD, 1);
        }
        if (dumps_each ? i >= 0 : i == COUNTED - 1)
            CALLGRIND_DUMP_STATS_AT(name);
    }
}

static bool is_counting;
static unsigned waits; /* of this operation */

/* The first is short, since ourib checks an idle connection before it posts an atomic. */
static void wait_uncounted(void)
{
    toggle(is_counting);
    usleep(is_counting ? YIELD_US << (waits < 4 ? 2 * waits++ : 8) : 1);
    toggle(is_counting);
}

/* Open MPI yields when it has nothing to do, if it is told to. A wait then counts as one poll. */
int sched_yield(void)
{
    wait_uncounted();
    return 0;
}

/* The same for UCX, which polls without Open MPI. */
__attribute__((visibility("default"))) unsigned ucp_worker_progress(void *worker);

unsigned ucp_worker_progress(void *worker)
{
    static unsigned (*real)(void *);
    if (!real)
        real = dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), __func__);
    const unsigned events = real(worker);
    if (!events && is_counting)
        wait_uncounted();
    return events;
}

static void put(MPI_Win window, const long *value)
{
    MPI_Put(value, 1, MPI_LONG, 1, 0, 1, MPI_LONG, window);
    wait_uncounted();
    MPI_Win_flush(1, window);
}

static void fetch_and_op(MPI_Win window, const long *value)
{
    static long old;
    MPI_Fetch_and_op(value, &old, MPI_LONG, 1, 0, MPI_SUM, window);
    wait_uncounted();
    MPI_Win_flush(1, window);
}

/* The target's word starts at 0, and must end as `expected`. */
static void measure_one_sided(int rank, const char *name, void (*operation)(MPI_Win, const long *),
                              long expected)
{
    static const long one = 1;
    long *word;
    MPI_Win window;
    MPI_Win_allocate(sizeof *word, sizeof *word, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&word,
                     &window);
    *word = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    /* Under a shared lock, osc/rdma makes two more atomics of its own for each of ours. */
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    for (int i = -WARM_UP; rank == 0 && i < COUNTED; i++) {
        waits = 0;
        toggle(is_counting = i >= 0);
        operation(window, &one);
        toggle(is_counting);
        if (dumps_each ? i >= 0 : i == COUNTED - 1)
            CALLGRIND_DUMP_STATS_AT(name);
    }
    is_counting = false;
    if (rank == 0)
        MPI_Win_unlock(1, window);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && *word != expected) {
        fprintf(stderr, "costs: %s left %ld, not %ld\n", name, *word, expected);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Win_free(&window);
}

static int size_of(const char *text)
{
    char *end;
    const long size = strtol(text, &end, 10);
    return end != text && !*end && size >= 0 && size <= MOST_BYTES ? (int)size : -1;
}

int main(int argc, char **argv)
{
    const bool threaded = argc > 2 && !strcmp(argv[1], "multiple");
    const bool each_one_sided = argc == 2 && !strcmp(argv[1], "each-one-sided");
    const bool one_sided = each_one_sided || (argc == 2 && !strcmp(argv[1], "one-sided"));
    const bool crowded = argc > 2 && !strcmp(argv[1], "crowded");
    dumps_each = crowded || each_one_sided || (argc > 2 && !strcmp(argv[1], "each"));
    bool valid = threaded || one_sided || dumps_each || (argc > 2 && !strcmp(argv[1], "single"));
    for (int i = 2; i < argc; i++)
        valid &= size_of(argv[i]) >= 0;
    if (!valid) {
        fprintf(stderr,
                "usage: costs single|multiple|each|crowded SIZE..., each of 0 to %d; or costs "
                "one-sided|each-one-sided\n",
                MOST_BYTES);
        return 2;
    }
    const int level = threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    int provided, rank;
    MPI_Init_thread(&argc, &argv, level, &provided);
    if (provided < level) {
        fprintf(stderr, "costs: this Open MPI has no MPI_THREAD_MULTIPLE\n");
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    static MPI_Request crowd[CROWD];
    const int posted = crowded && rank == 0 ? CROWD : 0;
    for (int i = 0; i < posted; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, 1, 1 + i, MPI_COMM_WORLD, &crowd[i]);
    for (int i = 2; i < argc; i++) {
        measure(rank, threaded ? "threaded" : "send", blocking, size_of(argv[i]));
        if (!threaded && !dumps_each)
            measure(rank, "isend", nonblocking, size_of(argv[i]));
    }
    for (int i = 0; i < posted; i++)
        MPI_Cancel(&crowd[i]);
    MPI_Waitall(posted, crowd, MPI_STATUSES_IGNORE);
    if (one_sided) {
        measure_one_sided(rank, "put_8B", put, 1);
        measure_one_sided(rank, "fetch_and_op_8B", fetch_and_op, WARM_UP + COUNTED);
    }
    return MPI_Finalize();
}
