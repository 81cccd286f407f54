/* SPDX-License-Identifier: BSD-3-Clause */
/* The registration cache, against a model of pages that are mapped, protected and pinned. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "mem/rcache.h"
#include "mem/reuse.h"

enum {
    PAGES = 96,
    FIRST_PAGE = 1000,
    COPY_LIMIT = 8, /* pages */
    WRITE = OURIB_ACCESS_LOCAL_WRITE,
    READ = OURIB_ACCESS_REMOTE_READ,
    PUT = OURIB_ACCESS_REMOTE_WRITE | WRITE,
};

struct record {
    struct ourib_region region;
    uint64_t pinned_at;
};

static struct {
    struct ourib_rcache *cache;
    uint64_t pinned, limit, pins; /* the first two in pages */
    uint64_t paged;               /* regions */
    _Atomic uint64_t clock, unmapped_at[PAGES];
    unsigned asked[PAGES];
    bool read_only[PAGES];
    bool check_rights;
} model;

static size_t page;
static const struct ourib_log quiet;

static const char *address_of(size_t number)
{
    return (const char *)((FIRST_PAGE + number) * page);
}

static size_t number_of(uintptr_t address)
{
    return address / page - FIRST_PAGE;
}

static size_t pages_in(const struct ourib_region *region)
{
    return (region->end - region->start) / page;
}

static enum ourib_status pin(void *context, struct ourib_region *region)
{
    (void)context;
    assert_int_equal(((struct record *)region)->pinned_at, 0);
    for (size_t i = number_of(region->start); i < OURIB_MIN(number_of(region->end), PAGES); i++) {
        if (model.read_only[i] && (region->access & WRITE))
            return OURIB_ERR_INVALID;
        if (model.check_rights)
            assert_int_equal(region->access & ~model.asked[i], 0);
    }
    if (region->on_demand)
        model.paged++;
    else if (model.pinned + pages_in(region) > model.limit)
        return OURIB_ERR_NO_MEMORY;
    else
        model.pinned += pages_in(region);
    model.pins++;
    ((struct record *)region)->pinned_at = ++model.clock;
    return OURIB_OK;
}

static void unpin(void *context, struct ourib_region *region)
{
    (void)context;
    if (region->on_demand) {
        model.paged--;
        return;
    }
    assert_true(model.pinned >= pages_in(region));
    model.pinned -= pages_in(region);
}

static void start_paging(uint64_t budget_pages, uint64_t limit_pages, enum ourib_paging paging)
{
    model = (__typeof__(model)){.limit = limit_pages};
    model.cache =
        ourib_rcache_create(&(struct ourib_rcache_params){.region_size = sizeof(struct record),
                                                          .budget = budget_pages * page,
                                                          .copy_limit = COPY_LIMIT * page,
                                                          .thread_safe = true,
                                                          .paging = paging,
                                                          .pin = pin,
                                                          .unpin = unpin,
                                                          .log = &quiet});
    assert_non_null(model.cache);
}

static void start(uint64_t budget_pages, uint64_t limit_pages)
{
    start_paging(budget_pages, limit_pages, OURIB_PAGING_NEVER);
}

static int finish(void **state)
{
    (void)state;
    ourib_rcache_destroy(model.cache);
    model.cache = NULL;
    return model.pinned != 0 || model.paged != 0;
}

static struct ourib_region *hold(size_t first, size_t count, unsigned access)
{
    return ourib_rcache_acquire(model.cache, address_of(first) + 1, count * page - 2, access);
}

/* Returns whether it was a hit. */
static bool use(size_t first, size_t count, unsigned access)
{
    const uint64_t pins = model.pins;
    struct ourib_region *region = hold(first, count, access);
    assert_non_null(region);
    ourib_rcache_release(model.cache, region);
    return model.pins == pins;
}

/* The hook runs first, as in Open MPI. */
static void unmap(size_t first, size_t count)
{
    const uint64_t now = ++model.clock;
    ourib_rcache_invalidate(model.cache, address_of(first), count * page);
    for (size_t i = first; i < OURIB_MIN(first + count, PAGES); i++)
        model.unmapped_at[i] = now;
}

static void any_part_of_a_region_hits(void **state)
{
    (void)state;
    start(100, 100);
    assert_false(use(4, 8, PUT));
    assert_true(use(4, 8, PUT) && use(11, 1, PUT) && use(4, 1, WRITE) && use(6, 2, 0));
    assert_false(use(12, 1, PUT));
    assert_int_equal(ourib_rcache_counters(model.cache).hits, 4);
    assert_int_equal(ourib_rcache_counters(model.cache).misses, 2);
}

