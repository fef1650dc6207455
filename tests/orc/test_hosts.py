"""libthaw-orc in programs that were built for ORC, and in libraries that bring their own LLVM."""
import re
import subprocess

from harness import CLANG
from preloading import ANSWER, HOSTS, IMPORTER, INSTALLED, LIBRARY, OWN, Preloading


class Hosts(Preloading):
    def test_orc_and_thaw_pass_the_same_tests(self):
        for version in HOSTS:
            with self.subTest(llvm=version):
                program = self.build("test_api.c", version)
                self.succeed(program)
                self.succeed(program, env=self.preloaded())
                self.assertGreater(self.read_json("stats.json")["jit_compiles"], 30)

    def test_no_entry_point_is_left_to_orc(self):
        def exports(library):
            listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
            return set(re.findall(r" T (LLVMOrc\w+)", listing))

        for version, llvm in INSTALLED.items():
            if 14 <= version <= 22:
                with self.subTest(llvm=version):
                    theirs = exports(llvm / "lib/libLLVM.so")
                    self.assertIn("LLVMOrcCreateLLJIT", theirs)
                    self.assertEqual(theirs - exports(LIBRARY), set())

    def test_each_plugin_gets_its_own_llvm(self):
        plugins = self.plugins(*HOSTS)
        self.assertEqual(self.run_ir(ANSWER, plugins), "42\n" * len(HOSTS))
        self.assertEqual(self.read_json("stats.json")["jit_compiles"], len(HOSTS))
        self.assertEqual(self.run_ir(IMPORTER, plugins).count("Symbols not found: [ g ]"), len(HOSTS))

    def test_a_process_without_llvm_runs_as_usual(self):
        self.assertEqual(self.succeed("sh", "-c", "echo $(echo text)", env=self.preloaded()), "text\n")

    def test_an_archive_gives_the_members_that_are_needed(self):
        sources = {"g": "int h(void); int g(void) { return h() + 1; }", "h": "int h(void) { return 4; }",
                   "broken": "int absent(void); int broken(void) { return absent(); }"}
        self.succeed(CLANG, "-c", "-fPIC", *(self.write(f"{name}.c", text) for name, text in sources.items()))
        self.succeed("ar", "rcs", "parts.a", *(f"{name}.o" for name in sources))
        plugins = self.plugins(OWN)
        self.assertEqual(self.run_ir(IMPORTER, plugins, ARCHIVE="parts.a"), "5\n")
        self.assertIn("g.o: not an archive", self.run_ir(IMPORTER, plugins, ARCHIVE="g.o"))
        self.assertIn("absent.a", self.run_ir(IMPORTER, plugins, ARCHIVE="absent.a"))

    def test_the_listener_for_perf_has_thaw_describe_the_code(self):
        output = self.run_ir(ANSWER, self.plugins(OWN), JITDUMPDIR=self.work)
        if "only with the listeners" in output:
            self.skipTest("this LLVM has no listener for perf")
        dump, = self.work.glob("jit-*.dump")
        self.assertIn(b"\0f\0", dump.read_bytes())
