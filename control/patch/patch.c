/*
 * Serves `thaw patch`, on the control server's thread, and keeps the stack of the patches in force. Every step that can
 * fail comes before the first method is switched: each module's code is linked, and the reply is written.
 *
 * The program may fork at any moment. So the stack, the entries and the modules' lists of units change together, under
 * changes_lock(), and a child finds each patch whole, or can take it back.
 */
#include "control/patch/patch.h"

#include "base/error.h"
#include "base/hash.h"
#include "control/patch/plan.h"
#include "control/patch/reverted.h"
#include "control/patch/transaction.h"
#include "control/requests.h"
#include "control/trace/trace.h"
#include "loader/module/lifetime.h"

#include <stdlib.h>

static struct patch *newest_patch;
/* Its code has joined the modules, and its constructors are running. */
static struct patch *unfinished_patch;

/* The change that a transaction may still undo. */
static struct provisional {
    struct patch *patch;   /* NULL for none. Unless it is the newest, it has been reverted, and holds its modules */
    struct buffer redoing; /* the steps that undo such a revert */
} provisional;

size_t patch_count(void) {
    size_t count = 0;
    for (const struct patch *patch = newest_patch; patch; patch = patch->older)
        count++;
    return count;
}

void patch_free(struct patch *patch) {
    if (!patch)
        return;
    FOR_EACH (struct patched_module, patched, &patch->modules)
        buffer_free(&patched->loaded_units);
    buffer_free(&patch->modules);
    buffer_free(&patch->steps);
    buffer_free(&patch->undoing);
    free(patch);
}

static void withdraw(struct patch *patch) {
    FOR_EACH (struct patched_module, patched, &patch->modules)
        if (patched->piece)
            join_withdraw(patched->piece, &patched->loaded_units);
}

static int restore(struct patch *patch) {
    int status = 0;
    FOR_EACH (struct patched_module, patched, &patch->modules)
        if (!status && patched->piece)
            status = join_restore(patched->piece, &patched->loaded_units);
    return status;
}

void patch_forget_unfinished(void) {
    if (!unfinished_patch)
        return;
    changes_lock();
    withdraw(unfinished_patch);
    unfinished_patch = NULL;
    changes_unlock();
}

/* Switches the methods, and makes `newest` the top of the stack of patches. Under changes_lock(). */
static int switch_to(struct buffer *steps, struct patch *newest) {
    int status = switching_apply(steps);
    if (!status)
        newest_patch = newest;
    return status;
}

/* Code that has been switched away from is needed only to switch back. */
static void evict_displaced(const struct buffer *steps) {
    FOR_EACH (const struct step, step, steps)
        if (step->replacement.with)
            thaw_advise(step->replacement.with, THAW_EVICT);
}

/* ---- Applying ---- */

static bool has_changed_source(const struct sources *sources, const struct loaded_units *loaded_units) {
    FOR_EACH (const struct source, source, &sources->list)
        if (source_has_changed(source) && source_loaded_unit(source, loaded_units))
            return true;
    return false;
}

static int check_sources(const struct sources *sources, struct buffer *reply) {
    bool knows_some = false;
    FOR_EACH (const struct source, source, &sources->list)
        knows_some |= source->running != NULL;
    FOR_EACH (const struct source, source, &sources->list) {
        if (!knows_some)
            return fail(CONTROL_OTHER_PROGRAM,
                        "%s: the process has no code from %s that Thaw compiled; give an object of this program",
                        source->given.name, source_unit(source)->source);
        if (!source->running && !source->is_used)
            control_write_line(reply, true,
                               "%s is left out: it is no part of the program, and the patch does not use it",
                               source->given.name);
    }
    return 0;
}

static uint64_t hash_plan(uint64_t hash, const struct plan *plan) {
    hash = hash_word(hash_word(hash, plan->join.loaded_units->module->serial), plan->is_forced);
    FOR_EACH (const struct rebuilt_object, rebuilt, &plan->objects)
        hash = hash_word(hash_word(hash, rebuilt->object_hash), rebuilt->part->superseded);
    return hash;
}

/* Each plan starts as a copy of `blank`. */
static int make_plans(struct sources *sources, const struct plan *blank, struct plan *plans, struct patch *patch) {
    patch->key = newest_patch ? newest_patch->key_for_next : 0;
    FOR_EACH (const struct source, source, &sources->list)
        patch->name += hash_bytes(0, source->given.bytes, source->given.size);
    FOR_EACH (struct loaded_units, loaded_units, &sources->modules) {
        if (!has_changed_source(sources, loaded_units))
            continue;
        struct patched_module *patched = BUFFER_PUSH(&patch->modules, struct patched_module);
        *plans = *blank;
        int status = patched ? plan_make(loaded_units, sources, plans) : fail_out_of_memory();
        if (status)
            return status;
        size_t before = BUFFER_COUNT(&patch->steps, struct step);
        patch->key = hash_plan(patch->key, plans);
        plan_list_steps(plans++, &patch->steps);
        patched->serial = loaded_units->module->serial;
        patched->step_count = BUFFER_COUNT(&patch->steps, struct step) - before;
    }
    return patch->steps.failed ? fail_out_of_memory() : check_sources(sources, blank->lines);
}

