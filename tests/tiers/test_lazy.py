"""A lazy module compiles only what runs, from wherever it is first called."""
import signal

from harness import BIN, CLANG, THAW
from tiered import API, FIRST_TIER, LIBTHAW, PROGRAMS, TieredCase


class Lazy(TieredCase):
    def test_first_calls_come_from_anywhere(self):
        command = self.lazy(PROGRAMS / "first_calls.c")
        for place in ("handler", "threads", "child", "descriptors", "killed"):
            with self.subTest(place):
                self.assertEqual(self.succeed(*command, place, env=FIRST_TIER), "42\n")

    def test_relayed_first_calls_come_from_anywhere(self):
        command = self.lazy(PROGRAMS / "first_calls.c")
        for place in ("handler", "threads", "child", "descriptors"):
            with self.subTest(place):
                self.assertEqual(self.succeed(*command, "relayed", place, env=FIRST_TIER), "42\n")

    def test_a_first_call_does_not_allocate(self):
        if self.sanitizer()["LD_PRELOAD"]:
            self.skipTest("AddressSanitizer must be the allocator")
        self.succeed(CLANG, "-shared", "-fPIC", PROGRAMS / "locked_malloc.c", "-o", "locked.so")
        env = {**FIRST_TIER, "LD_PRELOAD": self.work / "locked.so"}
        command = self.lazy(PROGRAMS / "first_calls.c")
        for route in ([], ["relayed"]):
            with self.subTest(route):
                self.assertEqual(self.succeed(*command, *route, "malloc", env=env), "42\n")

    def test_a_first_call_with_no_helper_aborts_and_says_why(self):
        helper = self.work / "helper"
        helper.symlink_to(BIN / "thaw-jit")
        command = self.lazy(PROGRAMS / "first_calls.c")
        done = self.attempt(*command, "removed", env={**FIRST_TIER, "THAW_HELPER": helper})
        self.assertEqual(done.stdout, f"{signal.SIGABRT:d}\n")
        self.assertIn(f"cannot start the JIT helper {helper}; install", done.stderr)

    def test_the_api(self):
        self.succeed(CLANG, *API, PROGRAMS / "host.c", *LIBTHAW, "-o", "host")
        self.assertEqual(self.succeed("./host", env=self.sanitizer()), "ok\n")

    def test_thaw_run_is_lazy_for_large_modules_only(self):
        def module(count):
            body = "".join(f"  store volatile i32 {i}, ptr %p\n" for i in range(100))
            unused = "".join(f"define void @f{i}(ptr %p) {{\n{body}  ret void\n}}\n" for i in range(count))
            return self.write(f"{count}.ll", unused + "define i32 @main() {\n  ret i32 0\n}\n")

        self.assertEqual(self.count(THAW, "run", module(2), env={})["first_tier_methods"], 0)
        self.assertEqual(self.count(THAW, "run", module(250), env={})["first_tier_methods"], 1)

    def test_the_functions_of_large_bitcode_are_read_only_if_they_must_be(self):
        """One has assembly that defines a symbol, which would be lost if that function were left for later."""
        stores = "".join(f"  store volatile i64 {i * 0x9e3779b97f4a7c1 % 2**63}, ptr %p\n" for i in range(400))
        padding = "".join(f"define void @f{i}(ptr %p) {{\n{stores}  ret void\n}}\n" for i in range(100))
        self.write("large.ll", padding + r"""
            @answer = external global i32
            declare void @unused_and_undefined()
            define void @defines_answer() {
              call void asm sideeffect ".pushsection .data; .globl answer; answer: .long 42; .popsection", ""()
              ret void
            }
            define i32 @main() {
              %answer = load i32, ptr @answer
              %wrong = sub i32 %answer, 42
              ret i32 %wrong
            }""")
        self.succeed(CLANG.with_name("llvm-as"), "large.ll")
        self.assertGreater((self.work / "large.bc").stat().st_size, 512 << 10)
        # The unused declaration costs a second, thorough compile. The third is of main().
        self.assertEqual(self.count(THAW, "run", "large.bc", env={})["jit_compiles"], 3)
        self.write("large.ll", (self.work / "large.ll").read_text().replace("declare void", ";"))
        self.succeed(CLANG.with_name("llvm-as"), "large.ll")
        self.assertEqual(self.count(THAW, "run", "large.bc", env={})["jit_compiles"], 2)

    def test_deferred_methods_keep_their_linkage(self):
        self.write("first.c", """
            static int own(void) { return 1; }
            __attribute__((weak)) int chosen(void) { return 1000; }
            int named(void) { return 10; }
            int alias(void) __attribute__((alias("named")));
            int (*first_own)(void) = own;
            """)
        self.write("second.c", """
            int alias(void), named(void), printf(const char *, ...);
            extern int (*first_own)(void);
            static int own(void) { return 2; }
            int (*volatile second_own)(void) = own;
            int chosen(void) { return 100; }
            int main(void) { printf("%d %d %d %d", first_own(), second_own(), alias() + named(), chosen()); }
            """)
        self.assertEqual(self.succeed(THAW, "run", "first.c", "second.c", env=FIRST_TIER), "1 2 20 100")

    def test_errors_are_found_at_load(self):
        self.write("undefined.ll", "declare void @absent()\ndefine void @f() {\n  call void @absent()\n  ret void\n}\n"
                                   "define i32 @main() {\n  ret i32 0\n}\n")
        self.refuse(THAW, "run", "--lazy=1", "undefined.ll", saying=["undefined symbol 'absent'"])
        self.refuse(THAW, "run", "--lazy=2", "undefined.ll", saying=["must be 0, 1"])

    def test_code_that_needs_the_optimiser_is_compiled_at_once(self):
        self.write("constant.c", 'static int twice(int n) { int x; __asm__("movl %1, %0" : "=r"(x) : "i"(2 * n)); '
                                 "return x; }\nint main(void) { return twice(21) != 42; }\n")
        self.succeed(THAW, "run", "--lazy=1", "constant.c")

    def test_calls_that_only_the_code_generator_knows_of(self):
        self.write("hidden.c", """#include <stdio.h>
            volatile __int128 wide = 1000; volatile double real = 7.5; volatile __float128 quad = 3;
            int main(void) {
                printf("%d %g %d\\n", (int)(wide / (wide - 990)), __builtin_floor(real), (int)(quad * quad));
            }
            """)
        command = self.lazy(self.work / "hidden.c")
        self.assertEqual(self.succeed(*command, env=FIRST_TIER), "100 7 9\n")

    def test_symbols_that_only_the_code_generator_knows_of(self):
        guard = self.write("guard.c", "unsigned long __stack_chk_guard = 7;\n")
        main = self.write("main.c", "int main(int count, char **words) { return !words[count - 1]; }\n")
        for flags in (["-pg"], ["-fstack-protector-all", "-mstack-protector-guard=global"]):
            with self.subTest(flags):
                command = self.lazy(main, *flags)
                self.succeed(*command[:2], guard, *command[2:], env=FIRST_TIER)

    def test_what_is_compiled_ahead_is_installed_only_if_it_is_called(self):
        """Each function is too large to join its caller's batch. One that is never called ends any compiler."""
        stores = "".join(f"  store volatile i64 {i * 0x9e3779b97f4a7c1 % 2**63}, ptr @sink\n" for i in range(1500))
        links = "".join(f"""define i32 @f{i}(i32 %depth) {{\n{stores}
              %goes_on = icmp ne i32 %depth, 0
              br i1 %goes_on, label %on, label %end
            on:
              call i32 @usleep(i32 20000)
              %left = sub i32 %depth, 1
              %sum = call i32 @f{i + 1}(i32 %left)
              %more = add i32 %sum, {i}
              ret i32 %more
            end:
              ret i32 0
            }}\n""" for i in range(10))
        self.write("chain.ll", links + """
            @sink = global i64 0
            declare i32 @usleep(i32)
            declare i32 @llvm.x86.sse42.crc32.32.8(i32, i8)
            define i32 @f10(i32 %depth) "target-cpu"="x86-64" "target-features"="-crc32" {
              %crc = call i32 @llvm.x86.sse42.crc32.32.8(i32 %depth, i8 1)
              ret i32 %crc
            }
            define i32 @main() {
              %sum = call i32 @f0(i32 7)
              %wrong = sub i32 %sum, 21
              ret i32 %wrong
            }""")
        self.succeed(CLANG.with_name("llvm-as"), "chain.ll")
        self.assertGreater((self.work / "chain.bc").stat().st_size, 128 << 10)
        self.assertEqual(self.count(THAW, "run", "chain.bc", env=FIRST_TIER)["first_tier_methods"], 9)
