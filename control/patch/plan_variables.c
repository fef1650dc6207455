/* Decides, for each variable of a rebuilt object, whether it is the running one, a renewed constant or a new one. */
#include "control/patch/plan.h"

#include "base/error.h"
#include "loader/module/linked_module.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define REMEDY "rename the variable to start afresh, or mark it __attribute__((used)) and restart the program"

static size_t family_length(const struct unit_variable *variable) {
    return unit_family_length(variable->name, variable->flags & UNIT_LOCAL);
}

struct roster {
    const struct unit *unit;
    struct name_map names;
    struct name_map families; /* of the variables that are not constant */
};

static bool read_roster(struct roster *roster) {
    for (uint32_t i = 0; i < roster->unit->variable_count; i++) {
        const struct unit_variable *variable = &roster->unit->variables[i];
        name_map_add(&roster->names, variable->name, strlen(variable->name), i);
        if (!(variable->flags & UNIT_CONSTANT))
            name_map_add(&roster->families, variable->name, family_length(variable), i);
    }
    return !roster->names.failed && !roster->families.failed;
}

static uint32_t index_in(const struct roster *roster, const struct unit_variable *variable) {
    return name_map_find(&roster->names, variable->name, strlen(variable->name));
}

static bool has_family(const struct roster *roster, const struct unit_variable *variable) {
    return name_map_find(&roster->families, variable->name, family_length(variable)) != NAME_ABSENT;
}

/* For a message: a member of the variable's family that only `roster` has. */
static const char *find_odd_one(const struct roster *roster, const struct roster *other,
                                const struct unit_variable *variable) {
    size_t length = family_length(variable);
    for (uint32_t i = 0; i < roster->unit->variable_count; i++) {
        const struct unit_variable *member = &roster->unit->variables[i];
        if (family_length(member) == length && !strncmp(member->name, variable->name, length) &&
            index_in(other, member) == NAME_ABSENT)
            return member->name;
    }
    return NULL;
}

static int refuse_family(const struct rebuilt_object *rebuilt, const struct roster *old, const struct roster *new,
                         const struct unit_variable *variable) {
    const char *was = find_odd_one(old, new, variable), *is = find_odd_one(new, old, variable);
    int length = (int)family_length(variable);
    if (was && is)
        return fail(THAW_EUNSUPPORTED,
                    "%s: '%.*s' cannot keep its value, as the running code has '%s' and the new code '%s'; " REMEDY,
                    file_of(rebuilt), length, variable->name, was, is);
    return fail(THAW_EUNSUPPORTED, "%s: '%.*s' cannot keep its value, as only the %s code has '%s'; " REMEDY,
                file_of(rebuilt), length, variable->name, was ? "running" : "new", was ? was : is);
}

static int pair_off(struct plan *plan, struct rebuilt_object *rebuilt, const struct roster *old,
                    const struct roster *new) {
    for (uint32_t i = 0; i < new->unit->variable_count; i++) {
        const struct unit_variable *variable = &new->unit->variables[i];
        uint32_t index = index_in(old, variable);
        if (index != NAME_ABSENT) {
            rebuilt->variables[i].old = &old->unit->variables[index];
            rebuilt->part->variables[i].existing = rebuilt->loaded_unit->variables[index];
        } else if (!(variable->flags & UNIT_CONSTANT) && has_family(old, variable)) {
            return refuse_family(rebuilt, old, new, variable);
        }
    }
    for (uint32_t i = 0; i < old->unit->variable_count; i++) {
        const struct unit_variable *variable = &old->unit->variables[i];
        uint32_t index = index_in(new, variable);
        if (variable->flags & UNIT_CONSTANT ||
            (index != NAME_ABSENT && !(new->unit->variables[index].flags &UNIT_CONSTANT)))
            continue;
        if (has_family(new, variable) && index == NAME_ABSENT)
            return refuse_family(rebuilt, old, new, variable);
        if (variable->flags & UNIT_LOCAL)
            control_write_line(plan->lines, true,
                               "'%.*s' is no variable in the new code, which may see its initial value if it reads it",
                               (int)family_length(variable), variable->name);
    }
    return 0;
}

static int find_in_loaded_unit(struct plan *plan, struct rebuilt_object *rebuilt) {
    struct roster old = {.unit = rebuilt->loaded_unit->unit}, new = {.unit = unit_of(rebuilt)};
    int status = read_roster(&old) && read_roster(&new) ? pair_off(plan, rebuilt, &old, &new) : fail_out_of_memory();
    struct name_map *maps[] = {&old.names, &old.families, &new.names, &new.families};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        name_map_free(maps[i]);
    return status;
}

/* The linker or ld.so may have chosen another definition, and the variable may have moved from another unit. */
static void find_in_module(struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index) {
    const char *name = unit_of(rebuilt)->variables[index].name;
    struct variable_verdict *verdict = &rebuilt->variables[index];
    if ((verdict->old ? verdict->old : &unit_of(rebuilt)->variables[index])->flags & UNIT_LOCAL)
        return;
    const struct definition *item = find_definition(plan->join.loaded_units, name);
    if (!verdict->old && item && item->is_variable)
        verdict->old = &item->loaded_unit->unit->variables[item->index];
    struct tls_index place = place_of_name(plan->join.loaded_units, name);
    if (is_placed(place))
        rebuilt->part->variables[index].existing = place;
}

