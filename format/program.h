/* What `thaw run` and libthaw agree on beyond the API. The two are always installed together. */
#ifndef THAW_FORMAT_PROGRAM_H
#define THAW_FORMAT_PROGRAM_H

/* A flag of thaw_load_options: the module takes the executable's place among the process's symbols, for good. The
 * options' `user` is then a struct program_start. */
enum { LOAD_AS_PROGRAM = 1 << 30 };
enum { PROGRAM_TLS_SIZE = 2048, PROGRAM_TLS_ALIGNMENT = 64 };

struct program_start {
    void *tls_room; /* the calling thread's address of room in the executable's initialised thread-local data */
    const char *name, *path; /* of its file, as given and resolved; NULL for standard input */
    int argc;
    char **argv; /* the end of the process's own vector */
};

#endif
