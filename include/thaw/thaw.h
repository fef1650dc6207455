/* Thaw: load code that can be evicted, paged back in and replaced while threads run. */
#ifndef THAW_THAW_H
#define THAW_THAW_H

/* Functions return 0 or one of these. thaw_error() has the details. */
enum {
    THAW_EINVAL = -1,       /* an argument or option makes no sense */
    THAW_ENOMEM = -2,       /* out of memory or address space */
    THAW_EIO = -3,          /* a file is missing, or cannot be read or written */
    THAW_EFORMAT = -4,      /* a file is foreign, cut or damaged */
    THAW_EVERSION = -5,     /* a file comes from a newer Thaw or LLVM */
    THAW_ECOMPILE = -6,     /* source or IR does not compile */
    THAW_ESYMBOL = -7,      /* a symbol is undefined or defined twice */
    THAW_EHELPER = -8,      /* the JIT helper is missing, crashed or hung */
    THAW_EUNSUPPORTED = -9, /* the input or the host rules this out */
    THAW_ELIMIT = -10,      /* the input is past a documented limit */
};

#endif
