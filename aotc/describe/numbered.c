/*
 * Takes the fingerprints that tell an edited lambda from a renumbered one.
 *
 * clang names lambdas, blocks and unnamed types by their position, so `$_0` in a rebuilt object may be another lambda
 * than the `$_0` that the program has stored. Numbered definitions that refer to each other form a group: a lambda,
 * the templates made for it, and the lambdas inside it. A group has one hash for each level of nesting. Level 0 covers
 * the ordinary code that uses the group, level 1 the outermost lambda, and so on. A name can only pass to another
 * lambda if both that code and the code around it differ, so an edit that changes one level keeps every name's meaning.
 *
 * The hashes are of the IR before optimisation, which inlines the levels into each other.
 */
#include "aotc/compilation.h"
#include "aotc/describe/discarded.h"
#include "aotc/ir/ir.h"
#include "base/hash.h"
#include "base/strings.h"

#include <ctype.h>

/* Bounds the walk through constants, which may form cycles. */
enum { CONSTANT_DEPTH_LIMIT = 8 };

struct member {
    LLVMValueRef global; /* until optimisation */
    unsigned level;
    uint32_t leader;                 /* leads to the group's representative */
    uint64_t hashes[NESTING_LEVELS]; /* of the group, in its representative; 0 for an empty level */
};

struct numbering {
    struct buffer members;
    struct name_map indexes; /* by symbol */
};

/* ---- Which names are numbered ---- */

/* Whether the text is the end of a mangled closure or unnamed type: a number, which the first lacks, and `_`. */
static bool ends_unnamed_type(const char *text) {
    return text[strspn(text, "0123456789")] == '_';
}

static unsigned count_unnamed_types(const char *symbol) {
    unsigned count = 0, open_closures = 0;
    for (const char *at = symbol; *at; at++) {
        bool ends_closure = open_closures && *at == 'E' && ends_unnamed_type(at + 1);
        open_closures += starts_with(at, "Ul") - ends_closure;
        count += ends_closure || (starts_with(at, "$_") && isdigit((unsigned char)at[2])) ||
                 (starts_with(at, "Ut") && ends_unnamed_type(at + 2));
    }
    return count;
}

/* 0 for an ordinary name. */
static unsigned level_of(LLVMValueRef global) {
    const char *symbol = name_of(global);
    if (LLVMIsDeclaration(global) || (LLVMIsAGlobalVariable(global) && is_anonymous_constant(global)))
        return 0;
    unsigned level = starts_with(symbol, "_Z") ? count_unnamed_types(symbol) : 0;
    /* Local classes of one name are numbered too, and so are static functions of one name from merged files. */
    if (!level && LLVMIsAFunction(global) && !starts_with(symbol, "__cxx_global_"))
        level = starts_with(symbol, "_ZZ") || strstr(symbol, "_block_invoke") ||
                (is_local(global) && symbol[unit_family_length(symbol, true)] == '.');
    return level < NESTING_LEVELS ? level : NESTING_LEVELS - 1;
}

/* ---- Hashing IR ---- */

static uint64_t hash_type(uint64_t hash, LLVMTypeRef type) {
    LLVMTypeKind kind = LLVMGetTypeKind(type);
    return hash_word(hash_word(hash, kind), kind == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(type) : 0);
}

static uint64_t hash_printed(struct compilation *job, uint64_t hash, LLVMValueRef constant) {
    char *text = LLVMPrintValueToString(constant);
    job->out_of_memory |= !text;
    hash = text ? hash_bytes(hash, text, strlen(text)) : 0;
    LLVMDisposeMessage(text);
    return hash;
}

static uint64_t hash_constant(struct compilation *job, uint64_t hash, LLVMValueRef constant, unsigned depth) {
    if (LLVMIsAGlobalVariable(constant) && is_anonymous_constant(constant))
        return depth < CONSTANT_DEPTH_LIMIT ? hash_constant(job, hash, LLVMGetInitializer(constant), depth + 1) : hash;
    if (LLVMIsAGlobalValue(constant))
        return hash_bytes(hash, name_of(constant), strlen(name_of(constant)));
    if (LLVMIsAConstantInt(constant) && LLVMGetTypeKind(LLVMTypeOf(constant)) == LLVMIntegerTypeKind &&
        LLVMGetIntTypeWidth(LLVMTypeOf(constant)) <= 64)
        return hash_word(hash, LLVMConstIntGetZExtValue(constant));
    if (LLVMIsAConstantInt(constant) || LLVMIsAConstantFP(constant) || LLVMIsAConstantDataSequential(constant))
        return hash_printed(job, hash, constant);
    hash = hash_word(hash, LLVMGetValueKind(constant));
    for (int i = 0; depth < CONSTANT_DEPTH_LIMIT && !LLVMIsABlockAddress(constant) && i < LLVMGetNumOperands(constant);
         i++)
        hash = hash_constant(job, hash, LLVMGetOperand(constant, (unsigned)i), depth + 1);
    return hash;
}

