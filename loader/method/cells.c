#include "loader/method/cells.h"

#include "base/error.h"
#include "base/hash_table.h"
#include "loader/module/lifetime.h"
#include "loader/module/linked_module.h"
#include "loader/space/space.h"

#include <stdlib.h>

struct cell {
    struct hash_link link;
    void **address;
    struct thaw_module *owner; /* NULL in the host's memory */
    struct thaw_module *target;
    struct cell *next, **to_this; /* among the cells of the owner's piece */
};

static uint64_t hash_cell(struct hash_link *link) {
    return hash_word(0, (uintptr_t)CONTAINER_OF(link, struct cell, link)->address);
}

static struct hash_table cells = {.hash = hash_cell};

static struct cell *find_cell(void **address) {
    struct hash_link *link = hash_table_chain(&cells, hash_word(0, (uintptr_t)address));
    while (link && CONTAINER_OF(link, struct cell, link)->address != address)
        link = link->next;
    return link ? CONTAINER_OF(link, struct cell, link) : NULL;
}

static struct cell *add_cell(void **address) {
    struct piece *piece = piece_at(address);
    struct cell *cell = calloc(1, sizeof *cell);
    if (!cell)
        return NULL;
    cell->address = address;
    if (piece && piece->extras) {
        cell->owner = piece->module;
        cell->to_this = &piece->extras->cells;
        if ((cell->next = piece->extras->cells))
            cell->next->to_this = &cell->next;
        piece->extras->cells = cell;
    }
    hash_table_add(&cells, &cell->link);
    return cell;
}

static void remove_cell(struct cell *cell) {
    if (cell->target)
        pager_link_cell(cell->address, NULL);
    if (cell->to_this && (*cell->to_this = cell->next))
        cell->next->to_this = cell->to_this;
    hash_table_remove(&cells, &cell->link);
    free(cell);
}

void cells_unlink_all(struct piece *piece) {
    for (struct cell *cell = piece->extras ? piece->extras->cells : NULL, *next; cell; cell = next) {
        next = cell->next;
        remove_cell(cell);
    }
}

/* A pinned method has no entry to follow, and needs none. */
static int point(struct cell *cell, const struct method_ref *ref) {
    if (ref->method)
        return pager_status(pager_link_cell(cell->address, ref->method), ref->piece->module->name);
    pager_link_cell(cell->address, NULL);
    __atomic_store_n(cell->address, ref->address, __ATOMIC_RELEASE);
    return 0;
}

static int link_cell(void **address, const struct method_ref *ref) {
    struct cell *cell = find_cell(address);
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
    struct cell *cell = find_cell(address);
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
