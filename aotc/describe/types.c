/* Takes the fingerprints of a module's types and of its variables' types, from debug information. */
#include "aotc/compilation.h"
#include "aotc/describe/debug_nodes.h"
#include "aotc/describe/discarded.h"
#include "aotc/describe/namesakes.h"
#include "aotc/ir/ir.h"
#include "base/hash.h"
#include "base/strings.h"

#include <stdlib.h>

/* One node of debug information. */
struct node {
    LLVMMetadataRef self;
    uint64_t identity; /* of a type; 0 until it is needed */
    bool is_visited;
};

struct survey {
    struct compilation *job;
    LLVMMetadataRef main_file;
    struct name_map indexes;
    struct buffer nodes;   /* of struct node * */
    struct buffer pending; /* of LLVMMetadataRef */
    struct buffer name;
};

/* NULL if memory ran out. */
static struct node *state_of(struct survey *survey, LLVMMetadataRef self) {
    uint32_t index = name_map_find(&survey->indexes, (const char *)&self, sizeof(LLVMMetadataRef));
    if (index < BUFFER_COUNT(&survey->nodes, struct node *))
        return BUFFER_ITEMS(&survey->nodes, struct node *)[index];
    index = (uint32_t)BUFFER_COUNT(&survey->nodes, struct node *);
    struct node *node = compilation_allocate(survey->job, sizeof *node);
    buffer_append(&survey->nodes, &node, sizeof(struct node *));
    if (!node || survey->nodes.failed)
        return NULL;
    node->self = self;
    name_map_add(&survey->indexes, (const char *)&node->self, sizeof(LLVMMetadataRef), index);
    return survey->indexes.failed ? NULL : node;
}

/* ---- Names ---- */

static struct text qualified_name(struct survey *survey, const struct operands *entity) {
    return qualify(survey->job, &survey->name, as_node(entity->at[SCOPE_PARENT]), text_of(entity->at[SCOPE_NAME]));
}

static struct text file_name(LLVMMetadataRef file) {
    struct text name = {"", 0};
    if (is_kind(file, LLVMDIFileMetadataKind))
        name.bytes = LLVMDIFileGetFilename(file, &name.length);
    return name.length ? name : (struct text){"", 0};
}

static bool is_in_main_file(const struct survey *survey, const struct operands *entity) {
    struct text name = file_name(as_node(entity->at[SCOPE_FILE])), main = file_name(survey->main_file);
    return name.length == main.length && !memcmp(name.bytes, main.bytes, name.length);
}

static bool is_system_file(struct text path) {
    return text_starts(path, "/usr/include/") || text_starts(path, "/usr/lib/") || text_starts(path, "/usr/bin/");
}

/* The standard libraries keep the layout of their own types from one release to the next, and they have thousands. */
static bool belongs_to_standard_library(const struct survey *survey, const struct operands *entity) {
    struct text file = file_name(as_node(entity->at[SCOPE_FILE]));
    if (!is_system_file(file))
        return false;
    if (memmem(file.bytes, file.length, "/c++/", strlen("/c++/")))
        return true;
    struct text name = text_of(entity->at[SCOPE_NAME]);
    return !as_node(entity->at[SCOPE_PARENT]) && text_starts(name, "__") && !is_in_main_file(survey, entity);
}

/* ---- Hashing types ---- */

static uint64_t identity_of(struct survey *survey, LLVMMetadataRef type, unsigned depth);

static uint64_t hash_member(struct survey *survey, uint64_t hash, LLVMMetadataRef member, unsigned depth) {
    uint16_t tag = is_kind(member, LLVMDIDerivedTypeMetadataKind) ? LLVMGetDINodeTag(member) : 0;
    if ((tag != TAG_MEMBER && tag != TAG_BASE_CLASS) || LLVMDITypeGetFlags(member) & LLVMDIFlagStaticMember)
        return hash;
    struct operands operands = operands_of(survey->job, member);
    hash = hash_word(hash_text(hash, text_of(operands.at[SCOPE_NAME])), LLVMDITypeGetOffsetInBits(member));
    hash = hash_word(hash_word(hash, LLVMDITypeGetSizeInBits(member)), LLVMDITypeGetFlags(member) & LLVMDIFlagVirtual);
    return hash_word(hash, identity_of(survey, as_node(operands.at[TYPE_BASE]), depth + 1));
}

