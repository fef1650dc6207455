/*
 * The stack frame, and the code that makes and leaves it. From high addresses to low:
 *
 *     incoming arguments | return address | rbp | saved registers | slots | canary, locals | dynamic allocas |
 *     outgoing arguments
 *
 * rbp always points to the saved rbp. So one unwinding rule covers all but the first and last instructions, and a
 * profiler that follows frame pointers sees through this code.
 */
#include "aotc/ir/frames.h"
#include "jit/codegen/emitter.h"
#include "jit/codegen/registers.h"
#include "jit/codegen/unwind.h"

enum { PROBE_INTERVAL = 4096, THREAD_CANARY_OFFSET = 0x28, WORD = sizeof(uint64_t) };

static uint32_t saved_registers(const struct emitter *emitter) {
    return emitter->graph->used_registers & CALLEE_SAVED;
}

static uint32_t outgoing_size(const struct emitter *emitter) {
    return (uint32_t)align_up(emitter->graph->outgoing_size, STACK_ALIGNMENT);
}

static void adjust_stack(struct emitter *emitter, x86_opcode opcode, int32_t size) {
    if (size)
        x86_emit_constant(emitter->as, opcode, 8, x86_register(RSP), size);
}

/* Touches every page on the way down, so that the stack cannot step over its guard page. */
static void lower_stack_with_probes(struct emitter *emitter) {
    struct assembler *as = emitter->as;
    uint32_t again = x86_new_label(as);
    x86_bind(as, again);
    x86_emit_constant(as, X86_OR, 4, x86_memory(RSP, 0), 0);
    x86_emit_constant(as, X86_CMP, 8, x86_register(RAX), PROBE_INTERVAL);
    uint32_t done = x86_begin_skip(as, IF_BELOW);
    adjust_stack(emitter, X86_SUB, PROBE_INTERVAL);
    x86_emit_constant(as, X86_SUB, 8, x86_register(RAX), PROBE_INTERVAL);
    x86_jump(as, ALWAYS, again);
    x86_end_skip(as, done);
    x86_emit(as, X86_SUB, 8, RSP, x86_register(RAX));
}

/* The new bytes end below the return address of the last call, which a scan of memory may need: see aotc/ir/allocas.c.
 */
struct x86_operand emit_allocation(struct emitter *emitter) {
    x86_emit_constant(emitter->as, X86_ADD, 8, x86_register(RAX), (int32_t)outgoing_size(emitter) + ALLOCA_GAP);
    if (emitter->graph->probes_stack)
        lower_stack_with_probes(emitter);
    else
        x86_emit(emitter->as, X86_SUB, 8, RSP, x86_register(RAX));
    return x86_memory(RSP, (int32_t)outgoing_size(emitter));
}

static bool has_canary(const struct emitter *emitter) {
    return emitter->graph->canary_failure_symbol != NONE;
}

static struct x86_operand canary_operand(const struct emitter *emitter) {
    return x86_memory(RBP, emitter->locals_top - CANARY_ROOM);
}

void emit_prologue(struct emitter *emitter) {
    const struct graph *graph = emitter->graph;
    struct assembler *as = emitter->as;
    int32_t pushed = 0;
    x86_push(as, RBP);
    describe_pushed_rbp(emitter);
    x86_emit(as, X86_MOV_STORE, 8, RSP, x86_register(RBP));
    describe_frame_pointer(emitter);
    FOR_EACH_REGISTER (reg, saved_registers(emitter)) {
        x86_push(as, reg);
        pushed += WORD;
    }
    describe_saved_registers(emitter, saved_registers(emitter));

    emitter->slots_top = -(int32_t)align_up((uint32_t)pushed, STACK_ALIGNMENT);
    emitter->locals_top = emitter->slots_top - (int32_t)align_up(graph->slots_size, STACK_ALIGNMENT);
    int32_t size = (int32_t)(align_up(graph->locals_size, STACK_ALIGNMENT) + outgoing_size(emitter)) -
                   emitter->locals_top - pushed;
    if (graph->probes_stack && size >= PROBE_INTERVAL) {
        x86_load_constant(as, RAX, (uint32_t)size);
        lower_stack_with_probes(emitter);
    } else {
        adjust_stack(emitter, X86_SUB, size);
    }
    if (has_canary(emitter)) {
        x86_emit(as, X86_FS | X86_MOV, 8, RAX, x86_memory(NO_REGISTER, THREAD_CANARY_OFFSET));
        x86_emit(as, X86_MOV_STORE, 8, RAX, canary_operand(emitter));
    }
}

static uint32_t label_on_demand(struct emitter *emitter, uint32_t *label) {
    return *label ? *label : (*label = x86_new_label(emitter->as));
}

void emit_call_instruction(struct emitter *emitter, const struct node *node) {
    bool is_jump = node->kind == NODE_TAIL_CALL;
    if (node->in[0])
        x86_call_symbol(emitter->as, node_at(emitter->graph, node->in[0])->target.index, is_jump);
    else
        x86_emit(emitter->as, is_jump ? X86_JMP : X86_CALL, 4, 0, x86_register(CALLEE_REGISTER));
}

