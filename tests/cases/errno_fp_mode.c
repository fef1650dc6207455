/* Checks that errno, the rounding mode, flush-to-zero and the floating-point flags pass unchanged into and out of a
 * first call. */
#include "churn.h"
#include <errno.h>
#include <fenv.h>
#include <stdio.h>
#include <xmmintrin.h>

#pragma STDC FENV_ACCESS ON

#define ERRNO (*(volatile int *)&errno)

struct seen {
    int error, flags;
    double tenth;
    long double long_tenth;
};

static volatile double one = 1, ten = 10, tiny = 0x1p-1022;

#define DEFINE(n)                                                                                                      \
    static NOINLINE void probe_##n(struct seen *seen) {                                                                \
        seen->error = ERRNO;                                                                                           \
        seen->flags = fetestexcept(FE_ALL_EXCEPT);                                                                     \
        seen->tenth = one / ten;                                                                                       \
        seen->long_tenth = (long double)one / ten;                                                                     \
        ERRNO = 2000 + n;                                                                                              \
    }
REPEAT16(DEFINE)
#define PROBE(n) probe_##n,
static void (*const probes[])(struct seen *) = {REPEAT16(PROBE)};

static NOINLINE double halve_tiny(void) {
    return tiny / 2;
}

int main(void) {
    static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    static const char *const names[] = {"nearest", "upward", "downward", "toward zero"};
    uint32_t x = 0;
    for (int m = 0; m < 4; m++) {
        int errno_kept = 0, flags_kept = 0, mode_kept = 0;
        struct seen seen;
        for (int i = 4 * m; i < 4 * m + 4; i++) {
            int flags = i % 2 ? FE_DIVBYZERO : 0, error = i % 4 ? 1000 + i : 0;
            fesetround(modes[m]);
            feclearexcept(FE_ALL_EXCEPT);
            feraiseexcept(flags);
            ERRNO = error;
            x = churn(8 * i, 8, x);
            probes[i](&seen);
            x = churn(8 * i + 64, 8, x);
            errno_kept += seen.error == error && ERRNO == 2000 + i;
            flags_kept += seen.flags == flags && fetestexcept(FE_ALL_EXCEPT) == (flags | FE_INEXACT);
            mode_kept += fegetround() == modes[m];
        }
        fesetround(FE_TONEAREST);
        printf("%s: errno %d, flags %d, mode %d, %a %La\n", names[m], errno_kept, flags_kept, mode_kept, seen.tenth,
               seen.long_tenth);
    }

    unsigned control = _mm_getcsr();
    _mm_setcsr(control | _MM_FLUSH_ZERO_ON);
    x = churn_all(x);
    volatile double flushed = halve_tiny();
    _mm_setcsr(control);
    x = churn_all(x);
    volatile double gradual = halve_tiny();
    printf("flushed %a, gradual %a, result %08x\n", flushed, gradual, x);
    return 0;
}
