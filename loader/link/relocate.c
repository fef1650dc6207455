/*
 * Applies an object's relocations for the loader. Nothing is relaxed, so each displacement stays where the unit says it
 * is, and the only instructions that change are the six-byte calls of format/table.h, which are bound to entries and
 * cells.
 */
#include "loader/link/link.h"

#include "base/error.h"

#include <inttypes.h>
#include <string.h>

/* Only a body's calls have the long form. In other code, the byte before a call may look like its prefix. */
static bool may_be_long_call(const struct section *section, const struct object_relocation *relocation) {
    return section->role == ROLE_BODIES && relocation->how->base == FROM_PC && relocation->offset >= 2;
}

static bool is_long_call(const struct section *section, const struct object_relocation *relocation) {
    const struct object *object = &section->input->object;
    return may_be_long_call(section, relocation) &&
           is_unbound_call(object_view(object, section->source, true).bytes + relocation->offset);
}

/* Whether the relocation needs nothing of its symbol but the address. Nearly all do. */
static bool is_plain(const struct object_relocation *relocation) {
    return relocation->type == R_X86_64_PC32 || relocation->type == R_X86_64_64 || relocation->type == R_X86_64_NONE;
}

static uint16_t uses_of(const struct section *section, const struct object_relocation *relocation) {
    const struct relocation_type *how = relocation->how;
    switch (how->kind) {
    case RELOC_NONE:
        return 0;
    case RELOC_SYMBOL:
        return how->size == sizeof(uintptr_t) ? USE_POINTER : USE_FIXED;
    case RELOC_PLT:
        return is_long_call(section, relocation) ? USE_CALL : USE_SHORT_CALL;
    case RELOC_GOT_SLOT:
        return USE_CELL;
    case RELOC_TLS_GD:
        return USE_TLS | USE_TLS_INDEX;
    case RELOC_TLS_IE:
        return USE_TLS | USE_TLS_OFFSET | USE_STATIC_TLS;
    case RELOC_TLS_LE:
        return USE_TLS | USE_FIXED | USE_STATIC_TLS;
    default:
        return how->kind > RELOC_TLS_GD ? USE_TLS | USE_FIXED : USE_FIXED;
    }
}

static int find_uses_in(struct link *link, const struct section *section) {
    struct input *input = section->input;
    struct object_section view = object_view(&input->object, section->source, false);
    for (size_t i = 0; i < view.relocation_count; i++) {
        struct object_relocation relocation;
        int status = object_read_relocation(&input->object, &view, i, &relocation);
        if (status)
            return status;
        if (is_plain(&relocation) && !input->symbols[relocation.symbol])
            continue;
        struct symbol *symbol = ensure_symbol(link, input, relocation.symbol);
        if (!symbol)
            return fail_out_of_memory();
        symbol->uses |= uses_of(section, &relocation);
        link->needs_own_tls_index |= relocation.type == R_X86_64_TLSLD;
    }
    return 0;
}

int find_uses(struct link *link) {
    int status = 0;
    FOR_EACH (struct section *, each, &link->sections)
        if (!status)
            status = find_uses_in(link, *each);
    return status;
}

/* The relocation that is being applied. */
struct fix {
    struct link *link;
    const struct section *section;
    const struct symbol *symbol;
    const struct relocation_type *how;
    uint64_t addend;
    uint8_t *field;
    uintptr_t address; /* of the field */
};

static const char *file_of(const struct fix *fix) {
    return fix->section->input->object.file;
}

static int refuse_overflow(const struct fix *fix, uint64_t value) {
    const char *name = fix->symbol->source->name, *section = fix->section->source->name;
    if (fix->how->base == FROM_ZERO && fix->how->kind == RELOC_SYMBOL && fix->section->input->is_foreign)
        return fail(THAW_EUNSUPPORTED,
                    "%s: cannot reach '%s' from %s, which takes addresses to be below 4 GiB; compile it with -fPIC or "
                    "-mcmodel=large",
                    file_of(fix), name, section);
    return fail(THAW_EUNSUPPORTED,
                "%s: cannot reach '%s' from %s: %#" PRIx64 " does not fit in %d bits; compile it with -fPIC, and "
                "do not declare hidden or dso_local what another module defines",
                file_of(fix), name, section, value, 8 * fix->how->size);
}

