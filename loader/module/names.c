#include "loader/module/names.h"

#include "base/error.h"
#include "loader/module/lifetime.h"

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

static struct export *find(const struct thaw_module *module, const char *name) {
    struct hash_link *link = hash_table_chain(module ? &module_scopes : &global_scope, hash_scoped_name(module, name));
    for (; link; link = link->next) {
        struct export *export =
            module ? CONTAINER_OF(link, struct export, in_module) : CONTAINER_OF(link, struct export, in_global);
        if ((!module || export->piece->module == module) && !strcmp(export->name, name))
            return export;
    }
    return NULL;
}

static const struct export *follow(const struct export *export) {
    return export && export->is_forwarded ? (const struct export *)export->address : export;
}

const struct export *names_find(const struct thaw_module *module, const char *name) {
    const struct export *export = find(module, name);
    return export && piece_is_visible(export->piece) ? follow(export) : NULL;
}

const struct export *names_first_definition(const char *name) {
    return follow(find(NULL, name));
}

bool names_missed_definition(const struct piece *piece) {
    for (size_t i = 0; i < piece->exports->count; i++)
        if (piece->exports->items[i].is_shareable && find(NULL, piece->exports->items[i].name))
            return true;
    return false;
}

static int check_duplicate(const struct export *export, const struct export *first) {
    if (first->is_weak || export->is_weak)
        return 0;
    return fail(THAW_ESYMBOL, "%s: duplicate symbol '%s', which %s defines already; rename it or make it static",
                export->piece->module->name, export->name, first->piece->module->name);
}

static int join_global_scope(struct export *export) {
    struct export *first = find(NULL, export->name);
    int status = first ? check_duplicate(export, first) : 0;
    if (status || (first && (status = module_use(export->piece->module, first->piece->module))))
        return status;
    if (!first)
        hash_table_add(&global_scope, &(first = export)->in_global);
    first->definer_count++;
    export->is_definer = true;
    return 0;
}

static int publish(struct export *export) {
    const struct thaw_module *module = export->piece->module;
    const struct export *first = find(module, export->name);
    if (first)
        return check_duplicate(export, first);
    hash_table_add(&module_scopes, &export->in_module);
    export->is_in_module = true;
    return module->is_global && !export->is_hidden ? join_global_scope(export) : 0;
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
    struct export *first = export->is_definer ? find(NULL, export->name) : NULL;
    if (first && !--first->definer_count)
        hash_table_remove(&global_scope, &first->in_global);
    export->is_definer = false;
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
