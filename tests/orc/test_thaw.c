/* Where libthaw-orc does more than ORC, or refuses what ORC does. */
#include "support.h"

#include <llvm-c/LLJITUtils.h>
#include <pthread.h>
#include <sys/wait.h>
#include <thaw/thaw.h>
#include <unistd.h>

static thaw_method_info describe(const char *name) {
    thaw_method_info info = {.size = sizeof info};
    assert_int_equal(thaw_describe(lookup(name), &info), 0);
    return info;
}

SCENARIO(code_is_made_of_methods_that_can_be_evicted) {
    int64_t compiles = thaw_statistic("jit_compiles");
    add(RETURNS(f, 1));
    assert_int_equal(thaw_statistic("jit_compiles"), compiles);
    assert_int_equal(call("f"), 1);
    assert_int_equal(thaw_statistic("jit_compiles"), compiles + 1);
    assert_int_equal(thaw_trim(), 0);
    assert_int_equal(call("f"), 1);
    assert_string_equal(describe("f").name, "f");
}

SCENARIO(the_target_machine_sets_the_level_and_no_pass_runs) {
    for (LLVMCodeGenOptLevel level = LLVMCodeGenLevelNone; level <= LLVMCodeGenLevelAggressive; level += 3) {
        tear_down(NULL);
        LLVMTargetMachineRef machine = create_machine(level, "+sse4.2");
        LLVMDisposeTargetMachine(create_machine(LLVMCodeGenLevelLess, ""));
        open_jit(builder_for(machine));
        add(RETURNS(callee, 1) CALLS(caller, callee));
        assert_int_equal(describe("caller").opt_level, THAW_O0 + level);
        assert_int_equal(thaw_replace(lookup("callee"), seven, NULL), 0); /* so it was not inlined */
        assert_int_equal(call("caller"), 8);
    }
}

static LLVMOrcResourceTrackerRef running;

static int remove_caller(void) {
    remove_tracked(running);
    assert_int_equal(thaw_trim(), 0);
    add(RETURNS(successor, 100));
    return call("successor");
}

SCENARIO(code_may_be_removed_while_it_runs) {
    define("host", remove_caller);
    running = add_tracked(IMPORTS(f, host));
    assert_int_equal(call("f"), 101);
    fails(try_lookup("f"), "Symbols not found");
}

SCENARIO(an_importer_keeps_removed_code) {
    LLVMOrcResourceTrackerRef imported = add_tracked(RETURNS(g, 1));
    add(IMPORTS(f, g));
    assert_int_equal(call("f"), 2);
    remove_tracked(imported);
    assert_int_equal(thaw_trim(), 0);
    add(RETURNS(g, 5));
    assert_int_equal(call("g"), 5);
    assert_int_equal(call("f"), 2);
}

SCENARIO(removal_unloads_the_module) {
    enum { COUNT = 50, KEPT_BY_STALE_WORDS = 10 };
    assert_int_equal(thaw_collect(), 0);
    int64_t before = thaw_statistic("methods");
    for (int i = 0; i < COUNT; i++) {
        LLVMOrcResourceTrackerRef tracker = add_tracked(RETURNS(f, 1));
        assert_int_equal(call("f"), 1);
        remove_tracked(tracker);
    }
    assert_int_equal(thaw_collect(), 0);
    assert_true(thaw_statistic("methods") <= before + KEPT_BY_STALE_WORDS);
}

SCENARIO(a_removed_tracker_takes_nothing) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(dylib);
    succeeds(LLVMOrcResourceTrackerRemove(tracker));
    fails(LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, parse(RETURNS(f, 1))), "defunct");
    LLVMOrcReleaseResourceTracker(tracker);
}

/* LLVM 19's ORC lets this lookup succeed. */
SCENARIO(a_failure_spreads_to_importers) {
    add(IMPORTS(outer, inner));
    add(IMPORTS(inner, absent));
    fails(try_lookup("outer"), "Failed to materialize symbols: [ outer ]");
    assert_string_equal(reported, "Symbols not found: [ absent ]\n");
}

SCENARIO(bad_ir_fails_its_lookup_alone) {
    add("define i32 @f() { %x = add i32 %y, 1 %y = add i32 %x, 1 ret i32 %y }");
    add(RETURNS(g, 1));
    fails(try_lookup("f"), "Failed to materialize symbols: [ f ]");
    contains(reported, "test.c");
    assert_int_equal(call("g"), 1);
}

SCENARIO(a_null_import_is_not_taken_from_the_process) {
    define("getpid", NULL);
    add("declare i32 @getpid()\ndeclare extern_weak i32 @absent()\n"
        "@table = global [2 x ptr] [ptr @getpid, ptr @absent]\ndefine ptr @get() { ret ptr @getpid }");
    void **table = lookup("table");
    assert_null(table[0]);
    assert_null(table[1]);
    assert_null(((void *(*)(void))lookup("get"))());
}

static void *add_importer(void *unused) {
    add("@t = external thread_local global i32\ndefine i32 @get() { %x = load i32, ptr @t ret i32 %x }");
    assert_int_equal(call("get"), 5);
    return unused;
}

