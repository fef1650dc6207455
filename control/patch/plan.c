#include "control/patch/plan.h"

#include "base/error.h"
#include "base/hash.h"
#include "format/snapshot.h"

#include <stdlib.h>
#include <string.h>

static bool is_body(const struct join_node *node) {
    return node->method != NAME_ABSENT &&
           node == &node->part->nodes[node->part->object_index.methods[node->method].body];
}

/* ---- Which objects take part ---- */

static int add_object(struct plan *plan, struct source *source) {
    struct rebuilt_object *rebuilt = BUFFER_PUSH(&plan->objects, struct rebuilt_object);
    if (!rebuilt)
        return fail_out_of_memory();
    int status = join_add(&plan->join, source->given.name, source->given.bytes, source->given.size, &rebuilt->part);
    if (status)
        return status;
    source->is_used = true;
    rebuilt->object_hash = hash_bytes(0, source->given.bytes, source->given.size);
    rebuilt->loaded_unit = source_loaded_unit(source, plan->join.loaded_units);
    rebuilt->part->superseded = rebuilt->loaded_unit ? rebuilt->loaded_unit->unit->id : 0;
    rebuilt->methods = calloc(unit_of(rebuilt)->method_count + 1, sizeof *rebuilt->methods);
    rebuilt->variables = calloc(unit_of(rebuilt)->variable_count + 1, sizeof *rebuilt->variables);
    return rebuilt->methods && rebuilt->variables ? 0 : fail_out_of_memory();
}

static bool is_outside(const struct plan *plan, const struct source *source) {
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        if (file_of(rebuilt) == source->given.name)
            return false;
    return true;
}

static bool is_needed(struct plan *plan, const struct source *source) {
    for (uint32_t i = 0; i < source->object.symbol_count; i++) {
        const struct object_symbol *defined = &source->object.symbols[i];
        const struct symbol *used = defined->binding != STB_LOCAL && defined->section
                                        ? link_find_global(&plan->join.link, defined->name)
                                        : NULL;
        if (used && used->kind == SYMBOL_UNDEFINED && !is_placed(place_of_name(plan->join.loaded_units, defined->name)))
            return true;
    }
    return false;
}

/* Adds the changed objects, and then others on demand, as a linker takes an archive's members. So the user may pass
 * objects of other programs too. An unchanged object can still supply an alias, or what the linker discarded. */
static int add_changed_and_needed(struct plan *plan, struct sources *sources) {
    int status = 0;
    FOR_EACH (struct source, source, &sources->list)
        if (!status && source_has_changed(source) && source_loaded_unit(source, plan->join.loaded_units))
            status = add_object(plan, source);
    for (size_t before = 0; !status && before != plan->objects.size;) {
        before = plan->objects.size;
        FOR_EACH (struct source, source, &sources->list)
            if (!status && (!source->running || source_loaded_unit(source, plan->join.loaded_units)) &&
                is_outside(plan, source) && is_needed(plan, source))
                status = add_object(plan, source);
    }
    return status;
}

/* ---- Fates ---- */

static int judge_from(struct plan *plan, size_t first) {
    int status = join_find_edges(&plan->join);
    FOR_EACH (const struct join_edge, edge, &plan->join.edges)
        if (edge->to->section->role == ROLE_STUBS && edge->to->method != NAME_ABSENT &&
            edge->from->section->role != ROLE_ENTRIES &&
            strcmp(edge->from->section->source->name, SNAPSHOT_SECTION) != 0)
            rebuilt_of(plan, edge->to)->methods[edge->to->method].is_pointed_to = true;
    for (size_t i = first; !status && i < BUFFER_COUNT(&plan->objects, struct rebuilt_object); i++) {
        struct rebuilt_object *rebuilt = &BUFFER_ITEMS(&plan->objects, struct rebuilt_object)[i];
        if (!(status = gather_fingerprints(plan, rebuilt)) && !(status = list_changed_levels(plan, rebuilt)) &&
            !(status = judge_variables(plan, rebuilt)))
            status = judge_methods(plan, rebuilt);
    }
    return status;
}

/* Called when `node` refers to a renewed definition. New code must not reach the old definition through `node`, so
 * a method or constant is replaced or renewed too, though it is unchanged. A variable only gets a warning. */
