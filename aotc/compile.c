/* Sets LLVM up, and takes a compilation through its passes. */
#include "aotc/compilation.h"
#include "aotc/embed/snapshot.h"
#include "base/strings.h"

#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define TRIPLE "x86_64-pc-linux-gnu"
#define ANY_CPU "x86-64"

/* A target machine costs a few hundred kilobytes, and keeps a subtarget for every set of features that it has met. */
enum { MACHINE_LIMIT = 8, LLVM_OPTION_LIMIT = 64 };

struct machine {
    LLVMTargetMachineRef handle;
    LLVMCodeGenOptLevel level;
    char *cpu;
};

struct compiler {
    LLVMTargetMachineRef assembler;
    struct machine machines[MACHINE_LIMIT];
    unsigned created;
};

static const char *llvm_options[LLVM_OPTION_LIMIT] = {
    "thaw", "-pass-remarks=^inline$",
    "-disable-auto-upgrade-debug-info", /* which ends the process if the IR is broken */
};
static int llvm_option_count = 3;
static void (*fatal_error_handler)(void);
static _Thread_local const char *current_name = "thaw";

int compiler_add_llvm_option(const char *option) {
    if (strstr(option, "-x86-asm-syntax")) /* of the listing, which must stay AT&T */
        return 0;
    if (llvm_option_count == LLVM_OPTION_LIMIT)
        return fail(THAW_ELIMIT, "%s: too many -mllvm options; give at most %d", option, LLVM_OPTION_LIMIT - 3);
    llvm_options[llvm_option_count++] = option;
    return 0;
}

static void start_llvm(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMParseCommandLineOptions(llvm_option_count, llvm_options, NULL);
}

static void on_fatal_error(const char *cause) {
    set_failure("%s: LLVM cannot compile it; fix the IR, or choose a CPU that has what it uses: %s", current_name,
                cause);
    fatal_error_handler();
}

void compiler_on_fatal_error(void (*handler)(void)) {
    fatal_error_handler = handler;
    LLVMResetFatalErrorHandler();
    LLVMInstallFatalErrorHandler(on_fatal_error);
}

static LLVMTargetMachineRef create_machine(const char *cpu, LLVMCodeGenOptLevel level) {
    bool native = same_text(cpu, "native");
    char *name = native ? LLVMGetHostCPUName() : NULL, *features = native ? LLVMGetHostCPUFeatures() : NULL;
    LLVMTargetMachineRef machine =
        native && !(name && features)
            ? NULL
            : LLVMCreateTargetMachine(LLVMGetTargetFromName("x86-64"), TRIPLE, native ? name : cpu,
                                      native ? features : "", level, LLVMRelocPIC, LLVMCodeModelSmall);
    LLVMDisposeMessage(name);
    LLVMDisposeMessage(features);
    return machine;
}

static void dispose_machine(struct machine *machine) {
    if (machine->handle)
        LLVMDisposeTargetMachine(machine->handle);
    free(machine->cpu);
}

/* NULL if there is no memory. */
static LLVMTargetMachineRef find_machine(struct compiler *compiler, const struct compile_options *options) {
    static const LLVMCodeGenOptLevel levels[] = {
        [OPTIMISE_NOTHING] = LLVMCodeGenLevelDefault, [OPTIMISE_O0] = LLVMCodeGenLevelNone,
        [OPTIMISE_O1] = LLVMCodeGenLevelLess,         [OPTIMISE_O2] = LLVMCodeGenLevelDefault,
        [OPTIMISE_O3] = LLVMCodeGenLevelAggressive,   [OPTIMISE_OS] = LLVMCodeGenLevelDefault,
        [OPTIMISE_OZ] = LLVMCodeGenLevelDefault,
    };
    LLVMCodeGenOptLevel level = levels[options->optimisation];
    const char *cpu = options->cpu ? options->cpu : ANY_CPU;
    for (struct machine *machine = compiler->machines; machine < compiler->machines + MACHINE_LIMIT; machine++)
        if (machine->handle && machine->level == level && same_text(machine->cpu, cpu))
            return machine->handle;
    char *name = strdup(cpu);
    if (!name)
        return NULL;
    struct machine *oldest = &compiler->machines[compiler->created++ % MACHINE_LIMIT];
    dispose_machine(oldest);
    *oldest = (struct machine){create_machine(cpu, level), level, name};
    return oldest->handle;
}

