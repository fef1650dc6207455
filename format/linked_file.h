/* A linked module's file as tools read it, mapped or packed. The runtime reads it through format/linked.h instead. */
#ifndef THAW_FORMAT_LINKED_FILE_H
#define THAW_FORMAT_LINKED_FILE_H

#include "format/body/record.h"
#include "format/facts.h"
#include "format/image.h"
#include "format/linked.h"
#include "format/unit.h"

/* The output sections of aotc/link/module.ld, in the order of their addresses. */
#define MODULE_STUBS ".thaw.stubs"
#define MODULE_HEADER ".thaw.header"
#define MODULE_TABLE ".thaw.table"
#define MODULE_VACANT ".thaw.vacant"
#define MODULE_BODIES ".thaw.bodies"
#define MODULE_STORE ".thaw.store"
#define MODULE_FACTS ".thaw.facts"
#define MODULE_UNWIND ".thaw.unwind"
#define MODULE_RESERVE ".thaw.reserve"
/* Like UNIT_SECTION, this one ends up in the facts. */
#define MODULE_PLACES ".thaw.places"

/* perf finds lines and disassembly only in code that lies as far from its place in the file as `.text` does. So the
 * link step gives that name to the bodies, and this one to the linker's `.text`. */
#define MODULE_NATIVE ".thaw.native"

/* These take a module of any version, before or after the link step. */
static inline Elf64_Shdr *bodies_section(const struct image *image) {
    return image_section(image, image_section(image, MODULE_NATIVE) ? ".text" : MODULE_BODIES);
}

static inline Elf64_Shdr *native_section(const struct image *image) {
    return image_section(image, image_section(image, MODULE_NATIVE) ? MODULE_NATIVE : ".text");
}

struct linked_method {
    struct method_fact fact;
    struct method_name name;
    const struct unit *unit;
    const struct unit_method *described;
    uint64_t stub;
    uint32_t record, record_size; /* in the store */
    bool packed;
};

struct linked_module {
    struct image image;
    struct linked_header header;
    uint64_t header_address, anchor;
    uint8_t *table;
    const uint8_t *store, *facts;
    uint32_t method_count;
    struct linked_method *methods; /* in the order of the table */
    struct facts_contents described;
    struct unit_list units;
    struct buffer unit_storage;
};

/* Checks all but the records. Borrows as image_open() does. */
int module_open(const char *file, uint8_t *bytes, size_t size, struct linked_module *out);
void module_close(struct linked_module *module);

static inline uint64_t module_address(const struct linked_module *module, struct extent extent) {
    return module->header_address + (uint64_t)extent.offset;
}

/* Checks a mapped method's record, and finds its code and FDE in the file. Its labels may lie in relocations, so their
 * `bytes` are left NULL. */
int module_read_mapped(const struct linked_module *module, uint32_t index, struct body_view *out);

/* Checks a packed method's record, and appends its tokens. */
int module_read_packed(const struct linked_module *module, uint32_t index, struct buffer *tokens);

#endif
