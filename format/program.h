/* What `thaw run` and libthaw agree on beyond the API. The two are always installed together. */
#ifndef THAW_FORMAT_PROGRAM_H
#define THAW_FORMAT_PROGRAM_H

/* A flag of thaw_load_options: the module takes the executable's place among the process's symbols, for good. */
enum { LOAD_AS_PROGRAM = 1 << 30 };

#endif
