"""Stacks unwind through moved bodies while other threads page in and out."""
import re
import shutil

from harness import CLANG, THAW
from scenarios import HERE, Torture


class Unwinding(Torture):
    def test_cxx(self):
        self.prepare("unwinding.cpp")
        for scenario in ("throws", "cancellation", "thread_exit", "backtraces", "call_as_last_instruction",
                         "asynchronous_cancellation"):
            self.survive_stress(scenario)

    def test_rust_panics(self):
        if not shutil.which("rustc"):
            self.skipTest("rustc is not installed")
        theirs = re.search(r"LLVM version: (\d+)", self.succeed("rustc", "-vV"))[1]
        if int(theirs) > int(self.succeed(CLANG, "-dumpversion").split(".")[0]):
            self.skipTest(f"this rustc's bitcode needs LLVM {theirs}")
        self.succeed("rustc", "--edition=2021", "-O", "-Clto=fat", "-Ccodegen-units=1", "-Cstrip=debuginfo",
                     "--emit=llvm-bc,link", HERE / "panics.rs")
        self.succeed(THAW, "compile", "-O2", "panics.bc", "-o", "panics.o")
        self.commands = {"object": [THAW, "run", "panics.o", "--"],
                         "first tier": [THAW, "run", "--lazy=1", f"--threshold={10**12}", "panics.bc", "--"]}
        self.survive_stress("panics")
