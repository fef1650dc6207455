"""A variable-length array leaves the last call's return address on the stack, for a scan of memory to find."""
from harness import THAW, Case

SOURCE = r"""
#include <stdint.h>
#include <string.h>
void *volatile return_address, **volatile slot;
__attribute__((noinline)) void yield(void) {
    return_address = __builtin_return_address(0);
    slot = (void **)__builtin_frame_address(0) + 1;
}
__attribute__((noinline)) int resume(unsigned count) {
    yield();
    volatile uint64_t array[count];
    for (unsigned i = 0; i < count; i++)
        array[i] = i;
    return *slot == return_address && array[count - 1] == count - 1;
}
volatile unsigned count = 64;
int main(void) { return !resume(count); }
"""


class Allocas(Case):
    def test_in_every_tier(self):
        source = self.write("array.c", SOURCE)
        for flags in (["-O0"], ["-O2"], ["-O2", "--lazy=1"]):
            with self.subTest(flags):
                self.succeed(THAW, "run", *flags, source)
