/* SPDX-License-Identifier: BSD-3-Clause */
#include "job.h"

#include <stdlib.h>
#include <unistd.h>

#include "traffic.h"
#include "util/text.h"

struct job job;

static pthread_mutex_t said_mutex = PTHREAD_MUTEX_INITIALIZER;
static char said[1 << 16], said_copy[sizeof said];

static void sink(void *context, enum ourib_log_level level, const char *topic, const char *text)
{
    const struct rank *rank = context;
    (void)level, (void)topic;
    pthread_mutex_lock(&said_mutex);
    ourib_text_append(said, sizeof said, "[%u] %s\n", rank->number, text);
    pthread_mutex_unlock(&said_mutex);
    if (getenv("OURIB_TEST_VERBOSE"))
        fprintf(stderr, "%.4f [%u] %s\n", ourib_clock_seconds(ourib_clock_now()), rank->number,
                text);
}

const char *job_said(void)
{
    pthread_mutex_lock(&said_mutex);
    memcpy(said_copy, said, strlen(said) + 1);
    pthread_mutex_unlock(&said_mutex);
    return said_copy;
}

unsigned job_count_said(const char *text)
{
    unsigned count = 0;
    for (const char *place = job_said(); (place = strstr(place, text)); place++)
        count++;
    return count;
}

void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("%s\n\"%s\" is missing from:\n%s", job.label, part, text);
}

static void on_failure(struct ourib_peer *peer, enum ourib_status status, const char *cause,
                       void *context)
{
    struct rank *rank = context;
    (void)peer, (void)status;
    snprintf(rank->failure, sizeof rank->failure, "%s", cause);
    rank->failures++;
}

/* A rank beyond the job's end stands for one of a large job, and has the address of rank 1. */
static void *look_up(struct ourib_name name, size_t *size, void *context)
{
    const struct rank *rank = job.ranks[name.rank < job.size ? name.rank : 1];
    (void)context;
    if (!rank->running)
        return NULL;
    const void *record = ourib_transport_address(&rank->transport, size);
    void *copy = malloc(*size);
    return copy ? memcpy(copy, record, *size) : NULL;
}

void job_begin(const char *fabric, ...)
{
    char description[4096];
    va_list arguments;
    va_start(arguments, fabric);
    vsnprintf(description, sizeof description, fabric, arguments);
    va_end(arguments);
    /* A failed test leaves service threads on a fabric that the next would pull from under them. */
    if (job.size)
        _exit(EXIT_FAILURE);
    said[0] = '\0';
    setenv("OURIB_PREFIX", "/nonexistent", 1);
    assert_int_equal(sim_create("%s", description), 0);
}

static void apply_settings(struct rank *rank, const char *settings)
{
    char copy[512], *rest = copy;
    snprintf(copy, sizeof copy, "%s", settings);
    for (char *value; (value = strsep(&rest, " "));) {
        const char *name = strsep(&value, "=");
        if (value)
            assert_int_equal(ourib_config_set(&rank->config, name, value, &rank->log), OURIB_OK);
    }
    rank->log.level = getenv("OURIB_TEST_VERBOSE") ? OURIB_LOG_PROTOCOL : rank->config.verbose;
}

struct rank *job_try_add(const char *host, const char *settings)
{
    struct rank *rank = calloc(1, sizeof *rank);
    assert_non_null(rank);
    rank->number = job.size;
    job.ranks[job.size++] = rank;
    rank->log = (struct ourib_log){.sink = sink, .context = rank};
    sim_enter(host);
    ourib_config_init(&rank->config);
    apply_settings(rank, settings);
    if (ourib_ports_open(&rank->ports, &rank->config, &rank->log,
                         &(struct ourib_placement){.job_size = job.planned_size,
                                                   .topology = job.topology,
                                                   .requested = true}) != OURIB_OK) {
        snprintf(rank->failure, sizeof rank->failure, "%s", rank->ports.trouble);
        return rank;
    }
    const struct ourib_transport_params params = {
        .ports = &rank->ports,
        .config = &rank->config,
        .log = &rank->log,
        .accelerator = job.accelerator,
        .self = {.job = 1, .rank = rank->number},
        .job_size = job.planned_size,
        .counter_start = UINT32_MAX - job.counts_to_wrap,
        .threaded = job.threaded,
        .may_cache = true,
        .upcalls = {.deliver = traffic_deliver, .fail = on_failure, .context = rank},
        .look_up = look_up,
    };
    struct ourib_error error;
    rank->running = ourib_transport_create(&rank->transport, &params, &error) == OURIB_OK;
    if (!rank->running)
        snprintf(rank->failure, sizeof rank->failure, "%s", error.text);
    return rank;
}

