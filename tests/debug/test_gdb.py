"""Programs that a stock gdb starts."""
import re

from debugging import OUTPUT, SOURCE, STRESS, Debugging, frames, place
from harness import BIN, CLANG, THAW

MODES = ("mapped", "packed", "kept", "object", "jit")


class Started(Debugging):
    def check_source_level(self, command):
        output = self.gdb(["break middle", f"break {place('leaf')} if seed == 102", "run", "continue", "continue",
                           "continue", "backtrace", "info locals", "print *point", "print total", "up", "info locals",
                           "continue"], "--args", *command, env=STRESS)
        self.assertEqual(re.findall(r"^Breakpoint 1\S*, middle \(round=(\d)\)", output, re.M), ["0", "1", "2"], output)
        self.assert_frames(output, [f"leaf {place('leaf')}", f"middle {place('middle')}", f"detour {place('detour')}",
                                    f"main {place('main')}"])
        self.assert_prints(output, "doubled = 204", "calls = 3", "{x = 2, y = 5}", "= 409", "kept = 102", OUTPUT)
        return output

    def test_breakpoints_backtraces_and_locals(self):
        for mode in MODES:
            with self.subTest(mode):
                self.check_source_level(self.subject(mode, "-g", "-O0"))

    def test_other_forms_of_debug_information(self):
        for mode, flags in [("packed", ["-gdwarf-4"]), ("object", ["-gdwarf-4"]), ("packed", ["-g", "-gz"]),
                            ("packed", ["-g", "-no-pie"]), ("packed", ["-g", "-gsplit-dwarf"]),
                            ("kept", ["-g", "-fuse-ld=lld"])]:
            with self.subTest(mode=mode, flags=flags):
                self.check_source_level(self.subject(mode, "-O0", *flags))

    def test_separate_debug_file(self):
        command = self.subject("packed", "-g", "-O0")
        self.succeed("objcopy", "--only-keep-debug", "subject", "subject.debug")
        self.succeed("objcopy", "--strip-all", "--add-gnu-debuglink=subject.debug", "subject")
        self.check_source_level(command)

    def test_a_debug_file_of_another_build_is_ignored(self):
        command = self.subject("packed", "-g", "-O0", "-Wl,--build-id=none")
        self.succeed("objcopy", "--only-keep-debug", "subject", "subject.debug")
        self.succeed("objcopy", "--strip-all", "--add-gnu-debuglink=subject.debug", "subject")
        session = ["break leaf", "run", "backtrace"]
        self.assertIn("debuggee.c", self.gdb(session, *command))
        self.succeed("objcopy", "--add-section", f".other={SOURCE}", "subject.debug")
        self.assertNotIn("debuggee.c", self.gdb(session, *command))

    def test_optimised_code_looks_as_it_does_mapped(self):
        """Its variables have lists of locations, which each version of DWARF writes in its own way."""
        for version in ("-gdwarf-4", "-gdwarf-5"):
            seen = {}
            for mode in ("mapped", "packed"):
                output = self.gdb([f"break {place('leaf')}", "run", "continue", "continue", "backtrace -full 3"],
                                  "--args", *self.subject(mode, "-O2", version))
                seen[mode] = re.sub(r"0x\w+|\(.*?\)", "", output[output.index("#0"):output.index("#2")])
            self.assert_prints(seen["mapped"], "doubled = 204", "kept = 102")
            self.assertEqual(seen["packed"], seen["mapped"])

    def test_version_4_s_split_variables_and_split_units(self):
        """The optimiser makes two variables of `pair`, and lays `rare` out in two parts."""
        self.write("main.c", """
            int printf(const char *, ...);
            static struct { long a, b; } pair;
            __attribute__((noinline)) void stop(void) { __asm__ volatile("" ::: "memory"); }
            static void rare(int n) { for (int i = 0; i < n; i++) if (__builtin_expect(i == 3, 0)) stop(); }
            __attribute__((noinline)) void work(int n) {
                pair.a += n, pair.b += 2 * n;
                if (__builtin_expect(n > 9, 0)) printf("many");
                rare(n);
                printf("%ld %ld", pair.a, pair.b);
            }
            int main(int count, char **words) { work(count + 4); }
            """)
        self.succeed(BIN / "thaw-cc", "-O2", "-gdwarf-4", "-gsplit-dwarf", "main.c", "-o", "split")
        self.succeed(BIN / "thaw-cc", "-O2", "-gdwarf-4", "main.c", "-o", "whole")
        for program in ("split", "whole"):
            self.succeed(THAW, "pack", program)
            output = self.gdb(["break stop", "run", "backtrace", "print pair"], program)
            self.assert_frames(output, ["rare main.c:5", "work main.c:9"])
            self.assertIn("{a = 5, b = 10}", output)

    def test_names_without_debug_information(self):
        for mode in MODES:
            with self.subTest(mode):
                output = self.gdb(["break leaf", "run", "continue", "continue", "backtrace", "continue"], "--args",
                                  *self.subject(mode, "-O2"), env=STRESS)
                self.assert_frames(output, ["leaf", "middle", "detour", "main"])
                self.assertIn(OUTPUT, output)

    def test_steps_through_entries_and_stubs(self):
        for mode in ("mapped", "packed", "object"):
            with self.subTest(mode):
                output = self.gdb([f"break {place('pointer')}", "run", "print pointer", "step", "backtrace 1", "finish",
                                   "next", "step", "backtrace 1"],
                                  "--args", *self.subject(mode, "-g", "-O0"), env=STRESS)
                self.assertEqual([frame.split()[0] for frame in frames(output)], ["by_pointer", "middle"], output)
                self.assert_prints(output, "<by_pointer>", "Value returned is $2 = 8")

    def test_stops_once_in_a_function_that_is_called_through_its_stub(self):
        for mode in ("mapped", "packed"):
            output = self.gdb(["break by_pointer", "run", "continue"], "--args", *self.subject(mode, "-g", "-O0"))
            self.assertEqual(output.count(", by_pointer ("), 1, output)
            self.assert_prints(output, "by_pointer (value=1)", OUTPUT)

    def test_calls_a_packed_function_from_any_frame(self):
        output = self.gdb(["break by_pointer", "break printf", "run", "delete 1", "print by_pointer(100)", "continue",
                           "print middle(0)"], "--args", *self.subject("packed", "-g", "-O2"))
        if "extended state" in output:
            self.skipTest("this gdb cannot call functions on this CPU")
        self.assert_prints(output, "$1 = 107", "$2 = 305")

    def test_thread_local_variable_of_a_packed_module(self):
        output = self.gdb([f"break {place('leaf')}", "run", "print per_thread"], "--args",
                          *self.subject("packed", "-g", "-O0"))
        self.assertIn("$1 = 43", output)

    def test_gdb_is_stopped_once_for_a_module_however_many_page_ins_it_has(self):
        functions = "".join(f"__attribute__((noinline)) int f{i}(int x) {{ return x + {i}; }}\n" for i in range(200))
        calls = "".join(f"x = f{i}(x);" for i in range(200))
        self.write("many.c", functions + f"int main(void) {{ for (int x = 0; x < 99999;) {{ {calls} }} }}")
        self.succeed(BIN / "thaw-cc", "-g", "many.c", "-o", "many")
        self.succeed(THAW, "pack", "many")
        output = self.gdb(["break f199", "ignore 1 99", "break __jit_debug_register_code", "ignore 2 9999", "run",
                           "info breakpoints"], "many", env=STRESS)
        self.assertEqual(re.findall(r"already hit (\d+)", output), ["6", "4"], output)  # once to show, thrice to hide


