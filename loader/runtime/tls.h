/* Thread-local variables of loaded modules, and those that they import from the host. */
#ifndef THAW_LOADER_RUNTIME_TLS_H
#define THAW_LOADER_RUNTIME_TLS_H

#include "base/bytes.h"

/* The argument of __tls_get_addr(). `module` is glibc's small number for a library, or a struct tls_template. */
struct tls_index {
    uintptr_t module, offset;
};

/* Numbers below this are glibc's, and no template lies so low. */
enum { HOST_MODULE_LIMIT = 1 << 16 };

struct tls_template;

/* Each thread's block has `size` bytes, and starts with a copy of the `initial_size` at tls_initial_bytes(). */
int tls_create(const char *name, size_t size, size_t alignment, size_t initial_size, struct tls_template **out);
uint8_t *tls_initial_bytes(struct tls_template *template);
/* Before any use. The blocks are then those that glibc keeps, and fills, where the calling thread has `block`. */
void tls_use_static_block(struct tls_template *template, const void *block);
/* Frees every thread's block. No code may use them any more. Takes NULL. */
void tls_destroy(struct tls_template *template);

/* What loaded code calls as __tls_get_addr(). Safe in a signal handler for a template's variables. */
void *tls_address(const struct tls_index *index);

/* Whether `address` is in this thread's block of the template, and then at which offset. Takes NULL. */
bool tls_holds(const struct tls_template *template, const void *address, uintptr_t *offset);

/* Finds the native variable that this thread has at `address`. `*is_static` tells whether it lies at the same
 * distance from the thread pointer in every thread. False if it is not thread-local. */
bool tls_locate(const void *address, struct tls_index *out, bool *is_static);

#endif
