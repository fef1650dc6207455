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

/* llvm-symbolizer takes a symbol of no size, such as `_end`, to cover all up to the next one, and would give its name
 * to bodies. So those that lie near the bodies get a size of 1. */
void bound_landmarks(const struct image *image, const struct module_parts *parts);

/* perf gives a variable in .bss an offset in the file, where the bodies lie, and would name their code after it. It
 * passes over a symbol with no type. A library's dynamic symbols keep theirs, which linkers need. */
void untype_zeroed_variables(const struct image *image, const struct module_parts *parts);

/* Has ld.so search the runtime just before libc, since it stands in front of a few of libc's functions. */
void put_runtime_before_libc(const struct image *image);

/* Whether the image leaves this name for ld.so to find. */
bool imports_symbol(const struct image *image, const char *name);

#endif
