/*
 * Gives the CPU features of a compile to the functions that name none. They go into the IR and not into the target
 * machine, so that Thaw's own code generator and every later tier see them too.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#define FEATURES_ATTRIBUTE "target-features"

/* LLVM lists for this machine every feature that it can detect, each with a + or a -. */
static bool is_listed(const char *list, const char *name, size_t length) {
    for (const char *at = list; *at; at += strcspn(at, ","), at += !!*at)
        if (strcspn(at, ",") == length + 1 && !strncmp(at + 1, name, length))
            return true;
    return false;
}

/* Of several mentions of a feature the last counts, so the changes follow the CPU's own features. */
static void add_changes(const struct compilation *job, const char *known, struct buffer *features) {
    for (const char *at = job->options->features; *at; at += !!*at) {
        int length = (int)strcspn(at, ",");
        if ((*at == '+' || *at == '-') && is_listed(known, at + 1, (size_t)length - 1))
            buffer_printf(features, "%s%.*s", features->size ? "," : "", length, at);
        else if (length && job->options->warnings)
            buffer_printf(job->options->warnings,
                          "%s: warning: '%.*s' has no effect: it is not + or - and a CPU feature that LLVM knows\n",
                          job->name, length, at);
        at += length;
    }
}

int apply_features(struct compilation *job) {
    if (!job->options->features)
        return 0;
    char *known = LLVMGetHostCPUFeatures();
    if (!known)
        return fail_out_of_memory();
    struct buffer features = {0};
    buffer_printf(&features, "%s", job->options->cpu && same_text(job->options->cpu, "native") ? known : "");
    add_changes(job, known, &features);
    job->out_of_memory |= features.failed;
    LLVMAttributeRef attribute = LLVMCreateStringAttribute(job->context, FEATURES_ATTRIBUTE, strlen(FEATURES_ATTRIBUTE),
                                                           (const char *)features.bytes, (unsigned)features.size);
    FOR_EACH_FUNCTION (function, job->module)
        if (features.size && !LLVMIsDeclaration(function) && !has_attribute(function, FEATURES_ATTRIBUTE))
            LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute);
    buffer_free(&features);
    LLVMDisposeMessage(known);
    return 0;
}
