"""Runs the scenarios of a torture program, loaded, mapped and packed. See torture.h."""
from pathlib import Path

from harness import CLANG
from modes import ModeCase

HERE = Path(__file__).resolve().parent
# More than a program has methods outside its scenario, so that freeing must go on in the state under test.
MANY = 40


class Torture(ModeCase):
    def prepare(self, name, modes=("object", "mapped", "packed")):
        self.commands = self.build(HERE / name, modes)

    def native_library(self, source, name, *flags):
        self.succeed(CLANG, "-O1", "-shared", "-fPIC", *flags, source, "-o", name)

    def survive(self, scenario, env, check):
        """Runs the scenario in each mode, and hands `check` the statistics of the process that paged in most."""
        for mode, command in self.commands.items():
            with self.subTest(scenario, mode=mode, **env):
                output, statistics = self.observe(*command, scenario, env=env)
                self.assertEqual(output, "survived\n")
                check(max(statistics, key=lambda one: one["page_ins"]))

    def survive_stress(self, scenario, frees=True, **env):
        def check(statistics):
            self.assertGreater(statistics["evictions" if frees else "page_ins"], MANY, statistics)

        for stress in (1, 7):
            self.survive(scenario, {"THAW_STRESS": stress, **env}, check)