/* Lists the function's parameters, blocks and instructions, which are then known by their positions. */
static void list_values(LLVMValueRef function, struct buffer *values) {
    for (LLVMValueRef parameter = LLVMGetFirstParam(function); parameter; parameter = LLVMGetNextParam(parameter))
        buffer_append(values, &parameter, sizeof(LLVMValueRef));
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block; block = LLVMGetNextBasicBlock(block))
        buffer_append(values, &(LLVMValueRef){LLVMBasicBlockAsValue(block)}, sizeof(LLVMValueRef));
    FOR_EACH_INSTRUCTION (instruction, function)
        if (!LLVMIsADbgInfoIntrinsic(instruction))
            buffer_append(values, &instruction, sizeof(LLVMValueRef));
}

static uint64_t hash_instruction(struct compilation *job, uint64_t hash, LLVMValueRef instruction,
                                 const struct name_map *positions) {
    hash = hash_type(hash_word(hash, LLVMGetInstructionOpcode(instruction)), LLVMTypeOf(instruction));
    if (LLVMIsACmpInst(instruction))
        hash = hash_word(hash, LLVMIsAICmpInst(instruction) ? (unsigned)LLVMGetICmpPredicate(instruction)
                                                            : (unsigned)LLVMGetFCmpPredicate(instruction));
    for (int i = 0; i < LLVMGetNumOperands(instruction); i++) {
        LLVMValueRef operand = LLVMGetOperand(instruction, (unsigned)i);
        hash = LLVMIsAConstant(operand)
                   ? hash_constant(job, hash, operand, 0)
                   : hash_word(hash, name_map_find(positions, (const char *)&operand, sizeof(LLVMValueRef)));
    }
    return hash;
}

static uint64_t hash_definition(struct compilation *job, LLVMValueRef global) {
    uint64_t hash = hash_constant(job, 0, global, CONSTANT_DEPTH_LIMIT);
    if (!LLVMIsAFunction(global))
        return LLVMGetNumOperands(global) ? hash_constant(job, hash, LLVMGetOperand(global, 0), 0) : hash;
    struct buffer values = {0};
    struct name_map positions = {0};
    list_values(global, &values);
    FOR_EACH (LLVMValueRef, value, &values)
        name_map_add(&positions, (const char *)value, sizeof *value, (uint32_t)positions.count);
    FOR_EACH (LLVMValueRef, value, &values)
        if (LLVMIsAInstruction(*value))
            hash = hash_instruction(job, hash, *value, &positions);
    job->out_of_memory |= values.failed || positions.failed;
    name_map_free(&positions);
    buffer_free(&values);
    return hash;
}

/* ---- Groups ---- */

/* NULL for an ordinary name. */
static struct member *find_member(const struct numbering *numbering, LLVMValueRef global) {
    uint32_t index = name_map_find(&numbering->indexes, name_of(global), strlen(name_of(global)));
    return index == NAME_ABSENT ? NULL : &BUFFER_ITEMS(&numbering->members, struct member)[index];
}

static struct member *group_of(const struct numbering *numbering, struct member *member) {
    struct member *members = BUFFER_ITEMS(&numbering->members, struct member);
    while (&members[member->leader] != member) {
        member->leader = members[member->leader].leader;
        member = &members[member->leader];
    }
    return member;
}

/* An ordinary definition that refers to a numbered one. */
struct site {
    LLVMValueRef user;
    struct member *member;
};

/* Joins the member with the numbered definitions that use `value`, and lists the others. */
static void connect_users(struct numbering *numbering, struct member *member, LLVMValueRef value, unsigned depth,
                          struct buffer *sites) {
    FOR_EACH_USE (use, value) {
        LLVMValueRef user = LLVMGetUser(use);
        if (LLVMIsAInstruction(user))
            user = LLVMGetBasicBlockParent(LLVMGetInstructionParent(user));
        struct member *other = LLVMIsAGlobalValue(user) ? find_member(numbering, user) : NULL;
        if (other)
            group_of(numbering, other)->leader = group_of(numbering, member)->leader;
        else if (LLVMIsAGlobalValue(user) && !(LLVMIsAGlobalVariable(user) && is_anonymous_constant(user)))
            buffer_append(sites, &(struct site){user, member}, sizeof(struct site));
        else if (depth < CONSTANT_DEPTH_LIMIT)
            connect_users(numbering, member, user, depth + 1, sites);
    }
}

