"""Precompiled and JIT-compiled code in one process, with LLVM outside it."""
import struct

from harness import CLANG, THAW, Case

LIBRARY = """
int total;
_Thread_local int mine = 100;
int from_caller(int);
int twice(int x) { total++; return 2 * x; }
int (*pointer_to_twice(void))(int) { return twice; }
int call_back(int x) { return from_caller(x) + mine++; }
"""

CALLER = """
#include <pthread.h>
#include <stdio.h>
extern int total;
extern _Thread_local int mine;
int twice(int), call_back(int), (*pointer_to_twice(void))(int);
int from_caller(int x) { mine += 10; return twice(x) + 1; }
static void *in_thread(void *result) { *(int *)result = call_back(1); return NULL; }
int main(void) {
    int first = call_back(5), other;
    pthread_t thread;
    pthread_create(&thread, NULL, in_thread, &other);
    pthread_join(thread, NULL);
    printf("%d %d %d %d %d\\n", first, other, mine, total, pointer_to_twice() == twice);
}
"""

MAPS = """
#include <stdio.h>
int main(void) { FILE *maps = fopen("/proc/self/maps", "r"); for (int c; (c = getc(maps)) != EOF;) putchar(c); }
"""


class Mixing(Case):
    def test_calls_data_and_pointers_go_both_ways(self):
        self.write("library.c", LIBRARY)
        self.write("caller.c", CALLER)
        for name in "library", "caller":
            self.succeed(THAW, "compile", "-O2", f"{name}.c")
        self.succeed(CLANG, "-O2", "-emit-llvm", "-c", "caller.c")
        self.succeed(CLANG, "-O2", "-emit-llvm", "-S", "library.c")
        for files, compiled in (("library.o caller.o", False), ("library.o caller.bc", True),
                                ("library.ll caller.o", True), ("caller.c library.ll", True)):
            with self.subTest(files):
                output = self.succeed(THAW, "run", "--stress", "1", "--stats", "stats.json", *files.split())
                self.assertEqual(output, "121 113 111 2 1\n")
                self.assertEqual(self.read_json("stats.json")["jit_compiles"] > 0, compiled)

    def test_llvm_stays_out_of_the_process(self):
        maps = self.succeed(THAW, "run", self.write("maps.c", MAPS))
        self.assertIn("libthaw", maps)
        self.assertNotIn("LLVM", maps)
        self.assertNotIn(" rwx", maps)

    def test_objects_alone_need_no_helper(self):
        self.succeed(THAW, "compile", self.write("seven.c", "int main(void) { return 7; }"))
        self.assertEqual(self.attempt(THAW, "run", "seven.o", env={"THAW_HELPER": "absent"}).returncode, 7)

    def test_the_host_may_have_another_llvm(self):
        self.write("other.c", "void abort(void); void LLVMContextCreate(void) { abort(); }")
        self.succeed(CLANG, "-shared", "-fPIC", "other.c", "-o", "libLLVM-other.so")
        env = {"LD_PRELOAD": self.work / "libLLVM-other.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
        self.assertIn("libLLVM-other.so", self.succeed(THAW, "run", self.write("maps.c", MAPS), env=env))


class BrokenHelpers(Case):
    def refuse_with(self, script, saying):
        helper = self.write("helper", f"#!/bin/sh\n{script}\n")
        helper.chmod(0o700)
        self.write("main.ll", "define i32 @main() { ret i32 0 }")
        self.refuse(THAW, "run", "main.ll", env={"THAW_HELPER": helper}, saying=["main.ll", *saying])

    def refuse_reply(self, reply, saying):
        self.write("reply", reply)
        self.refuse_with("head -c 32 <&3; cat reply >&3; exec cat <&3", saying)

    def test_one_that_cannot_start(self):
        self.refuse_with("exit 127", ["ended before it began", "LLVM is installed"])

    def test_one_of_another_version(self):
        self.refuse_reply(b"TJIT" + struct.pack("<I", 99) + bytes(24), ["another version", "install them together"])
