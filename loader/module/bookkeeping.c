/*
 * Adds up what the loader keeps in malloc()'s memory, for the counter private_bytes. It walks the modules when asked,
 * so that a load pays nothing. malloc_usable_size() would not do: a program that brings its own allocator may lack it.
 */
#include "loader/link/dwarf.h"
#include "loader/method/history.h"
#include "loader/module/catalog.h"
#include "loader/module/linked_module.h"
#include "loader/module/names.h"
#include "pagein/hosted/private_memory.h"

#include <string.h>

/* What opening libthaw dirties: its variables and relocations, those of its libraries, and ld.so's records of them. */
enum { LIBRARY_BYTES = 64 << 10 };

/* As glibc rounds a block, with its header. */
static size_t block(size_t size) {
    return size ? align_up(size + sizeof(size_t), 16) : 0;
}

static size_t catalog_bytes(const struct catalog *catalog) {
    size_t size = sizeof *catalog, table_size = catalog->pinned_count * sizeof(struct code_span);
    for (size_t i = 0; i < (size_t)catalog->method_count + catalog->pinned_count; i++) {
        size += sizeof *catalog->methods + strlen(catalog->methods[i].name) + 1;
        table_size += catalog->methods[i].inliner_count * sizeof(uint32_t);
    }
    if (catalog->tables)
        table_size += block(sizeof *catalog->tables) + catalog->tables->stack_maps.size;
    return block(size) + table_size;
}

static size_t exports_bytes(const struct exports *exports) {
    size_t size = sizeof *exports, buckets = 0;
    for (const struct export *export = exports->items; export < exports->items + exports->count; export ++) {
        size += sizeof *export + strlen(export->name) + 1;
        buckets += export->is_in_module + export->is_definer;
    }
    return block(size) + buckets * sizeof(struct hash_link *);
}

static size_t piece_bytes(const struct piece *piece) {
    const struct piece_extras *extras = piece->extras;
    size_t bytes = block(sizeof *piece) + (piece->catalog ? catalog_bytes(piece->catalog) : 0) +
                   (piece->exports ? exports_bytes(piece->exports) : 0);
    for (const struct history *history = piece->histories; history; history = history->next)
        bytes += block(sizeof *history);
    if (extras)
        bytes += block(sizeof *extras) + block(extras->loaded_units.size) + block(extras->literals.size);
    for (size_t i = 0; extras && extras->dwarf && i < DWARF_SECTION_COUNT; i++)
        bytes += extras->dwarf->sizes[i];
    return bytes;
}

static size_t measure(void) {
    size_t bytes = LIBRARY_BYTES;
    loader_lock();
    for (const struct thaw_module *module = oldest_module(); module; module = module->newer) {
        bytes += block(sizeof *module + strlen(module->name) + 1) + (module->linked ? module->linked->mapped.size : 0);
        for (const struct piece *piece = module->pieces; piece; piece = piece->older)
            bytes += piece_bytes(piece);
    }
    loader_unlock();
    return bytes;
}

__attribute__((constructor)) static void offer_measure(void) {
    pager_watch_bookkeeping(measure);
}
