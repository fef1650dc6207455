// Chains of tail calls among templates and members, behind helpers that take references. Prints what they compute.
#include <algorithm>
#include <cstdio>
#include <utility>

static volatile long length = 1000000;

template <class Number> Number highest(Number left, Number best) {
    return left ? highest(left - 1, std::max(best, left % 1000)) : best;
}

struct Walker {
    long steps = 0;

    long left(long n) {
        steps++;
        return n ? right(std::exchange(n, 0) - 1) : steps;
    }

    long right(long n) {
        steps += 2;
        return n ? left(n - 1) : steps;
    }
};

int main() {
    for (int round = 0; round < 3; round++)
        std::printf("%ld %ld\n", highest<long>(length, 0), Walker().left(length));
}
