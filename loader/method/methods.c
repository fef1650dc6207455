/* The API that looks at methods, and that advises the pager about them. */
#include "base/error.h"
#include "loader/api/sized.h"
#include "loader/method/declare.h"
#include "loader/method/history.h"
#include "loader/module/catalog.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/module/linked_names.h"
#include "loader/space/space.h"
#include "loader/upcalls.h"

/* ---- Advice ---- */

static int seal(const struct method_ref *ref, const struct method_ref *version) {
    if (version && is_declared(version))
        return fail(THAW_EINVAL, "%s: '%s' has no code yet; replace it before you seal it", ref->piece->module->name,
                    method_name(ref));
    /* A direct call skips every entry in the chain of replacements, so all of them are sealed. Each needs its own hold,
     * since its direct callers may outlive the method that it replaces. */
    for (struct method_ref next = *ref; next.method;) {
        struct history *history = history_of(&next);
        int status = !history ? fail_out_of_memory() : history->is_sealed ? 0 : hold_method(&next, true);
        if (status)
            return status;
        history->is_sealed = true;
        if (!history->replacement || !find_method(history->replacement, &next))
            break;
    }
    return 0;
}

static int pin(const struct method_ref *ref, bool hold) {
    const struct history *history = history_if_any(ref->method);
    if (!hold && (!history || !history->pins))
        return fail(THAW_EINVAL, "%s: '%s' is not pinned by THAW_PIN", ref->piece->module->name, method_name(ref));
    int status = hold_method(ref, hold);
    if (!status)
        history_if_any(ref->method)->pins += hold ? 1 : (uint32_t)-1;
    return status;
}

static int advise(const struct method_ref *ref, int advice) {
    struct method_ref version;
    bool is_managed = current_version(ref, &version);
    if (is_managed && advice != THAW_EVICT && advice != THAW_UNPIN) {
        int status = upcalls.prepare_method(version.address, NEEDS_CODE | (advice == THAW_SEAL ? NEEDS_ONE_BODY : 0));
        if (status)
            return status;
    }
    if (advice == THAW_SEAL)
        return seal(ref, is_managed ? &version : NULL);
    if (advice == THAW_PIN || advice == THAW_UNPIN)
        return pin(ref, advice == THAW_PIN);
    if (!is_managed || !version.method || is_declared(&version))
        return 0;
    const struct history *history = history_if_any(version.method);
    if (advice == THAW_EVICT && history && history->holds)
        return 0;
    return pager_status((advice == THAW_EVICT ? pager_evict : pager_prefetch)(version.method),
                        version.piece->module->name);
}

int thaw_advise(void *method, int advice) {
    if (advice < THAW_EVICT || advice > THAW_SEAL)
        return fail(THAW_EINVAL, "thaw_advise: %d is no advice that this libthaw knows", advice);
    int status = register_linked_owner(method);
    if (status)
        return status;
    struct method_ref ref;
    loader_lock();
    if (!(status = require_method("thaw_advise", method, &ref)) && ref.method)
        status = advise(&ref, advice);
    loader_unlock();
    return status;
}

/* ---- Records ---- */

static void describe_version(const struct method_ref *version, thaw_method_info *out) {
    const struct catalog *catalog = version->piece->catalog;
    out->opt_level = catalog->methods[version->index].opt_level;
    if (!version->method) {
        out->state = THAW_PINNED;
        out->code_size = catalog_pinned_span(catalog, version->index).size;
        return;
    }
    upcalls.describe_method(version->address, out);
    struct method_info info = method_info_of(version->method);
    out->code_size = info.size;
    if (info.state == METHOD_DECLARED)
        out->state = THAW_DECLARED;
    else
        out->state = info.held ? THAW_PINNED : info.state == METHOD_EVICTED ? THAW_EVICTED : THAW_RESIDENT;
}

