/* Writes measured counts as the metadata that LLVM's own profiles leave: see its BranchWeightMetadata page. */
#include "jit/compile/counting.h"

#include "aotc/ir/ir.h"

#include <llvm-c/DebugInfo.h>
#include <md5.h>
#include <stdlib.h>
#include <string.h>

/* LLVM calls a count hot if it is among those that make up the first share, in millionths, and cold past the second. */
enum { HOT_SHARE = 990000, WARM_SHARE = 999999 };

static LLVMMetadataRef text(LLVMContextRef context, const char *string) {
    return LLVMMDStringInContext2(context, string, strlen(string));
}

static LLVMMetadataRef integer(LLVMContextRef context, unsigned bits, uint64_t value) {
    return LLVMValueAsMetadata(LLVMConstInt(LLVMIntTypeInContext(context, bits), value, false));
}

#define NODE(context, ...)                                                                                             \
    LLVMMDNodeInContext2(context, (LLVMMetadataRef[]){__VA_ARGS__},                                                    \
                         sizeof((LLVMMetadataRef[]){__VA_ARGS__}) / sizeof(LLVMMetadataRef))

static unsigned profile_kind(LLVMContextRef context) {
    return LLVMGetMDKindIDInContext(context, "prof", strlen("prof"));
}

/* A profile names a target only by a hash, so it is also kept as a value. */
static unsigned target_kind(LLVMContextRef context) {
    return LLVMGetMDKindIDInContext(context, "thaw.target", strlen("thaw.target"));
}

static void set_profile(LLVMContextRef context, LLVMValueRef instruction, LLVMMetadataRef node) {
    LLVMSetMetadata(instruction, profile_kind(context), LLVMMetadataAsValue(context, node));
}

static void set_weights(LLVMContextRef context, LLVMValueRef end, const double *edges, unsigned count) {
    double total = 0;
    for (unsigned i = 0; i < count; i++)
        total += edges[i];
    LLVMMetadataRef *parts = total ? calloc(count + 1, sizeof(LLVMMetadataRef)) : NULL;
    if (!parts)
        return;
    double scale = total > INT32_MAX ? INT32_MAX / total : 1;
    parts[0] = text(context, "branch_weights");
    for (unsigned i = 0; i < count; i++)
        parts[i + 1] = integer(context, 32, (uint64_t)(edges[i] * scale));
    set_profile(context, end, LLVMMDNodeInContext2(context, parts, count + 1));
    free(parts);
}

/*
 * An edge to a block with no other predecessor has that block's count. The others share what is left, in proportion to
 * their blocks, which is exact where there is one. Cases that lead to the same block share equally.
 */
static void estimate_edges(const struct flow *flow, const uint64_t *counts, uint32_t block, uint32_t *repeats,
                           double *edges) {
    LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[block]);
    unsigned count = LLVMGetNumSuccessors(end);
    double left = (double)counts[block], shared = 0;
    for (unsigned i = 0; i < count; i++) {
        uint32_t next = number_of(&flow->numbers, LLVMGetSuccessor(end, i));
        if (repeats[next]++)
            continue;
        if (flow->facts[next].predecessor_count == 1)
            left -= (double)counts[next];
        else
            shared += (double)counts[next];
    }
    for (unsigned i = 0; i < count; i++) {
        uint32_t next = number_of(&flow->numbers, LLVMGetSuccessor(end, i));
        double share = flow->facts[next].predecessor_count == 1 ? 1 : left > 0 && shared ? left / shared : 0;
        edges[i] = (double)counts[next] * (share < 1 ? share : 1) / repeats[next];
    }
    for (unsigned i = 0; i < count; i++)
        repeats[number_of(&flow->numbers, LLVMGetSuccessor(end, i))] = 0;
}

static void weigh_branches(LLVMContextRef context, const struct slot_layout *layout, const uint64_t *slots) {
    const struct flow *flow = &layout->flow;
    const uint64_t *counts = slots + layout->first_block, *branch = slots + layout->first_branch;
    uint32_t *repeats = calloc(flow->count, sizeof *repeats);
    for (uint32_t i = 0; repeats && i < flow->count; i++) {
        LLVMValueRef end = LLVMGetBasicBlockTerminator(flow->blocks[i]);
        unsigned count = LLVMGetNumSuccessors(end);
        uint64_t taken = needs_branch_slot(flow, i) ? *branch++ : 0;
        if (counts[i] <= 1) /* even odds would make a loop that has not run yet seem short */
            continue;
        if (needs_branch_slot(flow, i)) {
            set_weights(context, end, (double[]){(double)taken, counts[i] > taken ? (double)(counts[i] - taken) : 0},
                        2);
            continue;
        }
        double *edges = count > 1 && !LLVMIsAInvokeInst(end) ? calloc(count, sizeof *edges) : NULL;
        if (edges) {
            estimate_edges(flow, counts, i, repeats, edges);
            set_weights(context, end, edges, count);
        }
        free(edges);
    }
    free(repeats);
}

