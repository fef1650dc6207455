/*
 * Writes to memory that is mapped read-only or executable, while other threads run in the same pages.
 *
 * The first way is /proc/thread-self/mem, opened for each job: a kept descriptor could be closed by the program, or
 * inherited by a child that would then write into its parent. The second, tried whenever the first fails, adds write
 * permission for the time of the copy. A second, writable view of the zone would be faster, but a fork child would
 * share it. All of this needs the lock.
 */
#ifndef THAW_PAGEIN_WRITER_H
#define THAW_PAGEIN_WRITER_H

#include "pagein/kernel.h"

#define NO_WRITER_TEXT                                                                                                 \
    "this process may neither write to /proc/thread-self/mem nor make its code writable; allow one of the two"

/* `protection` is what the pages have, and keep. */
bool writer_write(uintptr_t to, const void *bytes, size_t size, int protection);

/* Makes every thread discard the instructions that it has fetched. Due before publishing code at a reused address. */
void writer_sync_cores(void);

/* Tries both ways on a spare page. */
bool writer_is_available(void);

void writer_finish(void);
void writer_recover_from_fork(void);

#endif
