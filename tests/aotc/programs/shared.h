/* What both halves of the C++ program define, so that a linker or the loader must choose one copy. */
#ifndef THAW_TESTS_AOTC_SHARED_H
#define THAW_TESTS_AOTC_SHARED_H

#include "check.h"

inline int initialisations;
inline int once = opaque(++initialisations);
inline thread_local int for_each_thread = opaque(++initialisations);

METHOD inline int next_number() {
    static int number = opaque(10);
    return number++;
}

template <int Bias> METHOD int choose(int n) {
    static const void *const labels[] = {&&even, &&odd};
    // clang-format off
    switch (n) { case 0: n += opaque(1); case 1: n += opaque(2); case 2: n += opaque(3); case 4: n += opaque(4); }
    // clang-format on
    goto *labels[n & 1];
even:
    return opaque(n) + Bias;
odd:
    throw n;
}

struct Base {
    virtual ~Base() = default;
    virtual Base *self() = 0;
    virtual int sum(int count, ...) = 0;
};

struct Other {
    virtual ~Other() = default;
    long padding = 5;
};

/* Its overrides need thunks: one adjusts the result, and one passes variable arguments on. */
struct Derived : Other, virtual Base {
    Derived *self() override {
        return this;
    }
    METHOD int sum(int count, ...) override {
        __builtin_va_list list;
        __builtin_va_start(list, count);
        double total = (double)padding;
        while (count--)
            total += __builtin_va_arg(list, double);
        __builtin_va_end(list);
        return (int)total;
    }
    METHOD int plain() {
        return (int)padding;
    }
};

struct View {
    int (*next_number)();
    int (*choose)(int);
    int *for_each_thread;
    Base *object;
};
View from_other_half();

#endif
