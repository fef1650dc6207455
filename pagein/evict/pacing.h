/*
 * When a proof is worth its cost, and what it may use. Needs the lock.
 *
 * A proof reads all of the process's memory, so it is paced as a garbage collector is. It runs when that is cheap, for
 * a small share of the time; and it runs with every means once the garbage is a fixed share of the memory. Garbage is
 * what waits for a proof: retired modules, superseded bodies, and code above the budget.
 */
#ifndef THAW_PAGEIN_EVICT_PACING_H
#define THAW_PAGEIN_EVICT_PACING_H

#include "pagein/state.h"

/* This much memory is scanned in a pause of under 10 ms. */
#define QUICK_SCAN_SIZE ((size_t)48 << 20)

size_t pacing_garbage_bytes(void);

/* False if there is to be no proof now. `may_wait` is whether the caller can wait for threads. */
bool pacing_choose_means(struct goal goal, bool may_wait, struct means *out);

/* Reads the process's memory use. Needs private descriptors; the argument lets with_private_descriptors() call it. */
void pacing_measure_memory(void *unused);

/* About how much a scan of memory will read. */
size_t pacing_scan_size(void);

/* A proof reports its progress through these. */
void pacing_note_beginning(void);
void pacing_note_scan(size_t bytes_read);
void pacing_note_cost(int64_t nanoseconds, bool has_forked);
void pacing_note_success(bool is_exact);
/* After the freeing that follows a success. */
void pacing_note_freed(size_t bytes);
/* A proof has met an obstacle that waiting will not remove. */
void pacing_note_failure(void);

#endif
