/* The requests that look at the pager, and the one that asks it to give memory back. */
#include "base/error.h"
#include "control/requests.h"
#include "control/trace/trace.h"
#include "loader/module/failed_compiles.h"
#include "loader/module/module.h"
#include "loader/upcalls.h"
#include "pagein/hosted/private_memory.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>

/* A thread that was running is often found blocked a moment later. */
enum { TRIM_ATTEMPTS = 8, TRIM_PAUSE_MILLISECONDS = 25 };

/* A long listing pauses this often to answer a collection, which could otherwise evict nothing meanwhile. */
enum { METHODS_BETWEEN_ATTENDING = 32 };

/* Servers write a title over their arguments, into which glibc's name for the program points. */
static const char *first_name;
static char first_name_copy[NAME_MAX + 1];

__attribute__((constructor(UPCALLS_PRIORITY))) static void copy_program_name(void) {
    first_name = program_invocation_short_name;
    memcpy(first_name_copy, first_name, strnlen(first_name, NAME_MAX));
}

/* `thaw run` points the name at its program's. */
static const char *program_name(void) {
    return program_invocation_short_name == first_name ? first_name_copy : program_invocation_short_name;
}

static enum keep_reason write_status(struct buffer *reply) {
    static const char *const reasons[] = {"",
#define X(name, text) text,
                                          KEEP_REASONS(X)
#undef X
    };
    struct pager_stats stats;
    pager_read_stats(&stats);
    stats.private_bytes = reply ? pager_private_bytes() : 0;
    struct control_status status = {.program = program_name(),
                                    .kept_because = reasons[stats.last_kept],
                                    .kept_by_thread = (uint64_t)stats.last_kept_thread,
                                    .patch_count = patch_count()};
#define X(name) status.counters[status.counter_count++] = (struct control_counter){#name, stats.name};
    PAGER_COUNTERS(X)
#undef X
    _Static_assert(sizeof stats / sizeof(uint64_t) <= CONTROL_COUNTER_LIMIT, "the counters must fit");
    if (reply)
        control_write_status(reply, &status);
    return stats.last_kept;
}

/* Refines the API's state "resident", which does not tell file pages from the zone, nor cold bodies from hot ones. */
static const char *resident_state(void *version) {
    struct method_info info = {.state = METHOD_RESIDENT};
    loader_lock();
    for (struct method *method; version && (method = pager_method_of(version)); version = info.replacement)
        pager_describe_method(method, &info);
    loader_unlock();
    return info.state == METHOD_MAPPED ? "mapped" : info.state == METHOD_ARMED ? "cold" : "resident";
}

static bool stands_in(const thaw_method_info *info) {
    thaw_method_info original = {.size = sizeof original};
    return info->replaces && !thaw_describe(info->replaces, &original) && original.module == info->module;
}

static int write_method(void *reply, const thaw_method_info *info) {
    static const char *const states[] = {[THAW_EVICTED] = "evicted",
                                         [THAW_PINNED] = "pinned",
                                         [THAW_SEALED] = "sealed",
                                         [THAW_DECLARED] = "declared",
                                         [THAW_NATIVE] = "native"};
    static unsigned count;
    if (++count % METHODS_BETWEEN_ATTENDING == 0)
        pager_attend();
    if (stands_in(info))
        return 0;
    thaw_method_info version = *info;
    void *displaced = info->replacement, *traced = trace_target(info->replacement, &displaced);
    if (traced)
        thaw_describe(traced, &version);
    const char *state = version.state == THAW_RESIDENT ? resident_state(version.method) : states[version.state];
    control_write_method(reply,
                         &(struct control_method){(uintptr_t)info->method, info->name, basename(info->module_name),
                                                  state, version.opt_level, version.tier, displaced != NULL,
                                                  traced != NULL, version.code_size, info->page_ins, info->evictions});
    return 0;
}

int serve_status(const struct control_request *request, struct buffer *reply) {
    write_status(reply);
    return request->flag ? thaw_each_method(NULL, write_method, reply) : 0;
}

int serve_compile_failure(const struct control_request *request, struct buffer *reply) {
    (void)request;
    explain_failed_compile(reply);
    return 0;
}

int serve_trim(const struct control_request *request, struct buffer *reply) {
    (void)request;
    write_status(reply);
    thaw_trim();
    for (int attempt = 1; attempt < TRIM_ATTEMPTS && write_status(NULL); attempt++) {
        poll(NULL, 0, TRIM_PAUSE_MILLISECONDS);
        thaw_trim();
    }
    write_status(reply);
    return 0;
}