/* One function may hold many lambdas, so each user is hashed once. It counts once in each group, or else a lambda's
 * edit could change level 0. */
static void hash_sites(struct compilation *job, struct numbering *numbering, const struct buffer *sites) {
    struct name_map counted = {0}, users = {0};
    struct buffer hashes = {0};
    FOR_EACH (struct site, site, sites) {
        uint32_t next = (uint32_t)users.count;
        uint32_t index = name_map_add(&users, (const char *)&site->user, sizeof(LLVMValueRef), next);
        if (index == next)
            buffer_append64(&hashes, hash_definition(job, site->user));
        site->member = group_of(numbering, site->member);
        next = (uint32_t)counted.count;
        if (name_map_add(&counted, (const char *)site, sizeof *site, next) == next && !hashes.failed)
            site->member->hashes[0] += BUFFER_ITEMS(&hashes, uint64_t)[index];
    }
    job->out_of_memory |= counted.failed || users.failed || hashes.failed;
    name_map_free(&counted);
    name_map_free(&users);
    buffer_free(&hashes);
}

static void list_members(struct compilation *job, struct numbering *numbering) {
    FOR_EACH_GLOBAL (global, job->module) {
        uint32_t index = (uint32_t)BUFFER_COUNT(&numbering->members, struct member);
        struct member member = {global, level_of(global), index, {0}};
        if (!member.level)
            continue;
        const char *symbol = compilation_keep(job, "", name_of(global), strlen(name_of(global)));
        buffer_append(&numbering->members, &member, sizeof member);
        if (!numbering->members.failed)
            name_map_add(&numbering->indexes, symbol, strlen(symbol), index);
    }
    job->out_of_memory |= numbering->members.failed || numbering->indexes.failed;
}

int group_numbered_names(struct compilation *job) {
    bool has_all_code = !job->partial_globals.size;
    if (!job->options->takes_fingerprints || !has_all_code)
        return 0;
    struct numbering *numbering = job->numbering = compilation_allocate(job, sizeof *job->numbering);
    if (!numbering)
        return 0;
    list_members(job, numbering);
    struct buffer sites = {0};
    FOR_EACH (struct member, member, &numbering->members)
        connect_users(numbering, member, member->global, 0, &sites);
    hash_sites(job, numbering, &sites);
    FOR_EACH (struct member, member, &numbering->members)
        group_of(numbering, member)->hashes[member->level] += hash_definition(job, member->global);
    job->out_of_memory |= sites.failed;
    buffer_free(&sites);
    return 0;
}

/* ---- After optimisation ---- */

static bool has_address_taken(LLVMValueRef function) {
    FOR_EACH_USE (use, function)
        if (!is_callee_use(use))
            return true;
    return false;
}

static void record_levels(struct compilation *job, LLVMValueRef global, const struct member *group) {
    const char *symbol = name_of(global);
    for (unsigned level = 0; level < NESTING_LEVELS; level++) {
        struct fingerprint fingerprint = {.kind = FINGERPRINT_NESTING, .is_local = is_local(global)};
        fingerprint.pair.key = fingerprint_symbol_key(FINGERPRINT_NESTING, symbol, strlen(symbol), level);
        fingerprint.pair.value = (uint32_t)group->hashes[level];
        if (!level || group->hashes[level])
            fingerprint_write(&job->fingerprints, &fingerprint);
    }
}

/* A patch compares a constant by its contents, whatever its name means. */
int take_code_fingerprints(struct compilation *job) {
    if (!job->numbering)
        return 0;
    FOR_EACH_GLOBAL (global, job->module) {
        struct member *member = is_emitted(global) ? find_member(job->numbering, global) : NULL;
        if (!member || (LLVMIsAGlobalVariable(global) && LLVMIsGlobalConstant(global)))
            continue;
        record_levels(job, global, group_of(job->numbering, member));
        if (LLVMIsAFunction(global) && has_address_taken(global))
            record_escape(job, global);
    }
    record_escaping_constants(job);
    record_declarations(job);
    record_discarded_statics(job);
    job->coverage = COVERS_ALL & ~job->gaps;
    return 0;
}

void numbering_free(struct numbering *numbering) {
    if (!numbering)
        return;
    buffer_free(&numbering->members);
    name_map_free(&numbering->indexes);
}
