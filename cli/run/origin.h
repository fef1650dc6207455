/* ld.so takes $ORIGIN from the file that holds the caller, which for the program is one of Thaw's. */
#ifndef THAW_CLI_RUN_ORIGIN_H
#define THAW_CLI_RUN_ORIGIN_H

/* $ORIGIN becomes the folder of the program's resolved path, or the working folder if that is NULL. */
void origin_set(const char *path);
/* What the program gets for the C library's function of this name, or NULL. */
void *origin_function(const char *name);

#endif
