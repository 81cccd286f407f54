/* SPDX-License-Identifier: BSD-3-Clause */
/* Cases that take long or need much memory.
 *
 * The mixed and one-way cases are for tests that break things meanwhile. They run for --seconds, or
 * until the file stop.0 appears in --folder. After each round, rank 0 creates flowing.0 there. */
#include "check.h"

#include <mpi-ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MESSAGES = 12, WINDOW_BYTES = 512 * KIB };

static void exchange_round(int round)
{
    static const size_t limits[MESSAGES] = {16,   16,   16,       300,      300,       300,
                                            3000, 3000, 14 * KIB, 70 * KIB, 200 * KIB, MIB};
    size_t sizes[MESSAGES];
    for (int i = 0; i < MESSAGES; i++)
        sizes[i] = mix(round, i) % limits[(round + 5 * i) % MESSAGES];
    int distance = 1 + round % (job.size - 1);
    exchange_checked(&(struct exchange){.comm = MPI_COMM_WORLD,
                                        .to = rank_after(distance),
                                        .from = rank_after(-distance),
                                        .sizes = sizes,
                                        .count = MESSAGES,
                                        .seed = round,
                                        .send_offset = round % 7,
                                        .unexpected = round % 3 == 0});
}

/* Uses fences, which need no atomics: one whose outcome is unknown is an error by design. */
static void one_sided_round(int round, MPI_Win window, const unsigned char *base)
{
    int bytes = 1 + (int)(mix(round, 0) % WINDOW_BYTES);
    unsigned char *out = allocate(bytes), *in = allocate(bytes);
    fill(out, bytes, mix(round, job.rank));
    MPI_Win_fence(0, window);
    MPI_Put(out, bytes, MPI_BYTE, job.partner, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    verify(base, bytes, mix(round, job.partner));
    MPI_Get(in, bytes, MPI_BYTE, job.partner, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    verify(in, bytes, mix(round, job.rank));
    free(out);
    free(in);
}

static void mixed(int one_sided)
{
    unsigned char *base = allocate(WINDOW_BYTES);
    MPI_Win window = MPI_WIN_NULL;
    if (one_sided)
        MPI_Win_create(base, WINDOW_BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    double start = MPI_Wtime(), last = start, longest = 0;
    int round = 0;
    for (int stop = false; !stop; round++) {
        exchange_round(round);
        if (one_sided)
            one_sided_round(round, window, base);
        double now = MPI_Wtime();
        longest = now - last > longest ? now - last : longest;
        last = now;
        if (job.rank == 0) {
            signal_raise("flowing", 0);
            stop = signal_take("stop", 0) || now - start >= (double)job.seconds;
        }
        MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    if (job.rank == 0) {
        signal_take("flowing", 0);
        printf("mixed: rounds=%d longest_round_ms=%.0f\n", round, longest * 1e3);
    }
    if (one_sided)
        MPI_Win_free(&window);
    free(base);
}

/* For two ranks. Rank 0 never waits for rank 1, so it has something to send whenever a link fails.
 */
static void one_way(int variant)
{
    (void)variant;
    enum { BYTES = 4 * KIB, PAUSE_US = 2000 };
    unsigned char *buffer = allocate(BYTES);
    const double start = MPI_Wtime();
    for (int round = 0, stop = false; !stop && job.rank < 2; round++) {
        if (job.rank == 0) {
            signal_raise("flowing", 0);
            stop = signal_take("stop", 0) || MPI_Wtime() - start >= (double)job.seconds;
            fill(buffer, BYTES, round);
            MPI_Send(buffer, BYTES, MPI_BYTE, 1, stop, MPI_COMM_WORLD);
            usleep(PAUSE_US);
        } else {
            MPI_Status status;
            MPI_Recv(buffer, BYTES, MPI_BYTE, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
            verify(buffer, BYTES, round);
            stop = status.MPI_TAG;
        }
    }
    free(buffer);
}

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
/* For two ranks under mpirun --with-ft ulfm: rank 0 sends until it is told that rank 1 has failed.
 * Neither can finalize then, so the printed line is the verdict. */
static void until_peer_fails(int variant)
{
    (void)variant;
    enum { BYTES = 256 * KIB };
    void *buffer = allocate(BYTES);
    int status = MPI_SUCCESS, class, failed;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    while (status == MPI_SUCCESS && job.rank == 1)
        status = MPI_Recv(buffer, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (status == MPI_SUCCESS) {
        status = MPI_Ssend(buffer, BYTES, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
        signal_raise("flowing", 0);
    }
    MPI_Group group;
    MPI_Error_class(status, &class);
    EXPECT(class == MPIX_ERR_PROC_FAILED, "the error's class is %d", class);
    MPIX_Comm_get_failed(MPI_COMM_WORLD, &group);
    MPI_Group_size(group, &failed);
    printf("rank %d: MPIX_ERR_PROC_FAILED, and %d rank has failed\n", job.rank, failed);
    _exit(0);
}
#endif

/* One message of more than 2 GiB, between the first pair. */
static void huge(int variant)
{
    (void)variant;
    enum { MEBIBYTES = 2050 };
    if (job.rank != 0 && job.partner != 0)
        return;
    size_t bytes = (size_t)MEBIBYTES * MIB;
    void *buffer = allocate(bytes);
    MPI_Datatype mebibyte;
    MPI_Type_contiguous(MIB, MPI_BYTE, &mebibyte);
    MPI_Type_commit(&mebibyte);
    if (job.leads) {
        fill(buffer, bytes, 1);
        MPI_Send(buffer, MEBIBYTES, mebibyte, job.partner, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(buffer, MEBIBYTES, mebibyte, job.partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(buffer, bytes, 1);
    }
    MPI_Type_free(&mebibyte);
    free(buffer);
}

const struct check_case long_cases[] = {
    {"mixed", mixed, false, 0},
    {"mixed-rma", mixed, true, 0},
    {"one-way", one_way, 0, 0},
#ifdef OMPI_HAVE_MPI_EXT_FTMPI
    {"until-peer-fails", until_peer_fails, 0, 0},
#endif
    {"huge", huge, 0, 0},
    {0},
};