struct rank *job_add(const char *host, const char *settings)
{
    struct rank *rank = job_try_add(host, settings);
    if (!rank->running)
        fail_msg("%s\nrank %u did not start: %s\n%s", job.label, rank->number, rank->failure,
                 job_said());
    return rank;
}

void job_begin_pair(const char *fabric, const char *settings)
{
    job_begin("%s", fabric);
    job_add("node1", settings);
    job_add("node2", settings);
}

static void *finalize(void *argument)
{
    struct rank *rank = argument;
    ourib_transport_leave(&rank->transport);
    ourib_transport_destroy(&rank->transport);
    return NULL;
}

double job_finalize(struct rank *rank)
{
    const uint64_t start = ourib_clock_now();
    finalize(rank);
    rank->running = false;
    return ourib_clock_seconds(ourib_clock_now() - start);
}

void job_finalize_all(void)
{
    pthread_t threads[MOST_RANKS];
    const unsigned size = job.size;
    for (unsigned i = 0; i < size; i++)
        if (job.ranks[i]->running)
            assert_int_equal(pthread_create(&threads[i], NULL, finalize, job.ranks[i]), 0);
    for (unsigned i = 0; i < size; i++)
        if (job.ranks[i]->running)
            pthread_join(threads[i], NULL);
    for (unsigned i = 0; i < size; i++) {
        job.ranks[i]->running = false;
        ourib_ports_close(&job.ranks[i]->ports, &job.ranks[i]->log);
    }
}

void job_end(void)
{
    unsigned pending = 0;
    job_finalize_all();
    for (unsigned i = 0; i < job.size; i++) {
        pending += job.ranks[i]->pending;
        ourib_config_cleanup(&job.ranks[i]->config);
        free(job.ranks[i]);
    }
    const unsigned left = sim_destroy();
    if (job.mistakes || pending || left)
        fail_msg("%s\n%u mistakes, %u operations never completed, %u objects left\n%s", job.label,
                 job.mistakes, pending, left, job_said());
    job = (struct job){0};
}

uint64_t job_deadline(void)
{
    return ourib_clock_now() + 60 * OURIB_SECOND;
}

static void show_job(void)
{
    for (unsigned i = 0; i < job.size; i++) {
        if (job.ranks[i]->failures)
            fprintf(stderr, "%s\n", job.ranks[i]->failure);
        if (job.ranks[i]->running)
            ourib_report_dump(&job.ranks[i]->transport, NULL, stderr);
    }
}

void job_step(uint64_t deadline)
{
    int events = 0;
    for (unsigned i = 0; i < job.size; i++)
        if (job.ranks[i]->running && !job.ranks[i]->computing)
            events += ourib_transport_progress(&job.ranks[i]->transport);
    if (job.mistakes || ourib_clock_now() > deadline) {
        show_job();
        fail_msg("%s\n%s\n%s", job.label, job.mistakes ? "wrong data" : "timed out", job_said());
    }
    if (!events)
        usleep(20);
}

void job_run(double seconds)
{
    const uint64_t end = ourib_clock_now() + (uint64_t)(seconds * (double)OURIB_SECOND);
    JOB_UNTIL(ourib_clock_now() >= end);
}

bool job_settled(void)
{
    for (unsigned i = 0; i < job.size; i++) {
        if (job.ranks[i]->pending)
            return false;
        for (unsigned j = 0; j < job.size; j++)
            if (job.ranks[i]->streams[j].sent != job.ranks[j]->streams[i].received)
                return false;
    }
    return true;
}

void job_settle(void)
{
    JOB_UNTIL(job_settled());
    for (unsigned i = 0; i < job.size; i++)
        if (job.ranks[i]->failures || job.ranks[i]->failed_ops)
            fail_msg("%s\nrank %u failed: %s\n%s", job.label, i, job.ranks[i]->failure, job_said());
}

struct ourib_peer *rank_peer(struct rank *rank, unsigned number)
{
    struct ourib_error error;
    if (!rank->peers[number] &&
        ourib_transport_add_peer(&rank->transport, (struct ourib_name){1, number},
                                 &rank->peers[number], &error) != OURIB_OK)
        fail_msg("%s\nrank %u cannot add rank %u: %s", job.label, rank->number, number, error.text);
    return rank->peers[number];
}

struct ourib_channel *rank_channel(struct rank *rank, unsigned number)
{
    return ourib_transport_channel(&rank->transport, rank_peer(rank, number));
}

uint64_t rank_count(struct rank *rank, enum ourib_counter counter)
{
    return ourib_report_totals(&rank->transport).counters[counter];
}

uint32_t random_below(uint64_t *state, uint32_t bound)
{
    uint64_t mixed = *state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)((mixed ^ mixed >> 31) % bound);
}
