#include "loader/program/arguments.h"

#include "base/strings.h"
#include "loader/input/library.h"
#include "loader/program/mapped.h"
#include "loader/runtime/startup.h"

#include <errno.h>
#include <gnu/lib-names.h>
#include <unistd.h>

extern void *__libc_stack_end;

/* The C library keeps the arguments in private variables, for the constructors of what dlopen() loads. Its own
 * constructors set those, and only note and check things, so they can run again. */
static void initialise_again(const struct mapped_file *libc, const struct program_start *start) {
    char *short_name = program_invocation_short_name;
    constructor *const *constructors = mapped_pointer(libc, DT_INIT_ARRAY);
    for (size_t i = 0; i < mapped_number(libc, DT_INIT_ARRAYSZ) / sizeof *constructors; i++)
        constructors[i](start->argc, start->argv, environ);
    program_invocation_short_name = short_name;
}

/* Code that is given no arguments finds them at the stack's end, after their count. */
static void move_stack_end(struct mapped_file *dynamic_linker, const struct program_start *start) {
    long *count = (long *)start->argv - 1;
    if (mapped_write_word(dynamic_linker, (void *)&__libc_stack_end, (uintptr_t)count))
        *count = start->argc;
    mapped_protect(dynamic_linker);
}

void arguments_announce(const struct program_start *start, const struct buffer *files) {
    set_constructor_arguments(start->argc, start->argv);
    FOR_EACH (struct mapped_file, file, files) {
        if (same_text(basename(file->path), LIBC_SO))
            initialise_again(file, start);
        /* The count lands in thaw's own vector, which a preloaded library has been given and may still read. */
        else if (mapped_holds(file, (void *)&__libc_stack_end) && !preloaded_libraries()->size)
            move_stack_end(file, start);
    }
}
