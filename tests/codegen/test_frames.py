"""Generated frames hold what they must, and can be left by every way: returns, jumps, longjmp and unwinding."""
import signal

from generated import FIRST_TIER, PROGRAMS, GeneratedCase
from harness import CLANG, THAW

HARDENING = ["-fstack-protector-strong", "-fstack-clash-protection"]


class Frames(GeneratedCase):
    def bitcode(self, source, *flags):
        self.succeed(CLANG, *flags, "-fPIC", "-emit-llvm", "-c", source, "-o", "program.bc")
        return "program.bc"

    def check_against_clang(self, source, flags, libraries=()):
        self.succeed(CLANG, *flags, source, *libraries, "-o", "native")
        found = self.run_generated(self.bitcode(source, *flags), *libraries, methods=4, env={"THAW_STRESS": 3})
        self.assertEqual(found, self.succeed("./native"))

    def test_shapes_of_frames(self):
        for flags in (["-O0"], ["-O2"], ["-O2", *HARDENING]):
            with self.subTest(flags):
                self.check_against_clang(PROGRAMS / "frames.c", flags)

    def test_exceptions(self):
        for level in ("-O0", "-O2"):
            with self.subTest(level):
                self.check_against_clang(PROGRAMS / "exceptions.cpp", [level, "-std=c++14"], ["-lstdc++"])

    def test_unwinding_from_every_instruction(self):
        self.write("flag.s", ".globl flip_flag\nflip_flag: .cfi_startproc\npushfq\n.cfi_adjust_cfa_offset 8\n"
                   "xor %rdi, (%rsp)\npopfq\n.cfi_adjust_cfa_offset -8\nret\n.cfi_endproc\n")
        self.succeed(CLANG, "-shared", "-Wl,-z,noexecstack", "flag.s", "-o", "libflag.so")
        module = self.bitcode(PROGRAMS / "stepping.c", "-O2", *HARDENING)
        self.assertEqual(self.run_generated(module, "-L.", "-lflag", "-lgcc_s", methods=6), "56, many steps, 0 lost\n")

    def test_a_dynamic_alloca_spares_the_last_return_address(self):
        """A scan of memory may know of a running fiber by that word alone."""
        source = self.write("spare.c", """
            void **place, *address;
            void note(long a, long b, long c, long d, long e, long f, long g, long h, long i) {
                place = (void **)__builtin_frame_address(0) + 1;
                address = *place;
            }
            int main(int count, char **words) {
                note(1, 2, 3, 4, 5, 6, 7, 8, 9);
                char bytes[128 * count];
                for (int i = 0; i < 128; i++)
                    bytes[i] = 1;
                return *place != address;
            }""")
        self.run_generated(self.bitcode(source, "-O0"), methods=2)

    def test_a_smashed_canary_ends_the_program(self):
        source = self.write("smash.c", "int main(int count, char **words) {\n"
                            "char buffer[16]; __builtin_memset(buffer, 1, 24 * count); return buffer[count] - 1;\n}")
        module = self.bitcode(source, "-O0", "-fstack-protector-strong")
        self.assertEqual(self.declined(module), {})
        done = self.attempt(THAW, "run", module, env=FIRST_TIER)
        self.assertEqual(done.returncode, -signal.SIGABRT)
        self.assertIn("stack smashing", done.stderr)

    def test_a_large_frame_cannot_skip_a_guard_page(self):
        source = self.write("guard.c", """
            #include <pthread.h>
            #include <sys/mman.h>
            enum { PART = 1 << 20 };
            void *run(void *size) { volatile char bytes[SIZE]; bytes[0] = 1; return 0; }
            int main(void) {
                char *memory = mmap(0, 2 * PART, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
                pthread_attr_t attributes;
                pthread_t thread;
                mprotect(memory + PART - 4096, 4096, PROT_NONE);
                pthread_attr_init(&attributes);
                pthread_attr_setstack(&attributes, memory + PART, PART);
                pthread_create(&thread, &attributes, run, (void *)(PART * 3 / 2));
                return pthread_join(thread, 0);
            }""")
        for size in ("PART * 3 / 2", "(long)size"):
            for flag, status in (("-fno-stack-clash-protection", 0), ("-fstack-clash-protection", -signal.SIGSEGV)):
                with self.subTest(size=size, flag=flag):
                    module = self.bitcode(source, "-O0", f"-DSIZE={size}", flag)
                    self.assertEqual(self.declined(module), {})
                    quiet = {"ASAN_OPTIONS": "handle_segv=0:detect_leaks=0"}
                    self.assertEqual(self.attempt(THAW, "run", module, env={**FIRST_TIER, **quiet}).returncode, status)
