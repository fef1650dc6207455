/*
 * Compares the fingerprints of a rebuilt object with those of the running code, to find the changes after which new
 * code would misread data that exists already: see format/fingerprint.h.
 */
#include "control/patch/plan.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum comparison { UNKNOWN, SAME, DIFFERENT };

/* ---- Sets of fingerprints ---- */

static void add_unit(struct fingerprint_set *set, const struct unit *unit, bool with_local) {
    struct reader reader = fingerprints_of(unit);
    struct fingerprint fingerprint;
    for (const char *stored; fingerprint_read(&reader, &fingerprint, &stored);) {
        if (fingerprint.is_local && !with_local)
            continue;
        name_map_add(&set->keys, stored, sizeof fingerprint.pair.key, 0);
        name_map_add(&set->pairs, stored, sizeof fingerprint.pair, 0);
    }
}

static void add_module(struct fingerprint_set *set, const struct loaded_units *module) {
    FOR_EACH (const struct loaded_unit, loaded_unit, &module->list)
        add_unit(set, loaded_unit->unit, false);
}

static bool has_failed(const struct fingerprint_set *set) {
    return set->keys.failed || set->pairs.failed;
}

void fingerprint_set_free(struct fingerprint_set *set) {
    name_map_free(&set->keys);
    name_map_free(&set->pairs);
}

bool fingerprint_set_has(const struct fingerprint_set *set, struct fingerprint_pair pair) {
    return name_map_find(&set->pairs, (const char *)&pair, sizeof pair) != NAME_ABSENT;
}

static enum comparison compare_in(const struct fingerprint_set *set, struct fingerprint_pair pair) {
    if (fingerprint_set_has(set, pair))
        return SAME;
    return name_map_find(&set->keys, (const char *)&pair.key, sizeof pair.key) != NAME_ABSENT ? DIFFERENT : UNKNOWN;
}

int gather_shared_fingerprints(struct plan *plan, const struct sources *sources) {
    FOR_EACH (const struct loaded_units, module, &sources->modules)
        add_module(module == plan->join.loaded_units ? &plan->in_module : &plan->elsewhere, module);
    return has_failed(&plan->in_module) || has_failed(&plan->elsewhere) ? fail_out_of_memory() : 0;
}

int gather_fingerprints(const struct plan *plan, struct rebuilt_object *rebuilt) {
    add_unit(&rebuilt->own, unit_of(rebuilt), true);
    if (rebuilt->loaded_unit)
        add_unit(&rebuilt->running, rebuilt->loaded_unit->unit, true);
    /* Data can outlive the version of the file that made it. */
    for (const struct loaded_unit *loaded_unit = rebuilt->loaded_unit; loaded_unit;
         loaded_unit = loaded_unit_before(plan->join.loaded_units, loaded_unit))
        add_unit(&rebuilt->earlier, loaded_unit->unit, true);
    return has_failed(&rebuilt->own) || has_failed(&rebuilt->running) || has_failed(&rebuilt->earlier)
               ? fail_out_of_memory()
               : 0;
}

/* Compares with the nearest running code that has the key, since unrelated files may use one name for different things.
 * A linked module keeps one copy of a shared fingerprint, which may be in any of its units. */
static enum comparison compare(const struct plan *plan, const struct rebuilt_object *rebuilt,
                               struct fingerprint_pair pair, bool is_local) {
    enum comparison result = compare_in(&rebuilt->running, pair);
    if (result != UNKNOWN && rebuilt->loaded_unit->is_joined)
        return result;
    if ((result = compare_in(&rebuilt->earlier, pair)) == SAME || (result == DIFFERENT && is_local))
        return result;
    enum comparison shared = compare_in(&plan->in_module, pair);
    if (shared != UNKNOWN || result != UNKNOWN)
        return shared != UNKNOWN ? shared : result;
    return is_local ? UNKNOWN : compare_in(&plan->elsewhere, pair);
}

