"""`thaw run` with a #! line and standard input, and when it may skip clang."""
import os
import re
import shutil
import struct
import time

from harness import BIN, CLANG, LIB, THAW, Case

ECHO = r"""
#include <stdio.h>
int main(int argc, char **argv) { for (int i = 0; i < argc; i++) printf("[%s]", argv[i]); }
"""
SEVEN_IR = "define i32 @main() { ret i32 7 }\n"


class Scripts(Case):
    def script(self, name, body, line=f"{THAW} run"):
        body = body if isinstance(body, bytes) else body.encode()
        self.write(name, f"#!{line}\n".encode() + body).chmod(0o700)
        return f"./{name}"

    def test_all_that_follows_a_script_is_its_own(self):
        self.assertEqual(self.succeed(self.script("echo.c", ECHO), "a.c", "--help", "--", "-lm"),
                         "[./echo.c][a.c][--help][--][-lm]")

    def test_its_line_may_have_options_and_other_files(self):
        self.write("part.ll", "define i32 @part() { ret i32 2 }")
        body = """#include <math.h>
                  #include <stdio.h>
                  int part(void);
                  int main(int argc, char **argv) { printf("%s %g", argv[0], cbrt(N * part() * argc)); }"""
        for start in (f"{THAW}", f"/usr/bin/env -S {THAW}"):
            self.assertEqual(self.succeed(self.script("root", body, f"{start} run -lm  -DN=2\tpart.ll"), "x"),
                             "./root 2")

    def test_it_may_be_in_any_language(self):
        self.succeed(CLANG, "-c", "-emit-llvm", self.write("seven.ll", SEVEN_IR), "-Wno-override-module")
        template = "template <int N> int f() { return N; } int main() { return f<7>(); }"
        for script in (self.script("text", SEVEN_IR), self.script("bitcode", (self.work / "seven.bc").read_bytes()),
                       self.script("template.cpp", template), self.script("template", template, f"{THAW} run -x c++")):
            done = self.attempt(script)
            self.assertEqual((done.returncode, done.stderr), (7, ""), script)

    def test_it_has_its_own_name_lines_and_headers(self):
        self.write("tools/answer.h", '#define ANSWER "beside"')
        self.write("answer.h", '#define ANSWER "in the working folder"')
        script = self.script("tools/where", """#include "answer.h"
            int printf(const char *, ...); int main(void) { printf("%s:%d %s", __FILE__, __LINE__, ANSWER); }""")
        self.assertEqual(self.succeed(script), "./tools/where:3 beside")
        self.refuse(self.script("bad.c", "\nint main(void) { return x; }"), saying=["bad.c:3:25"])
        self.refuse(self.script("bad.ll", "\ndefine i32 @main() { ret }"), saying=["bad.ll:3:"])
        self.refuse(self.script("a;b.c", ECHO), saying=["a;b.c", "rename it"])

    def test_standard_input(self):
        self.assertEqual(self.succeed(THAW, "run", "-", "--", "x", input="#!thaw run" + ECHO), "[-][x]")
        self.assertEqual(self.attempt(THAW, "run", "-", input="; comment\n" + SEVEN_IR).returncode, 7)
        self.succeed(THAW, "compile", self.write("seven.ll", SEVEN_IR))
        with open(self.work / "seven.o", "rb") as file:
            self.assertEqual(self.attempt(THAW, "run", "-", stdin=file).returncode, 7)
        self.refuse(THAW, "run", "-x", "c++", "-", input="int main() { return new; }", saying=["<stdin>:1:24"])
        self.refuse(THAW, "run", "-", input="", saying=["<stdin>", "no file defines 'main'"])
        self.refuse(THAW, "run", "seven.o", "-", saying=["must be the first file"])


