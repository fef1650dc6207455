/* Brings values from their homes, and constants from nowhere, to where an instruction can take them. */
#include "jit/codegen/emitter.h"

struct x86_operand home_operand(const struct emitter *emitter, home_id home) {
    if (home < REGISTER_COUNT)
        return x86_register(home);
    return x86_memory(RBP, emitter->slots_top - (int32_t)((home - FIRST_SLOT) * sizeof(uint64_t)));
}

static struct x86_operand place_operand(const struct emitter *emitter, const struct node *place) {
    enum { RETURN_ADDRESS_AND_RBP = 16 };
    int32_t offset = (int32_t)place->constant;
    switch (place->target.area) {
    case AREA_LOCALS:
        return x86_memory(RBP, emitter->locals_top + offset);
    case AREA_INCOMING:
        return x86_memory(RBP, RETURN_ADDRESS_AND_RBP + offset);
    case AREA_OUTGOING:
        return x86_memory(RSP, offset);
    default:
        return (struct x86_operand){true, RIP, NO_REGISTER, 0, offset, place->target};
    }
}

/* An XMM constant joins the data at its first use. Its `index` is then its offset plus one. */
static struct x86_operand pooled_operand(struct emitter *emitter, struct node *constant) {
    if (!constant->index) {
        constant->index = emitter->data->bytes.count + 1;
        put_number(emitter->data, (uint64_t)constant->constant, sizeof(uint64_t));
        put_number(emitter->data, constant->upper_half, sizeof(uint64_t));
    }
    return x86_relative(AREA_DATA, 0, (int32_t)constant->index - 1);
}

bool is_immediate(const struct emitter *emitter, node_id id, unsigned size, int32_t *out) {
    const struct node *node = node_at(emitter->graph, id);
    *out = size == 1 ? (int8_t)node->constant : size == 2 ? (int16_t)node->constant : (int32_t)node->constant;
    return node->kind == NODE_CONSTANT && node->bank == BANK_GENERAL && (size < 8 || fits_int32(node->constant));
}

/* `bank` is that of the value, which says how wide it is in memory. */
static void read_into(struct emitter *emitter, unsigned reg, struct x86_operand from, enum bank bank) {
    bool is_from_xmm = from.is_memory ? bank == BANK_XMM : is_xmm(from.base);
    if (is_xmm(reg))
        x86_emit(emitter->as, is_from_xmm ? X86_MOVAPS : X86_MOVD, is_from_xmm ? 4 : 8, reg, from);
    else if (is_from_xmm && !from.is_memory)
        x86_emit(emitter->as, X86_MOVD_STORE, 8, from.base, x86_register(reg));
    else
        x86_emit(emitter->as, X86_MOV, 8, reg, from);
}

void move_between_homes(struct emitter *emitter, home_id to, home_id from, enum bank bank) {
    if (to == from)
        return;
    if (to < REGISTER_COUNT) {
        read_into(emitter, to, home_operand(emitter, from), bank);
        return;
    }
    if (from >= REGISTER_COUNT) {
        read_into(emitter, XMM15, home_operand(emitter, from), bank);
        from = XMM15;
    }
    if (bank == BANK_XMM)
        x86_emit(emitter->as, X86_MOVUPS_STORE, 4, from, home_operand(emitter, to));
    else
        x86_emit(emitter->as, is_xmm(from) ? X86_MOVD_STORE : X86_MOV_STORE, 8, from, home_operand(emitter, to));
}

static void form_constant(struct emitter *emitter, unsigned reg, struct node *node) {
    if (node->kind == NODE_PLACE)
        x86_emit(emitter->as, X86_LEA, 8, reg, place_operand(emitter, node));
    else if (node->kind == NODE_CELL)
        x86_emit(emitter->as, X86_MOV, 8, reg, x86_relative(AREA_CELL, node->target.index, 0));
    else if (node->bank == BANK_GENERAL)
        x86_load_constant(emitter->as, reg, (uint64_t)node->constant);
    else if (node->constant || node->upper_half)
        x86_emit(emitter->as, X86_MOVAPS, 4, reg, pooled_operand(emitter, node));
    else
        x86_emit(emitter->as, X86_PXOR, 4, reg, x86_register(reg));
}

void move_to_home(struct emitter *emitter, home_id to, node_id id) {
    struct node *node = node_at(emitter->graph, id);
    int32_t immediate;
    if (!is_constant_node(node)) {
        move_between_homes(emitter, to, node->home, node->bank);
    } else if (to >= FIRST_SLOT && is_immediate(emitter, id, 8, &immediate)) {
        x86_emit_constant(emitter->as, X86_MOV, 8, home_operand(emitter, to), immediate);
    } else {
        bool is_direct = to < REGISTER_COUNT && is_xmm(to) == (node->bank == BANK_XMM);
        unsigned reg = is_direct ? to : node->bank == BANK_XMM ? XMM15 : RCX;
        form_constant(emitter, reg, node);
        move_between_homes(emitter, to, reg, node->bank);
    }
}

unsigned in_register(struct emitter *emitter, node_id id, unsigned scratch) {
    home_id home = node_at(emitter->graph, id)->home;
    if (home < REGISTER_COUNT)
        return home;
    move_to_home(emitter, scratch, id);
    return scratch;
}

struct x86_operand in_register_or_memory(struct emitter *emitter, node_id id, unsigned scratch) {
    struct node *node = node_at(emitter->graph, id);
    if (!is_constant_node(node))
        return home_operand(emitter, node->home);
    return node->bank == BANK_XMM ? pooled_operand(emitter, node) : x86_register(in_register(emitter, id, scratch));
}

struct x86_operand address_operand(struct emitter *emitter, const struct node *node) {
    const struct node *base = node_at(emitter->graph, node->in[0]);
    bool is_folded = base->kind == NODE_PLACE && (!node->in[1] || base->target.area >= AREA_LOCALS);
    struct x86_operand operand =
        is_folded ? place_operand(emitter, base) : x86_memory(in_register(emitter, node->in[0], RDX), 0);
    operand.displacement += (int32_t)node->constant;
    if (node->in[1]) {
        operand.index = (uint8_t)in_register(emitter, node->in[1], RCX);
        operand.scale = node->scale;
    }
    return operand;
}
