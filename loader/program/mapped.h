/* Reads and edits the ELF files that ld.so has mapped, through their program headers and dynamic sections. */
#ifndef THAW_LOADER_PROGRAM_MAPPED_H
#define THAW_LOADER_PROGRAM_MAPPED_H

#include "base/buffer.h"

#include <link.h>
#include <string.h>

struct mapped_file {
    const char *path; /* empty for the executable */
    uintptr_t bias;
    const Elf64_Phdr *segments;
    size_t segment_count;
    Elf64_Dyn *dynamic;
    size_t tls_module;
    uint8_t *tls_block; /* the calling thread's */
    bool is_unprotected;
};

/* Appends a struct mapped_file for each, in the order of loading, which starts with the executable. */
void mapped_list(struct buffer *files);
struct mapped_file mapped_executable(void);
/* All zero if no file holds the address. */
struct mapped_file mapped_holding(const void *address);
/* The file in the list that a handle from dlopen() stands for, or NULL. */
struct mapped_file *mapped_with_handle(const struct buffer *files, void *handle);

/* These give NULL or 0 if the file has none. */
const Elf64_Phdr *mapped_segment(const struct mapped_file *file, uint32_t type);
Elf64_Dyn *mapped_tag(const struct mapped_file *file, int64_t tag);
uint64_t mapped_number(const struct mapped_file *file, int64_t tag);
void *mapped_pointer(const struct mapped_file *file, int64_t tag);

bool mapped_holds(const struct mapped_file *file, const void *address);
/* The end of the symbols that can be looked up, which is that of the dynamic symbol table if there are any. */
uint32_t mapped_symbol_count(const struct mapped_file *file);

/* Writes to the file's data, even where ld.so has made that read-only after relocating it. Call mapped_protect() after
 * the last write. False for code and constants, or if the kernel refuses. */
bool mapped_write(struct mapped_file *file, void *to, const void *bytes, size_t size);
void mapped_protect(struct mapped_file *file);

static inline bool mapped_write_word(struct mapped_file *file, void *to, uint64_t word) {
    return !memcmp(to, &word, sizeof word) || mapped_write(file, to, &word, sizeof word);
}

#endif
