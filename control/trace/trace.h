/* Puts probes in front of methods, and takes them away again. One trace runs at a time, on the server's thread. */
#ifndef THAW_CONTROL_TRACE_TRACE_H
#define THAW_CONTROL_TRACE_TRACE_H

/* Does nothing if there is no trace. What cannot be undone for lack of memory is left for the next call. */
void trace_stop(void);

/* Lets a patch see the methods as they are, and then traces their new versions. Under changes_lock(). */
int trace_suspend(void);
void trace_resume(void);

/* If `replacement` is a probe, returns what it goes on to, and sets `*displaced` to the replacement that it took the
 * place of. Otherwise NULL. */
void *trace_target(const void *replacement, void **displaced);

#endif
