"""A short run of each script that anyone can run for longer."""
from harness import BIN, LLVM, ROOT
from scenarios import HERE, MANY, Torture


class Random(Torture):
    def differential(self, *words):
        return self.succeed(ROOT / "scripts/differential", *words, "--jobs", 1, "--bin", BIN, "--llvm", LLVM)

    def test_csmith(self):
        output = self.differential("--suites", "csmith", "--count", 5,
                                   "--ways", "object", "eager", "lazy", "tiered", "cached", "padded")
        self.assertRegex(output, r"^csmith: [1-9]\d* bodies freed.* 4 padded;.*\n5 passed, 0 failed\n$")

    def test_csmith_in_the_first_tier(self):
        output = self.differential("--suites", "csmith", "--count", 3, "--ways", "first-O0", "first-O2")
        self.assertRegex(output, r"ran 3 first-O0, 3 first-O2;.* LLVM made 0 of .*\n3 passed, 0 failed\n$")

    def test_cases_in_every_way(self):
        output = self.differential("--suites", "cases", "--only", "/(tail_calls|throw_through|weak_alias)[.]")
        self.assertRegex(output, r"ran 3 eager, 3 lazy, 3 tiered, 3 padded;.*\n3 passed, 0 failed\n$")

    def test_soak(self):
        for mode, command in self.build(HERE / "soak.cpp", ["object", "packed"]).items():
            with self.subTest(mode):
                output, statistics = self.observe(*command, 2, env={"THAW_STRESS": 3})
                self.assertRegex(output, r"[1-9]\d* handlers, [1-9]\d* throws, [1-9]\d* children, [1-9]\d* threads")
                self.assertGreater(statistics[0]["evictions"], MANY)
