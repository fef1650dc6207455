/* Loads an object of bench/scale.py's, calls each of its methods, and trims. */
#include "probe.h"

#include <thaw/thaw.h>
#include <unistd.h>

static double cpu_seconds(void) {
    return (double)clock() / CLOCKS_PER_SEC;
}

static long peak_kib(void) {
    FILE *file = fopen("/proc/self/status", "r");
    if (!file)
        err(1, "/proc/self/status");
    long kib = 0;
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, "VmHWM:", strlen("VmHWM:")))
            kib = strtol(line + strlen("VmHWM:"), NULL, 10);
    fclose(file);
    return kib;
}

static int call(void *user, const thaw_method_info *info) {
    (void)user;
    if (strcmp(info->name, "main") != 0)
        ((int (*)(int))info->method)(1);
    return 0;
}

int main(int argc, char **argv) {
    thaw_module *module;
    double start = cpu_seconds();
    if (argc != 2 || thaw_load(argv[1], NULL, &module))
        errx(1, "%s", thaw_error());
    printf("load_seconds %f\n", cpu_seconds() - start);
    printf("load_kib %ld\n", peak_kib());
    thaw_each_method(module, call, NULL);
    start = cpu_seconds();
    thaw_trim();
    printf("trim_seconds %f\n", cpu_seconds() - start);
    printf("trim_kib %ld\n", anonymous_kib(getpid()));
    if (thaw_statistic("evictions") < thaw_statistic("methods") - 1)
        errx(1, "the trim left methods resident");
    return 0;
}
