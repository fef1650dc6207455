/* Finds the piece in which an address lies, for addresses other than a method's stub. Needs the loader's lock. */
#ifndef THAW_LOADER_MODULE_RANGES_H
#define THAW_LOADER_MODULE_RANGES_H

#include <stdbool.h>
#include <stdint.h>

struct range {
    uintptr_t start, end;
    struct piece *piece; /* NULL until it is added */
};

/* Borrows the range. False if memory ran out. */
bool range_add(struct range *range, struct piece *piece);
void range_remove(struct range *range);
struct piece *range_owner(uintptr_t address);

#endif
