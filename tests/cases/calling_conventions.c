/* Checks that conventions which pass or preserve unusual registers keep them all across the first call to a function.
 */
#include "churn.h"
#include <stdio.h>

typedef uint64_t u64;

static volatile u64 words[12] = {0x0101010101010101, 0x0202020202020203, 0x0303030303030305, 0x0404040404040407,
                                 0x050505050505050b, 0x060606060606060d, 0x0707070707070711, 0x0808080808080813,
                                 0x0909090909090917, 0x0a0a0a0a0a0a0a1d, 0x0b0b0b0b0b0b0b1f, 0x0c0c0c0c0c0c0c25};
static volatile double reals[12] = {1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, 9.5, 10.5, 11.5, 12.5};
static volatile uint32_t sink;

#define TWELVE(M)                                                                                                      \
    REPEAT8(M)                                                                                                         \
    M(8) M(9) M(10) M(11)
#define PARAMETER(i) , u64 w##i, double r##i
#define ARGUMENT(i) , w##i, r##i
#define LOAD(i)                                                                                                        \
    u64 w##i = words[i];                                                                                               \
    double r##i = reals[i];
#define FOLD(i) sum = sum * 31 + w##i + (u64)(long)(r##i * 2);

/* `wide` fills every argument register. `narrow` is called with many values alive, which the
   caller leaves in whatever registers the convention promises to preserve. */
#define CONVENTION(name, n)                                                                                            \
    __attribute__((noinline, name)) u64 wide_##name(u64 sum TWELVE(PARAMETER)) {                                       \
        TWELVE(FOLD)                                                                                                   \
        return sum;                                                                                                    \
    }                                                                                                                  \
    __attribute__((noinline, name)) void narrow_##name(void) {                                                         \
        sink = churn(16 * n, 16, sink);                                                                                \
    }                                                                                                                  \
    static NOINLINE u64 try_##name(u64 sum) {                                                                          \
        TWELVE(LOAD)                                                                                                   \
        narrow_##name();                                                                                               \
        TWELVE(FOLD)                                                                                                   \
        sum = wide_##name(sum TWELVE(ARGUMENT));                                                                       \
        narrow_##name();                                                                                               \
        return OPAQUE(&wide_##name)(sum TWELVE(ARGUMENT));                                                             \
    }

CONVENTION(sysv_abi, 0)
CONVENTION(ms_abi, 1)
CONVENTION(preserve_most, 2)
CONVENTION(preserve_all, 3)
CONVENTION(preserve_none, 4)
CONVENTION(regcall, 5)
CONVENTION(swiftcall, 6)

/* The context and the error travel in registers that C never uses for arguments. */
__attribute__((noinline, swiftcall)) u64 with_context(u64 x, __attribute__((swift_context)) u64 *context,
                                                      __attribute__((swift_error_result)) u64 **error) {
    *error = context + 1;
    return churn(112, 16, (uint32_t)x) + *context;
}

int main(void) {
#define TRY(name) printf("%-14s %016llx\n", #name, (unsigned long long)try_##name(try_##name(OPAQUE(1u))));
    TRY(sysv_abi)
    TRY(ms_abi)
    TRY(preserve_most)
    TRY(preserve_all)
    TRY(preserve_none)
    TRY(regcall)
    TRY(swiftcall)
    u64 context[2] = {OPAQUE(40u), 42}, *error = 0;
    u64 result = with_context(5, context, &error);
    printf("context %llx, error %d, sink %08x\n", (unsigned long long)result, (int)*error, sink);
    return 0;
}