/* An enum has no members here: each enumerator has a fingerprint of its own, so that new ones can be added. */
static uint64_t layout_of(struct survey *survey, LLVMMetadataRef type, const struct operands *operands,
                          unsigned depth) {
    uint64_t hash = hash_word(LLVMGetDINodeTag(type) == TAG_ENUM, LLVMDITypeGetSizeInBits(type));
    struct buffer members = items_of(survey->job, operands->at[TYPE_ELEMENTS]);
    FOR_EACH (LLVMValueRef, member, &members)
        hash = hash_member(survey, hash, as_node(*member), depth);
    buffer_free(&members);
    return hash;
}

/* The mangled name is the same in every file and tells overloaded functions' types apart, but only C++ has one. */
static uint64_t hash_name(struct survey *survey, const struct operands *type) {
    struct text mangled = text_of(type->at[TYPE_IDENTIFIER]);
    return hash_text(0, mangled.length ? mangled : qualified_name(survey, type));
}

static uint64_t hash_dimensions(struct survey *survey, uint64_t hash, LLVMValueRef list) {
    struct buffer ranges = items_of(survey->job, list);
    FOR_EACH (LLVMValueRef, range, &ranges) {
        LLVMValueRef count = operands_of(survey->job, as_node(*range)).at[SUBRANGE_COUNT];
        hash = hash_word(hash, count && LLVMIsAConstantInt(count) ? LLVMConstIntGetZExtValue(count) : 0);
    }
    buffer_free(&ranges);
    return hash;
}

static uint64_t hash_signature(struct survey *survey, uint64_t hash, LLVMValueRef list, unsigned depth) {
    struct buffer types = items_of(survey->job, list);
    FOR_EACH (LLVMValueRef, type, &types)
        hash = hash_word(hash, identity_of(survey, as_node(*type), depth + 1));
    buffer_free(&types);
    return hash;
}

static uint64_t compute_identity(struct survey *survey, LLVMMetadataRef type, unsigned depth) {
    struct operands operands = operands_of(survey->job, type);
    uint16_t tag = LLVMGetDINodeTag(type);
    if (is_kind(type, LLVMDIBasicTypeMetadataKind))
        return hash_text(0, text_of(operands.at[SCOPE_NAME]));
    if (is_kind(type, LLVMDISubroutineTypeMetadataKind))
        return hash_signature(survey, tag, operands.at[TYPE_BASE], depth);
    if (is_tagged_type(type))
        return text_of(operands.at[SCOPE_NAME]).length ? hash_name(survey, &operands)
                                                       : layout_of(survey, type, &operands, depth);
    uint64_t base = identity_of(survey, as_node(operands.at[TYPE_BASE]), depth + 1);
    if (tag == TAG_TYPEDEF || tag == TAG_CONST || tag == TAG_VOLATILE || tag == TAG_RESTRICT)
        return base;
    return hash_dimensions(survey, hash_word(tag, base), tag == TAG_ARRAY ? operands.at[TYPE_ELEMENTS] : NULL);
}

/* Hashes a named type by its name, since its layout has its own fingerprint, and any other type by its structure. */
static uint64_t identity_of(struct survey *survey, LLVMMetadataRef type, unsigned depth) {
    struct node *node = is_type(type) && depth < DEPTH_LIMIT ? state_of(survey, type) : NULL;
    if (node && !node->identity)
        node->identity = compute_identity(survey, type, depth) | 1;
    return node ? node->identity : 0;
}

/* ---- Taking fingerprints ---- */

static void record(struct survey *survey, enum fingerprint_kind kind, bool is_local, uint64_t identity, uint64_t value,
                   struct text name) {
    struct fingerprint fingerprint = {
        kind, is_local, {fingerprint_key(kind, identity), (uint32_t)(value >> 32)}, name.bytes};
    fingerprint_write(&survey->job->fingerprints, &fingerprint);
}

