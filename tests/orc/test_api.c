/* ORC's behaviour. test_hosts.py also runs these on the real ORC, so what they assert is ORC's, and no guess. */
#include "support.h"

#include <pthread.h>
#include <unistd.h>

/* ---- Modules and lookups ---- */

SCENARIO(functions_variables_and_aliases_are_found) {
    add(RETURNS(f, 1) "@v = global i32 5\n@a = alias i32, i32* @v\n"
                      "define hidden i32 @h() { ret i32 2 }\ndefine linkonce_odr i32 @l() { ret i32 3 }\n"
                      "define internal i32 @own() { ret i32 4 }\ndefine i32 @\"\\01odd name\"() { ret i32 6 }");
    assert_int_equal(call("f") + call("h") + call("l") + call("odd name"), 12);
    assert_int_equal(*(int *)lookup("v"), 5);
    assert_ptr_equal(lookup("a"), lookup("v"));
    fails(try_lookup("own"), "Symbols not found: [ own ]");
}

SCENARIO(a_reference_may_come_before_its_definition) {
    add(IMPORTS(first, second));
    add(IMPORTS(unused, never_defined));
    add(IMPORTS(second, third));
    define("third", seven);
    assert_int_equal(call("first"), 9);
    assert_string_equal(reported, "");
}

SCENARIO(modules_may_import_from_each_other) {
    add("@b = external global i8*\n@a = global i8* bitcast (i8** @b to i8*)\n" IMPORTS(f, g) RETURNS(end, 10));
    add("@a = external global i8*\n@b = global i8* bitcast (i8** @a to i8*)\n" IMPORTS(g, h));
    add(IMPORTS(h, end) IMPORTS(k, outside));
    add(RETURNS(outside, 20));
    assert_int_equal(call("f"), 13);
    assert_int_equal(call("k"), 21);
    assert_ptr_equal(*(void **)lookup("a"), lookup("b"));
    assert_ptr_equal(*(void **)lookup("b"), lookup("a"));
}

SCENARIO(a_missing_import_fails_the_module_for_good) {
    add(IMPORTS(inner, absent));
    fails(try_lookup("inner"), "Failed to materialize symbols");
    contains(reported, "Symbols not found: [ absent ]");
    define("absent", seven);
    fails(try_lookup("inner"), "Failed to materialize symbols");
}

SCENARIO(a_second_strong_definition_is_refused) {
    add(RETURNS(f, 1));
    fails(LLVMOrcLLJITAddLLVMIRModule(jit, dylib, parse(RETURNS(other, 3) RETURNS(f, 2))), "uplicate definition");
    LLVMOrcMaterializationUnitRef unit = absolute("f", seven);
    fails(LLVMOrcJITDylibDefine(dylib, unit), "uplicate definition");
    LLVMOrcDisposeMaterializationUnit(unit);
    assert_int_equal(call("f"), 1);
    fails(try_lookup("other"), "Symbols not found");
}

#define USES_WEAK(name, value)                                                                                         \
    "@shared = weak global i32 " #value "\n@zero = common global i32 0\n"                                              \
    "define weak i32 @w() { ret i32 " #value " }\n"                                                                    \
    "define i32* @" #name "_shared() { ret i32* @shared }\n"                                                           \
    "define i32* @" #name "_zero() { ret i32* @zero }\n" CALLS(name, w)

static void *call_for_pointer(const char *name) {
    return ((void *(*)(void))lookup(name))();
}

SCENARIO(weak_definitions_give_way_to_the_first_or_a_strong_one) {
    add(USES_WEAK(f, 10));
    add(USES_WEAK(g, 20));
    add(RETURNS(w, 30));
    assert_int_equal(call("g"), 31);
    assert_int_equal(call("f"), 31);
    assert_int_equal(*(int *)call_for_pointer("g_shared"), 10);
    assert_ptr_equal(call_for_pointer("g_shared"), call_for_pointer("f_shared"));
    assert_ptr_equal(call_for_pointer("g_zero"), call_for_pointer("f_zero"));
    fails(LLVMOrcLLJITAddLLVMIRModule(jit, dylib, parse("@shared = global i32 1")), "uplicate definition");
}

SCENARIO(constructors_do_not_run) {
    add("@v = global i32 0\ndefine internal void @start() { store i32 1, i32* @v ret void }\n"
        "@llvm.global_ctors = appending global [1 x {i32, void ()*, i8*}] "
        "[{i32, void ()*, i8*} {i32 200, void ()* @start, i8* null}]");
    assert_int_equal(*(int *)lookup("v"), 0);
}

