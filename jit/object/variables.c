/* Gives each variable a section with its initial value, and lists their places. */
#include "jit/object/draft.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Target.h>

enum { VARIABLE_SIZE_LIMIT = 1 << 28 };

/* The section that is being filled. Its bytes start as zeros. */
struct filler {
    struct draft *draft;
    LLVMTargetDataRef layout;
    LLVMBuilderRef folder; /* has no block, and only folds constants */
    uint32_t section;
};

static uint8_t *bytes_at(const struct filler *filler, uint64_t offset) {
    return elf_section(&filler->draft->elf, filler->section)->bytes.bytes + offset;
}

static uint64_t size_of(const struct filler *filler, LLVMTypeRef type) {
    return LLVMABISizeOfType(filler->layout, type);
}

/* The C API reads only 64 bits of an integer, but it can shift one. */
static void put_number(const struct filler *filler, uint64_t offset, LLVMValueRef number) {
    LLVMContextRef context = filler->draft->job->context;
    unsigned bits = (unsigned)LLVMSizeOfTypeInBits(filler->layout, LLVMTypeOf(number));
    LLVMTypeRef type = LLVMIntTypeInContext(context, bits);
    number = LLVMConstBitCast(number, type);
    for (unsigned done = 0; done < bits; done += 64) {
        LLVMValueRef part = number;
        if (bits > 64)
            part = LLVMConstTrunc(LLVMBuildLShr(filler->folder, number, LLVMConstInt(type, done, false), ""),
                                  LLVMInt64TypeInContext(context));
        uint64_t word = LLVMConstIntGetZExtValue(part);
        memcpy(bytes_at(filler, offset + done / 8), &word, bits - done < 64 ? (bits - done + 7) / 8 : sizeof word);
    }
}

static bool add_indices(const struct filler *filler, LLVMValueRef address, uint64_t *addend) {
    LLVMTypeRef type = LLVMGetGEPSourceElementType(address);
    for (unsigned i = 1; i < (unsigned)LLVMGetNumOperands(address); i++) {
        LLVMValueRef operand = LLVMGetOperand(address, i);
        LLVMTypeKind kind = LLVMGetTypeKind(type);
        if (!LLVMIsAConstantInt(operand) || size_of(filler, LLVMTypeOf(operand)) > sizeof(uint64_t) ||
            (i > 1 && kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind))
            return false;
        uint64_t index = (uint64_t)LLVMConstIntGetSExtValue(operand);
        if (i > 1 && kind == LLVMStructTypeKind) {
            *addend += LLVMOffsetOfElement(filler->layout, type, (unsigned)index);
            type = LLVMStructGetTypeAtIndex(type, (unsigned)index);
        } else {
            type = i > 1 ? LLVMGetElementType(type) : type;
            *addend += index * size_of(filler, type);
        }
    }
    return true;
}

/* A word that is a global or a number, plus constant offsets. */
static bool put_address(const struct filler *filler, uint64_t offset, LLVMValueRef address) {
    uint64_t addend = 0;
    for (;; address = LLVMGetOperand(address, 0)) {
        LLVMTypeRef type = LLVMTypeOf(address);
        if (LLVMGetTypeKind(type) == LLVMVectorTypeKind || LLVMSizeOfTypeInBits(filler->layout, type) != 64)
            return false;
        if (!LLVMIsAConstantExpr(address))
            break;
        LLVMOpcode opcode = LLVMGetConstOpcode(address);
        if (opcode == LLVMGetElementPtr ? !add_indices(filler, address, &addend)
                                        : opcode != LLVMPtrToInt && opcode != LLVMIntToPtr)
            return false;
    }
    if (LLVMIsAConstantInt(address) || LLVMIsAConstantPointerNull(address)) {
        store64(bytes_at(filler, offset), addend + (LLVMIsNull(address) ? 0 : LLVMConstIntGetZExtValue(address)));
        return true;
    }
    uint32_t symbol = LLVMIsAGlobalObject(address) ? symbol_for(filler->draft, address) : 0;
    if (symbol)
        elf_relocate(&filler->draft->elf, filler->section, offset, R_X86_64_64, symbol, (int64_t)addend);
    return symbol;
}

