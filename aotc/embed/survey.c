#include "aotc/embed/survey.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "format/snapshot.h"

#include <llvm-c/BitReader.h>
#include <llvm-c/Comdat.h>
#include <llvm-c/Target.h>
#include <stdlib.h>

enum { INTERPRETER_CASES = 32 };

bool is_linked(LLVMValueRef global) {
    return !is_one_of(name_of(global), "llvm.* thaw.cell thaw.cell.*");
}

bool is_reachable(LLVMValueRef global) {
    LLVMValueRef object = LLVMIsAGlobalObject(follow_aliases(global));
    if (LLVMIsAGlobalVariable(global) && same_text(section_of(global), "llvm.metadata"))
        return false;
    return !is_local(global) || !object || !LLVMGetComdat(object);
}

bool is_variable_alias(LLVMValueRef global) {
    return LLVMIsAGlobalAlias(global) && LLVMGetTypeKind(LLVMGlobalGetValueType(global)) != LLVMFunctionTypeKind;
}

/* The function of the first label in the constant, or NULL. */
static LLVMValueRef owner_of_labels(LLVMValueRef constant) {
    if (!constant || LLVMIsAGlobalValue(constant))
        return NULL;
    LLVMValueRef owner = LLVMIsABlockAddress(constant) ? LLVMGetBlockAddressFunction(constant) : NULL;
    for (int i = 0; !owner && i < LLVMGetNumOperands(constant); i++)
        owner = owner_of_labels(LLVMGetOperand(constant, (unsigned)i));
    return owner;
}

bool is_label_table(LLVMValueRef global) {
    return LLVMIsAGlobalVariable(global) && owner_of_labels(LLVMGetInitializer(global));
}

bool copy_function_attributes(LLVMValueRef from, LLVMValueRef to) {
    struct buffer room = {0};
    LLVMSetFunctionCallConv(to, LLVMGetFunctionCallConv(from));
    copy_attributes_at(from, to, LLVMAttributeFunctionIndex, &room);
    for (unsigned i = 0; i <= LLVMCountParams(from); i++)
        copy_attributes_at(from, to, i, &room);
    bool had_room = !room.failed;
    buffer_free(&room);
    return had_room;
}

void forbid_inlining(LLVMValueRef function) {
    remove_attribute(function, "alwaysinline");
    add_attribute(function, "noinline", 0);
}

uint32_t count_instructions(LLVMValueRef function) {
    uint32_t count = 0;
    FOR_EACH_INSTRUCTION (instruction, function)
        count++;
    return count;
}

const char *string_attribute(LLVMValueRef function, const char *name, unsigned *length) {
    LLVMAttributeRef attribute =
        LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, (unsigned)strlen(name));
    *length = 0;
    return attribute ? LLVMGetStringAttributeValue(attribute, length) : NULL;
}

LLVMModuleRef read_bitcode_lazily(LLVMContextRef context, const void *bytes, size_t size) {
    LLVMModuleRef module = NULL;
    LLVMMemoryBufferRef bitcode = LLVMCreateMemoryBufferWithMemoryRange(bytes, size, "", false);
    if (LLVMGetBitcodeModuleInContext2(context, bitcode, &module)) /* on success, the module owns the buffer */
        LLVMDisposeMemoryBuffer(bitcode);
    return module;
}

/* ---- Control flow ---- */

struct visit {
    uint32_t block, next_successor;
};

/* An edge leads back if its end is on the path of a depth-first search. */
static bool find_back_edges(struct flow *flow) {
    enum { UNSEEN, ON_PATH, DONE };
    struct visit *path = calloc(flow->count, sizeof *path);
    uint8_t *states = calloc(flow->count, 1);
    bool has_room = path && states;
    for (size_t depth = has_room; depth;) {
        struct visit *visit = &path[depth - 1];
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[visit->block]);
        states[visit->block] = ON_PATH;
        if (visit->next_successor == LLVMGetNumSuccessors(end)) {
            states[visit->block] = DONE;
            depth--;
            continue;
        }
        uint32_t next = number_of(&flow->numbers, LLVMGetSuccessor(end, visit->next_successor++));
        flow->facts[visit->block].has_back_edge |= states[next] == ON_PATH;
        if (states[next] == UNSEEN)
            path[depth++] = (struct visit){next, 0};
    }
    free(path);
    free(states);
    return has_room;
}

