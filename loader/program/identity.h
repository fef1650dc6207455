/* Versions of the C library's functions that tell a program about itself, where those would describe `thaw`. */
#ifndef THAW_LOADER_PROGRAM_IDENTITY_H
#define THAW_LOADER_PROGRAM_IDENTITY_H

#include "base/buffer.h"

/* Appends a struct scope_entry for each. */
void identity_list_functions(struct buffer *entries);
bool is_identity_function(uintptr_t address);

/* `name` is the program's first file, and lasts. */
void identity_set(const char *name, uintptr_t data, size_t data_size);

#endif