SCENARIO(another_data_layout_is_refused) {
    fails(LLVMOrcLLJITAddLLVMIRModule(jit, dylib, parse("target datalayout = \"E-p:32:32\"\n" RETURNS(f, 1))),
          "incompatible data layouts");
    contains(LLVMOrcLLJITGetDataLayoutStr(jit), "f80:128");
    contains(LLVMOrcLLJITGetTripleString(jit), "x86_64");
    assert_int_equal(LLVMOrcLLJITGetGlobalPrefix(jit), 0);
}

static void *look_up_all(void *sum) {
    for (int i = 7; i >= 0; i--)
        *(int *)sum += call((char[]){'f', (char)('0' + i), 0});
    return NULL;
}

SCENARIO(threads_share_one_compilation) {
    add(RETURNS(f0, 0));
    for (int i = 1; i < 8; i++) {
        char ir[256];
        snprintf(ir, sizeof ir,
                 "declare i32 @f%d()\ndefine i32 @f%d() { %%x = call i32 @f%d() %%y = add i32 %%x, 1 ret i32 %%y }",
                 i - 1, i, i - 1);
        add(ir);
    }
    pthread_t threads[4];
    int sums[4] = {0};
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, look_up_all, &sums[i]);
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        assert_int_equal(sums[i], 28);
    }
}

/* ---- Trackers and dylibs ---- */

SCENARIO(removal_frees_the_names) {
    LLVMOrcResourceTrackerRef compiled = add_tracked(RETURNS(f, 1)), waiting = add_tracked(RETURNS(g, 2));
    assert_int_equal(call("f"), 1);
    succeeds(LLVMOrcResourceTrackerRemove(compiled));
    LLVMOrcReleaseResourceTracker(compiled);
    remove_tracked(waiting);
    fails(try_lookup("f"), "Symbols not found");
    fails(try_lookup("g"), "Symbols not found");
    LLVMOrcSymbolStringPoolClearDeadEntries(LLVMOrcExecutionSessionGetSymbolStringPool(session));
    add(RETURNS(f, 3));
    assert_int_equal(call("f"), 3);
}

SCENARIO(symbols_follow_a_transfer_and_outlive_a_release) {
    LLVMOrcResourceTrackerRef from = add_tracked(RETURNS(f, 1)), to = add_tracked(RETURNS(g, 2));
    LLVMOrcReleaseResourceTracker(add_tracked(RETURNS(kept, 3)));
    assert_int_equal(call("f"), 1);
    LLVMOrcResourceTrackerTransferTo(from, to);
    LLVMOrcReleaseResourceTracker(from);
    remove_tracked(to);
    fails(try_lookup("f"), "Symbols not found");
    assert_int_equal(call("kept"), 3);
    succeeds(LLVMOrcJITDylibClear(dylib));
    fails(try_lookup("kept"), "Symbols not found");
}

SCENARIO(each_dylib_has_its_own_names) {
    LLVMOrcJITDylibRef other;
    assert_null(LLVMOrcExecutionSessionGetJITDylibByName(session, "other"));
    succeeds(LLVMOrcExecutionSessionCreateJITDylib(session, &other, "other"));
    assert_ptr_equal(LLVMOrcExecutionSessionGetJITDylibByName(session, "other"), other);
    assert_ptr_equal(LLVMOrcExecutionSessionGetJITDylibByName(session, "main"), dylib);
    succeeds(LLVMOrcLLJITAddLLVMIRModule(jit, other, parse(RETURNS(f, 1) RETURNS(g, 1))));
    add(RETURNS(f, 2));
    assert_int_equal(call("f"), 2);
    fails(try_lookup("g"), "Symbols not found");
}

/* ---- Generators ---- */

static int allows_getpid(void *user, LLVMOrcSymbolStringPoolEntryRef name) {
    (void)user;
    return !strcmp(LLVMOrcSymbolStringPoolEntryStr(name), "getpid");
}

SCENARIO(the_process_is_searched_as_far_as_the_host_allows) {
    add(IMPORTS(f, getppid));
    if (LLVM_VERSION_MAJOR >= 17)
        assert_int_equal(call("f"), getppid() + 1);
    else
        fails(try_lookup("f"), "Failed to materialize");
    LLVMOrcDefinitionGeneratorRef generator;
    succeeds(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&generator, 0, allows_getpid, NULL));
    LLVMOrcJITDylibAddGenerator(dylib, generator);
    assert_int_equal(call("getpid"), getpid());
    fails(try_lookup("getuid"), "Symbols not found");
}

