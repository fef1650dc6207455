"""A program means the same whether it is compiled at once or lazily, read or left unread, and in every tier."""
import signal
from pathlib import Path

from harness import CLANG, LLVM, THAW
from tiered import API, CC, EVERY_TIER, FIRST_TIER, LIBTHAW, PROGRAMS, TieredCase

EAGER = {"THAW_LAZY": 0}
# A small module profiles from its first tier on, and a large one has a profiling tier of its own.
LAZY_WAYS = {"first tier": FIRST_TIER, "every tier": EVERY_TIER}
# Bitcode of this size has its functions read only when they are called.
BULK = f'@bulk = constant [600000 x i8] c"{"é" * 300000}"\n'
C_BULK = f'const char bulk[] = "{"é" * 300000}";\n'

MARKED_TAIL = """
@next = global ptr @through_pointer
define i64 @shared_return(i64 %n) noinline {
  %stops = icmp eq i64 %n, 0
  br i1 %stops, label %end, label %on
on:
  %left = sub i64 %n, 1
  %result = tail call i64 @through_variable(i64 %left)
  br label %end
end:
  %merged = phi i64 [0, %0], [%result, %on]
  ret i64 %merged
}
define i64 @through_variable(i64 %n) noinline {
  %variable = alloca i64
  %callee = load volatile ptr, ptr @next
  %result = tail call i64 %callee(i64 %n)
  store i64 %result, ptr %variable
  br label %end
end:
  %loaded = load i64, ptr %variable
  ret i64 %loaded
}
define i64 @through_pointer(i64 %n) noinline {
  %result = tail call i64 @shared_return(i64 %n)
  ret i64 %result
}
define i64 @rotate(i64 %n, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f, i64 %g) noinline {
  %stops = icmp eq i64 %n, 0
  br i1 %stops, label %end, label %on
on:
  %left = sub i64 %n, 1
  %result = tail call i64 @rotate(i64 %left, i64 %g, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f)
  ret i64 %result
end:
  ret i64 %a
}
define i32 @main() {
  br label %round
round:
  %done = phi i32 [0, %0], [%more, %round]
  %first = call i64 @shared_return(i64 1000000)
  %second = call i64 @rotate(i64 1000006, i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6)
  %more = add i32 %done, 1
  %again = icmp ult i32 %more, 3
  br i1 %again, label %round, label %end
end:
  %sum = add i64 %first, %second
  %status = trunc i64 %sum to i32
  ret i32 %status
}
"""

OWN_LIBCALLS = """
#include <stddef.h>
long calls;
void *memmove(void *to, const void *from, size_t size) { calls += 1; return to; }
double fmod(double x, double y) { calls += 1000; return x; }
__int128 __divti3(__int128 x, __int128 y) { calls += 1000000; return x; }
"""
USES_LIBCALLS = """
int printf(const char *, ...);
extern volatile long calls;
char text[999];
volatile int size = 500;
volatile double real = 3;
volatile __int128 wide = 3;
__attribute__((noinline)) void work(void) {
    __builtin_memmove(text, text + 1, size);
    real = __builtin_fmod(real, real);
    wide = wide / wide;
}
int main(void) {
    for (int i = 0; i < 100; i++)
        work();
    printf("%ld\\n", calls);
}
"""


