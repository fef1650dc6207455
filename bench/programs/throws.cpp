/* Times a throw through three frames that each have a destructor. */
#include "probe.h"

namespace {

constexpr int THROWS = 20000;
volatile int destroyed;

struct Guard {
    ~Guard() {
        destroyed = destroyed + 1;
    }
};

template <int Depth> __attribute__((noinline)) void descend() {
    Guard guard;
    if constexpr (Depth == 1)
        throw Depth;
    else
        descend<Depth - 1>();
}

} // namespace

int main() {
    double start = seconds();
    for (int caught = 0; caught < THROWS;) {
        try {
            descend<3>();
        } catch (int one) {
            caught += one;
        }
    }
    printf("microseconds %f\n", (seconds() - start) / THROWS * 1e6);
    return destroyed != 3 * THROWS;
}
