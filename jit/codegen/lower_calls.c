/*
 * The System V calling convention as LLVM applies it to IR: the front end has classified C's aggregates already, so
 * each part of each argument takes the next register of its bank, or else the next place on the stack.
 */
#include "jit/codegen/lowering.h"

#include "aotc/ir/ir.h"
#include "jit/codegen/registers.h"

#include <string.h>

enum { GENERAL_ARGUMENTS = 6, XMM_ARGUMENTS = 8, WORD = sizeof(uint64_t), ARGUMENTS_SIZE_LIMIT = 1 << 23 };
enum { GENERAL_SAVE_SIZE = GENERAL_ARGUMENTS * WORD, REGISTER_SAVE_SIZE = GENERAL_SAVE_SIZE + XMM_ARGUMENTS * 16 };

static const uint8_t general_arguments[GENERAL_ARGUMENTS] = {RDI, RSI, RDX, RCX, R8, R9};

/* One part of an argument, or the whole of one that is copied to the stack. */
struct passing {
    uint8_t reg; /* NO_REGISTER on the stack */
    bool is_copy;
    uint32_t offset, size;
    node_id node;
};

struct call {
    struct argument_cursor cursor;
    ARRAY(struct passing) passings;
    node_id callee;
    bool is_direct, is_variadic;
};

/* ---- Where things go ---- */

static void check_convention(struct lowering *lowering, unsigned convention) {
    if (convention != LLVMCCallConv && convention != LLVMFastCallConv && convention != LLVMX8664SysVCallConv)
        give_up(lowering, "an unknown calling convention");
}

static void check_passable(struct lowering *lowering, const struct type *type) {
    if (!type->is_passable)
        give_up(lowering, "an argument or result of an unusual type");
}

static struct passing on_stack(struct lowering *lowering, struct argument_cursor *cursor, uint64_t size,
                               uint32_t alignment) {
    uint32_t offset = (uint32_t)align_up(cursor->stack_size, alignment);
    if (alignment > STACK_ALIGNMENT || size > ARGUMENTS_SIZE_LIMIT || offset > ARGUMENTS_SIZE_LIMIT)
        give_up(lowering, "arguments of an unusual size or alignment");
    cursor->stack_size = offset + (uint32_t)align_up(size ? size : 1, WORD);
    return (struct passing){NO_REGISTER, .offset = offset, .size = (uint32_t)size};
}

static struct passing place_part(struct lowering *lowering, struct argument_cursor *cursor, struct part part) {
    if (part.kind == TYPE_INTEGER) {
        if (part.begins_pair && cursor->general_count == GENERAL_ARGUMENTS - 1)
            give_up(lowering, "an i128 beside the last register, which versions of LLVM pass differently");
        if (cursor->general_count < GENERAL_ARGUMENTS)
            return (struct passing){.reg = general_arguments[cursor->general_count++]};
        return on_stack(lowering, cursor, WORD, part.begins_pair ? 2 * WORD : WORD);
    }
    if (part.kind != TYPE_X87 && cursor->xmm_count < XMM_ARGUMENTS)
        return (struct passing){.reg = (uint8_t)(XMM0 + cursor->xmm_count++)};
    return on_stack(lowering, cursor, part.kind <= TYPE_DOUBLE ? WORD : 16, part.kind <= TYPE_DOUBLE ? WORD : 16);
}

/* `owner` has the byval attribute. */
static struct passing place_copy(struct lowering *lowering, struct argument_cursor *cursor, LLVMValueRef owner,
                                 unsigned index) {
    LLVMAttributeRef copied = find_attribute(owner, index, "byval"), aligned = find_attribute(owner, index, "align");
    if (!copied)
        give_up(lowering, "a call that disagrees with its callee");
    LLVMTargetDataRef layout = lowering->facts->types.layout;
    LLVMTypeRef type = LLVMGetTypeAttributeValue(copied);
    uint64_t alignment = aligned ? LLVMGetEnumAttributeValue(aligned) : LLVMABIAlignmentOfType(layout, type);
    struct passing passing =
        on_stack(lowering, cursor, LLVMABISizeOfType(layout, type), alignment > WORD ? (uint32_t)alignment : WORD);
    passing.is_copy = true;
    return passing;
}