static bool count_predecessors(struct flow *flow) {
    uint32_t *last_seen_from = calloc(flow->count, sizeof *last_seen_from);
    for (uint32_t i = 0; last_seen_from && i < flow->count; i++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[i]);
        for (unsigned j = 0; j < LLVMGetNumSuccessors(end); j++) {
            uint32_t next = number_of(&flow->numbers, LLVMGetSuccessor(end, j));
            flow->facts[next].predecessor_count += last_seen_from[next] != i + 1;
            last_seen_from[next] = i + 1;
        }
    }
    bool has_room = last_seen_from;
    free(last_seen_from);
    return has_room;
}

bool flow_read(LLVMValueRef function, struct flow *out) {
    *out = (struct flow){.count = LLVMCountBasicBlocks(function)};
    out->blocks = calloc(out->count, sizeof(LLVMBasicBlockRef));
    out->facts = calloc(out->count, sizeof *out->facts);
    if (!out->blocks || !out->facts)
        return false;
    LLVMGetBasicBlocks(function, out->blocks);
    struct name_map numbers = {0};
    number_pointers(&numbers, out->blocks, out->count);
    out->numbers = numbers;
    return !out->numbers.failed && find_back_edges(out) && count_predecessors(out);
}

void flow_free(struct flow *flow) {
    free(flow->blocks);
    free(flow->facts);
    name_map_free(&flow->numbers);
}

/* ---- What ties a function to its unit ---- */

static bool mentions_any(const char *text, size_t length, const char *words) {
    for (size_t size; *words; words += size + (words[size] == ' ')) {
        size = strcspn(words, " ");
        if (memmem(text, length, words, size))
            return true;
    }
    return false;
}

/* Whether inline assembly only works on registers and memory: it names no symbol, has no jump, and needs no
 * constant. Nor does it make a system call, which the loader must be able to see: see loader/program/raw_calls.h. */
static bool is_plain_assembly(LLVMValueRef assembly) {
    size_t length;
    const char *text = LLVMGetInlineAsmAsmString(assembly, &length);
    if (mentions_any(text, length, ". : @ rip RIP call CALL j J ret RET loop LOOP abs ABS xbegin syscall SYSCALL"))
        return false;
    text = LLVMGetInlineAsmConstraintString(assembly, &length);
    bool is_in_braces = false;
    for (size_t i = 0; i < length; i++) {
        is_in_braces = text[i] == '{' || (is_in_braces && text[i] != '}');
        if (!is_in_braces && strchr("insXIJKLMNOeZW", text[i]))
            return false;
    }
    return true;
}

const struct constant_builder *constant_builder_for(LLVMValueRef expression) {
    static const struct constant_builder builders[] = {
        {LLVMAdd, .binary = LLVMConstAdd},         {LLVMSub, .binary = LLVMConstSub},
        {LLVMXor, .binary = LLVMConstXor},         {LLVMTrunc, .cast = LLVMConstTrunc},
        {LLVMPtrToInt, .cast = LLVMConstPtrToInt}, {LLVMIntToPtr, .cast = LLVMConstIntToPtr},
        {LLVMBitCast, .cast = LLVMConstBitCast},   {LLVMAddrSpaceCast, .cast = LLVMConstAddrSpaceCast},
    };
    for (size_t i = 0; i < COUNT_OF(builders); i++)
        if (builders[i].opcode == LLVMGetConstOpcode(expression))
            return &builders[i];
    return NULL;
}

/* Whether jit/compile/extract.c can rebuild the constant in another module. */
static bool is_portable_constant(LLVMValueRef constant, LLVMValueRef function) {
    switch (LLVMGetValueKind(constant)) {
    case LLVMBlockAddressValueKind:
        return LLVMGetBlockAddressFunction(constant) == function;
    case LLVMGlobalVariableValueKind:
        if (is_label_table(constant))
            return is_local(constant) && owner_of_labels(LLVMGetInitializer(constant)) == function;
        return is_reachable(constant) && is_linked(constant);
    case LLVMFunctionValueKind:
    case LLVMGlobalAliasValueKind:
    case LLVMGlobalIFuncValueKind:
        return is_reachable(constant) && !is_variable_alias(constant);
    case LLVMConstantExprValueKind:
        if (LLVMGetConstOpcode(constant) != LLVMGetElementPtr && !constant_builder_for(constant))
            return false;
        break;
    case LLVMConstantArrayValueKind:
    case LLVMConstantStructValueKind:
    case LLVMConstantVectorValueKind:
        break;
    default:
        return !LLVMGetNumOperands(constant);
    }
    for (int i = 0; i < LLVMGetNumOperands(constant); i++)
        if (!is_portable_constant(LLVMGetOperand(constant, (unsigned)i), function))
            return false;
    return true;
}

