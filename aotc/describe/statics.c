/*
 * Names each static variable for the unit, so that two builds agree on a name only if its bytes mean the same in both.
 *
 * Symbols do not serve. The optimiser splits a struct into pieces that it numbers as they come, and turns a variable
 * with two values into a flag of the same name. It tells what it did only to debug information, so a variable that
 * has none is lent some while the passes run. docs/reference/format.md lists the names.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"

#include <inttypes.h>
#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <string.h>

/* A variable as it was before optimising. */
struct original {
    LLVMMetadataRef description; /* which its pieces inherit */
    const char *name;            /* NULL if it came as a piece already */
    bool is_lent;
};

struct statics {
    struct buffer names;                       /* after optimising */
    struct name_map name_indexes, taken;       /* into those: by symbol, and by the name itself */
    struct name_map by_description, by_symbol; /* into the originals */
    struct original originals[];
};

static bool is_static(LLVMValueRef variable) {
    return is_local(variable) && !is_anonymous_constant(variable);
}

/* ---- Before ---- */

static size_t length_without_numbers(const char *name) {
    size_t length = strlen(name);
    for (size_t end = length;; length = --end) {
        while (end && name[end - 1] >= '0' && name[end - 1] <= '9')
            end--;
        if (end == length || end < 2 || name[end - 1] != '.')
            return length;
    }
}

/* LLVM numbers namesakes from one counter for the whole module, so any edit can change their symbols. */
static const char *number_namesake(struct compilation *job, const char *symbol, struct name_map *stems,
                                   uint32_t *counts) {
    size_t length = length_without_numbers(symbol);
    if (!symbol[length])
        return symbol;
    const char *stem = compilation_keep(job, "", symbol, length);
    if (!LLVMGetNamedGlobal(job->module, stem) && !LLVMGetNamedFunction(job->module, stem))
        return NULL;
    uint32_t index = name_map_add(stems, symbol, length, (uint32_t)stems->count);
    return stems->failed ? NULL : compilation_format(job, "%s.%" PRIu32, stem, ++counts[index]);
}

static unsigned debug_kind(const struct compilation *job) {
    return LLVMGetMDKindIDInContext(job->context, "dbg", strlen("dbg"));
}

static LLVMMetadataRef lend_description(const struct compilation *job, LLVMValueRef variable) {
    LLVMDIBuilderRef builder = LLVMCreateDIBuilderDisallowUnresolved(job->module);
    LLVMMetadataRef lent = LLVMDIBuilderCreateGlobalVariableExpression(
        builder, NULL, "", 0, "", 0, NULL, 0, LLVMDIBuilderCreateNullPtrType(builder), true, NULL, NULL, 0);
    LLVMDIBuilderFinalize(builder);
    LLVMDisposeDIBuilder(builder);
    LLVMGlobalSetMetadata(variable, debug_kind(job), lent);
    return lent;
}

void statics_begin(struct compilation *job) {
    uint32_t count = 0;
    FOR_EACH_VARIABLE (variable, job->module)
        count += is_static(variable);
    if (!count)
        return;
    struct statics *statics = compilation_allocate(job, sizeof *statics + count * sizeof *statics->originals);
    uint32_t *namesake_counts = compilation_allocate(job, count * sizeof *namesake_counts), index = 0;
    if (!statics || !namesake_counts)
        return;
    job->statics = statics;
    struct name_map stems = {0};
    FOR_EACH_VARIABLE (variable, job->module) {
        if (!is_static(variable))
            continue;
        struct original *original = &statics->originals[index];
        const char *symbol = compilation_keep(job, "", name_of(variable), strlen(name_of(variable)));
        LLVMMetadataRef own = attached_metadata(variable, "dbg", 0);
        original->is_lent = !own;
        original->description = LLVMDIGlobalVariableExpressionGetVariable(own ? own : lend_description(job, variable));
        original->name = number_namesake(job, symbol, &stems, namesake_counts);
        name_map_add(&statics->by_description, (const char *)&original->description, sizeof(LLVMMetadataRef), index);
        name_map_add(&statics->by_symbol, symbol, strlen(symbol), index++);
    }
    job->out_of_memory |= stems.failed;
    name_map_free(&stems);
}

/* ---- After ---- */

static const struct original *original_of(const struct statics *statics, LLVMMetadataRef attached) {
    LLVMMetadataRef description = LLVMDIGlobalVariableExpressionGetVariable(attached);
    uint32_t index = name_map_find(&statics->by_description, (const char *)&description, sizeof(LLVMMetadataRef));
    return index == NAME_ABSENT ? NULL : &statics->originals[index];
}

