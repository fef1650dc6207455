"""The API on the methods of an executable that thaw-cc linked, and thaw-cc's objects under `thaw run`."""
from pathlib import Path

from harness import BIN, LIB, ROOT, THAW, Case
from modes import LINKED_MODES, ModeCase


class LinkedHost(ModeCase):
    def test_its_methods_can_be_described_replaced_wrapped_and_joined(self):
        flags = ["-rdynamic", f"-I{ROOT}/include", f"-Wl,-rpath,{LIB}", "-Wl,--no-as-needed",
                 LIB / "libthaw.so"]
        for command in self.build(Path(__file__).with_name("linked_host.c"), LINKED_MODES, flags).values():
            for stress in "", 1:
                # The leak checker would read the module's whole reserve, of which only the part in use is readable.
                env = {"THAW_STRESS": stress, "ASAN_OPTIONS": "detect_leaks=0", **self.sanitizer()}
                self.assertEqual(self.succeed(*command, env=env), "ok\n")


class SeparateObjects(Case):
    def test_they_run(self):
        self.write("a.c", """
            #include <stdio.h>
            extern _Thread_local int count;
            int next(void);
            int main(void) { next(); fprintf(stdout, "%d\\n", count); }
            """)
        self.write("b.c", "_Thread_local int count = 6; int next(void) { return ++count; }")
        self.succeed(BIN / "thaw-cc", "-O2", "-fPIC", "-c", "a.c", "b.c")
        self.assertEqual(self.succeed(THAW, "run", "a.o", "b.o"), "7\n")
        self.succeed(BIN / "thaw-cc", "-O2", "-fPIE", "-c", "a.c", "b.c")
        self.assertEqual(self.succeed(THAW, "run", "a.o", "b.o"), "7\n")
        self.write("large.c", "_Thread_local int large[1024];")
        self.refuse(THAW, "run", "a.o", "b.o", "large.c", saying=["a.o", "'count'", "initial-exec", "-fPIC"])
