/*
 * The few pages at the top of a zone, which the next page-ins will fill, kept as a mapping of their own. Most of the
 * cost of mprotect() is to split a mapping and merge it again. On a whole mapping, two calls cost less than opening
 * /proc/self/mem does. Needs the lock.
 */
#ifndef THAW_PAGEIN_ZONE_WINDOW_H
#define THAW_PAGEIN_ZONE_WINDOW_H

#include "pagein/sys/kernel.h"

/* The window that holds these bytes, which moves up to them if they extend a zone. Otherwise an empty span. */
struct span window_for(struct span bytes);

#endif
