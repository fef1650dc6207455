/* Which bodies go under a budget, and where the rest end up. */
#include "pagein/call/method.h"
#include "pagein/evict/policy.h"
#include "tests/pagein/synthetic.h"

#include <sys/resource.h>
#include <unistd.h>

enum { BODY = 1020, BLOCK = 1024, BUDGET = 64 * BLOCK };

static struct table *module;

static int tear_down(void **state) {
    (void)state;
    pager_destroy_table(module);
    return pager_set_budget(0);
}

static void test_hot_methods_outlast_a_stream_of_cold_ones(void **state) {
    (void)state;
    enum { HOT = 16, METHODS = 1000 };
    pager_set_budget(BUDGET);
    module = make_module(METHODS, BODY, 0);
    for (uint32_t cold = HOT; cold < METHODS; cold++) {
        /* They start once the zone is full, so they lie at its top, where ties are broken against them. */
        for (uint32_t hot = 0; cold > 200 && hot < HOT; hot++)
            assert_int_equal(call_method(module, hot), hot);
        assert_int_equal(call_method(module, cold), cold);
    }
    for (uint32_t hot = 0; hot < HOT; hot++)
        assert_int_equal(info_at(module, hot).evictions, 0);
    struct pager_stats stats = current_stats();
    assert_in_range(stats.peak_resident_bytes, BUDGET / 2, BUDGET);
    assert_int_equal(stats.freed_bytes, stats.evictions * BLOCK);
    assert_int_equal(stats.resident_bytes + stats.freed_bytes, METHODS * BLOCK);
    assert_int_equal(stats.back_offs, 0);
    /* Once per tick, not once per call. */
    assert_true(stats.touches <= 2 * HOT * (stats.freed_bytes / (BUDGET / 16)));
    /* And a proof serves several ticks. */
    assert_true(stats.collections < stats.freed_bytes / (BUDGET / 4));
}

static void test_a_working_set_over_the_budget_stops_thrashing(void **state) {
    (void)state;
    enum { WORKING_SET = 2 * BUDGET / BLOCK, METHODS = 2000 };
    pager_set_budget(BUDGET);
    module = make_module(METHODS, BODY, 0);
    uint64_t page_ins = 0;
    for (int lap = 0; lap < 5000 && page_ins != current_stats().page_ins; lap++) {
        page_ins = current_stats().page_ins;
        for (uint32_t i = 0; i < WORKING_SET; i++)
            call_method(module, i);
    }
    assert_int_equal(current_stats().page_ins, page_ins);
    assert_true(current_stats().back_offs > 0);
    assert_true(current_stats().excess_bytes >= BUDGET);

    /* When the program moves on, the budget holds again. */
    for (uint32_t i = WORKING_SET; i < METHODS; i++)
        call_method(module, i);
    assert_int_equal(current_stats().excess_bytes, 0);
    assert_true(current_stats().resident_bytes <= BUDGET);
}

/* Reports rounds that are all paging, at a stated cost, and then asks for room for twice the budget. */
static uint64_t excess_after(int rounds) {
    struct method returning = {.evictions = 1, .block_size = BUDGET};
    struct goal goal;
    while (rounds--) {
        policy_note_eviction(&returning);
        policy_note_page_in(&returning, 20 * (int64_t)MILLISECOND);
    }
    policy_before_page_in(&returning, 2 * (size_t)BUDGET, &goal);
    return current_stats().excess_bytes;
}

static void test_the_first_step_back_gets_time_to_work(void **state) {
    (void)state;
    pager_set_budget(BUDGET);
    module = make_module(1, BODY, 0);
    assert_int_equal(excess_after(9), 0);
    assert_int_equal(excess_after(1), BUDGET / 5);
    assert_int_equal(excess_after(5), BUDGET / 5);
    assert_int_equal(excess_after(1), BUDGET + BLOCK);
}

/* A sleep counts only if the thread really gives up its CPU. */
static void sleep_once(void) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    do {
        usleep(100);
        getrusage(RUSAGE_SELF, &after);
    } while (after.ru_nvcsw == before.ru_nvcsw);
}

