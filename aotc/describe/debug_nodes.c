#include "aotc/describe/debug_nodes.h"

#include "base/hash.h"

#include <string.h>

LLVMMetadataRef as_node(LLVMValueRef operand) {
    return operand && LLVMIsAMDNode(operand) && !LLVMIsAValueAsMetadata(operand) ? LLVMValueAsMetadata(operand) : NULL;
}

struct operands operands_of(struct compilation *job, LLVMMetadataRef node) {
    struct operands operands = {0};
    LLVMValueRef value = node ? LLVMMetadataAsValue(job->context, node) : NULL;
    if (as_node(value) && LLVMGetMDNodeNumOperands(value) <= OPERAND_LIMIT)
        LLVMGetMDNodeOperands(value, operands.at);
    return operands;
}

struct buffer items_of(struct compilation *job, LLVMValueRef list) {
    struct buffer items = {0};
    unsigned count = is_kind(as_node(list), LLVMMDTupleMetadataKind) ? LLVMGetMDNodeNumOperands(list) : 0;
    if (count && buffer_extend(&items, count * sizeof(LLVMValueRef)))
        LLVMGetMDNodeOperands(list, BUFFER_ITEMS(&items, LLVMValueRef));
    job->out_of_memory |= items.failed;
    return items;
}

struct text text_of(LLVMValueRef operand) {
    struct text text = {0};
    text.bytes = operand ? LLVMGetMDString(operand, &text.length) : NULL;
    return text.bytes ? text : (struct text){"", 0};
}

bool text_starts(struct text text, const char *prefix) {
    return text.length >= strlen(prefix) && !memcmp(text.bytes, prefix, strlen(prefix));
}

bool text_is(struct text text, const char *other) {
    return text.length == strlen(other) && text_starts(text, other);
}

uint64_t hash_text(uint64_t hash, struct text text) {
    return hash_bytes(hash, text.bytes, text.length);
}

char *print_node(struct compilation *job, LLVMValueRef node) {
    char *text = LLVMPrintValueToString(node);
    job->out_of_memory |= !text;
    return text;
}

bool is_type(LLVMMetadataRef node) {
    return is_kind(node, LLVMDIBasicTypeMetadataKind) || is_kind(node, LLVMDIDerivedTypeMetadataKind) ||
           is_kind(node, LLVMDICompositeTypeMetadataKind) || is_kind(node, LLVMDISubroutineTypeMetadataKind);
}

bool is_tagged_type(LLVMMetadataRef node) {
    return is_kind(node, LLVMDICompositeTypeMetadataKind) && LLVMGetDINodeTag(node) != TAG_ARRAY;
}

LLVMMetadataRef variable_of(struct compilation *job, LLVMMetadataRef expression) {
    return is_kind(expression, LLVMDIGlobalVariableExpressionMetadataKind) ? as_node(operands_of(job, expression).at[0])
                                                                           : NULL;
}

struct buffer list_compile_units(struct compilation *job, LLVMModuleRef module) {
    struct buffer units = {0};
    unsigned count = LLVMGetNamedMetadataNumOperands(module, "llvm.dbg.cu");
    if (count && buffer_extend(&units, count * sizeof(LLVMValueRef)))
        LLVMGetNamedMetadataOperands(module, "llvm.dbg.cu", BUFFER_ITEMS(&units, LLVMValueRef));
    job->out_of_memory |= units.failed;
    return units;
}

/* ---- Names ---- */

/* In a template's arguments, clang names a lambda or an unnamed type by its line, which any edit may move. */
static struct text without_positions(struct text name) {
    const char *position = memmem(name.bytes, name.length, " at ", strlen(" at "));
    return position ? (struct text){name.bytes, (unsigned)(position - name.bytes)} : name;
}

static void append_scope(struct compilation *job, struct buffer *room, LLVMMetadataRef scope, unsigned depth) {
    bool is_block =
        is_kind(scope, LLVMDILexicalBlockMetadataKind) || is_kind(scope, LLVMDILexicalBlockFileMetadataKind);
    if (depth == DEPTH_LIMIT || !(is_block || is_tagged_type(scope) || is_kind(scope, LLVMDINamespaceMetadataKind) ||
                                  is_kind(scope, LLVMDISubprogramMetadataKind)))
        return;
    struct operands operands = operands_of(job, scope);
    append_scope(job, room, as_node(operands.at[SCOPE_PARENT]), depth + 1);
    struct text name = without_positions(text_of(operands.at[SCOPE_NAME]));
    if (name.length)
        buffer_printf(room, "%.*s::", (int)name.length, name.bytes);
}

struct text qualify(struct compilation *job, struct buffer *room, LLVMMetadataRef scope, struct text name) {
    room->size = 0;
    append_scope(job, room, scope, 0);
    buffer_printf(room, "%.*s", (int)without_positions(name).length, name.bytes);
    return room->failed ? (struct text){"", 0} : (struct text){(const char *)room->bytes, (unsigned)room->size};
}
