/* Constructors and destructors: the runtime's own, and its part in each linked module's. Page-in needs none of them. */
#include "pagein/linked.h"
#include "pagein/lock.h"
#include "pagein/options.h"
#include "pagein/report.h"
#include "pagein/stacks.h"
#include "pagein/text.h"

#include <dlfcn.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <sys/auxv.h>

static bool asks_for_libthaw(char *const *environment) {
    for (; environment && *environment; environment++)
        if (text_equals(*environment, "THAW_CONTROL=1") || text_equals(*environment, "THAW_TIER=1"))
            return true;
    return false;
}

/* Its constructor starts the feature. Where only the runtime is installed, the program runs as it was built. */
static void bring_in_libthaw(void) {
    static const char name[] = "libthaw.so.1";
    char path[PATH_MAX + sizeof name];
    Dl_info self;
    if (!dladdr(name, &self) || !realpath(self.dli_fname, path))
        return;
    char *file = path + text_length(path);
    while (file[-1] != '/')
        file--;
    text_put(file, name);
    if (!dlopen(path, RTLD_NOW | RTLD_NODELETE))
        dlerror();
}

/* glibc hands constructors the environment, so a program that defines getenv() is not called before its time. */
__attribute__((constructor)) static void start_runtime(int argc, char **argv, char **environment) {
    (void)argc;
    (void)argv;
    int saved_errno = errno;
    stacks_note_first_thread();
    if (!getauxval(AT_SECURE)) {
        options_read_environment(environment);
        if (asks_for_libthaw(environment))
            bring_in_libthaw();
    }
    errno = saved_errno;
}

/* The library is never unloaded, so this runs at exit, after the destructors of all that use it. */
__attribute__((destructor)) static void end_runtime(void) {
    report_stats();
}

static int64_t attach_step(void *header) {
    linked_apply_options(linked_attach(header));
    return 0;
}

void attach_module(struct linked_header *header) {
    run_locked(attach_step, header);
}

static int64_t detach_step(void *module) {
    linked_detach(module);
    return 0;
}

void detach_module(struct linked_header *header) {
    struct module *module = heap_at((heap_ref)header->runtime);
    if (!module)
        return;
    report_profile(module);
    run_locked(detach_step, module);
}
