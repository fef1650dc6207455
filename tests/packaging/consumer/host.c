/* Loads a file, and calls it before and after an eviction. */
#include <stdio.h>
#include <thaw/thaw.h>

int main(int argc, char **argv) {
    thaw_module *module;
    if (argc != 2 || thaw_load(argv[1], NULL, &module))
        return fprintf(stderr, "%s\n", thaw_error()), 1;
    int (*square)(int) = (int (*)(int))thaw_symbol(module, "square");
    int before = square(3);
    if (thaw_trim())
        return fprintf(stderr, "%s\n", thaw_error()), 1;
    printf("%d\n", before + square(4));
    return thaw_unload(module) != 0;
}