/* Returns whether the cache would rather have it copied. */
static bool is_declined(size_t first, size_t count, unsigned access)
{
    bool declined = false;
    struct ourib_region *region = ourib_rcache_acquire_optional(model.cache, address_of(first),
                                                                count * page, access, &declined);
    assert_int_equal(declined, region == NULL);
    if (region)
        ourib_rcache_release(model.cache, region);
    return declined;
}

/* Each is sent and received. Returns how many of those uses were declined. */
static unsigned use_fresh_buffers(unsigned buffers, size_t count)
{
    unsigned declined = 0;
    while (buffers--) {
        declined += is_declined(0, count, READ);
        declined += is_declined(0, count, PUT);
        unmap(0, count);
    }
    return declined;
}

static void small_buffers_that_are_used_once_are_declined(void **state)
{
    (void)state;
    start(100, 100);
    assert_int_equal(use_fresh_buffers(50, COPY_LIMIT), 0);
    assert_false(is_declined(20, 2, READ) || is_declined(20, 2, READ));
    assert_int_equal(use_fresh_buffers(OURIB_REUSE_PATIENCE, 2), 0);
    assert_int_equal(use_fresh_buffers(5 * OURIB_REUSE_PERIOD, 2), 10 * (OURIB_REUSE_PERIOD - 1));
    /* Not a large one, one that is registered already, or one that cannot be copied. */
    assert_int_equal(use_fresh_buffers(3, COPY_LIMIT), 0);
    assert_false(is_declined(20, 2, READ));
    assert_false(use(30, 2, READ));
    assert_int_equal(ourib_rcache_counters(model.cache).refusals, 0);
}

static void buffers_that_come_back_are_registered_again(void **state)
{
    (void)state;
    start(100, 100);
    for (size_t buffers = 1; buffers <= 40; buffers++) {
        assert_true(use_fresh_buffers(2 * OURIB_REUSE_PATIENCE, 2) > 0);
        unsigned declined = 0;
        for (size_t use = 0; use < OURIB_REUSE_PERIOD + 3 * buffers; use++)
            declined += is_declined(2 + 2 * (use % buffers), 1, READ);
        assert_true(declined < OURIB_REUSE_PERIOD + buffers);
        for (size_t i = 0; i < buffers; i++)
            assert_true(use(2 + 2 * i, 1, READ));
        unmap(0, PAGES);
    }
}

static void overlaps_merge(void **state)
{
    (void)state;
    start(100, 100);
    use(0, 4, READ);
    use(6, 4, READ);
    use(3, 4, READ);
    assert_int_equal(model.pinned, 10);
    assert_true(use(0, 10, READ));
}

static void pieces_of_an_array_pin_in_linear_time(void **state)
{
    (void)state;
    start(10000, 10000);
    for (size_t piece = 0; piece < 100; piece++) {
        struct ourib_region *region = hold(4 * piece, 5, READ);
        assert_in_range(pages_in(region), 5, 20);
        ourib_rcache_release(model.cache, region);
    }
}

static void neighbours_with_other_rights_both_stay(void **state)
{
    (void)state;
    start(100, 100);
    use(0, 5, READ);
    use(4, 5, PUT);
    assert_true(use(0, 5, READ) && use(4, 5, PUT));
    assert_false(use(0, 1, PUT));
}

static void one_buffer_sent_and_received_is_pinned_once(void **state)
{
    (void)state;
    start(100, 100);
    use(0, 5, READ);
    use(0, 5, PUT);
    assert_int_equal(model.pinned, 5);
    assert_true(use(0, 5, READ) && use(0, 5, PUT));
}

static void read_only_pages_can_be_sent(void **state)
{
    (void)state;
    start(100, 100);
    use(0, 2, WRITE);
    model.read_only[1] = true;
    assert_false(use(0, 2, READ));
    assert_null(hold(1, 2, PUT));
    assert_true(use(0, 2, READ));
    assert_int_equal(ourib_rcache_counters(model.cache).refusals, 1);
}

static void a_refused_merge_falls_back_to_the_exact_range(void **state)
{
    (void)state;
    start(100, 6);
    use(0, 5, READ);
    assert_int_equal(pages_in(hold(4, 5, READ)), 5);
}

static void the_least_recently_used_goes_first(void **state)
{
    (void)state;
    start(6, 100);
    use(0, 2, READ);
    use(10, 2, READ);
    use(20, 2, READ);
    use(0, 2, READ);
    use(30, 2, READ);
    assert_int_equal(model.pinned, 6);
    assert_true(use(0, 2, READ) && use(20, 2, READ) && use(30, 2, READ));
    assert_int_equal(ourib_rcache_evict(model.cache, 1), 2 * page);
    assert_true(use(20, 2, READ));
    assert_false(use(0, 2, READ));
}

