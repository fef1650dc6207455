/*
 * A *cell* is a pointer in a VM's memory that thaw_link() ties to a method. The pager keeps its value current. This
 * file keeps the method's module alive for as long as the cell is linked.
 */
#ifndef THAW_LOADER_METHOD_CELLS_H
#define THAW_LOADER_METHOD_CELLS_H

#include "loader/module/module.h"

/* Under the loader's lock. Unlinks the cells in a dead piece's data. The caller removes the module's edges. */
void cells_unlink_all(struct piece *piece);

#endif
