/* THAW_PROFILE for linked modules. pager.h has the rest of what recorder.c offers. Ordinary code: it calls libc. */
#ifndef THAW_PAGEIN_HOSTED_RECORDER_H
#define THAW_PAGEIN_HOSTED_RECORDER_H

#include "pagein/state.h"

/* After the setting has changed. */
void recorder_follow_setting(bool is_on);

/* In the module's first constructor and its last destructor. */
void recorder_attach(struct table *table);
void recorder_detach(struct table *table);

#endif
