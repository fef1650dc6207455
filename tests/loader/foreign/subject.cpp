// C++ for another compiler: exceptions pass between it and Thaw's half in both directions.
#include "shared.h"

static Noisy global{"global"};

int main() {
    try {
        through_managed([] {
            Noisy inner{"inner"};
            throw next_number();
        });
    } catch (int number) {
        std::fprintf(stdout, "%d\n", number);
    }
    try {
        throw_managed();
    } catch (const Failure &failure) {
        std::printf("%s %d\n", failure.what(), next_number());
    }
    return 0;
}
