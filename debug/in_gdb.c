/* The library inside gdb: describes, for thaw_gdb.py, the modules of a process that did not expect a debugger. */
#include "debug/describe.h"

#include <stdlib.h>

/* The script has the same layout. */
struct debugger {
    bool (*read)(uintptr_t address, void *to, size_t size);
    /* The file that is mapped at the address, or NULL. */
    const char *(*file_at)(uintptr_t address);
    /* Whether the script needs the module described. The code of a settled module never moves again. */
    bool (*wants)(uintptr_t module, bool is_settled);
    /* `module` is 0 for the file that names the code of all modules that have no debug information and may change. */
    void (*add_file)(uintptr_t module, const void *bytes, size_t size);
};

struct gdb_query {
    struct inferior inferior;
    const struct debugger *debugger;
    struct buffer modules; /* of uintptr_t, with repeats */
    struct symbol_file shared;
};

static void note_owner(void *user, const struct method *method) {
    struct gdb_query *query = user;
    buffer_append64(&query->modules,
                    (uintptr_t)inferior_heap_at(&query->inferior, PEEK(&query->inferior, &method->table)));
}

static int compare_addresses(const void *left, const void *right) {
    return (load64(left) > load64(right)) - (load64(left) < load64(right));
}

/* The pager has no list of loaded modules, but those that matter have code in a zone. */
static void find_modules(struct gdb_query *query) {
    enum { LINKED_LIMIT = 1 << 16 };
    const struct inferior *inferior = &query->inferior;
    inferior_each_resident(inferior, note_owner, query);
    const struct table *module = inferior_heap_at(inferior, PEEK(inferior, &inferior->runtime.pager->linked));
    for (size_t i = 0; module && i < LINKED_LIMIT; i++) {
        buffer_append64(&query->modules, (uintptr_t)module);
        module = inferior_heap_at(inferior, PEEK(inferior, &module->next));
    }
    if (query->modules.size)
        qsort(query->modules.bytes, BUFFER_COUNT(&query->modules, uintptr_t), sizeof(uintptr_t), compare_addresses);
}

static void deliver(const struct gdb_query *query, uintptr_t module, struct symbol_file *file) {
    struct buffer bytes = {0};
    if (file->symbols.size && symbol_file_write(file, &bytes))
        query->debugger->add_file(module, bytes.bytes, bytes.size);
    buffer_free(&bytes);
    symbol_file_free(file);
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
    deliver(query, (uintptr_t)module, &file);
}

/* `runtime` is the inferior's struct debug_runtime. False if the inferior has another version of the runtime. */
__attribute__((visibility("default"))) bool thaw_debug_snapshot(const struct debugger *debugger, uintptr_t runtime) {
    struct open_facts facts = {0};
    struct gdb_query query = {.inferior = {debugger->read, .facts = &facts}, .debugger = debugger};
    query.inferior.runtime = PEEK(&query.inferior, (const struct debug_runtime *)runtime);
    if (query.inferior.runtime.version != DEBUG_RUNTIME_VERSION)
        return !query.inferior.runtime.version;
    find_modules(&query);
    uintptr_t previous = 0;
    FOR_EACH (const uintptr_t, module, &query.modules) {
        if (*module != previous)
            describe_module(&query, (const struct table *)*module);
        previous = *module;
    }
    deliver(&query, 0, &query.shared);
    buffer_free(&query.modules);
    close_facts(query.inferior.facts);
    return true;
}
