/* Loads a lazy module, gives up what its arguments name, and makes first calls. "call" makes one in between, and
 * "pause" waits for a line of input. */
#define _GNU_SOURCE
#include "drop.h"

#include <stdio.h>
#include <thaw/thaw.h>

static int (*functions[3])(void);

static void call_next(void) {
    static int count;
    printf("%d\n", functions[count++]());
    fflush(stdout);
}

int main(int argc, char **argv) {
    static const char ir[] =
        "define i32 @a() { ret i32 1 } define i32 @b() { ret i32 2 } define i32 @c() { ret i32 3 }";
    thaw_module *module;
    if (thaw_load_bytes(ir, strlen(ir), &(thaw_load_options){sizeof(thaw_load_options), .flags = THAW_LAZY}, &module))
        return 1;
    for (int i = 0; i < 3; i++)
        functions[i] = thaw_symbol(module, (char[]){(char)('a' + i), 0});
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "call"))
            call_next();
        else if (!strcmp(argv[i], "pause"))
            getchar();
        else
            drop(argv[i]);
    }
    _exit(0);
}
