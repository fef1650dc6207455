// Thaw's half of the C++ program.
#include "shared.h"

void through_managed(void (*call)()) {
    Noisy middle{"middle"};
    next_number();
    call();
}

void throw_managed() {
    throw Failure();
}