/* Fills `registers` by part. A long double gets NO_REGISTER, and travels on the x87 stack. */
static void place_result(struct lowering *lowering, const struct type *type, uint8_t *registers) {
    static const uint8_t general_results[] = {RAX, RDX, RCX};
    unsigned general_count = 0, xmm_count = 0, x87_count = 0;
    check_passable(lowering, type);
    for (uint32_t i = 0; i < type->part_count; i++) {
        enum type_kind kind = type->parts[i].kind;
        if (kind == TYPE_INTEGER ? general_count == COUNT_OF(general_results)
            : kind == TYPE_X87   ? x87_count++ == 2
                                 : xmm_count == 2)
            give_up(lowering, "a result that does not fit the registers");
        registers[i] = kind == TYPE_INTEGER ? general_results[general_count++]
                       : kind == TYPE_X87   ? NO_REGISTER
                                            : (uint8_t)(XMM0 + xmm_count++);
    }
}

static node_id extended_part(struct lowering *lowering, const struct value *value, uint32_t part, uint32_t attributes) {
    if (!(attributes & ASKS_EXTENSION) || value->type->kind != TYPE_INTEGER || value->type->bits == 32 ||
        value->type->bits >= 64)
        return value->parts[part];
    return as_word(lowering, value, attributes & ASKS_SIGN_EXTENSION);
}

static void add_transfer(struct graph *graph, node_id node, unsigned reg) {
    PUSH(graph->arena, graph->transfers, {node, (uint8_t)reg});
}

/* ---- The callee's side ---- */

static node_id add_parameter(struct graph *graph, unsigned reg) {
    return add_node(graph, (struct node){NODE_PARAMETER, is_xmm(reg) ? BANK_XMM : BANK_GENERAL, .reg = (uint8_t)reg});
}

/* All parameter nodes must come before any other, so the stores wait for them. */
static void save_argument_registers(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    struct argument_cursor named = lowering->parameters;
    node_id next = graph->nodes.count;
    for (uint32_t i = named.general_count; i < GENERAL_ARGUMENTS; i++)
        add_parameter(graph, general_arguments[i]);
    for (uint32_t i = named.xmm_count; i < XMM_ARGUMENTS; i++)
        add_parameter(graph, XMM0 + i);
    node_id area = lowering->register_save_area = add_local(graph, REGISTER_SAVE_SIZE, STACK_ALIGNMENT);
    for (uint32_t i = named.general_count; i < GENERAL_ARGUMENTS; i++)
        add_store(graph, WORD, area, i * WORD, next++);
    for (uint32_t i = named.xmm_count; i < XMM_ARGUMENTS; i++)
        add_store(graph, 16, area, GENERAL_SAVE_SIZE + i * 16, next++);
}

void lower_parameters(struct lowering *lowering) {
    struct graph *graph = lowering->graph;
    LLVMValueRef function = lowering->function;
    struct pending_load {
        node_id *part;
        enum bank bank;
        struct passing passing;
    };
    ARRAY(struct pending_load) loads = {0};
    const struct value *result_pointer = NULL;
    check_convention(lowering, LLVMGetFunctionCallConv(function));
    for (unsigned i = 0, count = LLVMCountParams(function); i < count; i++) {
        uint32_t attributes = read_attributes(&lowering->facts->attributes, function, i + 1);
        struct value *value = new_value(lowering, type_of(lowering, LLVMGetParam(function, i)));
        check_passable(lowering, value->type);
        for (uint32_t j = 0; j < value->type->part_count; j++) {
            struct passing passing = attributes & ASKS_COPY
                                         ? place_copy(lowering, &lowering->parameters, function, i + 1)
                                         : place_part(lowering, &lowering->parameters, value->type->parts[j]);
            if (passing.is_copy)
                value->parts[j] = add_place(graph, AREA_INCOMING, 0, passing.offset);
            else if (passing.reg != NO_REGISTER)
                value->parts[j] = add_parameter(graph, passing.reg);
            else
                PUSH(graph->arena, loads, {&value->parts[j], bank_of_part(value->type->parts[j]), passing});
        }
        result_pointer = attributes & IS_RESULT_POINTER ? value : result_pointer;
        define(lowering, LLVMGetParam(function, i), value);
    }
    if (LLVMIsFunctionVarArg(LLVMGlobalGetValueType(function)))
        save_argument_registers(lowering);
    for (uint32_t i = 0; i < loads.count; i++)
        *loads.items[i].part = add_load(graph, loads.items[i].bank, loads.items[i].passing.size,
                                        add_place(graph, AREA_INCOMING, 0, loads.items[i].passing.offset), 0);
    lowering->result_pointer = result_pointer ? result_pointer->parts[0] : 0;
}

