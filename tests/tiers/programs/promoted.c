/* Runs until its hot method is optimised, and then does to it what its argument names. Prints "ok". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(1)))

enum { ROUNDS = 100 };

static long calls;
static _Thread_local long thread_calls;

long step(long x) {
    calls++;
    thread_calls++;
    return x + 1;
}

/* Only a profile can tell where this leads. */
long (*volatile next)(long) = step;

const char *label(void) {
    return "a literal";
}

__attribute__((noinline)) long hot(void) {
    long x = 0;
    for (int i = 0; i < ROUNDS; i++)
        x = next(x);
    return x;
}

static long long_step(long x) {
    return x + 2;
}

static long (*original_step)(long);

static long double_step(long x) {
    return original_step(original_step(x));
}

static thaw_method_info describe(void *method) {
    thaw_method_info info = {.size = sizeof info};
    CHECK(!thaw_describe(method, &info));
    return info;
}

static void run_until_optimised(void) {
    const char *(*volatile get_label)(void) = label;
    const char *first = get_label();
    for (long runs = 1; describe(hot).tier != THAW_TIER_OPTIMISED || describe(label).tier != THAW_TIER_OPTIMISED;) {
        for (int i = 0; i < 2000; i++, runs++)
            CHECK(hot() == ROUNDS && calls == runs * ROUNDS && thread_calls == calls && get_label() == first);
        usleep(1000); /* on a busy machine, the helper needs the core */
    }
    CHECK(get_label() == first && next == step);
}

static void check_record(void) {
    thaw_method_info info = describe(hot);
    CHECK(info.opt_level == THAW_O3 && info.compile_microseconds && info.calls && info.back_edges && !info.replacement);
    CHECK(thaw_statistic("optimised_methods") && thaw_statistic("jit_nanoseconds"));
}

static void check_eviction(void) {
    uint64_t evictions = describe(hot).evictions;
    CHECK(hot() == ROUNDS && !thaw_trim());
    CHECK(describe(hot).state == THAW_EVICTED && describe(hot).evictions > evictions);
    CHECK(hot() == ROUNDS && describe(hot).tier == THAW_TIER_OPTIMISED);
}

static void check_replacement(void *with, void **previous) {
    CHECK(!thaw_replace(step, with, previous));
    CHECK(thaw_statistic("undone_methods") && hot() == 2L * ROUNDS);
    while (describe(hot).tier != THAW_TIER_OPTIMISED)
        for (int i = 0; i < 2000; i++)
            CHECK(hot() == 2L * ROUNDS);
    CHECK(hot() == 2L * ROUNDS && !thaw_replace(step, NULL, NULL) && hot() == ROUNDS);
}

int main(int argc, char **argv) {
    const char *what = argv[argc - 1];
    if (!strcmp(what, "pinned"))
        CHECK(!thaw_advise(hot, THAW_PIN));
    run_until_optimised();
    check_record();
    if (!strcmp(what, "evicted"))
        check_eviction();
    else if (!strcmp(what, "replaced"))
        check_replacement(long_step, NULL);
    else if (!strcmp(what, "wrapped"))
        check_replacement(double_step, (void **)&original_step);
    else if (!strcmp(what, "pinned"))
        CHECK(hot() == ROUNDS && !thaw_trim() && describe(hot).state == THAW_PINNED);
    puts("ok");
    return 0;
}
