"""A fault in a tool is an error that leaves the old output alone, or else makes no difference."""
import shlex

from harness import BIN, CLANG, THAW
from injection import SAMPLE, FaultCase


class Tools(FaultCase):
    def test_compile(self):
        self.succeed(CLANG, "-O2", "-fPIC", "-emit-llvm", "-c", SAMPLE, "-o", "sample.bc")
        self.write("sample.o", "the old object")
        self.survive_faults(BIN / "thaw-compile", "-O2", "sample.bc", "-o", "sample.o", one_in=5)

    def test_link(self):
        self.succeed(THAW, "compile", "-O2", SAMPLE, "-o", "sample.o")
        self.survive_faults(BIN / "thaw-cc", "sample.o", "-o", "sample", one_in=9)

    def test_link_step(self):
        self.succeed(THAW, "compile", "-O2", SAMPLE, "-o", "sample.o")
        plan = self.attempt(CLANG, "-###", "sample.o", "-o", "sample").stderr
        linker, *arguments = shlex.split(plan.splitlines()[-1])
        self.survive_faults(BIN / "thaw-ld", f"--thaw-linker={linker}", *arguments, one_in=3)

    def test_pack_in_place(self):
        self.succeed(BIN / "thaw-cc", "-O2", SAMPLE, "-o", "sample")
        self.write("profile", "# thaw profile 1\nmain\ntwice\tsample.c\n")
        self.survive_faults(BIN / "thaw-pack", "--keep", "profile", "sample", prints_at_end=True)