static bool put_constant(const struct filler *filler, uint64_t offset, LLVMValueRef constant) {
    LLVMTypeRef type = LLVMTypeOf(constant);
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    if (LLVMIsNull(constant) || LLVMIsUndef(constant))
        return true;
    if (LLVMIsAConstantDataArray(constant) && LLVMIsConstantString(constant)) {
        size_t length;
        const char *text = LLVMGetAsString(constant, &length);
        memcpy(bytes_at(filler, offset), text, length);
        return true;
    }
    if (kind != LLVMStructTypeKind && kind != LLVMArrayTypeKind && kind != LLVMVectorTypeKind) {
        if (!LLVMIsAConstantInt(constant) && !LLVMIsAConstantFP(constant))
            return put_address(filler, offset, constant);
        put_number(filler, offset, constant);
        return true;
    }
    uint64_t stride = kind == LLVMStructTypeKind ? 0 : size_of(filler, LLVMGetElementType(type));
    if (LLVMIsAConstantExpr(constant) ||
        (kind == LLVMVectorTypeKind && LLVMSizeOfTypeInBits(filler->layout, LLVMGetElementType(type)) != 8 * stride))
        return false;
    uint64_t count = kind == LLVMStructTypeKind  ? LLVMCountStructElementTypes(type)
                     : kind == LLVMArrayTypeKind ? LLVMGetArrayLength2(type)
                                                 : LLVMGetVectorSize(type);
    for (unsigned i = 0; i < count; i++) {
        uint64_t start = kind == LLVMStructTypeKind ? LLVMOffsetOfElement(filler->layout, type, i) : i * stride;
        if (!put_constant(filler, offset + start, LLVMGetAggregateElement(constant, i)))
            return false;
    }
    return true;
}

static bool has_addresses(LLVMValueRef constant) {
    if (LLVMIsAGlobalValue(constant))
        return true;
    for (int i = 0; !LLVMIsABlockAddress(constant) && i < LLVMGetNumOperands(constant); i++)
        if (has_addresses(LLVMGetOperand(constant, (unsigned)i)))
            return true;
    return false;
}

/* The only sections that a variable may ask for are those of constructors and destructors. */
static uint32_t add_section_for(const struct filler *filler, LLVMValueRef variable) {
    struct elf_writer *elf = &filler->draft->elf;
    LLVMValueRef contents = LLVMGetInitializer(variable);
    unsigned alignment = LLVMPreferredAlignmentOfGlobal(filler->layout, variable);
    const char *asked = section_of(variable);
    if (*asked)
        return elf_add_section(elf, asked, starts_with(asked, ".init") ? SHT_INIT_ARRAY : SHT_FINI_ARRAY,
                               SHF_ALLOC | SHF_WRITE, alignment);
    if (LLVMIsGlobalConstant(variable) && !has_addresses(contents))
        return elf_add_section(elf, ".rodata", SHT_PROGBITS, SHF_ALLOC, alignment);
    if (LLVMIsNull(contents) || LLVMIsUndef(contents))
        return elf_add_section(elf, ".bss", SHT_NOBITS, SHF_ALLOC | SHF_WRITE, alignment);
    return elf_add_section(elf, LLVMIsGlobalConstant(variable) ? ".data.rel.ro" : ".data", SHT_PROGBITS,
                           SHF_ALLOC | SHF_WRITE, alignment);
}

static bool write_variable(struct filler *filler, LLVMValueRef variable) {
    struct draft *draft = filler->draft;
    uint64_t size = size_of(filler, LLVMGlobalGetValueType(variable));
    filler->section = add_section_for(filler, variable);
    uint32_t symbol = symbol_for(draft, variable);
    if (!symbol || elf_has_failed(&draft->elf) || size > VARIABLE_SIZE_LIMIT)
        return false;
    struct elf_section *section = elf_section(&draft->elf, filler->section);
    section->header.sh_size = size ? size : 1; /* so that it has an address of its own */
    define_symbol(draft, symbol, filler->section, 0, size);
    if (section->header.sh_type != SHT_NOBITS && (!buffer_extend(&section->bytes, section->header.sh_size) ||
                                                  !put_constant(filler, 0, LLVMGetInitializer(variable))))
        return false;
    if (is_anonymous_constant(variable))
        facts_of(draft, symbol)->hash = hash_section(draft, filler->section);
    return true;
}

/* The first word is for the unit's id. */
static bool write_places(struct draft *draft) {
    uint32_t places = elf_add_section(&draft->elf, PLACES_SECTION, SHT_PROGBITS, 0, 1);
    uint32_t count = variable_count(draft->job);
    uint8_t *words = elf_has_failed(&draft->elf)
                         ? NULL
                         : buffer_extend(&elf_section(&draft->elf, places)->bytes, (2 + count) * sizeof(uint64_t));
    if (words)
        store64(words + sizeof(uint64_t), count);
    for (uint32_t i = 0; words && i < count; i++) {
        struct variable *variable = variable_at(draft->job, i);
        uint32_t symbol = symbol_for(draft, variable->global);
        if (!symbol)
            return false;
        variable->record.content_hash = hash_section(draft, elf_symbol(&draft->elf, symbol)->st_shndx);
        elf_relocate(&draft->elf, places, (2 + i) * sizeof(uint64_t), R_X86_64_64, symbol, 0);
    }
    return words;
}

bool write_variables(struct draft *draft) {
    struct compilation *job = draft->job;
    struct filler filler = {draft, LLVMGetModuleDataLayout(job->module), LLVMCreateBuilderInContext(job->context), 0};
    bool is_written = true;
    FOR_EACH_VARIABLE (variable, job->module)
        is_written = is_written && (!is_emitted(variable) || write_variable(&filler, variable));
    LLVMDisposeBuilder(filler.folder);
    return is_written && write_places(draft);
}