void start_variable_arguments(struct lowering *lowering, node_id list) {
    enum { GP_OFFSET = 0, FP_OFFSET = 4, OVERFLOW_ARG_AREA = 8, REG_SAVE_AREA = 16 };
    struct graph *graph = lowering->graph;
    struct argument_cursor named = lowering->parameters;
    if (!lowering->register_save_area)
        give_up(lowering, "va_start without variable arguments");
    add_store(graph, 4, list, GP_OFFSET, add_constant(graph, named.general_count * WORD));
    add_store(graph, 4, list, FP_OFFSET, add_constant(graph, GENERAL_SAVE_SIZE + named.xmm_count * 16));
    add_store(graph, WORD, list, OVERFLOW_ARG_AREA, add_place(graph, AREA_INCOMING, 0, named.stack_size));
    add_store(graph, WORD, list, REG_SAVE_AREA, lowering->register_save_area);
}

static uint32_t result_attributes(struct lowering *lowering) {
    return read_attributes(&lowering->facts->attributes, lowering->function, LLVMAttributeReturnIndex);
}

void lower_return(struct lowering *lowering, LLVMValueRef instruction) {
    struct graph *graph = lowering->graph;
    const struct value *value = LLVMGetNumOperands(instruction) ? operand_of(lowering, instruction, 0) : NULL;
    uint32_t first = graph->transfers.count;
    if (value) {
        uint8_t registers[PART_LIMIT];
        place_result(lowering, value->type, registers);
        for (uint32_t i = value->type->part_count; i--;) { /* the first long double goes on top */
            if (registers[i] == NO_REGISTER)
                push_x87(lowering, value->parts[i]);
            else
                add_transfer(graph, extended_part(lowering, value, i, result_attributes(lowering)), registers[i]);
        }
    } else if (lowering->result_pointer) {
        add_transfer(graph, lowering->result_pointer, RAX);
    }
    add_node(graph, (struct node){NODE_RETURN, .count = graph->transfers.count - first, .index = first});
}

/* ---- The caller's side ---- */

static void add_argument(struct lowering *lowering, struct call *call, const struct value *value, uint32_t attributes) {
    check_passable(lowering, value->type);
    for (uint32_t i = 0; i < value->type->part_count; i++) {
        struct passing passing = place_part(lowering, &call->cursor, value->type->parts[i]);
        passing.node = extended_part(lowering, value, i, attributes);
        PUSH(lowering->graph->arena, call->passings, passing);
    }
}

/* Whether it passes on one of the function's own byval parameters, in the place where that lies. */
static bool is_in_place(const struct graph *graph, const struct passing *passing) {
    const struct node *source = node_at(graph, passing->node);
    return source->kind == NODE_PLACE && source->target.area == AREA_INCOMING && source->constant == passing->offset;
}

/* A tail call's stack arguments overwrite the function's own, all of which were loaded on entry but the copies. */
static bool fits_incoming_area(const struct lowering *lowering, const struct call *call) {
    for (uint32_t i = 0; i < call->passings.count; i++)
        if (call->passings.items[i].is_copy && !is_in_place(lowering->graph, &call->passings.items[i]))
            return false;
    return call->cursor.stack_size <= lowering->parameters.stack_size;
}

