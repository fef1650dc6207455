/* What the compiler and zlib expect of libc. Hidden, so that page-in never reaches a program's own versions. */
#include "base/bytes.h"

/* `rep` takes tens of cycles to start, which short runs do not repay. */
enum { SHORT_RUN = 128 };

void *memcpy(void *restrict to, const void *restrict from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int value, size_t size);
int memcmp(const void *left, const void *right, size_t size);
void __stack_chk_fail(void);

/* Stops the compiler from turning a loop back into a call of the function that holds it. */
#define OPAQUE(variable) __asm__("" : "+r"(variable))

static void copy_upwards(uint8_t *to, const uint8_t *from, size_t size) {
    if (size >= SHORT_RUN) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
        return;
    }
    for (; size >= 8; size -= 8, to += 8, from += 8) {
        store64(to, load64(from));
        OPAQUE(to);
    }
    while (size--) {
        *to++ = *from++;
        OPAQUE(to);
    }
}

void *memcpy(void *restrict to, const void *restrict from, size_t size) {
    copy_upwards(to, from, size);
    return to;
}

void *memmove(void *to, const void *from, size_t size) {
    if ((uintptr_t)to - (uintptr_t)from >= size) {
        copy_upwards(to, from, size);
        return to;
    }
    for (; size >= 8; size -= 8) {
        store64((uint8_t *)to + size - 8, load64((const uint8_t *)from + size - 8));
        OPAQUE(size);
    }
    while (size--) {
        ((uint8_t *)to)[size] = ((const uint8_t *)from)[size];
        OPAQUE(size);
    }
    return to;
}

void *memset(void *to, int value, size_t size) {
    uint8_t *at = to;
    for (; size >= 8 && size < SHORT_RUN; size -= 8, at += 8) {
        store64(at, (uint8_t)value * UINT64_C(0x0101010101010101));
        OPAQUE(at);
    }
    if (size)
        __asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(value) : "memory");
    return to;
}

int memcmp(const void *left, const void *right, size_t size) {
    const uint8_t *a = left, *b = right;
    for (; size >= 8 && load64(a) == load64(b); size -= 8, a += 8, b += 8)
        OPAQUE(a);
    for (; size; size--, a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

void __stack_chk_fail(void) {
    __builtin_trap();
}
