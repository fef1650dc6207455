"""A large object is never in memory whole: its bodies are read, relocated and installed a batch at a time."""
import os
import shutil
from pathlib import Path

from harness import CLANG, LIB, ROOT, THAW, Case

# Bodies that are small, that fill a window or a batch, and that are larger than either.
PADDINGS = [0, 9000, 70000, 5, 32700, 20000, 20000, 0, 49000, 3000, 140000, 1]


def chain(name):
    """Each function has data, a computed goto and a call on the far side of its padding."""
    text = f"long seed(void); static long {name}0(long x) {{ return x + seed(); }}\n"
    for number, padding in enumerate(PADDINGS, 1):
        text += f"""
            static volatile long value{number} = {number};
            __attribute__((noinline)) static long {name}{number}(long x) {{
                static void *const labels[] = {{&&even, &&odd}};
                __asm__("jmp 1f; .fill {padding}, 1, 0xcc; 1:");
                goto *labels[x & 1];
                even: return 3 * {name}{number - 1}(x + value{number});
                odd: return {name}{number - 1}(x) + value{number};
            }}"""
    return text + f"\nlong {name}(void) {{ return {name}{len(PADDINGS)}(0); }}\n"


class Large(Case):
    def setUp(self):
        super().setUp()
        self.write("total.c", chain("total"))
        self.write("main.c", """
            int printf(const char *, ...); long total(void);
            long seed(void) { return 1; }
            int main(void) { printf("%ld\\n", total()); }""")
        self.succeed(CLANG, "total.c", "main.c", "-o", "native")
        self.expected = self.succeed("./native")
        self.succeed(THAW, "compile", "-O1", "-g", "total.c")

    def test_it_runs(self):
        self.succeed(THAW, "compile", "-O1", "main.c")
        self.succeed("ld", "-r", "main.o", "total.o", "-o", "merged.o")
        for files in ["total.o", "main.o"], ["merged.o"]:
            for options in [], ["--stress", "1"], ["--budget", "64K"], ["--debug", "1"]:
                with self.subTest(files=files, options=options):
                    self.assertEqual(self.succeed(THAW, "run", *options, *files), self.expected)

    def test_more_of_them_than_stay_open(self):
        self.succeed("objcopy", "--weaken", "total.o")
        names = [shutil.copy(self.work / "total.o", self.work / f"{number}.o") for number in range(40)]
        self.succeed(THAW, "compile", "-O1", "main.c")
        self.assertEqual(self.succeed("prlimit", "--nofile=32", THAW, "run", "main.o", *names), self.expected)

    def test_a_file_that_is_overwritten_does_no_harm(self):
        self.succeed(CLANG, Path(__file__).parent / "overwriter.c", f"-I{ROOT / 'include'}", f"-L{LIB}", "-lthaw",
                     f"-Wl,-rpath,{LIB}", "-o", "host")
        changed = "EIO victim.o: it changed while it was being read; try again once it is complete\n"
        for when, expected in ("cut", changed), ("rewritten", changed), ("afterwards", self.expected):
            with self.subTest(when):
                os.utime(shutil.copy(self.work / "total.o", self.work / "victim.o"), (0, 0))
                self.assertEqual(self.succeed("./host", "victim.o", when, env=self.sanitizer()), expected)
