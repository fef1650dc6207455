/* Each thread's last failure, in words. A message names the file, the cause and the remedy. */
#ifndef THAW_BASE_ERROR_H
#define THAW_BASE_ERROR_H

#include <thaw/thaw.h>

/* The arguments may include last_failure(), to add context to it. Keeps errno. */
void set_failure(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Records the message and yields `code`. A macro, so that analysers see which value is returned. */
#define fail(code, ...) (set_failure(__VA_ARGS__), (code))
#define fail_out_of_memory() fail(THAW_ENOMEM, "out of memory")

/* Never NULL. Valid until this thread's next failure. */
const char *last_failure(void);

#endif
