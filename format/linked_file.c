#include "format/linked_file.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static uint8_t *extent_bytes(const struct linked_module *module, struct extent extent) {
    return image_at(&module->image, module_address(module, extent), extent.size);
}

static int read_header(struct linked_module *module) {
    const struct image *image = &module->image;
    struct linked_header *header = &module->header;
    const Elf64_Shdr *section = image_section(image, MODULE_HEADER);
    if (!section)
        return fail(THAW_EFORMAT, "%s: Thaw manages none of its code; compile and link it with thaw-cc", image->file);
    const uint8_t *bytes = image_at(image, section->sh_addr, sizeof *header); /* an entry follows a shorter one */
    if (!bytes || load64(bytes) != LINKED_MAGIC)
        return image_damaged(image, "its Thaw header is missing");
    memcpy(header, bytes, linked_header_size(load32(bytes + offsetof(struct linked_header, version))));
    if (header->version > LINKED_VERSION)
        return fail(THAW_EVERSION,
                    "%s: has format %" PRIu32 ", from a newer Thaw, and this one reads format %d; "
                    "upgrade Thaw or link it again",
                    image->file, header->version, LINKED_VERSION);
    if (!header->version || header->checksum != linked_header_checksum(header))
        return image_damaged(image, "its Thaw header fails its checksum");

    module->header_address = section->sh_addr;
    module->anchor = module_address(module, header->table);
    module->method_count = header->table.size / sizeof(struct entry);
    if (module->method_count > METHOD_COUNT_LIMIT)
        return fail_too_many_methods(image->file);
    module->table = extent_bytes(module, header->table);
    module->store = extent_bytes(module, header->store);
    module->facts = extent_bytes(module, header->facts);
    if (!module->table || !module->store || !module->facts || !module->method_count ||
        header->dictionary_size > header->store.size || header->dictionary_size > DICTIONARY_SIZE_LIMIT)
        return image_damaged(image, "its Thaw header points outside it");
    return 0;
}

static bool read_method(const struct linked_module *module, uint32_t index, struct linked_method *method) {
    uint64_t entry = index * sizeof(struct entry), arg = load64(module->table + entry);
    method->stub = module->anchor + (uint64_t)linked_arg_stub(arg);
    method->record = linked_arg_record(arg);
    method->packed = linked_arg_is_packed(arg);
    const uint8_t *stub = image_at(&module->image, method->stub, STUB_JUMP_SIZE);
    if (!stub || !(stub_has_jump(stub) || stub_is_closed(stub)) ||
        stub_entry_address(stub, method->stub) != module->anchor + entry || index >= module->described.method_count)
        return false;
    method->fact = module->described.methods[index];
    if (!(method->described = unit_list_find(&module->units, method->fact.key, &method->unit)))
        return false;
    method->name = method_identity(method->unit, method->described);
    return !method->described->pin && method->described->size == method->fact.code_size;
}

/* Records lie in the order of the table, so each ends where the next begins. */
static int read_methods(struct linked_module *module) {
    module->methods = calloc(module->method_count, sizeof *module->methods);
    if (!module->methods)
        return fail_out_of_memory();
    uint32_t end = module->header.store.size;
    for (uint32_t i = module->method_count; i--;) {
        struct linked_method *method = &module->methods[i];
        if (!read_method(module, i, method) || method->record >= end)
            return image_damaged(&module->image, "its table does not match its methods");
        method->record_size = end - method->record;
        end = method->record;
    }
    return 0;
}

int module_open(const char *file, uint8_t *bytes, size_t size, struct linked_module *out) {
    struct linked_module module = {0};
    int status = image_open(file, bytes, size, &module.image);
    if (!status)
        status = read_header(&module);
    if (!status)
        status = facts_read(file, module.facts, module.header.facts.size, &module.unit_storage, &module.described,
                            &module.units);
    if (!status)
        status = read_methods(&module);
    if (status)
        module_close(&module);
    else
        *out = module;
    return status;
}

void module_close(struct linked_module *module) {
    unit_list_free(&module->units);
    buffer_free(&module->unit_storage);
    free(module->methods);
    *module = (struct linked_module){0};
}

static int damaged_record(const struct linked_module *module) {
    return image_damaged(&module->image, "a record in its store fails its checksum");
}

static bool has_shape(const struct linked_method *method, const struct body_shape *shape) {
    return shape->code_size == method->described->size && shape->label_count == method->described->label_count;
}

int module_read_mapped(const struct linked_module *module, uint32_t index, struct body_view *out) {
    const struct linked_method *method = &module->methods[index];
    if (!record_read_mapped(module->store + method->record, method->record_size, module->anchor, index, out) ||
        !has_shape(method, &out->shape))
        return damaged_record(module);
    struct body_place *place = &out->place;
    place->code.bytes = image_at(&module->image, place->code.address, out->shape.code_size);
    place->fde.bytes = image_at(&module->image, place->fde.address, out->shape.fde_size);
    if (!place->code.bytes || (out->shape.fde_size && !place->fde.bytes))
        return image_damaged(&module->image, "a body lies outside it");
    return 0;
}

int module_read_packed(const struct linked_module *module, uint32_t index, struct buffer *tokens) {
    const struct linked_method *method = &module->methods[index];
    /* The shape's own limits bound a body's tokens, whatever the header says. */
    struct body_shape shape = {BODY_SIZE_LIMIT, BODY_SIZE_LIMIT / 8, BODY_SIZE_LIMIT, 0};
    size_t start = tokens->size, capacity = module->header.token_limit;
    if (capacity > record_token_bound(&shape))
        return damaged_record(module);
    /* Only the growth is zero-filled, or one large body would make this quadratic. */
    if (tokens->capacity <= start + capacity && !buffer_extend(tokens, capacity))
        return fail_out_of_memory();
    uint8_t *room = tokens->bytes + start;
    struct dictionary dictionary = {module->store, module->header.dictionary_size};
    size_t size = record_expand(module->store + method->record, method->record_size, index, dictionary, room, capacity);
    tokens->size = start + size;
    return size && record_shape(room, size, &shape) && has_shape(method, &shape) ? 0 : damaged_record(module);
}
