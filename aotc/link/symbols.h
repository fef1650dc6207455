/*
 * An object has two symbols of each method's name: the stub's, by which it is linked, and a local one for the body. A
 * debugger would stop at both. So in .symtab, which only tools read, a method's symbols come to mean its body, as they
 * do in a native program, and the stubs share one name. .dynsym still gives the stubs.
 */
#ifndef THAW_AOTC_LINK_SYMBOLS_H
#define THAW_AOTC_LINK_SYMBOLS_H

#include "aotc/link/layout.h"

/* Gives the address of the body behind the stub at `stub`; false if no stub is there. */
typedef bool body_finder(const void *context, uint64_t stub, uint64_t *address, uint64_t *size);

int point_symbols_at_bodies(const struct image *image, const struct module_parts *parts, body_finder *find,
                            const void *context);

/* In a stripped file, llvm-symbolizer takes a dynamic symbol of no size, such as `_end`, to cover all that follows it,
 * and would give its name to every body. */
void bound_last_dynamic_symbol(const struct image *image);

/* Has ld.so search the runtime just before libc, since it stands in front of a few of libc's functions. */
void put_runtime_before_libc(const struct image *image);

/* Whether the image leaves this name for ld.so to find. */
bool imports_symbol(const struct image *image, const char *name);

#endif
