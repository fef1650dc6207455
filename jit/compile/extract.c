/*
 * Moves functions from a unit's IR into a batch, at a cost that does not depend on the unit's size. The C API cannot
 * clone a function, so its blocks are moved, and each constant that they use is rebuilt on the batch's own globals.
 */
#include "aotc/compilation.h"
#include "jit/compile/unit_ir.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "jit/compile/handlers.h"
#include "jit/compile/lines.h"

#include <ctype.h>
#include <llvm-c/Target.h>
#include <stdio.h>
#include <stdlib.h>

/* A larger constant is a table that no optimiser would look into. */
enum { SHOWN_CONSTANT_LIMIT = 4096 };

/* LLVM knows these by name: it inlines only within one personality routine, and expands a short comparison. So all the
 * units of a batch share one declaration of each. */
#define COMPARISONS "memcmp bcmp"
#define SHARED_FUNCTIONS KNOWN_PERSONALITIES " " COMPARISONS

static LLVMValueRef rebuild(struct batch *batch, LLVMValueRef constant);

/* The module flags that affect code generation. The others concern the file as a whole, or how it is linked. */
static const char *const code_flags[] = {
    "wchar_size",
    "cf-protection-branch",
    "cf-protection-return",
    "stack-protector-guard",
    "stack-protector-guard-offset",
    "stack-protector-guard-reg",
    "stack-protector-guard-symbol",
    "override-stack-alignment",
    "SkipRaxSetup",
};

static LLVMMetadataRef flag_of(const struct unit_ir *ir, const char *name) {
    return LLVMGetModuleFlag(ir->module, name, strlen(name));
}

static bool defines_shared_function(const struct unit_ir *ir) {
    for (const char *name = SHARED_FUNCTIONS; *name; name += strspn(name, " ")) {
        size_t length = strcspn(name, " ");
        uint32_t link = name_map_find(&ir->links_by_name, name, length);
        if (link != NAME_ABSENT && has_definition(ir, link))
            return true;
        name += length;
    }
    return false;
}

bool can_share_batch(const struct unit_ir *one, const struct unit_ir *other) {
    if (defines_shared_function(one) || defines_shared_function(other))
        return false;
    for (size_t i = 0; i < COUNT_OF(code_flags); i++)
        if (flag_of(one, code_flags[i]) != flag_of(other, code_flags[i]))
            return false;
    return same_text(LLVMGetDataLayoutStr(one->module), LLVMGetDataLayoutStr(other->module));
}

static LLVMModuleRef create_module(const struct unit_ir *ir) {
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("", ir->context);
    LLVMSetDataLayout(module, LLVMGetDataLayoutStr(ir->module));
    for (const char *const *name = code_flags; name < code_flags + COUNT_OF(code_flags); name++)
        if (flag_of(ir, *name))
            LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorOverride, *name, strlen(*name), flag_of(ir, *name));
    return module;
}

bool batch_begin(struct unit_ir *ir, enum batch_use use, LLVMModuleRef module, struct batch *out) {
    *out = (struct batch){ir, .use = use};
    if (!(out->copies = calloc(ir->header->link_count + 1, sizeof(LLVMValueRef))))
        return false;
    out->module = module ? module : create_module(ir);
    out->unfilled.failed = !share_line_tables(ir->module, out->module);
    return true;
}

/* ---- Declarations ---- */

/* An alias may have been overridden, so it gets none of its function's attributes. `unnamed_addr` keeps the optimiser
 * from assuming that its address differs from the function's. */
static LLVMValueRef declare_function(struct batch *batch, LLVMValueRef global, const char *name) {
    LLVMValueRef copy = LLVMAddFunction(batch->module, name, LLVMGlobalGetValueType(global));
    if (LLVMIsAFunction(global))
        batch->unfilled.failed |= !copy_function_attributes(global, copy);
    else
        LLVMSetUnnamedAddress(copy, LLVMGlobalUnnamedAddr);
    return copy;
}

static LLVMValueRef declare_variable(struct batch *batch, LLVMValueRef global, const char *name) {
    LLVMValueRef variable = LLVMIsAGlobalVariable(follow_aliases(global));
    LLVMValueRef copy = LLVMAddGlobalInAddressSpace(batch->module, LLVMGlobalGetValueType(global), name,
                                                    LLVMGetPointerAddressSpace(LLVMTypeOf(global)));
    LLVMSetThreadLocal(copy, variable && LLVMIsThreadLocal(variable));
    /* The caller may write a variable that a foreign unit only declares `const`. */
    LLVMSetGlobalConstant(copy, variable && LLVMIsGlobalConstant(variable) &&
                                    !(batch->ir->is_foreign && LLVMIsDeclaration(variable)));
    LLVMSetAlignment(copy, variable ? LLVMGetAlignment(variable) : 1);
    return copy;
}

