/*
 * Fingerprints record what a program's live data depends on and its machine code does not show, such as the layout of
 * a struct. A patch compares those of a rebuilt object with those of the running code. They are the last part of a
 * unit, and docs/reference/format.md has the encoding.
 */
#ifndef THAW_FORMAT_FINGERPRINT_H
#define THAW_FORMAT_FINGERPRINT_H

#include "base/buffer.h"

enum fingerprint_kind {
    FINGERPRINT_LAYOUT,        /* of a struct, class or union, or the size of an enum */
    FINGERPRINT_ENUMERATOR,    /* its value */
    FINGERPRINT_VARIABLE_TYPE, /* of a variable that is not constant */
    FINGERPRINT_ESCAPE,        /* the program may keep a pointer to this constant or numbered function; no value */
    FINGERPRINT_NESTING,       /* the code at one level around a numbered name: see aotc/describe/numbered.c */
    FINGERPRINT_VIRTUALS,      /* the virtual methods that a class declares, in their order */
    FINGERPRINT_NAMESAKE,      /* the code that uses one of several static variables of one name */
    /* These two are marked as local, so that each unit of a linked module keeps its own. */
    FINGERPRINT_HEADER, /* the contents of an included file */
    FINGERPRINT_IMPORT, /* the unit uses this variable of another file; no value */
    FINGERPRINT_MERGED, /* likewise local: -flto merged a source file of this name into the unit; no value */
    FINGERPRINT_STATIC, /* whether the optimiser kept a static variable: see aotc/describe/discarded.h */
    FINGERPRINT_KIND_COUNT
};

enum { STATIC_KEPT, STATIC_DISCARDED };

/* Which fingerprints the compiler could take. Their absence means nothing otherwise. */
enum {
    COVERS_TYPES = 1,
    COVERS_CODE = 2,
    COVERS_SOURCE = 4, /* every header, and the layouts that debug information lacks */
    COVERS_ALL = COVERS_TYPES | COVERS_CODE | COVERS_SOURCE
};

/* Code that is nested more deeply shares the last level. */
enum { NESTING_LEVELS = 6 };

struct fingerprint {
    enum fingerprint_kind kind;
    bool is_local; /* only its own source file can mean the same thing by the key */
    struct fingerprint_pair {
        uint32_t key, value;
    } pair;
    const char *name; /* for messages; NULL in a linked module, and for kinds that are keyed by a symbol */
};

/* `identity` is a hash of whatever tells the thing from others of its kind. */
uint32_t fingerprint_key(enum fingerprint_kind kind, uint64_t identity);
/* The same, for a symbol. `level` is a level of nesting, a namesake's position, or else 0. */
uint32_t fingerprint_symbol_key(enum fingerprint_kind kind, const char *symbol, size_t length, unsigned level);

/* Of a second kind of FINGERPRINT_IMPORT, which is not local. Its value is the machine types with which the unit calls
 * or reads the symbol. */
uint32_t declaration_key(const char *symbol);

/* `name` is qualified. `function` is a hash of the mangled name of the function that it is in, or 0. */
uint32_t static_key(uint64_t function, const char *name);

/* Only the path's last component counts. */
struct fingerprint merged_file_fingerprint(const char *source);

void fingerprint_write(struct buffer *out, const struct fingerprint *fingerprint);

/* False at the end, and for damage, which also sets `failed` in the reader. Borrows the name. Returns the pair as it
 * lies in the reader's bytes in `stored`, which lets a name_map borrow it. */
bool fingerprint_read(struct reader *reader, struct fingerprint *out, const char **stored);

/*
 * A header that the preprocessor read. It is stored as two fingerprints of kind FINGERPRINT_HEADER: `pair`, and then
 * its place, which has the name. A reader that knows only single ones, from debug information, finds no change in them.
 */
struct included_file {
    struct fingerprint_pair pair; /* included_file_key(), and a checksum */
    uint16_t folders[2];          /* hashes of the names of its folder and of the one above; 0 if unknown */
    const char *name;             /* the last part of its path; NULL in a linked module */
};

uint32_t included_file_key(const char *name);
struct fingerprint_pair included_file_place(const struct included_file *file);
void included_file_write(struct buffer *out, const struct included_file *file);
/* Skips other fingerprints. False at the end. Borrows the name. */
bool included_file_read(struct reader *reader, struct included_file *out);

#endif
