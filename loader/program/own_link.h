/* Recognises the paths that lead to /proc/self/exe. These keep errno and allocate nothing. */
#ifndef THAW_LOADER_PROGRAM_OWN_LINK_H
#define THAW_LOADER_PROGRAM_OWN_LINK_H

#include <stdbool.h>
#include <stdint.h>

/* These are the program's first file, as given and resolved, and last. `path` is NULL if there is no such file. */
void own_link_set(const char *name, const char *path);
/* Where the link is to lead: that file's absolute path, or "" if there is none, as for standard input. */
const char *own_link_target(void);

/* A seccomp filter of the program's may kill it for a call that it never makes itself. So from here on, only a path
 * that ends in "exe" is looked into. */
void own_link_stop_probing(void);

/* Whether the path is the link itself. */
bool names_link(int folder, const char *path);
/* The same, or a symbolic link to it. `inode` is that of the file to which the path led, or 0 to look that up. */
bool leads_to_link(int folder, const char *path, uint64_t inode);
/* 0 if unknown. */
uint64_t inode_of_descriptor(int descriptor);

/* What to execute for the path, or for the descriptor `folder` if the path is empty. That is the link if the program
 * means to run itself again, and a `thaw` that is started by that name explains why it cannot. A file that may be
 * executed, as a script may, is left to run by its path. */
const char *path_to_execute(int folder, const char *path);
/* The same, for the functions that search PATH. */
const char *command_to_execute(const char *name);

#endif
