#include "aotc/describe/discarded.h"

#include "aotc/ir/ir.h"
#include "base/strings.h"

enum { DEPTH_LIMIT = 8 };

struct noted_static {
    const char *symbol, *name;
    uint32_t key;
    bool may_be_written;
};

static bool points_into(LLVMValueRef user) {
    LLVMValueRef callee = is_call(user) ? direct_callee(user) : NULL;
    return LLVMIsAGetElementPtrInst(user) ||
           (LLVMIsAConstantExpr(user) && LLVMGetConstOpcode(user) == LLVMGetElementPtr) ||
           (callee && starts_with(name_of(callee), "llvm.threadlocal.address"));
}

static bool is_only_loaded(LLVMValueRef pointer, unsigned depth) {
    FOR_EACH_USE (use, pointer) {
        LLVMValueRef user = LLVMGetUser(use);
        if (!LLVMIsALoadInst(user) && !(depth < DEPTH_LIMIT && points_into(user) && is_only_loaded(user, depth + 1)))
            return false;
    }
    return true;
}

void note_static(struct compilation *job, LLVMValueRef global, uint64_t identity, const char *name) {
    if (global && (!is_local(global) || LLVMIsGlobalConstant(global)))
        return;
    struct noted_static noted = {"", name, fingerprint_key(FINGERPRINT_STATIC, identity), true};
    if (global) {
        noted.symbol = compilation_keep(job, "", name_of(global), unit_family_length(name_of(global), true));
        noted.may_be_written = !is_only_loaded(global, 0);
    }
    buffer_append(&job->noted_statics, &noted, sizeof noted);
}

void record_discarded_statics(struct compilation *job) {
    struct name_map kept = {0};
    FOR_EACH_VARIABLE (variable, job->module) {
        const char *name = static_name(job, variable);
        if (name)
            name_map_add(&kept, name, unit_family_length(name, true), 0);
    }
    FOR_EACH (const struct noted_static, noted, &job->noted_statics) {
        bool is_kept = name_map_find(&kept, noted->symbol, strlen(noted->symbol)) != NAME_ABSENT;
        struct fingerprint_pair pair = {noted->key, is_kept ? STATIC_KEPT : STATIC_DISCARDED};
        if (is_kept || noted->may_be_written)
            fingerprint_write(&job->fingerprints, &(struct fingerprint){FINGERPRINT_STATIC, true, pair, noted->name});
    }
    job->out_of_memory |= kept.failed || job->noted_statics.failed;
    name_map_free(&kept);
}