static void record_enumerator(struct survey *survey, LLVMMetadataRef type, const struct operands *operands,
                              LLVMValueRef enumerator) {
    struct text name = text_of(operands_of(survey->job, as_node(enumerator)).at[ENUMERATOR_NAME]);
    if (text_starts(name, "_") && text_starts(file_name(as_node(operands->at[SCOPE_FILE])), "/usr/include/"))
        return;
    char *printed = print_node(survey->job, enumerator);
    const char *field = printed ? strstr(printed, "\", value: ") : NULL, *digits = field ? strchr(field, ':') : "";
    uint64_t value = hash_bytes(0, digits, strcspn(digits, ",)"));
    LLVMDisposeMessage(printed);
    /* An enum that is not scoped can gain or lose its name, and still be the same constants. */
    bool is_scoped = LLVMDITypeGetFlags(type) & LLVMDIFlagEnumClass;
    name = qualify(survey->job, &survey->name, is_scoped ? type : as_node(operands->at[SCOPE_PARENT]), name);
    uint64_t identity = hash_text(0, name);
    struct text owner = text_of(operands->at[SCOPE_NAME]);
    if (!is_scoped && owner.length)
        buffer_printf(&survey->name, "' of '%.*s", (int)owner.length, owner.bytes);
    name.bytes = survey->name.failed ? "" : (const char *)survey->name.bytes;
    record(survey, FINGERPRINT_ENUMERATOR, is_in_main_file(survey, operands), identity, value, name);
}

static void record_enumerators(struct survey *survey, LLVMMetadataRef type, const struct operands *operands) {
    struct buffer enumerators = items_of(survey->job, operands->at[TYPE_ELEMENTS]);
    FOR_EACH (LLVMValueRef, enumerator, &enumerators)
        if (is_kind(as_node(*enumerator), LLVMDIEnumeratorMetadataKind))
            record_enumerator(survey, type, operands, *enumerator);
    buffer_free(&enumerators);
}

/* `namer` is the type itself, or a typedef if it has no name. */
static void record_layout(struct survey *survey, LLVMMetadataRef type, LLVMMetadataRef namer) {
    if (LLVMDITypeGetFlags(type) & LLVMDIFlagFwdDecl)
        return;
    struct operands operands = operands_of(survey->job, type), name = operands_of(survey->job, namer);
    uint64_t layout = layout_of(survey, type, &operands, 0);
    uint64_t identity =
        type == namer ? hash_name(survey, &name) : hash_text(TAG_TYPEDEF, qualified_name(survey, &name));
    record(survey, FINGERPRINT_LAYOUT, is_in_main_file(survey, &name), identity, layout, qualified_name(survey, &name));
}

/* Records the order of virtual methods. The virtual table may lie in native code, where a patch cannot compare it. */
static void record_virtual_methods(struct survey *survey, const struct operands *type) {
    uint64_t hash = 0;
    struct buffer members = items_of(survey->job, type->at[TYPE_ELEMENTS]);
    FOR_EACH (LLVMValueRef, member, &members) {
        struct operands method = operands_of(survey->job, as_node(*member));
        if (is_kind(as_node(*member), LLVMDISubprogramMetadataKind) && method.at[FUNCTION_VTABLE_HOLDER])
            hash = hash_text(hash_text(hash, text_of(method.at[SCOPE_NAME])), text_of(method.at[FUNCTION_SYMBOL]));
    }
    buffer_free(&members);
    uint64_t identity = hash_name(survey, type);
    record(survey, FINGERPRINT_VIRTUALS, is_in_main_file(survey, type), identity, hash, qualified_name(survey, type));
}

/* Files reach one header by different paths, so only the last part of its path counts. */
static void record_header(struct survey *survey, LLVMMetadataRef file) {
    struct text path = file_name(file), checksum = text_of(operands_of(survey->job, file).at[FILE_CHECKSUM]);
    struct text main = file_name(survey->main_file);
    if (!checksum.length || !survey->main_file || is_system_file(path) ||
        (path.length == main.length && !memcmp(path.bytes, main.bytes, main.length)))
        return;
    const char *slash = memrchr(path.bytes, '/', path.length), *start = slash ? slash + 1 : path.bytes;
    struct text name =
        qualify(survey->job, &survey->name, NULL, (struct text){start, path.length - (unsigned)(start - path.bytes)});
    record(survey, FINGERPRINT_HEADER, true, hash_text(0, name), hash_text(0, checksum), name);
}

