/*
 * Counting references is not enough, because the commonest change makes a circle: a new version imports the data of
 * the module whose method it replaces. So when a module loses a claim, its users are searched, and theirs, until one is
 * found that is held. Usually the first is. If none is, they are retired as a group, and one proof must cover them
 * all: a thread could slip from one to the other between two.
 *
 *     live ──no claim──▶ retired ──idle──▶ destructors ──▶ retired ──idle──▶ dead ──▶ freed
 *       ▲──a new claim─────┘
 */
#include "loader/lifetime.h"

#include "format/error.h"
#include "loader/cells.h"
#include "loader/hash_table.h"
#include "loader/history.h"
#include "loader/names.h"
#include "loader/profiling.h"
#include "loader/startup.h"

#include <stdlib.h>
#include <string.h>

enum { BACKLOG = 64, DEAD_FRAMES_SIZE = 4096 };

struct edge {
    struct hash_link link;
    struct thaw_module *user, *used;
    struct edge *next_use, **to_use;   /* in user->uses */
    struct edge *next_user, **to_user; /* in used->users */
    size_t count;
};

static uint64_t hash_pair(const struct thaw_module *user, const struct thaw_module *used) {
    return hash_word(hash_word(0, (uintptr_t)user), (uintptr_t)used);
}

static uint64_t hash_edge(struct hash_link *link) {
    const struct edge *edge = CONTAINER_OF(link, struct edge, link);
    return hash_pair(edge->user, edge->used);
}

static struct hash_table edges = {.hash = hash_edge};
static struct thaw_module *suspects; /* they lost a claim while the lock was held */
static struct thaw_module *codeless; /* unreachable, and with no piece that would need a proof */
static size_t retired_count;

static void suspect(struct thaw_module *module) {
    if (module->is_suspect || module->holds)
        return;
    module->is_suspect = true;
    module->next_suspect = suspects;
    suspects = module;
}

/* A thread that is still inside a retired module can make a new claim on it. The proof under way is then void. */
static void revive(struct thaw_module *module) {
    for (; module->state == MODULE_RETIRED; module = module->next_in_group) {
        module->state = MODULE_LIVE;
        retired_count--;
        suspect(module);
    }
}

void module_hold(struct thaw_module *module) {
    module->holds++;
    revive(module);
}

void module_release(struct thaw_module *module) {
    module->holds--;
    suspect(module);
}

void module_close(struct thaw_module *module) {
    names_leave_global_scope(module);
    module->is_open = false;
    module_release(module);
}

static struct edge *find_edge(const struct thaw_module *user, const struct thaw_module *used) {
    for (struct hash_link *link = hash_table_chain(&edges, hash_pair(user, used)); link; link = link->next) {
        struct edge *edge = CONTAINER_OF(link, struct edge, link);
        if (edge->user == user && edge->used == used)
            return edge;
    }
    return NULL;
}

static struct edge *add_edge(struct thaw_module *user, struct thaw_module *used) {
    struct edge *edge = malloc(sizeof *edge);
    if (!edge)
        return NULL;
    *edge = (struct edge){{NULL}, user, used, user->uses, &user->uses, used->users, &used->users, 0};
    if (user->uses)
        user->uses->to_use = &edge->next_use;
    if (used->users)
        used->users->to_user = &edge->next_user;
    user->uses = used->users = edge;
    hash_table_add(&edges, &edge->link);
    return edge;
}

static void remove_edge(struct edge *edge) {
    if ((*edge->to_use = edge->next_use))
        edge->next_use->to_use = edge->to_use;
    if ((*edge->to_user = edge->next_user))
        edge->next_user->to_user = edge->to_user;
    hash_table_remove(&edges, &edge->link);
    if (edge->used->state == MODULE_LIVE)
        suspect(edge->used);
    free(edge);
}

int module_use(struct thaw_module *user, struct thaw_module *used) {
    if (!used || used == user)
        return 0;
    if (!user) {
        module_hold(used);
        return 0;
    }
    struct edge *edge = find_edge(user, used);
    if (!edge && !(edge = add_edge(user, used)))
        return fail_out_of_memory();
    edge->count++;
    revive(used);
    return 0;
}