static LLVMValueRef declare(struct batch *batch, LLVMValueRef global, const char *name) {
    bool is_function = LLVMGetTypeKind(LLVMGlobalGetValueType(global)) == LLVMFunctionTypeKind;
    return is_function ? declare_function(batch, global, name) : declare_variable(batch, global, name);
}

static bool is_plain_data(const struct unit_ir *ir, LLVMValueRef constant) {
    if (LLVMIsAGlobalValue(constant)) {
        uint32_t link = link_of_global(ir, constant);
        return link != NAME_ABSENT && snapshot_links(ir->header)[link].distance && !is_variable_alias(constant);
    }
    if (!LLVMIsAConstantArray(constant) && !LLVMIsAConstantStruct(constant))
        return !LLVMGetNumOperands(constant);
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
        if (!is_plain_data(ir, LLVMGetOperand(constant, (unsigned)i)))
            return false;
    return true;
}

static bool is_worth_showing(const struct unit_ir *ir, LLVMValueRef global) {
    LLVMValueRef contents = LLVMIsAGlobalVariable(global) ? LLVMGetInitializer(global) : NULL;
    return contents && is_local(global) && LLVMIsGlobalConstant(global) && !LLVMIsThreadLocal(global) &&
           !LLVMIsExternallyInitialized(global) &&
           LLVMABISizeOfType(LLVMGetModuleDataLayout(ir->module), LLVMTypeOf(contents)) <= SHOWN_CONSTANT_LIMIT &&
           is_plain_data(ir, contents);
}

/* Moves a table of labels into the batch. Left in the unit's IR, it would keep the labels in use and pin the method. */
static void take_label_table(struct batch *batch, LLVMValueRef table, LLVMValueRef copy) {
    LLVMSetInitializer(copy, rebuild(batch, LLVMGetInitializer(table)));
    LLVMSetLinkage(copy, LLVMPrivateLinkage);
    LLVMSetInitializer(table, NULL);
}

/* A plain object gets six-byte calls only if it treats every function as a far one. */
static bool is_reached_directly(const struct batch *batch, uint32_t link, LLVMValueRef copy) {
    return !(link_flags(batch->ir, link) & LINK_IS_INDIRECT) &&
           (LLVMIsAFunction(copy) ? batch->use != FOR_PLAIN_OBJECT : !LLVMIsThreadLocal(copy));
}

bool has_definition(const struct unit_ir *ir, uint32_t link) {
    return ir->is_taken[link] || is_emitted(ir->globals[link]);
}

bool is_own(const struct unit_ir *ir, uint32_t link) {
    return !(link_flags(ir, link) & LINK_IS_INDIRECT) && has_definition(ir, link);
}

/* The optimiser must recognise the C library's functions, and needs no other name. One that is not an identifier may
 * mean something to the assembler, or be among those that a batch uses itself. */
static bool has_ordinary_name(LLVMValueRef global) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    size_t length;
    const char *name = LLVMGetValueName2(global, &length);
    return length && strspn(name, letters) == length && !isdigit((unsigned char)*name) &&
           !same_text(name, "__tls_get_addr") && !same_text(name, "_GLOBAL_OFFSET_TABLE_");
}

/* A foreign unit that takes a comparison's address needs its own link for that, since the home's may lead to the PLT.
 */
static bool keeps_name(const struct unit_ir *ir, uint32_t link) {
    LLVMValueRef global = ir->globals[link];
    if (is_local(global) || !has_ordinary_name(global))
        return false;
    return !ir->is_foreign || (LLVMIsAFunction(global) &&
                               is_one_of(name_of(global), link_flags(ir, link) & LINK_IS_INDIRECT ? KNOWN_PERSONALITIES
                                                                                                  : SHARED_FUNCTIONS));
}

LLVMValueRef batch_global(struct batch *batch, uint32_t link) {
    if (batch->copies[link])
        return batch->copies[link];
    LLVMValueRef global = batch->ir->globals[link];
    char numbered[sizeof LINK_PREFIX + 10];
    snprintf(numbered, sizeof numbered, LINK_PREFIX "%u", batch->ir->first_link + link);
    const char *name = keeps_name(batch->ir, link) ? name_of(global) : numbered;
    if ((batch->copies[link] = LLVMGetNamedFunction(batch->module, name)))
        return batch->copies[link];
    LLVMValueRef copy = declare(batch, global, name);
    batch->copies[link] = copy;
    if (is_label_table(global))
        take_label_table(batch, global, copy);
    else if (LLVMGetLinkage(global) == LLVMExternalWeakLinkage)
        LLVMSetLinkage(copy, LLVMExternalWeakLinkage);
    else if (is_reached_directly(batch, link, copy))
        LLVMSetVisibility(copy, LLVMHiddenVisibility);
    if (LLVMIsAFunction(copy) && (!(batch->ir->header->flags & SNAPSHOT_IS_FOR_LOADER) || is_own(batch->ir, link)))
        add_attribute(copy, NEARBY_ATTRIBUTE, 0);
    if (batch->use == FOR_OPTIMISER && is_worth_showing(batch->ir, global))
        buffer_append32(&batch->unfilled, link);
    return copy;
}

