"""A method whose workload changes is profiled again, in the same run and through the cache, but not for ever."""
from harness import CLANG
from tiered import API, EVERY_TIER, LIBTHAW, NO_HELPER, PROGRAMS, TieredCase

WORKLOADS = PROGRAMS / "workloads.c"
WAITING = {**EVERY_TIER, "THAW_THRESHOLD": 5000}


class Reprofiling(TieredCase):
    def setUp(self):
        super().setUp()
        self.succeed(CLANG, "-O1", *API, WORKLOADS, *LIBTHAW, "-o", "native")

    def check(self, command, how, workloads, **env):
        expected = self.succeed("./native", how, workloads, env=self.sanitizer())
        counts = self.count(*command, how, workloads, env={**WAITING, **self.sanitizer(), **env}, expected=expected)
        self.assertEqual(counts["failed_compiles"], 0)
        return counts

    def test_two_workloads_that_alternate_get_one_more_profile(self):
        command = self.lazy(WORKLOADS)
        steady, changing = self.check(command, "calls", "aaa"), self.check(command, "calls", "ababab")
        self.assertEqual((steady["reprofiled_methods"], changing["reprofiled_methods"]), (0, 1))
        self.assertEqual(changing["optimised_methods"], steady["optimised_methods"] + 1)
        self.assertEqual((changing["evictions"], changing["pending_bytes"]), (steady["evictions"] + 2, 0))

    def test_a_third_workload_gets_another(self):
        counts = self.check(self.precompiled(WORKLOADS, *LIBTHAW), "calls", "abcabc")
        self.assertEqual(counts["reprofiled_methods"], 2)

    def test_an_inlined_callee_is_profiled_again_with_its_caller(self):
        command = self.lazy(WORKLOADS)
        first, longer = (self.check(command, "inlined", workloads) for workloads in ("abab", "abababab"))
        self.assertGreaterEqual(first["reprofiled_methods"], 2)
        self.assertEqual(longer["reprofiled_methods"], first["reprofiled_methods"])

    def test_an_interpreter_leaves_its_optimised_code_in_mid_call(self):
        command = self.lazy(WORKLOADS)
        for how in ("switch", "goto"):
            with self.subTest(how):
                counts = self.check(command, how, "abab", THAW_STRESS=3)
                self.assertEqual((counts["reprofiled_methods"], counts["continuations"]), (1, 3))

    def test_the_cache_learns_each_workload_and_forgets_none(self):
        for name, command in (("lazy", self.lazy(WORKLOADS)), ("precompiled", self.precompiled(WORKLOADS, *LIBTHAW))):
            with self.subTest(name):
                def run(workload, **env):
                    return self.check(command, "calls", workload, THAW_CACHE=self.work / name, **env)

                self.assertEqual([run(workload)["reprofiled_methods"] for workload in "ab"], [0, 1])
                # With no helper, each wish for a new profile would show as a failed compile.
                for workload in "ab":
                    self.assertGreater(run(workload, THAW_WAIT=0, **NO_HELPER)["optimised_methods"], 0)

    def test_in_the_background(self):
        for command in (self.lazy(WORKLOADS), self.precompiled(WORKLOADS, *LIBTHAW)):
            env = {"THAW_LAZY": 1, "THAW_TIER": 1, "THAW_THRESHOLD": 5000, **self.sanitizer()}
            self.assertEqual(self.count(*command, "background", "ab", env=env)["reprofiled_methods"], 1)
