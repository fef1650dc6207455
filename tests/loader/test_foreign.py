"""Objects and archives of other compilers load beside Thaw's, as pinned code."""
import re
from pathlib import Path

from harness import CLANG, LIB, LLVM, ROOT, THAW, Case

PROGRAMS = Path(__file__).resolve().parent / "foreign"
MODELS = (["-fPIE"], ["-fPIC"], ["-fPIC", "-fno-plt"], ["-fPIC", "-mcmodel=large"], ["-fno-pic", "-mcmodel=large"],
          ["-fPIE", "-mcmodel=medium", "-mlarge-data-threshold=0"])
BUILDS = [(compiler, ["-O2", *model]) for compiler in ("gcc", CLANG) for model in MODELS] + [("gcc", ["-O0", "-g"])]


class Foreign(Case):
    def agree(self, suffix, *libraries):
        subject, managed = PROGRAMS / f"subject.{suffix}", PROGRAMS / f"managed.{suffix}"
        self.succeed(CLANG, "-O2", "-fcommon", subject, managed, *libraries, f"-Wl,-rpath,{self.work}", "-o", "native")
        expected = self.succeed("./native")
        self.succeed(THAW, "compile", "-O2", "-fcommon", managed, "-o", "managed.o")
        for number, (compiler, flags) in enumerate(BUILDS):
            with self.subTest(compiler=compiler, flags=flags):
                self.succeed(compiler, *flags, "-fcommon", "-c", subject, "-o", "subject.o")
                files = ["subject.o", "managed.o"][::1 if number % 2 else -1]  # either half's comdats win
                self.assertEqual(self.succeed(THAW, "run", "--stress", "1", *files, *libraries), expected)

    def test_c(self):
        self.succeed(CLANG, "-shared", "-fPIC", PROGRAMS / "far.c", "-o", "libfar.so")
        self.agree("c", "-L.", "-lfar")

    def test_cxx(self):
        self.agree("cpp", "-lstdc++")

    def test_an_archive_gives_only_the_members_that_are_needed(self):
        self.write("needed.c", "int needed(void) { return 42; }")
        self.write("spare.c", "int nowhere(void); int spare(void) { return nowhere(); }")
        self.succeed("gcc", "-c", "needed.c", "spare.c")
        self.succeed("ar", "rc", "libparts.a", "spare.o", "needed.o")
        self.write("main.c", "int needed(void); int main(void) { return needed(); }")
        self.assertEqual(self.attempt(THAW, "run", "main.c", "-L.", "-lparts").returncode, 42)

    def test_every_kind_of_instruction_reaches_a_far_variable(self):
        """Each instruction follows a byte that would change it if it were taken for a prefix."""
        steps = ["mov V, %esi", "mov V, %rdi", "add %rdi, V", "lea V, %rbp; add (%rbp), %rax", "movzbl V, %r14d",
                 "addw $0x1234, V", "imul $77, V, %edi", "testl $0x100, V; setz %al", "notl V", "xchg %rsi, V",
                 "stc; adc V, %rax", "push V; pop %rdi", "lock xadd %r14, V", "movq V, %xmm1; movq %xmm1, %rsi",
                 "pinsrb $1, V, %xmm1; movq %xmm1, %rdi", "mov %ah, V", "shld $3, %rsi, V", "mulq V"]
        features = Path("/proc/cpuinfo").read_text().split()
        if "bmi2" in features and "avx" in features:
            steps += ["andn V, %rsi, %rdi", "vmovq V, %xmm2; vmovq %xmm2, %rsi", "rorx $5, V, %rdi"]
        mix = "imul $31, %rax; add %rsi, %rax; add %rdi, %rax; add %r14, %rax; mov $0x48, %cl"
        body = "\n".join(f"{mix}; {step.replace('V', 'far(%rip)')}" for step in steps)
        self.write("steps.s", f"""
            .globl steps
            steps: push %rbp; push %r14; xor %eax, %eax; xor %r14d, %r14d
            {body}
            {mix}; add far(%rip), %rax; pop %r14; pop %rbp; ret
            .section .note.GNU-stack""")
        self.write("main.c", 'long steps(long, long); int printf(const char *, ...);'
                   'int main(void) { printf("%lx", steps(1, 2)); }')
        self.succeed(CLANG, "-shared", "-fPIC", PROGRAMS / "far.c", "-o", "libfar.so")
        self.succeed(CLANG, "-c", "steps.s", "main.c")
        self.succeed(CLANG, "main.o", "steps.o", "./libfar.so", "-o", "native")
        self.assertEqual(self.succeed(THAW, "run", "main.o", "steps.o", "./libfar.so"), self.succeed("./native"))

    def test_a_host_loads_and_unloads_one(self):
        self.succeed(CLANG, PROGRAMS / "host.c", "-rdynamic", f"-I{ROOT / 'include'}", f"-L{LIB}", "-lthaw",
                     f"-Wl,-rpath,{LIB}", "-o", "host")
        environment = {**self.sanitizer(), "THAW_STACKS": "threads"}
        self.write("f.c", "extern int host_variable; int f(int x) { return host_variable += x; }")
        self.succeed("gcc", "-c", "f.c")
        self.write("jit.ll", """
            @host_variable = external global i32
            define i32 @f(i32 %x) {
                %old = atomicrmw add ptr @host_variable, i32 %x seq_cst
                %new = add i32 %old, %x
                ret i32 %new
            }""")
        self.succeed(LLVM / "llc", "-filetype=obj", "-code-model=large", "-relocation-model=static", "jit.ll")
        for name in "f.o", "jit.o":
            self.assertRegex(self.succeed("./host", name, env=environment),
                             rf"^42 42\n{re.escape(name)}: 'f' .* \(not compiled by Thaw\).*\nfreed\n$")
        self.succeed("gcc", "-c", self.write("tls.c", "_Thread_local int own; int f(int x) { return own += x; }"))
        self.refuse("./host", "tls.o", env=environment, saying=["tls.o", "'own'", "local-exec", "-fPIC"])

    def test_the_rest_is_refused(self):
        nested = "void call(void (*f)(void)) { f(); } int main(int n) { void add(void) { n++; } call(add); }"
        cases = [(["-fno-pic"], 'int puts(const char *); int main(void) { puts("a"); }', ["4 GiB", "-fPIC"]),
                 (["-flto"], "int main(void) {}", ["intermediate code", "-ffat-lto-objects"]),
                 ([], nested, ["executable stack", "nested function"]),
                 (["-fPIC", "-mtls-dialect=gnu2"], "_Thread_local int n; int main(void) { return n; }",
                  ["'n'", "TLS descriptors"]),
                 ([], 'int main(void) { __asm__("pop optind(%rip)"); }', ["cannot reach 'optind'", "-fPIC"]),
                 ([], 'int main(void) { __asm__("mov optind(%rip), %rsp"); }', ["cannot reach 'optind'", "-fPIC"])]
        for flags, source, phrases in cases:
            with self.subTest(phrases[0]):
                self.succeed("gcc", *flags, "-c", self.write("main.c", source))
                self.refuse(THAW, "run", "main.o", saying=["main.o", *phrases])
