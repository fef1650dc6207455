/* Creates, lists and frees modules and pieces, and finds the method or piece at an address. Owns the loader's lock. */
#include "loader/module/module.h"

#include "base/error.h"
#include "loader/module/catalog.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/module/names.h"
#include "loader/module/profiling.h"
#include "loader/runtime/tls.h"
#include "loader/space/space.h"
#include "loader/upcalls.h"

#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct thaw_module *oldest, *newest;
static uint64_t created_count;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

/* A fork child must find the modules consistent and the lock free. The lock is held around malloc(), so it must be
 * taken first. Prepare handlers run newest first, so these are registered late, after the allocator's. */
static void guard_forks(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

void loader_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    take_lock();
}

void loader_unlock(void) {
    retire_unreachable();
    drop_lock();
}

struct thaw_module *module_create(const char *name) {
    size_t size = strlen(name) + 1;
    struct thaw_module *module = calloc(1, sizeof *module + size);
    if (!module)
        return NULL;
    memcpy(module->name, name, size);
    module->serial = created_count++;
    module->rank = (int64_t)module->serial;
    module->is_open = true;
    module->holds = 1;
    module->older = newest;
    *(newest ? &newest->newer : &oldest) = module;
    newest = module;
    return module;
}

struct thaw_module *oldest_module(void) {
    return oldest;
}

struct thaw_module *newest_module(void) {
    return newest;
}

void module_unlist(struct thaw_module *module) {
    *(module->older ? &module->older->newer : &oldest) = module->newer;
    *(module->newer ? &module->newer->older : &newest) = module->older;
}

int module_space(const struct thaw_module *module, struct space **out) {
    if (!module->linked)
        return shared_space(out);
    *out = module->linked->space;
    return 0;
}

struct piece *piece_create(struct thaw_module *module) {
    struct piece *piece = calloc(1, sizeof *piece);
    if (piece)
        piece->module = module;
    return piece;
}

struct piece_extras *piece_extras(struct piece *piece) {
    if (!piece->extras)
        piece->extras = calloc(1, sizeof *piece->extras);
    return piece->extras;
}

static void remove_ranges(struct piece *piece) {
    for (size_t i = 0; piece->extras && i < RANGE_COUNT; i++)
        range_remove(&piece->extras->ranges[i]);
}

static int add_ranges(struct piece *piece) {
    for (size_t i = 0; piece->extras && i < RANGE_COUNT; i++)
        if (!range_add(&piece->extras->ranges[i], piece))
            return fail_out_of_memory();
    return 0;
}

int piece_attach(struct piece *piece) {
    int status = add_ranges(piece);
    if (!status)
        status = names_publish(piece);
    if (status) {
        remove_ranges(piece);
        return status;
    }
    piece->older = piece->module->pieces;
    piece->module->pieces = piece;
    /* If the module is retired, the idleness proof under way does not cover this piece. A brief hold cancels it. */
    module_hold(piece->module);
    module_release(piece->module);
    profile_piece(piece);
    return 0;
}

void piece_refuse(struct piece *piece) {
    names_withdraw(piece);
    piece->is_unlisted = true;
}

/* Runs under the lock, so that a method which another thread found by address stays valid until it unlocks. */
void piece_destroy_table(struct piece *piece) {
    remove_ranges(piece);
    if (piece->pager) {
        stop_profiling_piece(piece);
        pager_destroy_table(piece->pager);
    }
    piece->pager = NULL;
}

void piece_free(struct piece *piece) {
    if (!piece)
        return;
    if (piece->has_tiers)
        upcalls.withdraw(piece->pager);
    if (piece->pager) {
        loader_lock();
        piece_destroy_table(piece);
        loader_unlock();
    }
    if (piece->extras) {
        tls_destroy(piece->extras->tls);
        buffer_free(&piece->extras->loaded_units);
        buffer_free(&piece->extras->literals);
        free(piece->extras->dwarf);
    }
    catalog_free(piece->catalog);
    free(piece->exports);
    free(piece->extras);
    free(piece);
}

static bool is_ours_or_none(pthread_t thread) {
    return !thread || pthread_equal(thread, pthread_self());
}

void piece_disclose(const struct piece *piece) {
    if (piece && piece->extras && !is_ours_or_none(piece->extras->joining_thread))
        piece->extras->must_stay = true;
}

bool piece_is_visible(const struct piece *piece) {
    return is_ours_or_none(piece->loading_thread) && is_ours_or_none(piece->module->loading_thread);
}

/* Finds the piece and method at `address`. Leaves the index of a pinned method unset. */
static struct method_ref locate(const void *address) {
    struct method_ref ref = {.address = (void *)address, .method = pager_method_of(address)};
    struct method_info info = method_info_of(ref.method);
    struct piece *piece = ref.method ? piece_of(&info) : range_owner((uintptr_t)address);
    ref.piece = piece && piece->module->state != MODULE_DEAD ? piece : NULL;
    ref.index = info.index;
    return ref;
}

struct piece *piece_at(const void *address) {
    return locate(address).piece;
}

bool find_method(void *address, struct method_ref *out) {
    *out = locate(address);
    if (!out->piece || out->method)
        return out->piece;
    const struct catalog *catalog = out->piece->catalog;
    out->index = catalog_pinned_at(catalog, (uintptr_t)address);
    return out->index != UINT32_MAX && catalog_pinned_span(catalog, out->index).address == (uintptr_t)address;
}

int require_method(const char *function, void *address, struct method_ref *out) {
    if (find_method(address, out))
        return 0;
    return fail(THAW_EINVAL, "%s: %p is not a method; pass the address of a function that Thaw compiled", function,
                address);
}

int method_in_piece(struct piece *piece, uint32_t index, struct method_ref *out) {
    *out = (struct method_ref){.piece = piece, .index = index};
    if (index >= piece->catalog->method_count) {
        out->address = (void *)catalog_pinned_span(piece->catalog, index).address;
        return 0;
    }
    if (!(out->method = pager_method_in(piece->pager, index)))
        return fail_out_of_memory();
    out->address = method_info_of(out->method).stub;
    return 0;
}

const char *method_name(const struct method_ref *ref) {
    return ref->piece->catalog->methods[ref->index].name;
}