SCENARIO(a_library_is_searched) {
    LLVMOrcDefinitionGeneratorRef generator;
    fails(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&generator, "libabsent.so", 0, NULL, NULL), "libabsent.so");
    succeeds(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&generator, "libm.so.6", 0, NULL, NULL));
    LLVMOrcJITDylibAddGenerator(dylib, generator);
    assert_true(((double (*)(double))lookup("cbrt"))(8) == 2);
}

GENERATOR(generate_sevens) {
    for (size_t i = 0; i < count; i++) {
        const char *name = LLVMOrcSymbolStringPoolEntryStr(absent[i].Name);
        ++*(int *)user;
        if (!strcmp(name, "refused"))
            return LLVMCreateStringError("the generator refuses");
        if (!strcmp(name, "compiled"))
            add(IMPORTS(compiled, another));
        else
            define(name, seven);
    }
    return NULL;
}

SCENARIO(a_generator_is_asked_once_for_each_missing_name) {
    static int asked;
    LLVMOrcJITDylibAddGenerator(dylib, LLVMOrcCreateCustomCAPIDefinitionGenerator(generate_sevens, &asked, NULL));
    add(IMPORTS(f, compiled) "declare i32 @unreferenced()");
    assert_int_equal(asked, 0);
    assert_int_equal(call("f"), 9);
    assert_int_equal(call("another"), 7);
    assert_int_equal(asked, 2);
    fails(try_lookup("refused"), "the generator refuses");
}

#if LLVM_VERSION_MAJOR >= 15
struct answer {
    int count;
    size_t symbol_count;
    uint64_t address;
    LLVMErrorRef error;
};

static void take_answer(LLVMErrorRef error, LLVMOrcCSymbolMapPairs pairs, size_t count, void *user) {
    struct answer *answer = user;
    *answer = (struct answer){answer->count + 1, count, !error && count ? pairs->Sym.Address : 0, error};
}

static void ask(const char *name, LLVMOrcSymbolLookupFlags flags, struct answer *answer) {
    LLVMOrcCJITDylibSearchOrderElement order = {dylib, LLVMOrcJITDylibLookupFlagsMatchExportedSymbolsOnly};
    LLVMOrcExecutionSessionLookup(session, LLVMOrcLookupKindStatic, &order, 1,
                                  &(LLVMOrcCLookupSetElement){intern(name), flags}, 1, take_answer, answer);
}

GENERATOR(suspend) {
    *(LLVMOrcLookupStateRef *)user = *lookup_state;
    *lookup_state = NULL;
    return NULL;
}

static void forget_state(void *user) {
    *(LLVMOrcLookupStateRef *)user = NULL;
}

SCENARIO(a_generator_can_suspend_a_lookup) {
    static LLVMOrcLookupStateRef suspended;
    struct answer answer = {0};
    LLVMOrcJITDylibAddGenerator(dylib, LLVMOrcCreateCustomCAPIDefinitionGenerator(suspend, &suspended, forget_state));
    add(IMPORTS(f, late));
    ask("f", LLVMOrcSymbolLookupFlagsRequiredSymbol, &answer);
    assert_int_equal(answer.count, 0);
    define("late", seven);
    LLVMOrcLookupStateContinueLookup(suspended, NULL);
    assert_int_equal(answer.count, 1);
    assert_int_equal(((int (*)(void))answer.address)(), 8);
    tear_down(NULL);
    assert_null(suspended);
    set_up(NULL);
}

SCENARIO(a_lookup_may_skip_hidden_and_missing_symbols) {
    struct answer answer = {0};
    add("define hidden i32 @h() { ret i32 2 }");
    ask("h", LLVMOrcSymbolLookupFlagsWeaklyReferencedSymbol, &answer);
    succeeds(answer.error);
    assert_int_equal(answer.symbol_count, 0);
    ask("h", LLVMOrcSymbolLookupFlagsRequiredSymbol, &answer);
    fails(answer.error, "Symbols not found");
    assert_int_equal(answer.count, 2);
}
#endif

/* ---- Transforms and objects ---- */

