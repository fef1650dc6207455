/* Lists what the optimised module defines, and pins the methods whose IR shows that they cannot move. */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"
#include "format/body/record.h"

#include <stdio.h>

enum { USUAL_CODE_ALIGNMENT = 16 };

static const char *keep_name(struct compilation *job, const char *prefix, LLVMValueRef global) {
    return compilation_keep(job, prefix, name_of(global), strlen(name_of(global)));
}

static bool has_metadata(struct compilation *job, LLVMValueRef function, const char *name) {
    size_t count;
    LLVMValueMetadataEntry *entries = LLVMGlobalCopyAllMetadata(function, &count);
    bool found = false;
    for (unsigned i = 0; i < count; i++)
        found |= LLVMValueMetadataEntriesGetKind(entries, i) ==
                 LLVMGetMDKindIDInContext(job->context, name, (unsigned)strlen(name));
    LLVMDisposeValueMetadataEntries(entries);
    return found;
}

/* clang writes a count of "0" for a function that opts out. */
static bool has_patch_room(LLVMValueRef function, const char *name) {
    LLVMAttributeRef count =
        LLVMGetStringAttributeAtIndex(function, LLVMAttributeFunctionIndex, name, (unsigned)strlen(name));
    unsigned length = 0;
    const char *value = count ? LLVMGetStringAttributeValue(count, &length) : NULL;
    return length && value[0] != '0';
}

enum pin_reason reason_to_pin(struct compilation *job, LLVMValueRef function) {
    /* Compilers use these sections as mere hints, as clang does for C++ initialisers. */
    const char *section = section_of(function);
    if ((*section && !is_one_of(section, ".text.startup .text.exit .text.hot .text.unlikely")) ||
        has_metadata(job, function, "associated"))
        return PIN_OWN_SECTION;
    if (LLVMHasPrefixData(function) || LLVMHasPrologueData(function) ||
        has_patch_room(function, "patchable-function-entry") || has_patch_room(function, "patchable-function-prefix") ||
        has_attribute(function, "patchable-function") || has_metadata(job, function, "func_sanitize") ||
        has_metadata(job, function, "kcfi_type"))
        return PIN_PREFIX_DATA;
    if (has_attribute(function, "naked"))
        return PIN_ASSEMBLY;
    return LLVMGetAlignment(function) > 1u << BODY_ALIGN_LOG2_LIMIT ? PIN_TOO_LARGE : PIN_NONE;
}

static void mark_section(LLVMValueRef function, uint32_t index) {
    /* The mark keeps this one hint, for aotc/emit/split.c. */
    static const char startup[] = ".text.startup";
    char mark[sizeof CODE_MARK + 10 + sizeof startup];
    snprintf(mark, sizeof mark, CODE_MARK "%u%s", index, same_text(section_of(function), startup) ? startup : "");
    LLVMSetSection(function, mark);
    /* With a section, LLVM takes an alignment as exact and not as a minimum, and C++ member functions all ask for 2. */
    unsigned alignment = LLVMGetAlignment(function);
    if (alignment && alignment < USUAL_CODE_ALIGNMENT && !has_attribute(function, "optsize") &&
        !has_attribute(function, "minsize"))
        LLVMSetAlignment(function, USUAL_CODE_ALIGNMENT);
}

int list_functions(struct compilation *job) {
    FOR_EACH_FUNCTION (function, job->module) {
        if (!is_emitted(function))
            continue;
        if (method_count(job) == METHOD_COUNT_LIMIT)
            return fail_too_many_methods(job->name);
        struct method method = {.function = function, .stub_alignment = LLVMGetAlignment(function)};
        method.record.name = keep_name(job, "", function);
        method.record.flags = (is_local(function) ? UNIT_LOCAL : 0) | (is_replaceable(function) ? UNIT_REPLACEABLE : 0);
        describe_origin(job, &method.record);
        buffer_append(&job->methods, &method, sizeof method);
    }
    return 0;
}

int list_methods(struct compilation *job) {
    int status = list_functions(job);
    for (uint32_t i = 0; !status && i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        /* Debuggers and profilers need a symbol. */
        if (LLVMGetLinkage(method->function) == LLVMPrivateLinkage)
            LLVMSetLinkage(method->function, LLVMInternalLinkage);
        method->record.pin = reason_to_pin(job, method->function);
        if (method->record.pin != PIN_OWN_SECTION)
            mark_section(method->function, i);
    }
    return status;
}

