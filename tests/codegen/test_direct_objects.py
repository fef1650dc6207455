"""A load at -O0 gets its whole object from Thaw's own generator, unless its module has something unusual."""
import re

from generated import PROGRAMS, GeneratedCase
from harness import CLANG, THAW

# LLVM's code keeps every alloca in the frame, and the generator none of these. So the frame tells who made the code.
PROBE = """
@probe.llvm = private constant [5 x i8] c"LLVM\\00"
@probe.thaw = private constant [5 x i8] c"Thaw\\00"
define i32 @main() {
    %s
    %%top = call ptr @llvm.frameaddress.p0(i32 0)
    %%bottom = call ptr @llvm.stacksave.p0()
    %%limit = getelementptr i8, ptr %%bottom, i64 400
    %%is_small = icmp ult ptr %%top, %%limit
    %%maker = select i1 %%is_small, ptr @probe.thaw, ptr @probe.llvm
    call i32 @puts(ptr %%maker)
    %%status = call i32 @program()
    ret i32 %%status
}
""" % "".join(f"%v{i} = alloca i64\nstore i64 0, ptr %v{i}\n" for i in range(100))
EMPTY = "define i32 @program() { ret i32 0 }\n"


class DirectObjects(GeneratedCase):
    def load(self, text):
        """Returns who made the code of a module, and what its function `program` prints."""
        self.write("module.ll",
                   text + PROBE + ("" if re.search(r"declare .*@puts", text) else "declare i32 @puts(ptr)"))
        output, (counters,) = self.observe(THAW, "run", "-O0", "--lazy=0", "--cache=off", "module.ll", "-lm",
                                           "-lstdc++", env={"THAW_STRESS": 3})
        maker, printed = output.split("\n", 1)
        self.assertEqual(counters["fallback_loads"], maker == "LLVM")
        return maker, printed

    def check_against_clang(self, source, *flags):
        """Takes from the IR what marks it as a compiler's, and not an engine's."""
        self.succeed(CLANG, *flags, source, "-lm", "-lstdc++", "-o", "native")
        text = self.succeed(CLANG, *flags, "-fPIC", "-emit-llvm", "-S", source, "-o", "-")
        text = re.sub(r"(?m)^(!llvm.ident|\$).*|,? comdat(\(\S+\))?", "", text.replace("@main(", "@program("))
        self.assertEqual(self.load(re.sub("linkonce_odr( hidden)?", "internal", text)),
                         ("Thaw", self.succeed("./native")))

    def test_variables_of_every_kind(self):
        for level in ("-O0", "-O1"):
            with self.subTest(level):
                self.check_against_clang(PROGRAMS / "variables.c", level)

    def test_exceptions(self):
        self.check_against_clang(PROGRAMS / "exceptions.cpp", "-O1", "-std=c++14")

    def test_odd_names(self):
        self.assertEqual(self.load("""
            @0 = private constant [3 x i8] c"ab\\00"
            @"$ \\22" = global ptr @0
            define internal ptr @"1st"() { %text = load ptr, ptr @"$ \\22" ret ptr %text }
            define i32 @program() { %text = call ptr @"1st"() call i32 @puts(ptr %text) ret i32 0 }
            """), ("Thaw", "ab\n"))

    def test_anything_unusual_goes_to_llvm(self):
        self.assertEqual(self.load(EMPTY), ("Thaw", ""))
        for unusual in ("@v = thread_local global i32 1", "@v = weak global i32 1", '@v = global i32 1, section "own"',
                        "@a = alias i32 (), ptr @program", 'module asm "nop"',
                        "$g = comdat any\n@g = global i8 1, comdat",
                        "@v = global i32 trunc (i64 sub (i64 ptrtoint (ptr @program to i64), "
                        "i64 ptrtoint (ptr @v to i64)) to i32)",
                        '@v = global i32 1\n!llvm.ident = !{!0}\n!0 = !{!"clang"}',
                        'define void @f() { call void asm "nop", ""() ret void }',
                        "define void @f() prefix i32 1 { ret void }"):
            with self.subTest(unusual):
                self.assertEqual(self.load(unusual + "\n" + EMPTY), ("LLVM", ""))
