/* The one pipeline: source or IR in, a Thaw object out. Failures are reported through base/error.h. */
#ifndef THAW_AOTC_COMPILE_H
#define THAW_AOTC_COMPILE_H

#include "base/buffer.h"
#include "base/name_map.h"
#include "format/product.h"

enum optimisation {
    OPTIMISE_NOTHING, /* takes the IR as it is, and generates code as O2 does */
    OPTIMISE_O0,
    OPTIMISE_O1,
    OPTIMISE_O2,
    OPTIMISE_O3,
    OPTIMISE_OS,
    OPTIMISE_OZ,
};

enum binding {
    BIND_LOCALLY,    /* a whole module for the loader: nothing overrides its strong definitions */
    BIND_SEPARATELY, /* one file for a linker: symbols bind as the IR says */
    BIND_EXECUTABLE, /* the same, for IR that was not made position-independent and goes into an executable */
};

enum unrolling { UNROLL_BY_LEVEL, UNROLL_LOOPS, UNROLL_NOTHING };

enum pass_choice { PASS_BY_LEVEL, PASS_ON, PASS_OFF };

/* A lazy object holds its IR in place of its methods' code, which the loader has compiled as each is first called. */
enum laziness { LAZY_NEVER, LAZY_IF_LARGE, LAZY_IF_POSSIBLE };

/* The two halves of -flto. */
enum link_time {
    NOT_LINK_TIME,
    BEFORE_LINK, /* makes bitcode, for a linker to merge, in place of an object */
    AT_LINK,     /* takes what the linker has merged */
};

/* A name in all the bitcode that BEFORE_LINK makes, which can be found without LLVM. */
#define PREPARED_MARK "thaw.prepared.for.link"

/* Bitcode or IR text. The name is for messages, and the first one is the unit's source. */
struct compile_input {
    const char *name;
    const void *bytes;
    size_t size;
};

/* The runtimes that compiles may inline from. Starts as {0}. */
struct runtimes {
    struct buffer bitcodes; /* of struct compile_input */
    struct buffer offers;   /* see aotc/ir/runtimes.c */
    struct name_map offer_indexes;
};

/* Borrows a PRODUCT_RUNTIME. Of several runtimes that offer a name, the first counts. */
int runtimes_add(struct runtimes *runtimes, const void *bytes, size_t size);
void runtimes_free(struct runtimes *runtimes);

struct compilation;

struct compile_options {
    enum product product; /* up to PRODUCT_RUNTIME */
    enum optimisation optimisation;
    enum binding binding;
    enum link_time link_time;
    uint32_t runtime_count;  /* how many of `runtimes` apply */
    const char *cpu;         /* for functions that name none: NULL is any x86-64, "native" is this machine */
    const char *features;    /* likewise: NULL, or changes to that CPU's, such as "+aes,-fma" */
    struct buffer *warnings; /* if not NULL, receives LLVM's warnings as lines of text */
    bool *includes_files;    /* if not NULL, is set if the IR's assembly has .include or .incbin */
    const char *source;      /* for the unit, if it is not the first input's name */
    enum unrolling unrolling;
    enum pass_choice loop_vectoriser, slp_vectoriser;
    bool data_sections;      /* as -fdata-sections; named functions and variables have sections of their own anyway */
    bool embeds_ir;          /* as -fthaw-ir */
    bool takes_fingerprints; /* with which a patch can be checked: see format/fingerprint.h */
    enum laziness laziness;
    bool reads_everything; /* even of a large lazy module, and so knows which declarations are unused */
    bool keeps_linkonce;   /* with BIND_LOCALLY: such definitions are emitted even if nothing uses them */
    bool aligns_jumps;     /* so that none crosses or ends at a multiple of 32 bytes */
    bool is_plain;         /* stops at LLVM's own object, for a parcel to be made of: see emit_plain_object() */
    const char *passes;    /* if not NULL, LLVM's passes in place of those of the level; "" is none */
    const struct runtimes *runtimes;
    /* If not NULL, replaces LLVM's back end for an eager job at -O0. If it returns false, `*fell_back` is set. */
    bool (*write_image)(struct compilation *job, struct buffer *image);
    bool *fell_back;
};

/* Keeps target machines between compiles. A compile changes LLVM's options, so a process runs one at a time. */
struct compiler;

/* Takes an option as clang's -mllvm does. For the whole process, and before its first compiler is created. */
int compiler_add_llvm_option(const char *option);

int compiler_create(struct compiler **out);
void compiler_destroy(struct compiler *compiler);

/* Merges the inputs and appends one product to `object`. Bad IR and bad assembly are failures like any other, but IR
 * that LLVM cannot lower ends the process: see compiler_on_fatal_error(). */
int compiler_run(struct compiler *compiler, const struct compile_input *inputs, size_t count,
                 const struct compile_options *options, struct buffer *object);

/* `handler` finds the cause in last_failure(), and must not return. For the whole process. */
void compiler_on_fatal_error(void (*handler)(void));

/*
 * Runs clang on `source` and appends unoptimised bitcode, meant for compiler_run() with the same `optimisation`.
 * If source->bytes is NULL, clang reads the file of that name. `flags` is NULL or ends in NULL, and an -x among them
 * gives the language. clang's diagnostics are appended to `diagnostics`, or go to standard error if that is NULL.
 * `lends_types` is for a compile that takes fingerprints: see aotc/describe/front_end.h.
 */
int compile_source(const struct compile_input *source, enum optimisation optimisation, const char *const *flags,
                   bool lends_types, struct buffer *diagnostics, struct buffer *bitcode);

#endif
