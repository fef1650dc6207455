"""thaw symbolize, and the line numbers of the tiers."""
import os
import re
import shutil

from debugging import HERE, NAMES, SCRIPT, SOURCE, STRESS, Debugging, place, with_lines
from harness import BIN, CLANG, THAW

CC = BIN / "thaw-cc"
HOT = HERE / "hot_crash.c"
EVERY_TIER = {"THAW_TIER": 1, "THAW_THRESHOLD": 20, "THAW_WAIT": 1}


def described(output):
    """Each line's function, and its place if it has one."""
    found = re.findall(r"^(?:#\d+ +)?0x\w{16} (.*?)(?:\+0x\w+)?(?: at (?:\S*/)?(\S+))?(?: in \S+)?(?: \(\w+\))?$",
                       output, re.MULTILINE)
    return [f"{name} {where}".strip() for name, where in found]


class Symbolizing(Debugging):
    def symbolize(self, *arguments):
        return self.succeed(THAW, "symbolize", *arguments, env={"DEBUGINFOD_URLS": ""})

    def assert_stack(self, output, expected):
        found = described(output)
        self.assertIn(expected, [found[start:start + len(expected)] for start in range(len(found))], output)


class CoreFiles(Symbolizing):
    def test_names_and_lines_with_no_ledger(self):
        for mode, env in [("mapped", {}), ("mapped", STRESS), ("packed", STRESS), ("kept", {}), ("kept", STRESS)]:
            with self.subTest(mode=mode, env=env):
                core = self.crash(*self.subject(mode, "-g", "-O2"), "crash", env={"THAW_DEBUG": 0, **env})
                output = self.symbolize(core)
                self.assert_stack(output, with_lines("crash"))
                self.assertRegex(output, r"^Thread \d+, which got SIGSEGV:")
                self.assertEqual(described(output)[-1], "_start")

    def test_loaded_and_compiled_code(self):
        for mode, debug, expected in [("object", 1, with_lines("crash")), ("object", 0, NAMES),
                                      ("first tier", 0, NAMES)]:
            with self.subTest(mode=mode, debug=debug):
                core = self.crash(*self.subject(mode, "-g", "-O2"), "crash", env={"THAW_DEBUG": debug, **STRESS})
                self.assert_stack(self.symbolize(core), expected)

    def test_threads_libraries_and_cxx(self):
        self.write("part.cpp", """#include <unistd.h>
            namespace shapes { struct Box { static inline void fail(int *p) { *(volatile int *)p = 1; } };
            __attribute__((noinline)) void open(int *p) { Box::fail(p); pause(); } }
            extern "C" void *run(void *p) { shapes::open((int *)p); return p; }""")
        self.write("main.c", """#include <pthread.h>
            void *run(void *);
            int main(void) { pthread_t t; pthread_create(&t, 0, run, 0); return pthread_join(t, 0) + 1; }""")
        self.succeed(BIN / "thaw-c++", "-g", "-O2", "-fPIC", "-shared", "part.cpp", "-o", "libpart.so")
        self.succeed(THAW, "pack", "libpart.so")
        self.succeed(CLANG, "-g", "main.c", "-L.", "-lpart", f"-Wl,-rpath,{self.work}", "-o", "native")
        output = self.symbolize(self.crash("./native"))
        self.assert_stack(output, ["shapes::Box::fail(int*) part.cpp:2", "shapes::open(int*) part.cpp:3",
                                   "run part.cpp:4"])
        self.assertRegex(output, r"fail.* \(inlined\)\n.* in libpart\.so\n")
        self.assertEqual(output.count("Thread "), 2)

    def test_debug_files_are_found_by_link_and_by_build_id(self):
        command = self.subject("kept", "-g", "-O2", "-Wl,--build-id")
        self.split_debug_file("subject", "subject.debug")
        core = self.crash(*command, "crash")
        self.assert_stack(self.symbolize(core), with_lines("crash"))

        build_id = re.findall(r"Build ID: (\w+)", self.succeed("readelf", "-n", "subject"))[0]
        filed = self.write(f"debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug", "")
        (self.work / "subject.debug").rename(filed)
        self.assert_stack(self.symbolize("--debug-dir", "debug", core), with_lines("crash"))

        self.succeed(CC, "-g", "-O0", "-Wl,--build-id", SOURCE, "-o", "subject.debug")
        shutil.copy(self.work / "subject.debug", filed)
        done = self.attempt(THAW, "symbolize", "--debug-dir", "debug", core, env={"DEBUGINFOD_URLS": ""})
        self.assert_stack(done.stdout, NAMES)
        self.assertIn(f"subject: no debug file has its build ID ({build_id})", done.stderr)

    def test_another_build_is_refused(self):
        for build_id in ("sha1", "none"):
            with self.subTest(build_id):
                flag = f"-Wl,--build-id={build_id}"
                core = self.crash(*self.subject("packed", "-g", "-O2", flag), "crash")
                (self.work / "subject").rename(self.work / "saved")
                self.refuse(THAW, "symbolize", core, saying=["subject: cannot read", "--file"])
                self.subject("packed", "-g", "-O2", flag, "-Dleaf=fake")
                later = core.stat().st_mtime + 1
                os.utime(self.work / "subject", (later, later))
                done = self.attempt(THAW, "symbolize", core)
                self.assertEqual((done.returncode, described(done.stdout)[-1]), (1, "??"))
                self.assertIn("subject: this is not the build that ran", done.stderr)
                self.refuse(THAW, "symbolize", "--file", "subject", core, saying=["subject", "build ID"])
                self.assert_stack(self.symbolize("--file", "saved", core), with_lines("crash"))

    def test_bad_input(self):
        core = self.crash(*self.subject("packed", "-O2"), "crash").read_bytes()
        self.refuse(THAW, "symbolize", saying=["name a core file"])
        self.refuse(THAW, "symbolize", "absent", saying=["absent", "No such file"])
        self.refuse(THAW, "symbolize", "subject", saying=["subject", "not a core file"])
        self.refuse(THAW, "symbolize", "subject", "core", saying=["'core'", "--file"])
        self.refuse(THAW, "symbolize", 2**22 + 1, saying=["give addresses"])
        self.refuse(THAW, "symbolize", 2**22 + 1, "10", saying=["no process"])
        self.refuse(THAW, "symbolize", self.write("cut", core[:3000]), saying=["cut", "cut short"])
        self.assertIn("cut short", self.attempt(THAW, "symbolize", self.write("cut", core[:-9000])).stderr)