static int pass_renewal_on(struct plan *plan, struct join_node *node, bool *has_spread) {
    struct rebuilt_object *rebuilt = rebuilt_of(plan, node);
    if (node->method != NAME_ABSENT)
        return is_body(node) && rebuilt->methods[node->method].fate == FATE_KEPT
                   ? replace_kept_method(rebuilt, node->method)
                   : 0;
    struct variable_verdict *verdict = node->variable == NAME_ABSENT ? NULL : &rebuilt->variables[node->variable];
    const struct unit_variable *variable = verdict ? &unit_of(rebuilt)->variables[node->variable] : NULL;
    if (!verdict) {
        *has_spread = node->is_marked = true;
    } else if (verdict->fate == FATE_KEPT && (verdict->old ? verdict->old : variable)->flags & UNIT_CONSTANT) {
        renew_variable(rebuilt, node->variable);
        *has_spread = true;
    } else if (verdict->fate == FATE_KEPT && !verdict->is_warned_of) {
        verdict->is_warned_of = true;
        control_write_line(plan->lines, true, "'%s' keeps its value, and may still point to what is renewed",
                           variable->name);
    }
    return 0;
}

static int spread_renewal(struct plan *plan) {
    int status = 0;
    for (bool has_spread = true; has_spread;) {
        has_spread = false;
        FOR_EACH (const struct join_edge, edge, &plan->join.edges)
            if (!status && edge->to->is_marked && !edge->from->is_marked)
                status = pass_renewal_on(plan, edge->from, &has_spread);
    }
    return status;
}

static bool renews_shared_constant(const struct plan *plan) {
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        for (uint32_t i = 0; i < unit_of(rebuilt)->variable_count; i++)
            if (rebuilt->variables[i].fate == FATE_RENEWED && !(unit_of(rebuilt)->variables[i].flags & UNIT_LOCAL))
                return true;
    return false;
}

/* Adds the unchanged objects, since they may refer to a renewed constant. */
static int add_unchanged(struct plan *plan, struct sources *sources) {
    size_t first = BUFFER_COUNT(&plan->objects, struct rebuilt_object);
    int status = 0;
    FOR_EACH (struct source, source, &sources->list)
        if (!status && source_loaded_unit(source, plan->join.loaded_units) && is_outside(plan, source))
            status = add_object(plan, source);
    if (!status)
        status = judge_from(plan, first);
    return status ? status : spread_renewal(plan);
}

/* ---- Constructors. Those of a unit that is running have run, and would reset its variables. ---- */

static bool is_startup_list(const struct join_node *node) {
    return node->section->role == ROLE_CONSTRUCTORS || node->section->role == ROLE_DESTRUCTORS;
}

static bool initialises_variables(const char *name) {
    return !strncmp(name, "_GLOBAL__sub_I_", 15) || !strncmp(name, "__cxx_global_var_init", 21) ||
           !strcmp(name, "__tls_init");
}

static int check_startup(struct plan *plan) {
    FOR_EACH (const struct join_edge, edge, &plan->join.edges) {
        const struct rebuilt_object *rebuilt = rebuilt_of(plan, edge->from), *owner = rebuilt_of(plan, edge->to);
        uint32_t method = edge->to->method, variable = edge->to->variable;
        if (is_startup_list(edge->from) && !rebuilt->loaded_unit) {
            edge->from->is_wanted = true;
        } else if (edge->from->section->role == ROLE_CONSTRUCTORS && method != NAME_ABSENT &&
                   owner->methods[method].fate != FATE_KEPT) {
            control_write_line(plan->lines, true, "'%s' is a constructor, and does not run now",
                               unit_of(owner)->methods[method].name);
        } else if (rebuilt->loaded_unit && is_body(edge->from) && variable != NAME_ABSENT &&
                   owner->variables[variable].fate == FATE_ADDED &&
                   !(unit_of(owner)->variables[variable].flags & UNIT_CONSTANT) &&
                   rebuilt->loaded_unit->unit->id != unit_of(rebuilt)->id &&
                   initialises_variables(unit_of(rebuilt)->methods[edge->from->method].name)) {
            return fail(THAW_EUNSUPPORTED,
                        "%s: '%s' is new and needs a constructor, which cannot run without those of the file's other "
                        "variables; make it a static variable of a function, or put it in a new file",
                        file_of(rebuilt), unit_of(owner)->variables[variable].name);
        }
    }
    return 0;
}

/* ---- The list for the user ---- */

static void list_fate(const struct plan *plan, const struct rebuilt_object *rebuilt, enum fate fate, const char *name) {
    static const char *const verbs[] = {[FATE_REPLACED] = "replace", [FATE_RENEWED] = "renew", [FATE_ADDED] = "add"};
    control_write_line(plan->lines, false, "%-8s '%s' (%s)", verbs[fate], name, basename(unit_of(rebuilt)->source));
}