static void make_call(struct lowering *lowering, const struct call *call, bool is_tail) {
    struct graph *graph = lowering->graph;
    const struct passing *passings = call->passings.items;
    node_id area = call->cursor.stack_size ? add_place(graph, is_tail ? AREA_INCOMING : AREA_OUTGOING, 0, 0) : 0;
    if (!is_tail && call->cursor.stack_size > graph->outgoing_size)
        graph->outgoing_size = call->cursor.stack_size;
    /* A copy may call memcpy, which has no stack arguments and so leaves these alone. */
    for (uint32_t i = 0; area && i < call->passings.count; i++) {
        if (passings[i].is_copy && !is_tail) {
            node_id to = add_offset(graph, area, passings[i].offset);
            copy_memory(lowering, to, passings[i].node, add_constant(graph, passings[i].size), "memcpy");
        } else if (!passings[i].is_copy && passings[i].reg == NO_REGISTER) {
            add_store(graph, passings[i].size, area, passings[i].offset, passings[i].node);
        }
    }
    uint32_t first = graph->transfers.count;
    for (uint32_t i = 0; i < call->passings.count; i++)
        if (passings[i].reg != NO_REGISTER)
            add_transfer(graph, passings[i].node, passings[i].reg);
    if (call->is_variadic)
        add_transfer(graph, add_constant(graph, call->cursor.xmm_count), RAX);
    if (!call->is_direct)
        add_transfer(graph, call->callee, CALLEE_REGISTER);
    node_id node =
        add_node(graph, (struct node){is_tail ? NODE_TAIL_CALL : NODE_CALL, .in = {call->is_direct ? call->callee : 0},
                                      .count = graph->transfers.count - first, .index = first});
    if (!is_tail)
        PUSH(graph->arena, graph->calls, node);
}

/* The registers are scratch ones, so they are all read before anything else happens. */
static struct value *take_result(struct lowering *lowering, const struct type *type) {
    struct value *value = new_value(lowering, type);
    uint8_t registers[PART_LIMIT];
    place_result(lowering, type, registers);
    for (uint32_t i = 0; i < type->part_count; i++)
        if (registers[i] != NO_REGISTER)
            value->parts[i] = add_node(lowering->graph,
                                       (struct node){NODE_RESULT, bank_of_part(type->parts[i]), .reg = registers[i]});
    for (uint32_t i = 0; i < type->part_count; i++)
        if (registers[i] == NO_REGISTER)
            value->parts[i] = pop_x87(lowering);
    return value;
}

struct value *call_symbol(struct lowering *lowering, uint32_t symbol, const struct type *result,
                          const struct value *const *arguments, unsigned count) {
    struct call call = {.callee = add_place(lowering->graph, AREA_SYMBOL, symbol, 0), .is_direct = true};
    for (unsigned i = 0; i < count; i++)
        add_argument(lowering, &call, arguments[i], 0);
    make_call(lowering, &call, false);
    return result ? take_result(lowering, result) : NULL;
}

struct value *call_library(struct lowering *lowering, const char *name, const struct type *result,
                           const struct value *const *arguments, unsigned count) {
    return call_symbol(lowering, symbol_of_library_call(lowering, name), result, arguments, count);
}

/* A call in the IR. */
struct call_site {
    LLVMValueRef instruction;
    LLVMValueRef declaration; /* the callee, if it is a function of the call's type; its attributes count too */
    LLVMValueRef returned;    /* the argument that the callee returns, if any */
    node_id result_pointer;
};

static uint32_t site_attributes(struct lowering *lowering, const struct call_site *site, LLVMAttributeIndex index) {
    struct attribute_table *table = &lowering->facts->attributes;
    return read_attributes(table, site->instruction, index) |
           (site->declaration ? read_attributes(table, site->declaration, index) : 0);
}

static void add_arguments(struct lowering *lowering, struct call_site *site, struct call *call) {
    for (unsigned i = 0, count = LLVMGetNumArgOperands(site->instruction); i < count; i++) {
        uint32_t attributes = site_attributes(lowering, site, i + 1);
        const struct value *value = operand_of(lowering, site->instruction, i);
        if (attributes & IS_RETURNED)
            site->returned = LLVMGetOperand(site->instruction, i);
        if (attributes & IS_RESULT_POINTER)
            site->result_pointer = value->parts[0];
        if (attributes & ASKS_COPY) {
            struct passing passing = place_copy(lowering, &call->cursor, site->instruction, i + 1);
            passing.node = value->parts[0];
            PUSH(lowering->graph->arena, call->passings, passing);
        } else {
            add_argument(lowering, call, value, attributes);
        }
    }
}

