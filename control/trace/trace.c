#include "control/trace/trace.h"

#include "base/clock.h"
#include "base/error.h"
#include "control/requests.h"
#include "control/trace/probes.h"
#include "loader/method/replace.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"

#include <string.h>
#include <sys/mman.h>

_Static_assert(ENTRY_PROBE_COUNT == CONTROL_TRACE_LIMIT, "a request can use every probe");

enum { NO_PROBE = ENTRY_PROBE_COUNT };

/* A host may have wrapped a probe, so a probe is reused only for the same version of the same method. */
static struct probe_use {
    void *method, *displaced;
} uses[ENTRY_PROBE_COUNT];
static uint32_t use_count;

struct traced {
    void *method;
    struct thaw_module *module; /* held; NULL if the method cannot be traced */
    uint32_t probe;             /* NO_PROBE while it has none */
};

struct moment {
    uint64_t ticks, nanoseconds;
};

static struct buffer traced_methods;
static struct moment began;
/* For each probe, the index of its method in this trace, plus one. */
static uint16_t indexes[ENTRY_PROBE_COUNT];

static struct moment moment_now(void) {
    uint64_t nanoseconds = nanoseconds_now();
    return (struct moment){__builtin_ia32_rdtsc(), nanoseconds};
}

static void *probe_address(uint32_t probe) {
    return (void *)(entry_probes + probe * ENTRY_PROBE_SIZE);
}

void *trace_target(const void *replacement, void **displaced) {
    size_t probe = ((uintptr_t)replacement - (uintptr_t)entry_probes) / ENTRY_PROBE_SIZE;
    if (probe >= use_count)
        return NULL;
    *displaced = uses[probe].displaced;
    return probe_targets[probe];
}

/* ---- One method ---- */

static int attach_probe(struct traced *traced) {
    thaw_method_info info = {.size = sizeof info};
    int status = thaw_describe(traced->method, &info);
    if (status)
        return status;
    uint32_t probe = 0;
    while (probe < use_count && (uses[probe].method != traced->method || uses[probe].displaced != info.replacement))
        probe++;
    if (probe == NO_PROBE)
        return fail(THAW_ELIMIT, "'%s' is one too many: a process can have %d methods traced in its life", info.name,
                    ENTRY_PROBE_COUNT);
    if ((status = replace_method(traced->method, probe_address(probe), &probe_targets[probe])))
        return status;
    uses[probe] = (struct probe_use){traced->method, info.replacement};
    use_count += probe == use_count;
    indexes[probe] = (uint16_t)(traced - BUFFER_ITEMS(&traced_methods, struct traced) + 1);
    traced->probe = probe;
    return 0;
}

/* A replacement that the host has made meanwhile stays. */
static int detach_probe(struct traced *traced) {
    if (traced->probe == NO_PROBE)
        return 0;
    thaw_method_info info = {.size = sizeof info};
    int status = thaw_describe(traced->method, &info);
    if (!status && info.replacement == probe_address(traced->probe) && info.state != THAW_SEALED) {
        status = replace_method(traced->method, probe_targets[traced->probe], NULL);
        if (!status && !uses[traced->probe].displaced)
            thaw_advise(probe_targets[traced->probe], THAW_EVICT); /* the copy that the probe called */
    }
    if (!status)
        traced->probe = NO_PROBE;
    return status;
}

static int begin_tracing(struct traced *traced) {
    int status = register_linked_owner(traced->method);
    if (status)
        return status;
    struct method_ref ref;
    loader_lock();
    if (find_method(traced->method, &ref) && ref.piece->module->state == MODULE_LIVE && piece_is_visible(ref.piece))
        module_hold(traced->module = ref.piece->module);
    loader_unlock();
    if (!traced->module)
        return fail(THAW_EINVAL, "a method has been unloaded");
    changes_lock();
    status = attach_probe(traced);
    changes_unlock();
    return status;
}

/* ---- All of them ---- */

int trace_suspend(void) {
    int status = 0;
    FOR_EACH (struct traced, traced, &traced_methods)
        if (!status)
            status = detach_probe(traced);
    return status;
}

void trace_resume(void) {
    FOR_EACH (struct traced, traced, &traced_methods)
        if (probing.session && traced->module && traced->probe == NO_PROBE)
            attach_probe(traced);
}