bool is_tied_intrinsic(LLVMValueRef function) {
    return LLVMGetIntrinsicID(function) &&
           is_one_of(name_of(function), "llvm.experimental.stackmap llvm.experimental.patchpoint* llvm.eh.sjlj.* "
                                        "llvm.experimental.gc.* llvm.localescape llvm.localrecover llvm.coro.* "
                                        "llvm.experimental.deoptimize* llvm.objc.* llvm.memcpy.element.* "
                                        "llvm.memmove.element.* llvm.memset.element.* "
                                        "llvm.xray.* llvm.codeview.* llvm.x86.tile* llvm.x86.tdp*");
}

bool is_diagnosed(LLVMValueRef function) {
    return has_attribute(function, "dontcall-error") || has_attribute(function, "dontcall-warn");
}

static bool is_portable_call(LLVMValueRef call) {
    LLVMValueRef callee = LLVMGetCalledValue(call);
    if (LLVMIsAInlineAsm(callee))
        return is_plain_assembly(callee);
    if (!LLVMIsAFunction(callee))
        return true;
    if (!LLVMGetIntrinsicID(callee))
        return !is_diagnosed(callee);
    return !is_tied_intrinsic(callee) &&
           !(LLVMGetCallSiteStringAttribute(call, LLVMAttributeFunctionIndex, TRAP_FUNCTION, strlen(TRAP_FUNCTION)) &&
             is_one_of(name_of(callee), "llvm.trap llvm.debugtrap llvm.ubsantrap"));
}

/* The CPU decides whether such an access takes a lock in libatomic, and all accesses to a variable must agree. */
static bool is_wide_atomic(LLVMValueRef instruction, LLVMOpcode opcode, LLVMValueRef function) {
    bool is_access = opcode == LLVMLoad || opcode == LLVMStore;
    if (is_access ? !LLVMGetOrdering(instruction) : opcode != LLVMAtomicRMW && opcode != LLVMAtomicCmpXchg)
        return false;
    LLVMValueRef value = opcode == LLVMLoad ? instruction : LLVMGetOperand(instruction, opcode != LLVMStore);
    uint64_t size = LLVMStoreSizeOfType(LLVMGetModuleDataLayout(LLVMGetGlobalParent(function)), LLVMTypeOf(value));
    return size > sizeof(uint64_t) || size > LLVMGetAlignment(instruction);
}

/* With these fast-math flags, results depend on what the optimiser happens to do, and would differ between tiers. */
static bool has_loose_arithmetic(LLVMValueRef instruction, bool can_fuse) {
    LLVMFastMathFlags loose = LLVMFastMathAllowReassoc | LLVMFastMathAllowReciprocal | LLVMFastMathApproxFunc |
                              LLVMFastMathNoSignedZeros | (can_fuse ? LLVMFastMathAllowContract : 0);
    return LLVMCanValueUseFastMathFlags(instruction) && LLVMGetFastMathFlags(instruction) & loose;
}

/* Few versions of libgcc can round to bfloat. Compiling the function at once lets the load report what is missing. */
static bool makes_bfloat(LLVMValueRef instruction, LLVMOpcode opcode) {
    return opcode != LLVMLoad && LLVMGetTypeKind(scalar_of(LLVMTypeOf(instruction))) == LLVMBFloatTypeKind;
}

