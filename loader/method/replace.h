/* Replacement for control/, which deals with inlined copies itself. Not under the loader's lock. */
#ifndef THAW_LOADER_METHOD_REPLACE_H
#define THAW_LOADER_METHOD_REPLACE_H

#include <stddef.h>

/* Like thaw_replace(), but does not check where the method was inlined. */
int replace_method(void *method, void *with, void **previous);

struct replacement {
    void *method;
    void *with; /* as for thaw_replace() */
};

/* Makes all the replacements, in order, or none. Each `with` becomes the one that it displaced, so that the same list
 * in reverse undoes them. The methods' modules have been registered. */
int replace_all(struct replacement *replacements, size_t count);

#endif
