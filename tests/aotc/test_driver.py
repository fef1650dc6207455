"""thaw-cc and thaw-c++ take what cc and c++ take."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import CLANG, LIB, LLVM
from tools import CC, CLANGXX, CXX, MAIN, TWICE, CompilerCase


class DriverCase(CompilerCase):
    def setUp(self):
        super().setUp()
        self.write("main.c", MAIN)
        self.write("twice.c", TWICE)

    def cc(self, *words, **options):
        return self.quietly(CC, *words, **options)

    def cc_without(self, flag, *words):
        """The command must succeed, and say only that the flag has no effect."""
        done = self.attempt(CC, flag, *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stderr, rf"\Athaw-cc: warning: {flag.split('=')[0]}\S* has no effect: .*\n\Z")

    def check_program(self, program="a.out", managed=("main", "twice"), output="42\n"):
        self.assertEqual(self.stressed(self.work / program), output)
        self.assertEqual(set(self.methods(program)), set(managed))


class Compiling(DriverCase):
    def test_objects_are_named_after_their_sources(self):
        self.cc("-O2", "-c", "main.c", "twice.c")
        self.cc("main.o", "twice.o")
        self.check_program()

    def test_questions_get_clangs_answers(self):
        for words in (["--version"], ["-dumpmachine"], ["-dumpversion"], ["-print-search-dirs"], ["-v"], ["-V"],
                      ["-print-prog-name=ld"], ["-E", "-dM", "-O2", "twice.c"], ["-S", "-O2", "twice.c", "-o", "-"],
                      ["-MM", "main.c"], ["-fsyntax-only", "main.c"], ["-Wl,--version"], ["-qversion"], []):
            with self.subTest(words):
                ours, clangs = self.attempt(CC, *words), self.attempt(CLANG, *words)
                self.assertEqual((ours.returncode, ours.stdout, ours.stderr),
                                 (clangs.returncode, clangs.stdout, clangs.stderr))

    def test_diagnostics_are_clangs_and_come_once(self):
        cases = {
            "warning": "int f(void) { int unused; return 0; }",
            "error": "int f(void) { return missing; }",
            "assembly": 'void f(void) { __asm__("no_such_instruction"); }',
            "frame": "void g(char *); void f(void) { int unused; char big[9000]; g(big); }",
            "attribute": '__attribute__((error("forbidden"))) void g(void); void f(void) { g(); }',
        }
        for name, text in cases.items():
            with self.subTest(name):
                self.write(f"{name}.c", text + "\n")
                words = ["-Wall", "-Wframe-larger-than=1000", "-c", f"{name}.c"]
                ours = self.attempt(CC, *words)
                self.assertEqual((self.work / f"{name}.o").exists(), ours.returncode == 0)
                clangs = self.attempt(CLANG, *words)
                self.assertIn(f"{name}.c:1:", ours.stderr)
                self.assertEqual((ours.returncode, ours.stderr), (clangs.returncode, clangs.stderr))

    def test_goes_on_after_a_bad_source_but_does_not_link(self):
        self.write("bad.c", "int bad(")
        self.refuse(CC, "-c", "bad.c", "twice.c", saying=["bad.c:1:"])
        self.assertIn("twice", self.methods("twice.o"))
        self.assertNotIn("linker", self.refuse(CC, "bad.c", "main.c", "twice.c", saying=["bad.c:1:"]))
        self.assertNotIn("a.out", self.files())

    def test_a_failed_compile_removes_the_earlier_object(self):
        self.write("bad.c", "int bad(")
        for flags in ([], ["-pg"]):
            self.write("bad.o", "stale")
            self.refuse(CC, *flags, "-c", "bad.c", saying=["bad.c:1:"])
            self.assertNotIn("bad.o", self.files())

    def test_a_section_whose_name_ends_as_its_variable_does(self):
        self.write("placed.c", '#pragma clang section data="app.data" bss=".data.my_n"\nint data = 1, n;\n')
        self.cc("-c", "placed.c")
        self.assertLessEqual({"app.data", ".data.my_n"}, set(self.succeed("readelf", "-SW", "placed.o").split()))

    def test_dependency_files_are_clangs(self):
        self.write("sub dir/twice.c", '#include "with space.h"\n' + TWICE)
        self.write("sub dir/with space.h", "")
        for words, name in ((["-MD"], "twice.d"), (["-MMD", "-MP", "-o", "sub dir/t.o"], "sub dir/t.d"),
                            (["-MD", "-MT", "goal", "-MF", "named"], "named"), (["-Wp,-MD,kernel.d"], "kernel.d")):
            with self.subTest(words):
                self.cc("-c", "sub dir/twice.c", *words)
                ours = (self.work / name).read_text()
                self.succeed(CLANG, "-c", "sub dir/twice.c", *words)
                self.assertEqual(ours, (self.work / name).read_text())

    def test_an_entry_for_a_compilation_database(self):
        self.cc("-c", "twice.c", "-MJ", "entry.json")
        self.assertIn('"file": "twice.c", "output": "twice.o"', (self.work / "entry.json").read_text())
        self.assertIn("twice", self.methods("twice.o"))

    def test_coverage(self):
        if not Path(self.succeed(CLANG, "--print-file-name=libclang_rt.profile-x86_64.a").strip()).is_absolute():
            self.skipTest("clang's runtime libraries are not installed")
        self.cc("--coverage", "-c", "main.c", "twice.c")
        self.cc("--coverage", "main.o", "twice.o")
        self.assertEqual(self.stressed("./a.out"), "42\n")
        self.assertIn("Lines executed:100.00%", self.succeed(LLVM / "llvm-cov", "gcov", "twice.c"))

    def test_standard_input_and_languages(self):
        self.write("twice.txt", TWICE)
        self.cc("-x", "c", "-", "twice.txt", input=MAIN)
        self.check_program()

    def test_an_object_can_go_to_standard_output(self):
        self.succeed("sh", "-c", '"$0" -c twice.c -o - >piped.o', CC)
        self.assertIn("twice", self.methods("piped.o"))

    def test_preprocessed_source_and_ir(self):
        self.cc("-E", "main.c", "-o", "main.i")
        self.cc("-S", "-emit-llvm", "twice.c")
        self.cc("-O2", "main.i", "twice.ll")
        self.check_program()

    def test_nested_response_files(self):
        self.write("outer", "\ufeff-O2\r\n\r\n@inner -o 'my program'")
        self.write("inner", '"main.c" twice.c\n')
        self.cc("@outer")
        self.check_program("my program")

    def test_a_command_longer_than_the_kernel_allows(self):
        self.write("flags", " ".join(f"-DNAME{i}={'1' * 200}" for i in range(12000)))
        self.cc("@flags", "-c", "twice.c")
        self.assertIn("twice", self.methods("twice.o"))

    def test_assembly_stays_native_and_calls_both_ways(self):
        self.write("twice.S", "#define NAME twice\n.globl NAME\nNAME: mov %edi, %esi\njmp add@PLT\n"
                   '.section .note.GNU-stack,"",@progbits\n')
        self.write("add.c", "int add(int a, int b) { return a + b; }\n")
        self.cc("-S", "add.c")
        self.cc("main.c", "twice.S", "add.c")
        self.check_program(managed=["main", "add"])
        self.cc("main.c", "twice.S", "add.s")
        self.check_program(managed=["main"])

    def test_precompiled_headers(self):
        self.write("common.h", "static inline int two(void) { return 2; }\n")
        self.write("twice.c", "int twice(int n) { return two() * n; }\n")
        self.cc("-O2", "-x", "c-header", "common.h", "-o", "common.h.pch")
        self.cc("-O2", "-include-pch", "common.h.pch", "main.c", "twice.c")
        self.check_program()

    def test_debug_information(self):
        for cc, flags in ((self.cc, ["-g"]), (self.cc, ["-g3", "-gdwarf-4"]), (self.cc_without, ["-gz", "-g"]),
                          (self.cc_without, ["-gsplit-dwarf", "-g"])):
            with self.subTest(flags):
                cc(*flags, "-O1", "-c", "twice.c")
                self.assertIn("twice", self.methods("twice.o"))
                self.assertIn("twice.c", self.quietly("objdump", "--dwarf=decodedline", "twice.o"))
                self.assertIn(": twice", self.succeed("readelf", "--debug-dump=info", "twice.o"))

    def test_the_same_source_gives_the_same_object_and_leaves_nothing(self):
        scratch = self.work / "scratch"
        scratch.mkdir()
        for name in ("one.o", "two.o"):
            self.cc("-O2", "-g", "-c", "main.c", "-o", name, env={"TMPDIR": scratch})
        self.assertEqual((self.work / "one.o").read_bytes(), (self.work / "two.o").read_bytes())
        self.assertEqual(list(scratch.iterdir()), [])

    def test_a_prefix_map_makes_builds_in_two_folders_alike(self):
        for folder in (self.work / "one", self.work / "another"):
            source = self.write(folder / "main.c", MAIN + TWICE)
            self.cc("-O2", "-g", f"-ffile-prefix-map={folder}=.", source, cwd=folder)
        self.assertEqual((self.work / "one/a.out").read_bytes(), (self.work / "another/a.out").read_bytes())

    def test_a_signal_stops_the_step_under_way_and_leaves_nothing(self):
        os.mkfifo(self.work / "slow.h")
        before = self.files()
        with subprocess.Popen([CC, "-include", "slow.h", "-c", "twice.c"], cwd=self.work,
                              env={**os.environ, "TMPDIR": str(self.work)}) as driver:
            with open(self.work / "slow.h", "w"):
                driver.terminate()
                self.assertEqual(driver.wait(timeout=60), -signal.SIGTERM)
        self.assertEqual(self.files(), before)

    def test_hardening_flags_of_distributions(self):
        self.cc("-O2", "-D_FORTIFY_SOURCE=2", "-fstack-protector-all", "-fstack-clash-protection", "-fcf-protection",
                "-fno-plt", "-fno-omit-frame-pointer", "-pipe", "-Wl,-z,relro,-z,now", "main.c", "twice.c")
        self.check_program()

    def test_cxx_links_its_library_and_mixes_with_other_compilers(self):
        self.write("shared.h", "template <class T> __attribute__((noinline)) T &slot() { static T one; return one; }\n")
        self.write("ours.cpp", '#include "shared.h"\n#include <cstdio>\nvoid by_gcc(), by_clang();\n'
                   'int main() { by_gcc(); try { by_clang(); } catch (int n) { std::printf("%d\\n", n); } }\n')
        self.write("gcc.cpp", '#include "shared.h"\nvoid by_gcc() { slot<int>() = 42; }\n')
        self.write("clang.cpp", '#include "shared.h"\nvoid by_clang() { throw slot<int>(); }\n')
        self.succeed("g++", "-c", "gcc.cpp")
        self.succeed(CLANGXX, "-c", "clang.cpp")
        self.quietly(CXX, "ours.cpp", "gcc.o", "clang.o")
        self.assertEqual(self.stressed("./a.out"), "42\n")


class Linking(DriverCase):
    def test_each_kind_of_output_with_each_linker(self):
        self.cc("-fPIC", "-c", "main.c", "twice.c")
        for linker in ("-fuse-ld=bfd", "-fuse-ld=lld"):
            for kind in ("-pie", "-no-pie"):
                with self.subTest(linker=linker, kind=kind):
                    self.cc(linker, kind, "main.o", "twice.o")
                    self.check_program()
            with self.subTest(linker=linker, kind="-shared"):
                self.cc(linker, "-shared", "twice.o", "-o", "libtwice.so")
                self.succeed("gcc", "main.c", "-L.", "-ltwice", "-Wl,-rpath,$ORIGIN")
                self.assertEqual(self.stressed("./a.out"), "42\n")

    def test_code_that_is_not_position_independent(self):
        self.write("twice.c", "extern char **environ; static int table[] = {1, 2, 3}; _Thread_local int local = 1;\n"
                   "int twice(int n) { return table[local] * n * !!environ; }\n")
        self.cc("-fno-pic", "-no-pie", "main.c", "twice.c")
        self.check_program()

    def test_relative_relocations_are_packed_unless_told(self):
        self.cc("main.c", "twice.c")
        self.assertIn("(RELR)", self.succeed("readelf", "-d", "a.out"))
        self.cc("main.c", "twice.c", "-Wl,-z,nopack-relative-relocs")
        self.assertNotIn("(RELR)", self.succeed("readelf", "-d", "a.out"))
        self.check_program()

    def test_a_library_that_uses_nothing_of_libc_loads(self):
        self.cc("-fPIC", "-c", "twice.c")
        self.succeed(CLANG, "-c", "main.c")
        for linker in ("-fuse-ld=bfd", "-fuse-ld=lld"):
            for flag in ("-nostartfiles", "-nostdlib"):
                with self.subTest(linker=linker, flag=flag):
                    self.cc(linker, flag, "-Wl,--gc-sections", "-shared", "twice.o", "-o", "libtwice.so")
                    self.succeed(CLANG, "main.o", "./libtwice.so")
                    self.assertEqual(self.stressed("./a.out"), "42\n")

    def test_archives_give_only_the_members_that_are_needed(self):
        self.write("idle.c", "int idle(void) { return 0; }\n")
        self.cc("-c", "twice.c", "idle.c")
        self.succeed("ar", "rcs", "libboth.a", "twice.o", "idle.o")
        self.cc("main.c", "-L.", "-lboth")
        self.check_program()

    def test_garbage_collection_stripping_and_wrapping(self):
        self.write("wrap.c", "int __real_twice(int);\nint __wrap_twice(int n) { return __real_twice(n) + 1; }\n"
                   "int idle(void) { return 0; }\n")
        self.cc("-s", "-g", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,--wrap=twice",
                "main.c", "twice.c", "wrap.c")
        self.check_program(managed=["main", "twice", "__wrap_twice"], output="43\n")
        self.assertNotIn(".symtab", self.succeed("readelf", "-S", "a.out"))

    def test_version_scripts_and_versioned_symbols(self):
        self.write("twice.c", "int old(int n) { return n; }\nint new(int n) { return 2 * n; }\n"
                   '__asm__(".symver old, twice@V1\\n.symver new, twice@@V2");\n')
        self.write("map", "V1 { global: twice; local: *; };\nV2 { global: twice; } V1;\n")
        self.cc("-fPIC", "-shared", "twice.c", "-Wl,--version-script=map", "-o", "libtwice.so")
        exported = [line.split()[-1] for line in self.succeed("nm", "-D", "--defined-only", "libtwice.so").splitlines()]
        self.assertEqual(sorted(exported), ["V1", "V2", "twice@@V2", "twice@V1"])
        self.cc("main.c", "./libtwice.so")
        self.assertEqual(self.stressed("./a.out"), "42\n")

    def test_a_library_that_binds_its_own_symbols(self):
        self.write("twice.c", "__attribute__((noinline)) int times(int n) { return 2 * n; }\n"
                   "int twice(int n) { int (*volatile pointer)(int) = times; return pointer(n) + times(0); }\n")
        self.cc("-O2", "-fPIC", "-fno-semantic-interposition", "-shared", "twice.c", "-o", "libtwice.so")
        self.write("main.c", MAIN + "int times(int n) { return 100; }\n")
        self.cc("main.c", "./libtwice.so")
        self.assertEqual(self.stressed("./a.out"), "42\n")

    def test_partial_links(self):
        self.cc("-r", "main.c", "twice.c", "-o", "both.o")
        self.cc("both.o")
        self.check_program()

    def test_another_linker_stands_in_for_gold_and_mold(self):
        self.cc("-c", "main.c", "twice.c")
        (self.work / "tools").mkdir()
        (self.work / "tools/ld").symlink_to(shutil.which("mold"))
        # Newer binutils come without gold.
        golds = [["-fuse-ld=gold"], ["-fuse-ld=gold", "-Wl,--threads,--icf=safe"]] if shutil.which("ld.gold") else []
        for words in (*golds, ["-Btools"], ["--ld-path=mold", "-Wl,--thread-count=1,--no-fork"]):
            with self.subTest(words):
                self.cc(*words, "main.o", "twice.o")
                self.check_program()
        self.assertIn("mold", self.cc("-fuse-ld=mold", "-Wl,--version"))

    def test_the_run_path_can_be_left_out(self):
        self.cc("-Wl,--no-thaw-rpath", "-fPIC", "-shared", "twice.c", "-o", "libtwice.so")
        self.assertNotIn("path", self.succeed("readelf", "-d", "libtwice.so"))
        self.cc("-Wl,--no-thaw-rpath,-rpath,$ORIGIN", "main.c", "-L.", "-ltwice")
        self.assertIn("path: [$ORIGIN]", self.succeed("readelf", "-d", "a.out"))
        self.assertEqual(self.stressed("./a.out", env={"LD_LIBRARY_PATH": LIB}), "42\n")

    def test_link_errors_are_the_linkers(self):
        said = self.refuse(CC, "main.c", saying=["undefined reference to `twice'", "linker command failed"])
        self.assertEqual(said.count("undefined reference"), 1)
        self.assertNotIn("a.out", self.files())


class NotManaged(DriverCase):
    def warns_once(self, *words, naming):
        done = self.attempt(CC, *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(len(done.stderr.splitlines()), 1, done.stderr)
        for phrase in ("warning", "not managed by Thaw", naming):
            self.assertIn(phrase, done.stderr)

    def test_a_correct_program_and_one_warning(self):
        for flag, naming in (("-static", "-static"), ("-static-pie", "-static"), ("-mcmodel=large", "-mcmodel=large"),
                             ("-fsanitize=undefined", "-fsanitize"), ("-pg", "-pg")):
            with self.subTest(flag):
                self.warns_once(flag, "-fsanitize-trap=all", "main.c", "twice.c", naming=naming)
                self.assertEqual(self.succeed("./a.out"), "42\n")

    def test_another_target(self):
        self.warns_once("-m32", "-c", "twice.c", naming="i386")
        self.assertIn("ELF32", self.succeed("readelf", "-h", "twice.o"))

    def test_a_warning_is_no_error(self):
        self.warns_once("-Werror", "-fsanitize=address", "-c", "twice.c", naming="-fsanitize=address")
