/* Takes objects into a link: what each section is for, which comdat groups stay, and which definitions win. */
#include "format/snapshot.h"
#include "loader/link/link.h"

#include "base/error.h"
#include "loader/upcalls.h"

#include <stdlib.h>
#include <string.h>

/* The name itself, or the name followed by a dot and anything. */
static bool is_named(const struct object_section *section, const char *name) {
    size_t length = strlen(name);
    return !strncmp(section->name, name, length) && (!section->name[length] || section->name[length] == '.');
}

static enum role role_of_code(const struct object_section *section) {
    if (is_named(section, STUB_SECTION))
        return ROLE_STUBS;
    if (is_named(section, BODY_SECTION))
        return ROLE_BODIES;
    return section->name[0] == '.' ? ROLE_PINNED : ROLE_NAMED_CODE;
}

/* A precompiled object's IR takes no memory unless it may be used. */
static enum role role_of_snapshots(const struct object_section *section) {
    bool is_lazy = section->bytes && section->size >= sizeof(struct snapshot_header) &&
                   load32(section->bytes + offsetof(struct snapshot_header, flags)) & SNAPSHOT_IS_LAZY;
    return is_lazy || upcalls.has_tiers() ? ROLE_CONSTANTS : ROLE_DROPPED;
}

static enum role role_of(const struct object_section *section) {
    static const struct {
        const char *name;
        enum role role;
    } known[] = {
        {ENTRY_SECTION, ROLE_ENTRIES},
        {LABELS_SECTION, ROLE_LABELS},
        {".data.rel.ro", ROLE_CONSTANTS},
        {".rodata", ROLE_CONSTANTS},
        {".lrodata", ROLE_CONSTANTS},
        {".gcc_except_table", ROLE_CONSTANTS},
        {".data", ROLE_DATA},
        {".bss", ROLE_ZEROS},
        {".ldata", ROLE_DATA},
        {".lbss", ROLE_ZEROS},
        {".eh_frame", ROLE_FRAMES},
        {".preinit_array", ROLE_CONSTRUCTORS},
        {".init_array", ROLE_CONSTRUCTORS},
        {".fini_array", ROLE_DESTRUCTORS},
        {".ctors", ROLE_CONSTRUCTORS},
        {".dtors", ROLE_DESTRUCTORS},
    };
    if (!(section->flags & SHF_ALLOC) || section->flags & SHF_EXCLUDE || section->type == SHT_NOTE)
        return ROLE_DROPPED;
    if (!strcmp(section->name, SNAPSHOT_SECTION))
        return role_of_snapshots(section);
    if (section->flags & SHF_TLS)
        return section->bytes ? ROLE_TLS_DATA : ROLE_TLS_ZEROS;
    if (section->flags & SHF_EXECINSTR)
        return role_of_code(section);
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (is_named(section, known[i].name))
            return known[i].role;
    return ROLE_NAMED_DATA;
}

static void add_sections(struct link *link, struct input *input, uint32_t number) {
    for (uint32_t i = 0; i < input->object.section_count; i++) {
        const struct object_section *source = &input->object.sections[i];
        struct section *section = &input->sections[i];
        *section = (struct section){.source = source, .input = input, .role = role_of(source)};
        if (source->comdat && name_map_add(&link->comdats, source->comdat, strlen(source->comdat), number) != number)
            section->role = ROLE_DROPPED;
        if (section->role != ROLE_DROPPED)
            buffer_append(&link->sections, &section, sizeof(struct section *));
    }
}

struct section *section_of(const struct symbol *symbol) {
    bool is_in_section = symbol->kind == SYMBOL_DEFINED && symbol->source->section != OBJECT_ABSOLUTE;
    return is_in_section ? &symbol->input->sections[symbol->source->section] : NULL;
}

struct symbol *link_find_global(const struct link *link, const char *name) {
    uint32_t index = name_map_find(&link->global_names, name, strlen(name));
    return index == NAME_ABSENT ? NULL : BUFFER_ITEMS(&link->globals, struct symbol *)[index];
}

static struct symbol read_symbol(struct input *input, const struct object_symbol *source) {
    struct symbol symbol = {.source = source, .input = input, .kind = SYMBOL_DEFINED};
    symbol.is_protected = source->visibility != STV_DEFAULT;
    symbol.is_hidden = source->visibility == STV_HIDDEN || source->visibility == STV_INTERNAL;
    if (source->section == OBJECT_COMMON) {
        symbol.kind = SYMBOL_COMMON;
        symbol.common_alignment = source->value ? (uint32_t)source->value : 1;
    } else if (source->section == SHN_UNDEF) {
        symbol.kind = source->binding == STB_LOCAL ? SYMBOL_IMPORTED : SYMBOL_UNDEFINED;
        symbol.is_required = source->binding != STB_WEAK;
    } else if (source->binding != STB_LOCAL && section_of(&symbol) && section_of(&symbol)->role == ROLE_DROPPED) {
        symbol.kind = SYMBOL_UNDEFINED;
        symbol.is_required = true;
    }
    return symbol;
}

