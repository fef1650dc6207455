#include "cli/run/origin.h"

#include "base/strings.h"

#include <ctype.h>
#include <dlfcn.h>
#include <limits.h>
#include <unistd.h>

static char origin[PATH_MAX];

void origin_set(const char *path) {
    if (path) {
        size_t length = (size_t)(strrchr(path, '/') - path);
        memcpy(origin, path, length ? length : strlen("/"));
    } else if (!getcwd(origin, sizeof origin)) {
        *origin = 0;
    }
}

/* One of the program's libraries may define the function, which this file was bound too early to see. */
#define BOUND(function) ((__typeof__(function) *)dlsym(RTLD_DEFAULT, #function))

/* Of the token at the start of the text, or 0. */
static size_t token_length(const char *text) {
    if (starts_with(text, "${ORIGIN}"))
        return strlen("${ORIGIN}");
    size_t length = strlen("$ORIGIN");
    return starts_with(text, "$ORIGIN") && !isalnum((unsigned char)text[length]) && text[length] != '_' ? length : 0;
}

/* A path that does not fit is cut at a length that the kernel refuses. */
__attribute__((noinline)) static void *open_expanded(Lmid_t space, const char *path, int flags) {
    char expanded[2 * PATH_MAX], *to = expanded;
    while (*path && to - expanded < PATH_MAX) {
        size_t length = token_length(path);
        to = length ? stpcpy(to, origin) : mempcpy(to, path, 1);
        path += length ? length : 1;
    }
    *to = 0;
    return space == LM_ID_BASE ? BOUND(dlopen)(expanded, flags) : BOUND(dlmopen)(space, expanded, flags);
}

static bool needs_expanding(const char *path) {
    return path && strchr(path, '/') && strchr(path, '$');
}

/* These end in tail calls, so that ld.so does not search thaw's own run path. */
static void *open_library(const char *path, int flags) {
    return needs_expanding(path) ? open_expanded(LM_ID_BASE, path, flags) : BOUND(dlopen)(path, flags);
}

static void *open_library_in(Lmid_t space, const char *path, int flags) {
    return needs_expanding(path) ? open_expanded(space, path, flags) : BOUND(dlmopen)(space, path, flags);
}

static int describe_library(void *handle, int request, void *out) {
    if (request != RTLD_DI_ORIGIN || handle != dlopen(NULL, RTLD_LAZY))
        return BOUND(dlinfo)(handle, request, out);
    memcpy(out, origin, strlen(origin) + 1);
    return 0;
}

void *origin_function(const char *name) {
    return same_text(name, "dlopen")    ? (void *)open_library
           : same_text(name, "dlmopen") ? (void *)open_library_in
           : same_text(name, "dlinfo")  ? (void *)describe_library
                                        : NULL;
}
