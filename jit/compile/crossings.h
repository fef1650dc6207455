/* Joins the code of a batch's units, so that the optimiser may inline the calls that cross from one to another. */
#ifndef THAW_JIT_COMPILE_CROSSINGS_H
#define THAW_JIT_COMPILE_CROSSINGS_H

#include "jit/compile/plan.h"

/* For a batch that has its members and their weights, and no guards yet. */
void prepare_crossings(const struct plan *plan);

#endif