static thaw_method_info describe(const struct method_ref *ref) {
    const struct history *history = history_if_any(ref->method);
    struct paging paging = paging_of(ref->address);
    thaw_method_info info = {
        .size = sizeof info,
        .method = ref->address,
        .name = method_name(ref),
        .module = ref->piece->module,
        .module_name = ref->piece->module->name,
        .state = THAW_NATIVE,
        .evictions = paging.evictions,
        .page_ins = paging.page_ins,
    };
    struct method_ref version;
    if (current_version(ref, &version))
        describe_version(&version, &info);
    piece_disclose(ref->piece);
    if (history) {
        piece_disclose(history->replacement ? piece_at(history->replacement) : NULL);
        info.replacement = history->replacement;
        info.replaces = history->replaces;
        info.replacements = history->replacements;
        info.state = history->is_sealed ? THAW_SEALED : info.state;
    }
    return info;
}

int thaw_describe(void *method, thaw_method_info *out) {
    if (!has_size(out))
        return fail(THAW_EINVAL, "thaw_describe: the record's size is not set; set it to sizeof(thaw_method_info)");
    int status = register_linked_owner(method);
    if (status)
        return status;
    struct method_ref ref;
    loader_lock();
    if (!(status = require_method("thaw_describe", method, &ref))) {
        thaw_method_info info = describe(&ref);
        write_sized(out, &info, sizeof info);
    }
    loader_unlock();
    return status;
}

typedef int visitor(void *user, const thaw_method_info *info);

/* Called under the lock, and unlocks for each visit. Pieces that are added meanwhile are not visited. */
static int visit_module(struct thaw_module *module, visitor *visit, void *user) {
    int status = 0;
    module_hold(module);
    for (struct piece *piece = module->pieces; piece; piece = piece->older) {
        uint32_t count = piece->catalog->method_count + piece->catalog->pinned_count;
        for (uint32_t i = 0; !status && i < count && !piece->is_unlisted && piece_is_visible(piece); i++) {
            struct method_ref ref;
            if ((status = method_in_piece(piece, i, &ref)) || !ref.address)
                continue;
            thaw_method_info info = describe(&ref);
            loader_unlock();
            status = visit(user, &info);
            loader_lock();
        }
    }
    module_release(module);
    return status;
}

int thaw_each_method(thaw_module *module, visitor *visit, void *user) {
    int status = !visit   ? fail(THAW_EINVAL, "thaw_each_method: it needs a function to call")
                 : module ? 0
                          : register_all_linked();
    if (status)
        return status;
    loader_lock();
    if (module) {
        status = visit_module(module, visit, user);
    } else {
        /* Skip the modules that the visitor loads, or a tool that wraps each method would never finish. */
        uint64_t last = newest_module() ? newest_module()->serial : 0;
        for (module = oldest_module(); !status && module && module->serial <= last; module = module->newer)
            if (module->state == MODULE_LIVE)
                status = visit_module(module, visit, user);
    }
    loader_unlock();
    return status;
}

/* ---- From a PC, in signal context: no lock, and only what never changes after a load ---- */

int thaw_find_pc(const void *pc, thaw_location *out) {
    uintptr_t start;
    struct method *method = pager_method_at((uintptr_t)pc, &start);
    if (!has_size(out) || (!method && !(method = mapped_method_at((uintptr_t)pc, &start))))
        return THAW_EINVAL;
    struct method_info info = method_info_of(method);
    const struct piece *piece = piece_of(&info);
    if (piece && piece->extras && piece->extras->original) {
        info = method_info_of(piece->extras->original);
        piece = piece_of(&info);
    }
    piece_disclose(piece);
    thaw_location found = {.method = info.stub};
    if (!info.stub) {
        if (!piece || (info.index = catalog_pinned_at(piece->catalog, (uintptr_t)pc)) == UINT32_MAX)
            return THAW_EINVAL;
        start = catalog_pinned_span(piece->catalog, info.index).address;
        found.method = (void *)start;
    }
    found.offset = (uintptr_t)pc - start;
    found.name = piece ? piece->catalog->methods[info.index].name : linked_method_name(&info);
    const struct stack_map *map =
        piece ? catalog_stack_map(piece->catalog, (uintptr_t)found.method, found.offset) : NULL;
    if (piece)
        found.user = piece->module->user;
    if (map) {
        found.stack_map = map->record;
        found.frame_size = map->frame_size;
    }
    write_sized(out, &found, sizeof found);
    return 0;
}
