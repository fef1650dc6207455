/*
 * The inner loop of a scan of memory: passing over the words that cannot matter, nearly as fast as memory delivers
 * them. It is the only code of the pager's that uses vector registers, which run_locked() has saved.
 */
#ifndef THAW_PAGEIN_PROOF_SIEVE_H
#define THAW_PAGEIN_PROOF_SIEVE_H

#include "pagein/sys/kernel.h"

/* Starts as {0}. What is wanted lies in clusters that are terabytes apart, and two spans cover them all. */
struct sieve {
    struct span sides[2];
};

void sieve_add(struct sieve *sieve, struct span wanted);

/* The index of the first word from `from` on that may be a wanted address, plain or mangled, or one of scan.h's marks;
 * `count` if there is none. */
size_t sieve_next(const struct sieve *sieve, const uint64_t *words, size_t from, size_t count);

/* The address that `word` stands for if setjmp() stored it. */
uintptr_t unmangle(uint64_t word);

#endif