class Meaning(TieredCase):
    def check(self, *arguments, expected="", is_lazy=True):
        self.assertEqual(self.succeed(THAW, "run", *arguments, env=EAGER), expected)
        for way, env in LAZY_WAYS.items():
            with self.subTest(way, arguments=arguments):
                counts = self.count(THAW, "run", *arguments, env=env, expected=expected)
                if is_lazy:
                    self.assertGreater(counts["first_tier_methods"], 0)

    def check_refused(self, *arguments, saying):
        for env in (EAGER, FIRST_TIER):
            with self.subTest(arguments=arguments, env=env):
                self.refuse(THAW, "run", *arguments, env=env, saying=saying)

    def unread_ir(self, text, *flags):
        self.succeed(LLVM / "llvm-as", *flags, self.write("unread.ll", text + BULK))
        self.assertGreater((self.work / "unread.bc").stat().st_size, 512 << 10)
        return "unread.bc"

    def unread_c(self, text, *flags):
        return self.lazy(self.write("bulky.c", text + C_BULK), *flags)[2]

    def native_output(self, source):
        self.succeed(CLANG, "-O2", source, "-o", "native")
        return self.succeed("./native")

    def test_tail_calls_of_source(self):
        for source in (PROGRAMS / "tail_calls.c", PROGRAMS / "tail_calls.cpp"):
            expected = self.native_output(source)
            self.check(source, "-lstdc++", expected=expected)
            bulky = self.write(f"bulky{source.suffix}", source.read_text() + "extern " + C_BULK)
            self.check(bulky, "-w", "-lstdc++", expected=expected)

    def test_tail_calls_that_the_optimiser_has_marked(self):
        source = PROGRAMS / "tail_calls.c"
        expected = self.native_output(source)
        self.check(self.lazy(source)[2], expected=expected)
        self.check(self.unread_c(source.read_text()), expected=expected)
        counts = self.count(*self.precompiled(source), env={**EVERY_TIER, **self.sanitizer()}, expected=expected)
        self.assertGreater(counts["profiling_methods"], 0)

    def test_tail_calls_that_a_front_end_has_marked(self):
        self.check(self.write("marked.ll", MARKED_TAIL))
        self.check(self.unread_ir(MARKED_TAIL))

    def test_what_the_optimiser_removes_needs_no_definition(self):
        programs = {
            "dead": "void absent(void);\nstatic void check(int n) { if (n != 4) absent(); }\n"
                    "int main(void) { check(4); }",
            "unused": "void absent(void);\nstatic void never(void) { absent(); }\n"
                      "static void (*table[])(void) = {never};\nint main(void) { return !table[0]; }",
            "inline": "inline int square(int x) { return x * x; }\n"
                      "int main(int count, char **words) { return square(count + 2) != 9; }",
        }
        for name, text in programs.items():
            self.check(self.write(f"{name}.c", text), is_lazy=False)

    def test_what_code_generation_removes_needs_no_definition(self):
        self.check(self.write("personality.ll", """declare i32 @__gxx_personality_v0(...)
            define i32 @main() personality ptr @__gxx_personality_v0 {
              ret i32 0
            }"""), is_lazy=False)

    def test_warnings_come_once_however_often_a_load_is_tried(self):
        self.write("warns.c", "#warning once\ninline int zero(void) { return 0; }\nint main(void) { return zero(); }")
        done = self.attempt(THAW, "run", "warns.c", env=FIRST_TIER)
        self.assertEqual((done.returncode, done.stderr.count("warning: once")), (0, 1))

    def test_code_that_asks_what_the_optimiser_knows(self):
        self.write("asks.c", """
            int printf(const char *, ...);
            static int is_known(int n) { return __builtin_constant_p(n); }
            static long room(char *place) { return __builtin_object_size(place, 0); }
            static int relay(int n) { return is_known(n + 1); }
            int main(int count, char **words) {
                char buffer[24];
                printf("%d %d %ld\\n", relay(3), relay(count), room(buffer + 4));
            }""")
        self.check("asks.c", expected="1 0 20\n")

    def test_fortified_code_still_catches_an_overflow(self):
        self.write("overflow.c", """#include <string.h>
            volatile int size = 9;
            static void fill(char *place) { memset(place, 1, size); }
            char *volatile sink, area[8];
            int main(void) { fill(sink = area); }""")
        for env in (EAGER, FIRST_TIER):
            done = self.attempt(THAW, "run", "-D_FORTIFY_SOURCE=2", "overflow.c", env=env)
            self.assertIn("buffer overflow detected", done.stderr)

    def test_calls_that_are_errors_or_warnings(self):
        text = """__attribute__((KIND("too large"), noinline)) void complain(void) { __asm__ volatile(""); }
            static void check(int n) { if (n > 8) complain(); }
            int main(int count, char **words) { check(VALUE); }"""
        self.write("checked.c", text)
        self.check("checked.c", "-DKIND=error", "-DVALUE=4")
        self.check_refused("checked.c", "-DKIND=error", "-DVALUE=count", saying=["too large"])
        self.check_refused(self.unread_c(text + "\n", "-DKIND=error", "-DVALUE=count"), saying=["too large"])
        done = self.attempt(THAW, "run", "checked.c", "-DKIND=warning", "-DVALUE=count", env=FIRST_TIER)
        self.assertEqual((done.returncode, done.stderr.count("too large")), (0, 1))

    def test_fast_math_is_optimised_as_in_an_eager_load(self):
        self.write("sum.c", """int printf(const char *, ...);
            float terms[999];
            __attribute__((noinline)) float sum(void) {
            #pragma clang fp reassociate(on)
                float total = 0;
                for (int i = 0; i < 999; i++) total += terms[i];
                return total;
            }
            int main(void) {
                for (int i = 0; i < 999; i++) terms[i] = 1.0f / (i + 1);
                printf("%a\\n", sum());
            }""")
        self.check("sum.c", expected=self.succeed(THAW, "run", "sum.c", env=EAGER))

    def test_libcalls_reach_the_other_files_of_the_load(self):
        own, user = self.write("own.c", OWN_LIBCALLS), self.write("user.c", USES_LIBCALLS)
        expected = "100100100\n"
        self.check("-fno-math-errno", user, own, expected=expected)
        self.check(self.unread_c(USES_LIBCALLS, "-fno-math-errno"), own, expected=expected)
        self.succeed(THAW, "compile", "-O2", own, "-o", "own.o")
        self.succeed("ar", "rc", "libown.a", "own.o")
        self.check("-fno-math-errno", user, "libown.a", expected=expected)
        remainder = "double fmod(double x, double y) { return 7; }"
        self.succeed(THAW, "compile", self.write("fmod.c", remainder), "-o", "fmod.o")
        self.succeed("ar", "rc", "libfmod.a", "fmod.o")
        text = """volatile double x = 5;
            int main(void) { __builtin_printf("%g", __builtin_fmod(x, 3)); }\n"""
        self.check(self.unread_c(text, "-fno-math-errno"), "libfmod.a", expected="7")

        self.succeed(THAW, "compile", "-O2", "-fno-math-errno", "-fthaw-ir", user, "-o", "user.o")
        self.succeed(CC, "-O2", "-fvisibility=hidden", "-c", own, "-o", "hidden.o")
        for command in ([THAW, "run", "user.o", "own.o"], self.precompiled(user, "-fno-math-errno", "hidden.o")):
            counts = self.count(*command, env={**EVERY_TIER, **self.sanitizer()}, expected=expected)
            self.assertGreater(counts["optimised_methods"], 0)

    def test_libcalls_reach_the_host_and_global_modules(self):
        self.succeed(CLANG, *API, PROGRAMS / "libcall_host.c", *LIBTHAW, "-o", "host")
        for env in (EAGER, *LAZY_WAYS.values()):
            self.assertEqual(self.succeed("./host", env={**env, **self.sanitizer()}), "4200 700\n")

    def test_a_libcall_that_nothing_defines_fails_the_load(self):
        self.write("wide.c", "_Atomic __int128 wide;\nvoid unused(void) { wide *= 3; }\nint main(void) {}")
        self.check_refused("wide.c", "-w", "-march=x86-64", saying=["undefined symbol", "__atomic_"])

    def test_a_libcall_of_an_unread_function_is_named_if_nothing_defines_it(self):
        text = """@wide = global i256 0, align 32
            define i32 @main() {
              store atomic i256 1, ptr @wide seq_cst, align 32
              ret i32 0
            }\n"""
        done = self.attempt(THAW, "run", self.unread_ir(text), env=FIRST_TIER)
        self.assertRegex(done.stderr, "cannot compile 'main'.*undefined symbol '__atomic_store'")

    def test_a_missing_math_library_fails_the_load(self):
        if "libm.so" in self.succeed("ldd", THAW):
            self.skipTest("the sanitizer's runtime brings libm")
        self.write("remainder.ll", "define double @f(double %x) {\n  %r = frem double 1.0, %x\n  ret double %r\n}\n"
                                   "define i32 @main() {\n  ret i32 0\n}\n")
        self.check_refused("remainder.ll", saying=["undefined symbol 'fmod'"])

    def test_a_trap_function(self):
        handler = self.write("handler.c", """int puts(const char *); void exit(int);
            void on_trap_with_a_name_that_is_longer_than_any_libcalls(void) { puts("trapped"); exit(0); }""")
        text = """__attribute__((noinline)) void check(int count) { if (count) __builtin_trap(); }
            int main(int count, char **words) { check(count); return 1; }\n"""
        flag = "-ftrap-function=on_trap_with_a_name_that_is_longer_than_any_libcalls"
        self.check(flag, self.write("trap.c", text), handler, expected="trapped\n")
        self.check(self.unread_c(text, flag), handler, expected="trapped\n")

    def test_unusual_names(self):
        names = ["a b", "1", "$f", "a\\22b", "a\\5Cb", "a\\0Ab", "a@b", "é", ".", ".5", ".Lf", "\\01raw", "%rax", "a;b",
                 "thaw.link.0", "thaw.counts", "thaw.poll", "thaw.count_call", "thaw.body.main", "thaw.name.41", "a#b"]
        for linkage in ("", "internal", "private", "linkonce_odr"):
            text = "".join(f"""@"{name}.count" = {linkage} global i32 0
                define {linkage} i32 @"{name}"(i32 %sum) noinline {{
                  store volatile i32 %sum, ptr @"{name}.count"
                  %more = add i32 %sum, 1
                  ret i32 %more
                }}\n""" for name in names)
            calls = "".join(f'%s{i + 1} = call i32 @"{name}"(i32 %s{i})\n' for i, name in enumerate(names))
            text += f"""define i32 @main() {{
                  br label %round
                round:
                  %s0 = phi i32 [0, %0], [%s{len(names)}, %round]
                  {calls}
                  %again = icmp ult i32 %s{len(names)}, {5 * len(names)}
                  br i1 %again, label %round, label %end
                end:
                  %wrong = sub i32 %s{len(names)}, {5 * len(names)}
                  ret i32 %wrong
                }}\n"""
            self.check(self.write("names.ll", text))
            if not linkage:
                self.check(self.unread_ir(text))

    def test_hardened_branches_are_refused_by_name(self):
        text = "int (*volatile callee)(void);\nint main(void) { return callee && callee(); }\n"
        source = self.write("hardened.c", text)
        for flag in ("-mretpoline", "-mlvi-cfi", "-mlvi-hardening", "-mseses", "-mspeculative-load-hardening",
                     "-mfunction-return=thunk-extern", "-mharden-sls=all"):
            name = flag.split("=")[0]
            self.check_refused(flag, source, saying=[name])
            self.refuse(THAW, "compile", flag, source, saying=[name])
        bitcode = self.unread_c(text, "-mretpoline")
        self.check_refused(bitcode, saying=["'main'", "-mretpoline"])
        self.refuse(THAW, "compile", bitcode, saying=["-mretpoline"])
        self.assertIn("-mretpoline", self.attempt(CC, "-c", bitcode, "-o", "native.o").stderr)
        self.assertIn("__llvm_retpoline", self.succeed("nm", "native.o"))

    def test_a_function_that_cannot_be_compiled_is_named_with_the_cause(self):
        main = "define i32 @main() {\n  %status = call i32 @faulty(i32 1)\n  ret i32 %status\n}\n"
        malformed = "define i32 @faulty(i32 %n) {\n  %a = add i32 %b, 1\n  %b = add i32 %n, 1\n  ret i32 %a\n}\n"
        unselectable = """define i32 @faulty(i32 %n) "target-cpu"="x86-64" "target-features"="-crc32" {
              %crc = call i32 @llvm.x86.sse42.crc32.32.8(i32 %n, i8 1)
              ret i32 %crc
            }
            declare i32 @llvm.x86.sse42.crc32.32.8(i32, i8)\n"""
        for function, cause in ((malformed, "does not dominate"), (unselectable, "Cannot select")):
            done = self.attempt(THAW, "run", self.unread_ir(function + main, "-disable-verify"), env=FIRST_TIER)
            self.assertEqual(done.returncode, -signal.SIGABRT)
            self.assertRegex(done.stderr, f"cannot compile 'faulty'.*{cause}")

    def test_snapshots_of_every_version_are_optimised(self):
        """Each object is from `thaw compile -O2 -fno-ident -fthaw-ir sample.c`, with LLVM 19."""
        objects = sorted((Path(__file__).parent / "snapshots").glob("*.object"))
        self.assertTrue(objects)
        for path in objects:
            self.succeed(CC, self.write("sample.o", path.read_bytes()), "-o", "sample")
            for command in ([THAW, "run", "sample.o"], ["./sample"]):
                with self.subTest(path.name, command=command):
                    counts = self.count(*command, env={**EVERY_TIER, **self.sanitizer()}, expected="499500\n")
                    self.assertGreater(counts["optimised_methods"], 0)
