/* Most of ORC's functions cannot report a failure, so running out of memory ends the process, as it does in LLVM. */
#ifndef THAW_ORC_MEMORY_H
#define THAW_ORC_MEMORY_H

#include "base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline _Noreturn void give_up(const char *cause) {
    fprintf(stderr, "libthaw-orc: %s\n", cause);
    abort();
}

static inline void *allocated(void *memory) {
    if (!memory)
        give_up("out of memory");
    return memory;
}

/* A new struct on the heap, from its initialisers. */
#define NEW(type, ...) ((type *)memcpy(allocated(malloc(sizeof(type))), &(type){__VA_ARGS__}, sizeof(type)))

/* Adds an item to a buffer that serves as an array. */
#define APPEND(buffer, type, ...) (*(type *)allocated(BUFFER_PUSH(buffer, type)) = (__VA_ARGS__))

static inline char *copy_text(const char *text) {
    return allocated(strdup(text));
}

static inline const char *text_of(const struct buffer *buffer) {
    return buffer->bytes ? (const char *)buffer->bytes : "";
}

#endif