static LLVMErrorRef swap_module(void *user, LLVMOrcThreadSafeModuleRef *module,
                                LLVMOrcMaterializationResponsibilityRef responsibility) {
    assert_ptr_equal(LLVMOrcMaterializationResponsibilityGetTargetDylib(responsibility), dylib);
    LLVMOrcDisposeThreadSafeModule(*module);
    *module = user ? parse(user) : NULL;
    return user ? NULL : LLVMCreateStringError("the transform refuses");
}

SCENARIO(the_ir_transform_runs_at_the_lookup) {
    add(RETURNS(f, 1));
    add(RETURNS(g, 1));
    LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(jit), swap_module, RETURNS(f, 2));
    assert_int_equal(call("f"), 2);
    LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(jit), swap_module, NULL);
    fails(try_lookup("g"), "Failed to materialize");
    contains(reported, "the transform refuses");
}

SCENARIO(objects_link_with_modules) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(dylib);
    succeeds(LLVMOrcLLJITAddObjectFileWithRT(jit, tracker, compile(IMPORTS(f, g) RETURNS(end, 5))));
    succeeds(LLVMOrcObjectLayerAddObjectFile(LLVMOrcLLJITGetObjLinkingLayer(jit), dylib, compile(IMPORTS(h, end))));
    add(IMPORTS(g, h));
    assert_int_equal(call("f"), 8);
    remove_tracked(tracker);
    fails(try_lookup("f"), "Symbols not found");
    fails(LLVMOrcLLJITAddObjectFile(jit, dylib, LLVMCreateMemoryBufferWithMemoryRangeCopy("text", 4, "")),
          "object file");
}

static LLVMErrorRef dump(void *dumper, LLVMMemoryBufferRef *object) {
    return LLVMOrcDumpObjects_CallOperator(dumper, object);
}

SCENARIO(dumped_objects_load_again) {
    char folder[] = "/tmp/thaw-test-XXXXXX", path[64], *message;
    assert_non_null(mkdtemp(folder));
    LLVMOrcDumpObjectsRef dumper = LLVMOrcCreateDumpObjects(folder, "dump");
    LLVMOrcObjectTransformLayerSetTransform(LLVMOrcLLJITGetObjTransformLayer(jit), dump, dumper);
    add(RETURNS(g, 1));
    add(IMPORTS(f, g));
    assert_int_equal(call("f"), 2);
    tear_down(NULL);
    LLVMOrcDisposeDumpObjects(dumper);

    set_up(NULL);
    for (int i = 0; i < 2; i++) {
        LLVMMemoryBufferRef object;
        snprintf(path, sizeof path, "%s/dump%s.o", folder, i ? ".2" : "");
        assert_false(LLVMCreateMemoryBufferWithContentsOfFile(path, &object, &message));
        succeeds(LLVMOrcLLJITAddObjectFile(jit, dylib, object));
        unlink(path);
    }
    assert_int_equal(rmdir(folder), 0);
    assert_int_equal(call("f"), 2);
}

/* ---- The host's own units ---- */

static int discarded, destroyed;

static void count_discard(void *user, LLVMOrcJITDylibRef target, LLVMOrcSymbolStringPoolEntryRef name) {
    (void)user, (void)target, (void)name;
    discarded++;
}

static void count_destroy(void *user) {
    (void)user;
    destroyed++;
}

/* Its symbols' names are single letters. */
static LLVMOrcMaterializationUnitRef custom(const char *letters, uint8_t flags,
                                            LLVMOrcMaterializationUnitMaterializeFunction materialise, void *user) {
    LLVMOrcCSymbolFlagsMapPair pairs[8];
    for (size_t i = 0; letters[i]; i++)
        pairs[i] = (LLVMOrcCSymbolFlagsMapPair){intern((char[]){letters[i], 0}), {flags, 0}};
    return LLVMOrcCreateCustomMaterializationUnit("custom", user, pairs, strlen(letters), NULL, materialise,
                                                  count_discard, count_destroy);
}

static LLVMErrorRef resolve_all_to_seven(LLVMOrcMaterializationResponsibilityRef responsibility) {
    size_t count;
    LLVMOrcCSymbolMapPair pairs[8];
    LLVMOrcCSymbolFlagsMapPairs symbols = LLVMOrcMaterializationResponsibilityGetSymbols(responsibility, &count);
    for (size_t i = 0; i < count; i++) {
        LLVMOrcRetainSymbolStringPoolEntry(symbols[i].Name);
        pairs[i] = (LLVMOrcCSymbolMapPair){symbols[i].Name, {(uintptr_t)seven, symbols[i].Flags}};
    }
    LLVMOrcDisposeCSymbolFlagsMap(symbols);
    return LLVMOrcMaterializationResponsibilityNotifyResolved(responsibility, pairs, count);
}

