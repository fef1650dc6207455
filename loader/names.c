#include "loader/names.h"

#include "format/error.h"

#include <stdlib.h>
#include <string.h>

static uint64_t hash_in_module(struct hash_link *link) {
    const struct export *export = CONTAINER_OF(link, struct export, in_module);
    return hash_scoped_name(export->piece->module, export->name);
}

static uint64_t hash_in_global(struct hash_link *link) {
    return hash_scoped_name(NULL, CONTAINER_OF(link, struct export, in_global)->name);
}

/* One table for the scopes of all modules costs a small module less than a table of its own. */
static struct hash_table module_scopes = {.hash = hash_in_module}, global_scope = {.hash = hash_in_global};

int names_define(struct piece *piece, const struct export *exports, size_t count) {
    size_t size = sizeof *piece->exports + count * sizeof *exports;
    for (size_t i = 0; i < count; i++)
        size += strlen(exports[i].name) + 1;
    if (!(piece->exports = malloc(size)))
        return fail_out_of_memory();
    piece->exports->count = count;
    char *strings = (char *)(piece->exports->items + count);
    for (size_t i = 0; i < count; i++) {
        struct export *copy = &piece->exports->items[i];
        *copy = exports[i];
        copy->piece = piece;
        copy->name = strings;
        strings = stpcpy(strings, exports[i].name) + 1;
    }
    return 0;
}

static const struct export *find(const struct thaw_module *module, const char *name) {
    struct hash_link *link = hash_table_chain(module ? &module_scopes : &global_scope, hash_scoped_name(module, name));
    for (; link; link = link->next) {
        const struct export *export =
            module ? CONTAINER_OF(link, struct export, in_module) : CONTAINER_OF(link, struct export, in_global);
        if ((!module || export->piece->module == module) && !strcmp(export->name, name))
            return export;
    }
    return NULL;
}

const struct export *names_find(const struct thaw_module *module, const char *name) {
    const struct export *export = find(module, name);
    return export && piece_is_visible(export->piece) ? export : NULL;
}

static int publish(struct export *export) {
    const struct thaw_module *module = export->piece->module;
    bool is_global = module->is_global && !export->is_hidden;
    const struct export *first = find(module, export->name);
    if (!first) {
        hash_table_add(&module_scopes, &export->in_module);
        export->is_in_module = true;
        if (is_global && !(first = find(NULL, export->name))) {
            hash_table_add(&global_scope, &export->in_global);
            export->is_in_global = true;
        }
    }
    if (first && !first->is_weak && !export->is_weak)
        return fail(THAW_ESYMBOL, "%s: duplicate symbol '%s', which %s defines already; rename it or make it static",
                    module->name, export->name, first->piece->module->name);
    return 0;
}

int names_publish(struct piece *piece) {
    int status = 0;
    for (size_t i = 0; !status && piece->exports && i < piece->exports->count; i++)
        status = publish(&piece->exports->items[i]);
    if (status)
        names_withdraw(piece);
    return status;
}

static void leave_global_scope(struct export *export) {
    if (export->is_in_global)
        hash_table_remove(&global_scope, &export->in_global);
    export->is_in_global = false;
}

void names_withdraw(struct piece *piece) {
    for (size_t i = 0; piece->exports && i < piece->exports->count; i++) {
        struct export *export = &piece->exports->items[i];
        leave_global_scope(export);
        if (export->is_in_module)
            hash_table_remove(&module_scopes, &export->in_module);
        export->is_in_module = false;
    }
}

void names_leave_global_scope(struct thaw_module *module) {
    for (struct piece *piece = module->pieces; module->is_global && piece; piece = piece->older)
        for (size_t i = 0; piece->exports && i < piece->exports->count; i++)
            leave_global_scope(&piece->exports->items[i]);
    module->is_global = false;
}
