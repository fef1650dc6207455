"""Processes whose bodies had moved before gdb came: core files, and attaching."""
from debugging import NAMES, OUTPUT, SCRIPT, STRESS, Debugging, place, with_lines
from harness import BIN, THAW


class CoreFiles(Debugging):
    def test_a_stock_gdb_finds_names(self):
        for mode in ("mapped", "packed", "object", "first tier"):
            with self.subTest(mode):
                command = self.subject(mode, "-O2")
                output = self.gdb(["backtrace"], command[0], self.crash(*command, "crash", env=STRESS))
                self.assert_frames(output, NAMES)

    def test_a_worker_that_raises_its_own_limit(self):
        for mode, function in [("packed", "setrlimit"), ("kept", "prlimit"), ("object", "prlimit"),
                               ("first tier", "setrlimit")]:
            with self.subTest(mode):
                command = self.subject(mode, "-O2")
                output = self.gdb(["backtrace"], command[0], self.crash(*command, function, limit="0"))
                self.assert_frames(output, ["crash_in_worker", *NAMES])

    def test_a_stripped_program_with_a_debug_file(self):
        command = self.subject("packed", "-O2", "-g", "-D_FILE_OFFSET_BITS=64")
        self.split_debug_file("subject", "subject.debug")
        output = self.gdb(["backtrace"], "subject", self.crash(*command, "setrlimit", limit="0"))
        self.assert_frames(output, ["crash_in_worker", *NAMES])

    def test_a_host_that_raises_its_limit_after_a_load(self):
        self.write("module.c", "void abort(void);\nint entry(void) { abort(); }")
        self.succeed(THAW, "compile", "module.c")
        self.write("host.c", """#include <sys/resource.h>
            #include <thaw/thaw.h>
            int main(void) {
                thaw_module *module;
                struct rlimit limit;
                if (thaw_load("module.o", 0, &module) || getrlimit(RLIMIT_CORE, &limit))
                    return 1;
                int (*entry)(void) = thaw_symbol(module, "entry");
                setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
                return entry();
            }""")
        self.build_host("host.c", "host")
        self.assert_frames(self.gdb(["backtrace"], "host", self.crash("./host", limit="0")), ["entry", "main"])

    def test_no_ledger_without_core_files(self):
        self.write("ledger.c", """#define _GNU_SOURCE
            #include <dlfcn.h>
            #include <errno.h>
            #include <stdio.h>
            #include <sys/resource.h>
            static void report(int result) {
                void **descriptor = dlsym(RTLD_DEFAULT, "__jit_debug_descriptor");
                const char *outcome = !result ? "set" : errno == EINVAL ? "refused" : "?";
                printf("%s %s\\n", outcome, descriptor[2] ? "kept" : "none");
            }
            int main(void) {
                struct rlimit limit;
                getrlimit(RLIMIT_CORE, &limit);
                report(setrlimit(RLIMIT_CORE, &limit));
                report(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}));
                report(setrlimit(RLIMIT_CORE, &(struct rlimit){2, 1}));
                report(setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));
            }""")
        self.succeed(BIN / "thaw-cc", "ledger.c", "-o", "ledger")
        self.succeed(THAW, "pack", "ledger")
        for debug, last in [("", "set kept"), ("0", "set none")]:
            output = self.succeed(*self.with_core_limit("0"), "./ledger", env={"THAW_DEBUG": debug})
            self.assertEqual(output.splitlines(), ["set none", "set none", "refused none", last])

    def test_address_space_that_was_never_used_stays_out(self):
        for mode, mebibytes in (("packed", 16), ("object", 64)):
            with self.subTest(mode):
                core = self.crash(*self.subject(mode, "-O2"), "crash", env=STRESS)
                self.assertLess(core.stat().st_size, mebibytes << 20)

    def test_names_stay_true_while_bodies_come_and_go(self):
        """A thousand methods pass through a small zone, many times over, and the last call is of a chain of them."""
        count = 1000
        source = "#include <signal.h>\nvolatile int sink;\n"
        for i in range(count):
            work = "sink++;" * (i % 23)
            onward = f"if (deep) f{i - 100}(deep);" if i >= 100 else "if (deep) raise(SIGSEGV);"
            source += f"__attribute__((noinline)) void f{i}(int deep) {{ {work} {onward} sink--; }}\n"
        source += "void (*volatile all[])(int) = {" + ",".join(f"f{i}" for i in range(count)) + "};\n"
        self.write("many.c", source + "int main(void) { for (int i = 0; i < 5000; i++) all[i * i % 997](0); f999(1); }")
        self.succeed(BIN / "thaw-cc", "-O1", "many.c", "-o", "many")
        self.succeed(THAW, "pack", "many")
        output = self.gdb(["backtrace"], "many", self.crash("./many", env={"THAW_BUDGET": "24K"}))
        self.assert_frames(output, [*(f"f{i}" for i in range(99, count, 100)), "main"])

    def test_the_script_finds_lines_and_locals(self):
        for mode, debug in [("mapped", 0), ("packed", 0), ("kept", ""), ("object", 1), ("jit", 1)]:
            with self.subTest(mode):
                command = self.subject(mode, "-g", "-O0")
                core = self.crash(*command, "crash", env={"THAW_DEBUG": debug, **STRESS})
                output = self.gdb(["backtrace -full"], "-ix", SCRIPT, command[0], core)
                self.assert_frames(output, with_lines("crash"))
                self.assert_prints(output, "doubled = 204", "calls = 3", "origin = {x = 2, y = 5}")