void emit_epilogue(struct emitter *emitter, const struct node *node) {
    struct assembler *as = emitter->as;
    if (has_canary(emitter)) { /* r10 holds no argument and no result */
        x86_emit(as, X86_MOV, 8, R10, canary_operand(emitter));
        x86_emit(as, X86_FS | X86_SUB, 8, R10, x86_memory(NO_REGISTER, THREAD_CANARY_OFFSET));
        x86_jump(as, IF_NOT_EQUAL, label_on_demand(emitter, &emitter->canary_label));
    }
    int32_t offset = 0;
    FOR_EACH_REGISTER (reg, saved_registers(emitter))
        x86_emit(as, X86_MOV, 8, reg, x86_memory(RBP, offset -= WORD));
    x86_emit_plain(as, X86_LEAVE);
    describe_leaving(emitter);
    if (node->kind == NODE_RETURN)
        x86_emit_plain(as, X86_RET);
    else
        emit_call_instruction(emitter, node);
    describe_frame_again(emitter);
}

/* ---- Counting ---- */

void emit_count(struct emitter *emitter, const struct node *node) {
    struct assembler *as = emitter->as;
    x86_emit(as, X86_INC, 8, 0, x86_relative(AREA_COUNTS, 0, (int32_t)node->constant));
    x86_emit(as, X86_DEC, 8, 0, x86_relative(AREA_COUNTS, 0, offsetof(struct method_counts, countdown)));
    uint32_t skip = x86_begin_skip(as, IF_NO_SIGN);
    x86_call_label(as, label_on_demand(emitter, &emitter->poll_label));
    x86_end_skip(as, skip);
}

static void transfer_live_registers(struct emitter *emitter, uint32_t set, bool saves) {
    int32_t offset = 0;
    FOR_EACH_REGISTER (reg, set) {
        if (is_xmm(reg))
            x86_emit(emitter->as, saves ? X86_MOVUPS_STORE : X86_MOVUPS, 4, reg, x86_memory(RSP, offset));
        else
            x86_emit(emitter->as, saves ? X86_MOV_STORE : X86_MOV, 8, reg, x86_memory(RSP, offset));
        offset += is_xmm(reg) ? 2 * WORD : WORD;
    }
}

/* This subroutine keeps every value's register, so that the allocator need not take a counter for a call. */
static void emit_poll(struct emitter *emitter) {
    uint32_t set = emitter->graph->used_registers & ~CALLEE_SAVED;
    unsigned words = (unsigned)(__builtin_popcount(set) + __builtin_popcount(set & CALLER_SAVED_XMM));
    int32_t size = (int32_t)(words | 1) * WORD; /* with the return address, a multiple of 16 */
    x86_bind(emitter->as, emitter->poll_label);
    adjust_stack(emitter, X86_SUB, size);
    transfer_live_registers(emitter, set, true);
    x86_emit(emitter->as, X86_LEA, 8, RDI, x86_relative(AREA_COUNTS, 0, 0));
    x86_call_symbol(emitter->as, emitter->graph->poll_symbol, false);
    transfer_live_registers(emitter, set, false);
    adjust_stack(emitter, X86_ADD, size);
    x86_emit_plain(emitter->as, X86_RET);
}

/* ---- Gates (jit/compile/gates.h) ---- */

void emit_gate(struct emitter *emitter) {
    struct assembler *as = emitter->as;
    struct gate_exit *gate = &emitter->graph->gates.items[emitter->next_gate++];
    int32_t state = (int32_t)gate->state_offset;
    x86_emit(as, X86_INC, 8, 0, x86_relative(AREA_COUNTS, 0, state + (int32_t)offsetof(struct gate_state, turns)));
    x86_emit(as, X86_MOV, 8, RAX, x86_relative(AREA_COUNTS, 0, state));
    x86_emit(as, X86_TEST, 8, RAX, x86_register(RAX));
    x86_jump(as, IF_NOT_EQUAL, gate->label = x86_new_label(as));
}

static void push_values(struct emitter *emitter, const struct node *node) {
    for (uint32_t i = node->count; i--;) {
        struct transfer transfer = emitter->graph->transfers.items[node->index + i];
        unsigned reg = in_register(emitter, transfer.node, transfer.reg);
        if (is_xmm(reg)) {
            adjust_stack(emitter, X86_SUB, 2 * WORD);
            x86_emit(emitter->as, X86_MOVUPS_STORE, 4, reg, x86_memory(RSP, 0));
        } else {
            x86_push(emitter->as, reg);
        }
    }
    if (node->in[0])
        move_to_home(emitter, RSI, node->in[0]);
}

/* The continuation is in rax. It leaves its result where this function must, and the epilogue keeps that. */
static void emit_gate_exits(struct emitter *emitter) {
    const struct graph *graph = emitter->graph;
    struct assembler *as = emitter->as;
    uint32_t handover = x86_new_label(as);
    for (uint32_t i = 0; i < emitter->next_gate; i++) {
        if (i)
            x86_jump(as, ALWAYS, handover);
        x86_bind(as, graph->gates.items[i].label);
        push_values(emitter, node_at(graph, graph->gates.items[i].node));
    }
    x86_bind(as, handover);
    x86_emit(as, X86_MOV, 8, RDI, x86_register(RSP));
    x86_emit_constant(as, X86_AND, 8, x86_register(RSP), -STACK_ALIGNMENT);
    x86_emit(as, X86_CALL, 4, 0, x86_register(RAX));
    emit_epilogue(emitter, &(struct node){.kind = NODE_RETURN});
}

void emit_slow_paths(struct emitter *emitter) {
    if (emitter->next_gate)
        emit_gate_exits(emitter);
    if (emitter->poll_label)
        emit_poll(emitter);
    if (emitter->canary_label) {
        x86_bind(emitter->as, emitter->canary_label);
        x86_call_symbol(emitter->as, emitter->graph->canary_failure_symbol, false);
        x86_emit_plain(emitter->as, X86_UD2);
    }
}
