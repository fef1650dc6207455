"""What the tests of linking and packing share."""
import json
import re

from harness import BIN, CLANG, THAW
from modes import ModeCase

CC = BIN / "thaw-cc"
CXX = BIN / "thaw-c++"
LINKERS = ("bfd", "lld")
KINDS = {"pie": ["-pie"], "no-pie": ["-no-pie"], "shared": ["-shared"]}

# Small, with a switch table, a computed goto, a static, and a method that never runs. It prints ANSWER.
PROGRAM = r"""
#include <stdio.h>
#define METHOD __attribute__((noinline))
METHOD static int twice(int x) { return 2 * x; }
METHOD int never_called(int x) { return printf("cold %d\n", x); }
METHOD int choose(int x) {
    switch (x) {
    case 0: return twice(x + 5);
    case 1: return puts("one");
    case 2: return twice(x) + 7;
    case 3: return putchar('3');
    case 4: return twice(twice(x));
    default: return -1;
    }
}
METHOD int interpret(const unsigned char *code) {
    static const void *const labels[] = {&&add, &&pick, &&stop};
    int total = 0;
    goto *labels[*code++];
add: total += twice(total + 1); goto *labels[*code++];
pick: total += choose(*code++); goto *labels[*code++];
stop: return total;
}
int main(int argc, char **argv) {
    if (argc > 5) return never_called(argc);
    volatile unsigned char first = 0;
    unsigned char code[] = {first, 1, 2, 0, 1, 4, 2};
    for (int i = 0; i < 3; i++) printf("%d\n", interpret(code));
}
"""
ANSWER = "57\n" * 3


class LinkCase(ModeCase):
    def program(self, *flags, name="program"):
        self.succeed(CC, "-O2", self.write("program.c", PROGRAM), *flags, "-o", name)
        return self.work / name

    def library(self, name, source, *flags, compiler=CC):
        self.succeed(compiler, "-O2", "-fPIC", "-shared", self.write(f"{name}.c", source), *flags, "-o", f"{name}.so")
        return self.work / f"{name}.so"

    def native(self, name, source, *flags):
        self.succeed(CLANG, "-O1", self.write(f"{name}.c", source), *flags, "-o", name)
        return self.work / name

    def inspect(self, path):
        return json.loads(self.succeed(THAW, "inspect", "--json", path))

    def states(self, path):
        return {method["name"]: method["state"] for method in self.inspect(path)["methods"]}

    def keep_all(self, path):
        names = "".join(f"{name}\n" for name in self.states(path))
        return self.write("all.profile", f"# thaw profile 1\n{names}")

    def sections(self, path):
        """Each section's address, file offset and size."""
        listing = self.succeed("readelf", "-SW", path)
        rows = re.findall(r"\] (\S+) +\S+ +([0-9a-f]{16}) ([0-9a-f]+) ([0-9a-f]+)", listing)
        return {name: tuple(int(number, 16) for number in numbers) for name, *numbers in rows}

    def contents(self, path, section):
        _, offset, size = self.sections(path)[section]
        return (self.work / path).read_bytes()[offset:offset + size]

    def assert_managed(self, *command, prints=ANSWER, env=None):
        """The command must print this as it is, and also while its bodies are being freed and moved."""
        self.assertEqual(self.succeed(*command, env=env), prints)
        output, statistics = self.observe(*command, env={**(env or {}), "THAW_STRESS": 1})
        self.assertEqual(output, prints)
        self.assertGreater(sum(one["freed_bytes"] for one in statistics), 0)
