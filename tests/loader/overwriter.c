/*
 * Loads the object that the first argument names, and calls its `total`. The second argument says when the file is
 * damaged: "cut" and "rewritten" in the middle of the load, and "afterwards" before any of its code has run.
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <thaw/thaw.h>
#include <unistd.h>

static const char *path, *when;

static void damage(void) {
    static char noise[4096];
    int file = open(path, O_WRONLY);
    if (file < 0)
        _exit(2);
    off_t size = lseek(file, 0, SEEK_END);
    memset(noise, 0xa5, sizeof noise);
    for (off_t at = 0; at + (off_t)sizeof noise < size; at += sizeof noise)
        pwrite(file, noise, sizeof noise, at);
    if (strcmp(when, "rewritten") != 0)
        ftruncate(file, 0);
    close(file);
}

static long seed(void) {
    return 1;
}

static void *resolve(void *user, const char *name) {
    (void)user;
    if (strcmp(when, "afterwards") != 0)
        damage();
    return strcmp(name, "seed") == 0 ? (void *)seed : NULL;
}

int main(int argc, char **argv) {
    path = argv[1];
    when = argv[argc - 1];
    thaw_module *module;
    int status = thaw_load(path, &(thaw_load_options){.size = sizeof(thaw_load_options), .resolve = resolve}, &module);
    if (status) {
        printf("%s %s\n", status == THAW_EIO ? "EIO" : "?", thaw_error());
        return 0;
    }
    damage();
    thaw_set_budget(1);
    printf("%ld\n", ((long (*)(void))thaw_symbol(module, "total"))());
    return 0;
}
