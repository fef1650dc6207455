/*
 * Writes to memory that is mapped read-only or executable, while other threads run in the same pages. Needs the lock.
 *
 * A descriptor is safe only in a table that nobody shares: another thread could close the number and open a file of the
 * program's under it, or fork and hand the child a way into this memory. These ways are tried in order:
 *
 *  1. Write permission for the time of the copy, on the window of window.h. PR_SET_MDWE forbids that for code.
 *  2. /proc/self/mem, opened for each job, if the table is known to be the caller's alone (descriptors.h).
 *  3. Write permission on just the pages that change.
 *  4. /proc/thread-self/mem, on an isolated thread. It is out of reach after setuid() or chroot().
 *  5. A private mapping of a changed copy of the pages, from a memfd, in place of the old ones.
 *  6. The same from shared memory, which takes no descriptor at all.
 *
 * The last two can cost a mapping for each page. A lasting, writable view would be faster than any of these, but a fork
 * child would share it.
 */
#ifndef THAW_PAGEIN_ZONE_WRITER_H
#define THAW_PAGEIN_ZONE_WRITER_H

#include "pagein/sys/kernel.h"

/* At the end of each job. */
void writer_finish(void);

/* `protection` is what the pages have, and keep. */
bool writer_write(uintptr_t to, const void *bytes, size_t size, int protection);

/* Gives the kernel whole pages of code that are free. Their contents are undefined afterwards. */
void writer_drop_code(struct span pages);

/* Makes every thread discard the instructions that it has fetched. Due before publishing code at a reused address. */
void writer_sync_cores(void);

/* Tries every way on a spare page. */
bool writer_is_available(void);

/* After a job that was cut short, by a fork or by the death of its task. */
void writer_recover(void);

#endif
