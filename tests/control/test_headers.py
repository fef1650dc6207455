"""A patch is refused if it leaves a file with an old version of a header, whatever the file takes from it."""
import os
import shutil
import subprocess
import time

from harness import BIN, CLANG, THAW
from target import MAIN, ControlCase

CC = BIN / "thaw-cc"
PART = """%s
    int other(void);
    void handle(const char *line) { __builtin_printf("%%d %%d\\n", LIMIT, other()); }"""
OTHER = "%s\nint other(void) { return LIMIT; }"
INCLUDE = '#include "limit.h"'


class HeaderCase(ControlCase):
    mode = "mapped"

    def define(self, limit, header="limit.h"):
        self.write(header, f"#define LIMIT {limit}\n")

    def check_left_out(self, compile_both, header="limit.h"):
        """`compile_both` returns the objects of part.c and other.c."""
        self.define(1, header)
        self.start_objects(*compile_both())
        self.define(22, header)
        part, other = compile_both()
        self.thaw_refuses("patch", part, saying=[f"{os.path.basename(header)} has changed", "other.c", "rebuild"])
        self.thaw("patch", part, other)
        self.assertEqual(self.ask(), "22 22")

    def compile_both(self, *flags, include=INCLUDE):
        return self.compile("part.c", PART % include, *flags), self.compile("other.c", OTHER % include, *flags)


class OnlyMacros(HeaderCase):
    def test_with_any_flags(self):
        for self.mode in ("mapped", "object"):
            for flags in ("", "-g", "-gdwarf-4", "-gmlt", "-MD -MP", "-MMD -MF deps", "-Wp,-MMD,deps", "-MD -MV",
                          "-MD -MF /dev/null", f"-ffile-prefix-map={self.work}=."):
                with self.subTest(flags, mode=self.mode):
                    self.check_left_out(lambda flags=flags: self.compile_both(*flags.split()))

    def test_a_forced_include_with_an_odd_name(self):
        name = "some $folder/the #1 limit.h"
        self.check_left_out(lambda: self.compile_both("-include", name, include=""), name)

    def test_a_precompiled_header(self):
        def compile_both():
            self.succeed(CC, "-O2", "-xc-header", self.write("all.h", INCLUDE), "-o", "all.pch")
            return self.compile_both("-include-pch", "all.pch", include="")
        self.check_left_out(compile_both)

    def test_source_from_standard_input(self):
        def compile_both(compiler):
            self.succeed(*compiler, "-O2", "-xc", "-", "-o", "part.o", input=PART % INCLUDE)
            return "part.o", self.compile("other.c", OTHER % INCLUDE)
        self.check_left_out(lambda: compile_both([CC, "-c"]))
        self.check_left_out(lambda: compile_both([THAW, "compile"]))

    def test_source_that_is_compiled_at_run_time_or_comes_from_the_cache(self):
        self.mode = "object"
        self.write("main.c", MAIN)
        for run in ("compiles", "is cached"):
            self.define(1)
            self.compile_both()
            self.launch([THAW, "run", "main.c", "part.c", "other.c"],
                        {"THAW_CACHE": self.work / "cache", "THAW_STATS": self.work / "stats"})
            self.define(22)
            part, other = self.compile_both()
            self.thaw_refuses("patch", part, saying=["limit.h has changed", "other.c"])
            self.thaw("patch", part, other)
            self.assertEqual(self.ask(), "22 22")
            self.finish()
            self.assertEqual(self.read_json("stats")["cache_hits"] > 0, run == "is cached")

    def test_a_file_that_begins_to_include_it_as_it_changes(self):
        self.define(1)
        self.start_objects(self.compile("part.c", PART % "#define LIMIT 1"), self.compile("other.c", OTHER % INCLUDE))
        self.define(2)
        self.thaw_refuses("patch", self.compile_both()[0], saying=["limit.h has changed", "other.c"])

    def test_an_object_from_between_two_edits(self):
        self.define(1)
        self.start_objects(*self.compile_both())
        self.define(2)
        shutil.copy(self.work / self.compile_both()[1], self.work / "between.o")
        self.define(3)
        self.thaw_refuses("patch", self.compile_both()[0], "between.o", saying=["limit.h has changed"])

    def test_a_header_that_changes_while_clang_runs(self):
        """clang reads limit.h, and then waits at a pipe."""
        self.define(1)
        self.start_objects(*self.compile_both())
        os.mkfifo(self.work / "gate.h")
        self.write("other.c", OTHER % f'{INCLUDE}\n#include "gate.h"')
        with subprocess.Popen([CC, "-O2", "-c", "other.c", "-o", "late.o"], cwd=self.work) as compiler:
            with open(self.work / "gate.h", "wb"):
                self.define(2)
                os.utime(self.work / "limit.h", ns=(time.time_ns(),) * 2)  # the kernel's own clock is coarse
        self.assertEqual(compiler.returncode, 0)
        self.thaw_refuses("patch", self.compile_both()[0], "late.o", saying=["limit.h has changed"])

    def test_a_build_in_another_folder(self):
        for tree, limit in (("one", 1), ("two", 2)):
            self.define(limit, f"{tree}/limit.h")
        self.start_objects(*self.compile_both("-Ione"))
        part, other = self.compile_both("-Itwo")
        self.thaw_refuses("patch", part, saying=["limit.h has changed", "other.c"])
        self.thaw("patch", part, other)
        self.assertEqual(self.ask(), "2 2")


