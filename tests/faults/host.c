/*
 * Goes through a module's life once with a fault, and once more without. The first may fail, but must say why. The
 * second must work, and what Thaw then holds is printed, to be compared with a run that had no fault at all.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>
#include <thaw/thaw.h>

static const char *path;
static thaw_load_options options = {.size = sizeof options};

static int answer(int which, int value) {
    return which + value;
}

static void expect(int value, int expected) {
    if (value != expected)
        errx(3, "a method returned %d and not %d", value, expected);
}

/* A call cannot fail, so each follows a prefetch, which can. */
static int prefetch(void *user, const thaw_method_info *info) {
    (void)user;
    return thaw_advise(info->method, THAW_PREFETCH);
}

static int use(thaw_module *module) {
    int (*choose)(int, int) = (int (*)(int, int))thaw_symbol(module, "choose"), (*previous)(int, int);
    int status = thaw_trim();
    if (status || (status = thaw_each_method(module, prefetch, NULL)))
        return status;
    expect(choose(1, 10), 23);
    status = thaw_replace((void *)choose, (void *)answer, (void **)&previous);
    expect(choose(1, 10), status ? 23 : 11);
    if (status || (status = thaw_advise((void *)previous, THAW_PREFETCH)))
        return status;
    expect(previous(1, 10), 23);
    return thaw_replace((void *)choose, NULL, NULL);
}

static int live(void) {
    thaw_module *module = NULL;
    int status = thaw_load(path, &options, &module);
    if (!status)
        status = use(module);
    if (status)
        fprintf(stderr, "error: %s\n", thaw_error());
    thaw_unload(module);
    return status;
}

static int count_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        err(3, "/proc/self/fd");
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    void (*stop_failing)(void) = (void (*)(void))dlsym(RTLD_DEFAULT, "stop_failing");
    if (argc < 2 || !stop_failing)
        errx(3, "preload failing_malloc, and name a module and any arguments of its load");
    path = argv[1];
    options.arguments = (const char *const *)argv + 2;
    int status = live();
    stop_failing();
    if (live() || thaw_trim())
        return 3;
    /* So that every run ends up holding a message. */
    thaw_statistic("none");
    static const char *const names[] = {"methods", "resident_bytes", "stored_bytes", "retired_modules"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        printf("%s %ld\n", names[i], (long)thaw_statistic(names[i]));
    printf("descriptors %d\n", count_descriptors());
    return status ? 1 : 0;
}
