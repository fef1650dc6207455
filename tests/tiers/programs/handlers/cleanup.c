/* C with cleanups, which has a personality routine of its own. */
#include "shared.h"

static void note_event(const char *event) {
    note(*event);
}

int call_with_c_cleanup(int how) {
    __attribute__((cleanup(note_event))) const char event = 'c';
    misbehave(how);
    return event;
}

int c_caller_with_cleanup(int how) {
    __attribute__((cleanup(note_event))) const char event = 'C';
    return call_from_c(misbehave, how) + event;
}