int compiler_create(struct compiler **out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_llvm);
    struct compiler *compiler = calloc(1, sizeof *compiler);
    if (!compiler || !(compiler->assembler = create_machine(ANY_CPU, LLVMCodeGenLevelNone))) {
        free(compiler);
        return fail_out_of_memory();
    }
    *out = compiler;
    return 0;
}

void compiler_destroy(struct compiler *compiler) {
    if (!compiler)
        return;
    for (size_t i = 0; i < MACHINE_LIMIT; i++)
        dispose_machine(&compiler->machines[i]);
    LLVMDisposeTargetMachine(compiler->assembler);
    free(compiler);
}

static void on_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *context) {
    struct compilation *job = context;
    LLVMDiagnosticSeverity severity = LLVMGetDiagInfoSeverity(diagnostic);
    if (severity == LLVMDSNote || (severity == LLVMDSRemark && !job->inlining))
        return;
    char *text = LLVMGetDiagInfoDescription(diagnostic);
    if (!text)
        job->out_of_memory = true;
    else if (severity == LLVMDSRemark)
        inlining_note_remark(job, text);
    else if (severity == LLVMDSWarning && job->options->warnings && !job->is_assembling)
        buffer_printf(job->options->warnings, "%s: warning: %.*s\n", job->name, trimmed_length(text), text);
    else if (severity == LLVMDSError && !job->errors.size)
        buffer_printf(&job->errors, "%.*s", trimmed_length(text), text);
    LLVMDisposeMessage(text);
}

typedef int pass(struct compilation *job);

static pass *const passes_for_object[] = {
    read_partially,
    read_inputs,
    apply_features,
    name_the_unnamed,
    bind_definitions,
    read_origins,
    list_imports,
    import_runtime_code,
    choose_laziness,
    group_numbered_names,
    optimise,
    drop_runtime_code,
    take_code_fingerprints,
    take_snapshot,
    /* These see the optimised IR under its own names. */
    list_methods,
    inlining_record,
    describe_signatures,
    place_labels,
    choose_separable,
    list_variables,
    /* These prepare it for code generation. */
    widen_dynamic_allocas,
    expand_library_calls,
    keep_imports,
    encode_odd_names,
    list_symbols,
    lower_constructors,
    bind_references,
    NULL,
};
static pass *const passes_for_assembly[] = {
    read_inputs,       apply_features,        bind_definitions,     import_runtime_code, optimise,
    drop_runtime_code, widen_dynamic_allocas, expand_library_calls, bind_references,     NULL,
};
static pass *const passes_for_ir[] = {
    read_inputs, apply_features, bind_definitions, import_runtime_code, optimise, drop_runtime_code, NULL,
};
static pass *const passes_for_runtime[] = {
    read_inputs, apply_features, keep_copies_for_inlining, bind_definitions, optimise, NULL,
};
static pass *const passes_before_link[] = {
    read_inputs,   apply_features, name_the_unnamed, bind_definitions, optimise, list_functions, inlining_record,
    write_origins, NULL,
};

static const struct recipe {
    pass *const *passes;
    int (*emit)(struct compilation *job, struct buffer *out);
} recipes[] = {
    [PRODUCT_OBJECT] = {passes_for_object, emit_object},
    [PRODUCT_ASSEMBLY] = {passes_for_assembly, emit_assembly},
    [PRODUCT_OPTIMISED_IR] = {passes_for_ir, emit_ir},
    [PRODUCT_RUNTIME] = {passes_for_runtime, emit_runtime},
};

static int run_passes(struct compilation *job, struct buffer *out) {
    static const struct recipe before_link = {passes_before_link, emit_bitcode_for_link};
    const struct recipe *recipe =
        job->options->link_time == BEFORE_LINK ? &before_link : &recipes[job->options->product];
    for (pass *const *next = recipe->passes;; next++) {
        int status = *next ? (*next)(job) : recipe->emit(job, out);
        if (compilation_lacks_memory(job))
            return fail(THAW_ENOMEM, "%s: out of memory while compiling it", job->name);
        if (status || !*next)
            return status;
    }
}