/* Steps over the next such operation, and gives its first operand. */
static bool read_operand(const char **text, const char *operation, uint64_t *out) {
    const char *found = strstr(*text, operation);
    if (!found)
        return false;
    *text = found + strlen(operation);
    *out = strtoull(*text, NULL, 10);
    return true;
}

/* The C API can only print an expression. That of a flag multiplies and adds, and that of a piece ends in its place. */
static const char *name_from_expression(struct compilation *job, LLVMValueRef variable, const char *name,
                                        LLVMMetadataRef expression) {
    char *text = LLVMPrintValueToString(LLVMMetadataAsValue(job->context, expression));
    job->out_of_memory |= !text;
    const char *rest = text ? text : "";
    uint64_t step, first, bit;
    bool has_values = read_operand(&rest, "DW_OP_constu,", &step) && read_operand(&rest, "DW_OP_constu,", &first);
    if (read_operand(&rest, "DW_OP_LLVM_fragment,", &bit))
        name = compilation_format(job, "%s (at byte %" PRIu64 ")", name, bit / 8);
    LLVMDisposeMessage(text);
    if (LLVMGlobalGetValueType(variable) != LLVMInt1TypeInContext(job->context))
        return name;
    return has_values ? compilation_format(job, "%s (%" PRIu64 " or %" PRIu64 ")", name, first, first + step) : NULL;
}

/* What a pass makes of a variable has that one's symbol and a suffix, as `p.body` has. */
static const char *name_for_unknown_form(struct compilation *job, const char *symbol) {
    size_t length = strlen(symbol);
    while (length && ((symbol[length] && symbol[length] != '.') ||
                      name_map_find(&job->statics->by_symbol, symbol, length) == NAME_ABSENT))
        length--;
    return compilation_format(job, "%.*s" REWRITTEN_MARK "%s)", (int)(length ? length : strlen(symbol)), symbol,
                              symbol);
}

static void name_static(struct compilation *job, LLVMValueRef variable) {
    struct statics *statics = job->statics;
    const char *symbol = compilation_keep(job, "", name_of(variable), strlen(name_of(variable))), *name = NULL;
    LLVMMetadataRef attached = attached_metadata(variable, "dbg", 0);
    const struct original *original = attached ? original_of(statics, attached) : NULL;
    if (original && original->name)
        name =
            name_from_expression(job, variable, original->name, LLVMDIGlobalVariableExpressionGetExpression(attached));
    uint32_t index = (uint32_t)BUFFER_COUNT(&statics->names, const char *);
    if (!name || name_map_add(&statics->taken, name, strlen(name), index) != index)
        name = LLVMIsGlobalConstant(variable) ? symbol : name_for_unknown_form(job, symbol);
    buffer_append(&statics->names, &name, sizeof name);
    if (!statics->names.failed)
        name_map_add(&statics->name_indexes, symbol, strlen(symbol), index);
}

static void take_back_description(const struct compilation *job, LLVMValueRef variable) {
    LLVMMetadataRef attached;
    for (unsigned rank = 0; (attached = attached_metadata(variable, "dbg", rank)); rank++) {
        const struct original *original = original_of(job->statics, attached);
        if (original && original->is_lent)
            LLVMGlobalEraseMetadata(variable, debug_kind(job));
    }
}

void statics_end(struct compilation *job) {
    if (!job->statics)
        return;
    FOR_EACH_VARIABLE (variable, job->module) {
        if (is_static(variable))
            name_static(job, variable);
        take_back_description(job, variable);
    }
}

const char *static_name(const struct compilation *job, LLVMValueRef variable) {
    const char *symbol = name_of(variable);
    uint32_t index = job->statics ? name_map_find(&job->statics->name_indexes, symbol, strlen(symbol)) : NAME_ABSENT;
    return index == NAME_ABSENT ? NULL : BUFFER_ITEMS(&job->statics->names, const char *)[index];
}

bool statics_lack_memory(const struct statics *statics) {
    return statics && (statics->by_description.failed || statics->by_symbol.failed || statics->names.failed ||
                       statics->name_indexes.failed || statics->taken.failed);
}

void statics_free(struct statics *statics) {
    if (!statics)
        return;
    buffer_free(&statics->names);
    struct name_map *maps[] = {&statics->by_description, &statics->by_symbol, &statics->name_indexes, &statics->taken};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        name_map_free(maps[i]);
}
