"""thaw patch, on each kind of module."""
import itertools
import re

from harness import CLANG, ROOT, THAW
from target import MAIN, PATCH, REVERT, ControlCase, message

HEAD = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#define APART __attribute__((noinline))\n"

COUNTER = HEAD + r"""
int total = 100;
static _Thread_local int own;
static int answer(void) { return 41; }
APART static int next(void) { static int calls; return ++calls; }
void handle(const char *line) {
    static int counter;
    printf("%d %d %d %d %d\n", answer(), ++counter, next(), ++total, ++own);
}
"""

# Given 9, handle() waits for another line before it calls pick().
PICKER = HEAD + r"""
APART int pick(int a, int b) { return a + 1; }
void handle(const char *line) {
    int a = atoi(line);
    if (a == 9) {
        puts("waiting");
        fflush(stdout);
        a += getchar() == '\n';
    }
    printf("%d\n", pick(a, a * 2));
}
"""


class PatchCase(ControlCase):
    def edit(self, name, *changes):
        text = (self.work / name).read_text()
        for old, new in zip(changes[::2], changes[1::2]):
            self.assertIn(old, text)
            text = text.replace(old, new)
        return self.compile(name, text)

    def patch(self, *words):
        """Returns the listed changes, and keeps the warnings."""
        done = self.thaw("patch", *words)
        self.warnings = done.stderr
        return re.findall(r"^(\w+) +'(.*)'", done.stdout, re.MULTILINE)


class AmongReplacements(PatchCase):
    def test_a_revert_returns_to_the_hosts_version_after_its_handle_has_gone(self):
        self.succeed(THAW, "compile", self.write("other.c", "int other(void) { return 7; }"), "-o", "other.o")
        self.flags = ("-O2", f"-I{ROOT}/include")
        self.start({"part.c": HEAD + r"""
            #include <thaw/thaw.h>
            THAW_REPLACEABLE int answer(void) { return 41; }
            void handle(const char *line) {
                thaw_module *other;
                if (*line == 'r' && (thaw_load("other.o", NULL, &other) ||
                                     thaw_replace(answer, thaw_symbol(other, "other"), NULL) || thaw_unload(other)))
                    abort();
                thaw_trim();
                printf("%d\n", answer());
            }"""}, "object")
        self.assertEqual(self.ask("replace"), "7")
        self.patch(self.edit("part.c", "return 41", "return 42"))
        self.assertEqual(self.ask(), "42")
        self.patch("--revert")
        self.assertEqual(self.ask(), "7")

    def test_a_refused_replacement_undoes_no_optimised_code(self):
        self.flags = ("-O2", "-fthaw-ir", f"-I{ROOT}/include")
        self.start({"step.c": "int calls; int step(void) { return ++calls; } int host(void) { return step(); }",
                    "part.c": HEAD + r"""
            #include <thaw/thaw.h>
            int step(void), host(void);
            APART int steps(void) { int last = 0; for (int i = 0; i < 100; i++) last = step(); return last; }
            void handle(const char *line) {
                for (int i = 0; i < 1000; i++)
                    steps();
                if (*line == 'h')
                    thaw_replace(host, rand, NULL);
                int refusal = *line ? thaw_replace(step, rand, NULL) : 0;
                printf("%d %d\n", refusal != 0, thaw_statistic("undone_methods") > 0);
            }"""}, "object", {"THAW_TIER": 1, "THAW_THRESHOLD": 50, "THAW_WAIT": 1})
        self.assertEqual([self.ask(), self.ask("step alone"), self.ask("host first")], ["0 0", "1 0", "0 1"])


