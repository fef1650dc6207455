/*
 * Modules as the API knows them. A module is a scope of names and a lifetime. Its code lies in pieces, each with a
 * table of its own: one for every load, declared method and `previous` function.
 *
 * One lock guards all that is reachable from here. It is never held while a callback, a module's code or ld.so runs,
 * any of which may come back for it. The pager's lock comes after it.
 */
#ifndef THAW_LOADER_MODULE_MODULE_H
#define THAW_LOADER_MODULE_MODULE_H

#include "base/buffer.h"
#include "loader/module/ranges.h"
#include "pagein/pager.h"

#include <pthread.h>
#include <sys/queue.h>
#include <thaw/thaw.h>

enum module_state {
    MODULE_LIVE,
    MODULE_RETIRED, /* nothing outside its group keeps it, and the pager is proving the group idle */
    MODULE_DEAD,    /* proved idle and cut off; its memory goes after `freed` has run */
};

struct thaw_module {
    struct thaw_module *older, *newer;
    struct piece *pieces;          /* newest first */
    struct linked_mapping *linked; /* NULL unless ld.so mapped it */
    pthread_t loading_thread;      /* the only one that can find it; 0 once it is loaded */
    uint64_t serial;               /* rises in the order of loading */
    void (*freed)(void *user);
    void *user;

    /* Kept by lifetime.c. */
    LIST_HEAD(, edge) uses, users;
    struct thaw_module *next_in_group, *next_suspect;
    int64_t rank;
    uint32_t holds;
    uint16_t key_count; /* pthread keys whose destructors it gave */
    uint8_t state;
    bool is_open : 1, is_global : 1, is_suspect : 1, is_visited : 1, is_held_by_keys : 1, is_finalising : 1;
    bool is_wide : 1; /* see wide_space() */
    char name[];
};

/* A piece is kept small, since a host may have a hundred thousand. What most lack is in its extras. */
struct piece {
    struct piece *older;
    struct thaw_module *module;
    struct table *pager;
    struct catalog *catalog;
    struct exports *exports;
    struct piece_extras *extras; /* may be NULL */
    struct history *histories;
    pthread_t loading_thread;
    bool is_first_load; /* of its module */
    bool is_unlisted;   /* a `previous` function, or code that a hook refused */
    bool needs_finalising;
    bool has_tiers;
};

/* The parts of a piece that a pointer may lead to. */
enum { RANGE_DATA, RANGE_CONSTANTS, RANGE_STUBS, RANGE_PINNED, RANGE_COUNT };

/* The functions of the C++ runtime that a piece reaches through exceptions.c. */
enum { WRAPPED_THROW, WRAPPED_INIT_EXCEPTION, WRAPPED_FREE_EXCEPTION, WRAPPED_RAISE, WRAPPED_COUNT };

struct piece_extras {
    struct range ranges[RANGE_COUNT];
    LIST_HEAD(, cell) cells; /* linked cells in its data */
    struct tls_template *tls;
    struct kept_dwarf *dwarf;
    size_t spare_tls; /* where loaded_units_spare_tls() lies in that, or 0 */
    void *dso_handle;
    struct handler *handlers; /* newest first; see handlers.h */
    void *wrapped[WRAPPED_COUNT];
    void (*const *destructors)(void); /* they run from the last to the first */
    uint32_t destructor_count, prioritised_count;
    struct buffer loaded_units; /* see loaded_units.c */
    struct buffer literals;     /* of a joined piece, for later ones to share: see join.c */
    pthread_t joining_thread;   /* which may see its methods' addresses, and keeps none */
    _Atomic bool must_stay;     /* a joined piece to which the program may have pointers */
    void *(*miss)(void *user, void *method);
    void *miss_user;
    struct method *original; /* whose body a `previous` function has a copy of */
};

void loader_lock(void);
/* First retires whatever became unreachable under the lock. */
void loader_unlock(void);

/* The rest is for use under the lock, unless it says otherwise. */

/* The new module is open, which holds it. NULL if memory ran out. */
struct thaw_module *module_create(const char *name);
struct thaw_module *oldest_module(void);
struct thaw_module *newest_module(void);
void module_unlist(struct thaw_module *module);

/* Not under the lock. The space in which code that joins the module must lie. */
int module_space(const struct thaw_module *module, struct space **out);

/* Any time. These give NULL if memory ran out. */
struct piece *piece_create(struct thaw_module *module);
struct piece_extras *piece_extras(struct piece *piece);

/* Puts a finished piece in its module, with its names and ranges. On failure nothing has changed. */
int piece_attach(struct piece *piece);
/* Takes back its names, and hides its methods from lists. */
void piece_refuse(struct piece *piece);
/* The piece never ran, or is idle. The second is not for use under the lock, unless the first came before it. */
void piece_destroy_table(struct piece *piece);
void piece_free(struct piece *piece);

/* The calling thread is about to get the address of one of the piece's methods. `piece` may be NULL. Safe in a
 * signal handler. */
void piece_disclose(const struct piece *piece);

/* False while another thread is loading it. */
bool piece_is_visible(const struct piece *piece);

/* The loaded piece that `address` leads into, or NULL. A dead one does not count. */
struct piece *piece_at(const void *address);

/* A method as the API is given it: by its stub, or if it is pinned, by the address of its code. */
struct method_ref {
    void *address;
    struct piece *piece;
    uint32_t index;        /* in the piece's catalog */
    struct method *method; /* NULL if it is pinned */
};

/* False for native code, and for a linked module's method before register_linked_owner(). */
bool find_method(void *address, struct method_ref *out);
/* The same, with a message that begins with `function`. */
int require_method(const char *function, void *address, struct method_ref *out);
int method_in_piece(struct piece *piece, uint32_t index, struct method_ref *out);
const char *method_name(const struct method_ref *ref);

/* Returns the pager's description of a method, or zeros for NULL. */
static inline struct method_info method_info_of(const struct method *method) {
    struct method_info info = {0};
    if (method)
        pager_describe_method(method, &info);
    return info;
}

static inline struct table_info table_info_of(struct table *table) {
    struct table_info info;
    pager_describe_table(table, &info);
    return info;
}

#endif
