/* Decides, for each method of a rebuilt object, whether it is kept, replaced, renewed or added. */
#include "control/patch/plan.h"

#include "base/error.h"

#include <string.h>

static const struct object_symbol *symbol_of(const struct rebuilt_object *rebuilt, uint32_t index) {
    return &rebuilt->part->input->object.symbols[rebuilt->part->object_index.methods[index].symbol];
}

static bool is_in_comdat(const struct rebuilt_object *rebuilt, uint32_t index) {
    const struct join_node *node = join_node_of(rebuilt->part, rebuilt->part->object_index.methods[index].symbol);
    return node && node->section->source->comdat;
}

static void *find_global(struct plan *plan, const char *name) {
    return (void *)place_of_name(plan->join.loaded_units, name).offset;
}

/* Finds a method that the running unit also defines. The linker may have chosen another unit's copy. */
static void find_in_loaded_unit(struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index, uint32_t old_index) {
    const struct unit_method *old = rebuilt->methods[index].old = &rebuilt->loaded_unit->unit->methods[old_index];
    struct join_method *method = &rebuilt->part->methods[index];
    if ((method->existing = loaded_unit_method(plan->join.loaded_units, rebuilt->loaded_unit, old_index)) ||
        old->flags & UNIT_LOCAL)
        return;
    method->existing = find_global(plan, old->name);
    method->is_overridden = method->existing && !is_in_comdat(rebuilt, index);
}

/* Finds a method that is new to the unit, and may have moved from another unit. */
static int find_in_module(struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index) {
    const char *name = unit_of(rebuilt)->methods[index].name;
    struct join_method *method = &rebuilt->part->methods[index];
    if (!(method->existing = find_global(plan, name)))
        return 0;
    if (symbol_of(rebuilt, index)->binding != STB_GLOBAL) {
        method->is_overridden = !is_in_comdat(rebuilt, index);
        return 0;
    }
    const struct definition *item = find_definition(plan->join.loaded_units, name);
    if (!item || item->is_variable)
        return fail(THAW_ESYMBOL, "%s: the program has another '%s', which is not a method; rename the new one",
                    file_of(rebuilt), name);
    rebuilt->methods[index].old = &item->loaded_unit->unit->methods[item->index];
    method->existing = item->is_contested ? method->existing : item->loaded_unit->methods[item->index];
    return 0;
}

static int find_counterparts(struct plan *plan, struct rebuilt_object *rebuilt) {
    const struct unit *unit = unit_of(rebuilt), *old = rebuilt->loaded_unit ? rebuilt->loaded_unit->unit : NULL;
    struct name_map old_indexes = {0};
    for (uint32_t i = 0; old && i < old->method_count; i++)
        name_map_add(&old_indexes, old->methods[i].name, strlen(old->methods[i].name), i);
    int status = old_indexes.failed ? fail_out_of_memory() : 0;
    for (uint32_t i = 0; !status && i < unit->method_count; i++) {
        uint32_t old_index = name_map_find(&old_indexes, unit->methods[i].name, strlen(unit->methods[i].name));
        if (old && old_index != NAME_ABSENT)
            find_in_loaded_unit(plan, rebuilt, i, old_index);
        else if (!(unit->methods[i].flags & UNIT_LOCAL))
            status = find_in_module(plan, rebuilt, i);
    }
    name_map_free(&old_indexes);
    return status;
}

static void renew(struct rebuilt_object *rebuilt, uint32_t index) {
    const struct method_parts *parts = &rebuilt->part->object_index.methods[index];
    struct join_node *nodes = rebuilt->part->nodes;
    rebuilt->methods[index].fate = FATE_RENEWED;
    rebuilt->part->methods[index] = (struct join_method){0};
    nodes[parts->stub].is_marked = nodes[parts->entry ? parts->entry : parts->body].is_marked = true;
}

int replace_kept_method(struct rebuilt_object *rebuilt, uint32_t index) {
    const struct unit_method *method = &unit_of(rebuilt)->methods[index], *old = rebuilt->methods[index].old;
    if (rebuilt->part->methods[index].is_overridden)
        return 0;
    enum pin_reason pin = old && old->pin ? old->pin : method->pin;
    if (pin)
        return fail(THAW_EFIXED, "%s: '%s' has changed, and cannot be replaced because it is pinned (%s); rename it",
                    file_of(rebuilt), method->name, pin_reason_text(pin));
    rebuilt->methods[index].fate = FATE_REPLACED;
    rebuilt->part->methods[index].is_wanted = true;
    return 0;
}

static bool has_changed(const struct rebuilt_object *rebuilt, uint32_t index) {
    const struct unit_method *old = rebuilt->methods[index].old;
    return old ? old->flags & UNIT_DEFERRED || old->content_hash != unit_of(rebuilt)->methods[index].content_hash
               : !rebuilt->part->methods[index].existing;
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
static int judge(const struct plan *plan, struct rebuilt_object *rebuilt, uint32_t index, bool may_have_old_callers) {
    const struct unit_method *method = &unit_of(rebuilt)->methods[index], *old = rebuilt->methods[index].old;
    struct join_method *choice = &rebuilt->part->methods[index];
    if (!choice->existing && !(old && old->pin)) {
        rebuilt->methods[index].fate = FATE_ADDED;
        choice->is_wanted = !old && !(method->flags & UNIT_LOCAL);
        return 0;
    }
    if (!old || choice->is_overridden)
        return 0;
    bool is_another;
    int status = check_method_identity(plan, rebuilt, old, &is_another);
    if (status)
        return status;
    if (is_another || (is_part_of_function(method) && has_changed(rebuilt, index))) {
        renew(rebuilt, index);
        return 0;
    }
    bool is_local = (old->flags | method->flags) & UNIT_LOCAL;
    bool has_same_signature = !strcmp(old->signature, method->signature);
    if (!has_same_signature && !is_local)
        return fail(THAW_EUNSUPPORTED,
                    "%s: '%s' has changed its signature from %s to %s, and its callers cannot all be known; rename it",
                    file_of(rebuilt), method->name, old->signature, method->signature);
    if (has_same_signature && !has_changed(rebuilt, index))
        return 0;
    if (has_same_signature && (!(old->flags & method->flags & UNIT_LOCAL) || rebuilt->methods[index].is_pointed_to ||
                               old->assumed_hash == method->assumed_hash || !may_have_old_callers))
        return replace_kept_method(rebuilt, index);
    renew(rebuilt, index);
    rebuilt->part->methods[index].is_wanted = !(method->flags & UNIT_LOCAL);
    return 0;
}

int judge_methods(struct plan *plan, struct rebuilt_object *rebuilt) {
    const struct unit *unit = unit_of(rebuilt);
    int status = find_counterparts(plan, rebuilt);
    uint32_t changed_count = 0, matched_count = 0;
    for (uint32_t i = 0; i < unit->method_count; i++) {
        changed_count += rebuilt->methods[i].old && has_changed(rebuilt, i);
        matched_count += rebuilt->methods[i].old != NULL;
    }
    bool may_have_old_callers = changed_count > 1 || !rebuilt->loaded_unit || rebuilt->loaded_unit->is_joined ||
                                matched_count != rebuilt->loaded_unit->unit->method_count;
    for (uint32_t i = 0; !status && i < unit->method_count; i++)
        status = judge(plan, rebuilt, i, may_have_old_callers);
    return status;
}
