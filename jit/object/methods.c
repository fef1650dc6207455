/*
 * Has the generator make a parcel of all the methods, and turns that into sections: the reverse of
 * jit/compile/parcel_writer.c. The parcel's links are the draft's symbols. Its cells are dropped, since the object has
 * the GOT for that.
 */
#include "jit/object/draft.h"

#include "aotc/ir/ir.h"
#include "format/parcel.h"
#include "format/table.h"
#include "jit/codegen/codegen.h"

#include <string.h>

struct converter {
    struct draft *draft;
    struct parcel parcel;
    uint32_t cells_size;
    uint32_t frames;                 /* the section .eh_frame */
    uint32_t constants;              /* the symbol of their section, or 0 until something needs them */
    uint32_t body;                   /* the symbol of the current body */
    uint32_t last_cie, its_position; /* in the parcel's constants, and in .eh_frame */
    uint32_t next_cie_fixup;
};

/* ---- The generator's questions ---- */

static struct codegen_binding bind_global(void *context, LLVMValueRef global) {
    struct draft *draft = context;
    uint32_t symbol = symbol_for(draft, global);
    return (struct codegen_binding){symbol ? symbol : CODEGEN_NO_LINK, is_emitted(global)};
}

static uint32_t bind_library_call(void *context, const char *name) {
    uint32_t symbol = symbol_named(context, name);
    return symbol ? symbol : CODEGEN_NO_LINK;
}

/* bind_references() has taken the mark off such calls already. */
static bool keeps_frame(void *context, LLVMValueRef call) {
    (void)context;
    (void)call;
    return false;
}

/* The loader finds libm only if the load names it, as it must if the module calls the function by name. */
static bool reaches_libm(void *context, const char *name) {
    LLVMValueRef function = LLVMGetNamedFunction(((struct draft *)context)->job->module, name);
    return function && LLVMIsDeclaration(function) && LLVMGetFirstUse(function);
}

static bool generate(struct draft *draft, struct buffer *parcel) {
    const struct compilation *job = draft->job;
    struct codegen_unit unit = {job->module,
                                job->options->cpu ? job->options->cpu : "x86-64",
                                draft,
                                bind_global,
                                bind_library_call,
                                keeps_frame,
                                reaches_libm};
    struct codegen *codegen = codegen_create(&unit);
    bool is_made = codegen;
    for (uint32_t i = 0; is_made && i < method_count(job); i++)
        is_made = !codegen_add(codegen, method_at(job, i)->function, i, COUNT_NOTHING);
    if (is_made)
        codegen_write_parcel(codegen, 0, parcel);
    codegen_destroy(codegen);
    return is_made && !parcel->failed;
}

/* ---- Sections ---- */

/* Returns 0 if memory ran out. */
static uint32_t add_section(struct draft *draft, const char *name, uint64_t flags, uint64_t alignment,
                            const void *bytes, size_t size) {
    uint32_t index = elf_add_section(&draft->elf, name, SHT_PROGBITS, SHF_ALLOC | flags, alignment);
    if (elf_has_failed(&draft->elf))
        return 0;
    struct buffer *contents = &elf_section(&draft->elf, index)->bytes;
    buffer_append(contents, bytes, size);
    return contents->failed ? 0 : index;
}

