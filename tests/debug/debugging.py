"""Drives gdb on debuggee.c."""
import os
import re
import resource
import subprocess
from pathlib import Path

from harness import BIN, CLANG, LIB, ROOT, THAW, Case

HERE = Path(__file__).resolve().parent
SOURCE = HERE / "debuggee.c"
SCRIPT = LIB / "thaw-gdb.py"
STRESS = {"THAW_STRESS": 1}
OUTPUT = "sum 935"
FIRST_TIER = ["--lazy=1", f"--threshold={10**12}"]
NAMES = ["leaf", "middle", "detour", "main"]


def line(mark, source=SOURCE):
    return next(number for number, text in enumerate(source.read_text().splitlines(), 1) if f"at: {mark} " in text)


def place(mark, source=SOURCE):
    return f"{source.name}:{line(mark, source)}"


def with_lines(leaf_mark):
    return [f"{name} {place(mark)}" for name, mark in zip(NAMES, [leaf_mark, *NAMES[1:]])]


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

    def split_debug_file(self, program, debug_file):
        self.succeed("objcopy", "--only-keep-debug", "--compress-debug-sections", program, debug_file)
        self.succeed("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", program)

    def build_host(self, source, name):
        self.succeed(CLANG, source, f"-I{ROOT / 'include'}", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lthaw", "-o", name)

    def reloader(self, *flags):
        """Builds a host and two objects, and returns the command that loads one and then the other."""
        self.build_host(HERE / "reloader.c", "reloader")
        self.write("first.c", "int entry(int n) {\nint first = n + 10;\nreturn first;\n}")
        self.write("second.c", "int entry(int n) {\nlong second = 0x1122334455667788;\nreturn n + second % 251;\n}")
        for name in ("first", "second"):
            self.succeed(THAW, "compile", "-O0", *flags, f"{name}.c")
        return [self.work / "reloader", "first.o", "second.o"]

    def with_core_limit(self, limit):
        """The start of a command that runs the rest with this soft limit."""
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if pattern.startswith("|") or "/" in pattern or not resource.getrlimit(resource.RLIMIT_CORE)[1]:
            self.skipTest("this machine writes no core files to the working directory")
        return ["sh", "-c", f'ulimit -Sc "{limit}"; exec "$@"', "sh"]

    def crash(self, *command, env=None, limit="$(ulimit -Hc)"):
        """Returns the core file."""
        for old in self.work.glob("core*"):
            old.unlink()
        self.work.chmod(0o777)  # for a worker that has dropped its rights
        done = self.attempt(*self.with_core_limit(limit), *command, env=env or {})
        self.assertLess(done.returncode, 0, done.stderr)
        return next(self.work.glob("core*"))

    def start(self, command, env):
        """Returns the process, once it waits for a line of input."""
        process = subprocess.Popen([str(word) for word in command], cwd=self.work, stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, text=True,
                                   env={**os.environ, "THAW_STRESS": "1", "THAW_STATS": "stats.json", **env})
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        self.assertEqual(process.stdout.readline(), "waiting\n")
        return process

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
