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

static bool is_displaced(struct link *link, const struct input *input, const struct object_section *section) {
    const char *signature = input->object.symbols[section->comdat].name;
    return name_map_add(&link->comdats, signature, strlen(signature), input->number) != input->number;
}

static int add_sections(struct link *link, struct input *input) {
    struct section **kept = buffer_make_room(&link->sections, input->object.section_count * sizeof(struct section *));
    if (!kept)
        return fail_out_of_memory();
    for (uint32_t i = 0; i < input->object.section_count; i++) {
        const struct object_section *source = &input->object.sections[i];
        bool is_dropped = source->comdat && is_displaced(link, input, source);
        input->sections[i] = (struct section){source, input, .role = is_dropped ? ROLE_DROPPED : role_of(source)};
        if (input->sections[i].role != ROLE_DROPPED)
            *kept++ = &input->sections[i];
    }
    link->sections.size = (size_t)((uint8_t *)kept - link->sections.bytes);
    return link->comdats.failed ? fail_out_of_memory() : 0;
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

static struct symbol *add_symbol(struct link *link, struct input *input, uint32_t index) {
    struct symbol **slot = BUFFER_PUSH(&link->symbols, struct symbol *);
    if (!slot || !(*slot = malloc(sizeof **slot)))
        return NULL;
    **slot = read_symbol(input, &input->object.symbols[index]);
    return input->symbols[index] = *slot;
}

struct symbol *ensure_symbol(struct link *link, struct input *input, uint32_t index) {
    return input->symbols[index] ? input->symbols[index] : add_symbol(link, input, index);
}

struct symbol symbol_at(const struct link *link, const struct input *input, uint32_t index) {
    if (input->symbols[index])
        return *input->symbols[index];
    struct symbol symbol = read_symbol((struct input *)input, &input->object.symbols[index]);
    if (symbol.kind == SYMBOL_DEFINED)
        symbol.address =
            symbol.source->value + (section_of(&symbol) ? address_of(link, section_of(&symbol)->place) : 0);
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

static int add_global(struct link *link, struct input *input, uint32_t index) {
    const struct object_symbol *source = &input->object.symbols[index];
    uint32_t count = (uint32_t)BUFFER_COUNT(&link->globals, struct symbol *);
    uint32_t known = name_map_add(&link->global_names, source->name, strlen(source->name), count);
    if (known != count) {
        struct symbol offered = read_symbol(input, source);
        return merge(input->symbols[index] = BUFFER_ITEMS(&link->globals, struct symbol *)[known], &offered);
    }
    struct symbol *symbol = add_symbol(link, input, index);
    buffer_append(&link->globals, &symbol, sizeof(struct symbol *));
    return !symbol || link->globals.failed || link->global_names.failed ? fail_out_of_memory() : 0;
}

/* A join may turn any local symbol into an import. */
static int add_symbols(struct link *link, struct input *input) {
    int status = 0;
    for (uint32_t i = 0; !status && i < input->object.symbol_count; i++) {
        const struct object_symbol *source = &input->object.symbols[i];
        if (source->binding != STB_LOCAL)
            status = add_global(link, input, i);
        else if ((link->join || source->type == STT_GNU_IFUNC) && !add_symbol(link, input, i))
            status = fail_out_of_memory();
    }
    return status;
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

static int add_object(struct link *link, const char *file, const void *bytes, size_t size, struct sparse_copy *copy) {
    uint32_t number = (uint32_t)BUFFER_COUNT(&link->inputs, struct input *);
    struct input **slot = BUFFER_PUSH(&link->inputs, struct input *);
    struct input *input = slot ? *slot = calloc(1, sizeof *input) : NULL;
    int status = input ? object_open_to_load(file, bytes, size, copy, &input->object) : fail_out_of_memory();
    if (!status && (input->is_foreign = !input->object.units.count))
        status = check_foreign(&input->object);
    if (status)
        return status;
    input->number = number;
    input->sections = allocate_array(input->object.section_count, sizeof *input->sections);
    input->symbols = calloc(input->object.symbol_count + 1, sizeof(struct symbol *));
    if (!input->sections || !input->symbols)
        return fail_out_of_memory();
    return (status = add_sections(link, input)) ? status : add_symbols(link, input);
}

int link_add_object(struct link *link, const char *file, const void *bytes, size_t size) {
    return add_object(link, file, bytes, size, NULL);
}

int link_add_sparse_object(struct link *link, struct sparse_copy *copy) {
    int status = add_object(link, copy->path, copy->bytes, copy->size, copy);
    int failure = status ? sparse_copy_check(copy) : 0;
    return failure ? failure : status;
}
