/* Decides, for each method of a rebuilt object, whether it is kept, replaced, renewed or added. */
#include "control/patch/plan.h"

#include "base/error.h"

#include <string.h>

static const struct object_symbol *symbol_of(const struct subject *subject, uint32_t index) {
    return &subject->part->input->object.symbols[subject->part->object_index.methods[index].symbol];
}

static bool is_in_comdat(const struct subject *subject, uint32_t index) {
    const struct join_node *node = join_node_of(subject->part, subject->part->object_index.methods[index].symbol);
    return node && node->section->source->comdat;
}

static void *find_global(struct plan *plan, const char *name) {
    return (void *)place_of_name(plan->join.loaded_units, name).offset;
}

/* Finds a method that the running unit also defines. The linker may have chosen another unit's copy. */
static void find_in_loaded_unit(struct plan *plan, struct subject *subject, uint32_t index, uint32_t old_index) {
    const struct unit_method *old = subject->methods[index].old = &subject->loaded_unit->unit->methods[old_index];
    struct join_method *method = &subject->part->methods[index];
    if ((method->existing = loaded_unit_method(plan->join.loaded_units, subject->loaded_unit, old_index)) ||
        old->flags & UNIT_LOCAL)
        return;
    method->existing = find_global(plan, old->name);
    method->is_overridden = method->existing && !is_in_comdat(subject, index);
}

/* Finds a method that is new to the unit, and may have moved from another unit. */
static int find_in_module(struct plan *plan, struct subject *subject, uint32_t index) {
    const char *name = unit_of(subject)->methods[index].name;
    struct join_method *method = &subject->part->methods[index];
    if (!(method->existing = find_global(plan, name)))
        return 0;
    if (symbol_of(subject, index)->binding != STB_GLOBAL) {
        method->is_overridden = !is_in_comdat(subject, index);
        return 0;
    }
    const struct definition *item = find_definition(plan->join.loaded_units, name);
    if (!item || item->is_variable)
        return fail(THAW_ESYMBOL, "%s: the program has another '%s', which is not a method; rename the new one",
                    file_of(subject), name);
    subject->methods[index].old = &item->loaded_unit->unit->methods[item->index];
    method->existing = item->is_contested ? method->existing : item->loaded_unit->methods[item->index];
    return 0;
}

static int find_counterparts(struct plan *plan, struct subject *subject) {
    const struct unit *unit = unit_of(subject), *old = subject->loaded_unit ? subject->loaded_unit->unit : NULL;
    struct name_map old_indexes = {0};
    for (uint32_t i = 0; old && i < old->method_count; i++)
        name_map_add(&old_indexes, old->methods[i].name, strlen(old->methods[i].name), i);
    int status = old_indexes.failed ? fail_out_of_memory() : 0;
    for (uint32_t i = 0; !status && i < unit->method_count; i++) {
        uint32_t old_index = name_map_find(&old_indexes, unit->methods[i].name, strlen(unit->methods[i].name));
        if (old && old_index != NAME_ABSENT)
            find_in_loaded_unit(plan, subject, i, old_index);
        else if (!(unit->methods[i].flags & UNIT_LOCAL))
            status = find_in_module(plan, subject, i);
    }
    name_map_free(&old_indexes);
    return status;
}

static void renew(struct subject *subject, uint32_t index) {
    const struct method_parts *parts = &subject->part->object_index.methods[index];
    struct join_node *nodes = subject->part->nodes;
    subject->methods[index].fate = FATE_RENEWED;
    subject->part->methods[index] = (struct join_method){0};
    nodes[parts->stub].is_marked = nodes[parts->entry ? parts->entry : parts->body].is_marked = true;
}

