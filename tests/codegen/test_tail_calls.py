"""A tail call that lends a pointer to an import keeps its frame, whoever generates it."""
from generated import GeneratedCase
from harness import CLANG, THAW

LIBRARY = r"""
#include <stdio.h>
void *where(const void *unused) { return __builtin_return_address(0); }
__attribute__((noinline)) static void *from_here(void *(*function)(const void *)) {
    void *volatile address = function(0);
    return address;
}
void report(void *(*function)(const void *)) { puts(from_here(function) == from_here(where) ? "jump" : "call"); }
"""
MODULE = """
@text = constant i8 0
declare ptr @where(ptr)
declare void @report(ptr)
define ptr @own(ptr %p) noinline #0 { %r = tail call ptr @where(ptr null) ret ptr %r }
define ptr @to_own(ptr %p) #0 { %r = tail call ptr @own(ptr @text) ret ptr %r }
define ptr @lends(ptr %p) #0 { %r = tail call ptr @where(ptr @text) ret ptr %r }
define i32 @main() {
    call void @report(ptr @own) call void @report(ptr @to_own) call void @report(ptr @lends) ret i32 0
}
attributes #0 = { nounwind ATTRIBUTE }
"""


class TailCalls(GeneratedCase):
    def test_the_generator_and_llvm_agree(self):
        self.succeed(CLANG, "-shared", "-fPIC", self.write("where.c", LIBRARY), "-o", "libwhere.so")
        for attribute, fallbacks in (("", 0), ('"zero-call-used-regs"="skip"', 3)):
            with self.subTest(attribute):
                words = (self.write("calls.ll", MODULE.replace("ATTRIBUTE", attribute)), "-O0", "-L.", "-lwhere")
                self.assertEqual(self.run_generated(*words, fallbacks=fallbacks).split(), ["jump", "jump", "call"])
                self.assertEqual(self.succeed(THAW, "run", "--lazy=0", *words).split(), ["jump", "jump", "call"])
