// Checks that exceptions run each destructor once and find the right handler, through rethrows and throws during
// unwinding.
#include "churn.h"
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <vector>

namespace {

uint32_t state = 1;
int destroyed, rethrown, caught_inside, errors_alive;

struct Error {
    uint32_t code;
    explicit Error(uint32_t code) : code(code) {
        errors_alive++;
    }
    Error(const Error &other) : code(other.code) {
        errors_alive++;
    }
    NOINLINE ~Error() {
        state = churn(100, 8, state);
        errors_alive--;
    }
};

template <int N> struct Guard {
    NOINLINE ~Guard() {
        state = churn(8 * N, 8, state) + std::uncaught_exceptions();
        destroyed++;
        if constexpr (N % 5 == 0) {
            try {
                throw N;
            } catch (int) {
                caught_inside++;
            }
        }
    }
};

NOINLINE void fail(int kind) {
    state = churn_all(state);
    if (kind == 0)
        throw Error(state);
    if (kind == 1)
        throw 2.5;
    if (kind == 2)
        state += std::vector<int>(3).at(OPAQUE(9u));
}

template <int N> NOINLINE uint32_t level(int kind) {
    Guard<N> guard;
    if constexpr (N == 0) {
        fail(kind);
        return 0;
    } else if constexpr (N % 4 == 2) {
        try {
            return level<N - 1>(kind) + N;
        } catch (Error &error) {
            error.code = churn(8 * N + 64, 8, error.code);
            rethrown++;
            throw;
        } catch (const char *) {
            return 999;
        }
    } else {
        return level<N - 1>(kind) + N;
    }
}

} // namespace

int main() {
    for (int round = 0; round < 6; round++) {
        destroyed = rethrown = caught_inside = 0;
        try {
            std::printf("returned %u", level<15>(OPAQUE(round % 4)));
        } catch (const Error &error) {
            std::printf("error %08x", error.code);
        } catch (const std::out_of_range &) {
            std::printf("out of range");
        } catch (double value) {
            std::printf("double %.1f", value);
        }
        std::printf(": destroyed %d, rethrown %d, inner %d, alive %d, state %08x\n", destroyed, rethrown, caught_inside,
                    errors_alive, state);
    }
}
