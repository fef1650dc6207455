"""A call that is under way moves to better code in mid-loop, and keeps all of its state."""
from harness import BIN, CLANG, THAW
from tiered import API, EVERY_TIER, LIBTHAW, PROGRAMS, TieredCase

MOVING, THROWING = PROGRAMS / "moving.c", PROGRAMS / "moving.cpp"
SCENARIOS = ["types", "nested", "outer", "outward", "irreducible", "jumps", "arrays", "variadic", "locals",
             "interpreter", "threads", "forks", "replaces", "trims"]
WAITING = {**EVERY_TIER, "THAW_THRESHOLD": 20, "THAW_STRESS": 3}
# This much bitcode has a first tier that does not profile. With that mark it counts as optimised, so no pass reads it.
PADDING = '@padding = local_unnamed_addr constant [600000 x i8] c"' + "\\FF" * 600000 + '"\n'

PLUGIN = """
#include "moving.h"
long spin(void (*inside)(void)) {
    struct watch watch = {0};
    long sum = 0;
    for (long i = 0; goes_on(&watch); i++) {
        sum += i;
        if (inside && watch.turns_afterwards == 5)
            inside();
    }
    return sum - triangle(watch.turns);
}
long later(long x) { return x; }
"""
HOST = """
#include "moving.h"
static thaw_module *module;
static void unload(void) {
    CHECK(!thaw_unload(module));
    thaw_collect();
    CHECK(thaw_statistic("retired_modules") == 1);
}
static void *load(const char *name) {
    CHECK(!thaw_load("plugin.bc", &(thaw_load_options){sizeof(thaw_load_options), .flags = THAW_LAZY}, &module));
    return thaw_symbol(module, name);
}
int main(void) {
    long (*spin)(void (*)(void)) = load("spin");
    CHECK(!spin(unload) && thaw_statistic("continuations") == 1);
    while (thaw_statistic("retired_modules"))
        thaw_collect();
    CHECK(!thaw_statistic("resident_bytes") && !thaw_statistic("pinned_bytes"));

    /* Once the old body has gone, the next step of the tiers frees the continuation. */
    spin = load("spin");
    CHECK(!spin(NULL) && thaw_statistic("pinned_bytes"));
    thaw_collect();
    long (*later)(long) = thaw_symbol(module, "later");
    for (long i = 0; i < 100000; i++)
        later(i);
    CHECK(!thaw_statistic("pinned_bytes") && thaw_statistic("continuations") == 2);
    puts("ok");
}
"""
DEPTHS = """
#include "moving.h"
#include <execinfo.h>
OPAQUE static int depth(void) {
    void *frames[64];
    return backtrace(frames, 64);
}
int main(void) {
    struct watch watch = {0};
    int first = depth();
    while (goes_on(&watch))
        CHECK(depth() == first + watch.moves);
    puts("ok");
}
"""


class Moving(TieredCase):
    def large(self, source, *flags):
        """Returns the command that runs a program from bitcode whose first tier only counts calls and back edges."""
        text = self.succeed(CLANG, "-O2", "-fPIC", *API, *flags, "-emit-llvm", "-S", source, "-o", "-")
        self.succeed(CLANG.with_name("llvm-as"), self.write("large.ll", text + PADDING))
        return [THAW, "run", "large.bc", "-lstdc++", "--"]

    def check(self, command, scenarios, moves):
        counts = self.count(*command, *scenarios, env={**WAITING, "MOVES": moves, **self.sanitizer()}, expected="ok\n")
        self.assertEqual(counts["failed_compiles"], 0)
        return counts

    def test_from_generated_code_that_profiles(self):
        counts = self.check([THAW, "run", *API, MOVING, "--"], SCENARIOS, 1)
        self.assertEqual(counts["fallback_methods"], 0)
        self.check([THAW, "run", *API, THROWING, "-lstdc++", "--"], [], 1)

    def test_from_generated_code_through_the_profiling_tier(self):
        self.assertEqual(self.check(self.large(MOVING), SCENARIOS, 2)["fallback_methods"], 0)
        self.check(self.large(THROWING), [], 2)

    def test_with_locals_that_are_still_in_memory(self):
        unoptimised = ["-Xclang", "-disable-llvm-passes", "-fstack-protector-strong"]
        self.check(self.large(MOVING, *unoptimised), ["types", "nested", "jumps", "arrays", "locals"], 2)

    def test_from_code_that_llvm_made(self):
        scenarios = ["types", "nested", "jumps", "arrays", "variadic", "locals", "threads"]
        counts = self.check(self.large(MOVING, "-DFALLBACK"), scenarios, 2)
        self.assertEqual(counts["fallback_methods"], len(scenarios))
        self.assertEqual(self.check(self.large(THROWING, "-DFALLBACK"), [], 2)["fallback_methods"], 3)

    def test_from_the_profiling_tier_of_an_executable(self):
        self.check(self.precompiled(MOVING, *LIBTHAW), ["arrays", "interpreter", "threads"], 1)
        self.succeed(BIN / "thaw-c++", "-O2", "-fthaw-ir", *API, THROWING, *LIBTHAW, "-o", "throwing")
        self.check(["./throwing"], [], 1)

    def test_in_the_background(self):
        counts = self.count(THAW, "run", *API, MOVING, "--", "outer", env={"THAW_LAZY": 1, "MOVES": 1}, expected="ok\n")
        self.assertGreater(counts["continuations"], 0)

    def test_a_loop_that_needs_its_frame_stays(self):
        self.assertEqual(self.check(self.lazy(MOVING), ["stays"], 1)["continuations"], 0)

    def test_each_move_adds_one_frame_to_a_backtrace(self):
        self.check(self.large(self.write("depths.c", DEPTHS), f"-I{PROGRAMS}"), [], 2)

    def test_a_continuation_keeps_its_module_and_is_freed(self):
        self.succeed(CLANG, "-O2", "-fPIC", *API, f"-I{PROGRAMS}", "-emit-llvm", "-c", self.write("plugin.c", PLUGIN))
        self.succeed(CLANG, *API, f"-I{PROGRAMS}", self.write("host.c", HOST), *LIBTHAW, "-o", "host")
        self.check(["./host"], [], 1)