int object_to(const struct plan *plan, const struct rebuilt_object *rebuilt, const char *remedy, const char *format,
              ...) {
    char *cause;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&cause, format, arguments);
    va_end(arguments);
    if (length < 0)
        return fail_out_of_memory();
    int status = 0;
    if (plan->is_forced)
        control_write_line(plan->lines, true, "%s: %s", file_of(rebuilt), cause);
    else
        status = fail(THAW_EUNSUPPORTED, "%s: %s; %s, or insist with --force", file_of(rebuilt), cause, remedy);
    free(cause);
    return status;
}

/* ---- Types ---- */

static int check_type(const struct plan *plan, const struct rebuilt_object *rebuilt,
                      const struct fingerprint *fingerprint) {
    if (!fingerprint->name || compare(plan, rebuilt, fingerprint->pair, fingerprint->is_local) != DIFFERENT)
        return 0;
    switch (fingerprint->kind) {
    case FINGERPRINT_LAYOUT:
        return object_to(plan, rebuilt, "restart the program",
                         "the layout of '%s' has changed, so new code would misread the objects that exist",
                         fingerprint->name);
    case FINGERPRINT_ENUMERATOR:
        return object_to(plan, rebuilt, "give it its old value, restart the program",
                         "the value of '%s' has changed, so new code would misread the values that are stored",
                         fingerprint->name);
    case FINGERPRINT_VARIABLE_TYPE:
        return object_to(plan, rebuilt, "rename it to start afresh, restart the program",
                         "the type of '%s' has changed, so new code would misread its value", fingerprint->name);
    default:
        return 0;
    }
}

static int check_not_discarded(const struct plan *plan, const struct rebuilt_object *rebuilt,
                               const struct fingerprint *fingerprint) {
    struct fingerprint_pair pair = fingerprint->pair;
    /* A variable that is no longer static has no fingerprint of that kind. */
    if (fingerprint->name && fingerprint->kind == FINGERPRINT_VARIABLE_TYPE && !fingerprint->is_local)
        pair = (struct fingerprint_pair){static_key(0, fingerprint->name), STATIC_KEPT};
    else if (!fingerprint->name || fingerprint->kind != FINGERPRINT_STATIC)
        return 0;
    if (compare(plan, rebuilt, pair, true) != DIFFERENT)
        return 0;
    if (pair.value == STATIC_DISCARDED)
        return object_to(
            plan, rebuilt, "mark it __attribute__((used)), remove it",
            "the optimiser has dropped the stores to '%s', which old code reads, as it would after a revert",
            fingerprint->name);
    return object_to(plan, rebuilt, "rename it to start afresh, restart the program",
                     "the value of '%s' is lost, because the optimiser left it out of the running code",
                     fingerprint->name);
}

static int check_types(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    struct reader reader = fingerprints_of(unit_of(rebuilt));
    struct fingerprint fingerprint;
    int status = 0;
    for (const char *stored; !status && fingerprint_read(&reader, &fingerprint, &stored);)
        if (!(status = check_type(plan, rebuilt, &fingerprint)))
            status = check_not_discarded(plan, rebuilt, &fingerprint);
    return status;
}

static bool has_changed(const struct plan *plan, const struct rebuilt_object *rebuilt,
                        const struct fingerprint *fingerprint, enum fingerprint_kind kind) {
    return fingerprint->kind == kind && fingerprint->name &&
           compare(plan, rebuilt, fingerprint->pair, fingerprint->is_local) == DIFFERENT;
}

/* Virtual methods, and static variables of one name, are identified by their order. Two such variables may have swapped
 * places if the uses of both have changed. */