/* Switches to a patch whose code has already been added to its modules. Under changes_lock(). */
static int put_in_force(struct patch *patch) {
    patch->older = newest_patch;
    patch->is_shared = transaction_is_open();
    buffer_free(&patch->undoing);
    buffer_append(&patch->undoing, patch->steps.bytes, patch->steps.size);
    int status = patch->undoing.failed ? fail_out_of_memory() : switch_to(&patch->undoing, patch);
    if (!status && patch->is_shared)
        provisional.patch = patch;
    return status;
}

static int commit(struct plan *plans, struct patch *patch) {
    static uint64_t commit_count;
    int status = 0;
    bool adds_something = false;
    struct plan *plan = plans;
    FOR_EACH (struct patched_module, patched, &patch->modules) {
        changes_lock();
        unfinished_patch = patch;
        if (!(status = join_commit(&plan->join)))
            patched->piece = plan->join.piece;
        changes_unlock();
        if (status)
            break;
        join_initialise(&plan++->join);
        adds_something |= !join_is_discardable(patched->piece);
    }
    /* A later patch may link to what this one adds. A second copy of this patch would add it at other addresses, so the
     * later patch's key must tell the copies apart. */
    patch->key_for_next = adds_something ? hash_word(patch->key, ++commit_count) : patch->key;
    changes_lock();
    if (status || (status = put_in_force(patch)))
        withdraw(patch);
    unfinished_patch = NULL;
    changes_unlock();
    return status;
}

/* Puts a reverted patch back in force, if one has the key of `patch`; then `*status` tells how that went. Its modules
 * are still loaded, since the key covers their serial numbers. */
static bool revive(const struct patch *patch, int *status) {
    changes_lock();
    struct patch *reverted = reverted_take(patch->key);
    if (reverted) {
        reverted->name = patch->name;
        if ((*status = restore(reverted)) || (*status = put_in_force(reverted))) {
            withdraw(reverted);
            reverted_add(reverted);
        }
    }
    changes_unlock();
    return reverted;
}

static bool lists_a_change(const struct buffer *reply) {
    struct reader lines = reader_over(reply->bytes, reply->size);
    for (read_bytes(&lines, sizeof(struct control_header)); reader_left(&lines);)
        if (!control_read_line(&lines).is_warning)
            return true;
    return false;
}

static int apply(const struct control_request *request, struct buffer *reply) {
    static size_t spare_tls_used;
    size_t spare_tls_wanted = spare_tls_used;
    struct plan blank = {
        .lines = reply, .spare_tls_used = &spare_tls_wanted, .is_forced = request->kind == REQUEST_FORCED_PATCH};
    struct sources sources;
    int status = sources_find(request, &sources);
    struct plan *plans = calloc(BUFFER_COUNT(&sources.modules, struct loaded_units) + 1, sizeof *plans);
    struct patch *patch = calloc(1, sizeof *patch);
    if (!status)
        status = plans && patch ? make_plans(&sources, &blank, plans, patch) : fail_out_of_memory();
    if (!status)
        status = switching_check(&patch->steps, reply);
    if (!status && reply->failed)
        status = fail_out_of_memory();
    if (!status && !request->flag && lists_a_change(reply)) {
        if (!revive(patch, &status)) {
            spare_tls_used = spare_tls_wanted;
            status = commit(plans, patch);
        }
        if (!status)
            evict_displaced(&newest_patch->undoing);
    }
    for (size_t i = 0; patch && i < BUFFER_COUNT(&patch->modules, struct patched_module); i++)
        plan_free(&plans[i]);
    if (patch != newest_patch)
        patch_free(patch);
    free(plans);
    sources_free(&sources);
    return status;
}

/* ---- Reverting ---- */

static void hold_modules(struct patch *patch, bool hold) {
    loader_lock();
    FOR_EACH (struct patched_module, patched, &patch->modules) {
        struct thaw_module *module = hold ? newest_module() : patched->module;
        while (module && module->serial != patched->serial)
            module = module->older;
        if (module)
            (hold ? module_hold : module_release)(module);
        else
            patched->piece = NULL;
        patched->module = module;
    }
    loader_unlock();
}