SCENARIO(thread_locals_are_shared_between_modules) {
    add("@t = thread_local global i32 5");
    *(int *)lookup("t") = 6;
    pthread_t thread;
    pthread_create(&thread, NULL, add_importer, NULL);
    pthread_join(thread, NULL);
    assert_int_equal(call("get"), 6);
}

static void *call_first(void *result) {
    *(int *)result = call("f0");
    return NULL;
}

/* Each module imports the next, and the last two hundred are one cycle. */
SCENARIO(a_long_chain_needs_no_deep_stack) {
    enum { COUNT = 600, CYCLE = 200 };
    for (int i = 0; i < COUNT; i++) {
        char ir[256];
        int next = i + 1 < COUNT ? i + 1 : COUNT - CYCLE;
        snprintf(ir, sizeof ir, "declare i32 @f%d()\n@next%d = global ptr @f%d\ndefine i32 @f%d() { ret i32 %d }", next,
                 i, next, i, i + 1);
        add(ir);
    }
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_t thread;
    int result = 0;
    assert_int_equal(pthread_create(&thread, &attributes, call_first, &result), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    assert_int_equal(result, 1);
    assert_ptr_equal(*(void **)lookup("next599"), lookup("f400"));
}

static jmp_buf escape;

GENERATOR(leave_by_longjmp) {
    if (!strcmp(LLVMOrcSymbolStringPoolEntryStr(absent->Name), "fatal"))
        longjmp(escape, 1);
    define(LLVMOrcSymbolStringPoolEntryStr(absent->Name), seven);
    return NULL;
}

/* In a child, since the abandoned lookup leaks. */
SCENARIO(a_generator_may_leave_by_longjmp) {
    pid_t child = fork();
    if (!child) {
        LLVMOrcJITDylibAddGenerator(dylib, LLVMOrcCreateCustomCAPIDefinitionGenerator(leave_by_longjmp, NULL, NULL));
        LLVMOrcResourceTrackerRef tracker = add_tracked(IMPORTS(f, fatal));
        if (!setjmp(escape)) {
            try_lookup("f");
            _exit(1);
        }
        remove_tracked(tracker);
        add(IMPORTS(f, harmless));
        int result = call("f");
        tear_down(NULL);
        _exit(result);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 8 << 8);
}

static void count_termination(void *count) {
    ++*(int *)count;
}

static LLVMOrcObjectLayerRef create_own_manager(void *count, LLVMOrcExecutionSessionRef owner, const char *triple) {
    (void)triple;
    return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
        owner, count, NULL, count_termination, NULL, NULL, NULL, NULL);
}

SCENARIO(what_is_not_supported_fails_by_name) {
    int terminations = 0;
    LLVMOrcLLJITRef refused;
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_own_manager, &terminations);
    fails(LLVMOrcCreateLLJIT(&refused, builder), "WithMCJITMemoryManagerLikeCallbacks");
    assert_int_equal(terminations, 1);

    LLVMOrcJITTargetMachineBuilderRef target;
    succeeds(LLVMOrcJITTargetMachineBuilderDetectHost(&target));
    LLVMOrcJITTargetMachineBuilderSetTargetTriple(target, "aarch64-linux-gnu");
    builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(builder, target);
    fails(LLVMOrcCreateLLJIT(&refused, builder), "aarch64-linux-gnu");

    LLVMOrcObjectLayerRef layer = LLVMOrcLLJITGetObjLinkingLayer(jit);
    LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, LLVMCreateGDBRegistrationListener());
    succeeds(LLVMOrcLLJITEnableDebugSupport(jit));
    assert_string_equal(reported, "");
    LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener(layer, NULL);
    contains(reported, "LLVMOrcRTDyldObjectLinkingLayerRegisterJITEventListener");
}

SCENARIO(a_cut_object_is_refused) {
    LLVMMemoryBufferRef whole = compile(RETURNS(f, 1));
    for (size_t size = 0; size < LLVMGetBufferSize(whole); size += 7)
        fails(LLVMOrcLLJITAddObjectFile(jit, dylib,
                                        LLVMCreateMemoryBufferWithMemoryRangeCopy(LLVMGetBufferStart(whole), size, "")),
              "not a valid x86-64 ELF object");
    LLVMDisposeMemoryBuffer(whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(code_is_made_of_methods_that_can_be_evicted),
        TEST(the_target_machine_sets_the_level_and_no_pass_runs),
        TEST(code_may_be_removed_while_it_runs),
        TEST(an_importer_keeps_removed_code),
        UNOPTIMISED(removal_unloads_the_module),
        TEST(a_removed_tracker_takes_nothing),
        TEST(a_failure_spreads_to_importers),
        TEST(bad_ir_fails_its_lookup_alone),
        TEST(a_null_import_is_not_taken_from_the_process),
        UNOPTIMISED(a_null_import_is_not_taken_from_the_process),
        TEST(thread_locals_are_shared_between_modules),
        UNOPTIMISED(a_long_chain_needs_no_deep_stack),
        TEST(a_generator_may_leave_by_longjmp),
        TEST(what_is_not_supported_fails_by_name),
        TEST(a_cut_object_is_refused),
    };
    initialise_llvm();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
