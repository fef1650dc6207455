/*
 * LLVM 18 raised the alignment of i128 from 8 to 16, and reading older bitcode applies the new one. A field of
 * {i64, i128} would then move away from where the host has it. Such a module is refused: it must not run wrongly.
 */
#include "orc/ir_module.h"

#include "base/hash.h"
#include "orc/memory.h"

enum { WIDE_ALIGNMENT = 16 };

struct survey {
    const struct host_llvm *llvm;
    LLVMTargetDataRef layout;
    LLVMTypeRef moved; /* a struct that would change */
    struct {
        LLVMTypeRef type;
        bool is_wide;
    } seen[256];
};

static bool is_wide(struct survey *survey, LLVMTypeRef type);

static bool is_wide_struct(struct survey *survey, LLVMTypeRef type) {
    const struct host_llvm *llvm = survey->llvm;
    if (!llvm->TypeIsSized(type))
        return false;
    bool has_wide_field = false;
    for (unsigned i = 0, count = llvm->CountStructElementTypes(type); i < count; i++) {
        if (!is_wide(survey, llvm->StructGetTypeAtIndex(type, i)) || llvm->IsPackedStruct(type))
            continue;
        has_wide_field = true;
        if (llvm->OffsetOfElement(survey->layout, type, i) % WIDE_ALIGNMENT ||
            llvm->ABISizeOfType(survey->layout, type) % WIDE_ALIGNMENT)
            survey->moved = type;
    }
    return has_wide_field;
}

/* Whether an integer of more than 64 bits decides the type's alignment. Notes any struct in it that would change. */
static bool is_wide(struct survey *survey, LLVMTypeRef type) {
    const struct host_llvm *llvm = survey->llvm;
    LLVMTypeKind kind = llvm->GetTypeKind(type);
    if (kind == LLVMIntegerTypeKind)
        return llvm->GetIntTypeWidth(type) > 64;
    if (kind == LLVMArrayTypeKind)
        return is_wide(survey, llvm->GetElementType(type));
    if (kind != LLVMStructTypeKind)
        return false;
    size_t place = hash_word(0, (uintptr_t)type) % COUNT_OF(survey->seen);
    if (survey->seen[place].type != type) {
        survey->seen[place].is_wide = is_wide_struct(survey, type);
        survey->seen[place].type = type;
    }
    return survey->seen[place].is_wide;
}

/* Addresses may be computed in constants, at any depth. */
static void survey_operands(struct survey *survey, LLVMValueRef user) {
    const struct host_llvm *llvm = survey->llvm;
    for (int i = 0, count = llvm->GetNumOperands(user); i < count; i++) {
        LLVMValueRef operand = llvm->GetOperand(user, (unsigned)i);
        LLVMValueKind kind = llvm->GetValueKind(operand);
        if (kind == LLVMConstantExprValueKind && llvm->GetConstOpcode(operand) == LLVMGetElementPtr)
            is_wide(survey, llvm->GetGEPSourceElementType(operand));
        if (kind == LLVMConstantExprValueKind || kind == LLVMConstantStructValueKind ||
            kind == LLVMConstantArrayValueKind)
            survey_operands(survey, operand);
    }
}

static void survey_instruction(struct survey *survey, LLVMValueRef instruction) {
    const struct host_llvm *llvm = survey->llvm;
    LLVMOpcode opcode = llvm->GetInstructionOpcode(instruction);
    if (opcode == LLVMGetElementPtr)
        is_wide(survey, llvm->GetGEPSourceElementType(instruction));
    else if (opcode == LLVMAlloca)
        is_wide(survey, llvm->GetAllocatedType(instruction));
    else if (opcode == LLVMLoad || opcode == LLVMStore)
        is_wide(survey, llvm->TypeOf(opcode == LLVMLoad ? instruction : llvm->GetOperand(instruction, 0)));
    survey_operands(survey, instruction);
}

/* Thaw's LLVM would do this as it reads the bitcode, but slowly, by a regular expression. */
static void raise_alignment(const struct host_llvm *llvm, LLVMModuleRef module) {
    const char *layout = llvm->GetDataLayoutStr(module), *floats = strstr(layout, "-f80");
    struct buffer raised = {0};
    if (floats)
        buffer_printf(&raised, "%.*s-i128:128%s", (int)(floats - layout), layout, floats);
    if (raised.size)
        llvm->SetDataLayout(module, text_of(&raised));
    buffer_free(&raised);
}

LLVMErrorRef align_wide_integers(const struct host_llvm *llvm, LLVMModuleRef module) {
    if (llvm->version >= 18)
        return NULL;
    struct survey survey = {.llvm = llvm, .layout = llvm->GetModuleDataLayout(module)};
    for (LLVMValueRef variable = llvm->GetFirstGlobal(module); variable; variable = llvm->GetNextGlobal(variable)) {
        is_wide(&survey, llvm->GlobalGetValueType(variable));
        survey_operands(&survey, variable);
    }
    for (LLVMValueRef function = llvm->GetFirstFunction(module); function; function = llvm->GetNextFunction(function))
        for (LLVMBasicBlockRef block = llvm->GetFirstBasicBlock(function); block;
             block = llvm->GetNextBasicBlock(block))
            for (LLVMValueRef each = llvm->GetFirstInstruction(block); each; each = llvm->GetNextInstruction(each))
                survey_instruction(&survey, each);
    if (!survey.moved) {
        raise_alignment(llvm, module);
        return NULL;
    }
    char *type = llvm->PrintTypeToString(survey.moved);
    LLVMErrorRef error = make_error(llvm,
                                    "LLVM %u aligns i128 to 8 bytes and Thaw's LLVM to 16, which would change %s; pad "
                                    "or pack the struct, or use LLVM 18 or later",
                                    llvm->version, type);
    llvm->DisposeMessage(type);
    return error;
}