class Loaded(Debugging):
    def test_a_module_in_the_place_of_one_that_had_a_breakpoint(self):
        output = self.gdb(["break first.c:3", "run", *["continue", "info locals"] * 2, "continue"],
                          "--args", *self.reloader("-g"), "first.o")
        self.assert_prints(output, "first = 11", "first = 13", "second.o gives 141", "first.o gives 13")

    def test_lazy_code_is_compiled_at_once(self):
        output = self.gdb(["break leaf", "run", "backtrace"], "--args", *self.subject("jit", "-O1"),
                          env={"THAW_LAZY": 1})
        self.assert_frames(output, ["leaf", "middle", "main"])

    def test_pinned_code_and_several_objects(self):
        self.write("pinned.c",
                   '__attribute__((section("own"))) int pinned(int n) {\nint held = n * 3;\nreturn held;\n}')
        self.write("main.c", "int pinned(int);\nint main(void) {\nint given = 4;\nreturn pinned(given) - 12;\n}")
        for name in ("pinned", "main"):
            self.succeed(THAW, "compile", "-g", "-O0", f"{name}.c")
        output = self.gdb(["break pinned.c:3", "run", "backtrace -full 2"], "--args", THAW, "run", "main.o", "pinned.o")
        self.assert_frames(output, ["pinned pinned.c:3", "main main.c:4"])
        self.assert_prints(output, "held = 12", "given = 4")