/* Lists the steps whose modules are still loaded. The steps that undo a patch are in reverse order. */
static void list_steps_left(const struct patch *patch, struct buffer *steps) {
    size_t end = BUFFER_COUNT(&patch->undoing, struct step);
    const struct patched_module *modules = BUFFER_ITEMS(&patch->modules, struct patched_module);
    for (size_t i = BUFFER_COUNT(&patch->modules, struct patched_module), first = 0; i-- && first < end;) {
        if (modules[i].module)
            buffer_append(steps, BUFFER_ITEMS(&patch->undoing, struct step) + first,
                          modules[i].step_count * sizeof(struct step));
        first += modules[i].step_count;
    }
}

/* Frees the patch's code and data, unless the program may point to some of it. Returns whether it did. */
static bool discard_pieces(const struct patch *patch) {
    FOR_EACH (const struct patched_module, patched, &patch->modules)
        if (patched->piece && !join_is_discardable(patched->piece))
            return false;
    FOR_EACH (const struct patched_module, patched, &patch->modules)
        if (patched->piece)
            join_discard(patched->piece);
    return true;
}

static void conclude_revert(struct patch *patch, struct buffer *redoing) {
    evict_displaced(redoing);
    buffer_free(redoing);
    bool is_spent = discard_pieces(patch);
    hold_modules(patch, false);
    changes_lock();
    (is_spent ? patch_free : reverted_add)(patch);
    changes_unlock();
}

enum finality { DRY_RUN, PROVISIONAL, FINAL };

static int revert(enum finality finality, struct buffer *reply) {
    struct patch *patch = newest_patch;
    if (!patch)
        return fail(THAW_EINVAL, "it has no patch to revert");
    struct buffer steps = {0};
    hold_modules(patch, true);
    list_steps_left(patch, &steps);
    FOR_EACH (const struct step, step, &steps)
        control_write_line(reply, false, "%-8s '%s'", "restore", name_of_method(step->replacement.method));
    int status = steps.failed ? fail_out_of_memory() : switching_check(&steps, reply);
    if (!status && reply->failed)
        status = fail_out_of_memory();
    changes_lock();
    if (!status && finality != DRY_RUN && !(status = switch_to(&steps, patch->older))) {
        withdraw(patch);
        provisional = finality == PROVISIONAL ? (struct provisional){patch, steps} : (struct provisional){0};
    }
    changes_unlock();
    if (patch == newest_patch) {
        hold_modules(patch, false);
        buffer_free(&steps);
    } else if (finality == FINAL) {
        conclude_revert(patch, &steps);
    }
    return status;
}

static int undo_provisional_revert(struct buffer *lines) {
    struct patch *patch = provisional.patch;
    int status = switching_check(&provisional.redoing, lines);
    changes_lock();
    if (status || (status = restore(patch)) || (status = switch_to(&provisional.redoing, patch))) {
        withdraw(patch);
    } else {
        buffer_free(&provisional.redoing);
        provisional.patch = NULL;
        hold_modules(patch, false);
    }
    changes_unlock();
    return status;
}

/* ---- Both ---- */

static int suspend_probes(void) {
    changes_lock();
    int status = trace_suspend();
    changes_unlock();
    return status;
}

/* Passes `status` on. */
static int resume_probes(int status) {
    changes_lock();
    trace_resume();
    changes_unlock();
    return status;
}

int serve_patch(const struct control_request *request, struct buffer *reply) {
    int status = suspend_probes();
    return resume_probes(status ? status : apply(request, reply));
}

int serve_revert(const struct control_request *request, struct buffer *reply) {
    int status = suspend_probes();
    enum finality finality = request->flag ? DRY_RUN : transaction_is_open() ? PROVISIONAL : FINAL;
    return resume_probes(status ? status : revert(finality, reply));
}

int serve_latest_patch(const struct control_request *request, struct buffer *reply) {
    (void)request;
    buffer_append64(reply, newest_patch ? newest_patch->name : 0);
    buffer_append_varint(reply, newest_patch && newest_patch->is_shared);
    return 0;
}

bool provisional_exists(void) {
    return provisional.patch;
}

void provisional_commit(void) {
    changes_lock();
    struct provisional change = provisional;
    provisional = (struct provisional){0};
    changes_unlock();
    if (change.patch != newest_patch)
        conclude_revert(change.patch, &change.redoing);
}

int provisional_undo(void) {
    struct buffer unread = {0};
    int status = suspend_probes();
    if (!status)
        status = provisional.patch == newest_patch ? revert(FINAL, &unread) : undo_provisional_revert(&unread);
    buffer_free(&unread);
    return resume_probes(status);
}