/* Reports small bodies that come back at a stated cost, one in each wake-up, and then asks for much room. */
static uint64_t excess_after_wake_ups(int count, int64_t cost) {
    struct method returning = {.evictions = 1, .block_size = BLOCK};
    struct goal goal;
    pager_set_budget(BUDGET);
    while (count--) {
        sleep_once();
        policy_note_eviction(&returning);
        policy_note_page_in(&returning, cost);
    }
    policy_before_page_in(&returning, 2 * (size_t)BUDGET, &goal);
    return current_stats().excess_bytes;
}

static void test_a_server_whose_requests_wait_for_paging_gets_a_quarter_more(void **state) {
    (void)state;
    module = make_module(1, BODY, 0);
    assert_int_equal(excess_after_wake_ups(3, 20 * (int64_t)MILLISECOND), 0);
    assert_int_equal(excess_after_wake_ups(10, 20 * (int64_t)MILLISECOND), BUDGET / 4);
    assert_int_equal(excess_after_wake_ups(50, 0), 0);
}

static void test_a_method_larger_than_the_budget_runs(void **state) {
    (void)state;
    pager_set_budget(BUDGET);
    module = make_module(3, 3 * BUDGET, 0);
    for (uint32_t i = 0; i < 9; i++)
        assert_int_equal(call_method(module, i % 3), i % 3);
    assert_true(info_at(module, 0).evictions > 0);
}

static void test_survivors_close_ranks(void **state) {
    (void)state;
    enum { METHODS = 400, STRIDE = 8 };
    module = make_module(METHODS, BODY, 0);
    for (uint32_t i = 0; i < METHODS; i++)
        if (i % STRIDE)
            pager_evict(pager_method_in(module, i));
    uint64_t evictions = current_stats().evictions;
    collect_now(COLLECT_DUE);
    assert_int_equal(current_stats().evictions, evictions); /* none of them ran */
    assert_true(current_stats().moves > 0);
    assert_true(zone_top(spaces) - pager_space_zone(spaces) <= METHODS / STRIDE * BLOCK + BLOCK);
    uint64_t page_ins = current_stats().page_ins;
    for (uint32_t i = 0; i < METHODS; i += STRIDE)
        assert_int_equal(call_method(module, i), i);
    assert_int_equal(current_stats().page_ins, page_ins);
}

static unsigned stress_retries_after(enum keep_reason obstacle) {
    struct goal goal = {0};
    unsigned retries = 0;
    pager.options.stress = 1;
    pager.stats.last_kept = obstacle;
    while (retries < 2 * STRESS_RETRIES && policy_before_touch(&goal))
        retries++;
    pager.stats.last_kept = KEEP_NOTHING;
    policy_note_collection(goal);
    pager.options.stress = 0;
    return retries;
}

static void test_stress_retries_a_failed_proof_only_so_often(void **state) {
    (void)state;
    module = make_module(1, BODY, 0);
    assert_int_equal(stress_retries_after(KEEP_thread_foreign), STRESS_RETRIES);
    assert_int_equal(stress_retries_after(KEEP_in_use), 0);
}

/* Busy threads touch far more methods than that while a forked child scans. */
static void test_stress_goes_on_until_a_slow_proof_ends(void **state) {
    (void)state;
    module = make_module(1, BODY, 0);
    assert_int_equal(stress_retries_after(KEEP_proof_under_way), 2 * STRESS_RETRIES);
    assert_int_equal(stress_retries_after(KEEP_second_proof), 2 * STRESS_RETRIES);
}

int main(void) {
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {TEST(test_hot_methods_outlast_a_stream_of_cold_ones),
                                       TEST(test_a_working_set_over_the_budget_stops_thrashing),
                                       TEST(test_the_first_step_back_gets_time_to_work),
                                       TEST(test_a_server_whose_requests_wait_for_paging_gets_a_quarter_more),
                                       TEST(test_a_method_larger_than_the_budget_runs),
                                       TEST(test_survivors_close_ranks),
                                       TEST(test_stress_retries_a_failed_proof_only_so_often),
                                       TEST(test_stress_goes_on_until_a_slow_proof_ends)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
