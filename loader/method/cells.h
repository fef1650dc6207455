/* Cells that a VM has linked to methods. The pager keeps them current; here are the claims that they make. */
#ifndef THAW_LOADER_METHOD_CELLS_H
#define THAW_LOADER_METHOD_CELLS_H

#include "loader/module/module.h"

/* Under the loader's lock. For the cells in the data of a dead piece, whose module's claims are dropped wholesale. */
void cells_unlink_all(struct piece *piece);

#endif
