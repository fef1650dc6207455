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

    def test_virtual_methods_whose_only_table_is_native(self):
        methods = ["virtual int sides();", "virtual int corners();"]
        shape = "struct Shape { %s }; Shape *make();"
        user = 'extern "C" void handle(const char *line) { __builtin_printf("%d\\n", make()->sides()); }'
        self.write("native.cpp", shape % "".join(methods) + "int Shape::sides() { return 4; }"
                   "int Shape::corners() { return 40; } Shape *make() { return new Shape; }")
        self.succeed(CLANG, "-fPIC", "-c", "native.cpp")
        self.mode = "mapped"
        for flags in ([], ["-g", "-fstandalone-debug"]):
            objects = self.compile("main.c", MAIN), self.compile("user.cpp", shape % "".join(methods) + user, *flags)
            self.succeed(BIN / "thaw-c++", *objects, "native.o", "-o", f"program{len(flags)}")
            self.launch([self.work / f"program{len(flags)}"])
            self.thaw_refuses("patch", self.compile("user.cpp", shape % "".join(methods[::-1]) + user, *flags),
                              saying=["virtual methods of 'Shape'"])
            self.assertEqual(self.ask(), "4")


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
