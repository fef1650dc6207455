/*
 * What a patch does to one module: which methods it replaces, what it adds, and what it leaves as it is. Content hashes
 * say what has changed, and they cover inlined code, so callers that hold a copy of a changed function follow by
 * themselves. docs/reference/patches.md gives the rules.
 */
#ifndef THAW_CONTROL_PATCH_PLAN_H
#define THAW_CONTROL_PATCH_PLAN_H

#include "control/patch/sources.h"
#include "control/patch/switching.h"
#include "loader/join/join.h"

enum fate {
    FATE_KEPT,
    FATE_REPLACED, /* methods only */
    FATE_RENEWED,  /* new code gets another of the same name, and old code keeps the old one */
    FATE_ADDED,
};

struct method_verdict {
    enum fate fate;
    const struct unit_method *old; /* NULL if the module has no record of it */
    bool is_pointed_to, is_ordered;
};

struct variable_verdict {
    enum fate fate;
    const struct unit_variable *old;
    bool is_warned_of;
};

/* Borrows from the units that went into it. */
struct fingerprint_set {
    struct name_map keys, pairs;
};

/* One of the objects that the user gave, and what the patch does with each of its definitions. */
struct rebuilt_object {
    struct join_part *part;
    const struct loaded_unit *loaded_unit; /* NULL for a new source file */
    uint64_t object_hash;
    struct method_verdict *methods;
    struct variable_verdict *variables;
    struct fingerprint_set own, running,
        earlier;                    /* of the object, its loaded unit, and that with its earlier versions */
    struct name_map changed_levels; /* keys of FINGERPRINT_NESTING */
};

struct plan {
    struct join join;
    struct buffer objects;  /* of struct rebuilt_object */
    struct buffer *lines;   /* for the user */
    size_t *spare_tls_used; /* see loaded_units_spare_tls() */
    bool is_forced;
    struct fingerprint_set in_module, elsewhere; /* those that are not local, of this module and of the others */
};

/* Decides each definition's fate, links the new code, and adds to `lines` what would change. The caller sets `lines`,
 * `spare_tls_used` and `is_forced`, and frees the plan also after a failure. */
int plan_make(struct loaded_units *loaded_units, struct sources *sources, struct plan *plan);
void plan_free(struct plan *plan);

/* Appends to `steps`, callees before callers. */
void plan_list_steps(struct plan *plan, struct buffer *steps);

/* plan_methods.c and plan_variables.c: these compare an object with its loaded unit. */
int judge_methods(struct plan *plan, struct rebuilt_object *rebuilt);
int judge_variables(struct plan *plan, struct rebuilt_object *rebuilt);
/* These change the fate of a kept method or variable that refers to a renewed definition. */
int replace_kept_method(struct rebuilt_object *rebuilt, uint32_t index);
void renew_variable(struct rebuilt_object *rebuilt, uint32_t index);
/* Call this once every fate is known. If the optimiser stored a static variable in a form that the unit cannot
 * describe, changed code might misread it, and the patch is refused. */
int check_rewritten_statics(const struct plan *plan);

/* plan_fingerprints.c. The first is for the plan, and the next two for each object before it is judged. */
int gather_shared_fingerprints(struct plan *plan, const struct sources *sources);
int gather_fingerprints(const struct plan *plan, struct rebuilt_object *rebuilt);
int list_changed_levels(const struct plan *plan, struct rebuilt_object *rebuilt);
bool fingerprint_set_has(const struct fingerprint_set *set, struct fingerprint_pair pair);
void fingerprint_set_free(struct fingerprint_set *set);
/* Refuses if the method's name may have passed to another lambda, unless new code can simply get another method. */
int check_method_identity(const struct plan *plan, const struct rebuilt_object *rebuilt, const struct unit_method *old,
                          bool *is_another);
/* Call this once every fate is known. */
int check_fingerprints(const struct plan *plan, const struct sources *sources);
/* These refuse the patch, or only warn if the user insists. */
int object_to(const struct plan *plan, const struct rebuilt_object *rebuilt, const char *remedy, const char *format,
              ...) __attribute__((format(printf, 4, 5)));
int object_to_old_header(const struct plan *plan, const struct rebuilt_object *rebuilt, const char *header,
                         const struct unit *left_behind);

/* plan_coverage.c */
int check_coverage(const struct plan *plan, const struct sources *sources);

/* plan_headers.c */
int check_headers(const struct plan *plan, const struct sources *sources);
/* Whether the object includes a header, or a version of one, that its running code does not. */
bool has_fresh_header(const struct rebuilt_object *rebuilt);
/* Whether check_headers() knows of a header with this name in the unit. */
bool lists_header(const struct unit *unit, const char *name);

static inline struct reader fingerprints_of(const struct unit *unit) {
    return reader_over(unit->fingerprints, unit->fingerprints_size);
}

static inline struct rebuilt_object *rebuilt_of(const struct plan *plan, const struct join_node *node) {
    return &BUFFER_ITEMS(&plan->objects, struct rebuilt_object)[node->part->number];
}

static inline const struct unit *unit_of(const struct rebuilt_object *rebuilt) {
    return rebuilt->part->object_index.unit;
}

static inline const char *file_of(const struct rebuilt_object *rebuilt) {
    return rebuilt->part->input->object.file;
}

#endif
