"""A patch is refused if code that it leaves alone, in another object or in a native one, would disagree with it."""
import shutil

from harness import BIN, CLANG
from target import MAIN, ControlCase

HEADER = """
#define BONUS 100
static inline int scale(int n) { return 2 * n; }
static const int limit = 7, steps[] = {1, 2, 3};
int other(int n);
"""
SUM = "scale(n) + limit + steps[n] + BONUS"
OTHER = f'#include "shared.h"\nint other(int n) {{ return {SUM}; }}'
PART = f"""#include "shared.h"
    void handle(const char *line) {{ int n = !*line; __builtin_printf("%d %d\\n", {SUM}, other(n)); }}"""


class LeftOut(ControlCase):
    def test_every_user_of_a_changed_header_must_be_given(self):
        for mode in ("mapped", "object"):
            self.write("shared.h", HEADER)
            self.start({"part.c": PART, "other.c": OTHER}, mode)
            shutil.copy(self.work / "other.c.o", self.work / "stale.o")
            for old, new, result in (("2 * n", "3 * n", 112), ("= 7", "= 9", 113), ("2, 3", "5, 3", 114),
                                     ("100", "200", 211)):
                with self.subTest(mode, change=new):
                    self.write("shared.h", HEADER.replace(old, new))
                    part = self.compile("part.c", PART)
                    for objects in ([part], [part, "stale.o"]):
                        self.thaw_refuses("patch", *objects, saying=["shared.h has changed", "other.c"])
                    self.thaw("patch", part, self.compile("other.c", OTHER))
                    self.assertEqual(self.ask(), f"{result} {result}")
                    self.thaw("patch", self.compile("part.c", PART.replace("%d %d", "%d, %d")))
                    self.assertEqual(self.ask(), f"{result}, {result}")
                    self.thaw("patch", "--revert")
                    self.thaw("patch", "--revert")

    def test_every_user_of_a_changed_constant_must_be_given(self):
        user = 'extern const int rates[]; void handle(const char *line) { __builtin_printf("%d\\n", rates[!*line]); }'
        self.start({"user.c": user, "rates.c": "const int rates[] = {1, 2};"})
        rates = self.compile("rates.c", "const int rates[] = {1, 5};")
        self.thaw_refuses("patch", rates, saying=["'rates' has changed", "user.c"])
        self.thaw("patch", rates, "user.c.o")
        self.assertEqual(self.ask(), "5")


