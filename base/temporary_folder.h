/* A private folder for a program's temporary files. */
#ifndef THAW_BASE_TEMPORARY_FOLDER_H
#define THAW_BASE_TEMPORARY_FOLDER_H

/* Makes one in TMPDIR or, failing that, in /tmp or the current folder. Its name starts with `prefix`. */
int folder_create(const char *prefix, char **out);

/* Removes it with all that it holds, and frees the path, which may be NULL. */
void folder_remove(char *folder);

#endif
