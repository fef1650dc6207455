/* The little string handling that page-in needs, without libc. */
#ifndef THAW_PAGEIN_SYS_TEXT_H
#define THAW_PAGEIN_SYS_TEXT_H

#include "base/bytes.h"

size_t text_length(const char *text);

/* What follows `prefix` in `text`, or NULL if `text` does not begin with it. */
const char *text_after(const char *text, const char *prefix);
bool text_equals(const char *text, const char *other);

/* Both return the NUL that they write. */
char *text_put(char *to, const char *text);
char *text_put_number(char *to, uint64_t number);

/* Skips spaces and a 0x, reads digits, and moves `*text` past them. */
uint64_t text_read_number(const char **text, unsigned base);

/* Writes "thaw: ", the pieces and a newline to the standard error. */
void say_pieces(const char *const *pieces);
#define say(...) say_pieces((const char *const[]){__VA_ARGS__, NULL})

/* For a call that cannot go on: a page-in has no way to return an error. */
_Noreturn void abort_process(void);
#define die(...) (say(__VA_ARGS__), abort_process())

#endif
