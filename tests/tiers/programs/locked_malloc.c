/* Preloaded. After forbid_malloc(), any use of the allocator ends the process, where a real one might deadlock. */
#include <stdbool.h>
#include <stddef.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void __libc_free(void *memory);

static bool is_forbidden;

void forbid_malloc(void) {
    is_forbidden = true;
}

static void check(void) {
    if (is_forbidden)
        _exit(2);
}

void *malloc(size_t size) {
    check();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    check();
    return __libc_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
    check();
    return __libc_realloc(memory, size);
}

void free(void *memory) {
    check();
    __libc_free(memory);
}
