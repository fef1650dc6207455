"""thaw-ld's own behaviour, and what other tools may do to a module afterwards."""
import itertools
import os
import re
import shutil

from harness import BIN, CLANG, LLVM, THAW
from linking import ANSWER, CC, LINKERS, PROGRAM, LinkCase


class Unmanaged(LinkCase):
    def check(self, *flags, saying):
        done = self.attempt(CC, "-O2", self.write("program.c", PROGRAM), *flags, "-o", "program")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(len(done.stderr.splitlines()), 1, done.stderr)
        self.assertRegex(done.stderr, f"warning: .*{saying}.*not managed")
        self.assertEqual(self.succeed("./program"), ANSWER)
        self.assertNotIn("thaw", self.succeed("readelf", "-d", "program"))
        self.refuse(THAW, "pack", "program", saying=["program: Thaw manages none of its code", "thaw-cc"])

    def test_static(self):
        self.check("-static", saying="static")
        self.check("-static-pie", saying="static")

    def test_own_script(self):
        script = self.succeed("ld.bfd", "-pie", "--verbose").split("=" * 50)[1]
        self.check("-fuse-ld=bfd", "-T", self.write("own.ld", script), saying="script")

    def test_section_after_the_reserve(self):
        self.write("far.c", '__attribute__((section(".far"))) int far = 1;\n')
        self.check("far.c", "-Wl,--section-start=.far=0x10000000", saying="segments")

    def test_no_methods_need_no_runtime(self):
        self.succeed(CLANG, "-O2", "-c", self.write("program.c", PROGRAM))
        for compiler, name in ((CC, "ours"), (CLANG, "native")):
            self.assertEqual(self.attempt(compiler, "program.o", "-o", name).stderr, "")
        self.assertEqual((self.work / "ours").read_bytes(), (self.work / "native").read_bytes())


class Driver(LinkCase):
    def test_errors_and_warnings_come_once(self):
        self.write("broken.c", "void missing(void); int main(void) { missing(); }\n")
        for linker in LINKERS:
            said = self.refuse(CC, f"-fuse-ld={linker}", "broken.c", "-o", "broken", saying=["undefined"])
            self.assertEqual(said.count("undefined"), 1)
            self.assertEqual(os.listdir(self.work), ["broken.c"])
        self.write("warns.c", "char *gets(char *); int main(void) { return !gets((char[9]){0}); }\n")
        self.assertEqual(self.attempt(CC, "-fuse-ld=bfd", "warns.c").stderr.count("dangerous"), 1)

    def test_missing_linker(self):
        self.refuse(BIN / "thaw-ld", "--thaw-linker=/no/such/ld", "-shared", saying=["/no/such/ld: cannot run it"])

    def test_output_name_is_the_users(self):
        self.write("versions.map", "V1 { global: *; };\n")
        for linker in LINKERS:
            self.library("libodd name", "int f(void) { return 1; }", f"-fuse-ld={linker}",
                         "-Wl,--version-script=versions.map,--dependency-file=link.d")
            self.assertIn("Name: libodd name.so", self.succeed("readelf", "-V", "libodd name.so"))
            self.assertRegex((self.work / "link.d").read_text(), r"^libodd\\? name.so:")
            self.assertEqual(self.states("libodd name.so"), {"f": "mapped"})
            exported = self.succeed("nm", "-D", "--defined-only", "libodd name.so")
            self.assertEqual(re.findall(r" T (\w+)", exported), ["f"])

    def test_same_input_gives_same_bytes(self):
        self.assertEqual(self.program().read_bytes(), self.program(name="again").read_bytes())

    def test_stripping_while_linking(self):
        self.write("arguments", "'--strip-all'\r\n")
        for linker in LINKERS:
            facts = self.contents(self.program("-g", f"-fuse-ld={linker}"), ".thaw.facts")
            for flag, has_symbols in (("-s", False), ("-Wl,-S", True), ("-Wl,@arguments", False)):
                with self.subTest(linker=linker, flag=flag):
                    program = self.program("-g", f"-fuse-ld={linker}", flag)
                    self.assertEqual([name for name in self.sections(program) if "debug" in name], [])
                    self.assertEqual(".symtab" in self.sections(program), has_symbols)
                    self.assertEqual(self.contents(program, ".thaw.facts"), facts)
                    self.assert_managed(program)
            program = self.program("-g", f"-fuse-ld={linker}", "-Wl,--compress-debug-sections=zlib")
            self.assertEqual(self.contents(program, ".thaw.facts"), facts)

    def test_no_segment_is_writable_and_executable(self):
        for linker in LINKERS:
            self.assertNotIn("RWE", self.succeed("readelf", "-lW", self.program(f"-fuse-ld={linker}")))

    def test_library_still_inherits_its_hosts_rpath(self):
        (self.work / "private").mkdir()
        self.library("private/libinner", "int inner(void) { return 7; }", compiler=CLANG)
        outer = self.library("libouter", "int inner(void); int outer(void) { return inner(); }", "-Lprivate", "-linner")
        host = self.native("host", "int outer(void); int main(void) { return outer() != 7; }", outer,
                           f"-Wl,--disable-new-dtags,-rpath,{self.work}/private")
        self.succeed(host)

    def test_large_table_is_faulted_in_at_once_if_it_is_relocated(self):
        methods = "".join(f"define void @f{i}() {{ ret void }}\n" for i in range(2100))
        self.succeed(CC, "-w", "-c", self.write("many.ll", methods), self.write("program.c", PROGRAM))
        for linker, kind in itertools.product(LINKERS, ("-pie", "-no-pie")):
            self.succeed(CC, f"-fuse-ld={linker}", kind, "many.o", "program.o")
            calls = self.attempt("strace", "--trace=madvise", "./a.out").stderr
            self.assertEqual(calls.count("MADV_POPULATE_WRITE"), int(kind == "-pie"), calls)
        self.assertNotIn("thaw", self.succeed("nm", "-D", "--defined-only", self.program("-shared", "-fPIC")))

    def test_ld_run_path(self):
        self.succeed(CC, "-fuse-ld=bfd", self.write("program.c", PROGRAM), env={"LD_RUN_PATH": "/from/variable"})
        self.assertIn(":/from/variable]", self.succeed("readelf", "-d", "a.out"))


