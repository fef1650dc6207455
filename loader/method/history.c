#include "loader/method/history.h"

#include "base/error.h"
#include "loader/method/declare.h"
#include "loader/module/catalog.h"
#include "loader/space/space.h"

#include <stdlib.h>

struct history *history_if_any(const struct method *method) {
    return method_info_of(method).tag;
}

struct history *history_of(const struct method_ref *ref) {
    struct history *history = history_if_any(ref->method);
    if (!history && (history = calloc(1, sizeof *history))) {
        *history = (struct history){.next = ref->piece->histories, .index = ref->index};
        ref->piece->histories = history;
        pager_tag_method(ref->method, history);
    }
    return history;
}

bool current_version(const struct method_ref *ref, struct method_ref *out) {
    *out = *ref;
    for (const struct history *history; (history = history_if_any(out->method)) && history->replacement;)
        if (!find_method(history->replacement, out))
            return false;
    return true;
}

static void add_own_paging(struct paging *total, const struct method *method) {
    struct method_info info = method_info_of(method);
    total->page_ins += info.page_ins;
    total->evictions += info.evictions;
}

struct paging paging_of(const void *stub) {
    struct paging total = {0};
    for (const struct method *method; stub && (method = pager_method_of(stub));) {
        const struct history *history = history_if_any(method);
        add_own_paging(&total, method);
        if (!history)
            break;
        add_own_paging(&total, history->own_copy ? pager_method_of(history->own_copy) : NULL);
        total.page_ins += history->past.page_ins - history->before.page_ins;
        total.evictions += history->past.evictions - history->before.evictions;
        stub = history->replacement;
    }
    return total;
}

int hold_version(const struct method_ref *ref, void *with, bool hold) {
    if (!with)
        return is_declared(ref) ? 0 : pager_status(pager_hold(ref->method, hold), ref->piece->module->name);
    struct method_ref version;
    return find_method(with, &version) && version.method ? hold_method(&version, hold) : 0;
}

int hold_method(const struct method_ref *ref, bool hold) {
    struct history *history = history_of(ref);
    if (!history)
        return fail_out_of_memory();
    bool changes = hold ? !history->holds++ : !--history->holds;
    int status = changes ? hold_version(ref, history->replacement, hold) : 0;
    if (status)
        history->holds = 0;
    return status;
}

uintptr_t sealed_code(struct method *method, const struct space *space) {
    const struct history *history = history_if_any(method);
    if (!history || !history->is_sealed)
        return 0;
    while (history && history->replacement)
        history = history_if_any(method = pager_method_of(history->replacement));
    if (!method)
        return 0;
    struct method_info info = method_info_of(method);
    return table_info_of(info.table).space == space ? info.code : 0;
}

void history_end_versions(struct piece *piece) {
    for (const struct history *history = piece->histories; history; history = history->next) {
        struct method_ref ref;
        if (!history->replacement || method_in_piece(piece, history->index, &ref))
            continue;
        if (history->holds)
            hold_version(&ref, history->replacement, false);
        pager_redirect(ref.method, NULL);
    }
}

void history_free_all(struct piece *piece) {
    for (struct history *history; (history = piece->histories);) {
        piece->histories = history->next;
        pager_tag_method(pager_method_in(piece->pager, history->index), NULL);
        free(history);
    }
}
