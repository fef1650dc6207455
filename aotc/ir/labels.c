/*
 * Decides whether a method that takes the addresses of its labels can move. It can if no such address outlives the
 * call that formed it, since an active body stays where it is. Addresses may therefore lie in registers, in locals that
 * do not escape, and in read-only tables that only this method uses; those tables travel with the body.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <llvm-c/Comdat.h>
#include <stdio.h>

enum { WORD_SIZE = 8, DEPTH_LIMIT = 3 };

/* At depth 0 the value may be a label's address. At depth n + 1 it points to memory that may hold one of depth n. */
struct carrier {
    LLVMValueRef value;
    uintptr_t depth;
};

struct search {
    struct compilation *job;
    LLVMValueRef function;
    struct buffer carriers, tables;
    struct name_map seen;
};

static bool carry(struct search *search, LLVMValueRef value, uintptr_t depth) {
    struct carrier carrier = {value, depth};
    if (!value || depth > DEPTH_LIMIT)
        return false;
    if (name_map_find(&search->seen, (const char *)&carrier, sizeof carrier) != NAME_ABSENT)
        return true;
    struct carrier *key = compilation_allocate(search->job, sizeof carrier);
    if (!key)
        return false;
    *key = carrier;
    name_map_add(&search->seen, (const char *)key, sizeof *key, 0);
    buffer_append(&search->carriers, &carrier, sizeof carrier);
    return !search->seen.failed && !search->carriers.failed;
}

static LLVMValueRef local_behind(LLVMValueRef pointer) {
    while (LLVMIsAGetElementPtrInst(pointer))
        pointer = LLVMGetOperand(pointer, 0);
    return LLVMIsAAllocaInst(pointer);
}

static bool is_own_label(const struct search *search, LLVMValueRef value) {
    return LLVMIsABlockAddress(value) && LLVMGetBlockAddressFunction(value) == search->function;
}

static bool holds_only_labels(const struct search *search, LLVMValueRef value) {
    if (!LLVMIsAConstantArray(value) && !LLVMIsAConstantStruct(value))
        return is_own_label(search, value) || LLVMIsAConstantPointerNull(value) || LLVMIsAConstantAggregateZero(value);
    for (int i = 0; i < LLVMGetNumOperands(value); i++)
        if (!holds_only_labels(search, LLVMGetOperand(value, (unsigned)i)))
            return false;
    return true;
}

static bool adopt_table(struct search *search, LLVMValueRef table) {
    LLVMLinkage linkage = LLVMGetLinkage(table);
    bool comes_with_function =
        LLVMGetComdat(search->function) && (linkage == LLVMLinkOnceODRLinkage || linkage == LLVMWeakODRLinkage);
    if (!(is_local(table) || comes_with_function) || LLVMIsThreadLocal(table) || *section_of(table) ||
        !holds_only_labels(search, LLVMGetInitializer(table)))
        return false;
    buffer_append(&search->tables, &table, sizeof(LLVMValueRef));
    return carry(search, table, 1);
}

static bool is_label_as_integer(const struct search *search, LLVMValueRef value) {
    return LLVMIsAConstantExpr(value) && LLVMGetConstOpcode(value) == LLVMPtrToInt &&
           is_own_label(search, LLVMGetOperand(value, 0));
}

/* A moved table is aligned to a word only, so what reads it must not assume more. */
static bool follow_load(struct search *search, LLVMValueRef load, uintptr_t depth) {
    if (depth && LLVMGetAlignment(load) > WORD_SIZE && LLVMGetOrdering(load) == LLVMAtomicOrderingNotAtomic)
        LLVMSetAlignment(load, WORD_SIZE);
    return depth && carry(search, load, depth - 1);
}

static bool follow_call(struct search *search, LLVMValueRef call, bool is_first_operand, uintptr_t depth) {
    LLVMValueRef callee = direct_callee(call);
    const char *name = callee ? name_of(callee) : "";
    if (starts_with(name, "llvm.lifetime."))
        return true;
    if (!depth || !is_one_of(name, "llvm.memcpy.* llvm.memmove.* llvm.memset.*"))
        return false;
    LLVMValueRef destination = local_behind(LLVMGetOperand(call, 0));
    if (!is_first_operand)
        LLVMRemoveCallSiteEnumAttribute(call, 2, attribute_kind("align"));
    return carry(search, destination, depth);
}