class EveryKindOfModule(PatchCase):
    def check_inlined_static(self, mode, env=None):
        self.start({"part.c": COUNTER}, mode, env)
        self.assertEqual(self.ask(), "41 1 1 101 1")
        part = self.edit("part.c", "return 41", "return 42")
        self.assertEqual(self.patch("--dry-run", part), [("replace", "handle")])
        self.assertEqual(self.ask(), "41 2 2 102 2")
        self.assertEqual(self.patch("main.c.o", part), [("replace", "handle")])
        self.assertEqual(self.warnings, "")
        self.assertEqual(self.ask(), "42 3 3 103 3")
        self.thaw("trim")
        self.assertEqual(self.method("handle")["state"], "evicted")
        self.assertEqual(self.ask(), "42 4 4 104 4")
        self.assertEqual(self.patch(part), [])

        self.patch(self.edit("part.c", "return 42", "return 43", "++calls", "calls += 10"))
        self.assertEqual(self.ask(), "43 5 14 105 5")
        self.assertEqual(self.top()["patches"], 2)
        self.assertEqual(self.patch("--revert"), [("restore", "handle")])
        self.assertEqual(self.ask(), "42 6 15 106 6")
        self.patch("--revert")
        self.assertEqual(self.ask(), "41 7 16 107 7")
        self.thaw_refuses("patch", "--revert", saying=["no patch to revert"])
        self.patch(part)
        self.assertEqual(self.ask(), "43 8 26 108 8")
        self.finish()

    def test_loaded_objects(self):
        self.check_inlined_static("object")

    def test_executable(self):
        self.check_inlined_static("mapped")

    def test_packed_executable_under_stress(self):
        self.check_inlined_static("packed", {"THAW_STRESS": 1})

    def test_shared_library(self):
        self.check_inlined_static("library")

    def test_stripped_unoptimised_executable_at_a_fixed_address(self):
        self.flags = ("-O0", "-g", "-fno-pie", "-no-pie", "-s", "-Qunused-arguments")
        self.start({"part.c": COUNTER})
        self.ask()
        self.assertEqual(self.patch(self.edit("part.c", "return 41", "\n\nreturn 42", "%d\\n", "%d!\\n")),
                         [("replace", "handle"), ("replace", "answer")])
        self.assertEqual(self.ask(), "42 2 2 102 2!")

    def test_source_that_was_compiled_at_run_time(self):
        self.mode = "object"
        for lazy, tier in ((0, "O2"), (1, "jit1")):
            self.write("part.c", COUNTER)
            self.launch([THAW, "run", f"--lazy={lazy}", self.write("main.c", MAIN), "part.c"])
            self.assertEqual(self.ask(), "41 1 1 101 1")
            self.assertEqual(self.method("handle")["tier"], tier)
            self.patch(self.edit("part.c", "return 41", "return 42"))
            self.assertEqual(self.ask(), "42 2 2 102 2")
            self.patch("--revert")
            self.assertEqual(self.ask(), "41 3 3 103 3")

    def test_a_function_that_the_optimising_tier_inlined_into_another_file(self):
        self.flags = ("-O2", "-fthaw-ir")
        self.start({"step.c": "static int calls; int step(void) { calls += 1; return calls; }", "part.c": HEAD + r"""
            int step(void);
            APART int steps(void) { int last = 0; for (int i = 0; i < 100; i++) last = step(); return last; }
            void handle(const char *line) {
                int last = 0;
                for (int i = 0; i < 1000; i++)
                    last = steps();
                printf("%d\n", last);
            }"""}, env={"THAW_TIER": 1, "THAW_THRESHOLD": 50, "THAW_WAIT": 1})
        self.assertEqual(self.ask(), "100000")
        self.assertEqual(self.method("steps")["tier"], "jit3")
        self.assertEqual(self.patch(self.edit("step.c", "+= 1", "+= 2")), [("replace", "step")])
        self.assertEqual([self.ask(), self.ask()], ["300000", "500000"])
        self.patch("--revert")
        self.assertEqual([self.ask(), self.ask()], ["600000", "700000"])


