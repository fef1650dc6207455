/*
 * thaw-cc asks clang's driver which steps a command line means, and runs them itself with two changes: a step that
 * would make an object makes bitcode for thaw-compile, and thaw-ld stands in for the linker. Every flag therefore
 * means what it means to clang, without Thaw having to know it. Nothing here links LLVM.
 */
#ifndef THAW_AOTC_CC_DRIVER_H
#define THAW_AOTC_CC_DRIVER_H

#include "base/command.h"

#include <signal.h>

/* -flto and what depends on it, as clang's driver and `clang -cc1` spell them. */
#define LINK_TIME_FLAGS                                                                                                \
    "-flto -flto=* -flto-jobs=* -flto-unit -ffat-lto-objects -fsplit-lto-unit -funified-lto "                          \
    "-fwhole-program-vtables -fvirtual-function-elimination"

struct driver {
    const char *name;         /* for messages */
    char *folder;             /* for temporary files */
    const char *const *words; /* the user's, ending in NULL */
    bool embeds_ir, verbose, warned, has_judged_flags;
    enum link_time_wish {
        LTO_UNWANTED,
        LTO_WANTED,
        LTO_DROPPED,  /* with the rest of Thaw, for a flag that needs native code */
        LTO_BY_CLANG, /* control-flow integrity needs both native code and -flto */
    } lto;
    struct buffer standard_input; /* kept, since a source may be compiled twice */
};

/* The signal that asked the driver to stop, or 0. */
extern volatile sig_atomic_t interruption;

/* plan.c. Splits what `clang -###` printed into `steps`, of struct command, and `messages` for the user. */
void read_plan(const char *text, bool verbose, struct buffer *steps, struct buffer *messages);
void print_step(const struct command *step);
/* The index of the first word that is one of `patterns`, or 0. */
size_t find_word(const struct command *step, const char *patterns);
/* The word after the first that is `flag`, or "". */
const char *value_of(const struct command *step, const char *flag);

/* steps.c. Returns the target or the flag that keeps Thaw from compiling a step of `clang -cc1`, or NULL. */
const char *find_conflict(const struct command *step);
/* Returns the status to exit with, having printed any error. */
int run_step(struct driver *driver, struct command *step);
int report_error(const struct driver *driver);

#endif
