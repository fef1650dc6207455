/* The thread behind THAW_IDLE. */
#ifndef THAW_PAGEIN_HOSTED_IDLE_H
#define THAW_PAGEIN_HOSTED_IDLE_H

#include <stdbool.h>

/* Starts it unless it runs. It ends when the idle time is set to 0, or after the program's last thread. */
bool idle_thread_start(void);

#endif