class Attaching(Debugging):
    def attach(self, process, commands):
        """`wake` lets the program go on, once it is continued."""
        wake = f"shell echo > /proc/{process.pid}/fd/0"
        output = self.gdb([wake if command == "wake" else command for command in commands], "-p", process.pid)
        if "ptrace: Operation not permitted" in output:
            self.skipTest("the kernel forbids attaching")
        return output

    def test_frames_that_moved_and_breakpoints_in_what_is_evicted(self):
        for mode, debug in [("mapped", "0"), ("packed", "0"), ("packed", "1"), ("object", "1")]:
            with self.subTest(mode=mode, debug=debug):
                process = self.start([*self.subject(mode, "-g", "-O0"), "wait"], {"THAW_DEBUG": debug})
                output = self.attach(process, [f"source {SCRIPT}", "backtrace -full", f"break {place('leaf')}",
                                               f"break {place('last')}", "wake", "continue", "continue",
                                               "backtrace -full 2", "continue"])
                self.assert_frames(output, with_lines("wait"))
                self.assert_prints(output, "kept = 102", "seed=102) at", "final = 935", "exited normally")
                self.assertRegex(output, r"Breakpoint 1\S*, leaf")
                self.assertIn(OUTPUT, process.stdout.read())
                self.assertGreater(self.read_json("stats.json")["evictions"], 0)

    def test_names_without_the_script(self):
        process = self.start([*self.subject("packed", "-O2"), "wait"], {"THAW_DEBUG": "1"})
        output = self.attach(process, ["backtrace", "break last", "wake", "continue", "backtrace"])
        self.assert_frames(output, NAMES)
        self.assert_frames(output, ["last", "main"])

    def test_frames_of_thaw_s_own_code_generator(self):
        for level in ("-O0", "-O2"):
            with self.subTest(level):
                process = self.start([*self.subject("first tier", level), "wait"], {"THAW_DEBUG": "0"})
                self.assert_frames(self.attach(process, [f"source {SCRIPT}", "backtrace"]), NAMES)
                self.assertIn(OUTPUT, process.communicate("\n")[0])
                counters = self.read_json("stats.json")
                self.assertGreaterEqual(counters["first_tier_methods"], len(NAMES))
                self.assertEqual(counters["fallback_methods"], 0)

    def test_a_breakpoint_goes_with_its_module(self):
        for flags, where in [(["-g"], "first.c:3"), ([], "entry")]:
            with self.subTest(where):
                process = self.start(self.reloader(*flags), {"THAW_DEBUG": "1" if flags else "0"})
                output = self.attach(process, [f"source {SCRIPT}", f"break {where}", "break thaw_trim", "wake",
                                               "continue", "continue", "maintenance print objfiles", "delete",
                                               "continue"])
                self.assertRegex(output, r"Breakpoint 1\S*, .*entry")
                self.assertNotIn(".symbols", output)
                self.assertIn("second.o gives 141", process.stdout.read())

    def test_eviction_goes_on_when_gdb_has_left(self):
        command = [*self.subject("packed", "-O0"), "wait"]
        evictions = []
        for commands in (None, [f"source {SCRIPT}", "backtrace"]):
            process = self.start(command, {"THAW_DEBUG": "0"})
            if commands:
                self.assert_frames(self.attach(process, commands), NAMES)
            self.assertIn(OUTPUT, process.communicate("\n")[0])
            evictions.append(self.read_json("stats.json")["evictions"])
        self.assertEqual(evictions[0], evictions[1])
