#include "cli/run/program.h"

#include "base/strings.h"
#include "cli/commands.h"
#include "cli/run/origin.h"
#include "format/program.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* The program's thread-local storage. It is in .tdata because ld.so initialises each thread's copy from there, and the
 * loader writes the program's initial values there. */
static _Thread_local _Alignas(PROGRAM_TLS_ALIGNMENT) char tls_room[PROGRAM_TLS_SIZE] __attribute__((section(".tdata")));

/* RTLD_NEXT searches what follows the caller's file, so these must not be tail calls. */
static void *look_up(void *handle, const char *name) {
    void *volatile address = dlsym(handle, name);
    return address;
}

static void *look_up_version(void *handle, const char *name, const char *version) {
    void *volatile address = dlvsym(handle, name, version);
    return address;
}

static void *resolve(void *user, const char *name) {
    (void)user;
    return !strcmp(name, "dlsym")    ? (void *)look_up
           : !strcmp(name, "dlvsym") ? (void *)look_up_version
                                     : origin_function(name);
}

void load_as_program(int argc, char **argv, thaw_load_options *options) {
    static struct program_start start;
    const char *name = same_text(argv[0], "-") ? NULL : strdup(argv[0]);
    start = (struct program_start){tls_room, name, name ? realpath(name, NULL) : NULL, argc, argv};
    origin_set(start.path);
    options->flags |= THAW_GLOBAL | LOAD_AS_PROGRAM;
    options->resolve = resolve;
    options->user = &start;
}

int check_not_restarted(void) {
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (!path || !is_one_of(path, "/proc/* /dev/fd/*") || !ends_with(path, "/exe"))
        return 0;
    return report_failure("%s: a program under 'thaw run' has no executable to run again; link it with thaw-cc", path);
}
