"""IR that clang and lli take, Thaw takes too."""
import re

from harness import CLANG, THAW
from tools import CC, CompilerCase

# Two methods, a switch table, and variables that share a section's name but not its flags, all in one group.
GROUP = """
$"NAME" = comdat nodeduplicate
@one = internal global i32 30, section "shared", comdat($"NAME")
@two = internal constant [2 x i32] [i32 9, i32 1], section "shared", comdat($"NAME"), !associated !0
@plain = internal global i32 2, comdat($"NAME")
@unused = internal global i32 77, section "kept_with_its_group", comdat($"NAME")
@llvm.compiler.used = appending global [4 x ptr] [ptr @one, ptr @two, ptr @plain, ptr @unused], section "llvm.metadata"
define internal i32 @"NAME"(i32 %n) noinline comdat {
  switch i32 %n, label %other [i32 1, label %a  i32 2, label %b  i32 3, label %c  i32 4, label %d]
a: %x = load volatile i32, ptr @one
  ret i32 %x
b: %y = load volatile i32, ptr @two
  ret i32 %y
c: %z = load volatile i32, ptr @plain
  ret i32 %z
d: ret i32 1
other: ret i32 0
}
define i32 @ENTRY(i32 %n) noinline comdat($"NAME") {
  %r = call i32 @"NAME"(i32 %n)
  ret i32 %r
}
!0 = !{ptr @"NAME"}
"""
CALLER = """
int first(int), second(int), printf(const char *, ...);
int main(void) { printf("%d\\n", first(1) + second(2) + first(3) + second(4)); }
"""


class ValidInput(CompilerCase):
    def test_groups_that_are_not_deduplicated(self):
        self.write("main.c", CALLER)
        for name in ("member", "odd, name"):
            with self.subTest(name):
                for entry in ("first", "second"):
                    self.write(f"{entry}.ll", GROUP.replace("NAME", name).replace("ENTRY", entry))
                files = ["main.c", "first.ll", "second.ll"]
                for lazy in ("--lazy=0", "--lazy=1"):
                    self.assertEqual(self.stressed(THAW, "run", lazy, *files), "42\n")
                for linker in ("-fuse-ld=bfd", "-fuse-ld=lld"):
                    self.quietly(CC, "-w", "-O1", linker, "-Wl,--gc-sections", *files)
                    self.assertEqual(self.stressed("./a.out"), "42\n")
                    self.assertLessEqual({"first", "second"}, set(self.methods("a.out")) - set(self.pins("a.out")))
                    self.assertIn("kept_with_its_group", self.succeed("readelf", "-SW", "a.out"))

    def with_triple(self, triple):
        return self.write("main.ll", f'target triple = "{triple}"\ndefine i32 @main() {{ ret i32 5 }}\n').name

    def test_any_vendor_and_c_library(self):
        for triple in ("x86_64-unknown-linux-musl", "x86_64-alpine-linux-musl", "x86_64-linux-android24",
                       "x86_64-redhat-linux", "amd64-pc-linux-gnu", "x86_64-unknown-linux-gnu2.17", "x86_64-elf",
                       "x86_64-unknown-unknown-elf", "x86_64-acme-none-elf", "x86_64-unknown-none", "x86_64--"):
            done = self.attempt(THAW, "run", self.with_triple(triple))
            self.assertEqual((done.returncode, done.stderr), (5, ""), triple)

    def test_no_other_system_or_pointer_size(self):
        for triple in ("x86_64-pc-windows-msvc", "x86_64-pc-windows-elf", "x86_64-apple-macosx", "x86_64-darwin",
                       "x86_64-unknown-freebsd", "x86_64-unknown-linux-gnux32", "x86_64-linux-muslx32",
                       "x86_64-unknown-uefi", "i686-pc-linux-gnu"):
            self.refuse(THAW, "run", self.with_triple(triple), saying=["main.ll", triple, "x86-64 Linux"])

    def test_large_alignments(self):
        for log2 in (12, 13, 22):
            with self.subTest(log2):
                self.write("main.c", f"""
                    #define ALIGNED __attribute__((aligned(1 << {log2})))
                    ALIGNED int data = 1, zero;
                    ALIGNED const int constant = 1;
                    ALIGNED _Thread_local int local = 1;
                    ALIGNED int function(void) {{ return 0; }}
                    int main(void) {{
                        ALIGNED int automatic;
                        const void *volatile all[] = {{&data, &zero, &constant, &automatic, function}};
                        for (int i = 0; i < 5; i++)
                            if ((long)all[i] % (1 << {log2}))
                                return 1 + i;
                    }}""")
                self.compile("-O1", "main.c")
                self.assertRegex(self.succeed("readelf", "-SW", "main.o"), re.compile(rf"\.tdata.* {1 << log2}$", re.M))
                self.succeed(CLANG, "main.o")
                self.succeed("sh", "-c", "ulimit -s 32768; ./a.out")
