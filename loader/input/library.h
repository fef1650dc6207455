/* Finds native libraries as a linker does, and symbols in them and in the process as ld.so does. */
#ifndef THAW_LOADER_INPUT_LIBRARY_H
#define THAW_LOADER_INPUT_LIBRARY_H

#include "base/buffer.h"

struct library {
    void *handle;
    bool is_new;       /* the process did not have it before */
    bool may_allocate; /* its malloc() can take the place of the C library's, which only `thaw run` can arrange */
};

/* None of this may be called under the loader's lock. */

/* Sets `path` to the file that -l`name` means. `folders` are those of -L, as an array of strings. The path is empty for
 * a library that needs no loading. */
int library_find(const char *name, const struct buffer *folders, struct buffer *path);

/* Whether the bytes start as a shared library does. */
bool is_shared_library(const void *bytes, size_t size);

/* Adds to `libraries`, an array of struct library. `path` has a slash, without which dlopen() would search. */
int library_open(const char *path, bool is_global, struct buffer *libraries);
void libraries_close(struct buffer *libraries);

/* Returns the libraries of LD_PRELOAD, as an array of struct library. */
const struct buffer *preloaded_libraries(void);

/* Returns the address that a program linked with the libraries would see, or NULL. For a thread-local variable, it is
 * the calling thread's. */
void *native_symbol(const struct buffer *libraries, const char *name);

/* NULL unless the library itself defines the name. */
void *library_own_symbol(void *handle, const char *name);

/* dlsym(), leaving no error behind for the host's dlerror(). The name may end in @VERSION, as .symver makes it. */
void *quiet_dlsym(void *handle, const char *name);

#endif
