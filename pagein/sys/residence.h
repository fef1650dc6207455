/* How much of some memory exists. */
#ifndef THAW_PAGEIN_SYS_RESIDENCE_H
#define THAW_PAGEIN_SYS_RESIDENCE_H

#include "pagein/sys/kernel.h"

/* The size of the resident pages that the span touches. Those that the kernel will not tell of count too. */
size_t resident_page_bytes(struct span span);

#endif