static void emit_sevens(void *user, LLVMOrcMaterializationResponsibilityRef responsibility) {
    (void)user;
    succeeds(resolve_all_to_seven(responsibility));
#if LLVM_VERSION_MAJOR < 19
    succeeds(LLVMOrcMaterializationResponsibilityNotifyEmitted(responsibility));
#else
    succeeds(LLVMOrcMaterializationResponsibilityNotifyEmitted(responsibility, NULL, 0));
#endif
    LLVMOrcDisposeMaterializationResponsibility(responsibility);
}

static void give_up(void *user, LLVMOrcMaterializationResponsibilityRef responsibility) {
    (void)user;
    LLVMOrcMaterializationResponsibilityFailMaterialization(responsibility);
    LLVMOrcDisposeMaterializationResponsibility(responsibility);
}

SCENARIO(a_unit_is_materialised_discarded_or_destroyed) {
    discarded = destroyed = 0;
    succeeds(LLVMOrcJITDylibDefine(dylib, custom("ab", CALLABLE | LLVMJITSymbolGenericFlagsWeak, emit_sevens, &jit)));
    succeeds(LLVMOrcJITDylibDefine(dylib, custom("c", CALLABLE, give_up, &jit)));
    succeeds(LLVMOrcJITDylibDefine(dylib, custom("d", CALLABLE, give_up, &jit)));
    add(IMPORTS(b, a));
    assert_int_equal(discarded, 1);
    assert_int_equal(call("b"), 8);
    fails(try_lookup("c"), "Failed to materialize");
    assert_int_equal(destroyed, 0);
    succeeds(LLVMOrcJITDylibClear(dylib));
    assert_int_equal(destroyed, 1);
}

/* Asked for `a`, it compiles that, delegates `b`, hands `c` to another unit, and adds `d`. */
static void split_up(void *user, LLVMOrcMaterializationResponsibilityRef responsibility) {
    size_t count;
    LLVMOrcSymbolStringPoolEntryRef *requested =
        LLVMOrcMaterializationResponsibilityGetRequestedSymbols(responsibility, &count);
    assert_int_equal(count, 1);
    assert_string_equal(LLVMOrcSymbolStringPoolEntryStr(*requested), "a");
    LLVMOrcDisposeSymbols(requested);

    LLVMOrcMaterializationResponsibilityRef part;
    succeeds(LLVMOrcMaterializationResponsibilityDelegate(responsibility,
                                                          (LLVMOrcSymbolStringPoolEntryRef[]){intern("b")}, 1, &part));
    LLVMOrcObjectLayerEmit(LLVMOrcLLJITGetObjLinkingLayer(jit), part, compile(IMPORTS(b, c)));
    succeeds(LLVMOrcMaterializationResponsibilityReplace(responsibility, custom("c", CALLABLE, emit_sevens, user)));
    succeeds(LLVMOrcMaterializationResponsibilityDefineMaterializing(
        responsibility, &(LLVMOrcCSymbolFlagsMapPair){intern("d"), {CALLABLE, 0}}, 1));
    LLVMOrcIRTransformLayerEmit(LLVMOrcLLJITGetIRTransformLayer(jit), responsibility,
                                parse(IMPORTS(a, b) RETURNS(d, 4)));
}

SCENARIO(a_responsibility_can_be_split_up) {
    succeeds(LLVMOrcJITDylibDefine(dylib, custom("abc", CALLABLE, split_up, &jit)));
    assert_int_equal(call("a"), 9);
    assert_int_equal(call("d"), 4);
}

#if LLVM_VERSION_MAJOR >= 15
static void put_off(void *user, LLVMOrcMaterializationResponsibilityRef responsibility) {
    *(LLVMOrcMaterializationResponsibilityRef *)user = responsibility;
}

