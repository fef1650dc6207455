/*
 * Keeps unwinders that cache by address right when an address is reused. Needs the lock.
 *
 * libgcc's and LLVM's look every frame up anew. The libunwind of glog and gperftools keeps its rules for each address
 * until a generation number changes, which is all that unw_flush_cache() does to them. The pager cannot call that: the
 * library may be closed at any moment, or be compiled by Thaw. So it finds the number, and has the kernel raise it.
 *
 * Its unw_backtrace() has a second cache in each thread, which nothing can empty. So a body stays where it is while
 * such a cache has a rule for it. An unloaded module goes all the same, as a library does at dlclose().
 */
#ifndef THAW_PAGEIN_ZONE_UNWINDERS_H
#define THAW_PAGEIN_ZONE_UNWINDERS_H

#include "pagein/sys/kernel.h"

/* Whether the word at `slot`, among the `words` of `span`, is the key of a rule in the second cache. */
bool unwinders_is_cached_rule(const uint64_t *words, struct span span, uintptr_t slot);

void unwinders_note_freed(struct span code);

/* Before new code can run there. Costs nothing unless code was freed there since the caches were last emptied. */
void unwinders_note_written(struct span code);

#endif
