"""A fault during a load, an eviction or a replacement is an error, and leaves nothing behind."""
from harness import CLANG, THAW
from injection import HERE, SAMPLE, FaultCase

HOST = HERE / "faults-host"


class Load(FaultCase):
    def setUp(self):
        super().setUp()
        self.succeed(THAW, "compile", "-O2", SAMPLE, "-o", "sample.o")

    def test_object(self):
        self.survive_faults(HOST, "sample.o", may_keep=0)

    def test_archive_and_library_with_methods_that_start_evicted(self):
        self.succeed("ar", "rcs", "sample.a", "sample.o")
        self.survive_faults(HOST, "sample.a", "-umain", "-lm", env={"THAW_BUDGET": 64}, may_keep=0)

    def test_bitcode(self):
        self.succeed(CLANG, "-O2", "-fPIC", "-emit-llvm", "-c", SAMPLE, "-o", "sample.bc")
        self.survive_faults(HOST, "sample.bc", one_in=5, may_keep=0)
