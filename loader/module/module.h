/*
 * Modules as the API knows them. A module is a scope of names and a lifetime. Its code lies in *pieces*, each with a
 * jump table of its own: one for every load, patch, declared method and `previous` function.
 *
 * One lock guards all that is reachable from here. It is never held while a callback, a module's code or ld.so runs,
 * since any of those may call the API again. The pager's lock is taken after it.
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
    struct linked_mapping *linked; /* NULL unless thaw-cc linked it and ld.so mapped it */
    pthread_t loading_thread;      /* no other thread can find the module; 0 once it is loaded */
    uint64_t serial;               /* rises in the order of loading */
    void (*freed)(void *user);
    void *user;

    /* Kept by lifetime.c. */
    LIST_HEAD(, edge) uses, users;
    struct thaw_module *next_in_group, *next_suspect;
    int64_t rank;
    uint32_t holds;
    uint16_t key_count; /* live pthread keys with a destructor in this module */
    uint8_t state;
    bool is_open : 1, is_global : 1, is_suspect : 1, is_visited : 1, is_held_by_keys : 1, is_finalising : 1;
    bool is_wide : 1; /* see wide_space() */
    char name[];
};

/* A piece is kept small, since a host may have a hundred thousand. Fields that few pieces need are in `extras`. */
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
    size_t spare_tls; /* offset in `tls` of the bytes reserved for patches, or 0 */
    void *dso_handle;
    struct handler *handlers; /* newest first; see handlers.h */
    void *wrapped[WRAPPED_COUNT];
    void (*const *destructors)(void); /* they run from the last to the first */
    uint32_t destructor_count, prioritised_count;
    struct buffer loaded_units; /* see loaded_units.c */
    struct buffer literals;     /* of a joined piece, for later ones to share: see join.c */
    pthread_t joining_thread;   /* the thread that applied the patch; piece_disclose() ignores it */
    _Atomic bool must_stay;     /* a joined piece to which the program may have pointers */
    void *(*miss)(void *user, void *method);
    void *miss_user;
    struct method *original; /* in a `previous` function, the method whose body it copies */
};

void loader_lock(void);
/* Retires the modules that became unreachable while the lock was held, then unlocks. */
void loader_unlock(void);

/* The rest is for use under the lock, unless it says otherwise. */

/* Returns an open module with one hold, for its handle, or NULL if memory ran out. */
struct thaw_module *module_create(const char *name);
struct thaw_module *oldest_module(void);
struct thaw_module *newest_module(void);
void module_unlist(struct thaw_module *module);

/* Not under the lock. Finds the space in which code that is added to the module must lie. */
int module_space(const struct thaw_module *module, struct space **out);

/* These need no lock, and return NULL if memory ran out. The second allocates the extras on first use. */
struct piece *piece_create(struct thaw_module *module);
struct piece_extras *piece_extras(struct piece *piece);

/* Puts a finished piece in its module, with its names and ranges. On failure nothing has changed. */
int piece_attach(struct piece *piece);
/* Withdraws the piece's names, and hides its methods from thaw_each_method(). */
void piece_refuse(struct piece *piece);
/* Both require that the piece never ran, or is proved idle. piece_free() takes the lock to destroy the table, so a
 * caller that holds the lock must call piece_destroy_table() first. */
void piece_destroy_table(struct piece *piece);
void piece_free(struct piece *piece);

/* Notes that the host is about to get the address of one of the piece's methods, so a patch's piece must never be
 * freed. `piece` may be NULL. Signal-safe. */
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
