/*
 * Thaw: load code that can be evicted, paged back in and replaced while threads run. See docs/guides/embedding.md.
 *
 * A method is known by its address: what thaw_symbol() returns, and what a function pointer to it holds. That address
 * stays callable, and means the same method, for as long as its module lives.
 *
 * Unless its comment says otherwise, a function may be called from any thread, at the same time as any other and from
 * any callback, but not from a signal handler. Thaw holds no lock while it runs a callback or a module's code. Strings
 * and structs that you pass are not kept. Outputs are untouched on failure.
 *
 * A struct that begins with `size` may grow. Set `size` to its sizeof and all that you do not need to zero.
 */
#ifndef THAW_THAW_H
#define THAW_THAW_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define THAW_API __attribute__((visibility("default")))

/* Marks a function in source code. It is never inlined or folded into its callers, so thaw_replace() reaches all. */
#ifdef __clang__
#define THAW_REPLACEABLE __attribute__((annotate("thaw_replaceable")))
#else
#define THAW_REPLACEABLE
#endif

/* Functions return 0 or one of these. thaw_error() has the details. */
enum {
    THAW_EINVAL = -1,       /* an argument or option makes no sense */
    THAW_ENOMEM = -2,       /* out of memory or address space */
    THAW_EIO = -3,          /* a file is missing, or cannot be read or written */
    THAW_EFORMAT = -4,      /* a file is foreign, cut or damaged */
    THAW_EVERSION = -5,     /* a file comes from a newer Thaw or LLVM */
    THAW_ECOMPILE = -6,     /* source or IR does not compile */
    THAW_ESYMBOL = -7,      /* a symbol is undefined or defined twice */
    THAW_EHELPER = -8,      /* the JIT helper is missing, crashed or hung */
    THAW_EUNSUPPORTED = -9, /* the input or the host rules this out */
    THAW_ELIMIT = -10,      /* the input is past a documented limit */
    THAW_EFIXED = -11,      /* the method cannot be replaced: it is sealed, inlined or unable to move */
    THAW_ECANCELED = -12,   /* the host cancelled the compile */
};

/* This thread's last failure, in words. Never NULL; valid until its next failure. */
THAW_API const char *thaw_error(void);

/* ---- Modules ---- */

typedef struct thaw_module thaw_module;

/* 0 stands for the default, or for unknown. */
enum { THAW_O0 = 1, THAW_O1, THAW_O2, THAW_O3 };

enum {
    THAW_GLOBAL = 1, /* later loads may import the module's names, which are otherwise private */
    THAW_LAZY = 2,   /* compile each method of IR or source at its first call, and again if it is hot */
};

typedef struct {
    size_t size;
    const char *name; /* for messages and records; by default the path */
    uint32_t flags;
    uint32_t opt_level; /* for IR and source; by default THAW_O2 */
    /* For functions that name none; by default this machine's. Features may follow, as in "x86-64-v3,+aes,-fma". */
    const char *cpu;
    /* NULL, or words as cc takes them, ending in NULL: more files, which are linked into the same module; -lNAME, -LDIR
     * and -uSYMBOL; and flags for compiling source. */
    const char *const *arguments;
    /* Adds the code to this module, whose names it sees and whose life it shares, in place of making a new one. */
    thaw_module *into;
    /* Asked, during the load, for each name that the module does not define. NULL leaves the name to global modules,
     * libraries and the process. An address in another module keeps that module alive. */
    void *(*resolve)(void *user, const char *name);
    /* Runs once, when nothing can run in the module any more and its memory is about to go. Not after a failed load,
     * nor at exit. */
    void (*freed)(void *user);
    void *user;
    uint64_t timeout_ms; /* for each compile; by default ten minutes */
    /* LLVM's passes, as `opt -passes=` takes them, in place of those of `opt_level`, which then only says how hard the
     * code generator tries. "" is none, for IR that is optimised already. */
    const char *passes;
    /* If not NULL, a compile fails with THAW_ECANCELED as soon as this is not 0. Another thread or a signal handler may
     * set it. It is read only until the call returns. */
    const volatile int *cancel;
} thaw_load_options;

