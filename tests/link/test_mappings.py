"""However much code a process pages in, its zone takes only a few mappings, and none stays writable."""
from harness import THAW
from linking import CC, LinkCase

COUNT = 200

# Calls half of its methods, forks, calls the rest in the child, and prints the child's mappings.
SOURCE = "".join(f'__attribute__((noinline)) int method{n}(void) {{ __asm__(".fill 3000, 1, 0x90"); return {n}; }}\n'
                 for n in range(COUNT)) + f"""
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
static int (*const volatile methods[])(void) = {{{", ".join(f"method{n}" for n in range(COUNT))}}};
int main(void) {{
    for (int n = 0, status; n < {COUNT}; n++) {{
        if (n == {COUNT} / 2 && fork()) return wait(&status) < 0 || status;
        if (methods[n]() != n) return 1;
    }}
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;) putchar(c);
    return fclose(maps);
}}
"""


class Mappings(LinkCase):
    def test_a_growing_zone(self):
        self.write("program.c", SOURCE)
        self.succeed(CC, "-O1", "-c", "program.c")
        self.succeed(CC, "program.o", "-o", "program")
        self.succeed(THAW, "pack", "program")
        # Under that stress, loaded methods start evicted, and no collection comes.
        for command in (["./program"], [THAW, "run", "--stress=100000", "program.o"]):
            with self.subTest(command=command):
                output, statistics = self.observe(*command, env={})
                self.assertGreaterEqual(max(one["page_ins"] for one in statistics), COUNT * 3 // 4)
                mappings = [line.split() for line in output.splitlines()]
                self.assertNotIn("rwxp", [fields[1] for fields in mappings])
                self.assertLess(sum(fields[1] == "r-xp" and len(fields) == 5 for fields in mappings), 10)
