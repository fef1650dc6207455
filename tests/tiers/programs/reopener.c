/* Opens, calls and closes plugin.so many times. Prints how many pages the process grew by after the first tenth. */
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long resident_pages(void) {
    char text[128];
    FILE *file = fopen("/proc/self/statm", "r");
    assert(file && fgets(text, sizeof text, file) && !fclose(file));
    return strtol(strchr(text, ' '), NULL, 10);
}

int main(int argc, char **argv) {
    long count = strtol(argv[argc - 1], NULL, 10), before = 0;
    for (int i = 0; i < count; i++) {
        void *library = dlopen("./plugin.so", RTLD_NOW);
        assert(library && ((int (*)(int))dlsym(library, "f3"))(i) == 3 * i && !dlclose(library));
        if (i == count / 10)
            before = resident_pages();
    }
    printf("%ld\n", resident_pages() - before);
    return 0;
}
