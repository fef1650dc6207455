/* The symbol table in a linked module's file: the only record of its pinned code, native code and aliases. */
#ifndef THAW_LOADER_MODULE_SYMBOL_TABLE_H
#define THAW_LOADER_MODULE_SYMBOL_TABLE_H

#include "loader/module/linked_module.h"

struct symbol_table;

/* It is empty if the file is stripped, or is no longer the one that runs. NULL if memory ran out. */
struct symbol_table *symbol_table_read(const struct linked_mapping *linked);

/* Both take NULL. A name that several local symbols have is not found. Linkers make hidden symbols local. */
void *symbol_table_find(const struct symbol_table *table, const char *name, bool is_local);
void symbol_table_free(struct symbol_table *table);

/* Has the executable read from this descriptor, until it is 0 again: after chroot() it cannot be opened. */
void symbol_table_lend_program(int descriptor);

#endif
