/*
 * Parallel moves, for phis, parameters and arguments. A move is made once nothing needs the old value of its
 * destination. What is left then is cycles, and each is broken by parking one value in xmm14.
 */
#include "jit/codegen/emitter.h"

void add_move(struct emitter *emitter, home_id to, node_id id) {
    home_id from = node_at(emitter->graph, id)->home;
    if (to != from)
        PUSH(emitter->graph->arena, emitter->moves, {to, from, id});
}

static enum bank bank_of(const struct emitter *emitter, const struct move *move) {
    return node_at(emitter->graph, move->node)->bank;
}

/* Makes the move into `home` if it is free to be made, then the move into the home that this one read, and so on. */
static void fill(struct emitter *emitter, home_id home) {
    while (emitter->writers[home] && !emitter->reader_counts[home]) {
        const struct move *move = &emitter->moves.items[emitter->writers[home] - 1];
        move_between_homes(emitter, home, move->from, bank_of(emitter, move));
        emitter->writers[home] = 0;
        emitter->reader_counts[home = move->from]--;
    }
}

static void break_cycle(struct emitter *emitter, struct move *move) {
    home_id freed = move->from;
    move_between_homes(emitter, XMM14, freed, bank_of(emitter, move));
    emitter->reader_counts[freed]--;
    emitter->reader_counts[move->from = XMM14]++;
    fill(emitter, freed);
}

void emit_moves(struct emitter *emitter) {
    struct move *moves = emitter->moves.items;
    uint32_t count = emitter->moves.count;
    for (uint32_t i = 0; i < count; i++) {
        if (moves[i].from != NO_HOME) {
            emitter->reader_counts[moves[i].from]++;
            emitter->writers[moves[i].to] = i + 1;
        }
    }
    for (uint32_t i = 0; i < count; i++)
        fill(emitter, moves[i].to);
    for (uint32_t i = 0; i < count; i++)
        if (emitter->writers[moves[i].to])
            break_cycle(emitter, &moves[i]);
    for (uint32_t i = 0; i < count; i++)
        if (moves[i].from == NO_HOME)
            move_to_home(emitter, moves[i].to, moves[i].node);
    emitter->moves.count = 0;
}
