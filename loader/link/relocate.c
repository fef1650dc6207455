/*
 * The relocations of the x86-64 psABI. Nothing is relaxed, so each displacement stays where the unit says it is, and
 * the only instructions that change are the six-byte calls of format/table.h, which are bound to entries and cells.
 */
#include "loader/link/link.h"

#include "base/error.h"

#include <inttypes.h>
#include <string.h>

static bool is_code(const struct section *section) {
    return section->source->flags & SHF_EXECINSTR;
}

/* Only a body's calls have the long form. In other code, the byte before a call may look like its prefix. */
static bool is_long_call(const struct section *section, const struct object_relocation *relocation) {
    return section->role == ROLE_BODIES && relocation->offset >= 2 &&
           is_unbound_call(section->source->bytes + relocation->offset);
}

static uint8_t uses_of(const struct section *section, const struct object_relocation *relocation) {
    switch (relocation->type) {
    case R_X86_64_NONE:
        return 0;
    case R_X86_64_64:
    case R_X86_64_PC64:
    case R_X86_64_GOTOFF64:
        return USE_POINTER;
    case R_X86_64_PLT32:
        return is_long_call(section, relocation) ? USE_CALL : USE_SHORT_CALL;
    case R_X86_64_PLTOFF64:
        return USE_SHORT_CALL;
    case R_X86_64_GOT32:
    case R_X86_64_GOT64:
    case R_X86_64_GOTPCREL:
    case R_X86_64_GOTPCREL64:
    case R_X86_64_GOTPCRELX:
    case R_X86_64_REX_GOTPCRELX:
        return USE_CELL;
    case R_X86_64_TLSGD:
        return USE_TLS | USE_TLS_INDEX;
    case R_X86_64_GOTTPOFF:
        return USE_TLS | USE_TLS_OFFSET;
    case R_X86_64_TLSLD:
    case R_X86_64_DTPOFF32:
    case R_X86_64_DTPOFF64:
    case R_X86_64_TPOFF32:
    case R_X86_64_TPOFF64:
    case R_X86_64_GOTPC32_TLSDESC:
    case R_X86_64_TLSDESC_CALL:
        return USE_TLS | USE_FIXED;
    default:
        return USE_FIXED;
    }
}

int find_uses(struct link *link) {
    FOR_EACH (struct section *, each, &link->sections) {
        const struct section *section = *each;
        for (size_t i = 0; i < section->source->relocation_count; i++) {
            struct object_relocation relocation;
            int status = object_read_relocation(&section->input->object, section->source, i, &relocation);
            if (status)
                return status;
            section->input->symbols[relocation.symbol]->uses |= uses_of(section, &relocation);
            link->needs_own_tls_index |= relocation.type == R_X86_64_TLSLD;
        }
    }
    return 0;
}

struct object_relocation relocation_at(const struct section *section, size_t index) {
    struct object_relocation relocation;
    object_read_relocation(&section->input->object, section->source, index, &relocation);
    return relocation;
}

/* One relocation at work. */
struct fix {
    struct link *link;
    const struct section *section;
    const struct symbol *symbol;
    uint64_t addend;
    uint8_t *field;
    uintptr_t address; /* of the field */
};

static const char *file_of(const struct fix *fix) {
    return fix->section->input->object.file;
}

static int put64(const struct fix *fix, uint64_t value) {
    store64(fix->field, value);
    return 0;
}

static int put_narrow(const struct fix *fix, uint64_t value, size_t size, bool is_signed) {
    uint64_t limit = UINT64_C(1) << 8 * size;
    if (value + (is_signed ? limit / 2 : 0) >= limit)
        return fail(THAW_EUNSUPPORTED,
                    "%s: cannot reach '%s' from %s: %#" PRIx64
                    " does not fit in %zu bits; compile it with -fPIC, and do "
                    "not declare hidden or dso_local what another module defines",
                    file_of(fix), fix->symbol->source->name, fix->section->source->name, value, 8 * size);
    memcpy(fix->field, &value, size);
    return 0;
}