class Processes(Symbolizing):
    def test_addresses_of_a_process_whose_file_was_replaced(self):
        self.write("addresses.c", """#include <stdio.h>
            #include <sys/prctl.h>
            __attribute__((noinline)) void *here(void) { return __builtin_return_address(0); }
            __attribute__((noinline)) void *cold(void) { void *volatile back = here(); return back; }
            int main(void) {
                void *in_main = here();
                FILE *log = fopen("log", "w");
                fprintf(log, "%p %p %p 0x10", in_main, cold(), (void *)cold);
                fclose(log);
                prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
                puts("waiting");
                fflush(stdout);
                getchar();
                puts("done");
            }""")
        self.succeed(CC, "-g", "-O0", "-Wl,--build-id", "addresses.c", "-o", "addresses")
        self.succeed(THAW, "pack", "--keep", self.write("hot.txt", "# thaw profile 1\nmain\n"), "addresses")
        process = self.start(["./addresses"], {"THAW_STRESS": ""})
        (self.work / "addresses").unlink()
        in_main, in_cold, pointer, nothing = (self.work / "log").read_text().split()
        if "Permission denied" in self.attempt(THAW, "symbolize", process.pid, nothing).stderr:
            self.skipTest("the kernel forbids reading another process")
        self.assertEqual(described(self.symbolize("--returns", process.pid, in_main, in_cold)),
                         ["main addresses.c:6", "cold addresses.c:4"])
        self.assertRegex(self.symbolize(process.pid, pointer, nothing),
                         r"^0x\w+ cold\+0x0 in addresses.*\(stub\)\n0x0+10 \?\?\n$")
        self.assertEqual(process.communicate("\n")[0], "done\n")


class Tiers(Symbolizing):
    EXPECTED = [f"{name} {place(mark, HOT)}"
                for name, mark in [("step", "store"), ("work", "step"), ("spin", "work")]]

    def check(self, *command, env):
        core = self.crash(*command, env=env)
        output = self.symbolize(core)
        self.assert_stack(output, self.EXPECTED)
        self.assert_frames(self.gdb(["backtrace"], "-ix", SCRIPT, command[0], core), self.EXPECTED)
        return output

    def test_a_linked_program(self):
        self.succeed(CC, "-g", "-O2", "-fthaw-ir", "-DOTHER_FILE", "-c", HOT, "-o", "step.o")
        self.succeed(CC, "-g", "-O2", "-fthaw-ir", HOT, "step.o", "-o", "hot")
        output = self.check("./hot", env={**EVERY_TIER, **STRESS})
        # Only the optimising tier can have inlined the other file's function, and a continuation has its own frame.
        self.assertRegex(output, r"#0 .* step at \S+ \(inlined\)")
        self.assert_stack(output, [*self.EXPECTED, self.EXPECTED[-1], f"main {place('spin', HOT)}"])

    def test_lazy_bitcode(self):
        for name, flags in [("step", ["-DOTHER_FILE"]), ("main", [])]:
            self.succeed(CLANG, "-g", "-O2", "-fPIC", *flags, "-emit-llvm", "-c", HOT, "-o", f"{name}.bc")
        self.check(THAW, "run", "main.bc", "step.bc", env={**EVERY_TIER, "THAW_LAZY": 1})

    def test_a_caller_without_lines_inlines_a_function_with_them(self):
        self.succeed(CC, "-g", "-O2", "-fthaw-ir", "-DOTHER_FILE", HOT, "-c", "-o", "step.o")
        self.succeed(CC, "-O2", "-fthaw-ir", HOT, "step.o", "-o", "hot")
        frames = described(self.symbolize(self.crash("./hot", env=EVERY_TIER)))
        self.assertEqual(frames[:4], ["work", "spin", "spin", "main"])
