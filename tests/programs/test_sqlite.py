"""SQLite and its speedtest1, one precompiled and the other JIT-compiled, under a budget."""
import re

from harness import CLANG, THAW
from real import RealProgram

ARGUMENTS = ("--size", 5, "--memdb", "--verify")
BUDGET = 320 * 1024
# Bitcode from the front end alone, which leaves all the optimising to the JIT.
TO_BITCODE = (CLANG, "-O2", "-Xclang", "-disable-llvm-passes", "-fPIC", "-emit-llvm", "-c")


def verification_hash(output):
    return re.search(r"Verification Hash: (.+)", output)[1]


class SQLite(RealProgram):
    def check_mix(self, precompiled, jit_compiled):
        folder = self.source_folder("sqlite-source")
        native = self.compiled("speedtest1", CLANG, "-O0", folder / "sqlite3.c", folder / "speedtest1.c", "-lm")
        files = (self.compiled(f"{precompiled}.o", THAW, "compile", "-O2", folder / f"{precompiled}.c"),
                 self.compiled(f"{jit_compiled}.bc", *TO_BITCODE, folder / f"{jit_compiled}.c"))
        output = self.succeed(THAW, "run", "--budget", BUDGET, "--stats", "stats.json", *files, "-lm", "--", *ARGUMENTS,
                              timeout=800)
        self.assertEqual(verification_hash(output), verification_hash(self.succeed(native, *ARGUMENTS)))
        statistics = self.read_json("stats.json")
        self.assertGreater(statistics["freed_bytes"], 0)
        self.assertGreater(statistics["jit_compiles"], 0)
        self.assertLessEqual(statistics["peak_resident_bytes"], 1.25 * BUDGET, statistics)

    def test_precompiled_library(self):
        self.check_mix("sqlite3", "speedtest1")

    def test_precompiled_program(self):
        self.check_mix("speedtest1", "sqlite3")
