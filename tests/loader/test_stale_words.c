/* Memory is full of stale pointers into code. Only one at the exact end of a call can be a return address. */
#include "tests/loader/support.h"

enum { BYTES_OF_MOVABS = 2, IMMEDIATE_SIZE = 8 };

/* Each is hidden in the immediate of a `movabs`, where it never runs. */
static const struct {
    const char *bytes;
    size_t length;
} calls[] = {
    {"0xff, 0xd0, 0, 0, 0, 0, 0, 0", 2},    /* call *%rax */
    {"0xff, 0xd4, 0, 0, 0, 0, 0, 0", 2},    /* call *%rsp */
    {"0xff, 0x17, 0, 0, 0, 0, 0, 0", 2},    /* call *(%rdi) */
    {"0xff, 0x14, 0x24, 0, 0, 0, 0, 0", 3}, /* call *(%rsp) */
    {"0xff, 0x55, 0, 0, 0, 0, 0, 0", 3},    /* call *0(%rbp) */
    {"0xff, 0x54, 0x25, 0, 0, 0, 0, 0", 4}, /* call *0(%rbp,%riz) */
    {"0xe8, 0, 0, 0, 0, 0, 0, 0", 5},       /* call . + 5 */
    {"0xff, 0x15, 0, 0, 0, 0, 0, 0", 6},    /* call *0(%rip) */
    {"0xff, 0x90, 0, 0, 0, 0, 0, 0", 6},    /* call *0(%rax), with a long displacement */
    {"0xff, 0x14, 0xc5, 0, 0, 0, 0, 0", 7}, /* call *0(,%rax,8) */
    {"0xff, 0x94, 0x24, 0, 0, 0, 0, 0", 7}, /* call *0(%rsp), with a long displacement */
};

/* The margins keep out anything that could pass for saved flags. */
static struct {
    char before[512];
    const char *volatile words[IMMEDIATE_SIZE];
    char after[512];
} stale;

static __attribute__((noinline)) void point_at_each_byte(thaw_module *module) {
    const char *immediate = ((const char *(*)(void))symbol(module, "f"))() + BYTES_OF_MOVABS;
    for (size_t i = 0; i < IMMEDIATE_SIZE; i++)
        stale.words[i] = immediate + i;
}

TEST(only_the_end_of_a_call_keeps_a_module) {
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        char ir[256];
        snprintf(ir, sizeof ir,
                 "define ptr @f() { %%p = call ptr asm sideeffect \"lea 0(%%rip), $0; .byte 0x48, 0xba, %s\","
                 " \"=&r,~{rdx}\"()  ret ptr %%p }",
                 calls[i].bytes);
        struct host host = {0};
        thaw_module *module = load(ir, HOSTED(&host));
        point_at_each_byte(module);
        assert_ok(thaw_unload(module));
        clear_stack();
        assert_kept(&host);
        stale.words[calls[i].length] = NULL;
        collect_until_freed(&host);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_the_end_of_a_call_keeps_a_module)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