int replace_kept_method(struct subject *subject, uint32_t index) {
    const struct unit_method *method = &unit_of(subject)->methods[index], *old = subject->methods[index].old;
    if (subject->part->methods[index].is_overridden)
        return 0;
    enum pin_reason pin = old && old->pin ? old->pin : method->pin;
    if (pin)
        return fail(THAW_EFIXED, "%s: '%s' has changed, and cannot be replaced because it is pinned (%s); rename it",
                    file_of(subject), method->name, pin_reason_text(pin));
    subject->methods[index].fate = FATE_REPLACED;
    subject->part->methods[index].is_wanted = true;
    return 0;
}

static bool has_changed(const struct subject *subject, uint32_t index) {
    const struct unit_method *old = subject->methods[index].old;
    return old ? old->flags & UNIT_DEFERRED || old->content_hash != unit_of(subject)->methods[index].content_hash
               : !subject->part->methods[index].existing;
}

/* Recognises code that the compiler outlined from a function. It relies on the frame layout of that version of the
 * function, so only that version, or a coroutine that it started, may call it. */
static bool is_part_of_function(const struct unit_method *method) {
    static const char *const marks[] = {
        ".resume", ".destroy", ".cleanup", ".omp_outlined", ".specialized.", ".cold.", "__cxx_global_array_dtor"};
    for (size_t i = 0; method->flags & UNIT_LOCAL && i < COUNT_OF(marks); i++)
        if (strstr(method->name, marks[i]))
            return true;
    return false;
}

/*
 * Decides a method's fate. An unchanged caller is compatible with the new callee, since both were compiled together. So
 * if only the callee changed, and no earlier patch has left old callers behind, it is replaced in place.
 */
static int judge(const struct plan *plan, struct subject *subject, uint32_t index, bool may_have_old_callers) {
    const struct unit_method *method = &unit_of(subject)->methods[index], *old = subject->methods[index].old;
    struct join_method *choice = &subject->part->methods[index];
    if (!choice->existing && !(old && old->pin)) {
        subject->methods[index].fate = FATE_ADDED;
        choice->is_wanted = !old && !(method->flags & UNIT_LOCAL);
        return 0;
    }
    if (!old || choice->is_overridden)
        return 0;
    bool is_another;
    int status = check_method_identity(plan, subject, old, &is_another);
    if (status)
        return status;
    if (is_another || (is_part_of_function(method) && has_changed(subject, index))) {
        renew(subject, index);
        return 0;
    }
    bool is_local = (old->flags | method->flags) & UNIT_LOCAL;
    bool has_same_signature = !strcmp(old->signature, method->signature);
    if (!has_same_signature && !is_local)
        return fail(THAW_EUNSUPPORTED,
                    "%s: '%s' has changed its signature from %s to %s, and its callers cannot all be known; rename it",
                    file_of(subject), method->name, old->signature, method->signature);
    if (has_same_signature && !has_changed(subject, index))
        return 0;
    if (has_same_signature && (!(old->flags & method->flags & UNIT_LOCAL) || subject->methods[index].is_pointed_to ||
                               old->assumed_hash == method->assumed_hash || !may_have_old_callers))
        return replace_kept_method(subject, index);
    renew(subject, index);
    subject->part->methods[index].is_wanted = !(method->flags & UNIT_LOCAL);
    return 0;
}

int judge_methods(struct plan *plan, struct subject *subject) {
    const struct unit *unit = unit_of(subject);
    int status = find_counterparts(plan, subject);
    uint32_t changed_count = 0, matched_count = 0;
    for (uint32_t i = 0; i < unit->method_count; i++) {
        changed_count += subject->methods[i].old && has_changed(subject, i);
        matched_count += subject->methods[i].old != NULL;
    }
    bool may_have_old_callers = changed_count > 1 || !subject->loaded_unit || subject->loaded_unit->is_joined ||
                                matched_count != subject->loaded_unit->unit->method_count;
    for (uint32_t i = 0; !status && i < unit->method_count; i++)
        status = judge(plan, subject, i, may_have_old_callers);
    return status;
}
