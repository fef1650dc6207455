#include "aotc/ir/ir.h"

#include "base/strings.h"

#include <llvm-c/Comdat.h>

LLVMValueRef next_global(LLVMModuleRef module, LLVMValueRef global) {
    static const struct {
        LLVMValueKind kind;
        LLVMValueRef (*first)(LLVMModuleRef);
        LLVMValueRef (*next)(LLVMValueRef);
    } lists[] = {
        {LLVMFunctionValueKind, LLVMGetFirstFunction, LLVMGetNextFunction},
        {LLVMGlobalVariableValueKind, LLVMGetFirstGlobal, LLVMGetNextGlobal},
        {LLVMGlobalAliasValueKind, LLVMGetFirstGlobalAlias, LLVMGetNextGlobalAlias},
        {LLVMGlobalIFuncValueKind, LLVMGetFirstGlobalIFunc, LLVMGetNextGlobalIFunc},
    };
    bool reached = !global;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        LLVMValueRef next = NULL;
        if (reached) {
            next = lists[i].first(module);
        } else if (LLVMGetValueKind(global) == lists[i].kind) {
            next = lists[i].next(global);
            reached = true;
        }
        if (next)
            return next;
    }
    return NULL;
}

LLVMValueRef first_instruction(LLVMValueRef function) {
    LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function);
    return block ? LLVMGetFirstInstruction(block) : NULL;
}

LLVMValueRef next_instruction(LLVMValueRef instruction) {
    LLVMValueRef next = LLVMGetNextInstruction(instruction);
    if (next)
        return next;
    LLVMBasicBlockRef block = LLVMGetNextBasicBlock(LLVMGetInstructionParent(instruction));
    return block ? LLVMGetFirstInstruction(block) : NULL;
}

const char *name_of(LLVMValueRef value) {
    size_t length;
    const char *name = LLVMGetValueName2(value, &length);
    return length ? name + (name[0] == '\1') : "";
}

const char *section_of(LLVMValueRef global) {
    const char *section = LLVMGetSection(global);
    return section ? section : "";
}

bool is_local(LLVMValueRef global) {
    LLVMLinkage linkage = LLVMGetLinkage(global);
    return linkage == LLVMInternalLinkage || linkage == LLVMPrivateLinkage;
}

bool is_anonymous_constant(LLVMValueRef variable) {
    return LLVMGetLinkage(variable) == LLVMPrivateLinkage && LLVMIsGlobalConstant(variable);
}

bool is_emitted(LLVMValueRef global) {
    LLVMLinkage linkage = LLVMGetLinkage(global);
    if (LLVMIsDeclaration(global) || linkage == LLVMAvailableExternallyLinkage || linkage == LLVMAppendingLinkage)
        return false;
    return !LLVMIsAGlobalVariable(global) || !same_text(section_of(global), "llvm.metadata");
}

bool is_strong(LLVMValueRef global) {
    return LLVMGetLinkage(global) == LLVMExternalLinkage && !LLVMIsDeclaration(global) &&
           !(LLVMIsAGlobalObject(global) && LLVMGetComdat(global));
}

LLVMMetadataRef attached_metadata(LLVMValueRef global, const char *name, unsigned rank) {
    unsigned kind = LLVMGetMDKindIDInContext(LLVMGetTypeContext(LLVMTypeOf(global)), name, (unsigned)strlen(name));
    size_t count;
    LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(global, &count);
    LLVMMetadataRef found = NULL;
    for (unsigned i = 0; !found && i < count; i++)
        if (LLVMValueMetadataEntriesGetKind(entries, i) == kind && !rank--)
            found = LLVMValueMetadataEntriesGetMetadata(entries, i);
    LLVMDisposeValueMetadataEntries(entries);
    return found;
}

bool is_call(LLVMValueRef value) {
    return LLVMIsACallInst(value) || LLVMIsAInvokeInst(value);
}

bool is_callee_use(LLVMUseRef use) {
    LLVMValueRef user = LLVMGetUser(use);
    return is_call(user) && LLVMGetOperandUse(user, (unsigned)LLVMGetNumOperands(user) - 1) == use;
}

LLVMValueRef follow_aliases(LLVMValueRef value) {
    while (LLVMIsAGlobalAlias(value))
        value = LLVMAliasGetAliasee(value);
    return value;
}

LLVMValueRef direct_callee(LLVMValueRef instruction) {
    return is_call(instruction) ? LLVMIsAFunction(follow_aliases(LLVMGetCalledValue(instruction))) : NULL;
}

unsigned attribute_kind(const char *name) {
    return LLVMGetEnumAttributeKindForName(name, strlen(name));
}

bool has_attribute(LLVMValueRef function, const char *name) {
    unsigned kind = attribute_kind(name);
    return kind ? LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, kind)
                : LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, (unsigned)strlen(name));
}

void remove_attribute(LLVMValueRef function, const char *name) {
    unsigned kind = attribute_kind(name);
    if (kind)
        LLVMRemoveEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, kind);
    else
        LLVMRemoveStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, (unsigned)strlen(name));
}

void add_attribute(LLVMValueRef function, const char *name, uint64_t value) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    unsigned kind = attribute_kind(name);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            kind ? LLVMCreateEnumAttribute(context, kind, value)
                                 : LLVMCreateStringAttribute(context, name, (unsigned)strlen(name), "", 0));
}

void move_blocks(LLVMValueRef from, LLVMValueRef to) {
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(from));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(to, block);
    }
}

LLVMValueRef declare_like(LLVMModuleRef module, LLVMValueRef global, const char *name) {
    LLVMTypeRef type = LLVMGlobalGetValueType(global);
    if (LLVMGetTypeKind(type) == LLVMFunctionTypeKind)
        return LLVMAddFunction(module, name, type);
    LLVMValueRef variable = LLVMIsAGlobalVariable(follow_aliases(global));
    LLVMValueRef declared =
        LLVMAddGlobalInAddressSpace(module, type, name, LLVMGetPointerAddressSpace(LLVMTypeOf(global)));
    LLVMSetThreadLocal(declared, variable && LLVMIsThreadLocal(variable));
    LLVMSetGlobalConstant(declared, variable && LLVMIsGlobalConstant(variable));
    LLVMSetAlignment(declared, variable ? LLVMGetAlignment(variable) : 0);
    return declared;
}

void append_module_text(LLVMModuleRef module, struct buffer *text) {
    char *printed = LLVMPrintModuleToString(module);
    text->failed |= !printed;
    buffer_append(text, printed, printed ? strlen(printed) : 0);
    LLVMDisposeMessage(printed);
}

void copy_attributes_at(LLVMValueRef from, LLVMValueRef to, LLVMAttributeIndex index, struct buffer *room) {
    unsigned count = LLVMGetAttributeCountAtIndex(from, index);
    room->size = 0;
    LLVMAttributeRef *attributes = count ? buffer_extend(room, count * sizeof(LLVMAttributeRef)) : NULL;
    if (!attributes)
        return;
    LLVMGetAttributesAtIndex(from, index, attributes);
    for (unsigned i = 0; i < count; i++)
        LLVMAddAttributeAtIndex(to, index, attributes[i]);
}

const char *assembly_prefix(LLVMValueRef global) {
    size_t length;
    bool mangled = LLVMGetValueName2(global, &length)[0] != '\1';
    return mangled && LLVMGetLinkage(global) == LLVMPrivateLinkage ? ".L" : "";
}