enum strength { UNDEFINED, WEAK, COMMON, STRONG };

static enum strength strength_of(const struct symbol *symbol) {
    if (symbol->kind != SYMBOL_DEFINED)
        return symbol->kind == SYMBOL_COMMON ? COMMON : UNDEFINED;
    return symbol->source->binding == STB_GLOBAL ? STRONG : WEAK;
}

static int merge(struct symbol *kept, const struct symbol *other) {
    enum strength had = strength_of(kept), offered = strength_of(other);
    if (had == STRONG && offered == STRONG)
        return fail(THAW_ESYMBOL, "%s: duplicate symbol '%s', which %s defines too; rename one or make it static",
                    other->input->object.file, kept->source->name, kept->input->object.file);
    struct symbol loser = *other;
    if (offered > had || (had == COMMON && offered == COMMON && other->source->size > kept->source->size) ||
        (offered == had && other->is_required && !kept->is_required)) {
        loser = *kept;
        *kept = *other;
    }
    kept->is_required |= loser.is_required;
    kept->is_protected |= loser.is_protected;
    kept->is_hidden |= loser.is_hidden;
    if (loser.common_alignment > kept->common_alignment)
        kept->common_alignment = loser.common_alignment;
    return 0;
}

static int add_symbols(struct link *link, struct input *input) {
    for (uint32_t i = 0; i < input->object.symbol_count; i++) {
        const struct object_symbol *source = &input->object.symbols[i];
        struct symbol *symbol = input->symbols[i] = &input->own_symbols[i];
        *symbol = read_symbol(input, source);
        if (source->binding == STB_LOCAL)
            continue;
        uint32_t count = (uint32_t)BUFFER_COUNT(&link->globals, struct symbol *);
        uint32_t index = name_map_add(&link->global_names, source->name, strlen(source->name), count);
        if (index == count)
            buffer_append(&link->globals, &symbol, sizeof(struct symbol *));
        if (link->globals.failed || link->global_names.failed)
            return fail_out_of_memory();
        input->symbols[i] = BUFFER_ITEMS(&link->globals, struct symbol *)[index];
        int status = index == count ? 0 : merge(input->symbols[i], symbol);
        if (status)
            return status;
    }
    return 0;
}

/* Refuses what other compilers can ask for, and Thaw cannot give. */
static int check_foreign(const struct object *object) {
    for (uint32_t i = 0; i < object->symbol_count; i++)
        if (object->symbols[i].section == OBJECT_COMMON && !strcmp(object->symbols[i].name, "__gnu_lto_slim"))
            return fail(THAW_EUNSUPPORTED,
                        "%s: holds gcc's intermediate code and no machine code; compile it without -flto, or with "
                        "-ffat-lto-objects",
                        object->file);
    for (uint32_t i = 0; i < object->section_count; i++)
        if (object->sections[i].flags & SHF_EXECINSTR && !strcmp(object->sections[i].name, ".note.GNU-stack"))
            return fail(THAW_EUNSUPPORTED,
                        "%s: needs an executable stack; do not take the address of a nested function", object->file);
    return 0;
}

int link_add_object(struct link *link, const char *file, const void *bytes, size_t size) {
    uint32_t number = (uint32_t)BUFFER_COUNT(&link->inputs, struct input *);
    struct input **slot = BUFFER_PUSH(&link->inputs, struct input *);
    struct input *input = slot ? *slot = calloc(1, sizeof *input) : NULL;
    int status = input ? object_open_plain(file, bytes, size, &input->object) : fail_out_of_memory();
    if (!status && object_is_foreign(&input->object))
        status = check_foreign(&input->object);
    if (status)
        return status;
    input->sections = calloc(input->object.section_count, sizeof *input->sections);
    input->own_symbols = calloc(input->object.symbol_count + 1, sizeof *input->own_symbols);
    input->symbols = calloc(input->object.symbol_count + 1, sizeof(struct symbol *));
    if (!input->sections || !input->own_symbols || !input->symbols)
        return fail_out_of_memory();
    add_sections(link, input, number);
    return link->sections.failed || link->comdats.failed ? fail_out_of_memory() : add_symbols(link, input);
}
