/* What an object remembers for later changes: hashes, signatures, inlined callees and variables. */
#include "aotc/compile.h"
#include "base/error.h"
#include "format/object.h"
#include "tests/pagein/check.h"

#include <string.h>

#define KEEP "__attribute__((noinline)) "

struct compiled {
    struct buffer bytes;
    struct object object;
};

static struct compiler *compiler;

static struct compiled compile(const char *text, const char *flag) {
    struct buffer bitcode = {0};
    struct compiled compiled = {0};
    struct compile_input source = {"sample.c", text, strlen(text)};
    assert_int_equal(compile_source(&source, OPTIMISE_O2, (const char *[]){flag, NULL}, false, NULL, &bitcode), 0);
    struct compile_input input = {"sample.c", bitcode.bytes, bitcode.size};
    struct compile_options options = {.optimisation = OPTIMISE_O2};
    assert_int_equal(compiler_run(compiler, &input, 1, &options, &compiled.bytes), 0);
    assert_int_equal(object_open("sample.o", compiled.bytes.bytes, compiled.bytes.size, &compiled.object), 0);
    buffer_free(&bitcode);
    return compiled;
}

static void release(struct compiled *compiled) {
    object_close(&compiled->object);
    buffer_free(&compiled->bytes);
}

static const struct unit_method *method(const struct compiled *compiled, const char *name) {
    const struct unit *unit = compiled->object.units.units;
    uint32_t index = 0;
    while (index < unit->method_count && strcmp(unit->methods[index].name, name) != 0)
        index++;
    assert_true(index < unit->method_count);
    return &unit->methods[index];
}

static bool took_in(const struct compiled *compiled, const char *caller, const char *callee) {
    const struct unit_method *found = method(compiled, caller);
    for (uint32_t i = 0; i < found->inlined_count; i++)
        if (!strcmp(found->inlined[i], callee))
            return true;
    return false;
}

#define SAMPLE(first, text, number, label)                                                                             \
    "void use(const void *); void real(double);" first "void says(void) { use(\"" text "\"); }"                        \
    "void counts(double x) { real(x * " number "); }"                                                                  \
    "void switches(int n) { switch (n) { case 0: use(0); case 1: use(&n); case 2: real(0); case " label                \
    ": says(); } }"

static void a_hash_ignores_neighbours_and_debug_information(void **state) {
    (void)state;
    struct compiled old = compile(SAMPLE("", "a", "1.5", "4"), NULL);
    struct compiled new =
        compile(SAMPLE("void added(double x) {\n use(\"b\");\n real(x * 7); }\n", "a", "1.5", "4"), "-g");
    static const char *const names[] = {"says", "counts", "switches"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_int_equal(method(&old, names[i])->content_hash, method(&new, names[i])->content_hash);
    release(&old);
    release(&new);
}

static void a_hash_sees_strings_numbers_and_switch_tables(void **state) {
    (void)state;
    struct compiled old = compile(SAMPLE("", "a", "1.5", "4"), NULL), text = compile(SAMPLE("", "b", "1.5", "4"), NULL);
    struct compiled rest = compile(SAMPLE("", "a", "2.5", "5"), NULL);
    assert_int_not_equal(method(&old, "says")->content_hash, method(&text, "says")->content_hash);
    assert_int_not_equal(method(&old, "counts")->content_hash, method(&rest, "counts")->content_hash);
    assert_int_not_equal(method(&old, "switches")->content_hash, method(&rest, "switches")->content_hash);
    release(&old);
    release(&text);
    release(&rest);
}

static void inlined_and_folded_callees_are_listed(void **state) {
    (void)state;
    struct compiled compiled = compile("int use(int); static int deep(int n) { return use(n) + 1; }"
                                       "static int shallow(int n) { return deep(n) * 2; }" KEEP
                                       "int constant(void) { return 4; }" KEEP "int called(int n) { return use(n); }"
                                       "__attribute__((annotate(\"thaw_replaceable\"))) int open(void) { return 5; }"
                                       "int caller(int n) { return shallow(n) + constant() + called(n) + open(); }",
                                       "-fno-builtin");
    assert_true(took_in(&compiled, "caller", "shallow") && took_in(&compiled, "caller", "deep"));
    assert_true(took_in(&compiled, "caller", "constant"));
    assert_false(took_in(&compiled, "caller", "called") || took_in(&compiled, "caller", "open"));
    assert_int_equal(method(&compiled, "open")->flags, UNIT_REPLACEABLE);
    release(&compiled);
}

#define CALLEE(result)                                                                                                 \
    "int use(int);" KEEP "static int local(int dead, int n) { return use(n); }" KEEP                                   \
    "int callee(int a, int b) { return local(a, " result "); }"

static void signatures_are_those_after_optimisation(void **state) {
    (void)state;
    struct compiled both = compile(CALLEE("a + b"), NULL), other = compile(CALLEE("a - b"), NULL);
    struct compiled one = compile(CALLEE("a"), NULL);
    assert_string_equal(method(&both, "local")->signature, "cc8 i32 (i32)");
    assert_string_equal(method(&one, "callee")->signature, "i32 (i32, i32)");
    assert_int_equal(method(&both, "callee")->assumed_hash, method(&other, "callee")->assumed_hash);
    assert_int_not_equal(method(&both, "callee")->assumed_hash, method(&one, "callee")->assumed_hash);
    release(&both);
    release(&other);
    release(&one);
}

static void variables_have_names_sizes_and_kinds(void **state) {
    (void)state;
    struct compiled compiled = compile("const short table[3] = {1}; static _Thread_local long own;"
                                       "long *get(void) { return &own; } char *text(void) { return \"unnamed\"; }",
                                       NULL);
    const struct unit *unit = compiled.object.units.units;
    assert_string_equal(unit->source, "sample.c");
    assert_int_equal(unit->variable_count, 2);
    assert_string_equal(unit->variables[0].name, "table");
    assert_true(unit->variables[0].size == 6 && unit->variables[0].flags == UNIT_CONSTANT);
    assert_true(unit->variables[1].size == 8 && unit->variables[1].flags == (UNIT_LOCAL | UNIT_THREAD_LOCAL));
    release(&compiled);
}

static void a_cut_object_is_refused_by_name(void **state) {
    (void)state;
    struct compiled compiled = compile("int one(void) { return 1; }", NULL);
    for (size_t size = 0; size < compiled.bytes.size; size++) {
        struct object object;
        assert_int_equal(object_open("cut.o", compiled.bytes.bytes, size, &object), THAW_EFORMAT);
        assert_non_null(strstr(last_failure(), size < SELFMAG ? "cut.o: not an object" : "cut.o: the object is cut"));
    }
    release(&compiled);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hash_ignores_neighbours_and_debug_information),
        cmocka_unit_test(a_hash_sees_strings_numbers_and_switch_tables),
        cmocka_unit_test(inlined_and_folded_callees_are_listed),
        cmocka_unit_test(signatures_are_those_after_optimisation),
        cmocka_unit_test(variables_have_names_sizes_and_kinds),
        cmocka_unit_test(a_cut_object_is_refused_by_name),
    };
    if (compiler_create(&compiler))
        return 1;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    compiler_destroy(compiler);
    return failures;
}
