/* Loads a lazy module, gives up what its arguments name, and makes first calls. "call" makes one in between, "tier"
 * prints the tier of the last that was called, and "pause" waits for a line of input. "load" loads the module there,
 * and not at the start; "load=FILE" takes it from a file. */
#define _GNU_SOURCE
#include "drop.h"

#include <stdio.h>
#include <thaw/thaw.h>

static int (*functions[3])(void);
static int call_count;

static void print(int number) {
    printf("%d\n", number);
    fflush(stdout);
}

static void load(const char *path) {
    static const char ir[] =
        "define i32 @a() { ret i32 1 } define i32 @b() { ret i32 2 } define i32 @c() { ret i32 3 }";
    const thaw_load_options options = {sizeof options, .flags = THAW_LAZY};
    thaw_module *module;
    if (path ? thaw_load(path, &options, &module) : thaw_load_bytes(ir, strlen(ir), &options, &module)) {
        fprintf(stderr, "%s\n", thaw_error());
        _exit(1);
    }
    for (int i = 0; i < 3; i++)
        functions[i] = thaw_symbol(module, (char[]){(char)('a' + i), 0});
    call_count = 0;
}

static int last_tier(void) {
    thaw_method_info info = {sizeof info};
    return thaw_describe(functions[call_count - 1], &info) ? -1 : (int)info.tier;
}

int main(int argc, char **argv) {
    bool loads_later = false;
    for (int i = 1; i < argc; i++)
        loads_later |= !strncmp(argv[i], "load", strlen("load"));
    if (!loads_later)
        load(NULL);
    for (int i = 1; i < argc; i++) {
        if (!strncmp(argv[i], "load", strlen("load")))
            load(strchr(argv[i], '=') ? strchr(argv[i], '=') + 1 : NULL);
        else if (!strcmp(argv[i], "call"))
            print(functions[call_count++]());
        else if (!strcmp(argv[i], "tier"))
            print(last_tier());
        else if (!strcmp(argv[i], "pause"))
            getchar();
        else
            drop(argv[i]);
    }
    _exit(0);
}
