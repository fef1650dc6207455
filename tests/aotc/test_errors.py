"""What `thaw compile` refuses: each time with the file, the cause and the remedy, and with nothing lost."""
import resource
import shutil

from bitcode import from_llvm_99
from harness import BIN, CLANG, LIB, THAW
from tools import TWICE, CompilerCase


class Errors(CompilerCase):
    def setUp(self):
        super().setUp()
        self.write("twice.c", TWICE)

    def refused(self, *words, saying, status=1, **options):
        """The output that was there must stay as it was, and nothing may be left beside it."""
        self.write("out.o", "precious")
        before = self.files()
        done = self.attempt(THAW, "compile", "-o", "out.o", *words, **options)
        self.assertEqual(done.returncode, status, done.stderr)
        for phrase in saying:
            self.assertIn(phrase, done.stderr)
        self.assertEqual(done.stderr.count("thaw: error:"), 1, done.stderr)
        self.assertEqual(((self.work / "out.o").read_text(), self.files()), ("precious", before))
        return done.stderr

    def bitcode(self):
        self.succeed(CLANG, "-c", "-emit-llvm", "twice.c")
        return (self.work / "twice.bc").read_bytes()

    def test_a_missing_file(self):
        for name in ("gone.c", "gone.bc"):
            self.refused("twice.c", name, saying=[name, "No such file", "check the path"])

    def test_a_folder(self):
        for name in ("folder.c", "folder"):
            (self.work / name).mkdir()
            self.refused(name, saying=[name, "Is a directory", "name a file"])

    def test_an_object_or_assembly_for_an_input(self):
        self.compile("twice.c")
        self.write("code.s", "nop\n")
        self.refused("twice.o", saying=["twice.o", "neither LLVM bitcode nor IR", "give C, C++, .ll or .bc"])
        self.refused("code.s", saying=["code.s", "assembly", "thaw-cc"])

    def test_clangs_diagnostics_come_through_unchanged(self):
        self.write("one.c", "int f(void) { return missing; }\n")
        self.write("two.c", "int g(void) { int unused; }}\n")
        clangs = self.attempt(CLANG, "-Wall", "-c", "one.c", "two.c").stderr
        self.assertTrue(self.refused("-Wall", "one.c", "two.c", saying=["could not compile"]).startswith(clangs))

    def test_ir_that_does_not_parse(self):
        self.write("bad.ll", "define i32 @f() {\n  ret i32 %gone\n}\n")
        self.refused("bad.ll", saying=["bad.ll:2:11", "undefined value '%gone'", "fix the IR"])

    def test_ir_that_does_not_verify(self):
        self.write("bad.ll", "define i32 @f() {\n  %a = add i32 %a, 1\n  ret i32 %a\n}\n")
        self.refused("bad.ll", saying=["bad.ll", "not valid", "Only PHI nodes", "fix what generates it"])

    def test_ir_that_cannot_be_lowered(self):
        self.write("bad.ll", "define void @f() { call void @llvm.aarch64.clrex() ret void }\n")
        self.refused("bad.ll", saying=["bad.ll", "llvm.aarch64.clrex", "fix the IR"])

    def test_ir_for_another_machine(self):
        self.write("arm.ll", 'target triple = "aarch64-linux-gnu"\n')
        self.refused("arm.ll", saying=["arm.ll", "aarch64", "compile it for that"])
        self.refused("-m32", "twice.c", saying=["twice.c", "i386"])

    def test_bad_assembly(self):
        self.write("inline.c", 'void f(void) { __asm__("no_such_instruction"); }\n')
        self.write("module.c", '__asm__(".no_such_directive");\n')
        self.refused("inline.c", saying=["inline.c", "no_such_instruction", "fix the code"])
        self.refused("module.c", saying=["module.c", "no_such_directive", "fix"])

    def test_an_error_after_merging_does_not_blame_the_first_input(self):
        self.write("inline.c", 'void f(void) { __asm__("no_such_instruction"); }\n')
        self.refused("twice.c", "inline.c", saying=["twice.c and 1 more", "no_such_instruction"])

    def test_cut_bitcode(self):
        bitcode = self.bitcode()
        for size in (4, 40, len(bitcode) // 2):
            self.write("cut.bc", bitcode[:size])
            self.refused("cut.bc", saying=["cut.bc", "cut or damaged", "generate it again"])

    def test_bitcode_from_a_newer_llvm(self):
        self.write("new.bc", from_llvm_99(self.bitcode())[:400] + b"\xff" * 4000)
        self.refused("new.bc", saying=["new.bc", "LLVM 99", "newer", "build Thaw with LLVM 99"])

    def test_a_duplicate_symbol(self):
        self.write("again.c", TWICE)
        self.refused("twice.c", "again.c", saying=["again.c", "twice.c", "duplicate symbol twice", "make it static"])

    def test_an_unknown_cpu(self):
        self.write("kernel.ll", "define void @f() { ret void }\n")
        self.refused("-march=hasswell", "kernel.ll", saying=["unknown target CPU 'hasswell'", "haswell"], status=2)

    def test_misuse(self):
        self.refused(saying=["no input files"], status=2)
        self.refused("twice.c", "-I", saying=["-I", "needs a value"], status=2)
        self.refused("twice.c", "-S", saying=["-S", "use thaw-cc"], status=2)
        self.refused("twice.c", "--bind=lcoal", saying=["--bind=lcoal", "local"], status=2)
        self.refused("twice.c", "-fsanitize=address", saying=["-fsanitize=address", "use thaw-cc"])

    def test_a_mistyped_flag_gets_clangs_suggestion_even_for_ir(self):
        self.write("kernel.ll", "define void @f() { ret void }\n")
        for name in ("twice.c", "kernel.ll"):
            self.assertIn("did you mean '-fno-vectorize'", self.refuse(THAW, "compile", "-fno-vectorise", name,
                                                                       saying=["-fno-vectorise"]))

    def test_the_output_is_an_input(self):
        self.refuse(THAW, "compile", "twice.c", "-o", "./twice.c", saying=["twice.c", "is an input", "-o"])
        self.assertEqual((self.work / "twice.c").read_text(), TWICE)

    def test_a_full_disk(self):
        self.refuse(THAW, "compile", "twice.c", "-o", "/dev/full", saying=["/dev/full", "No space", "free some space"])

    def test_a_write_that_fails_half_way(self):
        self.write("big.ll", "@big = global [100000 x i8] c\"" + "x" * 100000 + "\"\n")
        self.refused("big.ll", saying=["out.o", "File too large", "raise the limit"],
                     preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50000, 50000)))

    def test_an_output_folder_that_is_missing(self):
        self.refused("twice.c", "-o", "gone/out.o", saying=["gone/out.o", "No such file", "check the path"])

    def test_a_missing_compiler(self):
        (self.work / "bin").mkdir()
        shutil.copy(THAW, self.work / "bin")
        self.refuse("bin/thaw", "compile", "twice.c", env={"LD_LIBRARY_PATH": LIB},
                    saying=["thaw-compile", "toolchain"])
        shutil.copy(BIN / "thaw-cc", self.work / "bin")
        self.refuse("bin/thaw-cc", "-c", "twice.c", saying=["thaw-compile", "installed"])
