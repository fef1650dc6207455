"""A short run of each script that anyone can run for longer."""
from harness import BIN, CLANG, ROOT
from scenarios import HERE, MANY, Torture


class Random(Torture):
    def test_csmith(self):
        output = self.succeed(ROOT / "scripts/csmith", 5, "--jobs", 1, "--bin", BIN, "--clang", CLANG)
        self.assertRegex(output, r"^[1-9]\d* bodies freed.*\n5 passed, 0 failed\n$")

    def test_soak(self):
        for mode, command in self.build(HERE / "soak.cpp", ["object", "packed"]).items():
            with self.subTest(mode):
                output, statistics = self.observe(*command, 2, env={"THAW_STRESS": 3})
                self.assertRegex(output, r"[1-9]\d* handlers, [1-9]\d* throws, [1-9]\d* children, [1-9]\d* threads")
                self.assertGreater(statistics[0]["evictions"], MANY)
