/* Where stacks can be in this process, judged by what its libraries import and are called. Needs the lock. */
#ifndef THAW_PAGEIN_SIGNS_H
#define THAW_PAGEIN_SIGNS_H

#include <stdbool.h>

/* Looks at the libraries again if they have changed. False while they are changing. A sign, once seen, stays. */
bool signs_refresh(bool is_only_thread);

/* Needs no lock. */
void signs_note_import(const char *name);

void signs_note_switching(void);

/* Fibers: any writable memory may be a stack. */
bool stacks_can_be_anywhere(void);

/* longjmp alone can make coroutines, by leaving live frames below the stack pointer. */
bool frames_can_be_below_sp(void);

#endif
