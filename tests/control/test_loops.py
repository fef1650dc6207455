"""A patch reaches a loop that is under way in optimised code, and that has inlined the changed function."""
from harness import ROOT, THAW
from target import ControlCase

# Only a patch to stop() ends the last call of spin().
SOURCE = r"""
#include <stdio.h>
#include <thaw/thaw.h>
#include <unistd.h>
struct State { long turns, last; int input; volatile int shared; };
__attribute__((used)) inline bool stop(State *state) { return ++state->turns == state->last || %s > 5; }
inline bool announces(State *state) { return state->turns == 5000; }
__attribute__((noinline)) void pause_a_little(State *state) {
    if (announces(state))
        puts("ready"), fflush(stdout);
}
__attribute__((noinline)) void spin(State *state) {
    while (!stop(state))
        pause_a_little(state);
}
int main() {
    static State state;
    thaw_method_info info = {sizeof info};
    while (!thaw_describe((void *)spin, &info) && info.tier != THAW_TIER_OPTIMISED)
        state.turns = 0, state.last = 1000, spin(&state);
    state.last = 0, spin(&state);
    puts("stopped"), fflush(stdout);
    getchar();
}
"""


class Loops(ControlCase):
    def test_a_loop_whose_test_is_a_small_inline_function(self):
        self.mode, self.flags = "object", ("-O2", f"-I{ROOT / 'include'}")
        for value in ("state->input", "state->shared"):
            with self.subTest(value):
                source = SOURCE % value
                self.launch([THAW, "run", *self.flags, self.write("spin.cpp", source)],
                            {"THAW_LAZY": 1, "THAW_TIER": 1, "THAW_THRESHOLD": 50, "THAW_WAIT": 1})
                self.thaw("patch", self.compile("spin.cpp", source.replace("> 5", "< 5")))
                self.assertEqual(self.process.communicate("\n", timeout=30)[0], "stopped\n")