/* The entry gets its body later. Its index is joined by the unit's id once that is known. */
static bool write_stub_and_entry(struct draft *draft, uint32_t index) {
    enum { STUB_ALIGNMENT_LIMIT = 64 };
    const struct method *method = method_at(draft->job, index);
    unsigned alignment = method->stub_alignment > 2 ? method->stub_alignment : 2;
    if (alignment > STUB_ALIGNMENT_LIMIT)
        return false;
    size_t start = align_up(STUB_SIZE - STUB_JUMP_SIZE, alignment);
    uint8_t code[STUB_ALIGNMENT_LIMIT + STUB_JUMP_SIZE];
    memset(code, 0xcc, start);
    memcpy(code + start, (uint8_t[STUB_JUMP_SIZE]){0xff, 0x25}, STUB_JUMP_SIZE);
    uint32_t stub = add_section(draft, STUB_SECTION, SHF_EXECINSTR, alignment, code, start + STUB_JUMP_SIZE);
    uint32_t entry = add_section(draft, ENTRY_SECTION, SHF_WRITE, sizeof(struct entry), &(struct entry){index, 0},
                                 sizeof(struct entry));
    uint32_t symbol = symbol_for(draft, method->function), entry_symbol = add_local_symbol(draft, "", entry, 0);
    uint32_t stub_symbol = add_local_symbol(draft, "", stub, 0);
    if (!stub || !entry || !symbol || !entry_symbol || !stub_symbol)
        return false;
    define_symbol(draft, symbol, stub, start, STUB_JUMP_SIZE);
    facts_of(draft, symbol)->entry = entry_symbol;
    facts_of(draft, entry_symbol)->hash = facts_of(draft, symbol)->hash;
    elf_relocate(&draft->elf, stub, start + 2, R_X86_64_PC32, entry_symbol, offsetof(struct entry, target) - 4);
    elf_relocate(&draft->elf, entry, 0, R_X86_64_NONE, stub_symbol, (int64_t)start);
    return true;
}

/* ---- Fixups ---- */

static bool need_constants(struct converter *converter);

/* The field lies at `offset` in the section. One in code counts from its own end. */
static bool convert(struct converter *converter, struct fixup fixup, uint32_t section, uint64_t offset) {
    struct draft *draft = converter->draft;
    struct elf_writer *elf = &draft->elf;
    bool is_in_code = elf_section(elf, section)->header.sh_flags & SHF_EXECINSTR;
    int64_t bias = is_in_code ? -4 : 0, target = fixup.addend - bias;
    if (fixup.target == TARGET_BODY) {
        elf_relocate(elf, section, offset, R_X86_64_PC32, converter->body, fixup.addend);
    } else if (fixup.target == TARGET_CONSTANTS && target < converter->cells_size) {
        elf_relocate(elf, section, offset, R_X86_64_GOTPCREL, converter->parcel.imports[target / 8], bias);
    } else if (fixup.target == TARGET_CONSTANTS) {
        if (!need_constants(converter))
            return false;
        elf_relocate(elf, section, offset, R_X86_64_PC32, converter->constants,
                     fixup.addend - (int64_t)converter->cells_size);
    } else {
        uint32_t symbol = converter->parcel.imports[fixup.target - TARGET_FIRST_IMPORT];
        uint32_t entry = fixup.kind == FIXUP_CALL ? facts_of(draft, symbol)->entry : 0;
        if (entry) /* with a displacement of 0, for the relocation to fill in */
            bind_call(elf_section(elf, section)->bytes.bytes + offset, 0, sizeof(uint32_t));
        elf_relocate(elf, section, offset, fixup.kind == FIXUP_CALL && !entry ? R_X86_64_PLT32 : R_X86_64_PC32,
                     entry ? entry : symbol, fixup.addend + (entry ? (int64_t)offsetof(struct entry, target) : 0));
    }
    return true;
}

static bool need_constants(struct converter *converter) {
    const struct parcel *parcel = &converter->parcel;
    if (converter->constants)
        return true;
    uint32_t section =
        add_section(converter->draft, ".rodata", 0, parcel->header->constants_alignment,
                    parcel->constants + converter->cells_size, parcel->header->constants_size - converter->cells_size);
    if (!section || !(converter->constants = add_local_symbol(converter->draft, "", section, 0)))
        return false;
    for (uint32_t i = 0; i < parcel->header->fixup_count; i++) /* which all lead to cells */
        convert(converter, parcel->fixups[i], section, parcel->fixups[i].offset - converter->cells_size);
    facts_of(converter->draft, converter->constants)->hash = hash_section(converter->draft, section);
    return true;
}

static struct buffer *frames_of(const struct converter *converter) {
    return &elf_section(&converter->draft->elf, converter->frames)->bytes;
}