/* Looking up one target machine may evict the other from the cache, but not once both are in it. */
static bool find_machines(struct compiler *compiler, struct compilation *job) {
    struct compile_options quick = {.optimisation = OPTIMISE_O0, .cpu = job->options->cpu};
    job->assembler = compiler->assembler;
    for (int round = 0; job->options->laziness && round < 2; round++)
        if (!find_machine(compiler, job->options) || !(job->quick_machine = find_machine(compiler, &quick)))
            return false;
    return (job->machine = find_machine(compiler, job->options));
}

static int run_plain_passes(struct compilation *job, struct buffer *object) {
    int status = read_inputs(job);
    if (!status && !(status = widen_dynamic_allocas(job)) && !(status = bind_references(job)))
        status = emit_plain_object(job, object);
    return status;
}

static int run_job(struct compiler *compiler, struct compilation *job, struct buffer *object) {
    LLVMDiagnosticHandler handler = LLVMContextGetDiagnosticHandler(job->context);
    LLVMContextSetDiagnosticHandler(job->context, on_diagnostic, job);
    current_name = job->name;
    int status = !find_machines(compiler, job) ? fail_out_of_memory()
                 : job->options->is_plain      ? run_plain_passes(job, object)
                                               : run_passes(job, object);
    current_name = "thaw";
    LLVMContextSetDiagnosticHandler(job->context, handler, NULL);
    return status;
}

/* Only options of the whole process can turn LLVM's vectorisers off. */
static void suspend_vectorisers(const struct compile_options *options, bool suspends) {
    const char *words[3] = {"thaw"};
    int count = 1;
    if (options->loop_vectoriser == PASS_OFF)
        words[count++] = suspends ? "-vectorize-loops=false" : "-vectorize-loops=true";
    if (options->slp_vectoriser == PASS_OFF)
        words[count++] = suspends ? "-vectorize-slp=false" : "-vectorize-slp=true";
    if (count > 1)
        LLVMParseCommandLineOptions(count, words, NULL);
}

/* LLVM's pipelines for O1 and Oz have no vectorisers, so those that are asked for run after them. */
static void add_vectorisers(struct compilation *job, struct compile_options *options) {
    bool loops = options->loop_vectoriser == PASS_ON, slp = options->slp_vectoriser == PASS_ON;
    bool lacks_them = options->optimisation == OPTIMISE_O1 || options->optimisation == OPTIMISE_OZ;
    if ((loops || slp) && lacks_them && !options->passes)
        options->passes =
            compilation_format(job, "default<%s>,function(%s%sinstcombine<no-verify-fixpoint>,simplifycfg)",
                               options->optimisation == OPTIMISE_O1 ? "O1" : "Oz", loops ? "loop-vectorize," : "",
                               slp ? "slp-vectorizer," : "");
}

int compiler_run(struct compiler *compiler, const struct compile_input *inputs, size_t count,
                 const struct compile_options *options, struct buffer *object) {
    if (!count || options->optimisation > OPTIMISE_OZ)
        return fail(THAW_EINVAL, "a compile needs an input and a known level of optimisation");
    struct compile_options chosen = *options;
    struct compilation job = {.options = &chosen, .inputs = inputs, .input_count = count, .name = inputs[0].name};
    add_vectorisers(&job, &chosen);
    if (count > 1) {
        char others[32];
        job.name = compilation_keep(&job, job.name, others,
                                    (size_t)snprintf(others, sizeof others, " and %zu more", count - 1));
    }
    job.context = LLVMContextCreate();
    suspend_vectorisers(options, true);
    int status = run_job(compiler, &job, object);
    suspend_vectorisers(options, false);
    compilation_free(&job);
    return status;
}

int compiler_run_module(struct compiler *compiler, const char *name, LLVMModuleRef module,
                        const struct compile_options *options, struct buffer *object) {
    struct compilation job = {.options = options, .inputs = &(struct compile_input){.name = name}, .name = name};
    job.context = LLVMGetModuleContext(job.module = module);
    int status = run_job(compiler, &job, object);
    job.module = NULL;
    job.context = NULL;
    compilation_free(&job);
    return status;
}
