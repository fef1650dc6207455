/* The counter private_bytes. It takes system calls and a walk of the modules, so pager_read_stats() leaves it out. */
#ifndef THAW_PAGEIN_HOSTED_PRIVATE_MEMORY_H
#define THAW_PAGEIN_HOSTED_PRIVATE_MEMORY_H

#include "pagein/pager.h"

/* Not under the loader's lock. */
uint64_t pager_private_bytes(void) PAGER_API(private_bytes);

/* `measure` gives what libthaw holds outside the pager's memory. */
void pager_watch_bookkeeping(size_t (*measure)(void)) PAGER_API(watch_bookkeeping);

/* For memory of libthaw-rt's that lies in none of its areas. The amount may wrap round, to subtract. */
void private_memory_count(size_t amount);

#endif
