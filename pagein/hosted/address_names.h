/*
 * Stands in front of the functions of libc that name an address. They look for a dynamic symbol that covers it, but a
 * method's dynamic symbols cover its stub, and its code may be anywhere.
 *
 * The symbols have glibc's versions, for the reasons in core_limit.h.
 */
#ifndef THAW_PAGEIN_HOSTED_ADDRESS_NAMES_H
#define THAW_PAGEIN_HOSTED_ADDRESS_NAMES_H

/* For a module's constructor. In a program that thaw-cc did not link, ld.so finds libc before the runtime, so this
 * binds the files that are loaded by now to the runtime's functions. */
void address_names_reach_host(void);

#endif
