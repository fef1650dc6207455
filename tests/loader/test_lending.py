"""What a module hands to the C and C++ runtimes: exceptions, and handlers for exit and fork."""
from pathlib import Path

from harness import CLANG, LIB, ROOT, THAW, Case

PROGRAMS = Path(__file__).resolve().parent / "lending"
HOST = ["-O1", "-rdynamic", f"-I{ROOT / 'include'}", f"-L{LIB}", "-lthaw", f"-Wl,-rpath,{LIB}", "-o", "host"]


class Exceptions(Case):
    def environment(self):
        """AddressSanitizer stores the return address of each allocation, which a scan of memory takes for a frame."""
        preload = self.sanitizer()
        return {**preload, "THAW_STACKS": "threads"} if preload["LD_PRELOAD"] else preload

    def check(self, module, names, *more, fate="kept", **env):
        self.succeed(THAW, "compile", "-O2", PROGRAMS / f"{module}.cpp", *more, "-o", "module.o")
        for name, text in names.items():
            with self.subTest(name):
                output = self.succeed("./host", "module.o", f"throw_{name}", env={**self.environment(), **env})
                self.assertEqual(output.splitlines(), [f"alive: {fate}", text, "destroyed: freed"])

    def check_thrown(self):
        self.check("thrower", {name: name for name in ("private", "exported", "trivial", "text")})
        self.check("thrower", {"number": "7"}, fate="freed")

    def test_one_that_is_caught_keeps_its_module(self):
        self.succeed(CLANG, PROGRAMS / "catcher.cpp", *HOST, "-lstdc++")
        self.check_thrown()

    def test_one_in_an_exception_ptr_keeps_its_module(self):
        self.succeed(CLANG, "-DKEEPS_POINTER", PROGRAMS / "catcher.cpp", *HOST, "-lstdc++")
        self.check_thrown()
        self.check("maker", {"made": "made"})
        self.check("maker", {"unmade": "7"}, fate="freed")

    def test_with_a_runtime_that_is_loaded_too(self):
        self.succeed(THAW, "compile", "-O2", PROGRAMS / "runtime.c", "-o", "runtime.o")
        names = {name: name for name in ("private", "exported", "trivial", "text")}
        for flags in [], ["-DKEEPS_POINTER"]:
            self.succeed(CLANG, *flags, PROGRAMS / "catcher.cpp", *HOST, "-lstdc++")
            self.check("thrower", {**names, "number": "7"}, PROGRAMS / "runtime.c")
            self.check("thrower", names, GLOBAL_MODULE="runtime.o")

    def test_with_the_runtime_of_libcxx(self):
        if self.sanitizer()["LD_PRELOAD"]:
            self.skipTest("the sanitizers bring libstdc++")
        if self.succeed(CLANG, "-print-file-name=libc++abi.so.1").strip() == "libc++abi.so.1":
            self.skipTest("libc++abi is not installed")
        self.succeed(CLANG, PROGRAMS / "catcher.cpp", *HOST, "-l:libc++abi.so.1")
        self.check_thrown()


class Handlers(Case):
    def setUp(self):
        super().setUp()
        self.succeed(THAW, "compile", "-O2", PROGRAMS / "registrar.c", "-o", "registrar.o")
        self.succeed(CLANG, PROGRAMS / "handlers.c", *HOST)

    def events(self, steps, *kinds):
        words = self.succeed("./host", *steps.split(), env=self.sanitizer()).split()
        return " ".join(word for word in words if word.startswith(kinds))

    def test_they_take_their_turn_among_native_ones(self):
        self.assertEqual(self.events("1 2 native 3 4 -2 -3", "exit"), "exit2 exit3 exit4 exit0 exit1")
        self.assertEqual(self.events("1 2 native 3 4 -2 -4 quick", "quick"), "quick3 quick0 quick1")
        steps = "1 2 native -1 3 fork"
        self.assertEqual(self.events(steps, "prepare", "parent"), "prepare3 prepare0 prepare2 parent2 parent0 parent3")
        self.assertEqual(self.events(steps, "child"), "child2 child0 child3")

    def test_many_fork_handlers_keep_their_order(self):
        copies = range(1, 41)
        steps = " ".join(map(str, copies)) + " -5 -30 fork"
        self.assertEqual(self.events(steps, "child").split(), [f"child{n}" for n in copies if n not in (5, 30)])

    def test_each_runs_once_after_thousands_have_gone(self):
        self.assertEqual(self.events("1 native churn 2 3 churn 4", "exit"), "exit4 exit3 exit2 exit0 exit1")