class Changes(PatchCase):
    def test_new_functions_strings_variables_and_files(self):
        for mode in ("object", "mapped"):
            with self.subTest(mode):
                self.start({"part.c": COUNTER}, mode)
                self.ask()
                part = self.edit("part.c", "void handle", """
                    extern const char *extra(void);
                    int fresh = 7;
                    static _Thread_local int mine;
                    APART static int twice(int n) { return 2 * n + fresh++ + mine++; }
                    void handle""", "answer(),", "twice(printf(\"%s \", extra())),")
                extra = self.compile("extra.c", """
                    static const char *text;
                    __attribute__((constructor)) static void start(void) { text = getenv("none") ?: "started"; }
                    const char *extra(void) { return text; }""".join([HEAD, ""]))
                stranger = self.compile("tool.c", "int main(void) { return 3; }")
                self.assertLessEqual({("add", "twice"), ("add", "fresh"), ("add", "extra"), ("replace", "handle")},
                                     set(self.patch(stranger, extra, part)))
                self.assertIn("tool.c.o is left out", self.warnings)
                self.assertEqual(self.ask(), "started 23 2 2 102 2")
                self.patch(self.edit("part.c", "2 * n", "3 * n"))
                self.assertEqual(self.ask(), "started 33 3 3 103 3")
                self.finish()

    def test_a_new_thread_local_variable_in_a_library(self):
        self.start({"part.c": COUNTER}, "library")
        part = self.edit("part.c", "own;", "own, mine = 5;", "answer(),", "++mine,")
        self.thaw_refuses("patch", part, saying=["'handle' uses thread-local variables", "'mine'", "noinline"])
        self.patch(self.edit("part.c", "++mine,", "bump(),", "void handle",
                             "APART static int bump(void) { return ++mine; }\nvoid handle"))
        self.assertEqual([self.ask(), self.ask()], ["6 1 1 101 1", "7 2 2 102 2"])

    def test_pointers_stay_equal_and_reach_the_new_code(self):
        self.start({"part.c": HEAD + r"""
            static int first(int n) { return n + 1; }
            int (*volatile kept)(int) = first;
            void handle(const char *line) { printf("old %d %d\n", kept(1), kept == first); }"""})
        self.patch(self.edit("part.c", "return n + 1", "return n + atoi(\"5\") + !getenv(\"none\")", "old", "new"))
        self.assertEqual(self.ask(), "new 7 1")

    def test_a_static_with_another_signature_leaves_old_callers_the_old_one(self):
        self.start({"part.c": PICKER.replace("int pick", "static int pick")})
        self.assertEqual(self.ask("9"), "waiting")
        self.assertEqual(set(self.patch(self.edit("part.c", "a + 1", "a + b"))),
                         {("renew", "pick"), ("replace", "handle")})
        self.assertIn("'handle' is still running its old code", self.warnings)
        self.assertEqual(self.ask(), "11")
        self.assertEqual(self.ask("5"), "15")

    def test_a_callee_that_starts_using_a_parameter_waits_for_its_old_callers(self):
        self.start({"part.c": PICKER})
        part = self.edit("part.c", "a + 1", "a + b")
        self.assertEqual(self.ask("9"), "waiting")
        self.thaw_refuses("patch", part, saying=["'pick' now uses a parameter", "'handle' is running"])
        self.assertEqual(self.ask(), "11")
        self.patch(part)
        self.assertEqual(self.ask("5"), "15")
        self.patch("--revert")
        self.assertEqual(self.ask("5"), "6")

    def test_a_callee_that_starts_using_a_parameter_is_refused_while_a_thread_never_blocks(self):
        self.start({"part.c": HEAD + r"""
            #include <pthread.h>
            _Atomic int seen;
            int step = 1;
            APART int pick(int a, int *b) { return a | 1; }
            static void *spin(void *unused) { for (;;) seen = pick(seen, &step); }
            void handle(const char *line) {
                pthread_t thread;
                if (*line) pthread_create(&thread, NULL, spin, NULL);
                for (seen = 0; !seen;) {}
                printf("%d\n", seen);
            }"""})
        part = self.edit("part.c", "a | 1", "a | *b")
        self.assertEqual(self.ask("start"), "1")
        self.thaw_refuses("patch", part, saying=["'pick' now uses a parameter"])
        self.assertEqual(self.ask(), "1")

    def test_a_changed_constant_reaches_its_users_in_other_objects(self):
        self.start({"table.c": "const int table[] = {1, 2, 3};", "part.c": HEAD + r"""
            extern const int table[];
            static const char *const words[] = {"a", "b", "c"};
            void handle(const char *line) { printf("%d %s\n", table[atoi(line)], words[atoi(line)]); }"""})
        self.patch(self.edit("table.c", "2", "20"), "part.c.o")
        self.assertIn("'table' has a new copy", self.warnings)
        self.assertEqual(self.ask("1"), "20 b")
        self.patch(self.edit("part.c", '"b"', '"longer", "d"'))
        self.assertEqual(self.ask("1"), "20 longer")

    def test_an_unchanged_object_supplies_what_the_linker_discarded(self):
        self.flags = ("-O2", "-Qunused-arguments", "-Wl,--gc-sections", "-s")
        self.start({"part.c": HEAD + 'int used(void); void handle(const char *line) { printf("%d\\n", used()); }',
                    "spare.c": """
                        static int count;
                        int used(void) { return ++count; }
                        int unused(void) { return count += 10; }
                        int alias(void) __attribute__((alias("used")));"""})
        self.assertEqual(self.ask(), "1")
        part = self.edit("part.c", "used(void)", "alias(void), unused(void)", "used())", "(alias(), unused()))")
        self.thaw_refuses("patch", part, saying=["undefined symbols", "'unused'"])
        self.assertEqual(self.patch(part, "spare.c.o"), [("replace", "handle"), ("add", "unused")])
        self.assertEqual(self.ask(), "12")

    def test_statics_of_one_name_in_two_files_of_one_name(self):
        part = "static int n; __attribute__((noinline)) static int step(void) { return n += %d; } " \
               "int %s(void) { return step(); }"
        self.start({"a/util.c": part % (1, "left"), "b/util.c": part % (100, "right"), "part.c": HEAD + r"""
            int left(void), right(void);
            void handle(const char *line) { printf("%d %d\n", left(), right()); }"""})
        self.assertEqual(self.ask(), "1 100")
        self.patch(self.edit("b/util.c", "100", "5"))
        self.assertEqual(self.ask(), "2 105")

    def test_the_pieces_of_a_static_are_matched_by_their_places(self):
        self.start({"part.c": HEAD + r"""
            static struct { long unread, a, b; } state;
            APART long pick(void) { return state.b; }
            void handle(const char *line) { state.a += 1, state.b += 10; printf("%ld\n", pick()); }"""})
        self.assertEqual(self.ask(), "10")
        self.patch(self.edit("part.c", "return state.b", "return state.a",
                             "state.a +=", "state.unread = *line, state.a +="))
        self.assertEqual(self.ask(), "2")

    def test_cxx_with_exceptions_virtual_and_inline_functions(self):
        source = r"""
            #include <cstdio>
            #include <stdexcept>
            struct Shape { virtual int sides() const; int made = 5; };
            int Shape::sides() const { return 3; }
            Shape *shape = new Shape;
            __attribute__((noinline)) inline int check(int n) {
                static int calls;
                if (++calls > 1000) throw std::runtime_error("many");
                return n * calls;
            }
            extern "C" void handle(const char *) {
                try { std::printf("%d\n", check(shape->sides()) + shape->made++); }
                catch (const std::exception &error) { std::puts(error.what()); }
            }"""
        for mode in ("object", "mapped"):
            with self.subTest(mode):
                self.start({"part.cpp": source}, mode)
                self.assertEqual(self.ask(), "8")
                self.assertEqual(set(self.patch(self.edit("part.cpp", "return 3", "return 4", "1000", "2"))),
                                 {("replace", "Shape::sides() const"), ("replace", "check(int)")})
                self.assertEqual([self.ask(), self.ask()], ["14", "many"])
                part = self.edit("part.cpp", "Shape *shape", "Shape *other = new Shape;\nShape *shape")
                self.thaw_refuses("patch", part, saying=["'other' is new and needs a constructor"])

    def test_threads_never_see_a_caller_before_its_callee(self):
        self.start({"callee.c": "int level(void) { return 1; }", "part.c": HEAD + r"""
            #include <pthread.h>
            #include <unistd.h>
            int level(void);
            _Atomic int lowest = 99, seen;
            APART int compare(void) { int mine = 1; seen = mine; return level() - mine; }
            static void *work(void *unused) {
                for (unsigned i = 0;; i++) {
                    int lead = compare();
                    lowest = lead < lowest ? lead : lowest;
                    if (i % 4096 == 0) usleep(1000);
                }
            }
            void handle(const char *line) {
                pthread_t thread;
                if (*line) pthread_create(&thread, NULL, work, NULL);
                for (seen = 0; !seen;) usleep(100);
                for (seen = 0; !seen;) usleep(100);
                printf("%d %d\n", seen, lowest);
            }"""}, env={"THAW_STRESS": 1})
        self.ask("start")
        self.ask("start")
        for level in (2, 3):
            listed = self.patch(self.edit("part.c", f"mine = {level - 1}", f"mine = {level}"),
                                self.edit("callee.c", str(level - 1), str(level)))
            self.assertEqual(len(listed), 2)
            self.assertEqual(self.ask().split()[1], "0")
        self.assertEqual(self.patch("--dry-run", "--revert"), [("restore", "compare"), ("restore", "level")])


