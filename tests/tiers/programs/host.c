/* Loads lazy modules through the API. Prints "ok". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <thaw/thaw.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, thaw_error()), exit(1)))

static const char ir[] = "@total = internal global i32 0\n"
                         "declare void @never_used()\n"
                         "define i32 @add(i32 %x) {\n"
                         "  %old = load i32, ptr @total\n"
                         "  %new = add i32 %old, %x\n"
                         "  store i32 %new, ptr @total\n"
                         "  ret i32 %new\n"
                         "}\n"
                         "define i32 @seven(i32 %x) {\n"
                         "  ret i32 7\n"
                         "}\n";

typedef int function(int);
static function *wrapped;

static int wrapper(int x) {
    return -wrapped(x);
}

static thaw_method_info describe(function *method) {
    thaw_method_info info = {.size = sizeof info};
    CHECK(!thaw_describe(method, &info));
    return info;
}

static void use_module(uint32_t flags) {
    thaw_module *module;
    CHECK(!thaw_load_bytes(ir, strlen(ir), &(thaw_load_options){sizeof(thaw_load_options), .flags = flags}, &module));
    function *add = thaw_symbol(module, "add"), *seven = thaw_symbol(module, "seven");
    CHECK((describe(add).state == THAW_DECLARED) == !!flags);
    CHECK(add(2) == 2 && add(3) == 5);
    CHECK(describe(add).tier == (flags ? THAW_TIER_FIRST : 0) && describe(add).calls == (flags ? 2 : 0));
    CHECK((describe(seven).state == THAW_DECLARED) == !!flags);
    CHECK(!thaw_replace(seven, wrapper, (void **)&wrapped) && seven(0) == -7);
    CHECK(!thaw_advise(add, THAW_SEAL) && add(1) == 6);
    CHECK(!thaw_unload(module));
}

int main(void) {
    use_module(0);
    for (int i = 0; i < 20; i++)
        use_module(THAW_LAZY);
    CHECK(!thaw_trim());
    CHECK(!thaw_statistic("methods") && !thaw_statistic("resident_bytes") && !thaw_statistic("stored_bytes"));
    puts("ok");
    return 0;
}
