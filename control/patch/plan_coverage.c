/* Refuses a patch whose fingerprints, or those of the running code, are too few to show that it is safe. */
#include "control/patch/plan.h"

static bool has_changed(const struct rebuilt_object *rebuilt) {
    return !rebuilt->loaded_unit || rebuilt->loaded_unit->unit->id != unit_of(rebuilt)->id;
}

struct gap {
    const char *cause, *remedy;
};

static struct gap find_gap(const struct unit *unit) {
    if (unit->version == 1)
        return (struct gap){"was built by an older Thaw", "rebuild it"};
    if (!(unit->coverage & COVERS_CODE))
        return (struct gap){"was compiled without fingerprints", "compile it in a process that has THAW_CONTROL=1"};
    if (unit->coverage & COVERS_TYPES)
        return (struct gap){0};
    if (unit->coverage & COVERS_SOURCE)
        return (struct gap){"was built with pseudo-probes and no line tables", "build it with -gline-tables-only"};
    return (struct gap){"was built from IR that does not describe all its types", "make the IR with -g"};
}

static int check_described(const struct plan *plan, const struct rebuilt_object *rebuilt) {
    const struct unit *old = rebuilt->loaded_unit ? rebuilt->loaded_unit->unit : NULL;
    /* Version 1 had no fingerprints, and its manual lets such a process be patched. */
    if (old && old->version == 1) {
        control_write_line(plan->lines, true,
                           "%s: changes to types, lambdas and constant tables cannot be checked, because the running "
                           "code was built by an older Thaw",
                           file_of(rebuilt));
        return 0;
    }
    bool blames_old = old && find_gap(old).cause;
    struct gap gap = find_gap(blames_old ? old : unit_of(rebuilt));
    return gap.cause ? object_to(plan, rebuilt, gap.remedy, "changes to types cannot be checked, because %s %s",
                                 blames_old ? "the running code" : "this object", gap.cause)
                     : 0;
}

static bool may_hide_headers(const struct unit *unit) {
    return unit->version > 1 && !(unit->coverage & COVERS_SOURCE);
}

static bool may_have_headers(const struct unit *unit) {
    struct reader reader = fingerprints_of(unit);
    return may_hide_headers(unit) || included_file_read(&reader, &(struct included_file){0});
}

/* Where one of two files does not list its headers, only the other's object can show whether an edit reached both. */
static int check_left_out(const struct plan *plan, const struct sources *sources, const struct rebuilt_object *rebuilt,
                          bool (*may_share)(const struct unit *)) {
    FOR_EACH (const struct loaded_unit, other, &plan->join.loaded_units->list)
        if (!other->is_superseded && may_share(other->unit) && !source_given_for(sources, other))
            return object_to(plan, rebuilt, "give that file's object too",
                             "a header that %s shares with it may have changed, which IR and preprocessed source do "
                             "not show",
                             other->unit->source);
    return 0;
}

int check_coverage(const struct plan *plan, const struct sources *sources) {
    const struct rebuilt_object *hiding = NULL, *with_fresh_header = NULL;
    int status = 0;
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects) {
        if (status || !has_changed(rebuilt))
            continue;
        status = check_described(plan, rebuilt);
        if (may_hide_headers(unit_of(rebuilt)))
            hiding = rebuilt;
        else if (has_fresh_header(rebuilt))
            with_fresh_header = rebuilt;
    }
    if (!status && hiding)
        return check_left_out(plan, sources, hiding, may_have_headers);
    return status || !with_fresh_header ? status : check_left_out(plan, sources, with_fresh_header, may_hide_headers);
}