static void a_refusal_evicts_but_spares_what_is_held(void **state)
{
    (void)state;
    start(100, 10);
    assert_non_null(hold(0, 4, READ));
    use(10, 3, READ);
    use(20, 3, READ);
    assert_false(use(30, 6, READ));
    assert_null(hold(40, 7, READ));
    assert_int_equal(model.pinned, 4);
}

static void unmapping_part_of_a_held_region(void **state)
{
    (void)state;
    start(100, 100);
    struct ourib_region *held = hold(0, 8, READ);
    use(8, 1, READ);
    unmap(7, 1);
    assert_true(ourib_rcache_has_stale(model.cache));
    ourib_rcache_collect(model.cache);
    assert_false(ourib_rcache_has_stale(model.cache));
    assert_int_equal(model.pinned, 9);
    assert_false(use(0, 1, READ));
    assert_true(use(8, 1, READ));
    ourib_rcache_release(model.cache, held);
    assert_int_equal(model.pinned, 2);
}

static void unrelated_unmapping_leaves_the_cache_alone(void **state)
{
    (void)state;
    start(100, 100);
    use(0, 1, READ);
    use(20, 1, READ);
    use(50, 1, READ);
    for (unsigned i = 0; i < 100000; i++)
        unmap(1 + i % 49, 1);
    assert_true(use(0, 1, READ) && use(50, 1, READ));
    assert_int_equal(ourib_rcache_counters(model.cache).invalidations, 1);
}

/* The set of stale pages has words of 64 pages and areas of 1 GiB. */
static void unmapping_is_exact_across_boundaries(void **state)
{
    const size_t edge = ((size_t)1 << 30) / page - FIRST_PAGE, first = edge - 130, count = 260;
    unsigned seed = 1;

    (void)state;
    start(1000, 1000);
    for (size_t i = 0; i < count; i++)
        use(first + i, 1, READ);
    for (unsigned round = 0; round < 300; round++) {
        const size_t from = (size_t)rand_r(&seed) % count, length = (size_t)rand_r(&seed) % 140;
        const size_t single = (size_t)rand_r(&seed) % count;
        unmap(first + from, length);
        unmap(first + single, 1);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(use(first + i, 1, READ), i - from >= length && i != single);
    }
}

static void what_cannot_be_pinned_is_paged_and_kept(void **state)
{
    (void)state;
    start_paging(8, 8, OURIB_PAGING_AUTO);
    use(0, 20, READ);
    use(0, 20, PUT);
    use(30, 8, READ);
    assert_int_equal(model.pinned, 8);
    assert_true(use(0, 20, READ) && use(0, 20, PUT) && use(30, 8, READ));
    assert_int_equal(model.paged, 1);
    assert_int_equal(ourib_rcache_counters(model.cache).refusals, 0);
    assert_int_equal(ourib_rcache_evict(model.cache, 1), 8 * page);
    assert_int_equal(model.paged, 1);
    unmap(19, 1);
    ourib_rcache_collect(model.cache);
    assert_int_equal(model.paged, 0);
}

static void paging_always_pins_nothing(void **state)
{
    (void)state;
    start_paging(8, 8, OURIB_PAGING_ALWAYS);
    use(0, 1, READ);
    assert_true(use(0, 1, READ));
    assert_int_equal(model.pinned, 0);
    assert_int_equal(ourib_rcache_evict(model.cache, UINT64_MAX), page);
    assert_int_equal(model.paged, 0);
}

static void a_budget_of_zero_keeps_nothing(void **state)
{
    (void)state;
    start(0, 100);
    assert_false(use(0, 1, READ));
    assert_int_equal(model.pinned, 0);
}

static void ranges_that_wrap_are_refused(void **state)
{
    (void)state;
    start(100, 100);
    assert_null(ourib_rcache_acquire(model.cache, address_of(0), SIZE_MAX, READ));
    assert_null(ourib_rcache_acquire(model.cache, (void *)(UINTPTR_MAX - 9), 4, READ));
    use(0, 1, READ);
    ourib_rcache_invalidate(model.cache, address_of(0), SIZE_MAX);
    assert_false(use(0, 1, READ));
}

static void hits_among_ten_thousand(void **state)
{
    (void)state;
    start(10000, 10000);
    for (size_t i = 0; i < 10000; i++)
        use(i * 7919 % 10000 * 2, 1, READ);
    for (size_t i = 0; i < 10000; i++)
        assert_true(use(2 * i, 1, READ));
}

static void check_fresh(const struct ourib_region *region, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        assert_true(((const struct record *)region)->pinned_at > model.unmapped_at[i]);
}

