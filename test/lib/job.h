/* SPDX-License-Identifier: BSD-3-Clause */
/* A whole job in one process: each rank is a transport on a host of the simulated fabric, with its
 * own service thread. The test's thread plays the program of every rank. */
#ifndef OURIB_TEST_JOB_H
#define OURIB_TEST_JOB_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "btl/report.h"
#include "ini/configure.h"
#include "sim.h"
#include "util/clock.h"

enum { MOST_RANKS = 130 };

/* Messages between two ranks are numbered, and their bytes follow from their numbers. */
struct stream {
    unsigned sent, received;
};

struct rank {
    struct ourib_transport transport;
    struct ourib_config config;
    struct ourib_ports ports;
    struct ourib_log log;
    unsigned number;
    bool running;
    bool computing; /* job_step makes no progress for it */
    struct stream streams[MOST_RANKS];
    struct ourib_peer *peers[MOST_RANKS];
    atomic_uint pending, failed_ops; /* operations; the second counts those that ended badly */
    atomic_uint failures;            /* of peers */
    char failure[2048];              /* why the last peer failed, or the rank did not start */
    void (*on_message)(struct rank *rank, unsigned from);
};

extern struct job {
    struct rank *ranks[MOST_RANKS];
    unsigned size;
    unsigned planned_size;   /* what each rank takes the job's size to be; 0 means 2 */
    uint32_t counts_to_wrap; /* less one: sequence numbers, credits and IDs start so near it */
    const struct ourib_accelerator *accelerator;
    struct hwloc_topology *(*topology)(void); /* as Open MPI lends one; or NULL */
    bool threaded;
    bool zeros;           /* messages hold nothing but zeros */
    char label[128];      /* printed with a failure, so that it can be repeated */
    atomic_uint mistakes; /* messages or bytes that were not what was due */
} job;

OURIB_PRINTF(1, 2) void job_begin(const char *fabric, ...);

/* Starts a rank on a host. `settings` is "NAME=VALUE ...", as btl_ourib_NAME. */
struct rank *job_add(const char *host, const char *settings);

/* The same, but the rank is not `running` if it could not start. */
struct rank *job_try_add(const char *host, const char *settings);

/* Begins a job with ranks 0 and 1 on node1 and node2. */
void job_begin_pair(const char *fabric, const char *settings);

/* Finalizes one rank; returns the seconds that it took. */
double job_finalize(struct rank *rank);

/* Finalizes the others, all at once. */
void job_finalize_all(void);

/* Does that, and checks that nothing was wrong or is left. */
void job_end(void);

/* One round of progress; it naps if nothing happened, and fails the test after `deadline`. */
void job_step(uint64_t deadline);
uint64_t job_deadline(void);

#define JOB_UNTIL(condition)                                                                       \
    for (const uint64_t deadline = job_deadline(); !(condition);)                                  \
    job_step(deadline)

/* Makes progress for so long. */
void job_run(double seconds);

/* Whether everything that was started has arrived or completed. */
bool job_settled(void);
void job_settle(void);

/* The lines that the ranks have logged, and how many of them hold `text`. */
const char *job_said(void);
unsigned job_count_said(const char *text);

void assert_holds(const char *text, const char *part);

struct ourib_peer *rank_peer(struct rank *rank, unsigned number);
struct ourib_channel *rank_channel(struct rank *rank, unsigned number);
uint64_t rank_count(struct rank *rank, enum ourib_counter counter);

/* OURIB_TEST_ONLY picks tests by a pattern, and OURIB_TEST_VERBOSE shows what the ranks log. */
#define JOB_RUN_TESTS(tests)                                                                       \
    (cmocka_set_test_filter(getenv("OURIB_TEST_ONLY")), cmocka_run_group_tests(tests, NULL, NULL))

/* The next of a seeded series, below `bound`. */
uint32_t random_below(uint64_t *state, uint32_t bound);

#endif