/* Loads an object, bitcode, IR text, or C or C++ source, and runs its constructors. A failed load leaves nothing
 * behind. `options` may be NULL, and so may `out`: the module then stays until exit, or until `into` goes. */
THAW_API int thaw_load(const char *path, const thaw_load_options *options, thaw_module **out);

/* The same from memory. The bytes are taken for source if the name in `options` ends as a C or C++ file's does. */
THAW_API int thaw_load_bytes(const void *bytes, size_t size, const thaw_load_options *options, thaw_module **out);

/* The address of a function or variable that is not static, or NULL. A variable never moves, and lasts until the module
 * is freed. A NULL module searches what thaw_define() has defined, the global modules and then the process. */
THAW_API void *thaw_symbol(thaw_module *module, const char *name);

/*
 * Gives up the handle, which may be NULL, without waiting for calls under way. Start no new call into the module,
 * except through something that keeps it alive: an import, a replacement or a linked cell. Once nothing does and it is
 * proved idle, this or a later thaw_unload(), thaw_collect() or thaw_trim() runs its destructors and frees it.
 */
THAW_API int thaw_unload(thaw_module *module);

/* Lets later loads import a function or variable by this name, ahead of global modules and the process. NULL takes the
 * name back. An address in a module keeps that module alive while it is defined. */
THAW_API int thaw_define(const char *name, void *address);

/* ---- Compiling without loading ---- */

/* These two take source or IR as thaw_load_bytes() does, or from the file that the options name if `bytes` is NULL. Of
 * the options they use those that concern compiling. */

enum {
    THAW_OBJECT = 1, /* for thaw_load_bytes(), in this process or another */
    THAW_ASSEMBLY,   /* LLVM's, as text to read */
    THAW_IR,         /* after the passes, as text */
};

/* Sets `*out` to the output in that form, followed by a NUL that `*out_size` does not count. Pass it to free(). */
THAW_API int thaw_compile(const void *bytes, size_t size, const thaw_load_options *options, int form, void **out,
                          size_t *out_size);

/* Registers, for good, the code of functions and constants that the host has already, so that later compiles can inline
 * them. Nothing is loaded: what is not inlined is imported by its name, as is whatever inlined code refers to. */
THAW_API int thaw_add_runtime(const void *bytes, size_t size, const thaw_load_options *options);

/* ---- Memory ---- */

/* The target for resident code in the whole process; 0 for none. */
THAW_API int thaw_set_budget(size_t bytes);

/* Sets what the variable THAW_<NAME> sets, from text such as ("idle", "30") or ("budget", "64M"). */
THAW_API int thaw_configure(const char *name, const char *value);

/* Frees unloaded modules and superseded code that are provably idle, and evicts what the budget asks for. Waits for a
 * scan of the process's memory, which takes about 0.1 s for each GiB. */
THAW_API int thaw_collect(void);

/* The same, and evicts all code that can go. */
THAW_API int thaw_trim(void);

/* A counter, by its name in the THAW_STATS file, such as "resident_bytes". THAW_EINVAL if there is none. */
THAW_API int64_t thaw_statistic(const char *name);

/* Registers a fiber's stack, which only THAW_STACKS=threads needs. A size of 0 removes the one at `base`. */
THAW_API int thaw_set_stack(const void *base, size_t size);

/* ---- Methods ---- */

enum {
    THAW_EVICT = 1, /* the next collection frees its code, unless it is running or has been called again */
    THAW_PREFETCH,  /* page it in now */
    THAW_PIN,       /* keep it resident, in every version, until as many THAW_UNPIN */
    THAW_UNPIN,
    THAW_SEAL, /* pin it for good and refuse replacement; code that is loaded later calls it directly */
};

THAW_API int thaw_advise(void *method, int advice);

/*
 * With one store, sends all later calls of `method` to `with`: another method, whose module is then kept alive, or a
 * native function. NULL reverts to the method's own code. Calls under way finish in the version that they began in.
 *
 * If `previous` is not NULL, it first receives a function that calls the version being replaced, so that `with` can
 * wrap it. That function lives as long as the module of `with`, or of `method` if `with` is native.
 *
 * Fails with THAW_EFIXED, naming them, while callers into which the method was inlined have not been replaced.
 */
THAW_API int thaw_replace(void *method, void *with, void **previous);

