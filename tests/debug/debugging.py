"""Drives gdb on debuggee.c."""
import re
from pathlib import Path

from harness import BIN, CLANG, LIB, ROOT, THAW, Case

HERE = Path(__file__).resolve().parent
SOURCE = HERE / "debuggee.c"
SCRIPT = LIB / "thaw-gdb.py"
STRESS = {"THAW_STRESS": 1}
OUTPUT = "sum 935"
FIRST_TIER = ["--lazy=1", f"--threshold={10**12}"]


def line(mark):
    return next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if f"at: {mark} " in text)


def place(mark):
    return f"debuggee.c:{line(mark)}"


def frames(output):
    """Each frame of the backtraces as its function's name, and its line if it has one."""
    found = re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+) \(.*?\)(?: at (?:\S*/)?(\S+))?$", output, re.MULTILINE)
    return [f"{name} {where}".strip() for name, where in found]


class Debugging(Case):
    def subject(self, mode, *flags):
        """Builds it, and returns the command that runs it."""
        if mode == "object":
            self.succeed(THAW, "compile", *flags, SOURCE, "-o", "subject.o")
            return [THAW, "run", "subject.o", "--"]
        if mode == "jit":
            return [THAW, "run", *flags, SOURCE, "--"]
        if mode == "first tier":
            return [THAW, "run", *FIRST_TIER, *flags, SOURCE, "--"]
        self.succeed(BIN / "thaw-cc", *flags, SOURCE, "-o", "subject")
        if mode != "mapped":
            self.write("hot.txt", "# thaw profile 1\n" + ("main\nmiddle\n" if mode == "kept" else ""))
            self.succeed(THAW, "pack", "--keep", "hot.txt", "subject")
        return [self.work / "subject"]

    def reloader(self, *flags):
        """Builds a host and two objects, and returns the command that loads one and then the other."""
        self.succeed(CLANG, HERE / "reloader.c", f"-I{ROOT / 'include'}", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lthaw",
                     "-o", "reloader")
        self.write("first.c", "int entry(int n) {\nint first = n + 10;\nreturn first;\n}")
        self.write("second.c", "int entry(int n) {\nlong second = 0x1122334455667788;\nreturn n + second % 251;\n}")
        for name in ("first", "second"):
            self.succeed(THAW, "compile", "-O0", *flags, f"{name}.c")
        return [self.work / "reloader", "first.o", "second.o"]

    def gdb(self, commands, *arguments, **options):
        """Returns all that gdb and the program print. gdb has no settings of the user's, nor the system's libraries'
        debug information, which takes long to read."""
        words = [word for command in commands for word in ("-ex", command)]
        done = self.attempt("gdb", "-nx", "-batch", "-iex", "set debug-file-directory", "-iex",
                            "set breakpoint pending on", *words, *arguments, timeout=120, **options)
        output = done.stdout + done.stderr
        for complaint in ("Dwarf Error", "internal-error", "Traceback", "Cannot insert", "Cannot remove", "BFD:"):
            self.assertNotIn(complaint, output)
        return output

    def assert_frames(self, output, expected):
        found = frames(output)
        runs = [found[start:start + len(expected)] for start in range(len(found))]
        self.assertIn(expected, runs, output)

    def assert_prints(self, output, *phrases):
        for phrase in phrases:
            self.assertIn(phrase, output)
