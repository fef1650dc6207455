/*
 * Replaces and wraps methods, for thaw_replace() and control/. The pager writes the entry. This file adds the claims
 * between the modules, and keeps one invariant: while a method is replaced, no code that inlined it is in use.
 * Otherwise a replacement could silently do nothing.
 */
#include "loader/method/replace.h"

#include "base/error.h"
#include "loader/input/runtimes.h"
#include "loader/method/declare.h"
#include "loader/method/history.h"
#include "loader/module/catalog.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/space/space.h"
#include "loader/upcalls.h"

#include <stdlib.h>

enum { NAMES_IN_MESSAGE = 8 };

struct change {
    struct method_ref ref;
    struct history *history;
    void *with;
    struct method_ref version;       /* of `with`; its `method` is NULL unless that is a method's stub */
    struct thaw_module *with_module; /* NULL for native code */
    struct history *with_history;
    bool minds_inlining;
};

static struct history *history_at(struct piece *piece, uint32_t index) {
    return index < piece->catalog->method_count ? history_if_any(pager_method_in(piece->pager, index)) : NULL;
}

static int check_inliners(const struct method_ref *ref) {
    const struct catalog *catalog = ref->piece->catalog;
    const struct catalog_method *method = &catalog->methods[ref->index];
    if (is_offered_by_runtime(method->name))
        return fail(THAW_EFIXED,
                    "%s: '%s' is in a runtime from thaw_add_runtime(), so any load may have inlined it; mark it "
                    "THAW_REPLACEABLE there",
                    ref->piece->module->name, method->name);
    struct buffer names = {0};
    size_t count = 0;
    for (uint32_t i = 0; i < method->inliner_count; i++) {
        uint32_t inliner = catalog_inliner(catalog, method, i);
        const struct history *history = history_at(ref->piece, inliner);
        if ((!history || !history->replacement || history->is_wrapped) && count++ < NAMES_IN_MESSAGE)
            buffer_printf(&names, "%s'%s'", count > 1 ? ", " : "", catalog->methods[inliner].name);
    }
    if (count > NAMES_IN_MESSAGE)
        buffer_printf(&names, " and %zu more", count - NAMES_IN_MESSAGE);
    int status = names.failed ? fail_out_of_memory() : 0;
    if (!status && count)
        status = fail(THAW_EFIXED,
                      "%s: '%s' was inlined or folded into %s, which would keep the old code; replace %s first, or "
                      "mark '%s' THAW_REPLACEABLE",
                      ref->piece->module->name, method->name, (const char *)names.bytes, count > 1 ? "those" : "that",
                      method->name);
    buffer_free(&names);
    return status;
}

static const char *find_dependent(const struct method_ref *ref) {
    const struct catalog *catalog = ref->piece->catalog;
    for (uint32_t i = 0; i < catalog->method_count; i++) {
        for (uint32_t j = 0; j < catalog->methods[i].inliner_count; j++) {
            const struct history *history =
                catalog_inliner(catalog, &catalog->methods[i], j) == ref->index ? history_at(ref->piece, i) : NULL;
            if (history && history->replacement)
                return catalog->methods[i].name;
        }
    }
    return "";
}

static bool leads_to(struct method *version, const void *method) {
    for (const struct history *next; (next = history_if_any(version)) && next->replacement;) {
        if (next->replacement == method)
            return true;
        version = pager_method_of(next->replacement);
    }
    return false;
}

/* Fills in the change, but for its histories. Changes nothing, so a refusal leaves no trace. */
static int check(void *method, void *with, struct change *out) {
    static const struct history untouched;
    const struct method_ref *ref = &out->ref;
    int status = require_method("thaw_replace", method, &out->ref);
    if (status)
        return status;
    const char *module = ref->piece->module->name;
    if (!ref->method)
        return fail(THAW_EFIXED, "%s: '%s' is called directly, because it is pinned (%s); replace its callers", module,
                    method_name(ref), pin_reason_text(ref->piece->catalog->methods[ref->index].pin));
    const struct history *history = history_if_any(ref->method) ? history_if_any(ref->method) : &untouched;
    /* Replacing a method with itself or its `previous` function reverts it. A declared method is the exception: its
     * `previous` function may have been given other code since. */
    out->with = with == method || (with == history->own_copy && !is_declared(ref)) ? NULL : with;
    /* Each search by address takes the pager's lock, and so two system calls. */
    if (out->with)
        find_method(with, &out->version);
    const struct piece *piece = out->version.piece;
    out->with_module = piece ? piece->module : NULL;
    if (!piece && out->version.method)
        return fail(THAW_EINVAL, "thaw_replace: the module of the replacement has been unloaded");
    if (piece && leads_to(out->version.method, method))
        return fail(THAW_EINVAL, "%s: '%s' would be replaced with itself, in a circle; revert the other method first",
                    module, method_name(ref));
    if (history->is_sealed)
        return fail(THAW_EFIXED, "%s: '%s' is sealed, so its callers may bypass its entry; do not seal it", module,
                    method_name(ref));
    if (!out->with && history->dependents)
        return fail(THAW_EFIXED, "%s: '%s' holds an inlined copy of '%s', which is replaced; revert that first", module,
                    method_name(ref), find_dependent(ref));
    return out->with && out->minds_inlining && !history->is_dependent ? check_inliners(ref) : 0;
}

