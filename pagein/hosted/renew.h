/* What renew.c offers beside the functions of pager.h. */
#ifndef THAW_PAGEIN_HOSTED_RENEW_H
#define THAW_PAGEIN_HOSTED_RENEW_H

#include "pagein/state.h"

/* For a moment, a block that is being superseded belongs to no state. Returns its method if it holds the address, and
 * sets `*block` as in struct method; or returns NULL. Takes no lock. */
struct method *method_being_superseded(const struct space *space, uintptr_t address, uint32_t *block);

#endif
