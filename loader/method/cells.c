#include "loader/method/cells.h"

#include "base/error.h"
#include "base/hash_table.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/space/space.h"

#include <stdlib.h>

struct cell {
    struct address_link key;
    struct thaw_module *owner; /* NULL in the host's memory */
    struct thaw_module *target;
    LIST_ENTRY(cell) in_piece; /* among the cells of the owner's piece */
};

static struct hash_table cells = {.hash = hash_address_link};

static struct cell *add_cell(void **address) {
    struct piece *piece = piece_at(address);
    struct cell *cell = calloc(1, sizeof *cell);
    if (!cell)
        return NULL;
    cell->key.address = address;
    if (piece && piece->extras) {
        cell->owner = piece->module;
        LIST_INSERT_HEAD(&piece->extras->cells, cell, in_piece);
    }
    hash_table_add(&cells, &cell->key.link);
    return cell;
}

static void remove_cell(struct cell *cell) {
    if (cell->target)
        pager_link_cell(cell->key.address, NULL);
    if (cell->owner)
        LIST_REMOVE(cell, in_piece);
    hash_table_remove(&cells, &cell->key.link);
    free(cell);
}

void cells_unlink_all(struct piece *piece) {
    for (struct cell *cell = piece->extras ? LIST_FIRST(&piece->extras->cells) : NULL, *next; cell; cell = next) {
        next = LIST_NEXT(cell, in_piece);
        remove_cell(cell);
    }
}

/* A pinned method has no entry to follow, and needs none. */
static int point(struct cell *cell, const struct method_ref *ref) {
    if (ref->method)
        return pager_status(pager_link_cell(cell->key.address, ref->method), ref->piece->module->name);
    pager_link_cell(cell->key.address, NULL);
    __atomic_store_n((void **)cell->key.address, ref->address, __ATOMIC_RELEASE);
    return 0;
}

static int link_cell(void **address, const struct method_ref *ref) {
    struct cell *cell = hash_table_find_address(&cells, address);
    if (!cell && !(cell = add_cell(address)))
        return fail_out_of_memory();
    struct thaw_module *target = ref->piece->module;
    int status = module_use(cell->owner, target);
    if (!status) {
        status = point(cell, ref);
        module_stop_using(cell->owner, status ? target : cell->target);
    }
    if (!status)
        cell->target = target;
    else if (!cell->target)
        remove_cell(cell);
    return status;
}

static void unlink_cell(void **address, void *value) {
    struct cell *cell = hash_table_find_address(&cells, address);
    if (cell) {
        module_stop_using(cell->owner, cell->target);
        remove_cell(cell);
    }
    __atomic_store_n(address, value, __ATOMIC_RELEASE);
}

int thaw_link(void **cell, void *method) {
    if (!cell || (uintptr_t)cell % sizeof *cell)
        return fail(THAW_EINVAL, "thaw_link: the cell must be a pointer aligned to 8 bytes");
    int status = register_linked_owner(method);
    if (status)
        return status;
    struct method_ref ref;
    loader_lock();
    /* Until `freed` has run, a VM cannot know that the cell's memory is about to go. */
    bool is_dying = range_owner((uintptr_t)cell) && !piece_at(cell);
    if (!is_dying && find_method(method, &ref))
        status = link_cell(cell, &ref);
    else if (!is_dying && pager_method_of(method))
        status = fail(THAW_EINVAL, "thaw_link: the method's module has been unloaded");
    else
        unlink_cell(cell, method);
    loader_unlock();
    return status;
}
