/* Applies the pager's settings, which format/settings.h lists, from the environment and from thaw_configure(). */
#include "pagein/hosted/options.h"

#include "base/quantity.h"
#include "format/settings.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/evict/policy.h"
#include "pagein/hosted/idle.h"
#include "pagein/hosted/open_library.h"
#include "pagein/hosted/recorder.h"
#include "pagein/hosted/report.h"
#include "pagein/sys/text.h"
#include "pagein/zone/writer.h"

#include <thaw/thaw.h>

enum setting { PAGER_SETTINGS(SETTING_ENUMERATOR) };

/* The names are arrays, because each pointer would need a relocation and a writable page. */
#define ROOM_FOR_NAME(id, name, value, summary) char room_for_##id[sizeof(name)];
#define NAMES(id, name, value, summary) {name, "THAW_" #id "="},
enum { NAME_SIZE = sizeof(union {PAGER_SETTINGS(ROOM_FOR_NAME)}) };
static const struct {
    char name[NAME_SIZE], variable[NAME_SIZE + sizeof "THAW_"];
} names[] = {PAGER_SETTINGS(NAMES)};

struct change {
    enum setting setting;
    bool is_refused;
    uint64_t value;
};

static int64_t apply_change(void *argument) {
    struct change *change = argument;
    bool evicts =
        change->setting == SETTING_BUDGET || change->setting == SETTING_IDLE || change->setting == SETTING_STRESS;
    /* Refuse now if code cannot be written back, because a page-in could only abort. */
    change->is_refused = evicts && change->value && !is_evicting() && !writer_is_available();
    if (change->is_refused)
        return 0;
    bool was_evicting = is_evicting();
    if (change->setting == SETTING_BUDGET)
        policy_set_budget(change->value);
    else if (change->setting == SETTING_IDLE)
        pager.options.idle_nanoseconds = change->value;
    else if (change->setting == SETTING_STRESS)
        pager.options.stress = change->value;
    else if (change->setting == SETTING_STACKS)
        pager.options.stacks = (enum stacks_option)change->value;
    else if (change->setting == SETTING_DEBUG)
        pager.options.debug = (enum debug_option)change->value;
    for (struct table *table = heap_at(pager.linked); table && !was_evicting; table = heap_at(table->next))
        linked_apply_options(table);
    return 0;
}

static bool change_setting(enum setting setting, uint64_t value) {
    struct change change = {.setting = setting, .value = smaller(value, INT64_MAX / 16)};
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

/* Returns NULL, or what is wrong. An empty text means the default, which is 0. Paths take effect here, and numbers in
 * apply_change(), under the pager's lock. */
static const char *read_value(enum setting setting, const char *text, uint64_t *out) {
    switch (setting) {
    case SETTING_BUDGET:
        return *text ? parse_size(text, out) : NULL;
    case SETTING_IDLE:
        return *text ? parse_duration(text, out) : NULL;
    case SETTING_STRESS:
        return *text ? parse_count(text, out) : NULL;
    case SETTING_STATS:
        return report_set_path(REPORT_STATS, text);
    case SETTING_PROFILE:
        *out = *text != 0;
        return report_set_path(REPORT_PROFILE, text);
    case SETTING_STACKS:
        return *text ? parse_stacks(text, out) : NULL;
    case SETTING_DEBUG:
        return *text ? parse_debug(text, out) : NULL;
    case SETTING_PERF:
        return debugger_set_perf_folder(text);
    }
    __builtin_unreachable();
}

static const char *set_from_text(enum setting setting, const char *text) {
    uint64_t value = 0;
    const char *problem = read_value(setting, text, &value);
    if (problem)
        return problem;
    if (setting == SETTING_PROFILE)
        recorder_follow_setting(value);
    if (!change_setting(setting, value))
        return "nothing can be evicted, because " NO_WRITER_TEXT;
    if (pager.has_had_modules && (is_evicting() || setting == SETTING_DEBUG))
        debugger_expect_zone();
    if (setting == SETTING_IDLE && value && !idle_thread_start()) {
        change_setting(setting, 0);
        return "its thread cannot be started; raise the limit on threads or memory";
    }
    return NULL;
}

#define LISTED(id, name, value, summary) name ", "

const char *pager_set_option(const char *name, const char *value) {
    for (enum setting setting = 0; setting < COUNT_OF(names); setting++)
        if (text_equals(name, names[setting].name))
            return set_from_text(setting, value);
    return "there is no such option; the options are " PAGER_SETTINGS(LISTED)
        JIT_SETTINGS(LISTED) "and " CONTROL_SETTING(SETTING_NAME);
}

int pager_set_budget(size_t bytes) {
    if (bytes)
        debugger_expect_zone();
    return change_setting(SETTING_BUDGET, bytes) ? 0 : THAW_EUNSUPPORTED;
}

/* A bad value counts as on, so that libthaw reports it. */
static bool may_be_on(const char *entry, const char *prefix) {
    const char *value = text_after(entry, prefix);
    bool is_on = value && *value;
    if (is_on)
        parse_switch(value, &is_on);
    return is_on;
}

void options_read_environment(char *const *environment) {
    bool wants_libthaw = false;
    for (; environment && *environment; environment++) {
        wants_libthaw |= may_be_on(*environment, "THAW_CONTROL=") || may_be_on(*environment, "THAW_TIER=");
        for (enum setting setting = 0; setting < COUNT_OF(names); setting++) {
            const char *value = text_after(*environment, names[setting].variable);
            const char *problem = value && *value ? set_from_text(setting, value) : NULL;
            if (problem)
                say("ignoring ", *environment, ": ", problem);
        }
    }
    /* libthaw's constructors start those two features. If it is missing, the program runs without them. */
    if (wants_libthaw)
        open_sibling("libthaw.so.1");
}
