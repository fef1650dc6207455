#include "pagein/call/marks.h"

#include "format/profile.h"
#include "pagein/sys/proc.h"

struct recording *recordings;

/* The user may empty or overwrite the file at any time. A plain access would then raise SIGBUS, or spoil a name. */
void recording_mark(struct recording *recording, uint32_t index) {
    if (index >= recording->count || !recording->marks[index])
        return;
    uintptr_t mark = recording->text.start + recording->marks[index];
    char seen = 0;
    proc_read_memory(&seen, mark, 1);
    recording->has_missed |=
        seen != MARK_SET && (seen != MARK_CLEAR || proc_write_memory(mark, &(char){MARK_SET}, 1) != 1);
    recording->marks[index] = 0;
}

void method_note_run(struct method *method) {
    method->ever_ran = true;
    for (struct recording *recording = recordings; recording; recording = recording->next)
        if (recording->table == table_of(method))
            recording_mark(recording, method->index);
}
