/* Checks that a*b+c keeps rounding twice, and sums keep their order, however often the functions are called. */
#include "churn.h"
#include <math.h>
#include <stdio.h>

enum { LENGTH = 2048, ROUNDS = 1000 };

static double left[LENGTH], right[LENGTH], addend[LENGTH], output[LENGTH];

#define DEFINE(n)                                                                                                      \
    NOINLINE double in_double_##n(double a, double b, double c) {                                                      \
        return (a * b + c) * (n + 1);                                                                                  \
    }                                                                                                                  \
    NOINLINE float in_float_##n(float a, float b, float c) {                                                           \
        return (c - a * b) * (n + 1);                                                                                  \
    }
REPEAT4(DEFINE)

NOINLINE double asked_to_fuse(double a, double b, double c) {
    return fma(a, b, c);
}

NOINLINE void whole_array(void) {
    for (int i = 0; i < LENGTH; i++)
        output[i] = left[i] * right[i] + addend[i];
}

NOINLINE double dot_product(void) {
    double sum = 0;
    for (int i = 0; i < LENGTH; i++)
        sum += left[i] * (addend[i] / (i + 1));
    return sum;
}

int main(void) {
    /* (1 + e)(1 - e) rounds to 1, so subtracting 1 gives 0 unless the operations are fused. */
    double a = OPAQUE(1 + 0x1p-30), b = OPAQUE(1 - 0x1p-30);
    float c = OPAQUE(1 + 0x1p-14f), d = OPAQUE(1 - 0x1p-14f);
    for (int i = 0; i < LENGTH; i++) {
        left[i] = 1 + (i % 7 + 1) * 0x1p-31;
        right[i] = 1 - (i % 7 + 1) * 0x1p-31;
        addend[i] = -1;
    }
    double first_dot = dot_product();
    int fused_scalars = 0, fused_elements = 0, changed_dots = 0;
    uint32_t x = 1;
    for (int round = 0; round < ROUNDS; round++) {
#define CHECK(n) fused_scalars += (in_double_##n(a, b, OPAQUE(-1.0)) != 0) + (in_float_##n(c, d, OPAQUE(1.0f)) != 0);
        REPEAT4(CHECK)
        whole_array();
        for (int i = round % 16; i < LENGTH; i += 16)
            fused_elements += output[i] != 0;
        changed_dots += dot_product() != first_dot;
        x = churn(2 * round, 2, x);
    }
    printf("a*b+c %a, fma %a\n", in_double_0(a, b, -1), asked_to_fuse(a, b, -1));
    printf("fused scalars %d, fused elements %d\n", fused_scalars, fused_elements);
    printf("dot product %a, changed %d, state %08x\n", first_dot, changed_dots, x);
    return 0;
}
