#include "aotc/describe/discarded.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"

enum { DEPTH_LIMIT = 8 };

struct noted_static {
    const char *symbol, *name;
    uint32_t key;
    bool may_be_written;
};

void note_static(struct compilation *job, LLVMValueRef global, uint64_t function, const char *name) {
    if (global && (!is_local(global) || LLVMIsGlobalConstant(global)))
        return;
    struct noted_static noted = {"", name, static_key(function, name), true};
    if (global) {
        noted.symbol = compilation_keep(job, "", name_of(global), unit_family_length(name_of(global), true));
        noted.may_be_written = may_be_written(global);
    }
    buffer_append(&job->noted_statics, &noted, sizeof noted);
}

static bool points_into(LLVMValueRef user) {
    LLVMValueRef callee = is_call(user) ? direct_callee(user) : NULL;
    return LLVMIsAGetElementPtrInst(user) ||
           (LLVMIsAConstantExpr(user) && LLVMGetConstOpcode(user) == LLVMGetElementPtr) ||
           (callee && starts_with(name_of(callee), "llvm.threadlocal.address"));
}

static bool is_only_stored_to(LLVMValueRef pointer, unsigned depth) {
    FOR_EACH_USE (use, pointer) {
        LLVMValueRef user = LLVMGetUser(use);
        if (points_into(user) ? depth == DEPTH_LIMIT || !is_only_stored_to(user, depth + 1)
                              : !LLVMIsAStoreInst(user) || LLVMGetOperand(user, 0) == pointer)
            return false;
    }
    return true;
}

/* One that is kept and never read, as in a lazy load, agrees with a build of either kind, and gets no fingerprint. */
void record_discarded_statics(struct compilation *job) {
    struct name_map kept = {0}, read = {0};
    FOR_EACH_VARIABLE (variable, job->module) {
        const char *name = static_name(job, variable);
        if (name)
            name_map_add(&kept, name, unit_family_length(name, true), 0);
        if (name && !is_only_stored_to(variable, 0))
            name_map_add(&read, name, unit_family_length(name, true), 0);
    }
    FOR_EACH (const struct noted_static, noted, &job->noted_statics) {
        bool is_kept = name_map_find(&kept, noted->symbol, strlen(noted->symbol)) != NAME_ABSENT;
        struct fingerprint_pair pair = {noted->key, is_kept ? STATIC_KEPT : STATIC_DISCARDED};
        if (is_kept ? name_map_find(&read, noted->symbol, strlen(noted->symbol)) != NAME_ABSENT : noted->may_be_written)
            fingerprint_write(&job->fingerprints, &(struct fingerprint){FINGERPRINT_STATIC, true, pair, noted->name});
    }
    job->out_of_memory |= kept.failed || read.failed || job->noted_statics.failed;
    name_map_free(&kept);
    name_map_free(&read);
}