class WarmRuns(Case):
    """A run that finds no helper succeeds only if it needs no clang."""

    def setUp(self):
        super().setUp()
        self.env = {"THAW_CACHE": self.work / "cache"}
        self.program("#include <value.h>\nint main(void) { return VALUE; }")

    def program(self, text):
        self.source = self.write("main.c", text)

    def value(self, name, number):
        return self.write(name, f"#define VALUE {number}\n")

    def run_it(self, *flags, helper=BIN / "thaw-jit", cwd=None, **variables):
        return self.attempt(THAW, "run", "-O0", *flags, self.source, cwd=cwd or self.work,
                            env={**self.env, "THAW_HELPER": helper, **variables})

    def is_warm(self, *flags, **options):
        return "cannot start the JIT helper" not in self.run_it(*flags, helper="absent", **options).stderr

    def expect(self, status, *flags, **options):
        """The first run may need clang, and the second must not."""
        for helper in (BIN / "thaw-jit", "absent"):
            done = self.run_it(*flags, helper=helper, **options)
            self.assertEqual(done.returncode, status, done.stderr)

    def test_only_new_contents_and_flags_need_clang(self):
        header = self.value("headers/value.h", 11)
        flag = f"-I{header.parent}"
        self.expect(11, flag)
        os.utime(self.source)
        self.value("headers/value.h", 11)
        self.write("headers/other.h", "")
        self.assertTrue(self.is_warm(flag))
        self.assertTrue(self.is_warm(flag, cwd=header.parent, PWD=header.parent))
        self.assertFalse(self.is_warm(flag, "-DOTHER"))
        self.expect(11, flag, "-g")
        self.assertFalse(self.is_warm(flag, "-g", cwd=header.parent))

    def test_an_edit_that_keeps_the_size_and_the_time(self):
        for number in range(11, 17):
            os.utime(self.value("value.h", number), (1, 1))
            self.expect(number, "-I.")
        self.assertLessEqual(max(entry.read_bytes().count(b"THAWKEP") for entry in self.work.glob("cache/*")), 4)

    def test_the_same_of_a_header_that_was_old_enough_to_be_known_by_its_times(self):
        header = self.value("value.h", 11)
        os.utime(header, (1, 1))
        time.sleep(3.1)
        self.expect(11, "-I.")
        os.utime(self.value("value.h", 12), (1, 1))
        self.expect(12, "-I.")

    def test_a_header_that_newly_shadows_another(self):
        self.value("far/value.h", 11)
        flags = "-Inear", "-Ifar"
        self.expect(11, *flags)
        self.value("near/value.h", 12)
        self.expect(12, *flags)
        (self.work / "near/value.h").unlink()
        self.expect(11, *flags)

    def test_a_header_that_is_only_asked_about(self):
        self.write("deep/other.h", "")
        self.program('#if __has_include("deep/asked.h")\n#define N 12\n#else\n#define N 11\n#endif\n'
                     "int main(void) { return N; }")
        self.expect(11)
        self.write("deep/asked.h", "")
        self.expect(12)

    def test_variables_that_choose_headers(self):
        self.value("one/value.h", 11)
        self.value("two/value.h", 12)
        self.expect(11, C_INCLUDE_PATH="one")
        self.expect(12, C_INCLUDE_PATH="two")
        self.expect(11, C_INCLUDE_PATH="two", CPATH="one")

    def test_the_time_is_never_taken_from_the_cache(self):
        for macro in ("__DATE__", "__TIME__", "__TIMESTAMP__"):
            self.program(f"int main(void) {{ return !{macro}[0]; }}")
            self.assertEqual(self.run_it().returncode, 0)
            self.assertFalse(self.is_warm(), macro)

    def test_a_compiler_whose_library_changes(self):
        library = next(word for word in self.succeed("ldd", CLANG).split() if re.match(r"/.*/libz\.so", word))
        link = self.work / "lib" / os.path.basename(library)
        link.parent.mkdir()
        link.symlink_to(library)
        self.value("value.h", 11)
        self.expect(11, "-I.", LD_LIBRARY_PATH=link.parent)
        link.unlink()
        shutil.copy(library, link)
        self.assertFalse(self.is_warm("-I.", LD_LIBRARY_PATH=link.parent))

    def test_scripts_and_standard_input_are_warm_too_and_keep_their_warnings(self):
        text = "#!thaw run\n#warning careful\nint main(void) { return 11; }"
        self.program(text)
        for file in (self.source, "-"):
            for helper in (BIN / "thaw-jit", "absent"):
                done = self.attempt(THAW, "run", file, input=text, env={**self.env, "THAW_HELPER": helper})
                self.assertEqual((done.returncode, done.stderr.count(":2:2: warning: careful")), (11, 1), done.stderr)

    def test_the_observer_sees_every_path_that_clang_looks_at(self):
        self.write("all.cpp", '#include <cstdlib>\n#if __has_include("absent.h")\n#endif')
        with open(self.work / "log", "ab") as log:
            traced = self.attempt("strace", "-o", "calls", "-e", "trace=%file",
                                  "-E", f"THAW_OBSERVER_LOG={log.fileno()}",
                                  "-E", f"LD_PRELOAD={LIB}/thaw/libthaw-observer.so",
                                  CLANG, "-fsyntax-only", "all.cpp", pass_fds=[log.fileno()])
        if "ptrace" in traced.stderr.lower():
            self.skipTest("strace is not allowed here")
        self.assertEqual(traced.returncode, 0, traced.stderr)
        log, observed = (self.work / "log").read_bytes(), set()
        while log:
            name, _, log = log[struct.calcsize("IiQQQ"):].partition(b"\0")
            observed.add(name.decode())
        # Before that, ld.so looks for libraries. readlink() only spells a path that is observed in its turn.
        calls = (self.work / "calls").read_text().split('"/proc/self/exe", F_OK', 1)[1]
        paths = set(re.findall(r'^(?!readlink|getcwd)\w+\([^"\n]*"([^"]+)"', calls, re.M))
        self.assertIn("./absent.h", {f"./{path.removeprefix('./')}" for path in paths})
        self.assertEqual({path for path in paths - observed if not path.startswith("/proc/self/")}, set())
