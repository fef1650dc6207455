/* An ELF file with no contents, which gives a debugger the names, unwind records and debug information of some code. */
#ifndef THAW_DEBUG_SYMBOL_FILE_H
#define THAW_DEBUG_SYMBOL_FILE_H

#include "debug/dwarf.h"
#include "debug/inferior.h"

/* It has sizes, and not ends: one that stayed in the host's heap could pass for a return address, and keep the code. */
struct code_symbol {
    uintptr_t start, room_start;
    size_t size, room_size;
    size_t name; /* in the strings */
    bool is_stub;
};

/* Starts as {0}. Running out of memory is reported by symbol_file_write(). */
struct symbol_file {
    struct buffer symbols; /* of struct code_symbol */
    struct buffer strings, frames;
    struct dwarf dwarf;
};

/* `block` holds the function, and no other file's code. */
void symbol_file_add_function(struct symbol_file *file, const struct inferior *inferior,
                              const struct function *function, struct span block);

/* `stubs` is the run of stubs that holds this one. */
void symbol_file_add_stub(struct symbol_file *file, const struct inferior *inferior, struct inferior_name name,
                          uintptr_t stub, struct span stubs);

/* `out` starts empty. False if memory ran out. */
bool symbol_file_write(struct symbol_file *file, struct buffer *out);

void symbol_file_free(struct symbol_file *file);

#endif
