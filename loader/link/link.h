/*
 * The in-memory linker, which turns objects into one piece for api/load.c and join/join.c. link_draft() lists the
 * passes. An *area* is an output segment, and a *draft* is a writable copy of an area that the pager installs later.
 * All this state is freed when the load ends. None of it runs under the loader's lock.
 */
#ifndef THAW_LOADER_LINK_LINK_H
#define THAW_LOADER_LINK_LINK_H

#include "base/name_map.h"
#include "format/object.h"
#include "loader/module/catalog.h"
#include "loader/module/module.h"
#include "loader/runtime/startup.h"
#include "loader/runtime/tls.h"

#define STACK_MAP_SECTION ".llvm_stackmaps"

/*
 * The first three areas are the pager's enum table_part. Bodies are relocated for a fictitious address, from which the
 * pager moves them at each page-in, and so are their *attachments*: labels and FDEs. The bodies have no draft, since
 * they pass through memory a few at a time. Addresses in AREA_TLS are offsets in a thread's block.
 */
enum area_kind {
    AREA_STUBS,
    AREA_CONSTANTS,
    AREA_DATA,
    AREA_PINNED,
    AREA_BODIES,
    AREA_ATTACHMENTS,
    AREA_TLS,
    AREA_COUNT
};

struct area {
    uint64_t size, alignment;
    uintptr_t address;
    uint8_t *bytes; /* the memory itself, or a draft of it */
};

struct place {
    enum area_kind area;
    uint32_t offset; /* cutting a larger one does no harm, because reserve_areas() refuses such an area */
};

/* What a section is for. Sections are laid out in this order, so the entries come first in their area. */
enum role {
    ROLE_DROPPED,
    ROLE_ENTRIES,
    ROLE_STUBS,
    ROLE_BODIES,
    ROLE_LABELS,
    ROLE_PINNED,
    ROLE_CONSTANTS,
    ROLE_DATA,
    ROLE_TLS_DATA,
    ROLE_TLS_ZEROS,
    /* Sections of these four roles are concatenated by name, or sorted by priority. */
    ROLE_NAMED_CODE,
    ROLE_NAMED_DATA,
    ROLE_CONSTRUCTORS,
    ROLE_DESTRUCTORS,
    /* Zeroed data follows all other data, as `edata` promises. */
    ROLE_ZEROS,
    /* Taken apart: see frames.c. */
    ROLE_FRAMES,
};

struct section {
    const struct object_section *source;
    struct input *input;
    struct place place;
    enum role role : 5;
    uint32_t frame_count : 27, first_frame; /* with ROLE_FRAMES, its records in link->frames */
};

enum symbol_kind {
    SYMBOL_UNDEFINED,
    SYMBOL_DEFINED,
    SYMBOL_COMMON,
    SYMBOL_IMPORTED, /* at `address`, which is 0 for a weak one that nothing defines */
    SYMBOL_BOUND,    /* a function of libthaw's at `target`, reached by a thunk that passes the piece */
    SYMBOL_SUPPLIED, /* a copy of a variable of libgcc's */
    SYMBOL_DSO_HANDLE,
    SYMBOL_GOT,
    SYMBOL_BOUNDARY, /* a name that a linker defines: see landmarks.c */
};

/* How relocations refer to a symbol. */
enum {
    USE_POINTER = 1,
    USE_FIXED = 2,       /* by a distance that only the piece's own definition is sure to have */
    USE_CELL = 4,        /* through a cell that holds its address */
    USE_CALL = 8,        /* by a six-byte call */
    USE_SHORT_CALL = 16, /* by a five-byte call, which has no room for a cell */
    USE_TLS = 32,
    USE_TLS_INDEX = 64,
    USE_TLS_OFFSET = 128, /* through a cell that holds its distance from the thread pointer */
    USE_STATIC_TLS = 256, /* by that distance, with or without a cell */
};

