/* What a program's start-up files do for it: constructors, destructors, and handlers that run at some exit. */
#ifndef THAW_LOADER_RUNTIME_STARTUP_H
#define THAW_LOADER_RUNTIME_STARTUP_H

#include "loader/module/module.h"

typedef void constructor(int argc, char **argv, char **envp);

/* They are the process's own until this is called. */
void set_constructor_arguments(int argc, char **argv);

/* Not under the loader's lock. From here on, the piece's destructors are due at its unloading or at exit. */
void initialise_piece(struct piece *piece, constructor *const *constructors, size_t count);

/* Under the lock, which it lets go of meanwhile. The caller holds the module. */
void finalise_piece(struct piece *piece);

/* At exit, runs the pieces' destructors before those of the libraries that are open now, which they may use. */
void finalise_before_libraries(void);

/* What loaded code gets in place of the C library's functions, so that no handler outlives its code. A thunk in the
 * piece adds the fourth argument. */
int piece_atexit(void (*handler)(void), void *, void *, struct piece *piece);
void piece_cxa_finalize(void *dso_handle, void *, void *, struct piece *piece);
int piece_cxa_atexit(void (*handler)(void *), void *argument, void *, struct piece *piece);
int piece_at_quick_exit(void (*handler)(void), void *, void *, struct piece *piece);
int piece_on_exit(void (*handler)(int, void *), void *argument, void *, struct piece *piece);
int piece_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), struct piece *piece);
int piece_thread_atexit(void (*handler)(void *), void *argument, void *, struct piece *piece);
int piece_key_create(pthread_key_t *key, void (*destructor)(void *), void *, struct piece *piece);
int piece_key_delete(pthread_key_t key);
int piece_tss_create(pthread_key_t *key, void (*destructor)(void *), void *, struct piece *piece);

#endif
