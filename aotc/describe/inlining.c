/*
 * Lists, for each method, the functions that were inlined or folded into it. Replacing such a function does not affect
 * the method. Listing too many only makes a replacement cautious; listing too few makes it silently do nothing.
 *
 * The inliner reports what it does in remarks. Folding is silent, so it is inferred from the calls that there were
 * before optimising: a callee counts if callers can know its result, or if it has no effects and the call has gone.
 */
#include "aotc/compilation.h"
#include "aotc/ir/ir.h"
#include "base/strings.h"

#include <stdlib.h>

#define NO_NODE NAME_ABSENT
#define NO_EDGE UINT32_MAX

enum edge_kind {
    EDGE_INLINED,
    EDGE_CALLED,
    EDGE_MENTIONED, /* by a table, or by a function with an indirect call that may turn out to be direct */
    EDGE_INDEXED,   /* the same, for a table at a computed index */
};

struct edge {
    uint32_t to, next;
    enum edge_kind kind;
};

/* A function or a constant table. It is known by its name, since the optimiser deletes and recreates values. */
struct node {
    const char *name;
    uint32_t first_edge;
    LLVMTypeRef result; /* before optimising; NULL for a table */
    bool survives, gives_result_away, has_no_effects;
    uint32_t visited_by, used_by; /* the index of the last such method, plus one */
};

struct inlining {
    struct buffer nodes, edges, pending;
    struct name_map indexes;
};

static struct node *node_at(const struct inlining *graph, uint32_t index) {
    return &BUFFER_ITEMS(&graph->nodes, struct node)[index];
}

static struct edge *edge_at(const struct inlining *graph, uint32_t index) {
    return &BUFFER_ITEMS(&graph->edges, struct edge)[index];
}

static uint32_t node_of(const struct inlining *graph, LLVMValueRef global) {
    const char *name = name_of(global);
    return name_map_find(&graph->indexes, name, strlen(name));
}

static uint32_t add_node(struct compilation *job, const char *name, size_t length, LLVMTypeRef result) {
    struct inlining *graph = job->inlining;
    uint32_t index = (uint32_t)BUFFER_COUNT(&graph->nodes, struct node);
    struct node node = {.name = compilation_keep(job, "", name, length), .first_edge = NO_EDGE, .result = result};
    buffer_append(&graph->nodes, &node, sizeof node);
    job->out_of_memory |= graph->nodes.failed;
    return job->out_of_memory ? NO_NODE : name_map_add(&graph->indexes, node.name, length, index);
}

static void add_edge(struct inlining *graph, uint32_t from, uint32_t to, enum edge_kind kind) {
    struct edge *edge = from != NO_NODE && to != NO_NODE ? BUFFER_PUSH(&graph->edges, struct edge) : NULL;
    if (!edge)
        return;
    *edge = (struct edge){to, node_at(graph, from)->first_edge, kind};
    node_at(graph, from)->first_edge = (uint32_t)BUFFER_COUNT(&graph->edges, struct edge) - 1;
}

static LLVMTypeRef result_type(LLVMValueRef function) {
    return LLVMGetReturnType(LLVMGlobalGetValueType(function));
}

static bool is_table(LLVMValueRef variable) {
    LLVMValueRef contents = LLVMGetInitializer(variable);
    return contents && LLVMIsGlobalConstant(variable) && (LLVMGetNumOperands(contents) || LLVMIsAFunction(contents));
}

/* Whether the optimiser may take this definition for the one that will run. */
static bool is_transparent(LLVMValueRef function) {
    LLVMLinkage linkage = LLVMGetLinkage(function);
    return !LLVMIsDeclaration(function) && linkage != LLVMWeakAnyLinkage && linkage != LLVMLinkOnceAnyLinkage;
}

static void add_mentions(struct inlining *graph, uint32_t from, LLVMValueRef value, enum edge_kind kind) {
    if (LLVMIsAGlobalValue(value))
        add_edge(graph, from, node_of(graph, follow_aliases(value)), kind);
    else if (LLVMIsAConstant(value) && !LLVMIsABlockAddress(value))
        for (int i = 0; i < LLVMGetNumOperands(value); i++)
            add_mentions(graph, from, LLVMGetOperand(value, (unsigned)i), kind);
}

static void add_calls(struct inlining *graph, LLVMValueRef function) {
    uint32_t from = node_of(graph, function);
    bool calls_indirectly = false;
    FOR_EACH_INSTRUCTION (instruction, function) {
        LLVMValueRef callee = direct_callee(instruction);
        if (callee && is_transparent(callee))
            add_edge(graph, from, node_of(graph, callee), EDGE_CALLED);
        calls_indirectly |= !callee && is_call(instruction) && !LLVMIsAInlineAsm(LLVMGetCalledValue(instruction));
    }
    if (!calls_indirectly)
        return;
    FOR_EACH_INSTRUCTION (instruction, function) {
        enum edge_kind kind = LLVMIsAGetElementPtrInst(instruction) ? EDGE_INDEXED : EDGE_MENTIONED;
        for (int i = 0; i < LLVMGetNumOperands(instruction) - is_call(instruction); i++)
            add_mentions(graph, from, LLVMGetOperand(instruction, (unsigned)i), kind);
    }
}