class Libraries(Debugging):
    def test_a_packed_cxx_library_that_is_opened_twice(self):
        self.write("plugin.cpp", """namespace shapes {
            template <class T> struct Box { T side; virtual T area() const {
                T square = side * side;
                if (square > 10) throw square;
                return square; } }; }
            extern "C" int entry(int n) { shapes::Box<int> box, *any = &box; box.side = n;
                try { return any->area(); } catch (int thrown) { return -thrown; } }""")
        self.write("host.c", """#include <dlfcn.h>
            #include <stdio.h>
            int main(void) { for (int n = 3; n < 5; n++) { void *plugin = dlopen("./plugin.so", RTLD_NOW);
                printf("gives %d\\n", ((int (*)(int))dlsym(plugin, "entry"))(n)); dlclose(plugin); } }""")
        self.succeed(BIN / "thaw-c++", "-g", "-shared", "-fPIC", "plugin.cpp", "-o", "plugin.so")
        self.succeed(THAW, "pack", "plugin.so")
        self.succeed(CLANG, "host.c", "-o", "host")
        output = self.gdb(["break plugin.cpp:4", "run", "print square", "continue", "print square", "backtrace",
                           "continue"], "host", env=STRESS)
        self.assert_frames(output, ["shapes::Box<int>::area plugin.cpp:4", "entry plugin.cpp:7", "main"])
        self.assert_prints(output, "$1 = 9", "$2 = 16", "gives 9\ngives -16")


class Unwatched(Debugging):
    def test_a_program_that_reads_the_debuggers_list_of_libraries_still_evicts(self):
        self.write("reader.c", "#include <link.h>\nint version(void) { return _r_debug.r_version; }")
        self.succeed(CLANG, "-fno-pic", "-c", "reader.c")
        self.succeed(*self.subject("mapped", "-no-pie", "reader.o"), env={"THAW_STATS": "stats.json", **STRESS})
        self.assertGreater(self.read_json("stats.json")["evictions"], 0)

    def test_nothing_is_loaded_without_a_debugger(self):
        for mode in ("packed", "object"):
            command = ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *self.subject(mode, "-g", "-O0")]
            plain = self.attempt(*command, env={"LD_DEBUG": "files", **STRESS})
            asked = self.attempt(*command, env={"LD_DEBUG": "files", "THAW_PERF": 1, **STRESS})
            self.assertIn(OUTPUT, plain.stdout)
            self.assertNotIn("libthaw-debug", plain.stderr)
            self.assertIn("libthaw-debug", asked.stderr)
