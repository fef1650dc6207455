/* A host that loads the objects named by its arguments in turn, each into the place of the one before. */
#include <stdio.h>
#include <stdlib.h>
#include <thaw/thaw.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        thaw_module *module;
        if (thaw_load(argv[i], NULL, &module)) {
            fprintf(stderr, "%s\n", thaw_error());
            return EXIT_FAILURE;
        }
        printf("%s gives %d\n", argv[i], ((int (*)(int))thaw_symbol(module, "entry"))(i));
        thaw_unload(module);
        thaw_trim();
    }
}