void inlining_begin(struct compilation *job) {
    struct inlining *graph = job->inlining = compilation_allocate(job, sizeof *job->inlining);
    if (!graph)
        return;
    FOR_EACH_GLOBAL (global, job->module) {
        const char *name = name_of(global);
        if (LLVMIsAFunction(global) && !LLVMIsDeclaration(global))
            add_node(job, name, strlen(name), result_type(global));
        else if (LLVMIsAGlobalVariable(global) && is_table(global))
            add_node(job, name, strlen(name), NULL);
    }
    FOR_EACH_FUNCTION (function, job->module)
        add_calls(graph, function);
    FOR_EACH_VARIABLE (variable, job->module)
        if (is_table(variable))
            add_mentions(graph, node_of(graph, variable), LLVMGetInitializer(variable), EDGE_MENTIONED);
    recall_inlining(job);
}

/* A callee that the module lacks may be a method of another unit, so it gets a node too. */
void inlining_note(struct compilation *job, const char *caller, const char *callee) {
    struct inlining *graph = job->inlining;
    uint32_t to = name_map_find(&graph->indexes, callee, strlen(callee));
    if (to == NO_NODE)
        to = add_node(job, callee, strlen(callee), LLVMVoidTypeInContext(job->context));
    add_edge(graph, name_map_find(&graph->indexes, caller, strlen(caller)), to, EDGE_INLINED);
}

/* A function that a pass made is named after its origin, as `f.specialized.1` and `f.resume` are. */
static uint32_t find_or_derive(struct compilation *job, const char *name, size_t length) {
    struct inlining *graph = job->inlining;
    uint32_t found = name_map_find(&graph->indexes, name, length);
    for (size_t stem = length; found == NO_NODE && stem--;) {
        uint32_t origin = name[stem] == '.' ? name_map_find(&graph->indexes, name, stem) : NO_NODE;
        if (origin == NO_NODE || !node_at(graph, origin)->result)
            continue;
        found = add_node(job, name, length, node_at(graph, origin)->result);
        add_edge(graph, found, origin, EDGE_INLINED);
    }
    return found;
}

/* `LOCATION: 'CALLEE' inlined into 'CALLER' ...`. Paths and names may hold quotes, so each one is tried. */
void inlining_note_remark(struct compilation *job, const char *remark) {
    static const char verb[] = "' inlined into '";
    const char *middle = strstr(remark, verb);
    if (!middle)
        return;
    uint32_t callee = NO_NODE, caller = NO_NODE;
    for (const char *quote = strchr(remark, '\''); callee == NO_NODE && quote < middle; quote = strchr(quote + 1, '\''))
        callee = find_or_derive(job, quote + 1, (size_t)(middle - quote - 1));
    const char *name = middle + strlen(verb);
    for (const char *quote = strchr(name, '\''); caller == NO_NODE && quote; quote = strchr(quote + 1, '\''))
        if (!quote[1] || quote[1] == ' ' || quote[1] == ':')
            caller = find_or_derive(job, name, (size_t)(quote - name));
    add_edge(job->inlining, caller, callee, EDGE_INLINED);
}

static bool has_constant_part(LLVMValueRef value) {
    for (; LLVMIsAInsertValueInst(value); value = LLVMGetOperand(value, 0))
        if (LLVMIsConstant(LLVMGetOperand(value, 1)))
            return true;
    return LLVMIsConstant(value) && !LLVMIsUndef(value);
}

/* Tells whether callers can know the result without the call. For a local function, they may have folded it already. */
static bool gives_result_away(LLVMValueRef function, LLVMTypeRef original_result) {
    if (result_type(function) != original_result)
        return true;
    for (unsigned i = 0; i < LLVMCountParams(function); i++)
        if (LLVMGetEnumAttributeAtIndex(function, i + 1, attribute_kind("returned")))
            return true;
    LLVMValueRef known = NULL;
    FOR_EACH_BLOCK (block, function) {
        LLVMValueRef last = LLVMGetBasicBlockTerminator(block);
        if (!LLVMIsAReturnInst(last) || !LLVMGetNumOperands(last))
            continue;
        known = LLVMGetOperand(last, 0);
        if (!LLVMIsUndef(known) && !has_constant_part(known))
            return false;
    }
    return known;
}

