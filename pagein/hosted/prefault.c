/*
 * ld.so relocates the awake entries of a position-independent program, and takes a fault for each page of them. Asking
 * for all those pages at once is quicker, but must come first. The only code that runs so early is an ifunc resolver in
 * a library that the program needs, since those are relocated before it. This is a hint: nothing depends on it.
 */
#include "pagein/call/linked.h"

enum { SMALLEST_WORTHWHILE = 8 * PAGE };

/* The program's header, which thaw-ld exports if ld.so has the table to relocate. */
extern const struct linked_header program_header __asm__(PROGRAM_HEADER_SYMBOL)
    __attribute__((weak, visibility("default")));

typedef void procedure(void);

static procedure *prefault_table(void) {
    const struct linked_header *header = &program_header;
    if (!header || header->magic != LINKED_MAGIC)
        return NULL;
    size_t size = header->version < 2 ? header->table.size : header->awake_count * sizeof(struct entry);
    uintptr_t table = linked_span(header, header->table).start, start = align_down(table, PAGE);
    if (size >= SMALLEST_WORTHWHILE)
        kernel(madvise, start, table + size - start, MADV_POPULATE_WRITE);
    return NULL;
}

static procedure never_called __attribute__((ifunc("prefault_table")));
__attribute__((used, retain)) static procedure *const makes_ld_so_resolve = never_called;
