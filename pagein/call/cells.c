#include "pagein/call/cells.h"

#include "pagein/call/relro.h"

enum { BUCKET_COUNT_LOG2 = 14 };

struct cell {
    uintptr_t *address;
    heap_ref leader;
    heap_ref follower; /* the method whose entry this is, if it is one */
    heap_ref next;     /* among the leader's cells */
    heap_ref previous; /* a hint, since a fork can leave it behind */
    heap_ref next_in_bucket;
    heap_ref above; /* the way back, during point_cells() */
};

/* Linked cells, by address. */
static heap_ref *buckets;

/* Release: a call through the pointer finds the body written. */
static void point(uintptr_t *address, uintptr_t target) {
    __atomic_store_n(address, target, __ATOMIC_RELEASE);
}

static void point_entry(const struct method *method, uintptr_t target) {
    entry_store(table_of(method), &entry_of(method)->target, target);
}

/* Depth first, without recursion: a chain of redirects can be longer than the private stack. */
static void point_cells(const struct method *method, uintptr_t target) {
    struct cell *above = NULL;
    for (struct cell *cell = heap_at(method->cells); cell || above;) {
        if (!cell) {
            cell = heap_at(above->next);
            above = heap_at(above->above);
            continue;
        }
        const struct method *follower = heap_at(cell->follower);
        cell->above = heap_ref_of(above);
        if (follower) {
            point_entry(follower, target);
            above = cell;
        } else {
            point(cell->address, target);
        }
        cell = heap_at(follower ? follower->cells : cell->next);
    }
}

/* The entry is armed last and disarmed first, so that an armed entry always means armed cells. */
static void arm_entry(struct method *method) {
    point_cells(method, armed_target(method->stub));
    point_entry(method, armed_target(method->stub));
}

void method_publish(struct method *method, uintptr_t target) {
    point_entry(method, target);
    point_cells(method, target);
}

void method_arm(struct method *method) {
    if (!method->holds && !debugger_holds_bodies())
        method_force_arm(method);
}

void method_force_arm(struct method *method) {
    if (!method->stub || is_unreachable(method))
        return;
    method->proof_epoch = pager.epoch + 1;
    arm_entry(method);
}

static void join(struct cell *cell, struct method *leader) {
    struct cell *first = heap_at(leader->cells);
    cell->leader = heap_ref_of(leader);
    cell->next = leader->cells;
    cell->previous = 0;
    keep_store_order();
    leader->cells = heap_ref_of(cell);
    if (first)
        first->previous = heap_ref_of(cell);
}

static void leave(struct cell *cell) {
    struct method *leader = heap_at(cell->leader);
    if (!leader)
        return;
    struct cell *previous = heap_at(cell->previous), *next = heap_at(cell->next);
    heap_ref *link = previous && previous->next == heap_ref_of(cell) ? &previous->next : &leader->cells;
    while (*link && *link != heap_ref_of(cell))
        link = &((struct cell *)heap_at(*link))->next;
    if (next)
        next->previous = cell->previous;
    keep_store_order();
    if (*link)
        *link = cell->next;
    keep_store_order();
    cell->leader = 0;
}

static void discard(struct cell *cell) {
    if (cell)
        leave(cell);
    heap_release(cell, sizeof *cell);
}

/* ---- Redirects ---- */

bool method_redirect(struct method *method, struct method *leader, uintptr_t target) {
    struct cell *cell = heap_allocate(sizeof *cell), *old = heap_at(method->redirect);
    if (!cell)
        return false;
    *cell = (struct cell){.address = &entry_of(method)->target, .follower = heap_ref_of(method)};
    if (leader)
        join(cell, leader);
    if (!is_unreachable(method))
        method->proof_epoch = pager.epoch + 1;
    method_publish(method, leader ? entry_of(leader)->target : target);
    keep_store_order();
    method->redirect = heap_ref_of(cell);
    keep_store_order();
    discard(old);
    return true;
}

void method_end_redirect(struct method *method) {
    struct cell *cell = heap_at(method->redirect);
    if (!cell)
        return;
    method->redirect = 0;
    keep_store_order();
    arm_entry(method);
    discard(cell);
}

struct method *method_leader(const struct method *method) {
    const struct cell *cell = heap_at(__atomic_load_n(&method->redirect, __ATOMIC_RELAXED));
    heap_ref leader = cell ? __atomic_load_n(&cell->leader, __ATOMIC_RELAXED) : 0;
    return heap_can_read(leader, sizeof *method) ? heap_at(leader) : NULL;
}

void method_stop_following(struct method *method) {
    const struct method *leader = method_leader(method);
    if (leader) {
        method_publish(method, leader->stub);
        leave(heap_at(method->redirect));
    }
}

/* ---- Linked cells ---- */

/* The link that refers to the cell at `address`, or the null link that ends its bucket. */
static heap_ref *find_link(const uintptr_t *address) {
    heap_ref *link = &buckets[(uintptr_t)address * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_COUNT_LOG2)];
    for (struct cell *cell; (cell = heap_at(*link)) && cell->address != address;)
        link = &cell->next_in_bucket;
    return link;
}

static void discard_linked(struct cell *cell) {
    leave(cell);
    heap_ref *link = find_link(cell->address);
    if (*link == heap_ref_of(cell))
        *link = cell->next_in_bucket;
    keep_store_order();
    discard(cell);
}

bool cell_link(uintptr_t *address, struct method *leader) {
    if (!buckets && !(buckets = heap_allocate(sizeof *buckets << BUCKET_COUNT_LOG2)))
        return false;
    heap_ref *link = find_link(address);
    struct cell *cell = heap_at(*link);
    if (!leader && !cell)
        return true;
    if (!cell) {
        if (!(cell = heap_allocate(sizeof *cell)))
            return false;
        cell->address = address;
        keep_store_order();
        *link = heap_ref_of(cell);
    }
    /* A stub is right for ever, so it covers the moment in which the cell follows nothing. */
    const struct method *next_leader = leader ? leader : heap_at(cell->leader);
    if (next_leader)
        point(address, next_leader->stub);
    if (!leader) {
        discard_linked(cell);
        return true;
    }
    leave(cell);
    join(cell, leader);
    point(address, entry_of(leader)->target);
    return true;
}

void cells_forget_method(struct method *method) {
    for (struct cell *cell; (cell = heap_at(method->cells));) {
        if (cell->follower)
            leave(cell);
        else
            discard_linked(cell);
    }
    discard(heap_at(method->redirect));
}
