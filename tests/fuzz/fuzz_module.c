/* Linked and packed modules, through `thaw inspect` and `thaw pack`; and a linker's output, through the link step. */
#include "aotc/link/pack.h"
#include "aotc/link/step.h"
#include "cli/inspect/census.h"
#include "format/body/inflate.h"
#include "tests/fuzz/fuzz.h"

#include <zlib.h>

/* A checksum would turn away nearly every mutation before the parser behind it saw any, so all are made right. */

static void repair_header_and_facts(uint8_t *bytes, size_t size) {
    struct image image;
    struct linked_header header;
    const Elf64_Shdr *section = image_open("input", bytes, size, &image) ? NULL : image_section(&image, MODULE_HEADER);
    uint8_t *written = section ? image_at(&image, section->sh_addr, sizeof header) : NULL;
    if (!written)
        return;
    memcpy(&header, written, sizeof header);
    uint8_t *facts = image_at(&image, section->sh_addr + (uint64_t)header.facts.offset, header.facts.size);
    store32(written + offsetof(struct linked_header, checksum), linked_header_checksum(&header));
    size_t start = offsetof(struct facts_header, checksum) + sizeof(uint32_t);
    if (facts && header.facts.size >= start)
        store32(facts + start - sizeof(uint32_t), (uint32_t)crc32_z(0, facts + start, header.facts.size - start));
}

static void repair_record(const struct linked_module *module, uint32_t index) {
    static uint8_t tokens[1 << 16];
    const struct linked_method *method = &module->methods[index];
    if (method->record_size < RECORD_CHECKSUM_SIZE)
        return;
    uint8_t *record = (uint8_t *)module->store + method->record, *checked = record + RECORD_CHECKSUM_SIZE;
    size_t size = method->record_size - RECORD_CHECKSUM_SIZE;
    struct dictionary dictionary = {module->store, module->header.dictionary_size};
    if (method->packed)
        size = inflate_raw(checked, size, dictionary, tokens, sizeof tokens);
    store32(record, record_checksum(index, method->packed ? tokens : checked, size));
}

static void ignore_progress(uint32_t done, uint32_t count) {
    assert(done <= count);
}

static void inspect(const uint8_t *bytes, size_t size) {
    struct census census;
    census_take(file_of(bytes, size), &census);
    census_free(&census);
}

static void pack(struct linked_module *module) {
    struct profile keep = {0};
    for (uint32_t i = 0; i < module->method_count; i += 2)
        profile_add(&keep, module->methods[i].name);
    profile_sort(&keep);
    struct pack_result result;
    pack_module(module, &(struct pack_options){.keep = &keep, .progress = ignore_progress}, &result);
    pack_result_free(&result);
    profile_free(&keep);
}

static void link_raw(uint8_t *bytes, size_t size) {
    struct image image;
    struct buffer linked = {0};
    const Elf64_Shdr *table = image_open("input", bytes, size, &image) ? NULL : image_section(&image, MODULE_TABLE);
    if (table && table->sh_size)
        link_step(&image, (enum strip)(bytes[EI_PAD] % (STRIP_ALL + 1)), &linked);
    buffer_free(&linked);
}

/* As a debug file, whose first bodies change places. */
static void follow(const uint8_t *bytes, size_t size) {
    uint8_t *copy = memcpy(allocate(size), bytes, size);
    struct image image;
    const Elf64_Shdr *bodies = image_open_debug_file("input", copy, size, &image) ? NULL : bodies_section(&image);
    struct layout_change change = {.had_moved = true};
    struct buffer followed = {0};
    for (uint64_t offset = 0; bodies && offset < 256; offset += 32)
        buffer_append(&change.moves, &(struct move){bodies->sh_addr + offset, 32, bodies->sh_addr + 256 - offset},
                      sizeof(struct move));
    buffer_extend(&change.build_id, 20);
    if (bodies)
        follow_bodies(&image, &image, &change, &followed);
    buffer_free(&followed);
    buffer_free(&change.moves);
    buffer_free(&change.build_id);
    free(copy);
}

static void try_tools(uint8_t *bytes, size_t size) {
    repair_header_and_facts(bytes, size);
    struct linked_module module;
    if (!module_open("input", bytes, size, &module)) {
        for (uint32_t i = 0; i < module.method_count; i++)
            repair_record(&module, i);
        module_close(&module);
        inspect(bytes, size);
    }
    if (!module_open("input", bytes, size, &module)) {
        pack(&module);
        module_close(&module);
    } else {
        link_raw(bytes, size);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    uint8_t *copy = memcpy(allocate(size), bytes, size);
    follow(bytes, size);
    try_tools(copy, size);
    free(copy);
    return 0;
}
