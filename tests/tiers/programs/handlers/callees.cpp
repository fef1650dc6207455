#include "shared.h"

#include <cstring>

namespace {
struct Namesake {};

struct Counter {
    ~Counter() {
        cleanups++;
    }
};
} // namespace

int cleanups;

Base::~Base() = default;

int with_destructor(int how) {
    Noter noter{'d'};
    misbehave(how);
    return 5;
}

int throw_odd(int how) {
    if (how % 2)
        throw how;
    return how + 1;
}

int twice(int number) {
    return 2 * number;
}

int count_cleanup(int how) {
    Counter counter;
    misbehave(how);
    return 1;
}

int catch_some(int how) {
    try {
        misbehave(how);
    } catch (const Derived &) {
        return -1;
    } catch (int thrown) {
        throw thrown + 10;
    }
    return 0;
}

int throw_namesake(int how) {
    try {
        if (how == 1)
            throw Namesake();
        misbehave(how);
    } catch (Namesake) {
        note('n');
        throw;
    }
    return 0;
}

int rethrow_all(int how) {
    try {
        misbehave(how);
    } catch (...) {
        note('r');
        throw;
    }
    return 3;
}

int never_throw(int how) noexcept {
    misbehave(how);
    return 4;
}

int throw_only_int(int how) throw(int) {
    misbehave(how);
    return 6;
}

template <typename T> T initialise_once(T how) {
    static T value = (misbehave(how), T{7});
    return value + how;
}
template int initialise_once(int);

int count_in_thread(int how) {
    static thread_local Noter noter{'t'};
    misbehave(how);
    return noter.event;
}

int with_object(int how) {
    Object object(how);
    misbehave(how);
    return object.how;
}

int with_marker(int how) {
    char marker = 0;
    mark(&marker);
    return how;
}

Pair make_pair(int how) {
    misbehave(how & 1);
    return {how + 1, how + 0.5};
}

bool is_keyword(const char *text) {
    return memcmp(text, "else", 4) == 0;
}

void spin(volatile int *turns) {
    while (*turns)
        *turns = *turns - (*turns > 0);
}
