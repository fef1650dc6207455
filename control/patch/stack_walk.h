/* Walks the stack of a thread that is asleep. */
#ifndef THAW_CONTROL_PATCH_STACK_WALK_H
#define THAW_CONTROL_PATCH_STACK_WALK_H

#include "base/buffer.h"

/* Appends `pc` and each return address, as uintptr_t. The thread may wake meanwhile: nothing is read directly. */
void list_frames(uintptr_t sp, uintptr_t pc, struct buffer *places);

#endif