/* Stores `target + addend - base` in the field. */
static int put(const struct fix *fix, uint64_t target) {
    const struct relocation_type *how = fix->how;
    uint64_t got = fix->link->areas[AREA_DATA].address;
    uint64_t value = target + fix->addend - (how->base == FROM_PC ? fix->address : how->base == FROM_GOT ? got : 0);
    if (how->size == sizeof value) {
        store64(fix->field, value);
        return 0;
    }
    bool is_signed = how->sign == FIELD_SIGNED || (how->sign == FIELD_EITHER_SIGN && (int64_t)value < 0);
    uint64_t limit = UINT64_C(1) << 8 * how->size;
    if (value + (is_signed ? limit / 2 : 0) >= limit)
        return refuse_overflow(fix, value);
    if (how->size == sizeof(uint32_t)) /* nearly always, and a constant size saves a call */
        store32(fix->field, (uint32_t)value);
    else
        memcpy(fix->field, &value, how->size);
    return 0;
}

/* Returns the entry or cell through which a call of the symbol goes, or 0. The stubs must be relocated already. */
static uintptr_t cell_for_call(const struct fix *fix) {
    const struct section *section = section_of(fix->symbol);
    uintptr_t landing = fix->symbol->address + fix->addend + 4;
    if (fix->symbol->call_cell)
        return landing == fix->symbol->address ? fix->symbol->call_cell : 0;
    const struct area *stubs = &fix->link->areas[AREA_STUBS];
    if (!section || section->role != ROLE_STUBS || !area_holds(stubs, landing, STUB_JUMP_SIZE))
        return 0;
    const uint8_t *stub = stubs->bytes + (landing - stubs->address);
    return stub_has_jump(stub) ? stub_entry_address(stub, landing) + offsetof(struct entry, target) : 0;
}

static uintptr_t direct_target(const struct fix *fix) {
    const struct symbol *symbol = fix->symbol;
    if (symbol->thunk)
        return thunk_address(fix->link, symbol);
    return symbol->kind == SYMBOL_IMPORTED ? symbol->target : symbol->address;
}

static int put_call(const struct fix *fix, bool is_long) {
    uintptr_t cell = is_long ? cell_for_call(fix) : 0;
    if (!cell)
        return put(fix, direct_target(fix));
    bind_call(fix->field, fix->address, cell);
    return 0;
}

/* With -fno-plt, a call goes through the symbol's GOT slot. Using the method's entry instead saves a jump. */
static int put_cell_or_entry(const struct fix *fix, const struct object_relocation *relocation) {
    bool is_call = relocation->type == R_X86_64_GOTPCRELX && fix->section->source->flags & SHF_EXECINSTR &&
                   relocation->offset >= 2 && is_indirect_branch(fix->field);
    uintptr_t cell = is_call ? cell_for_call(fix) : 0;
    return put(fix, cell ? cell : cell_address(fix->link, fix->symbol->address_cell));
}

static int refuse_tls_model(const struct fix *fix, const char *model) {
    return fail(THAW_EUNSUPPORTED,
                "%s: thread-local variable '%s' uses %s, which cannot be served at run time; compile it with "
                "'thaw compile', or with -fPIC -ftls-model=global-dynamic",
                file_of(fix), fix->symbol->source->name, model);
}

static bool is_own_tls(const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    return section && section->place.area == AREA_TLS;
}

static int apply(const struct fix *fix, const struct object_relocation *relocation) {
    const struct link *link = fix->link;
    const struct symbol *symbol = fix->symbol;
    switch (fix->how->kind) {
    case RELOC_SYMBOL:
        return symbol->kind == SYMBOL_IMPORTED && needs_veneer(fix->section, relocation) ? 0
                                                                                         : put(fix, symbol->address);
    case RELOC_PLT:
        return put_call(fix, may_be_long_call(fix->section, relocation) && is_unbound_call(fix->field));
    case RELOC_GOT_SLOT:
        return put_cell_or_entry(fix, relocation);
    case RELOC_GOT:
        return put(fix, link->areas[AREA_DATA].address);
    case RELOC_SIZE:
        return put(fix, symbol->source->size);
    case RELOC_TLS_GD:
        if (section_of(symbol) && (!is_own_tls(symbol) || !link->areas[AREA_TLS].bytes))
            return object_damaged(&fix->section->input->object, "a thread-local variable lies in ordinary data");
        return put(fix, cell_address(link, symbol->tls_index_cells));
    case RELOC_TLS_LD:
        return put(fix, cell_address(link, symbol->tls_block_cells ? symbol->tls_block_cells : link->own_tls_cells));
    case RELOC_TLS_OFFSET:
        return fix->how->size == sizeof(uint64_t) || is_own_tls(symbol) || symbol->tls_block_cells
                   ? put(fix, symbol->address)
                   : refuse_tls_model(fix, "the local-dynamic model");
    case RELOC_TLS_IE:
        return symbol->is_static_tls ? put(fix, cell_address(link, symbol->tls_offset_cell))
                                     : refuse_tls_model(fix, "the initial-exec model");
    case RELOC_TLS_LE:
        return symbol->is_static_tls ? put(fix, symbol->target) : refuse_tls_model(fix, "the local-exec model");
    default:
        return refuse_tls_model(fix, "TLS descriptors");
    }
}