void module_stop_using(struct thaw_module *user, struct thaw_module *used) {
    if (!used || used == user)
        return;
    struct edge *edge = user ? find_edge(user, used) : NULL;
    if (!edge)
        module_release(used);
    else if (!--edge->count)
        remove_edge(edge);
}

/* Chains `first` and all that leads to it through next_in_group. False once it meets a module that is in use; a
 * retired one counts, until it is freed. */
static bool gather_users(struct thaw_module *first) {
    struct thaw_module *last = first;
    first->is_visited = true;
    first->next_in_group = NULL;
    for (struct thaw_module *module = first; module; module = module->next_in_group) {
        for (struct edge *edge = module->users; edge; edge = edge->next_user) {
            struct thaw_module *user = edge->user;
            if (user->holds || user->state != MODULE_LIVE)
                return false;
            if (user->is_visited)
                continue;
            user->is_visited = true;
            user->next_in_group = NULL;
            last = last->next_in_group = user;
        }
    }
    return true;
}

/* Closes the chain into a ring. */
static void mark_group(struct thaw_module *first, enum module_state state) {
    struct thaw_module *module = first;
    do {
        retired_count += (state == MODULE_RETIRED) - (module->state == MODULE_RETIRED);
        module->state = state;
        if (!module->next_in_group)
            module->next_in_group = first;
    } while ((module = module->next_in_group) != first);
}

/* Leaves the group with no name, claim or follower, so that nothing can reach it again. */
static void cut_off(struct thaw_module *first) {
    mark_group(first, MODULE_DEAD);
    struct thaw_module *module = first;
    do {
        for (struct piece *piece = module->pieces; piece; piece = piece->older) {
            cells_unlink_all(piece);
            history_end_versions(piece);
            piece_refuse(piece);
        }
        for (struct edge *edge = module->uses, *next; edge; edge = next) {
            next = edge->next_use;
            remove_edge(edge);
        }
        module_unlist(module);
    } while ((module = module->next_in_group) != first);
    do {
        for (struct piece *piece = module->pieces; piece; piece = piece->older)
            history_free_all(piece);
    } while ((module = module->next_in_group) != first);
}

/* False if memory ran out. */
static bool retire(struct thaw_module *first) {
    struct buffer tables = {0};
    for (struct thaw_module *module = first; module; module = module->next_in_group)
        for (struct piece *piece = module->pieces; piece; piece = piece->older)
            buffer_append(&tables, &piece->pager, sizeof(struct module *));
    bool failed = tables.failed;
    if (!failed && tables.size) {
        mark_group(first, MODULE_RETIRED);
        pager_retire_modules(BUFFER_ITEMS(&tables, struct module *), BUFFER_COUNT(&tables, struct module *));
    } else if (!failed) {
        cut_off(first);
        first->next_suspect = codeless;
        codeless = first;
    }
    buffer_free(&tables);
    return !failed;
}

void retire_unreachable(void) {
    struct thaw_module *postponed = NULL; /* for lack of memory */
    while (suspects) {
        struct thaw_module *module = suspects;
        suspects = module->next_suspect;
        module->is_suspect = false;
        if (module->holds || module->state != MODULE_LIVE)
            continue;
        bool is_unreachable = gather_users(module);
        for (struct thaw_module *member = module; member; member = member->next_in_group)
            member->is_visited = false;
        if (is_unreachable && !retire(module)) {
            module->is_suspect = true;
            module->next_suspect = postponed;
            postponed = module;
        }
    }
    suspects = postponed;
}

/* The group's newest piece whose destructors have not run: it may import from older ones. */
static struct piece *next_to_finalise(struct thaw_module *first) {
    struct piece *found = NULL;
    struct thaw_module *module = first;
    do {
        struct piece *piece = module->pieces;
        while (piece && !piece->needs_finalising)
            piece = piece->older;
        if (piece && (!found || module->serial > found->module->serial))
            found = piece;
    } while ((module = module->next_in_group) != first);
    return found;
}

