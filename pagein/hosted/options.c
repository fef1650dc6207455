/* The THAW_ variables, and the same settings by name. */
#include "pagein/hosted/options.h"

#include "base/quantity.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/evict/policy.h"
#include "pagein/hosted/idle.h"
#include "pagein/hosted/open_library.h"
#include "pagein/hosted/report.h"
#include "pagein/sys/text.h"
#include "pagein/zone/writer.h"

#include <thaw/thaw.h>

enum option {
    OPTION_BUDGET,
    OPTION_IDLE,
    OPTION_STRESS,
    OPTION_STACKS,
    OPTION_STATS,
    OPTION_PROFILE,
    OPTION_DEBUG,
    OPTION_PERF,
    OPTION_COUNT
};

static const struct {
    char name[8], variable[14];
} option_names[OPTION_COUNT] = {{"budget", "THAW_BUDGET="}, {"idle", "THAW_IDLE="},   {"stress", "THAW_STRESS="},
                                {"stacks", "THAW_STACKS="}, {"stats", "THAW_STATS="}, {"profile", "THAW_PROFILE="},
                                {"debug", "THAW_DEBUG="},   {"perf", "THAW_PERF="}};

struct change {
    enum option option;
    uint64_t value;
    bool is_refused;
};

static int64_t apply_change(void *argument) {
    struct change *change = argument;
    /* Better now than at a page-in, which could only abort. */
    change->is_refused = change->option <= OPTION_STRESS && change->value && !is_evicting() && !writer_is_available();
    if (change->is_refused)
        return 0;
    bool was_evicting = is_evicting();
    if (change->option == OPTION_BUDGET)
        policy_set_budget(change->value);
    else if (change->option == OPTION_IDLE)
        pager.options.idle_nanoseconds = change->value;
    else if (change->option == OPTION_STRESS)
        pager.options.stress = change->value;
    else if (change->option == OPTION_STACKS)
        pager.options.stacks = (enum stacks_option)change->value;
    else if (change->option == OPTION_PROFILE)
        pager.options.profile = change->value;
    else if (change->option == OPTION_DEBUG)
        pager.options.debug = (enum debug_option)change->value;
    for (struct table *table = heap_at(pager.linked); table && !was_evicting; table = heap_at(table->next))
        linked_apply_options(table);
    return 0;
}

static bool change_option(enum option option, uint64_t value) {
    struct change change = {.option = option, .value = value};
    run_locked(apply_change, &change);
    return !change.is_refused;
}

static const char *parse_stacks(const char *text, uint64_t *out) {
    *out = text_equals(text, "threads") ? STACKS_THREADS : STACKS_MEMORY;
    return *out == STACKS_THREADS || text_equals(text, "memory") ? NULL : "it must be \"threads\" or \"memory\"";
}

static const char *parse_debug(const char *text, uint64_t *out) {
    bool is_on = false;
    const char *problem = parse_switch(text, &is_on);
    *out = is_on ? DEBUG_ALWAYS : DEBUG_NEVER;
    return problem;
}

/* An empty value is the default. */
static const char *set_option(enum option option, const char *text) {
    uint64_t value = option == OPTION_PROFILE && *text;
    const char *problem = option == OPTION_STATS     ? report_set_path(REPORT_STATS, text)
                          : option == OPTION_PROFILE ? report_set_path(REPORT_PROFILE, text)
                          : option == OPTION_PERF    ? debugger_set_perf_folder(text)
                          : !*text                   ? NULL
                          : option == OPTION_BUDGET  ? parse_size(text, &value)
                          : option == OPTION_IDLE    ? parse_duration(text, &value)
                          : option == OPTION_STRESS  ? parse_count(text, &value)
                          : option == OPTION_DEBUG   ? parse_debug(text, &value)
                                                     : parse_stacks(text, &value);
    if (problem)
        return problem;
    if (!change_option(option, smaller(value, INT64_MAX / 16)))
        return "nothing can be evicted, because " NO_WRITER_TEXT;
    if (pager.has_had_modules && (is_evicting() || option == OPTION_DEBUG))
        debugger_expect_zone();
    if (option == OPTION_IDLE && value && !idle_thread_start()) {
        change_option(option, 0);
        return "its thread cannot be started; raise the limit on threads or memory";
    }
    return NULL;
}

const char *pager_set_option(const char *name, const char *value) {
    for (enum option option = 0; option < OPTION_COUNT; option++)
        if (text_equals(name, option_names[option].name))
            return set_option(option, value);
    return "there is no such option; the options are budget, idle, stress, stacks, stats, profile, debug, perf, tier, "
           "cache, cache-size, lazy, threshold, wait and control";
}

int pager_set_budget(size_t bytes) {
    if (bytes)
        debugger_expect_zone();
    return change_option(OPTION_BUDGET, smaller(bytes, INT64_MAX / 16)) ? 0 : THAW_EUNSUPPORTED;
}

static bool may_be_on(const char *value) {
    bool is_on = true;
    return value && *value && (parse_switch(value, &is_on) || is_on);
}

void options_read_environment(char *const *environment) {
    bool wants_libthaw = false;
    for (; environment && *environment; environment++) {
        wants_libthaw |=
            may_be_on(text_after(*environment, "THAW_CONTROL=")) || may_be_on(text_after(*environment, "THAW_TIER="));
        for (enum option option = 0; option < OPTION_COUNT; option++) {
            const char *value = text_after(*environment, option_names[option].variable);
            const char *problem = value && *value ? set_option(option, value) : NULL;
            if (problem)
                say("ignoring ", *environment, ": ", problem);
        }
    }
    /* Its constructors start those two features, or report a bad value. Without it, the program runs as built. */
    if (wants_libthaw)
        open_sibling("libthaw.so.1");
}