class NativeClasses(ControlCase):
    """With -g, clang would leave the description of these classes to native.o."""

    def check(self, flags, precompiles=False, mode="mapped"):
        header = """struct Shape { virtual int sides(); virtual int corners(); };
                    struct Range { Range(); int low, high; };
                    extern "C" void handle(const char *line);
                    Shape *make();"""
        user = """#include "shape.h"
            void handle(const char *line) {
                static Shape *shape = make();
                static Range range;
                __builtin_printf("%d %d\\n", shape->sides(), range.low);
            }"""

        def compile_user(header_text, text=user):
            self.write("shape.h", "#pragma once\n" + header_text)
            if precompiles:
                self.succeed(BIN / "thaw-c++", *self.flags, "-fPIC", *flags, "-xc++-header", "shape.h", "-o", "h.pch")
            return self.compile("user.cpp", text, "-fPIC", *flags, *["-include-pch", "h.pch"] * precompiles)

        self.mode = mode
        objects = self.compile("main.c", MAIN), compile_user(header), "native.o"
        self.write("native.cpp", header + "int Shape::sides() { return 4; } int Shape::corners() { return 40; }"
                   "Shape *make() { return new Shape; } Range::Range() : low(1), high(9) {}")
        self.succeed(CLANG, "-fPIC", "-c", "native.cpp")
        (self.work / "program").unlink(missing_ok=True)
        self.succeed(BIN / "thaw-c++", *objects, "-o", "program")
        self.launch([self.work / "program"])
        self.assertEqual(self.ask(), "4 1")
        swapped = header.replace("sides(); virtual int corners", "corners(); virtual int sides")
        self.thaw_refuses("patch", compile_user(swapped), saying=["virtual methods of 'Shape'"])
        self.thaw_refuses("patch", compile_user(header.replace("low, high", "high, low")), saying=["layout of 'Range'"])
        self.assertEqual(self.thaw("patch", compile_user(header, user.replace("%d %d", "%d, %d"))).stderr, "")
        self.assertEqual(self.ask(), "4, 1")

    def test_with_any_debug_flags(self):
        for flags in ("", "-g", "-O0 -g", "-gdwarf-4", "-g -fno-standalone-debug", "-g -gsplit-dwarf", "-gmlt",
                      "-gline-directives-only", "-g -fdebug-types-section", "-g -gsimple-template-names",
                      "-g -gomit-unreferenced-methods", "-g -fno-eliminate-unused-debug-types",
                      "-gmlt -fdebug-info-for-profiling"):
            with self.subTest(flags):
                self.check(flags.split())

    def test_from_thaw_compile(self):
        for flags in ("-g", "-g -gomit-unreferenced-methods"):
            with self.subTest(flags):
                self.check(flags.split(), mode="object")

    def test_with_a_precompiled_header(self):
        for flags, mode in (("-g", "mapped"), ("-gmodules", "mapped"), ("-gmodules", "object"),
                            ("-g -fpch-debuginfo", "mapped")):
            with self.subTest(flags, mode=mode):
                self.check(flags.split(), precompiles=True, mode=mode)

    def test_when_clang_tracks_lines_for_a_profile(self):
        self.write("samples.txt", "handle:10:1\n 1: 10\n")
        for flag in ("-ftest-coverage", "-fprofile-sample-use=samples.txt"):
            with self.subTest(flag):
                self.check([flag])
                self.assertNotIn(".debug_info", self.succeed("objdump", "-h", "user.cpp.o"))


class UndescribedTypes(ControlCase):
    """The managed file has no variable of these types, so its debug information lacks them."""

    def check(self, suffix, header, definitions, value, edits):
        handle = 'extern "C"' * (suffix == "cpp") + """
            void handle(const char *line) { __builtin_printf("%%d\\n", %s); }"""

        def compile_user(header_text, expression=value):
            self.write("native.h", header_text)
            return self.compile(f"user.{suffix}", '#include "native.h"\n' + handle % expression, "-fPIC")

        self.succeed(CLANG, "-fPIC", "-c", self.write(f"native.{suffix}", header + definitions))
        for self.mode, self.flags in (("mapped", ("-O0", "-g")), ("mapped", ("-O2",)), ("object", ("-O0",))):
            (self.work / "program").unlink(missing_ok=True)
            objects = self.compile("main.c", MAIN), compile_user(header), "native.o"
            self.succeed(BIN / "thaw-c++", *objects, "-o", "program")
            self.launch([self.work / "program"])
            before = int(self.ask())
            for old, new, refusal in edits:
                with self.subTest(new, mode=self.mode, flags=self.flags):
                    self.assertIn(old, header)
                    user = compile_user(header.replace(old, new), f"{value} + 1")
                    if refusal:
                        self.thaw_refuses("patch", user, saying=[refusal])
                        continue
                    self.thaw("patch", user)
                    self.assertEqual(int(self.ask()), before + 1)
                    self.thaw("patch", "--revert")

    def test_in_c(self):
        header = """typedef struct { int low, high; union { int whole; char part; }; } Range; extern Range range;
                    struct flags { unsigned on : 1, level : 3; }; extern struct flags *flags;"""
        self.check("c", header, "Range range = {1, 9}; struct flags own = {1, 5}, *flags = &own;",
                   "range.low + flags->level",
                   [("low, high", "high, low", "layout of 'Range'"), ("on : 1", "on : 2", "layout of 'flags'"),
                    ("char part", "short part", "layout of 'Range'"),
                    ("typedef struct { int", "\n\ntypedef int Number; typedef struct { volatile Number", None)])

    def test_in_cxx(self):
        header = """namespace art { struct Shape {
                        virtual int sides(); virtual int corners(long);
                        virtual int scale(int); virtual int scale(char);
                    }; }
                    template <class T> struct Box { T first, second; };
                    art::Shape *make(); extern Box<int> box;"""
        definitions = """using art::Shape; Box<int> box = {1, 2}; Shape *make() { return new Shape; }
            int Shape::sides() { return 4; } int Shape::corners(long) { return 40; }
            int Shape::scale(int) { return 100; } int Shape::scale(char) { return 200; }"""
        moved = "virtual methods of 'art::Shape'"
        self.check("cpp", header, definitions, "make()->sides() + make()->scale(1) + box.second",
                   [("sides(); virtual int corners(long)", "corners(long); virtual int sides()", moved),
                    ("(int); virtual int scale(char)", "(char); virtual int scale(int)", moved),
                    ("first, second", "second, first", "layout of 'Box<int>'"),
                    ("virtual int corners(long);", "using Size = long; virtual int corners(Size); int plain();", None),
                    ("struct Box {", "class Box { public: Box() {}", None)])


