/* Native code, which the tiers cannot inline. */
#include "shared.h"

void misbehave(int how) {
    if (how == 1)
        throw how;
    if (how == 2)
        throw Base();
    if (how == 3)
        throw Derived();
}

Object::Object(int how) : how(how + 20) {}

Object::~Object() {
    note(static_cast<char>('A' + how));
}

void mark(void *) {}
