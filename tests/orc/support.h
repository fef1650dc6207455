/* What the tests of the ORC API share. It compiles with every LLVM from 14 on. */
#ifndef THAW_TESTS_ORC_SUPPORT_H
#define THAW_TESTS_ORC_SUPPORT_H

#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <llvm/Config/llvm-config.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#if LLVM_VERSION_MAJOR < 15
typedef LLVMJITCSymbolMapPair LLVMOrcCSymbolMapPair;
#define LLVMOrcCreateCustomCAPIDefinitionGenerator(generate, user, dispose)                                            \
    LLVMOrcCreateCustomCAPIDefinitionGenerator(generate, user)
#endif

enum { CALLABLE = LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable };

static LLVMOrcLLJITRef jit;
static LLVMOrcExecutionSessionRef session;
static LLVMOrcJITDylibRef dylib;
static char reported[4096]; /* what the session's reporter has been told */

static inline void succeeds(LLVMErrorRef error) {
    if (error)
        fail_msg("%s\nreported: %s", LLVMGetErrorMessage(error), reported);
}

static inline void contains(const char *text, const char *phrase) {
    if (!strstr(text, phrase))
        assert_string_equal(text, phrase);
}

static inline void fails(LLVMErrorRef error, const char *phrase) {
    assert_non_null(error);
    char *message = LLVMGetErrorMessage(error);
    contains(message, phrase);
    LLVMDisposeErrorMessage(message);
}

static inline void note_report(void *user, LLVMErrorRef error) {
    (void)user;
    char *message = LLVMGetErrorMessage(error);
    size_t length = strlen(reported);
    snprintf(reported + length, sizeof reported - length, "%s\n", message);
    LLVMDisposeErrorMessage(message);
}

static inline LLVMTargetMachineRef create_machine(LLVMCodeGenOptLevel level, const char *features) {
    char *triple = LLVMGetDefaultTargetTriple(), *message;
    LLVMTargetRef target;
    assert_false(LLVMGetTargetFromTriple(triple, &target, &message));
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(target, triple, "", features, level, LLVMRelocPIC, LLVMCodeModelJITDefault);
    LLVMDisposeMessage(triple);
    return machine;
}

static inline LLVMOrcLLJITBuilderRef builder_for(LLVMTargetMachineRef machine) {
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder,
                                                  LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(machine));
    return builder;
}

static inline void open_jit(LLVMOrcLLJITBuilderRef builder) {
    succeeds(LLVMOrcCreateLLJIT(&jit, builder));
    session = LLVMOrcLLJITGetExecutionSession(jit);
    dylib = LLVMOrcLLJITGetMainJITDylib(jit);
    LLVMOrcExecutionSessionSetErrorReporter(session, note_report, NULL);
    *reported = 0;
}

static inline int set_up(void **state) {
    (void)state;
    open_jit(NULL);
    return 0;
}

static inline int set_up_unoptimised(void **state) {
    (void)state;
    open_jit(builder_for(create_machine(LLVMCodeGenLevelNone, "")));
    return 0;
}

static inline int tear_down(void **state) {
    (void)state;
    succeeds(LLVMOrcDisposeLLJIT(jit));
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define UNOPTIMISED(name) {#name "_unoptimised", name, set_up_unoptimised, tear_down, NULL}
#define SCENARIO(name) static void name(void **state __attribute__((unused)))

static inline void initialise_llvm(void) {
    LLVMInitializeNativeTarget();
    LLVMInitializeNativeAsmPrinter();
}

static inline LLVMModuleRef parse_in(LLVMContextRef context, const char *ir) {
    LLVMModuleRef module;
    char *message;
    if (LLVMParseIRInContext(context, LLVMCreateMemoryBufferWithMemoryRangeCopy(ir, strlen(ir), "test.c"), &module,
                             &message))
        fail_msg("%s", message);
    return module;
}

static inline LLVMOrcThreadSafeModuleRef parse(const char *ir) {
#if LLVM_VERSION_MAJOR < 21
    LLVMOrcThreadSafeContextRef shared = LLVMOrcCreateNewThreadSafeContext();
    LLVMContextRef context = LLVMOrcThreadSafeContextGetContext(shared);
#else
    LLVMContextRef context = LLVMContextCreate();
    LLVMOrcThreadSafeContextRef shared = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
#endif
    LLVMOrcThreadSafeModuleRef module = LLVMOrcCreateNewThreadSafeModule(parse_in(context, ir), shared);
    LLVMOrcDisposeThreadSafeContext(shared);
    return module;
}

/* By the host's own code generator. */
static inline LLVMMemoryBufferRef compile(const char *ir) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMTargetMachineRef machine = create_machine(LLVMCodeGenLevelNone, "");
    LLVMMemoryBufferRef object;
    char *message;
    assert_false(
        LLVMTargetMachineEmitToMemoryBuffer(machine, parse_in(context, ir), LLVMObjectFile, &message, &object));
    LLVMDisposeTargetMachine(machine);
    LLVMContextDispose(context);
    return object;
}

static inline void add(const char *ir) {
    succeeds(LLVMOrcLLJITAddLLVMIRModule(jit, dylib, parse(ir)));
}

static inline LLVMOrcResourceTrackerRef add_tracked(const char *ir) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(dylib);
    succeeds(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, parse(ir)));
    return tracker;
}

static inline void remove_tracked(LLVMOrcResourceTrackerRef tracker) {
    succeeds(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
}

static inline LLVMErrorRef try_lookup(const char *name) {
    LLVMOrcExecutorAddress address;
    return LLVMOrcLLJITLookup(jit, &address, name);
}

static inline void *lookup(const char *name) {
    LLVMOrcExecutorAddress address;
    succeeds(LLVMOrcLLJITLookup(jit, &address, name));
    return (void *)address;
}

static inline int call(const char *name) {
    return ((int (*)(void))lookup(name))();
}

static inline LLVMOrcSymbolStringPoolEntryRef intern(const char *name) {
    return LLVMOrcLLJITMangleAndIntern(jit, name);
}

static inline LLVMOrcMaterializationUnitRef absolute(const char *name, void *address) {
    return LLVMOrcAbsoluteSymbols(&(LLVMOrcCSymbolMapPair){intern(name), {(uintptr_t)address, {CALLABLE, 0}}}, 1);
}

static inline void define(const char *name, void *address) {
    succeeds(LLVMOrcJITDylibDefine(dylib, absolute(name, address)));
}

static inline int seven(void) {
    return 7;
}

/* IR for a function that returns a constant, and for one that adds 1 to what an import returns. */
#define RETURNS(name, value) "define i32 @" #name "() { ret i32 " #value " }\n"
#define CALLS(name, callee) "define i32 @" #name "() { %x = call i32 @" #callee "() %y = add i32 %x, 1 ret i32 %y }\n"
#define IMPORTS(name, callee) "declare i32 @" #callee "()\n" CALLS(name, callee)

/* A generator's parameters, of which tests use few. */
#define GENERATOR(name)                                                                                                \
    static LLVMErrorRef name(                                                                                          \
        LLVMOrcDefinitionGeneratorRef generator __attribute__((unused)), void *user __attribute__((unused)),           \
        LLVMOrcLookupStateRef *lookup_state __attribute__((unused)), LLVMOrcLookupKind kind __attribute__((unused)),   \
        LLVMOrcJITDylibRef target __attribute__((unused)), LLVMOrcJITDylibLookupFlags flags __attribute__((unused)),   \
        LLVMOrcCLookupSet absent __attribute__((unused)), size_t count __attribute__((unused)))

#endif
