"""`thaw compile`: its flags, and the objects that it makes."""
import re

from harness import CLANG, THAW
from tools import MAIN, TWICE, CompilerCase

CALLS = """
#define METHOD __attribute__((noinline))
int imported(int);
METHOD static int local(int n) { return imported(n) + 1; }
METHOD int exported(int n) { return imported(n) + 2; }
METHOD __attribute__((weak)) int overridable(int n) { return n; }
int caller(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += local(i) + exported(i);
    return sum;
}
int tail(int n) { return exported(n); }
__attribute__((minsize)) int conditional_tail(int n) { return n ? exported(n) : local(7); }
int weak_caller(int n) { return overridable(n) + 1; }
"""

KERNEL = """
define i32 @twice(i32 %n) {
  %slot = alloca i32
  store i32 %n, ptr %slot
  %value = load i32, ptr %slot
  %sum = add i32 %value, %value
  ret i32 %sum
}
"""


class Objects(CompilerCase):
    def setUp(self):
        super().setUp()
        self.write("main.c", MAIN)
        self.write("twice.c", TWICE)

    def test_binutils_and_plain_linkers_understand_them(self):
        self.compile("-g", "main.c")
        self.compile("twice.c")
        self.assertRegex(self.quietly("readelf", "-aW", "--debug-dump", "main.o"), r"REL \(Reloc(.|\n)*\.thaw\.unit")
        self.assertIn("main.c:3", self.quietly("objdump", "-dl", "main.o"))
        self.assertRegex(self.quietly("nm", "main.o"), r"T main\n(.|\n)*U twice\n")
        self.quietly("ar", "rcs", "libtwice.a", "twice.o")
        self.assertIn("twice in twice.o", self.quietly("nm", "-s", "libtwice.a"))
        for compiler in (["cc"], ["cc", "-no-pie"], ["cc", "-static"], [CLANG, "-fuse-ld=lld", "-Wl,--gc-sections"]):
            with self.subTest(compiler):
                self.quietly(*compiler, "main.o", "-L.", "-ltwice")
                self.assertEqual(self.succeed("./a.out"), "42\n")
                self.assertRegex(self.succeed("readelf", "-lW", "a.out"), r"GNU_STACK.* RW ")

    def test_one_links_into_a_shared_library(self):
        self.write("twice.c", "int factor = 2; _Thread_local int t = 1; int twice(int n) { return t * factor * n; }")
        self.compile("-O2", "twice.c")
        self.assertNotIn("GOTPCREL", self.instructions("twice.o", "twice"))
        self.quietly("cc", "-shared", "twice.o", "-o", "libtwice.so")
        self.quietly("cc", "main.c", "./libtwice.so")
        self.assertEqual(self.succeed("./a.out"), "42\n")

    def test_they_survive_objcopy_and_a_partial_link(self):
        self.compile("-g", "main.c")
        self.compile("twice.c")
        self.quietly("objcopy", "--compress-debug-sections", "main.o", "copied.o")
        self.quietly("strip", "-g", "main.o", "-o", "stripped.o")
        self.quietly("ld", "-r", "main.o", "twice.o", "-o", "joined.o")
        for files in (["copied.o", "twice.o"], ["stripped.o", "twice.o"], ["joined.o"]):
            with self.subTest(files):
                self.assertEqual(self.stressed(THAW, "run", *files), "42\n")

    def test_the_same_input_gives_the_same_bytes(self):
        self.write("calls.c", CALLS)
        self.write("names.cpp", "template <int N> int f(int n) { static int s; return s += f<N - 1>(n); }\n"
                   "template <> int f<0>(int n) { if (n) throw n; return 0; }\nint g(int n) { return f<9>(n); }\n")
        for name, padding in (("one.o", ""), ("two.o", "x" * 5000)):
            self.compile("-O2", "-g", "main.c", "calls.c", "names.cpp", "-o", name,
                         env={"PADDING": padding, "MALLOC_PERTURB_": len(padding) % 255})
        self.assertEqual((self.work / "one.o").read_bytes(), (self.work / "two.o").read_bytes())

    def test_calls_take_their_fixed_forms(self):
        self.write("calls.c", CALLS)
        for level in ("-O0", "-O2"):
            self.compile(level, "calls.c")
            for name, count in (("caller", 2), ("tail", 1), ("conditional_tail", 2)):
                with self.subTest(level=level, name=name):
                    body = self.instructions("calls.o", name)
                    through_table = r"\t(?:call|jmp) +\*0x0\(%rip\).*\n.*R_X86_64_PC32\t\.data\.thaw\.entry\+0x4"
                    self.assertEqual(len(re.findall(through_table, body)), count, body)
                    self.assertEqual(body.count("R_X86_64_"), count, body)
            self.assertRegex(self.instructions("calls.o", "local"), r"addr32 call.*\n.*R_X86_64_PLT32\timported")
            self.assertRegex(self.instructions("calls.o", "weak_caller"), r"addr32 call.*\n.*PLT32\toverridable")

    def test_separate_binding_leaves_exported_calls_to_the_linker(self):
        self.write("calls.c", CALLS)
        self.compile("-O2", "--bind=separate", "calls.c")
        self.assertRegex(self.instructions("calls.o", "tail"), r"addr32 jmp.*\n.*R_X86_64_PLT32\texported")

    def test_inputs_of_every_kind_are_merged_and_inlined(self):
        self.write("kernel.ll", KERNEL)
        self.write("twice.cpp", 'extern "C" int twice(int n) { return [n] { return 2 * n; }(); }\n')
        self.succeed(CLANG, "-O1", "-c", "-emit-llvm", "twice.c")
        for other in ("twice.c", "twice.cpp", "kernel.ll", "twice.bc"):
            with self.subTest(other):
                self.compile("-O2", "main.c", other, "-o", "both.o")
                self.assertIn("$0x2a", self.instructions("both.o", "main"))
                self.assertEqual(self.stressed(THAW, "run", "both.o"), "42\n")

    def test_statics_of_one_name_stay_apart(self):
        for name, value in (("a", 40), ("b", 2)):
            self.write(f"{name}.c", f"static volatile int v = {value}; static int get(void) {{ return v; }}\n"
                       f"int {name}(void) {{ return get(); }}\n")
        self.write("twice.c", "int a(void), b(void); int twice(int n) { return a() + b(); }\n")
        self.compile("main.c", "twice.c", "a.c", "b.c")
        self.assertEqual(self.stressed(THAW, "run", "main.o"), "42\n")

    def test_nothing_at_all(self):
        for name in ("empty.c", "empty.ll"):
            self.write(name, "")
            self.compile(name)
            self.assertEqual(self.methods("empty.o"), {})

    def test_more_sections_than_an_elf_header_counts(self):
        count = 12000
        self.write("many.ll", "".join(f"define i32 @f{i}() {{ %n = call i32 @f{i + 1}() ret i32 %n }}\n"
                                      for i in range(count)) + f"define i32 @f{count}() {{ ret i32 0 }}\n"
                   f"define i32 @main() {{ %n = call i32 @f{count - 9}() ret i32 %n }}\n")
        self.compile("-O0", "many.ll")
        self.assertRegex(self.succeed("readelf", "-h", "many.o"), r"Number of section headers: +0 \(")
        self.stressed(THAW, "run", "many.o")