static int put32(const struct fix *fix, uint64_t value) {
    return put_narrow(fix, value, 4, true);
}

static int put_distance(const struct fix *fix, uintptr_t to) {
    return put32(fix, to + fix->addend - fix->address);
}

/* The entry or cell through which a call of the symbol goes, or 0. The stubs have been relocated. */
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
        return put_distance(fix, direct_target(fix));
    bind_call(fix->field, fix->address, cell);
    return 0;
}

/* With -fno-plt, a call goes through the symbol's cell, where its entry saves a jump. */
static int put_cell_or_entry(const struct fix *fix, const struct object_relocation *relocation) {
    bool is_call = is_code(fix->section) && relocation->offset >= 2 && fix->field[-2] == 0xff &&
                   (fix->field[-1] == 0x15 || fix->field[-1] == 0x25);
    uintptr_t cell = is_call ? cell_for_call(fix) : 0;
    return put_distance(fix, cell ? cell : cell_address(fix->link, fix->symbol->address_cell));
}

static int refuse_tls_model(const struct fix *fix, const char *model) {
    return fail(THAW_EUNSUPPORTED,
                "%s: thread-local variable '%s' uses %s, which cannot be served at run time; compile it with "
                "'thaw compile', or with -fPIC -ftls-model=global-dynamic",
                file_of(fix), fix->symbol->source->name, model);
}

static int apply_tls(const struct fix *fix, uint32_t type) {
    const struct symbol *symbol = fix->symbol;
    const struct section *section = section_of(symbol);
    bool is_own = section && section->place.area == AREA_TLS;
    switch (type) {
    case R_X86_64_TLSGD:
        if (section && (!is_own || !fix->link->areas[AREA_TLS].bytes))
            return object_damaged(&fix->section->input->object, "a thread-local variable lies in ordinary data");
        return put_distance(fix, cell_address(fix->link, symbol->tls_index_cells));
    case R_X86_64_TLSLD:
        return put_distance(
            fix, cell_address(fix->link, symbol->tls_block_cells ? symbol->tls_block_cells : fix->link->own_tls_cells));
    case R_X86_64_DTPOFF32:
        return is_own || symbol->tls_block_cells ? put32(fix, symbol->address + fix->addend)
                                                 : refuse_tls_model(fix, "the local-dynamic model");
    case R_X86_64_DTPOFF64:
        return put64(fix, symbol->address + fix->addend);
    case R_X86_64_GOTTPOFF:
        return symbol->is_static_tls ? put_distance(fix, cell_address(fix->link, symbol->tls_offset_cell))
                                     : refuse_tls_model(fix, "the initial-exec model");
    case R_X86_64_TPOFF32:
    case R_X86_64_TPOFF64:
        if (!symbol->is_static_tls)
            return refuse_tls_model(fix, "the local-exec model");
        return (type == R_X86_64_TPOFF32 ? put32 : put64)(fix, symbol->target + fix->addend);
    default:
        return refuse_tls_model(fix, "TLS descriptors");
    }
}

