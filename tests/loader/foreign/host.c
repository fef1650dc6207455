/* Loads a foreign object through the API, calls `f`, tries to replace it, and unloads it. */
#include <stdio.h>
#include <thaw/thaw.h>

int host_variable = 40;

static void note_freed(void *user) {
    (void)user;
    puts("freed");
}

__attribute__((noinline)) static int use(const char *path) {
    thaw_module *module;
    if (thaw_load(path, &(thaw_load_options){.size = sizeof(thaw_load_options), .freed = note_freed}, &module))
        return fputs(thaw_error(), stderr), 1;
    int (*f)(int) = (int (*)(int))thaw_symbol(module, "f");
    int result = f(2);
    printf("%d %d\n", result, host_variable);
    if (thaw_replace((void *)f, (void *)use, NULL) == THAW_EFIXED)
        puts(thaw_error());
    thaw_unload(module);
    return 0;
}

int main(int argc, char **argv) {
    int status = use(argv[argc - 1]);
    thaw_collect();
    return status;
}
