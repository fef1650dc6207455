/* Binds other files' imports of libc's functions to the runtime's, where ld.so has not. */
#ifndef THAW_PAGEIN_HOSTED_IMPORTS_H
#define THAW_PAGEIN_HOSTED_IMPORTS_H

#include <stddef.h>

struct stand_in {
    const char *name;
    void *function;
    void *original; /* for rebind_libc_imports() to fill in */
};

/* Call it only from a constructor, when no file is being relocated. It visits each file once, does nothing if ld.so
 * finds the runtime before libc, and leaves alone a function that another library stands in for. */
void rebind_libc_imports(struct stand_in *stand_ins, size_t count);

#endif
