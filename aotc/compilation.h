/*
 * One compile's state, and the passes that compiler_run() takes it through.
 *
 *     inputs ─▶ module ─▶ optimised module ─▶ assembly ─▶ split assembly ─▶ object ─▶ object with its unit
 *
 * The IR keeps its shape throughout: stubs, entries and table calls appear only in the assembly text. That is the one
 * place where every call can be given an exact form, and where LLVM cannot hoist an entry's load into a register.
 */
#ifndef THAW_AOTC_COMPILATION_H
#define THAW_AOTC_COMPILATION_H

#include "aotc/compile.h"
#include "base/error.h"
#include "base/name_map.h"
#include "format/object.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#define NO_METHOD UINT32_MAX

/* Followed by a method's index, these sections mark its code and its label tables in LLVM's assembly. */
#define CODE_MARK ".text.thaw.method."
#define LABELS_MARK ".data.rel.ro.thaw.method."
/* Followed by a variable's index, a group that only serves to give it a section. */
#define DATA_MARK "thaw.data."
/* A body's symbol is assembled with this prefix, since its stub has the plain name. The object drops it. */
#define BODY_PREFIX "thaw.body."
/* In a JIT batch, marks a function that can be called as if it were local, because it is in the caller's module. */
#define NEARBY_ATTRIBUTE "thaw-nearby"
/* In a lazy module, marks a function that was hidden from the optimiser, so that no caller has folded it. */
#define UNOPTIMISED_ATTRIBUTE "thaw-unoptimised"
#define ENCODED_PREFIX "thaw.name."

struct method {
    struct unit_method record;
    LLVMValueRef function;
    const char *symbol; /* as the assembler knows it, without quotes */
    unsigned stub_alignment;
    bool has_labels;
    bool has_local_alias;               /* LLVM calls it as `.LNAME$local` */
    bool needs_plain_text;              /* its inline assembly leaves the section and comes back with `.text` */
    uint32_t first_line, end_line;      /* its label and its `.size` in the listing */
    uint32_t section_line;              /* the directive that opened its section */
    const uint8_t *entry;               /* in the assembled image */
    uint32_t first_site, first_inlined; /* in the compilation's arrays, which move as they grow */
};

struct variable {
    struct unit_variable record;
    LLVMValueRef global;
    const char *symbol;
};

/* A definition whose identity is its name. Local constants have none: their contents stand for them. */
struct symbol {
    uint32_t method;      /* that it names, perhaps as an alias, or NO_METHOD */
    bool bound;           /* nothing can override it */
    const char *variable; /* its name in the unit, or NULL */
};

struct compilation {
    const struct compile_options *options;
    const struct compile_input *inputs;
    size_t input_count;
    const char *name; /* for messages */

    LLVMTargetMachineRef machine, assembler;
    LLVMTargetMachineRef quick_machine; /* for a lazy module that has no code at all */
    LLVMContextRef context;
    LLVMModuleRef module;
    struct buffer errors;      /* what LLVM reported */
    bool is_assembling;        /* so any warning was given before, or is about LLVM's own listing */
    struct inlining *inlining; /* while the optimiser's remarks are wanted */
    struct statics *statics;
    struct numbering *numbering;
    struct origins *origins;     /* of a module that a linker has merged */
    struct buffer imports;       /* likewise: the names that it used before optimising */
    struct buffer fingerprints;  /* as in the unit */
    uint8_t coverage;            /* likewise */
    uint8_t gaps;                /* the COVERS_* that some input lacks */
    struct buffer noted_statics; /* see discarded.c */

    bool has_runtime_code; /* some was imported */

    struct buffer partial_globals; /* after a partial read, the globals in the order of the bitcode */
    struct snapshot *snapshot;     /* if the object is to have one */

    struct buffer methods, variables, symbols; /* of the structs above */
    struct name_map symbol_indexes;
    struct buffer sites, inlined; /* of struct unit_site and of names */

    struct chunk *chunks; /* of compilation_allocate() */
    bool out_of_memory;   /* checked after each pass */
};

static inline uint32_t method_count(const struct compilation *job) {
    return (uint32_t)BUFFER_COUNT(&job->methods, struct method);
}

static inline struct method *method_at(const struct compilation *job, uint32_t index) {
    return &BUFFER_ITEMS(&job->methods, struct method)[index];
}

static inline uint32_t variable_count(const struct compilation *job) {
    return (uint32_t)BUFFER_COUNT(&job->variables, struct variable);
}

static inline struct variable *variable_at(const struct compilation *job, uint32_t index) {
    return &BUFFER_ITEMS(&job->variables, struct variable)[index];
}

/* Keeps the first reason that it is given. */
static inline void pin(struct method *method, enum pin_reason reason) {
    if (!method->record.pin)
        method->record.pin = reason;
}

/* compile.c. Like compiler_run(), for a module that needs no verifying. The caller keeps the module. */
int compiler_run_module(struct compiler *compiler, const char *name, LLVMModuleRef module,
                        const struct compile_options *options, struct buffer *object);

