/* The library inside gdb: describes, for thaw_gdb.py, the modules of a process that did not expect a debugger. */
#include "debug/describe.h"
#include "debug/parcels.h"

/* The script has the same layout. */
struct debugger {
    bool (*read)(uintptr_t address, void *to, size_t size);
    /* The file that is mapped at the address, or NULL. */
    const char *(*file_at)(uintptr_t address);
    /* Whether the script needs the module described. The code of a settled module never moves again. */
    bool (*wants)(uintptr_t module, bool is_settled);
    /* `module` is 0 for the file that names the code of all modules that have no debug information and may change.
     * A module has one other file, and one for each parcel with lines. */
    void (*add_file)(uintptr_t module, bool is_parcel, const void *bytes, size_t size);
};

struct gdb_query {
    struct inferior inferior;
    const struct debugger *debugger;
    const struct table *module; /* that is being described */
    struct symbol_file shared;
};

static void deliver(const struct gdb_query *query, bool is_parcel, struct symbol_file *file) {
    struct buffer bytes = {0};
    if (file->symbols.size && symbol_file_write(file, &bytes))
        query->debugger->add_file((uintptr_t)query->module, is_parcel, bytes.bytes, bytes.size);
    buffer_free(&bytes);
    symbol_file_free(file);
}

static void deliver_parcel(void *query, struct symbol_file *file) {
    deliver(query, true, file);
}

/* gdb is slow with many files, and a host may have a hundred thousand modules, so they share one where they can. */
static void describe_module(struct gdb_query *query, const struct table *module) {
    const struct inferior *inferior = &query->inferior;
    struct table copy = PEEK(inferior, module);
    if (copy.is_shown || !query->debugger->wants((uintptr_t)module, copy.is_settled))
        return;
    struct symbol_file file = {0};
    const char *path = copy.header ? query->debugger->file_at((uintptr_t)copy.header) : NULL;
    bool has_own_file = describe_source(&file, inferior, module, path) || copy.header || copy.is_settled;
    describe_code(has_own_file ? &file : &query->shared, inferior, module);
    query->module = module;
    deliver(query, false, &file);
    describe_parcels(inferior, module, deliver_parcel, query);
}

/* `runtime` is the inferior's struct debug_runtime. False if the inferior has another version of the runtime. */
__attribute__((visibility("default"))) bool thaw_debug_snapshot(const struct debugger *debugger, uintptr_t runtime) {
    struct open_facts facts = {0};
    struct gdb_query query = {.inferior = {debugger->read, .facts = &facts}, .debugger = debugger};
    query.inferior.runtime = PEEK(&query.inferior, (const struct debug_runtime *)runtime);
    if (query.inferior.runtime.version != DEBUG_RUNTIME_VERSION)
        return !query.inferior.runtime.version;
    struct buffer modules = list_tables(&query.inferior);
    FOR_EACH (const struct table *, module, &modules)
        describe_module(&query, *module);
    query.module = NULL;
    deliver(&query, false, &query.shared);
    buffer_free(&modules);
    close_facts(query.inferior.facts);
    return true;
}
