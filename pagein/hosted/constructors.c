/* Constructors and destructors: the runtime's own, and its part in each linked module's. Page-in needs none of them. */
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/hosted/address_names.h"
#include "pagein/hosted/options.h"
#include "pagein/hosted/recorder.h"
#include "pagein/hosted/report.h"
#include "pagein/proof/stacks.h"

#include <sys/auxv.h>

/* glibc hands constructors the environment, so a program that defines getenv() is not called before its time. */
__attribute__((constructor)) static void start_runtime(int argc, char **argv, char **environment) {
    (void)argc;
    (void)argv;
    int saved_errno = errno;
    stacks_note_first_thread();
    debugger_start();
    if (!getauxval(AT_SECURE))
        options_read_environment(environment);
    errno = saved_errno;
}

/* The library is never unloaded, so this runs at exit, after the destructors of all that use it. */
__attribute__((destructor)) static void end_runtime(void) {
    report_stats();
}

static linked_watcher *_Atomic watcher;

void pager_watch_linked(linked_watcher *watch) {
    watcher = watch;
}

static int64_t attach_step(void *header) {
    linked_apply_options(linked_attach(header));
    return 0;
}

void attach_module(struct linked_header *header) {
    if (header->token_limit /* it is packed */ || is_evicting())
        debugger_expect_zone();
    run_locked(attach_step, header);
    pager_announce_table(heap_at((heap_ref)header->runtime));
    address_names_reach_host();
    recorder_attach(heap_at((heap_ref)header->runtime));
    if (watcher)
        watcher(heap_at((heap_ref)header->runtime), header, true);
}

static int64_t detach_step(void *table) {
    linked_detach(table);
    return 0;
}

void detach_module(struct linked_header *header) {
    struct table *table = heap_at((heap_ref)header->runtime);
    if (!table)
        return;
    if (watcher)
        watcher(table, header, false);
    run_locked(detach_step, table);
    recorder_detach(table);
}
