#include "aotc/describe/discarded.h"

#include "aotc/describe/debug_nodes.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

enum { POINTER_DEPTH_LIMIT = 8 };

struct noted_static {
    const char *symbol, *name;
    uint32_t key;
    bool may_be_written;
};

/* ---- Before the optimiser ---- */

struct described_global {
    LLVMMetadataRef description;
    LLVMValueRef global;
};

/* `global` is NULL for a variable that another optimiser has removed, and for a constant that clang has folded. */
static void note_static(struct compilation *job, LLVMMetadataRef description, LLVMValueRef global,
                        struct buffer *room) {
    struct operands variable = operands_of(job, description);
    LLVMMetadataRef scope = as_node(variable.at[VARIABLE_SCOPE]), type = as_node(variable.at[VARIABLE_TYPE]);
    struct text name = text_of(variable.at[VARIABLE_NAME]);
    bool is_constant = global ? LLVMIsGlobalConstant(global) : is_type(type) && LLVMGetDINodeTag(type) == TAG_CONST;
    if (!name.length || is_constant || (global && !is_local(global)))
        return;
    bool is_in_function = is_kind(scope, LLVMDISubprogramMetadataKind);
    struct text function = text_of(is_in_function ? operands_of(job, scope).at[FUNCTION_SYMBOL] : NULL);
    name = qualify(job, room, scope, name);
    struct noted_static noted = {"", compilation_keep(job, "", name.bytes, name.length), .may_be_written = true};
    noted.key = static_key(function.length ? hash_text(0, function) : 0, noted.name);
    if (global) {
        noted.symbol = compilation_keep(job, "", name_of(global), unit_family_length(name_of(global), true));
        noted.may_be_written = may_be_written(global);
    }
    buffer_append(&job->noted_statics, &noted, sizeof noted);
}

/* Goes by the compile units' lists, which still have the variables that are gone. */
void note_statics(struct compilation *job, LLVMModuleRef module, const struct buffer *units) {
    struct buffer globals = {0}, room = {0};
    struct name_map indexes = {0};
    FOR_EACH_VARIABLE (global, module) {
        struct described_global one = {variable_of(job, attached_metadata(global, "dbg", 0)), global};
        if (one.description)
            buffer_append(&globals, &one, sizeof one);
    }
    const struct described_global *list = BUFFER_ITEMS(&globals, struct described_global);
    for (uint32_t i = (uint32_t)BUFFER_COUNT(&globals, struct described_global); i--;)
        name_map_add(&indexes, (const char *)&list[i].description, sizeof(LLVMMetadataRef), i);
    FOR_EACH (LLVMValueRef, unit, units) {
        struct buffer listed = items_of(job, operands_of(job, as_node(*unit)).at[UNIT_VARIABLES]);
        FOR_EACH (LLVMValueRef, expression, &listed) {
            LLVMMetadataRef description = variable_of(job, as_node(*expression));
            uint32_t index = name_map_find(&indexes, (const char *)&description, sizeof(LLVMMetadataRef));
            note_static(job, description, list && index != NAME_ABSENT ? list[index].global : NULL, &room);
        }
        buffer_free(&listed);
    }
    job->out_of_memory |= globals.failed || room.failed || indexes.failed;
    name_map_free(&indexes);
    buffer_free(&globals);
    buffer_free(&room);
}

/* ---- After it ---- */

static bool points_into(LLVMValueRef user) {
    LLVMValueRef callee = is_call(user) ? direct_callee(user) : NULL;
    return LLVMIsAGetElementPtrInst(user) ||
           (LLVMIsAConstantExpr(user) && LLVMGetConstOpcode(user) == LLVMGetElementPtr) ||
           (callee && starts_with(name_of(callee), "llvm.threadlocal.address"));
}

static bool is_only_stored_to(LLVMValueRef pointer, unsigned depth) {
    FOR_EACH_USE (use, pointer) {
        LLVMValueRef user = LLVMGetUser(use);
        if (points_into(user) ? depth == POINTER_DEPTH_LIMIT || !is_only_stored_to(user, depth + 1)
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
