#include "loader/module/linked_module.h"

#include "base/error.h"
#include "base/name_map.h"
#include "format/facts.h"
#include "format/linked.h"
#include "loader/input/library.h"
#include "loader/module/catalog.h"
#include "loader/module/names.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Grows under the lock, and is read without it. */
static _Atomic(struct linked_mapping *) registered;

static struct piece *linked_piece(const struct table *table) {
    const struct linked_mapping *linked = registered;
    while (linked && linked->piece->pager != table)
        linked = linked->next;
    return linked ? linked->piece : NULL;
}

struct piece *piece_of(const struct method_info *info) {
    return info->user ? info->user : linked_piece(info->table);
}

struct mapped_body {
    uintptr_t start, end;
    struct method *method;
};

static int compare_bodies(const void *left, const void *right) {
    const struct mapped_body *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static int index_mapped_bodies(struct linked_mapping *linked) {
    struct table *table = linked->piece->pager;
    struct buffer *mapped = &linked->mapped;
    for (uint32_t i = 0, size; i < linked->piece->catalog->method_count; i++) {
        uintptr_t start = pager_mapped_body(table, i, &size);
        if (!start)
            continue;
        struct mapped_body body = {start, start + size, pager_method_in(table, i)};
        buffer_append(mapped, &body, sizeof body);
        if (!body.method || mapped->failed)
            return fail_out_of_memory();
    }
    if (mapped->size)
        qsort(mapped->bytes, BUFFER_COUNT(mapped, struct mapped_body), sizeof(struct mapped_body), compare_bodies);
    return 0;
}

struct method *mapped_method_at(uintptr_t pc, uintptr_t *code_start) {
    const struct mapped_body wanted = {pc, pc + 1, NULL}, *found = NULL;
    for (const struct linked_mapping *linked = registered; linked && !found; linked = linked->next)
        if (linked->mapped.size)
            found = bsearch(&wanted, linked->mapped.bytes, BUFFER_COUNT(&linked->mapped, struct mapped_body),
                            sizeof wanted, compare_bodies);
    if (found)
        *code_start = found->start;
    return found ? found->method : NULL;
}

/* Returns the address that the module's own code uses: a host may have interposed the name, or copied the variable. */
void *linked_symbol(const struct linked_mapping *linked, const char *name) {
    void *own = library_own_symbol(linked->handle, name), *first = own ? quiet_dlsym(RTLD_DEFAULT, name) : NULL;
    return first ? first : own;
}

static int describe_exports(struct piece *piece, const struct catalog_source *sources) {
    struct buffer exports = {0};
    struct name_map seen = {0};
    int status = 0;
    for (uint32_t i = 0; !status && i < piece->catalog->method_count; i++) {
        const char *name = sources[i].name;
        struct method_ref ref;
        if (sources[i].method->flags & UNIT_LOCAL || name_map_add(&seen, name, strlen(name), i) != i)
            continue;
        if (!(status = method_in_piece(piece, i, &ref)))
            buffer_append(&exports, &(struct export){.name = name, .address = (uintptr_t)ref.address},
                          sizeof(struct export));
    }
    if (!status && (exports.failed || seen.failed))
        status = fail_out_of_memory();
    if (!status)
        status = names_define(piece, BUFFER_ITEMS(&exports, struct export), BUFFER_COUNT(&exports, struct export));
    name_map_free(&seen);
    buffer_free(&exports);
    return status;
}

/* Lists the methods for the catalog. A pinned one has no address here, but replacement must know what it inlined. */
static int find_sources(const char *file, const struct table_info *info, const struct facts_contents *facts,
                        const struct unit_list *units, struct buffer *sources) {
    for (uint32_t i = 0; i < info->method_count; i++) {
        struct catalog_source source = {0};
        if (i >= facts->method_count || !(source.method = unit_list_find(units, facts->methods[i].key, &source.unit)))
            return fail(THAW_EFORMAT, "%s: its list of methods is damaged; link it again", file);
        source.name = method_origin(source.unit, source.method).name;
        buffer_append(sources, &source, sizeof source);
    }
    for (size_t i = 0; i < units->count; i++) {
        const struct unit *unit = &units->units[i];
        for (const struct unit_method *method = unit->methods; method < unit->methods + unit->method_count; method++)
            if (method->pin)
                buffer_append(sources, &(struct catalog_source){method->name, unit, method, .pin = method->pin},
                              sizeof(struct catalog_source));
    }
    return sources->failed ? fail_out_of_memory() : 0;
}

static int describe(struct piece *piece, const char *file, const struct table_info *info) {
    struct buffer storage = {0}, found = {0};
    struct unit_list units = {0};
    struct facts_contents facts;
    int status = facts_read(file, linked_facts(info->header), info->header->facts.size, &storage, &facts, &units);
    if (!status)
        status = find_sources(file, info, &facts, &units, &found);
    const struct catalog_source *sources = BUFFER_ITEMS(&found, struct catalog_source);
    uint32_t count = (uint32_t)BUFFER_COUNT(&found, struct catalog_source);
    if (!status)
        status = catalog_create(sources, info->method_count, count - info->method_count, &piece->catalog);
    if (!status)
        status = catalog_add_inlining(piece->catalog, sources, &units, 1);
    if (!status)
        status = describe_exports(piece, sources);
    buffer_free(&found);
    unit_list_free(&units);
    buffer_free(&storage);
    return status;
}

/* Under the lock. False if another thread came first, or memory ran out. */
static bool publish(struct linked_mapping *linked, const char *file, int *status) {
    struct piece *piece = linked->piece;
    if (linked_piece(piece->pager))
        return false;
    if (!(piece->module = module_create(file))) {
        *status = fail_out_of_memory();
        return false;
    }
    piece->module->linked = linked;
    /* This cannot fail, since the piece has no ranges and no duplicate name. */
    piece_attach(piece);
    linked->next = registered;
    registered = linked;
    return true;
}

static int register_linked(struct table *table) {
    if (linked_piece(table))
        return 0;
    struct dl_find_object owner;
    struct table_info info = table_info_of(table);
    const char *path = _dl_find_object((void *)info.header, &owner) ? NULL : owner.dlfo_link_map->l_name;
    void *handle = path ? dlopen(path[0] ? path : NULL, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!handle)
        return fail(THAW_EUNSUPPORTED, "a linked module is being closed, or lies in another namespace than libthaw");
    const char *file = path[0] ? path : program_invocation_name;
    struct linked_mapping *linked = calloc(1, sizeof *linked);
    struct piece *piece = piece_create(NULL);
    int status = linked && piece ? 0 : fail_out_of_memory();
    if (!status) {
        *linked = (struct linked_mapping){.piece = piece, .space = info.space, .handle = handle};
        linked->is_program = !path[0];
        piece->pager = table;
        status = describe(piece, file, &info);
    }
    if (!status)
        status = index_mapped_bodies(linked);
    loader_lock();
    bool is_published = !status && publish(linked, file, &status);
    loader_unlock();
    if (is_published)
        return 0;
    if (piece)
        piece->pager = NULL;
    piece_free(piece);
    if (linked)
        buffer_free(&linked->mapped);
    free(linked);
    dlclose(handle);
    return status;
}

int register_linked_owner(const void *address) {
    if (!pager_next_linked_table(NULL))
        return 0;
    loader_lock();
    struct method *method = pager_method_of(address);
    struct method_info info = method_info_of(method);
    loader_unlock();
    return method && !info.user ? register_linked(info.table) : 0;
}

static int list_library(struct dl_phdr_info *library, size_t size, void *paths) {
    (void)size;
    buffer_append_string(paths, library->dlpi_name);
    return 0;
}

/* Every library is kept open meanwhile, so that no module goes while the list is walked. */
int register_all_linked(void) {
    if (!pager_next_linked_table(NULL))
        return 0;
    struct buffer paths = {0}, opened = {0};
    dl_iterate_phdr(list_library, &paths);
    for (struct reader list = reader_over(paths.bytes, paths.size); reader_left(&list);) {
        struct library *library = BUFFER_PUSH(&opened, struct library);
        const char *path = read_string(&list);
        if (library && !(library->handle = dlopen(path, RTLD_LAZY | RTLD_NOLOAD)))
            opened.size -= sizeof *library;
    }
    int status = paths.failed || opened.failed ? fail_out_of_memory() : 0;
    for (struct table *table = NULL; !status && (table = pager_next_linked_table(table));)
        status = register_linked(table);
    libraries_close(&opened);
    buffer_free(&paths);
    return status;
}