/* `memory` has two bits for each kind of memory, and the upper one means writing. Writes to an argument can be dead. */
static bool has_no_effects(LLVMValueRef function) {
    const uint64_t writes_beyond_arguments = UINT64_C(0xaaaaaaaaaaaaaaa8);
    LLVMAttributeRef memory =
        LLVMGetEnumAttributeAtIndex(function, LLVMAttributeFunctionIndex, attribute_kind("memory"));
    return memory && !(LLVMGetEnumAttributeValue(memory) & writes_beyond_arguments);
}

static void describe_survivors(struct compilation *job) {
    for (uint32_t i = 0; i < method_count(job); i++) {
        const struct method *method = method_at(job, i);
        uint32_t index = find_or_derive(job, method->record.name, strlen(method->record.name));
        if (index == NO_NODE)
            continue;
        struct node *node = node_at(job->inlining, index);
        node->survives = true;
        if (is_transparent(method->function) && !(method->record.flags & UNIT_REPLACEABLE) &&
            !has_attribute(method->function, UNOPTIMISED_ATTRIBUTE)) {
            node->gives_result_away = gives_result_away(method->function, node->result);
            node->has_no_effects = has_no_effects(method->function);
        }
    }
}

/* Mentions of other functions cannot matter, and a large table may be visited once for each method. */
static void drop_idle_mentions(struct inlining *graph) {
    for (uint32_t i = 0; i < BUFFER_COUNT(&graph->nodes, struct node); i++) {
        for (uint32_t *link = &node_at(graph, i)->first_edge; *link != NO_EDGE;) {
            struct edge *edge = edge_at(graph, *link);
            const struct node *to = node_at(graph, edge->to);
            if (edge->kind >= EDGE_MENTIONED && to->result && !to->gives_result_away)
                *link = edge->next;
            else
                link = &edge->next;
        }
    }
}

/* Marks what the optimised method still refers to, and adds edges to callees that inlining made direct. */
static void mark_uses(struct inlining *graph, LLVMValueRef function, uint32_t self, uint32_t mark) {
    FOR_EACH_INSTRUCTION (instruction, function) {
        LLVMValueRef used = direct_callee(instruction);
        if (!used && LLVMIsAGetElementPtrInst(instruction))
            used = LLVMIsAGlobalVariable(LLVMGetOperand(instruction, 0));
        uint32_t index = used ? node_of(graph, used) : NO_NODE;
        if (index == NO_NODE || node_at(graph, index)->used_by == mark)
            continue;
        node_at(graph, index)->used_by = mark;
        if (node_at(graph, index)->gives_result_away)
            add_edge(graph, self, index, EDGE_CALLED);
    }
}

static bool went_into_method(const struct edge *edge, const struct node *to, uint32_t mark) {
    switch (edge->kind) {
    case EDGE_CALLED:
        return to->gives_result_away || (to->used_by != mark && (!to->survives || to->has_no_effects));
    case EDGE_INDEXED:
        return to->used_by != mark;
    default:
        return true;
    }
}

/* Stops at other methods, which have lists of their own. */
static void list_inlined(struct compilation *job, uint32_t self, uint32_t mark) {
    struct inlining *graph = job->inlining;
    node_at(graph, self)->visited_by = mark;
    buffer_append32(&graph->pending, self);
    while (graph->pending.size) {
        graph->pending.size -= sizeof(uint32_t);
        const struct node *from = node_at(graph, load32(graph->pending.bytes + graph->pending.size));
        for (uint32_t i = from->first_edge; i != NO_EDGE; i = edge_at(graph, i)->next) {
            const struct edge *edge = edge_at(graph, i);
            struct node *to = node_at(graph, edge->to);
            if (to->visited_by == mark || !went_into_method(edge, to, mark))
                continue;
            to->visited_by = mark;
            if (to->result)
                buffer_append(&job->inlined, &to->name, sizeof to->name);
            if (!to->survives)
                buffer_append32(&graph->pending, edge->to);
        }
    }
}

int inlining_record(struct compilation *job) {
    struct inlining *graph = job->inlining;
    if (!graph)
        return 0;
    describe_survivors(job);
    drop_idle_mentions(graph);
    for (uint32_t i = 0; i < method_count(job); i++) {
        struct method *method = method_at(job, i);
        uint32_t self = node_of(graph, method->function);
        if (self == NO_NODE)
            continue;
        method->first_inlined = (uint32_t)BUFFER_COUNT(&job->inlined, const char *);
        mark_uses(graph, method->function, self, i + 1);
        list_inlined(job, self, i + 1);
        method->record.inlined_count = (uint32_t)BUFFER_COUNT(&job->inlined, const char *) - method->first_inlined;
    }
    job->out_of_memory |= graph->edges.failed || graph->pending.failed || graph->indexes.failed;
    inlining_free(job);
    return 0;
}

void inlining_free(struct compilation *job) {
    if (!job->inlining)
        return;
    buffer_free(&job->inlining->nodes);
    buffer_free(&job->inlining->edges);
    buffer_free(&job->inlining->pending);
    name_map_free(&job->inlining->indexes);
    job->inlining = NULL;
}
