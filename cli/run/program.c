#include "cli/run/program.h"

#include "cli/commands.h"
#include "format/program.h"

#include <dlfcn.h>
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
    return !strcmp(name, "dlsym") ? (void *)look_up : !strcmp(name, "dlvsym") ? (void *)look_up_version : NULL;
}

void load_as_program(thaw_load_options *options) {
    options->flags |= THAW_GLOBAL | LOAD_AS_PROGRAM;
    options->resolve = resolve;
    options->user = tls_room;
}

int check_not_restarted(void) {
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (!path || strcmp(path, "/proc/self/exe") != 0)
        return 0;
    return report_failure("/proc/self/exe: a program under 'thaw run' has no executable to run again; link it with "
                          "thaw-cc");
}
