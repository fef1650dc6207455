/* Decides, for each variable of a rebuilt object, whether it is the running one, a renewed constant or a new one. */
#include "control/plan.h"

#include "format/error.h"
#include "loader/adoption.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* LLVM numbers statics that share a name, and the pieces of one that it splits. Any edit can change the numbers. */
static size_t stem_length(const char *name) {
    size_t length = strlen(name);
    for (size_t end = length;; length = --end) {
        while (end && name[end - 1] >= '0' && name[end - 1] <= '9')
            end--;
        if (end == length || end < 2 || name[end - 1] != '.')
            return length;
    }
}

/* The old variables of one stem pair off with the new ones in order. */
struct family_member {
    uint32_t next;     /* in its family, or NAME_ABSENT */
    uint32_t unpaired; /* in the first member: the next to pair off */
    bool is_used;      /* in the first member */
};

static int refuse_family(const struct subject *subject, const char *name) {
    return fail(THAW_EUNSUPPORTED,
                "%s: the static variables called '%.*s', or the pieces that the optimiser split it into, are not those "
                "of the running code, so their values cannot be kept; rename it to start afresh",
                file_of(subject), (int)stem_length(name), name);
}

static int pair_off(struct subject *subject, const struct name_map *firsts, struct family_member *members) {
    const struct unit *unit = unit_of(subject), *old = subject->origin->unit;
    for (uint32_t i = 0; i < unit->variable_count; i++) {
        const char *name = unit->variables[i].name;
        uint32_t first = name_map_find(firsts, name, stem_length(name));
        if (first == NAME_ABSENT)
            continue;
        uint32_t index = members[first].unpaired;
        members[first].is_used = true;
        if (index == NAME_ABSENT && !(old->variables[first].flags & UNIT_CONSTANT))
            return refuse_family(subject, name);
        if (index == NAME_ABSENT)
            continue;
        members[first].unpaired = members[index].next;
        subject->variables[i].old = &old->variables[index];
        subject->part->variables[i].existing = subject->origin->variables[index];
    }
    for (uint32_t i = 0; i < old->variable_count; i++)
        if (members[i].is_used && members[i].unpaired != NAME_ABSENT && !(old->variables[i].flags & UNIT_CONSTANT))
            return refuse_family(subject, old->variables[i].name);
    return 0;
}

static int find_in_origin(struct subject *subject) {
    const struct unit *old = subject->origin->unit;
    struct family_member *members = calloc(old->variable_count + 1, sizeof *members);
    struct name_map firsts = {0};
    for (uint32_t i = 0; members && i < old->variable_count; i++) {
        uint32_t last = name_map_add(&firsts, old->variables[i].name, stem_length(old->variables[i].name), i);
        members[i] = (struct family_member){.next = NAME_ABSENT, .unpaired = i};
        while (members[last].next != NAME_ABSENT)
            last = members[last].next;
        if (last != i)
            members[last].next = i;
    }
    int status = members && !firsts.failed ? pair_off(subject, &firsts, members) : fail_out_of_memory();
    name_map_free(&firsts);
    free(members);
    return status;
}

/* The linker or ld.so may have chosen another definition, and the variable may have moved from another unit. */
static void find_in_module(struct plan *plan, struct subject *subject, uint32_t index) {
    const char *name = unit_of(subject)->variables[index].name;
    struct variable_verdict *verdict = &subject->variables[index];
    if ((verdict->old ? verdict->old : &unit_of(subject)->variables[index])->flags & UNIT_LOCAL)
        return;
    const struct origin_item *item = origins_find(plan->join.origins, name);
    if (!verdict->old && item && item->is_variable)
        verdict->old = &item->origin->unit->variables[item->index];
    struct tls_index place = origins_place(plan->join.origins, name);
    if (is_placed(place))
        subject->part->variables[index].existing = place;
}

static struct join_node *node_of(const struct subject *subject, uint32_t index) {
    return join_node_of(subject->part, subject->part->anatomy.variables[index].symbol);
}