/* Returns its name, as qualify() does. */
static struct text record_variable(struct survey *survey, LLVMValueRef global, LLVMMetadataRef variable) {
    struct operands operands = operands_of(survey->job, variable);
    uint64_t type = identity_of(survey, as_node(operands.at[VARIABLE_TYPE]), 0);
    const char *symbol = name_of(global);
    struct text name =
        qualify(survey->job, &survey->name, as_node(operands.at[VARIABLE_SCOPE]), text_of(operands.at[VARIABLE_NAME]));
    record(survey, FINGERPRINT_VARIABLE_TYPE, is_local(global),
           hash_bytes(0, symbol, unit_family_length(symbol, is_local(global))), type, name);
    return name;
}

/* ---- Finding every type ---- */

static void reach_node(struct survey *survey, LLVMMetadataRef self) {
    struct node *node = self ? state_of(survey, self) : NULL;
    if (node && !node->is_visited) {
        node->is_visited = true;
        buffer_append(&survey->pending, &self, sizeof(LLVMMetadataRef));
    }
}

static void reach(struct survey *survey, LLVMValueRef operand) {
    reach_node(survey, as_node(operand));
}

static void visit_list(struct survey *survey, LLVMMetadataRef list) {
    struct buffer items = items_of(survey->job, LLVMMetadataAsValue(survey->job->context, list));
    FOR_EACH (LLVMValueRef, item, &items)
        reach(survey, *item);
    buffer_free(&items);
}

static void visit_type(struct survey *survey, LLVMMetadataRef type) {
    struct operands operands = operands_of(survey->job, type);
    LLVMMetadataRef base = as_node(operands.at[TYPE_BASE]);
    bool is_standard = belongs_to_standard_library(survey, &operands);
    reach_node(survey, base);
    reach(survey, operands.at[SCOPE_FILE]);
    if (LLVMGetDINodeTag(type) == TAG_TYPEDEF && !is_standard && is_tagged_type(base) &&
        !text_of(operands_of(survey->job, base).at[SCOPE_NAME]).length)
        record_layout(survey, base, type);
    if (!is_tagged_type(type))
        return;
    reach(survey, operands.at[TYPE_TEMPLATE_ARGUMENTS]);
    if (is_standard)
        return;
    if (text_of(operands.at[SCOPE_NAME]).length)
        record_layout(survey, type, type);
    if (text_of(operands.at[SCOPE_NAME]).length && operands.at[TYPE_VTABLE_HOLDER])
        record_virtual_methods(survey, &operands);
    if (LLVMGetDINodeTag(type) == TAG_ENUM)
        record_enumerators(survey, type, &operands);
    else
        reach(survey, operands.at[TYPE_ELEMENTS]);
}

/* The program's own types reach the standard library only as the arguments of templates. */
static void visit_function(struct survey *survey, LLVMMetadataRef function) {
    struct operands operands = operands_of(survey->job, function);
    reach(survey, operands.at[FUNCTION_TEMPLATE_ARGUMENTS]);
    reach(survey, operands.at[SCOPE_PARENT]);
    if (belongs_to_standard_library(survey, &operands))
        return;
    reach(survey, operands.at[SCOPE_FILE]);
    reach(survey, operands.at[FUNCTION_TYPE]);
    reach(survey, operands.at[FUNCTION_VARIABLES]);
}

static void visit(struct survey *survey, LLVMMetadataRef node) {
    if (is_type(node)) {
        visit_type(survey, node);
    } else if (is_kind(node, LLVMDISubprogramMetadataKind)) {
        visit_function(survey, node);
    } else if (is_kind(node, LLVMMDTupleMetadataKind)) {
        visit_list(survey, node);
    } else if (is_kind(node, LLVMDIGlobalVariableExpressionMetadataKind)) {
        reach(survey, operands_of(survey->job, node).at[0]);
    } else if (is_kind(node, LLVMDIGlobalVariableMetadataKind) || is_kind(node, LLVMDILocalVariableMetadataKind)) {
        struct operands operands = operands_of(survey->job, node);
        reach(survey, operands.at[VARIABLE_FILE]);
        reach(survey, operands.at[VARIABLE_TYPE]);
    } else if (is_kind(node, LLVMDIFileMetadataKind)) {
        record_header(survey, node);
    } else if (is_kind(node, LLVMDITemplateTypeParameterMetadataKind) ||
               is_kind(node, LLVMDITemplateValueParameterMetadataKind)) {
        struct operands operands = operands_of(survey->job, node);
        reach(survey, operands.at[ARGUMENT_TYPE]);
        reach(survey, operands.at[ARGUMENT_VALUE]);
    }
}

