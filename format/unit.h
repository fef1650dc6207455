/*
 * A unit is one compilation's description of its methods and variables: the contents of an object's UNIT_SECTION.
 * It has no relocations, so every linker keeps it and simply concatenates the units of its inputs. An entry names its
 * method by unit_key(), which survives comdat folding and --gc-sections. docs/reference/format.md has the encoding.
 */
#ifndef THAW_FORMAT_UNIT_H
#define THAW_FORMAT_UNIT_H

#include "base/name_map.h"
#include "format/facts.h"
#include "format/fingerprint.h"

#define UNIT_SECTION ".thaw.unit"
/* One of each per movable method, in the method's comdat group if it has one. `ld -r` may merge them. */
#define STUB_SECTION ".text.thaw.stub"
#define ENTRY_SECTION ".data.thaw.entry"
#define BODY_SECTION ".text.thaw.body"
/* A method's computed-goto tables: 8-byte words, each null or an address in its body. */
#define LABELS_SECTION ".data.rel.ro.thaw.labels"
/* Per unit: its id (8 bytes), a count (8), then each variable's relocated address or TLS offset (8 each). Linkers
 * only tolerate references to discarded data from sections with a debug name; readelf would take .debug_* for DWARF. */
#define PLACES_SECTION ".debug.thaw.places"

enum { UNIT_VERSION = 2, UNIT_ID_BITS = 40, UNIT_INDEX_BITS = 24 };

static inline uint64_t unit_key(uint64_t unit_id, uint32_t method_index) {
    return unit_id << UNIT_INDEX_BITS | method_index;
}

/* A pinned method is an ordinary function, with no stub and no entry. */
enum pin_reason {
    PIN_NONE,
    PIN_LABELS_ESCAPE,
    PIN_PREFIX_DATA,
    PIN_ASSEMBLY,
    PIN_IFUNC_RESOLVER,
    PIN_OWN_SECTION,
    PIN_TOO_LARGE,
    PIN_REASON_COUNT,
    PIN_FOREIGN = PIN_REASON_COUNT /* in no unit: the loader's reason for the functions of a foreign object */
};

/* A relocation in a body that the linker may leave as a displacement. */
struct unit_site {
    uint32_t offset;
    uint8_t type; /* R_X86_64_*, before any relaxation */
    bool to_labels;
};

enum { UNIT_LOCAL = 1, UNIT_REPLACEABLE = 2, UNIT_THREAD_LOCAL = 4, UNIT_CONSTANT = 8 };
/* The body is a stand-in: the method is compiled from the unit's snapshot when it is first called. */
enum { UNIT_DEFERRED = 16 };
/* -flto merged the method's source file with others, so the method has an `origin`. */
enum { UNIT_MERGED = 32 };
enum {
    UNIT_ALL_FLAGS = UNIT_LOCAL | UNIT_REPLACEABLE | UNIT_THREAD_LOCAL | UNIT_CONSTANT | UNIT_DEFERRED | UNIT_MERGED
};

struct unit_method {
    const char *name;
    const char *signature; /* calling convention and type after optimisation */
    uint64_t content_hash; /* of the code and the anonymous constants that it uses; ignores line numbers */
    uint64_t assumed_hash; /* of what the optimiser let its callers assume: attributes, dead or constant arguments */
    uint32_t flags;
    enum pin_reason pin;
    uint32_t size; /* code and switch tables; with labels, the last 4 bytes are `.long labels - .` */
    uint8_t align_log2;
    uint32_t label_count;
    uint32_t site_count;
    union {
        const struct unit_site *sites; /* by offset */
        const uint8_t *encoded_sites;  /* after unit_list_skim() */
    };
    uint32_t inlined_count;
    /* Functions that were inlined or folded into it. Those that are methods of this unit add their own lists. */
    const char *const *inlined;
    struct method_name origin; /* its name in its own file, which `name` may have a number after, and that file */
};

/* The top bits of `assumed_hash` are flags. Each stands for a fact that the code of the method's callers relies on. */
enum { PROMISE_SHIFT = 48, PROMISE_NO_RETURN = 1, PROMISE_NO_UNWIND = 2, PROMISE_DEAD_PARAMETER = 4 /* and up */ };

static inline uint16_t promises_of(const struct unit_method *method) {
    return (uint16_t)(method->assumed_hash >> PROMISE_SHIFT);
}

/* In a variable's name: the optimiser keeps it in a form that no other build can be known to share. */
#define REWRITTEN_MARK " (rewritten as "

/* A family is the statics of one name, and the forms in which the optimiser keeps them: see aotc/describe/statics.c.
 * Returns how much of a variable's name or symbol names its family. */
size_t unit_family_length(const char *name, bool is_local);

/* Whether the symbol is a C++ class's virtual table, table of those, or type_info. Objects point to these. */
bool is_class_data(const char *symbol);

struct unit_variable {
    const char *name;
    uint64_t size;
    uint64_t content_hash; /* of its initial value and the anonymous constants in it; 0 if it is common */
    uint32_t flags;
};

struct unit {
    uint64_t id;
    const char *source;
    uint8_t version;   /* of the format that it was read from */
    uint8_t opt_level; /* 0 to 3 */
    uint8_t coverage;  /* COVERS_* */
    uint32_t method_count, variable_count;
    const struct unit_method *methods;
    const struct unit_variable *variables; /* in the order of PLACES_SECTION */
    const uint8_t *fingerprints;           /* for fingerprint_read() */
    size_t fingerprints_size;
};

/* The method's name and file as its source has them. */
static inline struct method_name method_origin(const struct unit *unit, const struct unit_method *method) {
    return method->flags & UNIT_MERGED ? method->origin : (struct method_name){method->name, unit->source};
}

/* What profiles and users know the method by. */
static inline struct method_name method_identity(const struct unit *unit, const struct unit_method *method) {
    struct method_name origin = method_origin(unit, method);
    return (struct method_name){origin.name, method->flags & UNIT_LOCAL ? origin.source : ""};
}

/* Whether -flto merged a file of that name into the unit or, if `source` is NULL, any file. */
bool unit_has_merged(const struct unit *unit, const char *source);

/* Strings are borrowed from the parsed bytes. */
struct unit_list {
    size_t count;
    struct unit *units; /* by id; an object that was linked twice appears twice */
};

void unit_write(const struct unit *unit, struct buffer *out);

/* `file` is for messages. */
int unit_list_parse(const char *file, const void *bytes, size_t size, struct unit_list *out);
/* The same, but the sites are only checked. */
int unit_list_skim(const char *file, const void *bytes, size_t size, struct unit_list *out);
/* Appends a skimmed method's sites as put_site() does, and returns their end. */
uint8_t *put_unit_sites(uint8_t *to, const struct unit_method *method);
void unit_list_free(struct unit_list *list);

/* NULL if no unit has the id. */
const struct unit *unit_list_unit(const struct unit_list *list, uint64_t id);
/* NULL if the key names no method. `unit` may be NULL. */
const struct unit_method *unit_list_find(const struct unit_list *list, uint64_t key, const struct unit **unit);

const char *pin_reason_text(enum pin_reason reason);

#endif