/*
 * Adds a method with no code to a module, under a name that later loads can import. Until it is replaced, each call
 * runs `miss` on the calling thread, and continues, with its arguments intact, in the function that `miss` returns.
 * Several threads may be in `miss` at once. If it returns NULL, the process aborts.
 */
THAW_API int thaw_declare(thaw_module *module, const char *name, void *(*miss)(void *user, void *method), void *user,
                          void **out);

/*
 * Keeps the aligned pointer at `cell` leading straight to the method's current code, and the method's module alive.
 * Only code that Thaw compiled may call through it, in the form that docs/guides/virtual-machines.md gives, and nothing
 * may copy it. A native function or NULL unlinks the cell, and is stored in it. A cell in a module's data goes with
 * that module; unlink any other before you free it.
 */
THAW_API int thaw_link(void **cell, void *method);

enum {
    THAW_RESIDENT = 1,
    THAW_EVICTED,
    THAW_PINNED,
    THAW_SEALED,
    THAW_DECLARED, /* has no code yet */
    THAW_NATIVE,   /* replaced by a native function */
};

/* A method that is neither lazy nor recompiled is in none of these, which is 0. */
enum { THAW_TIER_FIRST = 1, THAW_TIER_PROFILING, THAW_TIER_OPTIMISED };

/* A method's record, which lasts across its versions. The strings live as long as the module. */
typedef struct {
    size_t size;
    void *method;
    const char *name;
    thaw_module *module; /* borrowed; also for an executable or library that thaw-cc linked, which then stays loaded */
    const char *module_name;
    void *replacement; /* what it is replaced with, or NULL */
    void *replaces;    /* the method that it last became a version of, or NULL; that one may be gone */
    /* Of the current version. */
    uint32_t state, opt_level;
    uint64_t code_size;
    /* Of all versions. Calls and back edges are 0 unless the code counts them. */
    uint64_t replacements, evictions, page_ins, calls, back_edges;
    uint64_t tier;                 /* of the current version */
    uint64_t compile_microseconds; /* spent in this run on the tiers of the current version */
} thaw_method_info;

THAW_API int thaw_describe(void *method, thaw_method_info *out);

/* Visits the methods of a module, static ones too, or of all modules if it is NULL. Stops at, and returns, the first
 * result that is not 0. */
THAW_API int thaw_each_method(thaw_module *module, int (*visit)(void *user, const thaw_method_info *info), void *user);

typedef struct {
    size_t size;
    void *method;     /* whose own code it is, even if that has been superseded */
    size_t offset;    /* from the start of that code */
    const char *name; /* the method's */
    void *user;       /* from the options of the load that made its module */
    /* The record in LLVM's stack map format whose instruction offset is `offset`, or NULL; and that frame's size. */
    const void *stack_map;
    uint64_t frame_size;
} thaw_location;

/* Finds the method that holds `pc`, which must be where some thread or fiber is or will return to. Takes no lock and
 * is safe in a signal handler. Returns THAW_EINVAL, without a message, for native code, and for code that runs
 * from the file of a linked module until another function here has met one of that module's methods. */
THAW_API int thaw_find_pc(const void *pc, thaw_location *out);

/* ---- Tools ---- */

/* Each hook may be NULL, and runs in the loading thread. One that returns other than 0 fails the load with that code.
 * Hooks may declare, load and replace methods; what they load does not pass through the hooks. */
typedef struct {
    size_t size;
    /* Sees IR, as text, before it is compiled for `module`. May set `*rewritten` to a string from malloc(), which Thaw
     * compiles in its place and frees. */
    int (*filter)(void *user, thaw_module *module, const char *ir, char **rewritten);
    /* The code is in place, but none of it has run and no other thread can find it. The hook must not call it. */
    int (*loaded)(void *user, thaw_module *module);
    /* The compiler's warnings, as lines of text. Its errors are in thaw_error(). */
    void (*warned)(void *user, const char *text);
    void *user;
} thaw_hooks;

/* Sets the hooks for the loads that start from now on, in the whole process. NULL removes them. */
THAW_API int thaw_set_hooks(const thaw_hooks *hooks);

#ifdef __cplusplus
}
#endif

#endif
