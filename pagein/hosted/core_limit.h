/*
 * Stands in front of setrlimit() and prlimit(), to start the ledger in a process that allows itself core files. Asking
 * for the limit at each page-in would miss a crash that comes before the next one, and add a system call that a seccomp
 * filter may forbid.
 *
 * The symbols have glibc's versions, and are not the default ones. So no linker binds to them, and a program depends on
 * nothing new; but ld.so does, wherever their library precedes libc. That is libthaw-rt in a linked program and libthaw
 * in a host, so both have this file.
 */
#ifndef THAW_PAGEIN_HOSTED_CORE_LIMIT_H
#define THAW_PAGEIN_HOSTED_CORE_LIMIT_H

/* For loaded code, since dlsym() passes over such symbols. Returns NULL for any other name. */
void *limit_setter_named(const char *name);

#endif
