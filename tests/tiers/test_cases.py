"""The shared cases give their native output in every tier and from the cache, under stress."""
from harness import ROOT
from tiered import EVERY_TIER, FIRST_TIER, TieredCase

CASES = sorted((ROOT / "tests/cases").glob("[a-z]*.c*"))


class Cases(TieredCase):
    def check(self, command, source, env):
        return self.count(*command, env={"THAW_STRESS": 3, "THAW_CACHE": self.work / "cache", **env},
                          expected=source.with_suffix(".out").read_text())

    def check_optimised_and_cached(self, command, source):
        self.assertGreater(self.check(command, source, EVERY_TIER)["optimised_methods"], 0)
        again = self.check(command, source, EVERY_TIER)
        self.assertGreater(again["optimised_methods"], 0)
        self.assertGreater(again["cache_hits"], 0)

    def test_lazy_modules(self):
        for source in CASES:
            with self.subTest(source.name):
                command = self.build(source, ["jit"])["jit"]
                first = self.check(command, source, {**FIRST_TIER, "THAW_TIER": 1})
                # Its resolvers run before anything could be compiled.
                self.assertEqual(first["first_tier_methods"] == 0, source.stem == "ifunc_clones")
                self.assertEqual(first["optimised_methods"], 0)
                self.check_optimised_and_cached(command, source)

    def test_precompiled_modules(self):
        """A lazy module has been through every case, so only those in which the linker has a say are left."""
        for source in CASES:
            if source.stem in ("computed_goto", "function_identity", "ifunc_clones", "throw_through", "tls_threads",
                               "unfused_multiply", "vector_arguments", "virtual_dispatch", "weak_alias"):
                with self.subTest(source.name):
                    self.check_optimised_and_cached(self.build(source, ["packed"], ["-fthaw-ir"])["packed"], source)