static bool can_be_tail_call(struct lowering *lowering, const struct call_site *site, const struct call *call) {
    if (!is_in_tail_position(site->instruction, site->returned) || !fits_incoming_area(lowering, call) ||
        (lowering->result_pointer && lowering->result_pointer != site->result_pointer))
        return false;
    const struct type *type = type_of(lowering, site->instruction);
    bool is_same_type = type->source == LLVMGetReturnType(LLVMGlobalGetValueType(lowering->function));
    for (uint32_t i = 0; i < type->part_count; i++)
        if (type->parts[i].kind == TYPE_X87 && !is_same_type) /* it would stay on the x87 stack */
            return false;
    uint32_t extension = result_attributes(lowering) & ASKS_EXTENSION;
    return !extension ||
           (is_same_type && extension == (site_attributes(lowering, site, LLVMAttributeReturnIndex) & ASKS_EXTENSION));
}

static bool becomes_jump(struct lowering *lowering, const struct call_site *site, const struct call *call) {
    const struct codegen_unit *unit = lowering->facts->unit;
    LLVMValueRef instruction = site->instruction;
    LLVMTailCallKind kind = LLVMIsACallInst(instruction) ? LLVMGetTailCallKind(instruction) : LLVMTailCallKindNone;
    if (kind == LLVMTailCallKindMustTail && (call->is_variadic || !can_be_tail_call(lowering, site, call)))
        give_up(lowering, "a musttail call that must move or forward its arguments");
    return kind == LLVMTailCallKindMustTail ||
           (kind == LLVMTailCallKindTail && !(lowering->attributes & ASKS_NO_TAIL_CALLS) &&
            can_be_tail_call(lowering, site, call) && !unit->keeps_frame(unit->context, instruction));
}

/* Assembly with no text and no outputs is only a barrier to the optimiser. */
static void check_assembly(struct lowering *lowering, LLVMValueRef assembly) {
    size_t text_length, length;
    LLVMGetInlineAsmAsmString(assembly, &text_length);
    const char *constraints = LLVMGetInlineAsmConstraintString(assembly, &length);
    if (text_length || memchr(constraints, '=', length) || memmem(constraints, length, "{r", 2) ||
        memmem(constraints, length, "{e", 2) || memmem(constraints, length, "{b", 2))
        give_up(lowering, "inline assembly");
}

struct value *lower_call(struct lowering *lowering, LLVMValueRef instruction) {
    LLVMValueRef callee = LLVMGetCalledValue(instruction), function = LLVMIsAFunction(callee);
    if (function && LLVMGetIntrinsicID(function))
        return lower_intrinsic(lowering, instruction, function);
    if (LLVMIsAInlineAsm(callee)) {
        check_assembly(lowering, callee);
        return NULL;
    }
    if (LLVMGetNumOperandBundles(instruction))
        give_up(lowering, "an operand bundle");
    check_convention(lowering, LLVMGetInstructionCallConv(instruction));
    LLVMTypeRef type = LLVMGetCalledFunctionType(instruction);
    struct call_site site = {instruction,
                             .declaration = function && LLVMGlobalGetValueType(function) == type ? function : NULL};
    uint32_t attributes = read_attributes(&lowering->facts->attributes, instruction, LLVMAttributeFunctionIndex);
    if (function)
        attributes |= read_callee_attributes(&lowering->facts->attributes, function);
    lowering->graph->calls_setjmp |= attributes & RETURNS_TWICE;
    site_attributes(lowering, &site, LLVMAttributeReturnIndex);

    struct call call = {.is_direct = function || LLVMIsAGlobalIFunc(callee) || direct_callee(instruction),
                        .is_variadic = LLVMIsFunctionVarArg(type)};
    call.callee = call.is_direct ? add_place(lowering->graph, AREA_SYMBOL, symbol_of_global(lowering, callee), 0)
                                 : value_of(lowering, callee)->parts[0];
    if (!call.is_direct && !LLVMIsConstant(callee))
        count_indirect_call(lowering, call.callee);
    add_arguments(lowering, &site, &call);
    bool is_tail = becomes_jump(lowering, &site, &call);
    make_call(lowering, &call, is_tail);
    return (is_tail ? zero_of : take_result)(lowering, type_of(lowering, instruction));
}
