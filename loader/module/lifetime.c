/*
 * Finds the modules that nothing needs any more, and frees them. A module is freed only after the pager has proved that
 * no thread is in its code. Every loader_unlock() retires modules; thaw_unload() and thaw_collect() free them.
 *
 * Counting references is not enough, because the commonest change makes a cycle: a new version imports the data of
 * the module whose method it replaces. So when a module loses a claim, its users are searched, and theirs, until one is
 * found that is held. If none is, they are retired as a group, with all that only they use. One proof must cover them
 * all, since a thread could slip from one to the other between two.
 *
 * Ranks avoid most searches. The invariant: every live module that is not held has a user of a higher rank, so
 * following such users ends at a held module. A new module ranks above all earlier ones, so its imports keep that true.
 *
 *     live ──no claim──▶ retired ──idle──▶ destructors ──▶ retired ──idle──▶ dead ──▶ freed
 *       ▲──a new claim─────┘
 */
#include "loader/module/lifetime.h"

#include "base/error.h"
#include "base/hash_table.h"
#include "loader/method/cells.h"
#include "loader/method/history.h"
#include "loader/module/names.h"
#include "loader/module/profiling.h"
#include "loader/runtime/startup.h"

#include <stdlib.h>
#include <string.h>

enum {
    SMALL_GROUP = 16,       /* retired modules that are worth a new proof, so that what they use can go with them */
    GROUPS_PER_UNLOAD = 32, /* a proof may find thousands idle, and no one call should pay for them all */
    ROUNDS_PER_UNLOAD = 4,
    DEAD_FRAMES_SIZE = 4096,
};

struct edge {
    struct hash_link link;
    struct thaw_module *user, *used;
    LIST_ENTRY(edge) in_uses;
    LIST_ENTRY(edge) in_users;
    size_t count;
    struct edge *found_through, *next_found; /* during add_users() */
};

static uint64_t hash_pair(const struct thaw_module *user, const struct thaw_module *used) {
    return hash_word(hash_word(0, (uintptr_t)user), (uintptr_t)used);
}

static uint64_t hash_edge(struct hash_link *link) {
    const struct edge *edge = CONTAINER_OF(link, struct edge, link);
    return hash_pair(edge->user, edge->used);
}

static struct hash_table edges = {.hash = hash_edge};
static struct thaw_module *suspects;     /* modules that lost a claim while the lock was held */
static struct thaw_module *codeless;     /* unreachable, and with no piece that would need a proof */
static _Thread_local size_t retirements; /* by this thread */
static size_t late_claims;               /* on modules whose destructors are running */

static void suspect(struct thaw_module *module) {
    if (module->is_suspect || module->holds)
        return;
    module->is_suspect = true;
    module->next_suspect = suspects;
    suspects = module;
}