class OtherTools(LinkCase):
    def test_strip_and_objcopy(self):
        self.write("hot.profile", "# thaw profile 1\nmain\ninterpret\n")
        tools = (["strip"], [LLVM / "llvm-strip"], ["objcopy", "--strip-debug", "--add-gnu-debuglink=program.c"])
        for linker, kind in itertools.product(LINKERS, ("-pie", "-no-pie")):
            program = self.program("-g", f"-fuse-ld={linker}", kind)
            for tool, packing in itertools.product(tools, (None, [], ["--keep", "hot.profile"])):
                with self.subTest(linker=linker, kind=kind, tool=tool, packing=packing):
                    copy = shutil.copy(program, self.work / "copy")
                    if packing is not None:
                        self.succeed(THAW, "pack", *packing, copy)
                    done = self.attempt(*tool, copy)
                    self.assertEqual((done.returncode, done.stderr), (0, ""))
                    self.assert_managed(copy)
                    self.succeed(THAW, "pack", copy)
                    self.assertEqual(self.succeed(copy), ANSWER)

    def test_cmake_install(self):
        self.write("source/engine.c", PROGRAM.replace("int main(", "int engine("))
        self.write("source/main.c", "int engine(int, char **); int main(int c, char **v) { engine(c, v); }\n")
        self.write("source/CMakeLists.txt", """
            cmake_minimum_required(VERSION 3.22)
            project(installed C)
            add_library(engine SHARED engine.c)
            foreach(name relative bare)
                add_executable(${name} main.c)
                target_link_libraries(${name} engine)
            endforeach()
            set_target_properties(relative PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
            install(TARGETS engine relative bare LIBRARY DESTINATION lib)""")
        self.succeed("cmake", "-S", "source", "-B", "build", f"-DCMAKE_C_COMPILER={CC}", "-DCMAKE_C_FLAGS=-O2 -w")
        self.succeed("cmake", "--build", "build")
        self.succeed(THAW, "pack", "build/libengine.so")
        self.succeed("cmake", "--install", "build", "--prefix", "prefix", "--strip")
        shutil.rmtree(self.work / "build")
        self.assert_managed("prefix/bin/relative")
        self.assert_managed("prefix/bin/bare", env={"LD_LIBRARY_PATH": self.work / "prefix/lib"})
        path = re.search(r"runpath: \[(.*)\]", self.succeed("readelf", "-d", "prefix/bin/bare"))
        self.assertEqual(path and path[1], str(BIN.parent / "lib/thaw"))
