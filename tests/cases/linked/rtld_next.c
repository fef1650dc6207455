/* Checks that dlsym(RTLD_NEXT), which looks at its caller's address, finds the library's version of a function that the
 * program wraps. */
#define _GNU_SOURCE
#include "../churn.h"
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint32_t state = 1;
static int wrapped;

/* The wrappers look the next definition up on every call. */
NOINLINE long a64l(const char *text) {
    state = churn(16 * wrapped++, 16, state);
    long (*next)(const char *) = (long (*)(const char *))dlsym(RTLD_NEXT, "a64l");
    return next && next != a64l ? next(text) + 1000000 : -1;
}

NOINLINE int strverscmp(const char *a, const char *b) {
    state = churn(16 * wrapped++, 16, state);
    int (*next)(const char *, const char *) = (int (*)(const char *, const char *))dlsym(RTLD_NEXT, "strverscmp");
    return next && next != strverscmp ? (next(a, b) < 0 ? -5 : 5) : 0;
}

/* An address inside a running function belongs to the same file as the program's data. */
static NOINLINE int caller_is_in_program(void) {
    Dl_info code, data;
    return dladdr(__builtin_return_address(0), &code) && dladdr(&state, &data) && code.dli_fbase == data.dli_fbase;
}

#define DEFINE(n)                                                                                                      \
    static NOINLINE int look_up_##n(void) {                                                                            \
        state = churn(16 * n, 16, state);                                                                              \
        void *next = dlsym(RTLD_NEXT, "a64l");                                                                         \
        void *first = dlsym(RTLD_DEFAULT, "a64l");                                                                     \
        return caller_is_in_program() && next && next != first && first == (void *)a64l;                               \
    }
REPEAT8(DEFINE)

int main(void) {
    for (int round = 0; round < 3; round++) {
        int right = 0;
#define LOOK_UP(n) right += look_up_##n();
        REPEAT8(LOOK_UP)
        long decoded = OPAQUE(&a64l)("z1");
        int order = OPAQUE(&strverscmp)("file9", "file10");
        state = churn_all(state);
        printf("lookups right %d of 8, a64l %ld, strverscmp %d, state %08x\n", right, decoded, order, state);
    }
    return 0;
}