class Flags(CompilerCase):
    def test_levels(self):
        self.write("sum.c", "int sum(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }\n")
        bodies = {}
        for flags in ("", "-O0", "-O1", "-O2", "-O3", "-Os", "-Oz", "-O3 -O0", "-O2 -march=haswell",
                      "-O2 -fno-vectorize -fno-slp-vectorize"):
            self.compile(*flags.split(), "sum.c")
            bodies[flags] = self.instructions("sum.o", "sum")
        self.assertEqual({flags for flags in bodies if "(%rbp)" in bodies[flags]}, {"", "-O0", "-O3 -O0"})
        self.assertEqual({flags for flags in bodies if "paddd" in bodies[flags]}, {"-O2", "-O3", "-O2 -march=haswell"})
        self.assertEqual({flags for flags in bodies if "%ymm" in bodies[flags]}, {"-O2 -march=haswell"})

    def test_library_calls_are_expanded_as_clang_expands_them(self):
        self.write("library.c", "#include <math.h>\n#include <string.h>\n"
                   "int compare(char *a, char *b) { return memcmp(a, b, 12); }\n"
                   "double root(double x) { return sqrt(x); }\n")
        self.succeed(CLANG, "-O2", "-c", "-emit-llvm", "library.c")
        for words in (["-O2", "library.c"], ["library.bc"]):
            self.compile(*words)
            self.assertNotIn("memcmp", self.instructions("library.o", "compare"))
            self.assertIn("sqrtsd", self.instructions("library.o", "root"))
        self.compile("-O2", "-fno-builtin", "library.c")
        self.assertIn("memcmp", self.instructions("library.o", "compare"))

    def test_ir_is_optimised_only_when_asked(self):
        self.write("kernel.ll", KERNEL)
        self.compile("kernel.ll")
        self.assertIn("(%rsp)", self.instructions("kernel.o", "twice"))
        self.compile("-O1", "kernel.ll")
        self.assertNotIn("(%rsp)", self.instructions("kernel.o", "twice"))

    def test_march_applies_to_ir_too(self):
        self.write("count.ll", "define i32 @count(i32 %n) { %c = call i32 @llvm.ctpop.i32(i32 %n) ret i32 %c }\n")
        for flags, expected in (([], False), (["-march=x86-64-v2"], True), (["-march=native"], True)):
            self.compile(*flags, "count.ll")
            self.assertEqual("popcnt" in self.instructions("count.o", "count"), expected, flags)

    def test_the_front_end_gets_its_flags(self):
        self.write("with space/näme.h", "#define FROM_HEADER 1\n")
        self.write("check.c", '#include "näme.h"\n_Static_assert(FROM_HEADER + A + B == 6 && '
                   '__STDC_VERSION__ == 201112, "");\n#ifdef GONE\n#error\n#endif\n')
        self.compile("-c", "-I", "with space", "-DA=2", "-D", "B=3", "-DGONE", "-UGONE", "-std=c11", "-MMD", "check.c",
                     "-o", "with space/out.o")
        self.assertRegex((self.work / "with space/out.d").read_text(), r"^with\\ space/out.o: check.c .*näme.h")

    def test_a_standard_applies_to_its_own_language(self):
        self.write("one.c", '_Static_assert(__STDC_VERSION__ == 201112, "");\n')
        self.write("two.cpp", "static_assert(__cplusplus == 202002);\n")
        self.compile("-std=c11", "-std=c++20", "one.c", "two.cpp")

    def test_standard_streams_and_languages(self):
        self.compile("-x", "c", "-", "-o", "c.o", input=TWICE)
        self.compile("-", "-o", "ir.o", input=KERNEL)
        self.succeed("sh", "-c", '"$0" compile -xc++ - -o - >cxx.o', THAW, input=TWICE)
        self.assertEqual([list(self.methods(name)) for name in ("c.o", "ir.o", "cxx.o")],
                         [["twice"], ["twice"], ["_Z5twicei"]])

    def test_ir_as_editors_save_it(self):
        self.write("kernel.ll", "\ufeff" + KERNEL.strip().replace("\n", "\r\n"))
        self.write("flags", "\ufeff-O2\r\n\r\nkernel.ll")
        self.compile("@flags")
        self.assertIn("twice", self.methods("kernel.o"))

    def test_help(self):
        self.assertIn("Usage: thaw compile", self.compile("--help"))