static int check_orders(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    struct reader reader = fingerprints_of(unit_of(rebuilt));
    struct fingerprint one;
    struct name_map changed = {0};
    uint32_t count = 0;
    int status = 0;
    for (const char *stored; !status && fingerprint_read(&reader, &one, &stored); count++) {
        if (has_changed(plan, rebuilt, &one, FINGERPRINT_VIRTUALS))
            status = object_to(
                plan, rebuilt, "restart the program",
                "the virtual methods of '%s' have changed, and the objects that exist have the old table", one.name);
        else if (has_changed(plan, rebuilt, &one, FINGERPRINT_NAMESAKE) &&
                 name_map_add(&changed, one.name, strlen(one.name), count) != count)
            status =
                changed.failed
                    ? fail_out_of_memory()
                    : object_to(plan, rebuilt, "change their uses in separate patches, rename them",
                                "several static variables are named '%s', and they may have changed places", one.name);
    }
    name_map_free(&changed);
    return status;
}

/* ---- Declarations ---- */

/* NULL if the patch defines the symbol, since the definition is then checked. */
static const char *import_with_key(const struct plan *plan, uint32_t key) {
    const char *name = NULL;
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects) {
        const struct object *object = &rebuilt->part->input->object;
        for (const struct object_symbol *each = object->symbols; each < object->symbols + object->symbol_count;
             each++) {
            if (each->binding == STB_LOCAL || declaration_key(each->name) != key)
                continue;
            if (each->section != SHN_UNDEF)
                return NULL;
            name = each->name;
        }
    }
    return name;
}

/* Another module may mean something else by the name, so only this one is asked. */
static int check_declarations(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    struct reader reader = fingerprints_of(unit_of(rebuilt));
    struct fingerprint one;
    int status = 0;
    for (const char *stored, *name; !status && fingerprint_read(&reader, &one, &stored);)
        if (one.kind == FINGERPRINT_IMPORT && !one.is_local && compare(plan, rebuilt, one.pair, true) == DIFFERENT &&
            (name = import_with_key(plan, one.pair.key)))
            status =
                object_to(plan, rebuilt, "restart the program",
                          "'%s' is declared with another type than before, and its definition has the old one", name);
    return status;
}

/* ---- Constants ---- */

static bool may_be_held(const struct plan *plan, const struct rebuilt_object *rebuilt, const char *symbol,
                        size_t length, bool is_local) {
    struct fingerprint_pair pair = {fingerprint_symbol_key(FINGERPRINT_ESCAPE, symbol, length, 0), 0};
    return compare_in(&rebuilt->earlier, pair) == SAME ||
           (!is_local && (compare_in(&plan->in_module, pair) == SAME || compare_in(&plan->elsewhere, pair) == SAME));
}

static int check_constant(const struct plan *plan, const struct rebuilt_object *rebuilt,
                          const struct unit_variable *old) {
    bool is_local = old->flags & UNIT_LOCAL;
    if (is_class_data(old->name))
        return object_to(plan, rebuilt, "restart the program",
                         "'%s' has changed, and the objects that exist point to the old one", old->name);
    if (may_be_held(plan, rebuilt, old->name, unit_family_length(old->name, is_local), is_local))
        return object_to(plan, rebuilt, "rename it, restart the program",
                         "the constant '%s' has changed, and the program may hold pointers into the old one",
                         old->name);
    return 0;
}

/* ---- Numbered names ---- */

/* Notes, for each numbered name, the levels of nesting whose code has changed. */
int list_changed_levels(const struct plan *plan, struct rebuilt_object *rebuilt) {
    struct reader reader = fingerprints_of(unit_of(rebuilt));
    struct fingerprint fingerprint;
    for (const char *stored; rebuilt->loaded_unit && fingerprint_read(&reader, &fingerprint, &stored);)
        if (fingerprint.kind == FINGERPRINT_NESTING &&
            compare(plan, rebuilt, fingerprint.pair, fingerprint.is_local) == DIFFERENT)
            name_map_add(&rebuilt->changed_levels, stored, sizeof fingerprint.pair.key, 0);
    return rebuilt->changed_levels.failed ? fail_out_of_memory() : 0;
}

static bool has_level(const struct name_map *keys, const char *symbol, unsigned level) {
    uint32_t key = fingerprint_symbol_key(FINGERPRINT_NESTING, symbol, strlen(symbol), level);
    return name_map_find(keys, (const char *)&key, sizeof key) != NAME_ABSENT;
}

