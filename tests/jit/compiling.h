/* What the tests of compiling share. */
#ifndef THAW_TESTS_JIT_COMPILING_H
#define THAW_TESTS_JIT_COMPILING_H

#include "tests/loader/support.h"

#include <sys/mman.h>

/* Returns the text, which lasts until the next call. */
static inline const char *compiled(const char *text, const thaw_load_options *options, int form) {
    static void *output;
    size_t size;
    free(output);
    output = NULL;
    assert_ok(thaw_compile(text, text ? strlen(text) : 0, options, form, &output, &size));
    assert_int_equal(strlen(output), size);
    return output;
}

static inline bool has(const char *text, const char *part) {
    return strstr(text, part);
}

/* Returns the path of a file in memory, which lasts as long as the test. The helper cannot open it, so it is for IR. */
static inline const char *file_of(const char *text) {
    static char paths[32][32];
    static size_t count;
    int file = memfd_create("ir", MFD_CLOEXEC);
    assert_true(count < 32 && dprintf(file, "%s", text) > 0);
    snprintf(paths[count], sizeof *paths, "/proc/self/fd/%d", file);
    return paths[count++];
}

static char warnings[1024];

static inline void note_warnings(void *user, const char *text) {
    (void)user;
    snprintf(warnings, sizeof warnings, "%s", text);
}

static inline void watch_warnings(void) {
    warnings[0] = 0;
    assert_ok(thaw_set_hooks(&(thaw_hooks){sizeof(thaw_hooks), .warned = note_warnings}));
}

#endif