/* False if the use lets an address escape. */
static bool follow(struct search *search, LLVMUseRef use, uintptr_t depth) {
    LLVMValueRef user = LLVMGetUser(use);
    if (LLVMIsAGlobalValue(user))
        return !depth && LLVMIsAGlobalVariable(user) && adopt_table(search, user);
    bool is_instruction = LLVMIsAInstruction(user);
    if (!is_instruction && !LLVMIsAConstantExpr(user))
        return carry(search, user, depth);
    if (is_instruction && LLVMGetBasicBlockParent(LLVMGetInstructionParent(user)) != search->function)
        return false;
    bool is_first_operand = LLVMGetOperandUse(user, 0) == use;
    switch (is_instruction ? LLVMGetInstructionOpcode(user) : LLVMGetConstOpcode(user)) {
    case LLVMIndirectBr:
    case LLVMICmp:
        return true;
    case LLVMSub: /* the distance between two labels is the same everywhere */
        return (is_label_as_integer(search, LLVMGetOperand(user, 0)) &&
                is_label_as_integer(search, LLVMGetOperand(user, 1))) ||
               carry(search, user, depth);
    case LLVMAdd:
    case LLVMBitCast:
    case LLVMExtractElement:
    case LLVMFreeze:
    case LLVMGetElementPtr:
    case LLVMInsertElement:
    case LLVMIntToPtr:
    case LLVMPHI:
    case LLVMPtrToInt:
    case LLVMSelect:
    case LLVMShuffleVector:
        return carry(search, user, depth);
    case LLVMLoad:
        return follow_load(search, user, depth);
    case LLVMStore:
        return carry(search, local_behind(LLVMGetOperand(user, 1)), depth + is_first_operand);
    case LLVMCall:
        return follow_call(search, user, is_first_operand, depth);
    default:
        return false;
    }
}

static bool labels_stay_inside(struct search *search) {
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(search->function); block;
         block = LLVMGetNextBasicBlock(block))
        FOR_EACH_USE (use, LLVMBasicBlockAsValue(block))
            if (LLVMIsABlockAddress(LLVMGetUser(use)) && !carry(search, LLVMGetUser(use), 0))
                return false;
    for (size_t i = 0; i < BUFFER_COUNT(&search->carriers, struct carrier); i++) {
        struct carrier carrier = BUFFER_ITEMS(&search->carriers, struct carrier)[i];
        FOR_EACH_USE (use, carrier.value)
            if (!follow(search, use, carrier.depth))
                return false;
    }
    return true;
}

/* __builtin_setjmp stores where to resume, and a fiber that it suspends leaves no return address behind. */
static bool stores_resume_address(LLVMValueRef function, LLVMValueRef builtin_setjmp) {
    FOR_EACH_INSTRUCTION (instruction, function)
        if (direct_callee(instruction) == builtin_setjmp)
            return true;
    return false;
}

/* An inline function's table is in a COMDAT group of its own. The group stays, emptied, so that a linker which keeps
 * this copy of the function still drops the tables of other copies. */
static LLVMValueRef make_private_copy(LLVMValueRef table) {
    LLVMTypeRef type = LLVMGlobalGetValueType(table);
    LLVMValueRef copy = LLVMAddGlobal(LLVMGetGlobalParent(table), type, "thaw.table");
    LLVMSetLinkage(copy, LLVMPrivateLinkage);
    LLVMSetInitializer(copy, LLVMGetInitializer(table));
    LLVMSetInitializer(table, LLVMConstNull(type));
    LLVMReplaceAllUsesWith(table, copy);
    return copy;
}

static void mark_tables(const struct search *search, uint32_t index) {
    char mark[sizeof LABELS_MARK + 10];
    snprintf(mark, sizeof mark, LABELS_MARK "%u", index);
    for (size_t i = 0; i < BUFFER_COUNT(&search->tables, LLVMValueRef); i++) {
        LLVMValueRef table = BUFFER_ITEMS(&search->tables, LLVMValueRef)[i];
        if (!is_local(table))
            table = make_private_copy(table);
        LLVMSetSection(table, mark);
        LLVMSetGlobalConstant(table, true);
        LLVMSetAlignment(table, WORD_SIZE);
        LLVMSetComdat(table, LLVMGetComdat(search->function));
        method_at(search->job, index)->has_labels = true;
    }
}

int place_labels(struct compilation *job) {
    LLVMValueRef builtin_setjmp = LLVMGetNamedFunction(job->module, "llvm.eh.sjlj.setjmp");
    for (uint32_t i = 0; i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        if (method->record.pin)
            continue;
        struct search search = {.job = job, .function = method->function};
        if (!labels_stay_inside(&search) || (builtin_setjmp && stores_resume_address(method->function, builtin_setjmp)))
            pin(method, PIN_LABELS_ESCAPE);
        else
            mark_tables(&search, i);
        job->out_of_memory |= search.carriers.failed || search.tables.failed || search.seen.failed;
        buffer_free(&search.carriers);
        buffer_free(&search.tables);
        name_map_free(&search.seen);
    }
    return 0;
}