/* compilation.c. This memory lasts as long as the compilation. If there is none, these set `out_of_memory` and return
 * NULL or "". */
void *compilation_allocate(struct compilation *job, size_t size);
const char *compilation_keep(struct compilation *job, const char *prefix, const char *text, size_t length);
const char *compilation_format(struct compilation *job, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool compilation_lacks_memory(const struct compilation *job);
/* What LLVM reported since the last call, or NULL if there was no error. */
const char *compilation_take_errors(struct compilation *job);
void compilation_free(struct compilation *job);

/* read.c */
int read_inputs(struct compilation *job);

/* producer.c. The major version, or 0 if the bitcode does not say. */
long bitcode_llvm_version(const struct compile_input *input);

/* features.c */
int apply_features(struct compilation *job);

/* runtimes.c. Call the first before the optimiser, and the second after it. */
int import_runtime_code(struct compilation *job);
int drop_runtime_code(struct compilation *job);

/* offers.c. Appends a PRODUCT_RUNTIME. Call the first before the optimiser. */
int keep_copies_for_inlining(struct compilation *job);
int emit_runtime(struct compilation *job, struct buffer *out);

/* link_time.c. Call the second before the optimiser, and the third after it. */
int emit_bitcode_for_link(struct compilation *job, struct buffer *out);
int list_imports(struct compilation *job);
int keep_imports(struct compilation *job);

/* origins.c. The first is for BEFORE_LINK. The others do nothing but AT_LINK. */
int write_origins(struct compilation *job);
int read_origins(struct compilation *job);
void recall_inlining(struct compilation *job);
void describe_origin(struct compilation *job, struct unit_method *method);
void origins_free(struct origins *origins);

/* binding.c */
void set_module_flag(struct compilation *job, const char *key, unsigned value);
int bind_definitions(struct compilation *job);
int bind_references(struct compilation *job);

/* optimise.c */
int optimise(struct compilation *job);
/* `pipeline` is in the syntax of `opt -passes=`. */
int run_llvm_passes(struct compilation *job, const char *pipeline);
int expand_library_calls(struct compilation *job);
bool is_replaceable(LLVMValueRef function);

/* inlining.c */
void inlining_begin(struct compilation *job);
void inlining_note(struct compilation *job, const char *caller, const char *callee);
void inlining_note_remark(struct compilation *job, const char *remark);
int inlining_record(struct compilation *job);
void inlining_free(struct compilation *job);

/* statics.c. Call the first before the optimiser, and the second after it. */
void statics_begin(struct compilation *job);
void statics_end(struct compilation *job);
/* Returns the variable's name in the unit, or NULL if that is its symbol. */
const char *static_name(const struct compilation *job, LLVMValueRef variable);
bool statics_lack_memory(const struct statics *statics);
void statics_free(struct statics *statics);

/* types.c. For each input, before it is verified. `has_layouts` says that clang has printed them. */
void take_type_fingerprints(struct compilation *job, LLVMModuleRef module, bool has_layouts);

/* giving_back.c. Call it next. Returns whether all of the debug information was lent. */
bool give_back_debug_info(struct compilation *job, LLVMModuleRef module);

/* numbered.c. Call the first before the optimiser. The second, after it, takes all the fingerprints of code. */
int group_numbered_names(struct compilation *job);
int take_code_fingerprints(struct compilation *job);
void numbering_free(struct numbering *numbering);

/* escapes.c */
void record_escape(struct compilation *job, LLVMValueRef global);
void record_escaping_constants(struct compilation *job);
bool may_be_written(LLVMValueRef variable);

/* declarations.c */
void record_declarations(struct compilation *job);

/* methods.c */
enum pin_reason reason_to_pin(struct compilation *job, LLVMValueRef function);
/* The first leaves the functions as they are. The second also prepares them for code generation. */
int list_functions(struct compilation *job);
int list_methods(struct compilation *job);
int list_variables(struct compilation *job);
int list_symbols(struct compilation *job);

/* signature.c */
int describe_signatures(struct compilation *job);

/* labels.c */
int place_labels(struct compilation *job);

/* lower.c */
int lower_constructors(struct compilation *job);
int widen_dynamic_allocas(struct compilation *job);
int separate_data(struct compilation *job);

/* names.c */
int name_the_unnamed(struct compilation *job);
int encode_odd_names(struct compilation *job);
/* Appends the original of a name that starts with ENCODED_PREFIX, and a NUL. */
void decode_odd_name(const char *name, struct buffer *out);

/* emit.c */
int emit_object(struct compilation *job, struct buffer *out);
int emit_plain_object(struct compilation *job, struct buffer *out);
int emit_assembly(struct compilation *job, struct buffer *out);
int emit_ir(struct compilation *job, struct buffer *out);

/* bodies.c. False if it pinned more methods, so that the listing must be split again. */
bool survey_bodies(struct compilation *job, const struct object *object);

/* finish.c. `object` was read from `image`, which this changes. */
void finish_object(struct compilation *job, struct buffer *image, const struct object *object, struct buffer *out);

#endif