SCENARIO(a_unit_may_be_emitted_later) {
    LLVMOrcMaterializationResponsibilityRef later;
    struct answer answer = {0};
    succeeds(LLVMOrcJITDylibDefine(dylib, custom("a", CALLABLE, put_off, &later)));
    add(IMPORTS(f, a));
    ask("f", LLVMOrcSymbolLookupFlagsRequiredSymbol, &answer);
    assert_int_equal(answer.count, 0);
    emit_sevens(NULL, later);
    assert_int_equal(answer.count, 1);
    assert_int_equal(((int (*)(void))answer.address)(), 8);
}

SCENARIO(removal_fails_what_is_being_materialised) {
    LLVMOrcMaterializationResponsibilityRef later;
    struct answer answer = {0};
    succeeds(LLVMOrcJITDylibDefine(dylib, custom("a", CALLABLE, put_off, &later)));
    ask("a", LLVMOrcSymbolLookupFlagsRequiredSymbol, &answer);
    succeeds(LLVMOrcJITDylibClear(dylib));
    fails(answer.error, "Failed to materialize");
    fails(resolve_all_to_seven(later), "defunct");
    give_up(NULL, later);
}
#endif

static LLVMErrorRef count_module(void *count, LLVMOrcThreadSafeModuleRef *module,
                                 LLVMOrcMaterializationResponsibilityRef responsibility) {
    (void)module, (void)responsibility;
    ++*(int *)count;
    return NULL;
}

SCENARIO(a_lazy_reexport_compiles_at_its_first_call) {
    int compiled = 0;
    const char *triple = LLVMOrcLLJITGetTripleString(jit);
    LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(jit), count_module, &compiled);
    LLVMOrcIndirectStubsManagerRef stubs = LLVMOrcCreateLocalIndirectStubsManager(triple);
    LLVMOrcLazyCallThroughManagerRef manager;
    succeeds(LLVMOrcCreateLocalLazyCallThroughManager(triple, session, (uintptr_t)seven, &manager));
    LLVMOrcCSymbolAliasMapPair aliases[] = {{intern("scale"), {intern("body"), {CALLABLE, 0}}},
                                            {intern("broken"), {intern("absent"), {CALLABLE, 0}}}};
    succeeds(LLVMOrcJITDylibDefine(dylib, LLVMOrcLazyReexports(manager, stubs, dylib, aliases, 2)));
    add("define double @body(double %x) { %y = fmul double %x, 2.0 ret double %y }");
    double (*scale)(double) = lookup("scale");
    assert_int_equal(compiled, 0);
    assert_true(scale(1.5) == 3 && scale(4) == 8);
    assert_int_equal(compiled, 1);
    assert_int_equal(call("broken"), 7);
    contains(reported, "absent");
    LLVMOrcDisposeIndirectStubsManager(stubs);
    LLVMOrcDisposeLazyCallThroughManager(manager);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(functions_variables_and_aliases_are_found),
        UNOPTIMISED(functions_variables_and_aliases_are_found),
        TEST(a_reference_may_come_before_its_definition),
        TEST(modules_may_import_from_each_other),
        UNOPTIMISED(modules_may_import_from_each_other),
        TEST(a_missing_import_fails_the_module_for_good),
        TEST(a_second_strong_definition_is_refused),
        TEST(weak_definitions_give_way_to_the_first_or_a_strong_one),
        UNOPTIMISED(weak_definitions_give_way_to_the_first_or_a_strong_one),
        TEST(constructors_do_not_run),
        UNOPTIMISED(constructors_do_not_run),
        TEST(another_data_layout_is_refused),
        UNOPTIMISED(threads_share_one_compilation),
        TEST(removal_frees_the_names),
        TEST(symbols_follow_a_transfer_and_outlive_a_release),
        TEST(each_dylib_has_its_own_names),
        TEST(the_process_is_searched_as_far_as_the_host_allows),
        TEST(a_library_is_searched),
        TEST(a_generator_is_asked_once_for_each_missing_name),
        TEST(the_ir_transform_runs_at_the_lookup),
        TEST(objects_link_with_modules),
        TEST(dumped_objects_load_again),
        TEST(a_unit_is_materialised_discarded_or_destroyed),
        TEST(a_responsibility_can_be_split_up),
        TEST(a_lazy_reexport_compiles_at_its_first_call),
#if LLVM_VERSION_MAJOR >= 15
        TEST(a_generator_can_suspend_a_lookup),
        TEST(a_lookup_may_skip_hidden_and_missing_symbols),
        TEST(a_unit_may_be_emitted_later),
        TEST(removal_fails_what_is_being_materialised),
#endif
    };
    initialise_llvm();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
