/* The library inside gdb: describes, for thaw_gdb.py, the modules of a process that did not expect a debugger. */
#include "debug/describe.h"

#include <stdlib.h>

/* The script has the same layout. */
struct debugger {
    bool (*read)(uintptr_t address, void *to, size_t size);
    /* The file that is mapped at the address, or NULL. */
    const char *(*file_at)(uintptr_t address);
    /* Whether the script needs the module described. What is settled never changes again. */
    bool (*wants)(uintptr_t module, bool is_settled);
    /* `module` is 0 for the file that names the code of all modules that have no debug information and may change. */
    void (*add_file)(uintptr_t module, const void *bytes, size_t size);
};

struct snapshot {
    struct subject subject;
    const struct debugger *debugger;
    struct buffer modules; /* of uintptr_t, with repeats */
    struct symbol_file shared;
};

static void note_owner(void *user, const struct method *method) {
    struct snapshot *snapshot = user;
    buffer_append64(&snapshot->modules,
                    (uintptr_t)subject_heap_at(&snapshot->subject, PEEK(&snapshot->subject, &method->table)));
}

static int compare_addresses(const void *left, const void *right) {
    return (load64(left) > load64(right)) - (load64(left) < load64(right));
}

/* The pager has no list of loaded modules, but those that matter have code in a zone. */
static void find_modules(struct snapshot *snapshot) {
    enum { LINKED_LIMIT = 1 << 16 };
    const struct subject *subject = &snapshot->subject;
    subject_each_resident(subject, note_owner, snapshot);
    const struct table *module = subject_heap_at(subject, PEEK(subject, &subject->runtime.pager->linked));
    for (size_t i = 0; module && i < LINKED_LIMIT; i++) {
        buffer_append64(&snapshot->modules, (uintptr_t)module);
        module = subject_heap_at(subject, PEEK(subject, &module->next));
    }
    if (snapshot->modules.size)
        qsort(snapshot->modules.bytes, BUFFER_COUNT(&snapshot->modules, uintptr_t), sizeof(uintptr_t),
              compare_addresses);
}

static void deliver(const struct snapshot *snapshot, uintptr_t module, struct symbol_file *file) {
    struct buffer bytes = {0};
    if (file->symbols.size && symbol_file_write(file, &bytes))
        snapshot->debugger->add_file(module, bytes.bytes, bytes.size);
    buffer_free(&bytes);
    symbol_file_free(file);
}

/* gdb is slow with many files, and a host may have a hundred thousand modules, so they share one where they can. */
static void describe_module(struct snapshot *snapshot, const struct table *module) {
    const struct subject *subject = &snapshot->subject;
    struct table copy = PEEK(subject, module);
    if (copy.is_shown || !snapshot->debugger->wants((uintptr_t)module, copy.is_settled))
        return;
    struct symbol_file file = {0};
    const char *path = copy.header ? snapshot->debugger->file_at((uintptr_t)copy.header) : NULL;
    bool has_own_file = describe_source(&file, subject, module, path) || copy.header || copy.is_settled;
    describe_code(has_own_file ? &file : &snapshot->shared, subject, module);
    deliver(snapshot, (uintptr_t)module, &file);
}

/* `runtime` is the subject's struct debug_runtime. False if the subject has another version of the runtime. */
__attribute__((visibility("default"))) bool thaw_debug_snapshot(const struct debugger *debugger, uintptr_t runtime) {
    struct snapshot snapshot = {.subject.read = debugger->read, .debugger = debugger};
    snapshot.subject.runtime = PEEK(&snapshot.subject, (const struct debug_runtime *)runtime);
    if (snapshot.subject.runtime.version != DEBUG_RUNTIME_VERSION)
        return !snapshot.subject.runtime.version;
    find_modules(&snapshot);
    uintptr_t previous = 0;
    FOR_EACH (const uintptr_t, module, &snapshot.modules) {
        if (*module != previous)
            describe_module(&snapshot, (const struct table *)*module);
        previous = *module;
    }
    deliver(&snapshot, 0, &snapshot.shared);
    buffer_free(&snapshot.modules);
    return true;
}
