// What both halves of the C++ program define, each in comdats.
#ifndef THAW_TESTS_LOADER_FOREIGN_SHARED_H
#define THAW_TESTS_LOADER_FOREIGN_SHARED_H

#include <cstdio>
#include <exception>

struct Failure : std::exception {
    const char *what() const noexcept override {
        return "failure";
    }
};

struct Noisy {
    const char *name;
    ~Noisy() {
        std::printf("~%s\n", name);
    }
};

__attribute__((noinline)) inline int next_number() {
    static int count;
    return ++count;
}

void through_managed(void (*call)());
void throw_managed();

#endif