static void list_changes(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    const struct unit *unit = unit_of(rebuilt);
    for (uint32_t i = 0; i < unit->method_count; i++)
        if (rebuilt->methods[i].fate != FATE_KEPT && rebuilt->part->methods[i].loaded)
            list_fate(plan, rebuilt, rebuilt->methods[i].fate, unit->methods[i].name);
    for (uint32_t i = 0; i < unit->variable_count; i++) {
        const struct join_node *node = join_node_of(rebuilt->part, rebuilt->part->object_index.variables[i].symbol);
        enum fate fate = rebuilt->variables[i].fate;
        if (fate != FATE_KEPT && (!node || node->is_bound || node->section->role != ROLE_DROPPED))
            list_fate(plan, rebuilt, fate, unit->variables[i].name);
        if (fate == FATE_RENEWED && !(unit->variables[i].flags & UNIT_LOCAL))
            control_write_line(plan->lines, true, "'%s' has a new copy; native code keeps the old one",
                               unit->variables[i].name);
    }
}

int plan_make(struct loaded_units *loaded_units, struct sources *sources, struct plan *plan) {
    int status = join_begin(loaded_units, &plan->join);
    if (!status)
        status = add_changed_and_needed(plan, sources);
    if (!status)
        status = gather_shared_fingerprints(plan, sources);
    if (!status)
        status = judge_from(plan, 0);
    if (!status)
        status = spread_renewal(plan);
    if (!status && renews_shared_constant(plan))
        status = add_unchanged(plan, sources);
    if (!status)
        status = check_startup(plan);
    if (!status)
        status = check_rewritten_statics(plan);
    if (!status)
        status = check_fingerprints(plan, sources);
    if (!status)
        status = check_coverage(plan, sources);
    if (!status)
        status = loaded_units_status(loaded_units);
    if (!status)
        status = join_link(&plan->join);
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        if (!status)
            list_changes(plan, rebuilt);
    return status;
}

void plan_free(struct plan *plan) {
    FOR_EACH (struct rebuilt_object, rebuilt, &plan->objects) {
        free(rebuilt->methods);
        free(rebuilt->variables);
        fingerprint_set_free(&rebuilt->own);
        fingerprint_set_free(&rebuilt->running);
        fingerprint_set_free(&rebuilt->earlier);
        name_map_free(&rebuilt->changed_levels);
    }
    fingerprint_set_free(&plan->in_module);
    fingerprint_set_free(&plan->elsewhere);
    buffer_free(&plan->objects);
    join_end(&plan->join);
}

/* ---- The order ---- */

static void list_after_callees(struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index,
                               struct buffer *steps) {
    struct method_verdict *verdict = &rebuilt->methods[index];
    if (verdict->is_ordered)
        return;
    verdict->is_ordered = true;
    const struct join_node *body = &rebuilt->part->nodes[rebuilt->part->object_index.methods[index].body];
    for (size_t i = body->first_edge; i < body->end_edge; i++) {
        const struct join_node *callee = BUFFER_ITEMS(&plan->join.edges, struct join_edge)[i].to;
        if (callee->method != NAME_ABSENT)
            list_after_callees(plan, rebuilt_of(plan, callee), callee->method, steps);
    }
    const struct join_method *method = &rebuilt->part->methods[index];
    if (verdict->fate != FATE_REPLACED || !method->loaded)
        return;
    uint16_t promises = promises_of(&unit_of(rebuilt)->methods[index]);
    uint16_t old_promises = !verdict->old                         ? promises
                            : verdict->old->flags & UNIT_DEFERRED ? 0
                                                                  : promises_of(verdict->old);
    struct step step = {.replacement = {method->existing, method->loaded},
                        .unit = unit_of(rebuilt)->id,
                        .breaks_promise = old_promises & ~promises,
                        .makes_promise = promises & ~old_promises};
    buffer_append(steps, &step, sizeof step);
}

void plan_list_steps(struct plan *plan, struct buffer *steps) {
    FOR_EACH (struct rebuilt_object, rebuilt, &plan->objects)
        for (uint32_t i = 0; i < unit_of(rebuilt)->method_count; i++)
            if (rebuilt->methods[i].fate == FATE_REPLACED)
                list_after_callees(plan, rebuilt, i, steps);
}