/* Without optimisation a function does not list its variables, and only its debug records lead to them. Returns false
 * if the C API cannot read those, which is so in LLVM 21 alone. */
static bool reach_unlisted_variables(struct survey *survey, LLVMModuleRef module) {
#if LLVM_VERSION_MAJOR >= 22
    FOR_EACH_FUNCTION (function, module)
        FOR_EACH_INSTRUCTION (instruction, function)
            for (LLVMDbgRecordRef record = LLVMGetFirstDbgRecord(instruction); record;
                 record = LLVMGetNextDbgRecord(record))
                if (LLVMDbgRecordGetKind(record) != LLVMDbgRecordLabel)
                    reach_node(survey, LLVMDbgVariableRecordGetVariable(record));
#else
    bool has_records = LLVMIsNewDbgInfoFormat(module);
    LLVMSetIsNewDbgInfoFormat(module, false);
    LLVMValueRef declare = LLVMGetNamedFunction(module, "llvm.dbg.declare");
    for (LLVMUseRef use = declare ? LLVMGetFirstUse(declare) : NULL; use; use = LLVMGetNextUse(use))
        if (LLVMIsADbgDeclareInst(LLVMGetUser(use)))
            reach(survey, LLVMGetOperand(LLVMGetUser(use), 1));
    LLVMSetIsNewDbgInfoFormat(module, has_records);
#endif
    return LLVM_VERSION_MAJOR != 21;
}

static void record_variables(struct survey *survey, LLVMModuleRef module) {
    struct buffer variables = {0};
    FOR_EACH_VARIABLE (global, module) {
        LLVMMetadataRef described = variable_of(survey->job, attached_metadata(global, "dbg", 0));
        if (!described || LLVMIsGlobalConstant(global))
            continue;
        struct text name = record_variable(survey, global, described);
        struct named_variable variable = {global, compilation_keep(survey->job, "", name.bytes, name.length)};
        buffer_append(&variables, &variable, sizeof variable);
    }
    record_namesakes(survey->job, &variables);
    buffer_free(&variables);
}

static void free_survey(struct survey *survey) {
    survey->job->out_of_memory |=
        survey->indexes.failed || survey->nodes.failed || survey->pending.failed || survey->name.failed;
    name_map_free(&survey->indexes);
    buffer_free(&survey->nodes);
    buffer_free(&survey->pending);
    buffer_free(&survey->name);
}

/* Returns whether the debug information describes every type. */
static bool survey_types(struct survey *survey, LLVMModuleRef module, const struct buffer *units, bool has_layouts) {
    bool is_complete = units->size, is_optimised = true;
    FOR_EACH (LLVMValueRef, unit, units) {
        struct operands operands = operands_of(survey->job, as_node(*unit));
        char *fields = print_node(survey->job, *unit);
        is_complete &= fields && strstr(fields, ", emissionKind: FullDebug");
        is_optimised &= fields && strstr(fields, ", isOptimized: true");
        LLVMDisposeMessage(fields);
        survey->main_file = units->size == sizeof *unit ? as_node(operands.at[SCOPE_FILE]) : NULL;
        for (int i = UNIT_ENUMS; i <= UNIT_VARIABLES; i++)
            reach(survey, operands.at[i]);
    }
    if (!is_complete)
        return false;
    FOR_EACH_FUNCTION (function, module)
        reach_node(survey, LLVMGetSubprogram(function));
    is_complete = is_optimised || reach_unlisted_variables(survey, module) || has_layouts;
    for (size_t i = 0; i < BUFFER_COUNT(&survey->pending, LLVMMetadataRef); i++)
        visit(survey, BUFFER_ITEMS(&survey->pending, LLVMMetadataRef)[i]);
    record_variables(survey, module);
    note_statics(survey->job, module, units);
    return is_complete;
}

void take_type_fingerprints(struct compilation *job, LLVMModuleRef module, bool has_layouts) {
    struct survey survey = {.job = job};
    struct buffer units = list_compile_units(job, module);
    if (!job->options->takes_fingerprints || !survey_types(&survey, module, &units, has_layouts))
        job->gaps |= COVERS_TYPES;
    buffer_free(&units);
    free_survey(&survey);
}