class WhatMakeRebuilt(HeaderCase):
    def test_a_file_whose_code_stays_the_same_even_through_ccache(self):
        def compile_both(limit, spare):
            self.write("limit.h", f"#define LIMIT {limit}\n#define SPARE {spare}\n")
            for name in ("part", "other"):
                self.succeed("ccache", CC, "-O2", "-MMD", "-c", f"{name}.c", env={"CCACHE_DIR": self.work / "cache"})
            return "part.o", "other.o"

        self.write("part.c", PART % INCLUDE)
        self.write("other.c", (OTHER % INCLUDE).replace("LIMIT", "SPARE"))
        self.start_objects(*compile_both(1, 5))
        self.thaw("patch", *compile_both(2, 5))
        self.assertEqual(self.ask(), "2 5")
        self.thaw_refuses("patch", compile_both(3, 6)[0], saying=["limit.h has changed", "other.c"])

    def test_headers_of_one_name(self):
        ours, theirs = '#include "a/include/limit.h"', '#include "b/include/limit.h"'
        both = f"{theirs}\n#undef LIMIT\n{ours}"

        def define(limit, folder):
            """With a variable, the header is in the debug information too."""
            self.write(f"{folder}/include/limit.h", f"#define LIMIT {limit}\n__attribute__((used)) static int spare;")

        for name, before, after, their_limit in (("with other contents", ours, ours, 7), ("alike", ours, ours, 1),
                                                 ("both in one file", both, both, 7),
                                                 ("one of them new", "#define LIMIT 1", ours, 7)):
            with self.subTest(name):
                define(1, "a")
                define(their_limit, "b")
                self.start_objects(self.compile("part.c", PART % before), self.compile("other.c", OTHER % theirs))
                define(2, "a")
                self.thaw("patch", self.compile("part.c", PART % after))
                self.assertEqual(self.ask(), f"2 {their_limit}")

    def test_running_code_that_lists_no_headers(self):
        """Bitcode with -g names only the headers that it has types or code from."""
        header = "static inline int limit(void) { return %d; }\n#define LIMIT limit()\n"
        self.write("limit.h", header % 1)
        self.compile_both()
        for name in ("part.c", "other.c"):
            self.succeed(CLANG, "-g", "-O2", "-fPIC", "-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", name,
                         "-o", "bare.bc")
            self.succeed(THAW, "compile", "-O2", f"--source-name={name}", "bare.bc", "-o", f"{name}.o")
        self.start_objects("part.c.o", "other.c.o")
        self.thaw("patch", self.compile("part.c", (PART % INCLUDE).replace("%d %d", "%d, %d")), "other.c.o")
        self.assertEqual(self.ask(), "1, 1")
        self.write("limit.h", header % 2)
        self.thaw_refuses("patch", self.compile_both()[0], saying=["limit.h has changed", "other.c"])

    def test_the_dependency_file_is_the_one_that_clang_writes(self):
        self.define(1)
        self.write("part.c", PART % f"#include <stdio.h>\n{INCLUDE}")
        for flags in ("-MD", "-MMD -MP", "-MMD -MT one -MQ $two", "-Wp,-MMD,part.d", "-MMD -MFpart.d"):
            lists = set()
            for compiler in ([CLANG, "-c"], [CC, "-c"], [THAW, "compile"])[:2 if "-Wp" in flags else 3]:
                self.succeed(*compiler, *flags.split(), "part.c", "-o", "part.o")
                lists.add((self.work / "part.d").read_text())
                (self.work / "part.d").unlink()
            self.assertEqual(len(lists), 1, lists)
        self.assertEqual(*(self.succeed(compiler, "-c", "-MMD", "-MF", "-", "part.c") for compiler in (CLANG, CC)))

    def test_the_object_does_not_depend_on_where_the_project_lies(self):
        for tree in ("one", "two/deeper"):
            self.define(1, f"{tree}/include/limit.h")
            self.write(f"{tree}/src/part.c", PART % INCLUDE)
            self.succeed(CC, "-c", "-I../include", "part.c", cwd=self.work / tree / "src")
        self.assertEqual(*((self.work / tree / "src/part.o").read_bytes() for tree in ("one", "two/deeper")))
