/* From an address in a linked module's code to its method, wherever the body lies. */
#ifndef THAW_PAGEIN_HOSTED_CODE_PLACE_H
#define THAW_PAGEIN_HOSTED_CODE_PLACE_H

#include "base/bytes.h"

struct code_place {
    uintptr_t stub;  /* where the method's dynamic symbols point */
    uintptr_t start; /* of the body */
    uintptr_t home;  /* where the file's symbols and debug information have it start; 0 if it was made at run time */
    bool is_at_end;  /* the address is just past the code, as after a final call */
};

/* False if the address is in no body of a linked module. Safe in a signal handler. */
bool find_code_place(const void *address, struct code_place *out);

#endif
