/* The names that the host has defined with thaw_define(). */
#ifndef THAW_LOADER_MODULE_HOST_NAMES_H
#define THAW_LOADER_MODULE_HOST_NAMES_H

/* Under the loader's lock. Returns NULL if the name is not defined. */
void *host_name_find(const char *name);

#endif
