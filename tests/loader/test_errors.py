"""Each failure of `thaw run` is one message that names the file, the cause and the remedy."""
from bitcode import from_llvm_99
from harness import CLANG, LLVM, THAW, Case

MAIN = "int main(void) { return 0; }"
NOISY = "int puts(const char *); __attribute__((constructor)) static void start(void) { puts(\"ran\"); }\n"


class Errors(Case):
    def compile(self, name, source):
        self.succeed(THAW, "compile", self.write(f"{name}.c", source))
        return (self.work / f"{name}.o").read_bytes()

    def fails(self, *words, saying, status=1, **options):
        done = self.attempt(THAW, *words, **options)
        messages = done.stderr.count("thaw: error: ")
        self.assertEqual((done.returncode, done.stdout, messages), (status, "", 1), done.stderr)
        for phrase in saying:
            self.assertIn(phrase, done.stderr)

    def test_missing_file(self):
        self.fails("run", "absent.o", saying=["absent.o", "No such file", "; check"])
        self.fails("run", self.work, saying=[str(self.work), "directory"])

    def test_foreign_object(self):
        self.write("native.c", MAIN)
        self.succeed(CLANG, "-c", "native.c")
        self.fails("inspect", "native.o", saying=["native.o", "foreign object", "thaw compile"])
        self.succeed(CLANG, "--target=aarch64-linux-gnu", "-c", "native.c", "-o", "arm.o")
        self.fails("run", "arm.o", saying=["arm.o", "another machine"])
        self.fails("run", self.write("picture.png", b"\x89PNG\0\0\0\r"), saying=["picture.png", "not an object"])
        self.fails("run", self.write("empty.o", ""), saying=["empty.o", "not an object"])

    def test_executable(self):
        self.succeed(CLANG, "-fPIE", "-pie", self.write("main.c", MAIN), "-o", "program")
        self.fails("run", "program", saying=["program: ", "executable"])

    def test_cut_object(self):
        whole = self.compile("main", MAIN)
        for size in 10, 64, len(whole) // 2, len(whole) - 1:
            self.fails("run", self.write("cut.o", whole[:size]), saying=["cut.o", "cut short", "again"])

    def test_newer_format(self):
        whole = self.compile("main", MAIN)
        self.succeed(LLVM / "llvm-objcopy", "--dump-section", ".thaw.unit=unit", "main.o", "unwanted.o")
        version = whole.index((self.work / "unit").read_bytes()) + 4
        self.write("newer.o", whole[:version] + b"\x63" + whole[version + 1:])
        self.fails("run", "newer.o", saying=["newer.o", "format 99", "newer Thaw"])

    def test_bad_ir(self):
        self.fails("run", self.write("bad.ll", "define i32 @main() {\n  ret i33\n}"), saying=["bad.ll:3:"])
        self.succeed(CLANG, "-emit-llvm", "-c", self.write("main.c", MAIN))
        self.fails("run", self.write("cut.bc", (self.work / "main.bc").read_bytes()[:200]), saying=["cut.bc", "again"])

    def test_bitcode_from_a_newer_llvm(self):
        self.succeed(CLANG, "-emit-llvm", "-c", self.write("main.c", MAIN))
        self.write("newer.bc", from_llvm_99((self.work / "main.bc").read_bytes())[:400] + b"\xff" * 4000)
        self.fails("run", "newer.bc", saying=["newer.bc", "LLVM 99", "newer"])

    def test_clang_s_diagnostics_come_through(self):
        self.write("bad.c", "int main(void) {\n  return missing;\n}")
        self.fails("run", "bad.c", saying=["bad.c:2:10: error: use of undeclared identifier 'missing'"])
        done = self.attempt(THAW, "run", "-Wall", self.write("odd.c", "int main(void) { int unused; }").name)
        self.assertEqual(done.returncode, 0)
        self.assertIn("odd.c:1:22: warning: unused variable 'unused'", done.stderr)

    def test_undefined_symbols(self):
        self.compile("main", NOISY + "int one(void), two(void); int main(void) { return one() + two(); }")
        self.fails("run", "main.o", saying=["main.o", "undefined symbols", "'one'", "'two'", "add the file"])
        self.write("cxx.cpp", "namespace absent { int f(); } int main() { return absent::f(); }")
        self.fails("run", "cxx.cpp", saying=["cxx.cpp", "-lstdc++"])

    def test_duplicate_symbol(self):
        self.compile("first", NOISY + "int shared = 1; " + MAIN)
        self.compile("second", "int shared = 2;")
        for second in "second.o", "second.c":
            self.fails("run", "first.o", second, saying=[second, "duplicate symbol 'shared'", "first.o", "static"])

    def test_missing_main(self):
        self.compile("library", NOISY)
        self.fails("run", "library.o", saying=["library.o", "'main'", "add the one"])

    def test_missing_library(self):
        self.compile("main", MAIN)
        self.fails("run", "main.o", "-lnowhere", saying=["-lnowhere", "cannot find", "-L"])

    def test_missing_helper(self):
        self.fails("run", self.write("main.c", MAIN), env={"THAW_HELPER": "/absent/thaw-jit"},
                   saying=["main.c", "/absent/thaw-jit", "No such file", "install"])

    def test_static_thread_local_model(self):
        self.compile("main", '_Thread_local int fast, large[1024]; int main(void) { int x;'
                     '__asm__("movl %%fs:fast@tpoff, %0" : "=r"(x)); return x; }')
        self.fails("run", "main.o", saying=["main.o", "'fast'", "local-exec", "global-dynamic"])

    def test_full_disk(self):
        self.compile("main", MAIN)
        for option in "--stats", "--profile":
            self.succeed(THAW, "run", option, "out", "main.o")
            before = (self.work / "out").read_bytes()
            done = self.attempt("sh", "-c", 'trap "" XFSZ; ulimit -f 0; exec "$@"', "-",
                                THAW, "run", option, "out", "main.o")
            self.assertRegex(done.stderr, "out: .*too large")
            self.assertEqual([path.read_bytes() for path in self.work.glob("*out*")], [before])
            (self.work / "out").unlink()

    def test_mistyped_words_get_a_suggestion(self):
        for words, meant in (("rnu a.o", "run"), ("complie a.c", "compile"), ("help inspcet", "inspect"),
                             ("--verison", "--version"), ("-version", "--version"), ("version", "--version"),
                             ("run --budgte=1M a.o", "--budget"), ("run -budget 1M a.o", "--budget"),
                             ("run --stat s a.o", "--stats"), ("run --bud 1M a.o", "--budget"),
                             ("run --Stress 1 a.o", "--stress"), ("inspect --jsno a.o", "--json")):
            with self.subTest(words):
                self.fails(*words.split(), status=2, saying=[f"did you mean '{meant}'?"])

    def test_misuse(self):
        self.compile("main", MAIN)
        self.fails("run", status=2, saying=["no file"])
        self.fails("run", "main.o", "--budget", status=2, saying=["--budget needs a value"])
        self.fails("run", "--budget", "lots", "main.o", status=2, saying=["--budget 'lots'"])
        self.fails("run", "main.o", "--verbose", status=2, saying=["'--verbose'", "after '--'"])
        self.fails("run", "main.o", "argument", saying=["argument: ", "after '--'"])
        self.fails("main.o", status=2, saying=["did you mean 'run main.o'?"])