/* A body has no lasting address, so a stack map names its function by the stub. */
static int name_function_in_stack_map(const struct fix *fix, const struct section *target) {
    bool is_dropped = target->role == ROLE_DROPPED;
    const struct method_plan *plan =
        is_dropped ? NULL : method_with_body(fix->link, fix->symbol->address + fix->addend);
    store64(fix->field, plan ? plan->stub : 0);
    return 0;
}

static bool may_point_into_body(enum role role) {
    return role == ROLE_ENTRIES || role == ROLE_BODIES || role == ROLE_LABELS || role == ROLE_FRAMES;
}

static inline bool may_refer_to(const struct section *section, const struct section *target) {
    return target->role != ROLE_DROPPED && target->role != ROLE_FRAMES &&
           (!is_movable(target->place.area) || may_point_into_body(section->role));
}

static int relocate_field(struct link *link, const struct section *section, const struct object_relocation *relocation,
                          uint8_t *field, uintptr_t address) {
    if (relocation->type == R_X86_64_NONE)
        return 0;
    struct symbol made_up;
    const struct symbol *symbol = section->input->symbols[relocation->symbol];
    if (!symbol) {
        made_up = symbol_at(link, section->input, relocation->symbol);
        symbol = &made_up;
    }
    struct fix fix = {link, section, symbol, relocation->how, (uint64_t)relocation->addend, field, address};
    const struct section *target = section_of(symbol);
    if (!target || may_refer_to(section, target))
        return apply(&fix, relocation);
    if (relocation->type == R_X86_64_64 && section->role == ROLE_NAMED_DATA &&
        !strcmp(section->source->name, STACK_MAP_SECTION))
        return name_function_in_stack_map(&fix, target);
    bool is_gone = target->role == ROLE_DROPPED || target->role == ROLE_FRAMES;
    return fail(THAW_EFORMAT, "%s: the object is damaged: %s refers to '%s', which %s; compile it again", file_of(&fix),
                section->source->name, symbol->source->name, is_gone ? "is not loaded" : "moves");
}

/* A short cut for a distance to a local symbol, which is nine relocations in ten. Returns false for anything else. */
static inline bool relocate_quickly(const struct link *link, const struct section *section,
                                    const struct object_relocation *relocation, uint8_t *field, uintptr_t address) {
    const struct input *input = section->input;
    const struct object_symbol *symbol = &input->object.symbols[relocation->symbol];
    if (relocation->type != R_X86_64_PC32 || input->symbols[relocation->symbol] ||
        symbol->section >= input->object.section_count || !may_refer_to(section, &input->sections[symbol->section]))
        return false;
    uint64_t distance = address_of(link, input->sections[symbol->section].place) + symbol->value +
                        (uint64_t)relocation->addend - address;
    store32(field, (uint32_t)distance);
    return (int64_t)distance == (int32_t)distance;
}

int relocate(struct link *link, const struct section *section, const struct object_relocation *relocation,
             struct place field) {
    return relocate_quickly(link, section, relocation, bytes_of(link, field), address_of(link, field))
               ? 0
               : relocate_field(link, section, relocation, bytes_of(link, field), address_of(link, field));
}

/* A view may have been read from the file anew, so its relocations are checked again. */
static int relocate_view(struct link *link, const struct section *section, struct object_section view, uint8_t *bytes) {
    uintptr_t address = address_of(link, section->place);
    int status = 0;
    for (size_t i = 0; !status && i < view.relocation_count; i++) {
        struct object_relocation relocation;
        if (!(status = object_read_relocation(&section->input->object, &view, i, &relocation)) &&
            !relocate_quickly(link, section, &relocation, bytes + relocation.offset, address + relocation.offset))
            status = relocate_field(link, section, &relocation, bytes + relocation.offset, address + relocation.offset);
    }
    return status;
}

int relocate_bodies(struct link *link, const struct section *section, uint8_t *bytes) {
    struct object_section view = object_view(&section->input->object, section->source, true);
    return relocate_view(link, section, view, memcpy(bytes, view.bytes, view.size));
}

static int relocate_sections(struct link *link, bool of_table) {
    int status = 0;
    FOR_EACH (struct section *, each, &link->sections) {
        enum role role = (*each)->role;
        if (!status && (*each)->source->relocation_count && role != ROLE_FRAMES && role != ROLE_BODIES &&
            (role == ROLE_ENTRIES || role == ROLE_STUBS) == of_table)
            status = relocate_view(link, *each, *(*each)->source, bytes_of(link, (*each)->place));
    }
    return status;
}

int relocate_table(struct link *link) {
    return relocate_sections(link, true);
}

int relocate_rest(struct link *link) {
    return relocate_sections(link, false);
}
