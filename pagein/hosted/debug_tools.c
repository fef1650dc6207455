/* Starts the ledger and brings in libthaw-debug.so when they are wanted, and tells them of new modules. */
#include "pagein/call/debugger.h"
#include "pagein/hosted/open_library.h"
#include "pagein/state.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/resource.h>

/* Thaw's script for gdb finds it by this name. */
struct debug_runtime debug_runtime PAGER_API(debug_runtime);

void debugger_start(void) {
    debug_runtime = (struct debug_runtime){DEBUG_RUNTIME_VERSION, &pager,          &heap,     &spaces,
                                           &jit_descriptor,       notify_debugger, run_locked};
}

/* Threads may race here: all of them store the same value. */
static bool load_tools(void) {
    void *library = debug_tools ? NULL : open_sibling("libthaw-debug.so.1");
    const struct debug_tools *(*connect)(const struct debug_runtime *) =
        library ? dlsym(library, "thaw_debug_connect") : NULL;
    if (connect)
        __atomic_store_n(&debug_tools, connect(&debug_runtime), __ATOMIC_RELEASE);
    return debug_tools;
}

static int64_t start_ledger(void *unused) {
    (void)unused;
    if (!keeps_ledger)
        ledger_hooks->start(&debug_runtime);
    keeps_ledger = true;
    return 0;
}

static atomic_bool expects_zone;

void pager_expect_core(void) {
    if (expects_zone && ledger_hooks && pager.options.debug != DEBUG_NEVER && !debugger_is_attached())
        run_locked_from_any_task(start_ledger, NULL);
}

void debugger_expect_zone(void) {
    struct rlimit core = {0};
    expects_zone = true;
    if (pager.options.debug == DEBUG_BY_LIMIT)
        kernel(getrlimit, RLIMIT_CORE, &core);
    if (core.rlim_cur || pager.options.debug == DEBUG_ALWAYS)
        pager_expect_core();
}

const char *debugger_set_perf_folder(const char *folder) {
    if (*folder && !load_tools())
        return "libthaw-debug.so.1 is not beside libthaw-rt; install it";
    return debug_tools ? debug_tools->set_perf_folder(folder) : NULL;
}

bool pager_is_debugged(void) {
    return debugger_holds_bodies();
}

bool pager_wants_dwarf(void) {
    return pager.options.debug == DEBUG_ALWAYS || debugger_is_attached();
}

/* A block of pinned code was reserved before it had contents or names. */
static int64_t announce(void *argument) {
    struct table *table = argument;
    for (const struct method *method = heap_at(table->methods); method; method = heap_at(method->next))
        if (!method->stub)
            debugger_note_body(method, true);
    debugger_settle(table);
    return 0;
}

void pager_announce_table(struct table *table) {
    table->is_shown = debugger_is_attached() && load_tools();
    if (debug_tools || keeps_ledger || debugger_is_attached())
        run_locked(announce, table);
    if (table->is_shown)
        debug_tools->show_table(table);
}
