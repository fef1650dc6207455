#include "aotc/describe/discarded.h"

#include "aotc/ir/ir.h"

#include <string.h>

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
