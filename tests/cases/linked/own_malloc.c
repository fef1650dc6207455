/* Checks that a program's own malloc and memcpy can make first calls, with the allocator's lock held, and are never
 * re-entered. */
#define _GNU_SOURCE
#include "../churn.h"
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Alignas(4096) unsigned char arena[64 << 20];
static size_t used;
static unsigned allocations;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static _Thread_local volatile int allocating, copying;

static NOINLINE void enter(volatile int *inside) {
    static const char message[] = "re-entered\n";
    if (*inside)
        _exit(write(STDOUT_FILENO, message, sizeof message - 1) < 0 ? 3 : 2);
    *inside = 1;
}

/* Memory is never reused, so it is always zero. A block's size is kept just below it. */
static NOINLINE void *take(size_t alignment, size_t size) {
    void *block = 0;
    if (alignment < 16)
        alignment = 16;
    enter(&allocating);
    while (atomic_flag_test_and_set(&lock))
        sched_yield();
    churn(8 * allocations++, 8, 0);
    uintptr_t base = (uintptr_t)arena;
    size_t start = ((base + used + sizeof size + alignment - 1) & -alignment) - base;
    if (start <= sizeof arena && size <= sizeof arena - start) {
        block = arena + start;
        __builtin_memcpy_inline(arena + start - sizeof size, &size, sizeof size);
        used = start + size;
    } else {
        errno = ENOMEM;
    }
    atomic_flag_clear(&lock);
    allocating = 0;
    return block;
}

NOINLINE void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    enter(&copying);
    churn((unsigned)size, 4, 0);
    for (size_t i = 0; i < size; i++)
        ((volatile unsigned char *)to)[i] = ((const unsigned char *)from)[i];
    copying = 0;
    return to;
}

NOINLINE size_t malloc_usable_size(void *block) {
    size_t size = 0;
    if (block)
        __builtin_memcpy_inline(&size, arena + ((uintptr_t)block - (uintptr_t)arena) - sizeof size, sizeof size);
    return size;
}

void *malloc(size_t size) {
    return take(16, size);
}
void *memalign(size_t alignment, size_t size) {
    return take(alignment, size);
}
void *aligned_alloc(size_t alignment, size_t size) {
    return take(alignment, size);
}
void *calloc(size_t count, size_t size) {
    return take(16, size && count > SIZE_MAX / size ? SIZE_MAX : count * size);
}
int posix_memalign(void **out, size_t alignment, size_t size) {
    return (*out = take(alignment, size)) ? 0 : ENOMEM;
}

void free(void *block) {
    enter(&allocating);
    churn(100, block ? 4 : 0, 0);
    allocating = 0;
}

void *realloc(void *old, size_t size) {
    size_t old_size = malloc_usable_size(old);
    void *block = take(16, size);
    if (block && old)
        memcpy(block, old, old_size < size ? old_size : size);
    return block;
}

static int is_ours(void *block) {
    return OPAQUE((uintptr_t)block) - (uintptr_t)arena < sizeof arena;
}

struct report {
    uint32_t state;
    int ours;
};

static void *work(void *argument) {
    struct report *report = argument;
    for (int i = 0; i < 20; i++) {
        char *text;
        if (asprintf(&text, "item %u", report->state) < 0)
            exit(1);
        char *copy = OPAQUE(&strdup)(text);
        report->ours += is_ours(text) + is_ours(copy);
        copy = OPAQUE(&realloc)(copy, 100 + i);
        for (char *c = copy; *c; c++)
            report->state = report->state * 31 + *c;
        OPAQUE (&free)(text);
        OPAQUE (&free)(copy);
    }
    return 0;
}

int main(void) {
    struct report reports[3] = {{1, 0}, {2, 0}, {3, 0}};
    pthread_t threads[2];
    work(&reports[2]);
    for (int i = 0; i < 2; i++)
        if (pthread_create(&threads[i], 0, work, &reports[i]))
            return 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], 0);
    for (int i = 0; i < 3; i++)
        printf("worker %d: %08x, library blocks from our arena %d of 40\n", i, reports[i].state, reports[i].ours);
    return 0;
}