/* Allocates the histories of a change that has passed check(). */
static int prepare(struct change *change) {
    if (!(change->history = history_of(&change->ref)) ||
        (change->version.method && !(change->with_history = history_of(&change->version))))
        return fail_out_of_memory();
    /* The JIT can undo its own inlining. Inlining by the AOT compiler is final, so check() refuses that. */
    upcalls.prepare_method(change->ref.address, NEEDS_CALLS);
    return 0;
}

static void count_dependent(const struct method_ref *ref, int step) {
    const struct catalog *catalog = ref->piece->catalog;
    const struct catalog_method *method = &catalog->methods[ref->index];
    for (uint32_t i = 0; i < method->inliner_count; i++)
        history_at(ref->piece, catalog_inliner(catalog, method, i))->dependents += (uint32_t)step;
}

/* Updates the history after the entry has changed, and drops the claims on the old version. */
static void record(const struct change *change) {
    struct history *history = change->history;
    if (history->holds)
        hold_version(&change->ref, history->replacement, false);
    bool is_dependent = change->with && (change->minds_inlining || history->is_dependent);
    if (is_dependent != history->is_dependent)
        count_dependent(&change->ref, is_dependent ? 1 : -1);
    history->is_dependent = is_dependent;
    struct paging old = paging_of(history->replacement);
    history->past.page_ins += old.page_ins - history->before.page_ins;
    history->past.evictions += old.evictions - history->before.evictions;
    history->before = paging_of(change->with);
    module_stop_using(change->ref.piece->module, history->version_module);
    history->version_module = change->with_module;
    history->replacement = change->with;
    history->replacements += change->with != NULL;
    history->is_wrapped &= change->with != NULL;
    if (change->with_history)
        change->with_history->replaces = change->ref.address;
}

static int apply(const struct change *change) {
    struct thaw_module *module = change->ref.piece->module;
    bool is_held = change->history->holds;
    int status = module_use(module, change->with_module);
    if (status)
        return status;
    if (!(status = is_held ? hold_version(&change->ref, change->with, true) : 0)) {
        if (!(status = pager_status(pager_redirect(change->ref.method, change->with), module->name))) {
            record(change);
            return 0;
        }
        if (is_held)
            hold_version(&change->ref, change->with, false);
    }
    module_stop_using(module, change->with_module);
    return status;
}

/* Applies the change, and gives the wrapper the version that it displaces. The wrapper's module gets a permanent edge
 * to that version's module. */
static int wrap(const struct change *change, void **previous) {
    struct history *history = change->history;
    struct thaw_module *module = change->ref.piece->module;
    bool wraps_own_code = !history->replacement;
    int status = 0;
    if (wraps_own_code && !history->own_copy &&
        !(status = upcalls.prepare_method(change->ref.address, NEEDS_CODE | NEEDS_ONE_BODY)))
        status = declare_previous(&change->ref, &history->own_copy);
    struct thaw_module *wrapper = change->with_module ? change->with_module : module;
    struct thaw_module *wrapped = wraps_own_code ? module : history->version_module;
    if (status || (status = module_use(wrapper, wrapped)))
        return status;
    /* The wrapper keeps a way into the code that it wraps, which may be a patch's. */
    const struct piece *piece = wraps_own_code ? change->ref.piece : piece_at(history->replacement);
    if (piece && piece->extras)
        piece->extras->must_stay = true;
    void *untouched = *previous;
    /* Release: a thread that reaches the wrapper through the entry finds this. */
    __atomic_store_n(previous, wraps_own_code ? history->own_copy : history->replacement, __ATOMIC_RELEASE);
    if ((status = apply(change))) {
        *previous = untouched;
        module_stop_using(wrapper, wrapped);
    } else if (wraps_own_code && change->with) {
        history->is_wrapped = true;
    }
    return status;
}

static int replace(void *method, void *with, void **previous, bool minds_inlining) {
    int status = register_linked_owner(method);
    if (status || (status = register_linked_owner(with)))
        return status;
    struct change change = {.minds_inlining = minds_inlining};
    loader_lock();
    if (!(status = check(method, with, &change)) && !(status = prepare(&change)))
        status = previous ? wrap(&change, previous) : apply(&change);
    loader_unlock();
    return status;
}

int thaw_replace(void *method, void *with, void **previous) {
    return replace(method, with, previous, true);
}

int replace_method(void *method, void *with, void **previous) {
    return replace(method, with, previous, false);
}

/* All the changes are checked first, so only the pager's lack of memory can fail after the first entry has changed. */
int replace_all(struct replacement *replacements, size_t count) {
    struct change *changes = calloc(count + 1, sizeof *changes);
    int status = changes ? 0 : fail_out_of_memory();
    size_t done = 0;
    loader_lock();
    for (size_t i = 0; !status && i < count; i++)
        status = check(replacements[i].method, replacements[i].with, &changes[i]);
    for (size_t i = 0; !status && i < count; i++)
        status = prepare(&changes[i]);
    while (!status && done < count) {
        void *displaced = changes[done].history->replacement;
        /* The caller may put it back at any later time, so its module is claimed for good. */
        if (!(status = module_use(changes[done].ref.piece->module, changes[done].history->version_module)) &&
            !(status = apply(&changes[done])))
            replacements[done++].with = displaced;
    }
    while (status && done--) {
        struct change undo = {0};
        if (!check(replacements[done].method, replacements[done].with, &undo) && !prepare(&undo))
            apply(&undo);
        replacements[done].with = changes[done].with;
    }
    loader_unlock();
    free(changes);
    return status;
}
