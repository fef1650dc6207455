/* How much of some memory exists. */
#ifndef THAW_PAGEIN_SYS_RESIDENCE_H
#define THAW_PAGEIN_SYS_RESIDENCE_H

#include "pagein/sys/kernel.h"

/* The size of the resident pages that the span touches. Those that the kernel will not tell of count too. */
size_t resident_page_bytes(struct span span);

/* The same for the pages of a file's mapping that have been written to. Without /proc, all count that the kernel has
 * cached. Needs the lock. */
size_t written_page_bytes(struct span span);

#endif
