/* Built by thaw-cc, and uses the API on its own methods. Prints "ok", or fails an assertion. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>

#define CHECK(call) assert(!(call) || !fputs(thaw_error(), stderr))

int total = 40;
_Thread_local int mine = 5;
static const char *caller;
static int (*previous)(int);

__attribute__((noinline)) void note_caller(void) {
    thaw_location where = {.size = sizeof where};
    caller = thaw_find_pc(__builtin_return_address(0), &where) ? "" : where.name;
}

THAW_REPLACEABLE int scale(int x) {
    note_caller();
    return x * 2;
}

int small(int x) {
    return x + 1;
}

__attribute__((noinline)) int use(int x) {
    return small(scale(x));
}

static int wrapper(int x) {
    return previous(x) + 1000;
}

static int is_named(void *name, const thaw_method_info *info) {
    return strcmp(info->name, name) == 0;
}

static void *load(const char *source, const char *name, thaw_module *into) {
    thaw_module *module;
    thaw_load_options options = {.size = sizeof options, .name = "version.c", .into = into};
    CHECK(thaw_load_bytes(source, strlen(source), &options, &module));
    return thaw_symbol(module, name);
}

int main(int argc, char **argv) {
    (void)argv;
    assert(use(argc) == 3);
    thaw_method_info info = {.size = sizeof info};
    CHECK(thaw_describe(scale, &info));
    assert(strcmp(info.name, "scale") == 0 && strstr(info.module_name, "linked_host") && info.code_size);
    assert(thaw_symbol(info.module, "use") == (void *)use && thaw_each_method(NULL, is_named, "wrapper"));
    assert(thaw_unload(info.module) == THAW_EINVAL);
    assert(thaw_replace(small, abs, NULL) == THAW_EFIXED && strstr(thaw_error(), "'use'"));

    CHECK(thaw_replace(scale, wrapper, (void **)&previous) || thaw_trim());
    assert(use(argc) == 1003 && strcmp(caller, "scale") == 0);

    /* In the shared space, far from here. */
    CHECK(thaw_replace(scale, load("extern int total; int f(int x) { return total++; }", "f", NULL), NULL));
    assert(use(argc) == 41 && total == 41);

    /* In this module's own. */
    void *near = load("extern int total __attribute__((visibility(\"hidden\"))); extern _Thread_local int mine;"
                      "void note_caller(void); int small(int);"
                      "int near(int x) { note_caller(); return small(total + mine++); }",
                      "near", info.module);
    CHECK(thaw_replace(scale, near, NULL) || thaw_trim());
    assert(use(argc) == 48 && mine == 6 && strcmp(caller, "near") == 0);

    CHECK(thaw_replace(scale, NULL, NULL) || thaw_trim());
    assert(use(argc) == 3 && strcmp(caller, "scale") == 0);

    CHECK(thaw_advise(scale, THAW_SEAL));
    int (*direct)(int) = load("int scale(int); int direct(int x) { return -scale(x); }", "direct", info.module);
    CHECK(thaw_set_budget(64) || thaw_trim());
    assert(direct(4) == -8);
    puts("ok");
}
