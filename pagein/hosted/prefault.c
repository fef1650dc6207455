/*
 * ld.so relocates every entry of a position-independent program, and takes a fault for each page of its table. Asking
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
    if (header && header->magic == LINKED_MAGIC && header->table.size >= SMALLEST_WORTHWHILE) {
        struct span table = linked_span(header, header->table);
        uintptr_t start = align_down(table.start, PAGE);
        kernel(madvise, start, table.end - start, MADV_POPULATE_WRITE);
    }
    return NULL;
}

static procedure never_called __attribute__((ifunc("prefault_table")));
__attribute__((used, retain)) static procedure *const makes_ld_so_resolve = never_called;