/* Code may count on the alignment of what its own unit defines. */
static bool is_aligned(const struct subject *subject, uint32_t index) {
    const struct join_node *node = node_of(subject, index);
    if (!node || node->section->source->size != unit_of(subject)->variables[index].size)
        return true;
    return subject->part->variables[index].existing.offset % node->section->source->alignment == 0;
}

static int add(struct plan *plan, struct subject *subject, uint32_t index) {
    const struct unit_variable *variable = &unit_of(subject)->variables[index];
    struct join_variable *choice = &subject->part->variables[index];
    const struct join_node *node = node_of(subject, index);
    subject->variables[index].fate = FATE_ADDED;
    choice->is_wanted = !subject->variables[index].old && !(variable->flags & UNIT_LOCAL);
    if (!(variable->flags & UNIT_THREAD_LOCAL) || !node)
        return 0;
    const struct object_section *section = node->section->source;
    struct tls_index spare = origins_spare_tls(plan->join.origins);
    uint64_t offset = align_up(*plan->spare_tls_used, section->alignment);
    if (is_placed(spare) && !section->bytes && section->alignment <= SPARE_TLS_ALIGNMENT &&
        variable->size <= SPARE_TLS_SIZE - offset) {
        choice->existing = (struct tls_index){spare.module, spare.offset + offset};
        *plan->spare_tls_used = offset + variable->size;
        return 0;
    }
    const struct adoption *linked = plan->join.origins->module->linked;
    if (!linked || !linked->is_program)
        return 0;
    return fail(THAW_EUNSUPPORTED,
                "%s: '%s' is a new thread-local variable, and in an executable those must start as zero and take at "
                "most %d bytes in all",
                file_of(subject), variable->name, SPARE_TLS_SIZE);
}

void renew_variable(struct subject *subject, uint32_t index) {
    subject->variables[index].fate = FATE_RENEWED;
    subject->part->variables[index] =
        (struct join_variable){.is_wanted = !(unit_of(subject)->variables[index].flags & UNIT_LOCAL)};
    if (node_of(subject, index))
        node_of(subject, index)->is_marked = true;
}

static int judge(struct plan *plan, struct subject *subject, uint32_t index) {
    const struct unit_variable *variable = &unit_of(subject)->variables[index], *old = subject->variables[index].old;
    if (!is_placed(subject->part->variables[index].existing))
        return add(plan, subject, index);
    if (!old)
        return 0;
    /* Other units know the size of a constant that is not static, and objects point to their class's table. */
    bool is_constant = old->flags & UNIT_CONSTANT;
    bool may_grow = is_constant && old->flags & UNIT_LOCAL && strncmp(old->name, "_ZTV", 4) != 0;
    if (old->size != variable->size && !may_grow)
        return fail(THAW_EUNSUPPORTED,
                    "%s: '%s' has changed its size from %" PRIu64 " to %" PRIu64
                    " bytes; restart the program, or rename the variable to start afresh",
                    file_of(subject), variable->name, old->size, variable->size);
    if (is_constant && (old->content_hash != variable->content_hash || !(variable->flags & UNIT_CONSTANT) ||
                        !is_aligned(subject, index)))
        renew_variable(subject, index);
    else if ((old->flags ^ variable->flags) & UNIT_THREAD_LOCAL || !is_aligned(subject, index))
        return fail(THAW_EUNSUPPORTED, "%s: '%s' has changed %s; restart the program, or rename the variable",
                    file_of(subject), variable->name,
                    (old->flags ^ variable->flags) & UNIT_THREAD_LOCAL ? "whether it is thread-local"
                                                                       : "its alignment");
    else if (old->content_hash != variable->content_hash)
        control_write_line(plan->lines, true, "'%s' has another initial value, but keeps the value that it has now",
                           variable->name);
    return 0;
}

int judge_variables(struct plan *plan, struct subject *subject) {
    int status = subject->origin ? find_in_origin(subject) : 0;
    for (uint32_t i = 0; !status && i < unit_of(subject)->variable_count; i++) {
        find_in_module(plan, subject, i);
        status = judge(plan, subject, i);
    }
    return status;
}
