/* Checks that dense, nested and sparse switches reach the right case each time their function is entered again. */
#include "churn.h"
#include <stdio.h>

#define DEFINE(n)                                                                                                      \
    static NOINLINE uint32_t dense_##n(unsigned op, uint32_t x) {                                                      \
        switch (op) {                                                                                                  \
        case 0:                                                                                                        \
            return x * (2 * n + 3);                                                                                    \
        case 1:                                                                                                        \
            return churn(16 * n, 8, x) + 1;                                                                            \
        case 2:                                                                                                        \
            x ^= x >> (n + 3);                                                                                         \
            __attribute__((fallthrough));                                                                              \
        case 3:                                                                                                        \
            return x + churn_salt;                                                                                     \
        case 4:                                                                                                        \
            return dense_##n(x % 4, x + n) * 5;                                                                        \
        case 5:                                                                                                        \
            return x / (op + x % 7) + 9;                                                                               \
        case 6:                                                                                                        \
            return churn(16 * n + 8, 8, ~x) ^ n;                                                                       \
        case 8:                                                                                                        \
            return __builtin_bswap32(x) - n;                                                                           \
        case 9:                                                                                                        \
            switch (churn(n, 4, x) % 6) {                                                                              \
            case 0:                                                                                                    \
                return x << 3 | 1;                                                                                     \
            case 1:                                                                                                    \
                return churn(n + 40, 2, x) - 2;                                                                        \
            case 2:                                                                                                    \
                return x % (1000003 + n);                                                                              \
            case 3:                                                                                                    \
                return x * x + n;                                                                                      \
            case 4:                                                                                                    \
                return x ^ churn_salt;                                                                                 \
            default:                                                                                                   \
                return ~x;                                                                                             \
            }                                                                                                          \
        default:                                                                                                       \
            return x - 77;                                                                                             \
        }                                                                                                              \
    }
REPEAT8(DEFINE)

static NOINLINE uint32_t sparse(int key, uint32_t x) {
    switch (key) {
    case -3:
        return churn(3, 2, x) + 1;
    case -2:
        return x * 7;
    case -1:
        return x ^ churn_salt;
    case 0:
        return x / 3;
    case 1:
        return churn(90, 2, x) + 2;
    case 1000:
        return x + churn_salt;
    case 1001:
        return churn(60, 2, x) + 3;
    case 1002:
        return x * x + 1;
    case 1003:
        return ~x;
    case 1004:
        return x % 65521;
    case 1 << 30:
        return x + 30;
    default:
        return x + 1;
    }
}

static NOINLINE const char *name(unsigned op) {
    switch (op) {
    case 0:
        return "zero";
    case 1:
        return "one";
    case 2:
        return "two";
    case 3:
        return "three";
    case 4:
        return "four";
    default:
        return "many";
    }
}

int main(void) {
    static const int keys[] = {-4, -3, -2, -1, 0, 1, 2, 1000, 1001, 1002, 1003, 1004, 1 << 30};
    uint32_t x = 7;
    for (unsigned round = 0; round < 6; round++) {
        uint32_t sum = 0;
        for (unsigned op = 0; op < 11; op++) {
#define CALL(n)                                                                                                        \
    x = 6 * x + dense_##n((op + n) % 11, x);                                                                           \
    sum = sum * 31 + x;
            REPEAT8(CALL)
        }
        for (unsigned i = 0; i < sizeof keys / sizeof *keys; i++)
            sum = sum * 31 + sparse(keys[i], x + i);
        x = churn_all(sum);
        printf("%s: %08x %08x\n", name(OPAQUE(round)), sum, x);
    }
    return 0;
}
