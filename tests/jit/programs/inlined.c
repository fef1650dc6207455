/* Makes a lazy method hot, so that it inlines another. With arguments, it then drops what they name and replaces the
 * other, which takes the first one's code away. */
#define _GNU_SOURCE
#include "drop.h"

#include <assert.h>
#include <stdio.h>
#include <thaw/thaw.h>

static int seven(void) {
    return 7;
}

int main(int argc, char **argv) {
    static const char ir[] = "define i32 @inner() { ret i32 1 }"
                             "define i32 @outer() { %x = call i32 @inner()  %y = add i32 %x, 10  ret i32 %y }";
    thaw_module *module;
    assert(
        !thaw_load_bytes(ir, strlen(ir), &(thaw_load_options){sizeof(thaw_load_options), .flags = THAW_LAZY}, &module));
    int (*outer)(void) = thaw_symbol(module, "outer");
    for (int i = 0; argc == 1 && i < 100000; i++)
        assert(outer() == 11);
    thaw_method_info info = {sizeof info};
    assert(!thaw_describe(outer, &info) && info.tier == THAW_TIER_OPTIMISED);
    for (int i = 1; i < argc; i++)
        drop(argv[i]);
    assert(argc == 1 || !thaw_replace(thaw_symbol(module, "inner"), seven, NULL));
    printf("%d\n", outer());
    fflush(stdout);
    _exit(0);
}
