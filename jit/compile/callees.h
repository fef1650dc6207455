/* Guesses, from its IR alone, which functions a function will call. */
#ifndef THAW_JIT_COMPILE_CALLEES_H
#define THAW_JIT_COMPILE_CALLEES_H

#include "jit/compile/unit_ir.h"

struct callee {
    uint32_t link; /* a separable one */
    float chance;  /* that this call is ever made, if its function is called */
};

/* Returns a struct callee for each call of a small function. The list is kept, and stays available once the function
 * has been taken. */
const struct buffer *callees_of(struct unit_ir *ir, uint32_t link);

#endif
