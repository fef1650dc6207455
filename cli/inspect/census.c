#include "cli/inspect/census.h"

#include "base/error.h"
#include "base/file.h"
#include "base/name_map.h"

#include <stdlib.h>
#include <string.h>

/* ---- Where the bytes go ---- */

static enum census_part part_of(const char *name, uint32_t type, uint64_t flags) {
    static const struct {
        const char *prefix;
        enum census_part part;
    } by_name[] = {
        {BODY_SECTION, CENSUS_bodies},
        {MODULE_BODIES, CENSUS_bodies},
        {MODULE_STORE, CENSUS_store},
        {STUB_SECTION, CENSUS_stubs},
        {MODULE_STUBS, CENSUS_stubs},
        {ENTRY_SECTION, CENSUS_table},
        {MODULE_TABLE, CENSUS_table},
        {UNIT_SECTION, CENSUS_descriptions},
        {PLACES_SECTION, CENSUS_descriptions},
        {MODULE_FACTS, CENSUS_descriptions},
        {MODULE_UNWIND, CENSUS_unwind},
        {".eh_frame", CENSUS_unwind},
        {".gcc_except_table", CENSUS_unwind},
        {".rel", CENSUS_relocations},
        {".debug", CENSUS_debug},
        {".gnu.version", CENSUS_symbols},
    };
    for (size_t i = 0; i < COUNT_OF(by_name); i++)
        if (!strncmp(name, by_name[i].prefix, strlen(by_name[i].prefix)) && strcmp(name, ".relro_padding") != 0)
            return by_name[i].part;
    if (type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_STRTAB || type == SHT_HASH || type == SHT_GNU_HASH)
        return CENSUS_symbols;
    if (!(flags & SHF_ALLOC) || type == SHT_NOTE)
        return CENSUS_other;
    return flags & SHF_EXECINSTR ? CENSUS_other_code : flags & SHF_WRITE ? CENSUS_data : CENSUS_constants;
}

static void count_section(struct census *census, const char *name, uint32_t type, uint64_t flags, uint64_t size) {
    /* These two are address space, not memory. */
    if (type == SHT_NULL || !strcmp(name, MODULE_VACANT) || !strcmp(name, MODULE_RESERVE))
        return;
    struct census_share *share = &census->parts[part_of(name, type, flags)];
    share->file_size += type == SHT_NOBITS ? 0 : size;
    share->memory_size += flags & SHF_ALLOC ? size : 0;
}

static void count_remainder(struct census *census) {
    uint64_t counted = 0;
    for (size_t i = 0; i < CENSUS_PART_COUNT; i++)
        counted += census->parts[i].file_size;
    if (counted < census->file_size)
        census->parts[CENSUS_other].file_size += census->file_size - counted;
}

/* ---- Methods ---- */

static void add_method(struct census *census, const struct unit *unit, const struct unit_method *method,
                       const char *state, uint32_t stored_size) {
    struct method_name origin = method_origin(unit, method);
    struct census_method row = {
        origin.name, origin.source, state, method->pin, method->size, stored_size, method->flags & UNIT_LOCAL};
    buffer_append(&census->methods, &row, sizeof row);
}

/* Many units may hold a copy of one inline function, which is listed once. */
static void add_unit_methods(struct census *census, const struct unit_list *units, bool only_pinned) {
    struct name_map seen = {0};
    uint32_t serial = 0;
    for (size_t i = 0; i < units->count; i++) {
        for (uint32_t j = 0; j < units->units[i].method_count; j++, serial++) {
            const struct unit_method *method = &units->units[i].methods[j];
            if (only_pinned && !method->pin)
                continue;
            if (method->flags & UNIT_LOCAL || name_map_add(&seen, method->name, strlen(method->name), serial) == serial)
                add_method(census, &units->units[i], method, method->pin ? "pinned" : "movable", 0);
        }
    }
    census->methods.failed |= seen.failed;
    name_map_free(&seen);
}

static int largest_first(const void *left, const void *right) {
    const struct census_method *a = left, *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->source, b->source);
}

/* ---- The two kinds of file ---- */

static int count_object(const char *path, struct census *census) {
    struct object *object = &census->object;
    int status = object_open(path, census->file.bytes, census->file.size, object);
    if (status)
        return status;
    census->kind = "object";
    for (const struct object_section *at = object->sections; at < object->sections + object->section_count; at++)
        count_section(census, at->name, at->type, at->flags, at->size);
    add_unit_methods(census, &object->units, false);
    return 0;
}

static int count_linked_method(struct census *census, uint32_t index, struct buffer *tokens) {
    const struct linked_method *method = &census->module.methods[index];
    add_method(census, method->unit, method->described, method->packed ? "packed" : "mapped", method->record_size);
    struct body_view view;
    if (!method->packed)
        return module_read_mapped(&census->module, index, &view);
    tokens->size = 0;
    int status = module_read_packed(&census->module, index, tokens);
    if (!status && record_shape(tokens->bytes, tokens->size, &view.shape))
        census->packed_raw_size += view.shape.code_size + 8 * view.shape.label_count + view.shape.fde_size;
    return status;
}

static int count_module(const char *path, struct census *census) {
    struct linked_module *module = &census->module;
    int status = module_open(path, census->file.bytes, census->file.size, module);
    if (status)
        return status;
    const struct image *image = &module->image;
    const Elf64_Shdr *bodies = bodies_section(image);
    for (const Elf64_Shdr *at = image->sections; at < image->sections + image->section_count; at++)
        count_section(census, at == bodies ? MODULE_BODIES : image_section_name(image, at), at->sh_type, at->sh_flags,
                      at->sh_size);
    uint64_t dictionary = module->header.dictionary_size, records = module->header.store.size - dictionary;
    census->parts[CENSUS_dictionary] = (struct census_share){dictionary, dictionary};
    census->parts[CENSUS_store] = (struct census_share){records, records};
    uint64_t copies = module->header.open_stubs.size; /* which lie in the section of the bodies */
    census->parts[CENSUS_bodies].file_size -= copies, census->parts[CENSUS_bodies].memory_size -= copies;
    census->parts[CENSUS_stubs].file_size += copies, census->parts[CENSUS_stubs].memory_size += copies;
    census->kind = module->header.token_limit ? "packed" : "mapped";

    struct buffer tokens = {0};
    for (uint32_t i = 0; !status && i < module->method_count; i++)
        status = count_linked_method(census, i, &tokens);
    buffer_free(&tokens);
    add_unit_methods(census, &module->units, true);
    return status;
}

int census_take(const char *path, struct census *out) {
    *out = (struct census){0};
    int status = file_read(path, &out->file);
    if (status)
        return status;
    out->file_size = out->file.size;
    status = image_has_magic(out->file.bytes, out->file.size) ? count_module(path, out) : count_object(path, out);
    if (status)
        return status;
    if (out->methods.failed)
        return fail_out_of_memory();
    count_remainder(out);
    if (out->methods.size)
        qsort(out->methods.bytes, BUFFER_COUNT(&out->methods, struct census_method), sizeof(struct census_method),
              largest_first);
    return 0;
}

void census_free(struct census *census) {
    buffer_free(&census->methods);
    object_close(&census->object);
    module_close(&census->module);
    buffer_free(&census->file);
}
