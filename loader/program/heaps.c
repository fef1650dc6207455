#include "loader/program/heaps.h"

#include "loader/program/scope.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The C library's functions that allocate when Thaw calls them: a result that Thaw frees, state that a later one of
 * these frees, or scratch memory. Stream functions are not listed, since any first use allocates the buffer. */
/* clang-format off */
#define ALLOCATING_FUNCTIONS(X) \
    X(strdup) X(strndup) X(vasprintf) X(__vasprintf_chk) X(realpath) X(get_current_dir_name) X(getcwd) \
    X(qsort) X(qsort_r) X(tsearch) X(tdelete) X(opendir) X(fdopendir) X(closedir)
/* clang-format on */

/* None of the functions has more arguments, or any that is not a pointer or an integer. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e
#define ARGUMENTS a, b, c, d, e
typedef uintptr_t any_function(PARAMETERS);

static _Thread_local unsigned thaw_call_depth __attribute__((tls_model("initial-exec")));

/* ---- The C library's side ---- */

static struct allocator {
    void *(*malloc)(size_t), *(*calloc)(size_t, size_t), *(*realloc)(void *, size_t);
    void (*free)(void *);
} program;

static void *choose_malloc(size_t size) {
    return thaw_call_depth ? malloc(size) : program.malloc(size);
}

static void *choose_calloc(size_t count, size_t size) {
    return thaw_call_depth ? calloc(count, size) : program.calloc(count, size);
}

static void *choose_realloc(void *block, size_t size) {
    return thaw_call_depth ? realloc(block, size) : program.realloc(block, size);
}

static void choose_free(void *block) {
    (thaw_call_depth ? free : program.free)(block);
}

/* ---- Thaw's side ---- */

static uintptr_t call_as_thaw(any_function *function, PARAMETERS) {
    thaw_call_depth++;
    uintptr_t result = function(ARGUMENTS);
    thaw_call_depth--;
    return result;
}

#define X(name)                                                                                                        \
    static any_function *original_##name;                                                                              \
    static uintptr_t wrap_##name(PARAMETERS) {                                                                         \
        return call_as_thaw(original_##name, ARGUMENTS);                                                               \
    }
ALLOCATING_FUNCTIONS(X)
#undef X

static int wrap_asprintf(char **out, const char *format, ...) {
    va_list list;
    va_start(list, format);
    int length = (int)wrap_vasprintf((uintptr_t)out, (uintptr_t)format, (uintptr_t)list, 0, 0);
    va_end(list);
    return length;
}

/* What _FORTIFY_SOURCE makes of asprintf(). */
static int wrap___asprintf_chk(char **out, int level, const char *format, ...) {
    va_list list;
    va_start(list, format);
    int length = (int)wrap___vasprintf_chk((uintptr_t)out, (uintptr_t)level, (uintptr_t)format, (uintptr_t)list, 0);
    va_end(list);
    return length;
}

/* The first dlerror() returns the thread's message, and the second frees it. */
static void free_dlerror(void) {
    dlerror();
    dlerror();
}

/* A failed dlsym() allocates a message, which the thread's next lookup frees even if the program makes that one. */
static uintptr_t look_up_as_thaw(any_function *function, PARAMETERS) {
    free_dlerror();
    thaw_call_depth++;
    uintptr_t result = function(ARGUMENTS);
    free_dlerror();
    thaw_call_depth--;
    return result;
}

static any_function *original_dlsym, *original_dlvsym;

static uintptr_t wrap_dlsym(PARAMETERS) {
    return look_up_as_thaw(original_dlsym, ARGUMENTS);
}

static uintptr_t wrap_dlvsym(PARAMETERS) {
    return look_up_as_thaw(original_dlvsym, ARGUMENTS);
}

/* ---- Setting up ---- */

struct stand_in {
    const char *name;
    void *function;
    any_function **original; /* where it finds the function that it wraps, or NULL */
};

#define WRAPPER(name) {#name, wrap_##name, &original_##name},
static const struct stand_in for_thaw[] = {{"asprintf", wrap_asprintf, NULL},
                                           {"__asprintf_chk", wrap___asprintf_chk, NULL},
                                           WRAPPER(dlsym) WRAPPER(dlvsym) ALLOCATING_FUNCTIONS(WRAPPER)};

static const struct stand_in for_libc[] = {{"malloc", choose_malloc, NULL},
                                           {"calloc", choose_calloc, NULL},
                                           {"realloc", choose_realloc, NULL},
                                           {"free", choose_free, NULL}};

static void *program_function(const char *name, void *otherwise) {
    const Elf64_Sym *symbol = scope_find(name);
    return symbol ? (void *)scope_address(symbol) : otherwise;
}

bool heaps_separate(void) {
    program = (struct allocator){program_function("malloc", malloc), program_function("calloc", calloc),
                                 program_function("realloc", realloc), program_function("free", free)};
    if (program.malloc == malloc && program.calloc == calloc && program.realloc == realloc && program.free == free)
        return false;
    for (size_t i = 0; i < COUNT_OF(for_thaw); i++)
        if (for_thaw[i].original)
            *for_thaw[i].original = dlsym(RTLD_DEFAULT, for_thaw[i].name);
    free_dlerror();
    return true;
}

static void *find_stand_in(const struct stand_in *list, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (!strcmp(name, list[i].name))
            return list[i].function;
    return NULL;
}

void *heaps_function_for_thaw(const char *name) {
    return find_stand_in(for_thaw, COUNT_OF(for_thaw), name);
}

void *heaps_function_for_libc(const char *name) {
    return find_stand_in(for_libc, COUNT_OF(for_libc), name);
}
