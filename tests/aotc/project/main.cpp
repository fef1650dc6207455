extern "C" {
#include "twice.h"
}

#include <cstdio>

int main() {
    try {
        throw twice(21);
    } catch (int result) {
        std::printf("%d\n", result);
    }
}
