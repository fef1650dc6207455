/*
 * Waits for a client in as little memory as can be: most processes that listen are never asked anything.
 *
 * libthaw has to be opened at the start, since by the time of a first client the process may have called chroot(), or
 * the file may have been upgraded. But its code need not stay resident. The wait takes one page of it.
 */
#ifndef THAW_CONTROL_DOZE_H
#define THAW_CONTROL_DOZE_H

#include "control/endpoint.h"

/* In libthaw's constructor. Notes the libraries that are in the process only for the socket's sake. */
void doze_prepare(void);

/* Gives their pages back, and returns when the server has work: a client is waiting, the program has closed the
 * listener, its file has gone, or the first thread has exited. It looks that often. */
void doze(const struct descriptor *listener, struct socket_file file, int milliseconds);

#endif
