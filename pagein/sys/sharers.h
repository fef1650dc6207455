/*
 * The other processes that share this one's memory or its descriptors, as a bare clone() can make them. Such a process
 * need not be a child: it may be the parent, a sibling or an orphan. So all of /proc is searched. Needs the lock.
 */
#ifndef THAW_PAGEIN_SYS_SHARERS_H
#define THAW_PAGEIN_SYS_SHARERS_H

#include "pagein/sys/list.h"
#include "pagein/sys/proc.h"

/* Opens files. False if the processes cannot be listed. */
bool sharers_search(void);

/* This and the next tell what the last search found. False if `visit` returned false. */
bool sharers_each_of_memory(bool (*visit)(int pid));

enum sharing sharers_of_descriptors(void);

/* What the searches remember. A fork child resets it. */
extern struct list known_processes;

#endif