/* aotc/describe/numbered.c says why it takes two levels. */
static bool may_be_renumbered(const struct rebuilt_object *rebuilt, const char *symbol) {
    unsigned changed = 0;
    for (unsigned level = 0; rebuilt->changed_levels.count && level < NESTING_LEVELS; level++)
        changed += has_level(&rebuilt->changed_levels, symbol, level);
    return changed > 1;
}

static int object_to_renumbering(const struct plan *plan, const struct rebuilt_object *rebuilt, const char *symbol) {
    return object_to(plan, rebuilt,
                     "add new lambdas after the others, change a lambda and the code around it in separate patches, "
                     "restart the program",
                     "'%s' is named by its position, and may now be another lambda or unnamed type than the one that "
                     "the program has stored",
                     symbol);
}

static bool is_held_method(const struct plan *plan, const struct rebuilt_object *rebuilt,
                           const struct unit_method *method) {
    return may_be_held(plan, rebuilt, method->name, strlen(method->name), method->flags & UNIT_LOCAL);
}

int check_method_identity(const struct plan *plan, const struct rebuilt_object *rebuilt, const struct unit_method *old,
                          bool *is_another) {
    bool is_doubtful = may_be_renumbered(rebuilt, old->name);
    *is_another = is_doubtful && old->flags & UNIT_LOCAL && !is_held_method(plan, rebuilt, old);
    return is_doubtful && !*is_another ? object_to_renumbering(plan, rebuilt, old->name) : 0;
}

static bool is_stored_lambda(const struct fingerprint_set *set, const struct unit_method *method) {
    struct fingerprint_pair pair = {fingerprint_symbol_key(FINGERPRINT_ESCAPE, method->name, strlen(method->name), 0),
                                    0};
    return compare_in(set, pair) == SAME;
}

/* Checks for a lambda that the program may have stored, and whose name has passed to one that is never stored. No later
 * patch could reach the stored lambda's code. */
static int check_vanished_lambdas(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    const struct unit *unit = unit_of(rebuilt), *old = rebuilt->loaded_unit->unit;
    bool has_new = false;
    for (uint32_t i = 0; i < unit->method_count; i++)
        has_new |= !rebuilt->methods[i].old && is_stored_lambda(&rebuilt->own, &unit->methods[i]);
    for (uint32_t i = 0; has_new && i < old->method_count; i++)
        if (is_stored_lambda(&rebuilt->running, &old->methods[i]) &&
            !has_level(&rebuilt->own.keys, old->methods[i].name, 0))
            return object_to_renumbering(plan, rebuilt, old->methods[i].name);
    return 0;
}

/* ---- Units that the patch leaves as they are ---- */

/* What an object has changed and other units may share: the keys of its headers and of its renewed constants. */
struct shared_change {
    struct fingerprint fingerprint;
    const struct rebuilt_object *rebuilt;
};

static void list_shared_changes(const struct rebuilt_object *rebuilt, struct buffer *changes) {
    const struct unit *unit = unit_of(rebuilt);
    struct reader reader = fingerprints_of(unit);
    struct shared_change change = {.rebuilt = rebuilt};
    for (const char *stored; fingerprint_read(&reader, &change.fingerprint, &stored);)
        if (change.fingerprint.kind == FINGERPRINT_HEADER && change.fingerprint.name &&
            compare_in(&rebuilt->running, change.fingerprint.pair) != SAME)
            buffer_append(changes, &change, sizeof change);
    for (uint32_t i = 0; i < unit->variable_count; i++) {
        const char *name = unit->variables[i].name;
        if (rebuilt->variables[i].fate != FATE_RENEWED || unit->variables[i].flags & UNIT_LOCAL)
            continue;
        change.fingerprint = (struct fingerprint){.kind = FINGERPRINT_IMPORT, .name = name};
        change.fingerprint.pair.key = fingerprint_symbol_key(FINGERPRINT_IMPORT, name, strlen(name), 0);
        buffer_append(changes, &change, sizeof change);
    }
}