/* Makes a retired group live again, which cancels its proof. A thread that is still inside it can make a claim. */
static void revive(struct thaw_module *module) {
    late_claims += module->is_finalising;
    for (; module->state == MODULE_RETIRED; module = module->next_in_group) {
        module->state = MODULE_LIVE;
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

void lock_and_hold(struct thaw_module *module) {
    loader_lock();
    module_hold(module);
    loader_unlock();
}

void lock_and_release(struct thaw_module *module) {
    loader_lock();
    module_release(module);
    loader_unlock();
}

void module_unload(struct thaw_module *module) {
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
    *edge = (struct edge){.user = user, .used = used};
    LIST_INSERT_HEAD(&user->uses, edge, in_uses);
    LIST_INSERT_HEAD(&used->users, edge, in_users);
    hash_table_add(&edges, &edge->link);
    return edge;
}

static void remove_edge(struct edge *edge) {
    LIST_REMOVE(edge, in_uses);
    LIST_REMOVE(edge, in_users);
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

/* ---- Finding what is unreachable ---- */

/* Modules that are chained through next_in_group, and marked as visited. */
struct chain {
    struct thaw_module *first, *last;
};

static void extend(struct chain *chain, struct thaw_module *module) {
    module->is_visited = true;
    module->next_in_group = NULL;
    *(chain->first ? &chain->last->next_in_group : &chain->first) = module;
    chain->last = module;
}

/* A retired user still counts, because its edges remain until it is freed. */
static bool has_higher_user(const struct thaw_module *module) {
    for (const struct edge *edge = LIST_FIRST(&module->users); edge; edge = LIST_NEXT(edge, in_users))
        if (edge->user->rank > module->rank)
            return true;
    return false;
}

/* Lowers the ranks along the search's path, from `edge` back to the suspect, so that each module there has a user of a
 * higher rank again. Modules that lose their higher user by this become suspects. */
static void rank_below(const struct edge *edge) {
    for (; edge; edge = edge->found_through) {
        if (edge->used->rank < edge->user->rank)
            continue;
        edge->used->rank = edge->user->rank - 1;
        for (const struct edge *use = LIST_FIRST(&edge->used->uses); use; use = LIST_NEXT(use, in_uses))
            if (use->used->state == MODULE_LIVE && use->used->rank >= edge->used->rank)
                suspect(use->used);
    }
}

/* Searches breadth first from the chain's only module, and adds its direct and indirect users. Returns false as soon as
 * one of them is held or retired. */
static bool add_users(struct chain *chain) {
    struct edge *through = NULL, *last = NULL; /* the edges by which the modules were found, in the chain's order */
    for (struct thaw_module *module = chain->first; module; module = module->next_in_group) {
        struct edge *first_found = NULL;
        for (struct edge *edge = LIST_FIRST(&module->users); edge; edge = LIST_NEXT(edge, in_users)) {
            if (edge->user->is_visited)
                continue;
            edge->found_through = through;
            if (edge->user->holds || edge->user->state != MODULE_LIVE) {
                rank_below(edge);
                return false;
            }
            extend(chain, edge->user);
            *(last ? &last->next_found : &first_found) = edge;
            last = edge;
        }
        through = through ? through->next_found : first_found;
    }
    return true;
}

/* If the module's users are all retired and few, adds their groups, so that one proof covers them and the module.
 * Otherwise the module would need a second proof after theirs. */
static bool add_retired_users(struct chain *chain, const struct thaw_module *module) {
    size_t count = 0;
    for (const struct edge *edge = LIST_FIRST(&module->users); edge; edge = LIST_NEXT(edge, in_users)) {
        const struct thaw_module *member = edge->user;
        do
            if (member->state != MODULE_RETIRED || ++count > SMALL_GROUP)
                return false;
        while ((member = member->next_in_group) != edge->user);
    }
    for (const struct edge *edge = LIST_FIRST(&module->users); edge; edge = LIST_NEXT(edge, in_users))
        for (struct thaw_module *member = edge->user, *next; !member->is_visited; member = next) {
            next = member->next_in_group;
            extend(chain, member);
        }
    return true;
}

static bool has_only_visited_users(const struct thaw_module *module) {
    for (const struct edge *edge = LIST_FIRST(&module->users); edge; edge = LIST_NEXT(edge, in_users))
        if (!edge->user->is_visited)
            return false;
    return true;
}

/* Adds the modules that only the chain uses, so that a series of imports needs one proof in all. */
static void add_dependencies(struct chain *chain) {
    for (const struct thaw_module *module = chain->first; module; module = module->next_in_group)
        for (const struct edge *edge = LIST_FIRST(&module->uses); edge; edge = LIST_NEXT(edge, in_uses))
            if (!edge->used->is_visited && !edge->used->holds && edge->used->state == MODULE_LIVE &&
                has_only_visited_users(edge->used))
                extend(chain, edge->used);
}

/* Returns whether `module` is unreachable. If so, it heads a chain of all the modules to retire with it. */
static bool gather_group(struct thaw_module *module) {
    struct chain chain = {0};
    extend(&chain, module);
    bool is_unreachable = add_retired_users(&chain, module) || (!has_higher_user(module) && add_users(&chain));
    if (is_unreachable)
        add_dependencies(&chain);
    for (struct thaw_module *member = module; member; member = member->next_in_group)
        member->is_visited = false;
    return is_unreachable;
}

/* ---- Retiring ---- */

/* Visits each module of a group, which is a ring through next_in_group. */
#define FOR_EACH_MEMBER(module, first)                                                                                 \
    for (struct thaw_module * (module) = (first); (module);                                                            \
         (module) = (module)->next_in_group == (first) ? NULL : (module)->next_in_group)

/* Sets the state of each module in a chain or ring, and closes a chain into a ring. */
static void mark_group(struct thaw_module *first, enum module_state state) {
    FOR_EACH_MEMBER (module, first) {
        module->state = state;
        if (!module->next_in_group)
            module->next_in_group = first;
    }
}

/* Marks the group dead, and removes its names, edges, cells and replacements, so that nothing can reach it again. */
static void cut_off(struct thaw_module *first) {
    mark_group(first, MODULE_DEAD);
    FOR_EACH_MEMBER (module, first) {
        for (struct piece *piece = module->pieces; piece; piece = piece->older) {
            cells_unlink_all(piece);
            history_end_versions(piece);
            piece_refuse(piece);
        }
        for (struct edge *edge = LIST_FIRST(&module->uses), *next; edge; edge = next) {
            next = LIST_NEXT(edge, in_uses);
            remove_edge(edge);
        }
        module_unlist(module);
    }
    FOR_EACH_MEMBER (module, first)
        for (struct piece *piece = module->pieces; piece; piece = piece->older)
            history_free_all(piece);
}

/* Asks the pager to prove the chain's tables idle. Returns false if memory ran out. */
static bool retire(struct thaw_module *first) {
    struct buffer tables = {0};
    for (struct thaw_module *module = first; module; module = module->next_in_group)
        for (struct piece *piece = module->pieces; piece; piece = piece->older)
            buffer_append(&tables, &piece->pager, sizeof(struct table *));
    bool failed = tables.failed;
    /* gather_group() broke the rings of any retired members, so after a failure they all become live again. */
    for (struct thaw_module *module = first; failed && module; module = module->next_in_group)
        module->state = MODULE_LIVE;
    if (!failed && tables.size) {
        mark_group(first, MODULE_RETIRED);
        retirements++;
        pager_retire_tables(BUFFER_ITEMS(&tables, struct table *), BUFFER_COUNT(&tables, struct table *));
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
        if (gather_group(module) && !retire(module)) {
            module->is_suspect = true;
            module->next_suspect = postponed;
            postponed = module;
        }
    }
    suspects = postponed;
}

/* ---- Freeing ---- */

static struct piece *next_to_finalise(const struct thaw_module *module) {
    struct piece *piece = module->pieces;
    while (piece && !piece->needs_finalising)
        piece = piece->older;
    return piece;
}

/* Merges two lists that run through next_in_group, newest first. */
static struct thaw_module *merge(struct thaw_module *a, struct thaw_module *b) {
    struct thaw_module *merged = NULL, **end = &merged;
    for (; a && b; end = &(*end)->next_in_group) {
        struct thaw_module **newer = a->serial > b->serial ? &a : &b;
        *end = *newer;
        *newer = (*newer)->next_in_group;
    }
    *end = a ? a : b;
    return merged;
}

/* Opens the ring into a list, newest first. A merge sort needs no memory, which may have run out. */
static struct thaw_module *sort_group(struct thaw_module *first) {
    struct thaw_module *runs[64] = {0}, *module = first, *sorted = NULL;
    do {
        struct thaw_module *run = module;
        module = module->next_in_group;
        run->next_in_group = NULL;
        size_t level = 0;
        for (; runs[level]; runs[level++] = NULL)
            run = merge(runs[level], run);
        runs[level] = run;
    } while (module != first);
    for (size_t level = 0; level < COUNT_OF(runs); level++)
        sorted = merge(runs[level], sorted);
    return sorted;
}

/* Any thread may yet exit and run the destructor of a pthread key that outlived the module's own destructors. */
static bool hold_if_keyed(struct thaw_module *module) {
    if (module->key_count) {
        module->is_held_by_keys = true;
        module_hold(module);
    }
    return module->key_count;
}

/* Runs the destructors, the newest module's first, since it may import from older ones. Destructors can do anything, so
 * the group needs a new proof afterwards. If a member gains a claim or keeps a pthread key, the remaining destructors
 * wait for that proof. */
static void finalise_group(struct thaw_module *first) {
    revive(first);
    first = sort_group(first);
    /* Searches skip held modules, so the list does not change while a destructor runs without the lock. */
    for (struct thaw_module *module = first; module; module = module->next_in_group) {
        module_hold(module);
        module->is_finalising = true;
    }
    size_t claims = late_claims;
    for (struct thaw_module *module = first; module && claims == late_claims; module = module->next_in_group) {
        for (struct piece *piece; claims == late_claims && (piece = next_to_finalise(module));)
            finalise_piece(piece);
        hold_if_keyed(module);
    }
    for (struct thaw_module *module = first; module; module = module->next_in_group) {
        module->is_finalising = false;
        module_release(module);
    }
}

/* Not under the lock. */
static void free_group(struct thaw_module *first) {
    FOR_EACH_MEMBER (module, first)
        if (module->freed)
            module->freed(module->user);
    struct thaw_module *module = first->next_in_group;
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

/* Runs an idle group's destructors if any are due, unlocking meanwhile. Otherwise returns the group, dead and ready to
 * free, or NULL if a pthread key keeps it. */
static struct thaw_module *advance(struct thaw_module *first) {
    FOR_EACH_MEMBER (module, first)
        if (next_to_finalise(module)) {
            finalise_group(first);
            return NULL;
        }
    FOR_EACH_MEMBER (module, first)
        if (hold_if_keyed(module))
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

/* Advances up to `limit` idle groups. Returns whether that retired more modules. */
static bool reap(size_t limit) {
    size_t retirements_before = retirements;
    for (struct piece *idle; limit--;) {
        loader_lock();
        idle = pager_next_idle_table();
        struct thaw_module *dead = idle && idle->module->state == MODULE_RETIRED ? advance(idle->module) : NULL;
        loader_unlock();
        if (dead)
            free_group(dead);
        else if (!idle)
            break;
    }
    return retirements != retirements_before;
}

/* Earlier calls left return addresses below the stack pointer. They would show through gaps in the pager's frames, and
 * its conservative scan would then keep the module that is being unloaded. */
__attribute__((noinline, no_sanitize("address"))) static void wipe_dead_frames(void) {
    char frames[DEAD_FRAMES_SIZE];
    explicit_bzero(frames, sizeof frames);
}

static void collect(enum collect_scope scope, const void *frame) {
    wipe_dead_frames();
    pager_collect(scope, frame);
}

/* Frees idle groups, and repeats while destructors and dropped claims retire more. */
static void reap_all(enum collect_scope scope, const void *frame) {
    /* If a destructor or `freed` unloads a module, the outer call does the work, so that the recursion is bounded. */
    static _Thread_local bool is_reaping;
    if (is_reaping)
        return;
    int cancellation;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    is_reaping = true;
    size_t rounds = scope == COLLECT_RETIRED ? ROUNDS_PER_UNLOAD : SIZE_MAX;
    while (reap(scope == COLLECT_RETIRED ? GROUPS_PER_UNLOAD : SIZE_MAX) && --rounds)
        collect(scope, frame);
    free_codeless_modules();
    is_reaping = false;
    pthread_setcancelstate(cancellation, NULL);
}

void collect_modules(enum collect_scope scope, const void *frame) {
    collect(scope, frame);
    reap_all(COLLECT_DUE, frame);
}

void collect_after_unload(const void *frame) {
    collect(COLLECT_RETIRED, frame);
    reap_all(COLLECT_RETIRED, frame);
}