static bool is_portable(LLVMValueRef instruction, LLVMValueRef function, bool can_fuse) {
    LLVMOpcode opcode = LLVMGetInstructionOpcode(instruction);
    if (opcode == LLVMCallBr || is_wide_atomic(instruction, opcode, function) || makes_bfloat(instruction, opcode) ||
        has_loose_arithmetic(instruction, can_fuse) || (is_call(instruction) && !is_portable_call(instruction)))
        return false;
    for (int i = 0, count = LLVMGetNumOperands(instruction); i < count; i++) {
        LLVMValueRef operand = LLVMGetOperand(instruction, (unsigned)i);
        if (LLVMIsConstant(operand) && !is_portable_constant(operand, function))
            return false;
    }
    return true;
}

uint32_t survey_loops(LLVMValueRef function) {
    if (LLVMGetFirstBasicBlock(function) == LLVMGetLastBasicBlock(function))
        return 0;
    struct flow flow;
    bool has_loop = false, dispatches = false, is_read = flow_read(function, &flow);
    for (uint32_t i = 0; is_read && i < flow.count; i++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow.blocks[i]);
        has_loop |= flow.facts[i].has_back_edge;
        dispatches |= LLVMIsAIndirectBrInst(end) || LLVMGetNumSuccessors(end) >= INTERPRETER_CASES;
    }
    flow_free(&flow);
    return !has_loop ? 0 : LINK_HAS_LOOP | (dispatches ? LINK_IS_INTERPRETER : 0);
}

/* Counting would give such a function a call to make, and LLVM does not keep wide vectors whole around one. */
static bool keeps_all_registers(LLVMValueRef function) {
    unsigned convention = LLVMGetFunctionCallConv(function);
    return has_attribute(function, KEEPS_REGISTERS) || convention == LLVMAnyRegCallConv ||
           convention == LLVMPreserveAllCallConv || convention == LLVMX86INTRCallConv;
}

bool has_stack_protector(LLVMValueRef function) {
    return has_attribute(function, "ssp") || has_attribute(function, "sspstrong") || has_attribute(function, "sspreq");
}

/* Whether code generation adds a symbol that the IR does not name, as `mcount`, and that the program may define. */
static bool gets_implicit_symbols(LLVMValueRef function) {
    static const char *const attributes[] = {"instrument-function-entry-inlined", "instrument-function-exit-inlined",
                                             "fentry-call", "split-stack", "safestack"};
    static const char guard[] = "stack-protector-guard", guard_symbol[] = "stack-protector-guard-symbol";
    for (size_t i = 0; i < COUNT_OF(attributes); i++)
        if (has_attribute(function, attributes[i]))
            return true;
    unsigned length;
    const char *probe = string_attribute(function, "probe-stack", &length);
    if (probe && (length != strlen("inline-asm") || memcmp(probe, "inline-asm", length) != 0))
        return true;
    LLVMModuleRef module = LLVMGetGlobalParent(function);
    return has_stack_protector(function) && (LLVMGetModuleFlag(module, guard, strlen(guard)) ||
                                             LLVMGetModuleFlag(module, guard_symbol, strlen(guard_symbol)));
}

uint32_t survey_function(LLVMValueRef function, uint64_t *size) {
    LLVMLinkage linkage = LLVMGetLinkage(function);
    unsigned length;
    const char *features = string_attribute(function, "target-features", &length);
    bool can_fuse = !features || memmem(features, length, "+fma", strlen("+fma"));
    /* The first tier calls these functions for even a small copy, so inside them it would recurse for ever. */
    bool is_libcall = is_one_of(name_of(function), "memcpy memmove memset");
    bool is_separable = is_reachable(function) && !is_libcall && !LLVMGetGC(function) &&
                        !keeps_all_registers(function) && !gets_implicit_symbols(function) &&
                        (!LLVMHasPersonalityFn(function) || is_portable_constant(LLVMGetPersonalityFn(function), NULL));
    FOR_EACH_INSTRUCTION (instruction, function) {
        is_separable = is_separable && is_portable(instruction, function, can_fuse);
        ++*size;
    }
    if (!is_separable || linkage == LLVMWeakAnyLinkage || linkage == LLVMLinkOnceAnyLinkage)
        return 0;
    if (has_attribute(function, "optnone"))
        return LINK_IS_SEPARABLE;
    return LINK_IS_SEPARABLE | LINK_IS_OPTIMISABLE | (has_attribute(function, "noinline") ? 0 : LINK_IS_INLINABLE);
}