int object_to_old_header(const struct plan *plan, const struct rebuilt_object *rebuilt, const char *header,
                         const struct unit *left_behind) {
    return object_to(plan, rebuilt, "rebuild that file and give its object too",
                     "%s has changed, and %s would keep its old definitions", header, left_behind->source);
}

/* For the headers that only debug information names, as in IR; plan_headers.c has the others. Two headers may have one
 * name. If the object had this one before, the unit must have had the same contents. */
static bool has_old_header(const struct unit *unit, const struct fingerprint_set *set,
                           const struct shared_change *change) {
    const char *name = change->fingerprint.name;
    if (compare_in(set, change->fingerprint.pair) != DIFFERENT ||
        (lists_header(unit, name) && lists_header(unit_of(change->rebuilt), name)))
        return false;
    struct reader reader = fingerprints_of(unit);
    struct fingerprint old;
    for (const char *stored; fingerprint_read(&reader, &old, &stored);)
        if (old.pair.key == change->fingerprint.pair.key &&
            compare_in(&change->rebuilt->running, old.pair) != DIFFERENT)
            return true;
    return false;
}

static int check_other_unit(const struct plan *plan, const struct buffer *changes, const struct unit *unit,
                            bool is_given) {
    struct fingerprint_set set = {0};
    add_unit(&set, unit, true);
    int status = has_failed(&set) ? fail_out_of_memory() : 0;
    FOR_EACH (const struct shared_change, change, changes) {
        const struct fingerprint *changed = &change->fingerprint;
        if (!status && changed->kind == FINGERPRINT_HEADER && has_old_header(unit, &set, change))
            status = object_to_old_header(plan, change->rebuilt, changed->name, unit);
        else if (!status && changed->kind == FINGERPRINT_IMPORT && !is_given && compare_in(&set, changed->pair) == SAME)
            status =
                object_to(plan, change->rebuilt, "give that file's object too",
                          "the constant '%s' has changed, and %s would keep the old one", changed->name, unit->source);
    }
    fingerprint_set_free(&set);
    return status;
}

static int check_other_units(const struct plan *plan, const struct sources *sources) {
    struct buffer changes = {0};
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        list_shared_changes(rebuilt, &changes);
    int status = changes.failed ? fail_out_of_memory() : 0;
    FOR_EACH (const struct loaded_units, module, &sources->modules) {
        FOR_EACH (const struct loaded_unit, loaded_unit, &module->list) {
            if (status || !changes.size || loaded_unit->is_superseded)
                continue;
            const struct unit *given = source_given_for(sources, loaded_unit);
            status = check_other_unit(plan, &changes, given ? given : loaded_unit->unit, given);
        }
    }
    buffer_free(&changes);
    return status;
}

/* ---- All of them ---- */

static int check_variables(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    int status = 0;
    for (uint32_t i = 0; !status && i < unit_of(rebuilt)->variable_count; i++) {
        const struct unit_variable *old = rebuilt->variables[i].old;
        if (old && rebuilt->variables[i].fate == FATE_RENEWED)
            status = check_constant(plan, rebuilt, old);
        else if (old && may_be_renumbered(rebuilt, old->name))
            status = object_to_renumbering(plan, rebuilt, old->name);
    }
    return status;
}

int check_fingerprints(const struct plan *plan, const struct sources *sources) {
    int status = 0;
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects) {
        if (!status)
            status = check_types(plan, rebuilt);
        if (!status)
            status = check_variables(plan, rebuilt);
        if (!status && rebuilt->loaded_unit)
            status = check_vanished_lambdas(plan, rebuilt);
    }
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        if (!status)
            status = check_orders(plan, rebuilt);
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        if (!status)
            status = check_declarations(plan, rebuilt);
    if (!status)
        status = check_headers(plan, sources);
    return status ? status : check_other_units(plan, sources);
}
