/* What the fuzz targets share. */
#ifndef THAW_TESTS_FUZZ_FUZZ_H
#define THAW_TESTS_FUZZ_FUZZ_H

#include "base/bytes.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Exactly as large as asked, so that the sanitizer sees a step past the end. */
static inline void *allocate(size_t size) {
    void *memory = malloc(size); /* NOLINT(clang-analyzer-optin.portability.UnixAPI): 0 is meant */
    assert(memory);
    return memory;
}

static inline char *string_of(const uint8_t *bytes, size_t size) {
    char *string = strndup((const char *)bytes, size);
    assert(string);
    return string;
}

/* The path of a file that holds the bytes until the next call. */
static inline const char *file_of(const void *bytes, size_t size) {
    static char path[32];
    static int descriptor;
    if (!descriptor) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    bool written = !ftruncate(descriptor, (off_t)size) && pwrite(descriptor, bytes, size, 0) == (ssize_t)size;
    assert(written);
    return path;
}

/* load.c. Takes an object or archive as far as a load goes before any of its code runs, and moves its methods. */
void load_without_running(const uint8_t *bytes, size_t size);

#endif