static LLVMValueRef rebuild_global(struct batch *batch, LLVMValueRef global) {
    uint32_t link = link_of_global(batch->ir, global);
    if (link != NAME_ABSENT)
        return batch_global(batch, link);
    LLVMValueRef intrinsic = LLVMGetNamedFunction(batch->module, name_of(global));
    return intrinsic ? intrinsic : declare(batch, global, name_of(global));
}

/* ---- Constants ---- */

/* survey.c allows no expression but getelementptr and those that have a builder. */
static LLVMValueRef rebuild_expression(LLVMValueRef constant, LLVMValueRef *parts, unsigned count) {
    const struct constant_builder *builder = constant_builder_for(constant);
    if (builder)
        return builder->cast ? builder->cast(parts[0], LLVMTypeOf(constant)) : builder->binary(parts[0], parts[1]);
    return LLVMConstGEPWithNoWrapFlags(LLVMGetGEPSourceElementType(constant), parts[0], parts + 1, count - 1,
                                       LLVMGEPGetNoWrapFlags(constant));
}

static LLVMValueRef rebuild_from_parts(LLVMValueRef constant, LLVMValueRef *parts, unsigned count) {
    LLVMTypeRef type = LLVMTypeOf(constant);
    switch (LLVMGetValueKind(constant)) {
    case LLVMConstantArrayValueKind:
        return LLVMConstArray2(LLVMGetElementType(type), parts, count);
    case LLVMConstantStructValueKind:
        return LLVMConstNamedStruct(type, parts, count);
    case LLVMConstantVectorValueKind:
        return LLVMConstVector(parts, count);
    default:
        return rebuild_expression(constant, parts, count);
    }
}

static LLVMValueRef rebuild(struct batch *batch, LLVMValueRef constant) {
    if (LLVMIsAGlobalValue(constant))
        return rebuild_global(batch, constant);
    if (LLVMIsABlockAddress(constant)) {
        LLVMBasicBlockRef block = LLVMGetBlockAddressBasicBlock(constant);
        return LLVMBlockAddress(LLVMGetBasicBlockParent(block), block);
    }
    unsigned count = (unsigned)LLVMGetNumOperands(constant);
    LLVMValueRef *parts = count ? calloc(count, sizeof(LLVMValueRef)) : NULL;
    batch->unfilled.failed |= count && !parts;
    if (!parts)
        return constant;
    for (unsigned i = 0; i < count; i++)
        parts[i] = rebuild(batch, LLVMGetOperand(constant, i));
    LLVMValueRef rebuilt = rebuild_from_parts(constant, parts, count);
    free(parts);
    return rebuilt;
}

/* ---- Bodies ---- */

LLVMValueRef batch_take(struct batch *batch, uint32_t link, bool is_emitted) {
    LLVMValueRef function = unit_ir_function(batch->ir, link), copy = batch_global(batch, link);
    batch->ir->is_taken[link] = true;
    move_blocks(function, copy);
    move_subprogram(function, copy);
    for (unsigned i = 0; i < LLVMCountParams(function); i++)
        LLVMReplaceAllUsesWith(LLVMGetParam(function, i), LLVMGetParam(copy, i));
    FOR_EACH_INSTRUCTION (instruction, copy) {
        for (unsigned i = 0, count = (unsigned)LLVMGetNumOperands(instruction); i < count; i++) {
            LLVMValueRef operand = LLVMGetOperand(instruction, i);
            if (LLVMIsConstant(operand) && !LLVMIsAConstantInt(operand))
                LLVMSetOperand(instruction, i, rebuild(batch, operand));
        }
    }
    if (LLVMHasPersonalityFn(function))
        LLVMSetPersonalityFn(copy, rebuild(batch, LLVMGetPersonalityFn(function)));
    /* With either linkage, the optimiser assumes nothing from this body about the version that a call will reach. */
    LLVMSetLinkage(copy, is_emitted ? LLVMWeakODRLinkage : LLVMAvailableExternallyLinkage);
    return copy;
}

bool batch_end(struct batch *batch) {
    for (size_t i = 0; i < BUFFER_COUNT(&batch->unfilled, uint32_t); i++) {
        uint32_t link = BUFFER_ITEMS(&batch->unfilled, uint32_t)[i];
        LLVMSetInitializer(batch->copies[link], rebuild(batch, LLVMGetInitializer(batch->ir->globals[link])));
        LLVMSetLinkage(batch->copies[link], LLVMAvailableExternallyLinkage);
    }
    bool is_whole = !batch->unfilled.failed;
    buffer_free(&batch->unfilled);
    free(batch->copies);
    return is_whole;
}
