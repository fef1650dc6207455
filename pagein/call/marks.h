/*
 * Records a method in a profile at the moment that it runs, by changing one byte of a shared mapping of the file: see
 * format/profile.h. A mapping takes no descriptor, outlasts setuid() and chroot(), and passes to fork children, and
 * what is stored there survives any death. hosted/recorder.c makes the mappings. Needs the lock.
 */
#ifndef THAW_PAGEIN_CALL_MARKS_H
#define THAW_PAGEIN_CALL_MARKS_H

#include "pagein/state.h"

/* One table's marks in one file. */
struct recording {
    struct recording *next;
    const struct table *table;
    enum recorder recorder;
    bool has_missed; /* a mark could not be set */
    uint64_t inode;
    struct span text;
    uint32_t count;
    uint32_t marks[]; /* each method's offset in the text, or 0 once it is listed */
};

extern struct recording *recordings;

void recording_mark(struct recording *recording, uint32_t index);

/* The method has been called, or its calls will no longer be seen. */
void method_note_run(struct method *method);

#endif
