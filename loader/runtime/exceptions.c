#include "loader/runtime/exceptions.h"

#include "base/hash_table.h"
#include "loader/module/lifetime.h"

#include <dlfcn.h>
#include <stdlib.h>

typedef void destructor_function(void *object);

struct exception {
    struct address_link object;
    destructor_function *destructor; /* its own, or NULL */
    struct thaw_module *module;
};

static struct hash_table exceptions = {.hash = hash_address_link}; /* under the loader's lock */

/* Removes and returns the record of an exception object, or NULL if the object holds no module. */
static struct exception *take(const void *object) {
    loader_lock();
    struct exception *exception = hash_table_find_address(&exceptions, object);
    if (exception)
        hash_table_remove(&exceptions, &exception->object.link);
    loader_unlock();
    return exception;
}

static void release(struct exception *exception) {
    lock_and_release(exception->module);
    free(exception);
}

static void destroy(void *object) {
    struct exception *exception = take(object);
    if (exception->destructor)
        exception->destructor(object);
    release(exception);
}

/* A thrown pointer counts as well, for the sake of `throw "text"`. A type_info is a vtable and a mangled name. */
static bool may_point_into_module(const struct piece *piece, const void *type, destructor_function *destructor) {
    struct dl_find_object zone;
    if (((const char *const *)type)[1][0] == 'P' || piece->module->linked ||
        _dl_find_object(piece->extras->dso_handle, &zone))
        return true;
    uintptr_t start = (uintptr_t)zone.dlfo_map_start, size = (uintptr_t)zone.dlfo_map_end - start;
    return (uintptr_t)type - start < size || (uintptr_t)destructor - start < size;
}

/* Returns the destructor to give the runtime. Without memory to note the exception in, the module stays for good. */
static destructor_function *hold(void *object, destructor_function *destructor, struct piece *piece) {
    struct exception *exception = malloc(sizeof *exception);
    loader_lock();
    module_hold(piece->module);
    if (exception) {
        *exception = (struct exception){{.address = object}, destructor, piece->module};
        hash_table_add(&exceptions, &exception->object.link);
    }
    loader_unlock();
    return exception ? destroy : destructor;
}

static destructor_function *hold_for(void *object, const void *type, destructor_function *destructor,
                                     struct piece *piece) {
    return may_point_into_module(piece, type, destructor) ? hold(object, destructor, piece) : destructor;
}

void piece_throw(void *object, const void *type, destructor_function *destructor, struct piece *piece) {
    void (*throw)(void *, const void *, destructor_function *) = piece->extras->wrapped[WRAPPED_THROW];
    throw(object, type, hold_for(object, type, destructor, piece));
}

/* std::make_exception_ptr() makes an exception that was never thrown. */
void *piece_init_primary_exception(void *object, const void *type, destructor_function *destructor,
                                   struct piece *piece) {
    void *(*init)(void *, const void *, destructor_function *) = piece->extras->wrapped[WRAPPED_INIT_EXCEPTION];
    return init(object, type, hold_for(object, type, destructor, piece));
}

/* If the object's constructor then throws, the exception is freed and its destructor is never called. */
void piece_free_exception(void *object, void *second, void *third, struct piece *piece) {
    (void)second, (void)third;
    void (*free_exception)(void *) = piece->extras->wrapped[WRAPPED_FREE_EXCEPTION];
    struct exception *exception = take(object);
    free_exception(object);
    if (exception)
        release(exception);
}

/* The C++ runtime is itself loaded code here. The exception's header points into it, so every exception holds its
 * module. The header's cleanup function cannot end that hold: an exception_ptr outlives it, and libc++abi does not call
 * it. So this swaps the destructor, which the ABI puts nine words before the object, which follows the header.
 * Exceptions of other languages are freed without notice, and hold nothing. */
_Unwind_Reason_Code piece_raise_exception(struct _Unwind_Exception *header, void *second, void *third,
                                          struct piece *piece) {
    enum { PRIMARY_OF_CXX = 'C' << 24 | '+' << 16 | '+' << 8, DESTRUCTOR_WORD = -9 };
    (void)second, (void)third;
    _Unwind_Reason_Code (*raise_exception)(struct _Unwind_Exception *) = piece->extras->wrapped[WRAPPED_RAISE];
    if ((uint32_t)header->exception_class == PRIMARY_OF_CXX) {
        destructor_function **destructor = (destructor_function **)header + DESTRUCTOR_WORD;
        /* If the throwing module is held already, its import keeps the runtime alive. */
        if (*destructor != destroy)
            *destructor = hold(header + 1, *destructor, piece);
    }
    return raise_exception(header);
}