/* How LLVM's profiles name a function. */
static uint64_t profile_name_of(LLVMValueRef function) {
    uint8_t sum[MD5_DIGEST_LENGTH];
    MD5_CTX state;
    MD5Init(&state);
    MD5Update(&state, (const uint8_t *)name_of(function), strlen(name_of(function)));
    MD5Final(sum, &state);
    return load64(sum);
}

/* The winner of a vote took at least as many calls as its lead, and about half of the others. */
static void weigh_site(struct batch *batch, LLVMValueRef call, const uint64_t *vote, uint64_t total) {
    LLVMContextRef context = batch->ir->context;
    uint64_t lead = vote[1] < total ? vote[1] : total;
    if (!vote[0] || vote[0] > batch->ir->header->link_count || (int64_t)vote[1] <= 0 || lead <= total / 8)
        return;
    LLVMValueRef target = batch_global(batch, (uint32_t)vote[0] - 1);
    set_profile(context, call,
                NODE(context, text(context, "VP"), integer(context, 32, 0), integer(context, 64, total),
                     integer(context, 64, profile_name_of(target)), integer(context, 64, lead + (total - lead) / 2)));
    LLVMSetMetadata(call, target_kind(context),
                    LLVMMetadataAsValue(context, NODE(context, LLVMValueAsMetadata(target))));
}

LLVMValueRef likeliest_target(LLVMValueRef call) {
    LLVMValueRef node = LLVMGetMetadata(call, target_kind(LLVMGetTypeContext(LLVMTypeOf(call))));
    return node ? LLVMGetOperand(node, 0) : NULL;
}

void forget_targets(LLVMValueRef call) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(call));
    LLVMSetMetadata(call, profile_kind(context), NULL);
    LLVMSetMetadata(call, target_kind(context), NULL);
}

void weigh_as_never_taken(LLVMValueRef branch) {
    set_weights(LLVMGetTypeContext(LLVMTypeOf(branch)), branch, (double[]){0, INT32_MAX}, 2);
}

void add_weights(struct batch *batch, LLVMValueRef function, const struct slot_layout *layout, const uint64_t *slots) {
    LLVMContextRef context = batch->ir->context;
    const uint64_t *counts = slots + layout->first_block, *vote = slots;
    LLVMGlobalSetMetadata(function, profile_kind(context),
                          NODE(context, text(context, "function_entry_count"), integer(context, 64, counts[0])));
    weigh_branches(context, layout, slots);
    for (uint32_t i = 0; i < layout->flow.count; i++) {
        for (LLVMValueRef call = LLVMGetFirstInstruction(layout->flow.blocks[i]); call;
             call = LLVMGetNextInstruction(call)) {
            if (!is_indirect_call(call))
                continue;
            weigh_site(batch, call, vote, counts[i]);
            vote += 2;
        }
    }
}

static LLVMMetadataRef total(LLVMContextRef context, const char *name, uint64_t value) {
    return NODE(context, text(context, name), integer(context, 64, value));
}

static LLVMMetadataRef cutoff(LLVMContextRef context, uint32_t share, uint64_t count) {
    return NODE(context, integer(context, 32, share), integer(context, 64, count), integer(context, 32, 1));
}

/* Only what never ran is called cold, and made small rather than fast: the profile saw a moment of one workload. */
void add_summary(LLVMModuleRef module, uint64_t hot_count, uint64_t highest_count) {
    LLVMContextRef context = LLVMGetModuleContext(module);
    LLVMMetadataRef cutoffs = NODE(context, cutoff(context, HOT_SHARE, hot_count), cutoff(context, WARM_SHARE, 0));
    LLVMMetadataRef summary =
        NODE(context, NODE(context, text(context, "ProfileFormat"), text(context, "InstrProf")),
             total(context, "TotalCount", highest_count), total(context, "MaxCount", highest_count),
             total(context, "MaxInternalCount", highest_count), total(context, "MaxFunctionCount", highest_count),
             total(context, "NumCounts", 1), total(context, "NumFunctions", 1),
             NODE(context, text(context, "DetailedSummary"), cutoffs));
    LLVMAddModuleFlag(module, LLVMModuleFlagBehaviorError, "ProfileSummary", strlen("ProfileSummary"), summary);
}