static struct join_node *node_of(const struct rebuilt_object *rebuilt, uint32_t index) {
    return join_node_of(rebuilt->part, rebuilt->part->object_index.variables[index].symbol);
}

/* Code may count on the alignment of what its own unit defines. */
static bool is_aligned(const struct rebuilt_object *rebuilt, uint32_t index) {
    const struct join_node *node = node_of(rebuilt, index);
    if (!node || node->section->source->size != unit_of(rebuilt)->variables[index].size)
        return true;
    return rebuilt->part->variables[index].existing.offset % node->section->source->alignment == 0;
}

static int add(struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index) {
    const struct unit_variable *variable = &unit_of(rebuilt)->variables[index];
    struct join_variable *choice = &rebuilt->part->variables[index];
    const struct join_node *node = node_of(rebuilt, index);
    rebuilt->variables[index].fate = FATE_ADDED;
    choice->is_wanted = !rebuilt->variables[index].old && !(variable->flags & UNIT_LOCAL);
    if (!(variable->flags & UNIT_THREAD_LOCAL) || !node)
        return 0;
    const struct object_section *section = node->section->source;
    struct tls_index spare = loaded_units_spare_tls(plan->join.loaded_units);
    uint64_t offset = align_up(*plan->spare_tls_used, section->alignment);
    if (is_placed(spare) && !section->bytes && section->alignment <= SPARE_TLS_ALIGNMENT &&
        variable->size <= SPARE_TLS_SIZE - offset) {
        choice->existing = (struct tls_index){spare.module, spare.offset + offset};
        *plan->spare_tls_used = offset + variable->size;
        return 0;
    }
    const struct linked_mapping *linked = plan->join.loaded_units->module->linked;
    if (!linked || !linked->is_program)
        return 0;
    return fail(THAW_EUNSUPPORTED,
                "%s: '%s' is a new thread-local variable, and in an executable those must start as zero and take at "
                "most %d bytes in all",
                file_of(rebuilt), variable->name, SPARE_TLS_SIZE);
}

void renew_variable(struct rebuilt_object *rebuilt, uint32_t index) {
    rebuilt->variables[index].fate = FATE_RENEWED;
    rebuilt->part->variables[index] =
        (struct join_variable){.is_wanted = !(unit_of(rebuilt)->variables[index].flags & UNIT_LOCAL)};
    if (node_of(rebuilt, index))
        node_of(rebuilt, index)->is_marked = true;
}

static int judge(struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index) {
    const struct unit_variable *variable = &unit_of(rebuilt)->variables[index], *old = rebuilt->variables[index].old;
    if (!is_placed(rebuilt->part->variables[index].existing))
        return add(plan, rebuilt, index);
    if (!old)
        return 0;
    /* Other units know the size of a constant that is not static, and C++ objects point to their virtual table. */
    bool is_constant = old->flags & UNIT_CONSTANT;
    bool may_grow = is_constant && old->flags & UNIT_LOCAL && strncmp(old->name, "_ZTV", 4) != 0;
    if (old->size != variable->size && !may_grow)
        return fail(THAW_EUNSUPPORTED,
                    "%s: '%s' has changed its size from %" PRIu64 " to %" PRIu64
                    " bytes; restart the program, or rename the variable to start afresh",
                    file_of(rebuilt), variable->name, old->size, variable->size);
    if (is_constant && (old->content_hash != variable->content_hash || !(variable->flags & UNIT_CONSTANT) ||
                        !is_aligned(rebuilt, index)))
        renew_variable(rebuilt, index);
    else if ((old->flags ^ variable->flags) & UNIT_THREAD_LOCAL || !is_aligned(rebuilt, index))
        return fail(THAW_EUNSUPPORTED, "%s: '%s' has changed %s; restart the program, or rename the variable",
                    file_of(rebuilt), variable->name,
                    (old->flags ^ variable->flags) & UNIT_THREAD_LOCAL ? "whether it is thread-local"
                                                                       : "its alignment");
    else if (old->content_hash != variable->content_hash)
        control_write_line(plan->lines, true, "'%s' has another initial value, but keeps the value that it has now",
                           variable->name);
    return 0;
}

int judge_variables(struct plan *plan, struct rebuilt_object *rebuilt) {
    int status = rebuilt->loaded_unit ? find_in_loaded_unit(plan, rebuilt) : 0;
    for (uint32_t i = 0; !status && i < unit_of(rebuilt)->variable_count; i++) {
        find_in_module(plan, rebuilt, i);
        status = judge(plan, rebuilt, i);
    }
    return status;
}

int check_rewritten_statics(const struct plan *plan) {
    FOR_EACH (const struct join_edge, edge, &plan->join.edges) {
        if (edge->from->method == NAME_ABSENT || edge->to->variable == NAME_ABSENT)
            continue;
        const struct rebuilt_object *rebuilt = rebuilt_of(plan, edge->from);
        const struct unit_variable *old = rebuilt_of(plan, edge->to)->variables[edge->to->variable].old;
        if (old && strstr(old->name, REWRITTEN_MARK) && rebuilt->methods[edge->from->method].fate != FATE_KEPT)
            return fail(THAW_EUNSUPPORTED,
                        "%s: '%s' has changed and uses '%.*s', which the optimiser keeps in a form that cannot be "
                        "compared; " REMEDY,
                        file_of(rebuilt), unit_of(rebuilt)->methods[edge->from->method].name, (int)family_length(old),
                        old->name);
    }
    return 0;
}
