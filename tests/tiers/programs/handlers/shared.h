/* What the C and C++ files of this program share. */
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

extern int cleanups;

/* Adds a letter to the record of what happened. */
void note(char event);
/* Returns for 0, and else throws: an int, a Base or a Derived. */
void misbehave(int how);

/* plain.c, built without -fexceptions */
int call_from_c(void (*function)(int), int how);
int c_caller(int how);
int c_writer(FILE *stream, int how);

/* cleanup.c, built with it */
int call_with_c_cleanup(int how);
int c_caller_with_cleanup(int how);

/* callees.cpp */
int with_destructor(int how);

#ifdef __cplusplus
}

/* Older code still has them. */
#pragma clang diagnostic ignored "-Wdynamic-exception-spec"

struct Base {
    virtual ~Base();
};
struct Derived : Base {};

struct Noter {
    char event;
    ~Noter() {
        note(event);
    }
};

struct Object {
    int how;
    explicit Object(int how);
    ~Object();
};

struct Pair {
    long first;
    double second;
};

int throw_odd(int how);
int twice(int number);
int count_cleanup(int how);
int catch_some(int how);
int throw_namesake(int how);
int rethrow_all(int how);
int never_throw(int how) noexcept;
int throw_only_int(int how) throw(int);
template <typename T> T initialise_once(T how);
int count_in_thread(int how);
int with_object(int how);
int with_marker(int how);
void mark(void *marker);
Pair make_pair(int how);
bool is_keyword(const char *text);
void spin(volatile int *turns);
#endif
