#include "jit/compile/lines.h"

#include "aotc/ir/ir.h"
#include "format/parcel_lines.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <zlib.h>

#define UNITS "llvm.dbg.cu"

/* Version 5 wants checksums for all of a line table's files or for none, and a batch's units may differ in that. */
enum { DWARF_VERSION = 4 };

/* ---- In the IR ---- */

static void set_flag(LLVMModuleRef module, const char *name, unsigned value) {
    LLVMValueRef number = LLVMConstInt(LLVMInt32TypeInContext(LLVMGetModuleContext(module)), value, false);
    if (!LLVMGetModuleFlag(module, name, strlen(name)))
        LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorWarning, name, strlen(name), LLVMValueAsMetadata(number));
}

bool share_line_tables(LLVMModuleRef unit, LLVMModuleRef batch) {
    unsigned count = LLVMGetNamedMetadataNumOperands(unit, UNITS);
    LLVMValueRef *units = count ? calloc(count, sizeof(LLVMValueRef)) : NULL;
    if (!units)
        return !count;
    LLVMGetNamedMetadataOperands(unit, UNITS, units);
    for (unsigned i = 0; i < count; i++)
        LLVMAddNamedMetadataOperand(batch, UNITS, units[i]);
    free(units);
    set_flag(batch, "Debug Info Version", LLVMDebugMetadataVersion());
    set_flag(batch, "Dwarf Version", DWARF_VERSION);
    return true;
}

void move_subprogram(LLVMValueRef from, LLVMValueRef to) {
    LLVMSetSubprogram(to, LLVMGetSubprogram(from));
    LLVMSetSubprogram(from, NULL);
}

void locate_added_calls(LLVMModuleRef batch) {
    FOR_EACH_FUNCTION (function, batch) {
        LLVMMetadataRef subprogram = LLVMGetSubprogram(function);
        if (!subprogram)
            continue;
        LLVMMetadataRef no_line = LLVMDIBuilderCreateDebugLocation(LLVMGetModuleContext(batch), 0, 0, subprogram, NULL);
        FOR_EACH_INSTRUCTION (instruction, function)
            if (is_call(instruction) && !LLVMInstructionGetDebugLoc(instruction))
                LLVMInstructionSetDebugLoc(instruction, no_line);
    }
}

/* ---- In the object ---- */

bool has_lines(const struct object *object) {
    for (uint32_t i = 1; i < object->section_count; i++)
        if (dwarf_section_named(object->sections[i].name) == DWARF_info)
            return true;
    return false;
}

/* The object has one section of each name, so an offset into one needs no base. */
static void put_section(const struct object *object, const struct object_section *section, const uint64_t *homes,
                        struct buffer *out) {
    size_t start = out->size;
    buffer_append(out, section->bytes, section->size);
    for (size_t i = 0; !out->failed && i < section->relocation_count; i++) {
        struct object_relocation relocation = object_relocation_at(section, i);
        const struct object_symbol *symbol = &object->symbols[relocation.symbol];
        uint64_t value = symbol->value + (uint64_t)relocation.addend;
        uint64_t home = symbol->section < object->section_count ? homes[symbol->section] : 0;
        /* Code that the parcel leaves out is at 1, since two zeros would end a list of ranges. */
        if (relocation.how->size == sizeof(uint64_t))
            store64(out->bytes + start + relocation.offset, home ? home + value : 1);
        else
            store32(out->bytes + start + relocation.offset, (uint32_t)value);
    }
}

void put_parcel_lines(const struct object *object, const uint64_t *homes, struct buffer *out) {
    const struct object_section *sections[DWARF_SECTION_COUNT + 1] = {0};
    for (uint32_t i = 1; i < object->section_count; i++)
        sections[dwarf_section_named(object->sections[i].name)] = &object->sections[i];
    struct parcel_lines lines = {0};
    struct buffer joined = {0}, stored = {0};
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++)
        if (sections[i] && (lines.sizes[i] = sections[i]->size))
            put_section(object, sections[i], homes, &joined);
    uLongf size = compressBound(joined.size);
    if (joined.failed || !buffer_extend(&stored, size) || compress(stored.bytes, &size, joined.bytes, joined.size)) {
        out->failed = true;
    } else {
        lines.stored_size = (uint32_t)size;
        buffer_append(out, &lines, sizeof lines);
        buffer_append(out, stored.bytes, size);
    }
    buffer_free(&joined);
    buffer_free(&stored);
}