void trace_stop(void) {
    if (!traced_methods.size)
        return;
    __atomic_store_n(&probing.session, 0, __ATOMIC_RELAXED);
    changes_lock();
    if (!trace_suspend()) {
        loader_lock();
        FOR_EACH (struct traced, traced, &traced_methods)
            if (traced->module)
                module_release(traced->module);
        loader_unlock();
        buffer_free(&traced_methods);
    }
    changes_unlock();
    madvise(probing.record, sizeof *probing.record, MADV_DONTNEED);
}

static int prepare_record(void) {
    void *record = probing.record ? probing.record
                                  : mmap(NULL, sizeof *probing.record, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (record == MAP_FAILED)
        return fail_out_of_memory();
    madvise(record, sizeof *probing.record, MADV_NOHUGEPAGE);
    /* madvise() cannot clear memory that the program has locked. */
    if (madvise(record, sizeof *probing.record, MADV_DONTNEED))
        memset(record, 0, offsetof(struct trace_record, threads));
    probing.record = record;
    pager_set_detours(return_probes, return_addresses, RETURN_PROBE_COUNT);
    return 0;
}

int serve_trace(const struct control_request *request, struct buffer *reply) {
    static uint32_t session_count;
    trace_stop();
    int status = traced_methods.size ? fail_out_of_memory() : prepare_record();
    if (status)
        return status;
    changes_lock();
    for (struct reader items = request->items; reader_left(&items);)
        buffer_append(&traced_methods, &(struct traced){.method = (void *)read64(&items), .probe = NO_PROBE},
                      sizeof(struct traced));
    if (traced_methods.failed) {
        buffer_free(&traced_methods);
        status = fail_out_of_memory();
    }
    changes_unlock();
    memset(indexes, 0, use_count * sizeof *indexes);
    FOR_EACH (struct traced, traced, &traced_methods) {
        pager_attend();
        int failure = status ? 0 : begin_tracing(traced);
        if (failure == THAW_ENOMEM)
            status = failure;
        else if (failure)
            control_write_line(reply, true, "%s", last_failure());
    }
    probing.keeps_events = request->flag;
    began = moment_now();
    /* Release: pairs with the acquire in the probes. */
    __atomic_store_n(&probing.session, status || !traced_methods.size ? 0 : ++session_count, __ATOMIC_RELEASE);
    return status;
}

/* ---- The results ---- */

static uint64_t in_nanoseconds(uint64_t ticks, double tick) {
    return (uint64_t)((double)ticks * tick);
}

/* A method has had several probes if it was patched meanwhile. */
static void write_tallies(struct buffer *reply, double tick) {
    size_t count = BUFFER_COUNT(&traced_methods, struct traced);
    struct control_tally *sums = buffer_extend(reply, count * sizeof *sums);
    for (uint32_t probe = 0; sums && probe < use_count; probe++) {
        if (!indexes[probe])
            continue;
        struct control_tally *sum = &sums[indexes[probe] - 1], tally = probing.record->tallies[probe];
        uint64_t longest = in_nanoseconds(tally.longest, tick);
        *sum = (struct control_tally){sum->calls + tally.calls, sum->timed_calls + tally.timed_calls,
                                      sum->total + in_nanoseconds(tally.total, tick),
                                      sum->self + in_nanoseconds(tally.self, tick),
                                      longest > sum->longest ? longest : sum->longest};
    }
}

static void write_events(struct buffer *reply, double tick) {
    uint64_t count = probing.record->event_count, kept = count < TRACE_EVENT_LIMIT ? count : TRACE_EVENT_LIMIT;
    buffer_append64(reply, count - kept);
    for (size_t i = 0; i < kept; i++) {
        struct control_event event = probing.record->events[i];
        if (event.method >= use_count || !indexes[event.method] || event.start < began.ticks)
            continue;
        /* Rounding both ends keeps a callee inside its caller. */
        uint64_t start = in_nanoseconds(event.start - began.ticks, tick);
        uint64_t end = in_nanoseconds(event.start + event.duration - began.ticks, tick);
        buffer_append(reply, &(struct control_event){indexes[event.method] - 1u, event.thread, start, end - start},
                      sizeof event);
    }
}

int serve_stop_tracing(const struct control_request *request, struct buffer *reply) {
    (void)request;
    __atomic_store_n(&probing.session, 0, __ATOMIC_RELAXED);
    struct moment now = moment_now();
    double tick = (double)(now.nanoseconds - began.nanoseconds) / (double)(now.ticks - began.ticks);
    write_tallies(reply, tick);
    write_events(reply, tick);
    trace_stop();
    return 0;
}
