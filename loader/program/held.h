/*
 * Loads libraries without running their constructors. In a process that ld.so starts, those run after all symbols are
 * bound, and may call the program or allocate with its `operator new`. But the program cannot be linked until its
 * libraries are there.
 */
#ifndef THAW_LOADER_PROGRAM_HELD_H
#define THAW_LOADER_PROGRAM_HELD_H

#include "loader/module/module.h"
#include "loader/program/mapped.h"

enum held_outcome {
    HELD_OPEN,
    HELD_REFUSED,     /* dlerror() says why */
    HELD_UNAVAILABLE, /* this needs /proc and memfd_create() */
};

/* Loads all the libraries, for good and into the global scope, or none. `paths` is an array of strings. */
enum held_outcome held_open(const struct buffer *paths);

/* Whether that loaded the library, and its constructors have yet to run. */
bool is_held(const struct mapped_file *file);

/* For a library's `_init`: whether held_start() has called it. Unlike is_held(), it is safe on any thread. */
bool is_being_started(const struct mapped_file *file);

/* Runs the constructors in the order of the libraries' dependencies, with the program's arguments. Only then will the
 * destructors run at exit. Returns whether there were any libraries. */
bool held_start(struct piece *program);

#endif
