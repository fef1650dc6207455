/* These programs check themselves, and so pass with any correct compiler. */
#ifndef THAW_TESTS_AOTC_CHECK_H
#define THAW_TESTS_AOTC_CHECK_H

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define METHOD __attribute__((noinline))

/* A value that the optimiser cannot know. */
static inline int opaque(int value) {
    volatile int hidden = value;
    return hidden;
}

#endif