static bool is_local_constant(LLVMValueRef global) {
    return LLVMIsAGlobalVariable(global) && is_local(global) && LLVMIsGlobalConstant(global);
}

int list_variables(struct compilation *job) {
    LLVMTargetDataRef layout = LLVMGetModuleDataLayout(job->module);
    FOR_EACH_VARIABLE (global, job->module) {
        if (!is_emitted(global) || is_anonymous_constant(global) || starts_with(section_of(global), LABELS_MARK))
            continue;
        struct variable variable = {.global = global};
        const char *name = static_name(job, global);
        variable.record.name = name ? name : keep_name(job, "", global);
        variable.record.size = LLVMABISizeOfType(layout, LLVMGlobalGetValueType(global));
        variable.record.flags = (is_local(global) ? UNIT_LOCAL : 0) |
                                (LLVMIsThreadLocal(global) ? UNIT_THREAD_LOCAL : 0) |
                                (LLVMIsGlobalConstant(global) ? UNIT_CONSTANT : 0);
        buffer_append(&job->variables, &variable, sizeof variable);
    }
    return 0;
}

static const char *assembly_name(struct compilation *job, LLVMValueRef global) {
    return keep_name(job, assembly_prefix(global), global);
}

static bool is_bound(const struct compilation *job, LLVMValueRef global) {
    return is_local(global) || (job->options->binding == BIND_LOCALLY && is_strong(global));
}

static void add_symbol(struct compilation *job, const char *name, struct symbol symbol) {
    uint32_t index = (uint32_t)BUFFER_COUNT(&job->symbols, struct symbol);
    buffer_append(&job->symbols, &symbol, sizeof symbol);
    if (!job->symbols.failed)
        name_map_add(&job->symbol_indexes, name, strlen(name), index);
}

/* The methods must be the first entries of `symbols`. */
static uint32_t method_of(struct compilation *job, LLVMValueRef value) {
    if (!value || !LLVMIsAFunction(value))
        return NO_METHOD;
    const char *name = assembly_name(job, value);
    uint32_t index = name_map_find(&job->symbol_indexes, name, strlen(name));
    return index < method_count(job) ? index : NO_METHOD;
}

/* ld.so may run a resolver before it has relocated the table. */
static void pin_resolvers(struct compilation *job) {
    if (!LLVMGetFirstGlobalIFunc(job->module))
        return;
    bool *seen = compilation_allocate(job, method_count(job));
    struct buffer pending = {0};
    for (LLVMValueRef ifunc = LLVMGetFirstGlobalIFunc(job->module); ifunc; ifunc = LLVMGetNextGlobalIFunc(ifunc))
        buffer_append32(&pending, method_of(job, follow_aliases(LLVMGetGlobalIFuncResolver(ifunc))));
    for (size_t i = 0; seen && i < BUFFER_COUNT(&pending, uint32_t); i++) {
        uint32_t index = BUFFER_ITEMS(&pending, uint32_t)[i];
        if (index == NO_METHOD || seen[index])
            continue;
        seen[index] = true;
        pin(method_at(job, index), PIN_IFUNC_RESOLVER);
        FOR_EACH_INSTRUCTION (instruction, method_at(job, index)->function)
            buffer_append32(&pending, method_of(job, direct_callee(instruction)));
    }
    job->out_of_memory |= pending.failed;
    buffer_free(&pending);
}

int list_symbols(struct compilation *job) {
    for (uint32_t i = 0; i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        method->symbol = assembly_name(job, method->function);
        add_symbol(job, method->symbol, (struct symbol){i, .bound = is_bound(job, method->function)});
    }
    for (uint32_t i = 0; i < variable_count(job); i++) {
        struct variable *variable = variable_at(job, i);
        variable->symbol = assembly_name(job, variable->global);
        if (!is_local_constant(variable->global))
            add_symbol(job, variable->symbol, (struct symbol){NO_METHOD, .variable = variable->record.name});
    }
    for (LLVMValueRef alias = LLVMGetFirstGlobalAlias(job->module); alias; alias = LLVMGetNextGlobalAlias(alias))
        add_symbol(job, assembly_name(job, alias),
                   (struct symbol){method_of(job, follow_aliases(alias)), .bound = is_bound(job, alias)});
    pin_resolvers(job);
    return 0;
}