/* Most local symbols have none of these: see symbol_at(). */
struct symbol {
    const struct object_symbol *source; /* the definition that won, or the first reference */
    struct input *input;                /* which holds that */
    uintptr_t address;
    uintptr_t target;     /* of an import, what a call should reach: sealed code, or else its address */
    uintptr_t call_cell;  /* what six-byte calls go through; 0 makes them direct */
    uintptr_t tls_module; /* of an imported thread-local variable, whose `address` is its offset */
    /* Offsets in AREA_DATA, or for the thunk in AREA_STUBS, plus one so that 0 means none. */
    uint32_t storage, address_cell, target_cell, tls_index_cells, tls_block_cells, tls_offset_cell, thunk;
    uint32_t common_alignment;
    uint16_t uses;
    uint8_t kind;
    bool is_static_tls;    /* it lies `target` bytes from the thread pointer in every thread */
    bool is_required : 1;  /* some reference is not weak */
    bool is_in_reach : 1;  /* an imported method of this space */
    bool is_forwarded : 1; /* a thread-local variable of another piece, whose struct export is at `target` */
    /* The strictest visibility of any reference or definition counts. A hidden symbol is protected too. */
    bool is_protected : 1, is_hidden : 1;
};

struct input {
    struct object object;
    uint32_t number; /* in link->inputs */
    bool is_foreign; /* Thaw did not compile it */
    struct section *sections;
    struct symbol **symbols; /* its own or NULL, or for a global the one that all inputs share */
};

/* Sections of one name, joined. */
struct named_span {
    const char *name;
    struct place place;
    uint64_t size;
};

/* Constructors or destructors. */
struct function_list {
    struct place place;
    uint32_t count, prioritised_count, preinit_count;
};

struct ifunc {
    uintptr_t (*resolver)(void);
    uintptr_t *cell;
};

struct link {
    const thaw_load_options *options;
    struct piece *piece;
    struct space *space;
    struct join *join; /* NULL in a plain load */

    struct buffer inputs;   /* of struct input * */
    struct buffer sections; /* of struct section *, without the dropped ones */
    struct buffer symbols;  /* of struct symbol *, which it owns */
    struct buffer globals;  /* of struct symbol * */
    struct name_map global_names, comdats;
    struct buffer libraries; /* of struct library */
    struct buffer imported;  /* of struct thaw_module *, each held */
    /* Imported modules that have a C++ static which this piece may initialise. The static may then point into the piece
     * and have its destructor there, so each gets an edge back to this module. */
    struct buffer dependants;

    struct area areas[AREA_COUNT];
    struct buffer named_spans, frames, veneers;
    struct function_list constructors, destructors;
    uint64_t initialised_size; /* of AREA_DATA, up to its zeroed sections */
    uint64_t tls_initial_size;
    uint32_t pinned_frame_count;
    uint32_t own_tls_cells; /* as a symbol's cells: the tls_index of the piece's whole block */
    uint32_t dso_handle;    /* likewise */
    bool has_variables, needs_own_tls_index, needs_dso_handle;
    bool needs_static_tls; /* code reaches the piece's own block by its distance from the thread pointer */
    bool names_own_file, makes_raw_calls; /* of a program: see program/raw_calls.h */
    bool must_be_redone;                  /* after a failure of link_attach(): see names_missed_definition() */

    uint32_t method_count;
    struct method_plan *plans;
    struct buffer sources;              /* of struct catalog_source */
    struct method_plan **plans_by_body; /* NULL if the plans are in that order already */
    uint8_t *sites;
    struct buffer ifuncs;
};

/* inputs.c. `file` and `bytes` must outlive the link. So must `copy`. */
int link_add_object(struct link *link, const char *file, const void *bytes, size_t size);
int link_add_sparse_object(struct link *link, struct sparse_copy *copy);
struct symbol *link_find_global(const struct link *link, const char *name);
/* Gives a local symbol its struct, if it has none. NULL if memory ran out. */
struct symbol *ensure_symbol(struct link *link, struct input *input, uint32_t index);
/* Once there are addresses. A local symbol that needs nothing but its address has no struct, so this makes one up. */
struct symbol symbol_at(const struct link *link, const struct input *input, uint32_t index);

/* NULL unless the symbol is defined in a section. */
static inline struct section *section_of(const struct symbol *symbol) {
    bool is_in_section = symbol->kind == SYMBOL_DEFINED && symbol->source->section != OBJECT_ABSOLUTE;
    return is_in_section ? &symbol->input->sections[symbol->source->section] : NULL;
}

/* link.c, in the order of use. link_shrink() frees what only link_draft() needed, the units among it. */
int link_draft(struct link *link);
void link_shrink(struct link *link);
int link_install(struct link *link);
/* Takes the status of a link that has read all it needs. A file that changed meanwhile is the likelier cause. */
int link_check_files(const struct link *link, int status);
int link_attach(struct link *link);
void link_free(struct link *link);

