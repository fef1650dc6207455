"""A loop that is under way in optimised code stops using its inlined copy of a method that is replaced."""
from harness import BIN, THAW
from tiered import API, CC, EVERY_TIER, LIBTHAW, PROGRAMS, TieredCase

ENDLESS = PROGRAMS / "endless.cpp"


class Replacing(TieredCase):
    def check(self, command, kinds):
        for kind in kinds:
            with self.subTest(kind):
                env = {**EVERY_TIER, "THAW_THRESHOLD": 50, **self.sanitizer()}
                self.assertEqual(self.succeed(*command, kind, env=env, timeout=100), "ok\n")

    def test_a_lazy_module(self):
        self.check([THAW, "run", "-DONE_FILE", *API, ENDLESS, "-lstdc++", "--"],
                   ["direct", "indirect", "nested", "counted", "unwinding", "ring"])

    def test_a_call_into_another_file(self):
        step = "int step(int value) { return value > -5; }\nint (*volatile step_pointer)(int) = step;\n"
        self.succeed(CC, "-O2", "-fthaw-ir", "-c", self.write("step.c", step))
        # Only one of the files has line numbers, which must not keep them apart.
        self.succeed(BIN / "thaw-c++", "-O2", "-g", "-fthaw-ir", *API, ENDLESS, "step.o", *LIBTHAW, "-o", "endless")
        self.check(["./endless"], ["direct", "nested", "counted", "direct_unwinding"])