static int apply(const struct fix *fix, const struct object_relocation *relocation) {
    const struct symbol *symbol = fix->symbol;
    uint64_t value = symbol->address + fix->addend, got = fix->link->areas[AREA_DATA].address;
    uint64_t cell = cell_address(fix->link, symbol->address_cell) + fix->addend;
    switch (relocation->type) {
    case R_X86_64_64:
        return put64(fix, value);
    case R_X86_64_32:
        return put_narrow(fix, value, 4, false);
    case R_X86_64_32S:
        return put32(fix, value);
    case R_X86_64_16:
    case R_X86_64_8:
        return put_narrow(fix, value, relocation->type == R_X86_64_16 ? 2 : 1, (int64_t)value < 0);
    case R_X86_64_PC64:
        return put64(fix, value - fix->address);
    case R_X86_64_PC32:
        return put32(fix, value - fix->address);
    case R_X86_64_PC16:
    case R_X86_64_PC8:
        return put_narrow(fix, value - fix->address, relocation->type == R_X86_64_PC16 ? 2 : 1, true);
    case R_X86_64_PLT32:
        return put_call(fix, is_long_call(fix->section, relocation));
    case R_X86_64_PLTOFF64:
        return put64(fix, direct_target(fix) + fix->addend - got);
    case R_X86_64_GOTPCRELX:
        return put_cell_or_entry(fix, relocation);
    case R_X86_64_GOTPCREL:
    case R_X86_64_REX_GOTPCRELX:
        return put32(fix, cell - fix->address);
    case R_X86_64_GOTPCREL64:
        return put64(fix, cell - fix->address);
    case R_X86_64_GOT32:
        return put32(fix, cell - got);
    case R_X86_64_GOT64:
        return put64(fix, cell - got);
    case R_X86_64_GOTOFF64:
        return put64(fix, value - got);
    case R_X86_64_GOTPC32:
        return put_distance(fix, got);
    case R_X86_64_GOTPC64:
        return put64(fix, got + fix->addend - fix->address);
    case R_X86_64_SIZE32:
        return put32(fix, symbol->source->size + fix->addend);
    case R_X86_64_SIZE64:
        return put64(fix, symbol->source->size + fix->addend);
    default:
        return apply_tls(fix, relocation->type);
    }
}

/* A body has no lasting address, so a stack map names its function by the stub. */
static int name_function_in_stack_map(const struct fix *fix, const struct section *target) {
    bool is_dropped = target->role == ROLE_DROPPED;
    const struct method_plan *plan =
        is_dropped ? NULL : method_with_body(fix->link, fix->symbol->address + fix->addend);
    return put64(fix, plan ? plan->stub : 0);
}

static bool may_point_into_body(enum role role) {
    return role == ROLE_ENTRIES || role == ROLE_BODIES || role == ROLE_LABELS || role == ROLE_FRAMES;
}

int relocate(struct link *link, const struct section *section, const struct object_relocation *relocation,
             struct place field) {
    if (relocation->type == R_X86_64_NONE)
        return 0;
    const struct symbol *symbol = section->input->symbols[relocation->symbol];
    struct fix fix = {
        link, section, symbol, (uint64_t)relocation->addend, bytes_of(link, field), address_of(link, field)};
    const struct section *target = section_of(symbol);
    bool is_gone = target && (target->role == ROLE_DROPPED || target->role == ROLE_FRAMES);
    if (!is_gone && !(target && target->place.area == AREA_BODIES && !may_point_into_body(section->role)))
        return apply(&fix, relocation);
    if (relocation->type == R_X86_64_64 && section->role == ROLE_NAMED_DATA &&
        !strcmp(section->source->name, STACK_MAP_SECTION))
        return name_function_in_stack_map(&fix, target);
    return fail(THAW_EFORMAT, "%s: the object is damaged: %s refers to '%s', which %s; compile it again", file_of(&fix),
                section->source->name, symbol->source->name, is_gone ? "is not loaded" : "moves");
}

static int relocate_sections(struct link *link, bool of_table) {
    FOR_EACH (struct section *, each, &link->sections) {
        const struct section *section = *each;
        if (section->role == ROLE_FRAMES || (section->role == ROLE_ENTRIES || section->role == ROLE_STUBS) != of_table)
            continue;
        for (size_t i = 0; i < section->source->relocation_count; i++) {
            struct object_relocation relocation = relocation_at(section, i);
            int status = relocate(link, section, &relocation,
                                  (struct place){section->place.area, section->place.offset + relocation.offset});
            if (status)
                return status;
        }
    }
    return 0;
}

int relocate_table(struct link *link) {
    return relocate_sections(link, true);
}

int relocate_rest(struct link *link) {
    return relocate_sections(link, false);
}