class NativeDeclarations(ControlCase):
    HEADER = """int scale(int n, double by); extern int level, steps[]; int old_style();
        int show(const char *format, ...);"""
    DEFINITIONS = """int scale(int n, double by) { return n * by; } int level = 1, steps[] = {10, 20};
        int old_style(int n) { return n; } int show(const char *format, ...) { return *format; }"""
    USER = """#include "native.h"
        void handle(const char *line) {
            __builtin_printf("%%d\\n", (int)(scale(100, 2) + level + steps[1] + old_style(3) + show("", %s)));
        }"""

    def compile_user(self, header, extra="0"):
        self.write("native.h", header)
        return self.compile("user.c", self.USER % extra, "-fPIC", "-w")

    def test_a_changed_one_is_refused(self):
        self.succeed(CLANG, "-fPIC", "-c", self.write("native.c", self.DEFINITIONS))
        self.mode = "mapped"
        objects = self.compile("main.c", MAIN), self.compile_user(self.HEADER), "native.o"
        self.succeed(BIN / "thaw-cc", *objects, "-o", "program")
        self.launch([self.work / "program"])
        self.assertEqual(self.ask(), "224")
        for old, new, name in (("double by", "int by", "scale"), ("int scale", "double scale", "scale"),
                               ("int level,", "float level; extern int", "level"),
                               ("level, steps", "level; extern short steps", "steps")):
            with self.subTest(new):
                self.thaw_refuses("patch", self.compile_user(self.HEADER.replace(old, new)),
                                  saying=[f"'{name}' is declared with another type"])
        fuller = self.HEADER.replace("[]", "[2]").replace("old_style()", "old_style(const int n)")
        self.thaw("patch", self.compile_user(fuller, "1.5, 2) + (1"))
        self.assertEqual(self.ask(), "225")


class Namesakes(ControlCase):
    def test_statics_of_one_name_that_swap_places(self):
        tests = [f"if (*line == '{key}') {{ static int n; return ++n; }}" for key in "ab"]
        cases = [f"case '{key}': {{ static int n; return ++n; }}" for key in "ab"]
        for name, frame, parts in (("part.c", "%s", tests), ("part.cpp", "switch (*line) { %s }", cases)):
            source = f"""static int count(const char *line) {{ {frame} return 0; }}
                {'extern "C"' * name.endswith("pp")}
                void handle(const char *line) {{ __builtin_printf("%%d\\n", count(line)); }}"""
            self.start({name: source % "".join(parts)})
            self.assertEqual([self.ask(key) for key in "aab"], ["1", "2", "1"])
            self.thaw_refuses("patch", self.compile(name, source % "".join(parts[::-1])), saying=["'count::n'"])
            self.thaw("patch", self.compile(name, source % (parts[0] + parts[1].replace("++n", "n += 10"))))
            self.assertEqual([self.ask(key) for key in "ab"], ["3", "11"])
