/* A host that loads the objects named by its arguments in turn, each into the place of the one before. It waits in
 * the first for a line of input, if there is any to wait for. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <thaw/thaw.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        thaw_module *module;
        if (thaw_load(argv[i], NULL, &module)) {
            fprintf(stderr, "%s\n", thaw_error());
            return EXIT_FAILURE;
        }
        int (*entry)(int) = (int (*)(int))thaw_symbol(module, "entry");
        if (i == 1) {
            prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
            entry(0);
            puts("waiting");
            fflush(stdout);
            getchar();
        }
        printf("%s gives %d\n", argv[i], entry(i));
        thaw_unload(module);
        thaw_trim();
    }
}
