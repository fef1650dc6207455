/*
 * What `thaw-cc -flto -c` writes: an ELF object whose only contents are bitcode. An archiver, nm or strip that cannot
 * read this LLVM's bitcode would fail on the bare file, and takes this one for an object with no symbols.
 */
#ifndef THAW_FORMAT_SLIM_OBJECT_H
#define THAW_FORMAT_SLIM_OBJECT_H

#include "base/buffer.h"

#include <elf.h>

/* Where LLVM's tools look for bitcode. A fat object has it too, beside its code. */
#define LTO_SECTION ".llvm.lto"

/* As much of a file as tells whether it is one. */
struct slim_start {
    Elf64_Ehdr header;
    uint64_t bitcode;
};

bool is_slim_object(const void *bytes, size_t size);

/* Returns the bitcode of a whole slim object, and any other file as it is. */
struct reader unwrap_bitcode(const void *bytes, size_t size);

void wrap_bitcode(const struct buffer *bitcode, struct buffer *out);

#endif