/* Any thread may yet exit and run the destructor of a key that outlived the module's own destructors. */
static bool hold_for_keys(struct thaw_module *first) {
    struct thaw_module *module = first;
    do {
        if (module->key_count) {
            module->is_held_by_keys = true;
            module_hold(module);
            return true;
        }
    } while ((module = module->next_in_group) != first);
    return false;
}

/* Not under the lock. */
static void free_group(struct thaw_module *first) {
    struct thaw_module *module = first;
    do {
        if (module->freed)
            module->freed(module->user);
    } while ((module = module->next_in_group) != first);
    module = first->next_in_group;
    first->next_in_group = NULL;
    for (struct thaw_module *next; module; module = next) {
        next = module->next_in_group;
        record_profile(module);
        for (struct piece *piece = module->pieces, *older; piece; piece = older) {
            older = piece->older;
            piece_free(piece);
        }
        free(module);
    }
}

/* Takes an idle group one step on, and returns it if that was the last. Lets go of the lock meanwhile. */
static struct thaw_module *advance(struct thaw_module *first) {
    struct piece *piece = next_to_finalise(first);
    if (piece) {
        /* Destructors can do anything, so the group needs a new proof after them. */
        module_hold(piece->module);
        finalise_piece(piece);
        module_release(piece->module);
        return NULL;
    }
    if (hold_for_keys(first))
        return NULL;
    cut_off(first);
    return first;
}

void free_codeless_modules(void) {
    loader_lock();
    struct thaw_module *group = codeless;
    codeless = NULL;
    loader_unlock();
    for (struct thaw_module *next; group; group = next) {
        next = group->next_suspect;
        free_group(group);
    }
}

/* Returns whether any group was idle. */
static bool reap(void) {
    for (bool progressed = false;; progressed = true) {
        loader_lock();
        struct piece *idle = pager_next_idle_module();
        struct thaw_module *dead = idle && idle->module->state == MODULE_RETIRED ? advance(idle->module) : NULL;
        loader_unlock();
        if (dead)
            free_group(dead);
        else if (!idle)
            return progressed;
    }
}

static size_t count_retired(void) {
    loader_lock();
    size_t count = retired_count;
    loader_unlock();
    return count;
}

/* Where a host can longjmp(), its stack is scanned below the stack pointer too. The return addresses that the last
 * call or destructor left there would keep the very module that is to go. */
__attribute__((noinline, no_sanitize("address"))) static void wipe_dead_frames(void) {
    char frames[DEAD_FRAMES_SIZE];
    explicit_bzero(frames, sizeof frames);
}

static void collect(enum collect_scope scope, const void *frame) {
    wipe_dead_frames();
    pager_collect(scope, frame);
}

/* Reaps for as long as that retires more, as destructors and dropped claims do. */
static void reap_all(enum collect_scope scope, const void *frame) {
    /* A destructor or `freed` that unloads leaves the work to the loop that called it, or chains would nest. */
    static _Thread_local bool is_reaping;
    if (is_reaping)
        return;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    is_reaping = true;
    while (reap() && count_retired())
        collect(scope, frame);
    free_codeless_modules();
    is_reaping = false;
    pthread_setcancelstate(cancellation, NULL);
}

void collect_modules(enum collect_scope scope, const void *frame) {
    collect(scope, frame);
    reap_all(COLLECT_DUE, frame);
}

/* A collection takes time for each retired module, so where they pile up, only so often is one worth trying. */
static bool is_due(size_t *calls_since, size_t least_retired) {
    loader_lock();
    bool due = retired_count >= least_retired && *calls_since > retired_count / 4;
    *calls_since = due ? 1 : *calls_since + 1;
    loader_unlock();
    return due;
}

void collect_after_unload(const void *frame) {
    static size_t calls_since = 1;
    if (is_due(&calls_since, 1))
        collect(COLLECT_RETIRED, frame);
    reap_all(COLLECT_RETIRED, frame);
}

void collect_before_load(const void *frame) {
    static size_t calls_since = 1;
    if (is_due(&calls_since, BACKLOG))
        collect(COLLECT_DUE, frame);
}
