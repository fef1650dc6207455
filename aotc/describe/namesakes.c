#include "aotc/describe/namesakes.h"

#include "aotc/ir/ir.h"
#include "base/hash.h"

#include <llvm/Config/llvm-config.h>

/* These bound the operands followed from an instruction, and the instructions from a use, so the cost is linear. */
enum { DEPTH_LIMIT = 4, REACH = 8 };

/* Leaves out the names of static variables, since those are what the hash must identify. */
static uint64_t hash_value(uint64_t hash, LLVMValueRef value, unsigned depth) {
    if (LLVMIsAGlobalVariable(value) && LLVMIsGlobalConstant(value) && LLVMGetInitializer(value))
        value = LLVMGetInitializer(value);
    if (LLVMIsAConstantInt(value) && LLVMGetIntTypeWidth(LLVMTypeOf(value)) <= 64)
        return hash_word(hash, LLVMConstIntGetZExtValue(value));
    size_t length = 0;
    const char *text = LLVMIsAFunction(value) ? LLVMGetValueName2(value, &length)
                       : LLVMIsAConstantDataArray(value) && LLVMIsConstantString(value)
                           ? LLVMGetAsString(value, &length)
                           : "";
    if (!LLVMIsAInstruction(value) || depth == DEPTH_LIMIT)
        return hash_bytes(hash, text, length);
    hash = hash_word(hash_word(hash, LLVMGetInstructionOpcode(value)), LLVMGetICmpPredicate(value));
    for (int i = 0; i < LLVMGetNumOperands(value) && i < REACH; i++)
        hash = hash_value(hash, LLVMGetOperand(value, (unsigned)i), depth + 1);
    return hash;
}

static LLVMValueRef case_value(LLVMValueRef jump, unsigned successor) {
#if LLVM_VERSION_MAJOR >= 22
    return LLVMGetSwitchCaseValue(jump, successor);
#else
    return LLVMGetOperand(jump, 2 * successor);
#endif
}

/* Hashes the conditions under which the block runs. */
static uint64_t hash_ways_in(LLVMBasicBlockRef block) {
    uint64_t sum = 0;
    FOR_EACH_USE (use, LLVMBasicBlockAsValue(block)) {
        LLVMValueRef jump = LLVMIsAInstruction(LLVMGetUser(use));
        for (unsigned i = 0; jump && i < LLVMGetNumSuccessors(jump); i++)
            if (LLVMGetSuccessor(jump, i) == block)
                sum += LLVMIsASwitchInst(jump) && i ? hash_value(0, case_value(jump, i), 0)
                                                    : hash_value(i, LLVMGetOperand(jump, 0), 0);
    }
    return sum;
}

/* Adds the hashes up, since uses have no fixed order. */
static uint64_t hash_uses(LLVMValueRef value) {
    uint64_t sum = 0;
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (!LLVMIsAInstruction(user)) {
            sum += LLVMIsAConstantExpr(user) ? hash_uses(user) : 0;
            continue;
        }
        uint64_t hash = hash_ways_in(LLVMGetInstructionParent(user));
        for (unsigned i = 0; user && i < REACH; i++, user = LLVMGetNextInstruction(user))
            hash = hash_value(hash, user, 0);
        sum += hash;
    }
    return sum;
}

static size_t family_length(LLVMValueRef global) {
    return unit_family_length(name_of(global), is_local(global));
}

void record_namesakes(struct compilation *job, const struct buffer *variables) {
    struct family {
        unsigned size, recorded;
    } *families = compilation_allocate(job, (BUFFER_COUNT(variables, struct named_variable) + 1) * sizeof *families);
    struct name_map indexes = {0};
    FOR_EACH (const struct named_variable, variable, variables) {
        uint32_t index =
            name_map_add(&indexes, name_of(variable->global), family_length(variable->global), (uint32_t)indexes.count);
        if (families && !indexes.failed)
            families[index].size++;
    }
    job->out_of_memory |= indexes.failed || variables->failed;
    FOR_EACH (const struct named_variable, variable, variables) {
        const char *symbol = name_of(variable->global);
        size_t length = family_length(variable->global);
        struct family *family =
            families && !job->out_of_memory ? &families[name_map_find(&indexes, symbol, length)] : NULL;
        if (!family || family->size < 2)
            continue;
        struct fingerprint fingerprint = {FINGERPRINT_NAMESAKE, is_local(variable->global), .name = variable->name};
        fingerprint.pair.key = fingerprint_symbol_key(FINGERPRINT_NAMESAKE, symbol, length, family->recorded++);
        fingerprint.pair.value = (uint32_t)hash_uses(variable->global);
        fingerprint_write(&job->fingerprints, &fingerprint);
    }
    name_map_free(&indexes);
}
