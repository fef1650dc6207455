/*
 * A C++ exception outlives the frames that threw it, and points to its type and its destructor. Where those are loaded
 * code's, it holds the module that threw it, which in turn keeps whatever it imports. The C++ runtime is given a
 * destructor of libthaw's, which ends that hold. libstdc++ and libc++abi share this part of the Itanium ABI.
 */
#ifndef THAW_LOADER_RUNTIME_EXCEPTIONS_H
#define THAW_LOADER_RUNTIME_EXCEPTIONS_H

#include "loader/module/module.h"

#include <unwind.h>

/* What loaded code gets in place of the runtime's functions. A thunk in the piece adds the fourth argument. */
void piece_throw(void *object, const void *type, void (*destructor)(void *), struct piece *piece);
void *piece_init_primary_exception(void *object, const void *type, void (*destructor)(void *), struct piece *piece);
void piece_free_exception(void *object, void *, void *, struct piece *piece);

/* The same for the unwinder's function, which a C++ runtime calls that is itself loaded code. */
_Unwind_Reason_Code piece_raise_exception(struct _Unwind_Exception *header, void *, void *, struct piece *piece);

#endif
