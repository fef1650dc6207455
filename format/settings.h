/*
 * The settings. Each is a THAW_ variable, a name for thaw_configure() and an option of `thaw run`.
 *
 * A row is X(ID, name, value, summary). The variable is THAW_ID and the option is --name. `value` and `summary` are
 * for the help, and an empty `value` means that the option alone turns the setting on. To add a setting, add its row,
 * and its case to the switch in the file that is named above the list. The compiler reports a missing case.
 *
 * These are macros so that each library holds only the columns that it uses: libthaw-rt is resident in every process.
 */
#ifndef THAW_FORMAT_SETTINGS_H
#define THAW_FORMAT_SETTINGS_H

/* pagein/hosted/options.c */
#define PAGER_SETTINGS(X)                                                                                              \
    X(BUDGET, "budget", "SIZE", "Keep resident code under SIZE, such as 320K")                                         \
    X(IDLE, "idle", "SECONDS", "Evict methods that have not been called for that long")                                \
    X(STRESS, "stress", "N", "Evict all that can go at every Nth page-in, to test")                                    \
    X(STATS, "stats", "FILE", "Write statistics as JSON at exit; %p stands for the pid")                               \
    X(PROFILE, "profile", "FILE", "Record which methods ran, for 'thaw pack --keep'")                                  \
    X(STACKS, "stacks", "threads|memory", "Say where stacks can be: 'threads' if the program has no fibers")           \
    X(DEBUG, "debug", "1|0", "Keep what a core file or an attaching debugger needs, or keep nothing")                  \
    X(PERF, "perf", "FOLDER", "Describe code for perf, in FOLDER/jit-PID.dump")

/* control/server.c, which has this one setting and so no switch. */
#define CONTROL_SETTING(X) X(CONTROL, "control", "", "Let 'thaw top', 'trim', 'trace' and 'patch' reach the process")

/* jit/host/settings.c, which reads the variables from the last row to the first. THAW_TIER starts the JIT, so what the
 * JIT needs goes below it. */
#define JIT_SETTINGS(X)                                                                                                \
    X(LAZY, "lazy", "1|0|large", "Compile IR and source method by method, as it runs; by default, if it is large")     \
    X(TIER, "tier", "", "Recompile the hot methods of code that was compiled with -fthaw-ir")                          \
    X(THRESHOLD, "threshold", "N", "Take a lazy method for hot after N calls and back edges")                          \
    X(WAIT, "wait", "", "Wait for each recompile, to test")                                                            \
    X(KEEP_HELPER, "keep-helper", "", "Start the JIT helper at once, and keep it while it is idle")                    \
    X(CACHE, "cache", "FOLDER|off", "Keep compiled code there between runs")                                           \
    X(CACHE_SIZE, "cache-size", "SIZE", "Keep the cache under SIZE")

#define ALL_SETTINGS(X) PAGER_SETTINGS(X) CONTROL_SETTING(X) JIT_SETTINGS(X)

/* Columns, to pass as X. */
#define SETTING_ENUMERATOR(id, name, value, summary) SETTING_##id,
#define SETTING_NAME(id, name, value, summary) name

#endif
