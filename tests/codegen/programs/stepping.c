/* Single-steps through some functions, and unwinds from every instruction to the frame that called them. */
#include <signal.h>
#include <stdio.h>
#include <unwind.h>

#define APART __attribute__((noinline))

enum { TRAP_FLAG = 0x100 };

static volatile long one = 1;
static void *mark;
static volatile long steps, lost;

/* In a native library, as it has assembly. */
void flip_flag(long flag);

APART long leaf(long a) {
    return a + one;
}

APART long busy(long count) {
    long a = one, b = one * 2, c = one * 3, total = 0;
    char growing[count + 1];
    for (long i = 0; i < count; i++)
        total += growing[i] = (char)(leaf(a) + leaf(b) * c);
    return total + growing[count / 2];
}

APART long jumps_on(long count) {
    if (count < 0)
        return one;
    __attribute__((musttail)) return busy(count + leaf(0));
}

/* Leaves the start of the last function that it sees before the mark. */
static _Unwind_Reason_Code look(struct _Unwind_Context *context, void *last) {
    if ((void *)_Unwind_GetIP(context) == mark)
        return _URC_END_OF_STACK;
    *(_Unwind_Ptr *)last = _Unwind_GetRegionStart(context);
    return _URC_NO_REASON;
}

/* That function must be traced(), as it is at the first step, which is in native code. */
static void on_step(int signal) {
    static _Unwind_Ptr expected;
    _Unwind_Ptr last = 0;
    (void)signal;
    _Unwind_Backtrace(look, &last); /* NOLINT(bugprone-signal-handler): the stepped code holds no lock */
    expected = steps++ ? expected : last;
    lost += last != expected;
}

APART long traced(long flag) {
    mark = __builtin_return_address(0);
    flip_flag(flag);
    long result = jumps_on(3) + jumps_on(-1);
    flip_flag(flag);
    return result;
}

int main(void) {
    signal(SIGTRAP, on_step);
    traced(0); /* so that no step is one of a first call */
    raise(SIGTRAP);
    steps = lost = 0;
    long result = traced(TRAP_FLAG);
    printf("%ld, %s steps, %ld lost\n", result, steps > 100 ? "many" : "few", lost);
}
