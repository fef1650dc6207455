/* Thaw's other libraries, which a process gets only when it asks for a feature. */
#ifndef THAW_PAGEIN_HOSTED_OPEN_LIBRARY_H
#define THAW_PAGEIN_HOSTED_OPEN_LIBRARY_H

/* Opens for good the library of that name beside libthaw-rt; NULL if it cannot. Leaves errno and dlerror() alone. */
void *open_sibling(const char *name);

#endif