class Refusals(PatchCase):
    def test_each_is_by_name_and_changes_nothing(self):
        source = HEAD + r"""
            int sizes[4];
            static struct { long a, b; } pair;
            __attribute__((naked)) int fixed(void) { __asm__("mov $1, %eax; ret"); }
            APART int shared(int n) { return n + fixed(); }
            void handle(const char *line) { printf("old %d %ld\n", shared(sizes[0]++), pair.a++); }"""
        self.start({"part.c": source, "other.c": "int other(void) { return 1; }"})
        other = self.edit("other.c", "1", "2")
        refusals = {
            "'sizes' has changed its size from 16 to 20 bytes": ["sizes[4]", "sizes[5]"],
            "'sizes' has changed whether it is thread-local": ["int sizes", "_Thread_local int sizes"],
            "'fixed' has changed, and cannot be replaced because it is pinned": ["$1", "$2"],
            "'shared' has changed its signature": ["shared(int n)", "shared(double n)"],
            "'pair (at byte 8)'": ["pair.a++", "pair.a++ + pair.b++"],
            "undefined symbol 'missing'": ["pair.a++", "({ long missing(void); missing(); })"],
            "'handle.mine' is a new thread-local": ["pair.a++", "({ static _Thread_local long mine = 1; mine++; })"],
        }
        for count, (reason, change) in enumerate(refusals.items()):
            with self.subTest(reason):
                self.write("part.c", source)
                self.thaw_refuses("patch", other, self.edit("part.c", "old", "new", *change), saying=[reason])
                self.assertEqual(self.ask(), f"old {count + 1} {count}")
        self.assertFalse([method for method in self.top()["methods"] if method["replaced"]])

        stranger = self.compile("tool.c", "int main(void) { return 3; }")
        self.thaw_refuses("patch", stranger, saying=["tool.c.o", "has no code from tool.c"])
        self.write("cut.o", (self.work / other).read_bytes()[:300])
        self.thaw_refuses("patch", other, "cut.o", saying=["cut.o"])
        self.thaw_refuses("patch", "part.c", saying=["part.c"])
        self.thaw_refuses("patch", "absent.o", saying=["absent.o"])
        self.assertEqual(self.attempt(THAW, "patch", self.pid).returncode, 2)
        self.assertEqual(self.top()["patches"], 0)
        self.finish()

    def test_a_static_that_the_optimiser_keeps_in_another_form(self):
        source = HEAD + r"""
            static struct { long a, b, c; int on; } state;
            static int mode;
            static char letter;
            static long place, *block;
            APART long address(int sets) { if (sets) place = (long)&puts; return place; }
            APART long heap(int sets) { if (sets) block = malloc(8), *block = 0; return ++*block; }
            void handle(const char *line) {
                if (*line) mode = 5, letter = 'x', state.on = 3;
                printf("old %ld %ld %d %d %d %d %ld\n", ++state.a, state.b += 10, state.on, mode, letter,
                       address(*line) == (long)&puts, heap(*line));
            }"""
        refusals = {
            "'state (at byte 16)'": ["state.b", "state.c", "state.a", "state.b"],
            "'state (at byte 24) (0 or 4)'": ["on = 3", "on = 4"],
            "'mode (0 or 5)'": ["mode = 5", "mode = 7"],
            "'letter (0 or 120)'": ["'x'", "*line"],
            "'place'": ["place = (long)&puts", "place = (long)&printf"],
            "'block'": ["malloc(8)", "malloc(sets)"],
        }
        self.start({"part.c": source}, "object")
        self.assertEqual(self.ask("set"), "old 1 10 3 5 120 1 1")
        for name, change in refusals.items():
            with self.subTest(name):
                self.thaw_refuses("patch", self.edit("part.c", *change), saying=[name, "rename"])
            self.write("part.c", source)
        self.flags = ("-O2", "-g")
        self.patch(self.edit("part.c", "old", "new"))
        self.assertEqual((self.ask(), self.warnings), ("new 2 20 3 5 120 1 2", ""))
        self.patch(self.edit("part.c", "mode = 5, ", ""))
        self.assertIn("'mode' is no variable in the new code", self.warnings)

    def test_whichever_allocation_fails_a_patch_and_its_revert_are_whole_or_absent(self):
        if self.program_env["LD_PRELOAD"]:
            self.skipTest("the sanitizer has its own allocator")
        self.write("allocator.c", r"""
            #include <stddef.h>
            void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
            _Atomic int left;
            static int fails(void) { return left && !--left; }
            void *malloc(size_t size) { return fails() ? NULL : __libc_malloc(size); }
            void *calloc(size_t count, size_t size) { return fails() ? NULL : __libc_calloc(count, size); }
            void *realloc(void *old, size_t size) { return fails() ? NULL : __libc_realloc(old, size); }""")
        self.succeed(CLANG, "-O2", "-shared", "-fPIC", "allocator.c", "-o", "liballocator.so")
        source = HEAD + r"""
            extern _Atomic int left __attribute__((weak));
            static int calls;
            APART int first(void) { return calls++ < 0 ? 0 : atoi("10"); }
            void handle(const char *line) { printf("%d old %d\n", left, first()); left = atoi(line); }"""
        for mode in ("object", "library"):
            self.start({"part.c": source}, mode, {"LD_PRELOAD": self.work / "liballocator.so"})
            edited = self.edit("part.c", "old", "new", '"10"', '"20"', "calls;", "calls; int fresh = 1;")
            part = (self.work / edited).read_bytes()
            size = bytes([len(part) & 127 | 128, len(part) >> 7])
            requests = {"new 20": message(PATCH, b"\0\1part.o\0" + size + part), "old 10": message(REVERT)}
            for doomed in itertools.count(1):
                unspent = 0
                for (after, request), before in zip(requests.items(), reversed(requests)):
                    self.ask(str(doomed))
                    reply = self.exchange(request)
                    left, answer = self.ask("0").split(" ", 1)
                    unspent += left != "0"
                    self.assertEqual(answer, after if reply and reply[0] == 0 else before, f"{doomed}: {reply}")
                    if answer == before:
                        self.assertEqual(self.exchange(request)[0], 0, f"after {doomed}: {reply}")
                if unspent == 2:
                    break
            self.assertGreater(doomed, 30)
            self.finish()