static void random_step(unsigned *seed, struct ourib_region **slot)
{
    static const unsigned rights[] = {0, READ, WRITE, PUT, PUT | READ};
    const size_t count = 1 + (size_t)rand_r(seed) % 12;
    const size_t first = (size_t)rand_r(seed) % (PAGES - count);
    const unsigned access = rights[(size_t)rand_r(seed) % OURIB_COUNT(rights)];

    if (rand_r(seed) % 8 == 0) {
        unmap(first, count);
        for (size_t i = first; i < first + count; i++)
            model.asked[i] = 0;
    } else if (*slot != NULL) {
        ourib_rcache_release(model.cache, *slot);
        *slot = NULL;
    } else {
        for (size_t i = first; i < first + count; i++)
            model.asked[i] |= access;
        *slot = hold(first, count, access);
        if (*slot == NULL) {
            assert_int_equal(ourib_rcache_evict(model.cache, UINT64_MAX), 0);
            assert_true(model.pinned + count > model.limit);
            return;
        }
        assert_true(number_of((*slot)->start) <= first && number_of((*slot)->end) >= first + count);
        assert_int_equal((*slot)->access & access, access);
        check_fresh(*slot, first, count);
    }
}

static void random_use_matches_the_model(void **state)
{
    for (unsigned run = 1; run <= 200; run++) {
        struct ourib_region *held[4] = {0};
        unsigned seed = run;
        const uint64_t budget = run % 5 * 40;
        start(budget, run % 3 == 0 ? 30 : 1000);
        model.check_rights = true;
        for (unsigned step = 0; step < 2000; step++) {
            random_step(&seed, &held[(size_t)rand_r(&seed) % OURIB_COUNT(held)]);
            uint64_t in_use = 0;
            for (size_t i = 0; i < OURIB_COUNT(held); i++)
                in_use += held[i] != NULL ? pages_in(held[i]) : 0;
            if (model.pinned > OURIB_MAX(budget, in_use))
                fail_msg("seed %u: over the budget at step %u", run, step);
        }
        assert_int_equal(finish(state), 0);
    }
}

static void *remap_and_use(void *argument)
{
    const size_t mine = 2 * (uintptr_t)argument;

    for (unsigned round = 0; round < 20000; round++) {
        unmap(mine, 1);
        struct ourib_region *region = hold(mine, 1, READ);
        check_fresh(region, mine, 1);
        ourib_rcache_release(model.cache, region);
    }
    return NULL;
}

static void no_thread_gets_a_stale_region(void **state)
{
    pthread_t threads[4];

    (void)state;
    start(100, 100);
    for (uintptr_t i = 0; i < OURIB_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, remap_and_use, (void *)i), 0);
    for (size_t i = 0; i < OURIB_COUNT(threads); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(ourib_rcache_counters(model.cache).hits, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(any_part_of_a_region_hits, finish),
        cmocka_unit_test_teardown(small_buffers_that_are_used_once_are_declined, finish),
        cmocka_unit_test_teardown(buffers_that_come_back_are_registered_again, finish),
        cmocka_unit_test_teardown(overlaps_merge, finish),
        cmocka_unit_test_teardown(pieces_of_an_array_pin_in_linear_time, finish),
        cmocka_unit_test_teardown(neighbours_with_other_rights_both_stay, finish),
        cmocka_unit_test_teardown(one_buffer_sent_and_received_is_pinned_once, finish),
        cmocka_unit_test_teardown(read_only_pages_can_be_sent, finish),
        cmocka_unit_test_teardown(a_refused_merge_falls_back_to_the_exact_range, finish),
        cmocka_unit_test_teardown(the_least_recently_used_goes_first, finish),
        cmocka_unit_test_teardown(a_refusal_evicts_but_spares_what_is_held, finish),
        cmocka_unit_test_teardown(unmapping_part_of_a_held_region, finish),
        cmocka_unit_test_teardown(unrelated_unmapping_leaves_the_cache_alone, finish),
        cmocka_unit_test_teardown(unmapping_is_exact_across_boundaries, finish),
        cmocka_unit_test_teardown(what_cannot_be_pinned_is_paged_and_kept, finish),
        cmocka_unit_test_teardown(paging_always_pins_nothing, finish),
        cmocka_unit_test_teardown(a_budget_of_zero_keeps_nothing, finish),
        cmocka_unit_test_teardown(ranges_that_wrap_are_refused, finish),
        cmocka_unit_test_teardown(hits_among_ten_thousand, finish),
        cmocka_unit_test_teardown(random_use_matches_the_model, finish),
        cmocka_unit_test_teardown(no_thread_gets_a_stale_region, finish),
    };
    page = (size_t)sysconf(_SC_PAGESIZE);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
