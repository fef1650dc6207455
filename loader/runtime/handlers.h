/*
 * The handlers that loaded code registers for exit(), quick_exit() and fork(). glibc can only remove a library's by
 * walking all of the process's, so an unload would cost more with every module. The handlers are therefore kept here,
 * and glibc gets *markers*: functions of libthaw's that run them at their turn among native handlers.
 *
 * None of this is for use under the loader's lock. The functions that return int give 0 unless memory ran out.
 */
#ifndef THAW_LOADER_RUNTIME_HANDLERS_H
#define THAW_LOADER_RUNTIME_HANDLERS_H

#include "loader/module/module.h"

struct fork_handlers {
    void (*prepare)(void), (*parent)(void), (*child)(void);
};

int handlers_add_exit(struct piece *piece, void (*function)(void *), void *argument);
int handlers_add_quick_exit(struct piece *piece, void (*function)(void));
int handlers_add_fork(struct piece *piece, struct fork_handlers functions);

/* Runs the piece's exit handlers, the newest first, and forgets its others. */
void handlers_finalise(struct piece *piece);

#endif