/* Those with fixups come in the order of their bodies. */
static void copy_cie(struct converter *converter, uint32_t start) {
    const struct parcel *parcel = &converter->parcel;
    uint32_t size = load32(parcel->constants + start) + sizeof(uint32_t);
    converter->last_cie = start;
    converter->its_position = (uint32_t)frames_of(converter)->size;
    buffer_append(frames_of(converter), parcel->constants + start, size);
    for (; converter->next_cie_fixup < parcel->header->fixup_count; converter->next_cie_fixup++) {
        struct fixup fixup = parcel->fixups[converter->next_cie_fixup];
        if (fixup.offset >= start + size)
            break;
        if (fixup.offset >= start)
            convert(converter, fixup, converter->frames, converter->its_position + fixup.offset - start);
    }
}

/* The first of the fixups is that of the FDE's pointer to its CIE. */
static bool copy_fde(struct converter *converter, struct parcel_item item, uint32_t first_fixup) {
    uint64_t start = parcel_fde_offset(item.body);
    struct fixup to_cie = item.fixups[first_fixup];
    if ((uint32_t)to_cie.addend != converter->last_cie)
        copy_cie(converter, (uint32_t)to_cie.addend);
    uint64_t shift = frames_of(converter)->size - start;
    buffer_append(frames_of(converter), item.bytes + start, item.body->fde_size);
    if (frames_of(converter)->failed)
        return false;
    store32(frames_of(converter)->bytes + (to_cie.offset + shift),
            (uint32_t)(to_cie.offset + shift - converter->its_position));
    for (uint32_t i = first_fixup + 1; i < item.body->fixup_count; i++)
        if (!convert(converter, item.fixups[i], converter->frames, item.fixups[i].offset + shift))
            return false;
    return true;
}

static bool write_body(struct converter *converter, struct parcel_item item) {
    struct draft *draft = converter->draft;
    struct method *method = method_at(draft->job, item.body->link);
    uint32_t size = item.body->code_size, next = 0;
    uint32_t section = add_section(draft, BODY_SECTION, SHF_EXECINSTR, 1U << item.body->align_log2, item.bytes, size);
    uint32_t symbol = symbol_for(draft, method->function);
    if (!section || !symbol || !(converter->body = add_local_symbol(draft, "", section, 0)) ||
        !add_local_symbol(draft, method->symbol, section, size))
        return false;
    uint32_t entry = elf_symbol(&draft->elf, facts_of(draft, symbol)->entry)->st_shndx;
    elf_relocate(&draft->elf, entry, offsetof(struct entry, target), R_X86_64_64, converter->body, 0);
    for (; item.fixups[next].offset < size; next++)
        if (!convert(converter, item.fixups[next], section, item.fixups[next].offset))
            return false;
    method->record.content_hash = hash_section(draft, section);
    return !item.body->label_count && copy_fde(converter, item, next);
}

static bool write_bodies(struct draft *draft, const struct buffer *parcel) {
    struct converter converter = {draft, .last_cie = UINT32_MAX};
    converter.frames = elf_add_section(&draft->elf, ".eh_frame", SHT_X86_64_UNWIND, SHF_ALLOC, sizeof(uint64_t));
    /* An import by name is one whose symbol could not be added. */
    if (elf_has_failed(&draft->elf) || !parcel_open(parcel->bytes, parcel->size, &converter.parcel) ||
        converter.parcel.header->names_size)
        return false;
    const struct parcel_header *header = converter.parcel.header;
    converter.cells_size = (uint32_t)align_up(header->import_count * sizeof(uint64_t), header->constants_alignment);
    for (struct parcel_item item; parcel_next(&converter.parcel.bodies, &item);)
        if (!write_body(&converter, item))
            return false;
    return true;
}

bool write_methods(struct draft *draft) {
    struct buffer parcel = {0};
    bool is_written = true;
    for (uint32_t i = 0; is_written && i < method_count(draft->job); i++)
        is_written = write_stub_and_entry(draft, i);
    is_written = is_written && generate(draft, &parcel) && write_bodies(draft, &parcel);
    buffer_free(&parcel);
    return is_written;
}