static inline const char *link_name(const struct link *link) {
    return link->piece->module->name;
}

/* layout.c */
int lay_out(struct link *link);
int reserve_areas(struct link *link);
int reverse_older_lists(struct link *link);
struct place area_reserve(struct link *link, enum area_kind kind, uint64_t size, uint64_t alignment);
const struct named_span *find_named_span(const struct link *link, const char *name);

static inline bool is_draft(enum area_kind kind) {
    return kind != AREA_DATA && kind != AREA_BODIES && kind != AREA_TLS;
}

static inline bool is_movable(enum area_kind kind) {
    return kind == AREA_BODIES || kind == AREA_ATTACHMENTS;
}

static inline uintptr_t address_of(const struct link *link, struct place place) {
    return link->areas[place.area].address + place.offset;
}

static inline uint8_t *bytes_of(const struct link *link, struct place place) {
    return link->areas[place.area].bytes + place.offset;
}

/* Whether `size` bytes at `address` lie in the area. */
static inline bool area_holds(const struct area *area, uintptr_t address, uint64_t size) {
    return address - area->address <= area->size && size <= area->size - (address - area->address);
}

/* imports.c */
int resolve_imports(struct link *link);
/* Whether the symbol is a weak definition that another global module's would override. */
bool is_shareable(const struct link *link, const struct symbol *symbol);
/* Binds the symbol to `pointer`, unless that is NULL. For a thread-local variable, pass this thread's address. */
bool import_pointer(struct link *link, struct symbol *symbol, void *pointer);

/* landmarks.c. The first resolves __start_NAME and __stop_NAME, and the second the other names that a linker defines.
 * Both return false for any other name. */
bool resolve_section_bound(const struct link *link, struct symbol *symbol);
bool resolve_landmark(const struct link *link, struct symbol *symbol);
uintptr_t landmark_address(const struct link *link, const char *name);

/* indirection.c */
int reserve_indirection(struct link *link);
int assign_addresses(struct link *link);

/* The address of one of a symbol's cells. */
static inline uintptr_t cell_address(const struct link *link, uint32_t cell) {
    return link->areas[AREA_DATA].address + cell - 1;
}
static inline uintptr_t thunk_address(const struct link *link, const struct symbol *symbol) {
    return link->areas[AREA_STUBS].address + symbol->thunk - 1;
}

/* relocate.c */
int find_uses(struct link *link);
/* Reads a relocation of one of link->sections that holds no bodies. find_uses() has checked them all. */
static inline struct object_relocation relocation_at(const struct section *section, size_t index) {
    return object_relocation_at(section->source, index);
}
int relocate_table(struct link *link);
int relocate_rest(struct link *link);
/* Copies a section of bodies to `bytes`, and relocates it there. */
int relocate_bodies(struct link *link, const struct section *section, uint8_t *bytes);
/* The relocation's field lies at `field`, in `section` or in a piece of it. */
int relocate(struct link *link, const struct section *section, const struct object_relocation *relocation,
             struct place field);

/* veneers.c */
int plan_veneers(struct link *link);
int write_veneers(struct link *link);
/* Whether write_veneers() takes care of the relocation. */
bool needs_veneer(const struct section *section, const struct object_relocation *relocation);

/* bodies.c */
int find_methods(struct link *link);
int complete_bodies(struct link *link);
int define_bodies(struct link *link);
/* The method whose body starts at `address`, or NULL. */
struct method_plan *method_with_body(const struct link *link, uintptr_t address);

/* describe.c */
int describe_piece(struct link *link);

/* dwarf.c */
int keep_dwarf(struct link *link);

/* frames.c */
int lay_out_frames(struct link *link);
int relocate_frames(struct link *link);
int describe_pinned_frames(struct link *link);

/* builtins.c. False if the name is none of those that Thaw supplies. */
bool is_builtin(const char *name);
bool resolve_builtin(struct link *link, struct symbol *symbol);
/* Puts a function of exceptions.h in front of a resolved import, if it is one of theirs. */
void wrap_import(struct link *link, struct symbol *symbol);
enum { SUPPLIED_VARIABLE_SIZE = 32 };
void copy_supplied_variable(const struct symbol *symbol);

#endif
