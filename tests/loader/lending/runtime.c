/* The part of a C++ runtime that throws, with libstdc++'s layout, so that Thaw can load it. */
#include <stdlib.h>
#include <unwind.h>

struct header {
    _Alignas(16) _Atomic int references;
    _Alignas(16) void *type;
    void (*destructor)(void *object);
    void *rest[8];
    struct _Unwind_Exception unwinding;
};

struct globals {
    void *caught;
    unsigned uncaught;
};

struct globals *__cxa_get_globals(void);
void __cxa_free_exception(void *object);

static void clean_up(_Unwind_Reason_Code reason, struct _Unwind_Exception *unwinding) {
    (void)reason;
    struct header *header = (struct header *)(unwinding + 1) - 1;
    if (--header->references)
        return;
    if (header->destructor)
        header->destructor(header + 1);
    __cxa_free_exception(header + 1);
}

void __cxa_throw(void *object, void *type, void (*destructor)(void *)) {
    struct header *header = (struct header *)object - 1;
    *header = (struct header){1, type, destructor, .unwinding = {0x474e5543432b2b00 /* GNUCC++ */, clean_up}};
    __cxa_get_globals()->uncaught++;
    _Unwind_RaiseException(&header->unwinding);
    abort();
}
