"""private_bytes agrees with the kernel, and the code of features that nobody uses stays out of memory."""
import re
import time
from pathlib import Path

from harness import CLANG, LIB, ROOT, THAW
from target import STATUS, ControlCase, message

COUNT, ENTRY_SIZE = 2000, 16

# Loads the object many times, and prints what the counter and the kernel saw.
HOST = r"""
#include <stdio.h>
#include <stdlib.h>
#include <thaw/thaw.h>
static long anonymous(void) {
    char line[200];
    long kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file)) sscanf(line, "Anonymous: %ld", &kib);
    fclose(file);
    return kib << 10;
}
int main(int argc, char **argv) {
    thaw_module *module;
    if (thaw_load(argv[1], NULL, &module)) return 1;
    thaw_trim();
    long counted = thaw_statistic("private_bytes"), grown = anonymous();
    for (int i = atoi(argv[2]); i; i--)
        if (thaw_load(argv[1], NULL, &module)) return 1;
    thaw_trim();
    printf("%ld %ld\n", thaw_statistic("private_bytes") - counted, anonymous() - grown);
}
"""


def methods(count):
    return "".join(f"__attribute__((noinline)) int method{n}(int x) {{ return x * {n} + 1; }}\n" for n in range(count))


def kib(pid, field, path=""):
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return sum(map(int, re.findall(rf"^[0-9a-f]+-.*{path}.*\n(?:.*\n)*?{field}: *(\d+)", smaps, re.M)))


class Memory(ControlCase):
    def setUp(self):
        super().setUp()
        if self.sanitizer()["LD_PRELOAD"]:
            self.skipTest("AddressSanitizer has an allocator and memory of its own")

    def assert_agrees(self, counted, grown):
        self.assertAlmostEqual(counted / grown, 1, delta=0.2, msg=f"counted {counted}, grown {grown}")

    def test_the_counter_covers_large_and_small_modules(self):
        self.succeed(CLANG, self.write("host.c", HOST), f"-I{ROOT}/include", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lthaw",
                     "-o", "host")
        for size, count in ((100, 300), (1, COUNT)):
            with self.subTest(size):
                self.succeed(THAW, "compile", "-O1", self.write("module.c", methods(size)), "-o", "module.o")
                self.assert_agrees(*map(int, self.succeed("./host", "module.o", count).split()))

    def test_top_shows_what_a_packed_program_has_paged_in(self):
        calls = "".join(f"method{n}, " for n in range(COUNT))
        self.start({"part.c": f"""#include <stdio.h>
            {methods(COUNT)}
            static int (*const volatile all[])(int) = {{{calls}}};
            void handle(const char *line) {{
                for (int i = 0; *line && i < {COUNT}; i++) all[i](i);
                puts("done");
            }}"""}, "packed")

        self.ask()
        counted, grown = self.private_bytes(), kib(self.pid, "Anonymous")
        self.ask("call")
        self.assert_agrees(self.private_bytes() - counted, (kib(self.pid, "Anonymous") - grown) << 10)
        self.assertRegex(self.thaw("top", "--interval", "1ms").stdout, r"\nprivate +[\d.]+ [KM]iB\n")

    def test_entries_that_were_never_filled_do_not_count(self):
        counts = []
        for count in (1, 2 * COUNT):
            self.start({"part.c": methods(count) + "int puts(const char *); void handle(char *line) { puts(line); }"},
                       "packed")
            counts.append(self.private_bytes())
            self.finish()
        self.assertLess(counts[1] - counts[0], 2 * COUNT * ENTRY_SIZE // 2)

    def private_bytes(self):
        """From a status that lists no methods, since a list makes a state for each."""
        reply = self.exchange(message(STATUS))[1].partition(b"private_bytes\0")[2]
        size = next(at for at, byte in enumerate(reply) if byte < 0x80) + 1
        return sum((byte & 0x7f) << 7 * at for at, byte in enumerate(reply[:size]))

    def test_libthaw_leaves_memory_when_nobody_is_connected(self):
        self.start({"part.c": "#include <stdio.h>\nvoid handle(const char *line) { puts(line); }"})
        for _ in range(2):
            self.assertEqual(self.top()["program"], "program")
            deadline = time.monotonic() + 60
            while kib(self.pid, "Rss", "r-xp.*/libthaw.so") > 4:
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.02)
        self.assertEqual(self.ask("right"), "right")
        self.finish()

    def test_start_up_and_page_ins_leave_the_optional_code_out(self):
        command = self.build({"part.c": "#include <stdio.h>\nvoid handle(const char *line) { puts(line); }"}, "packed")
        self.launch(["prlimit", "--core=0", *command], {"THAW_CONTROL": ""})
        self.assertEqual(self.ask("right"), "right")
        smaps = Path(f"/proc/{self.pid}/smaps").read_text()
        usual, optional = map(int, re.findall(r" r-xp .*libthaw-rt.*\n(?:.*\n)*?Rss: *(\d+)", smaps))
        self.assertEqual((usual > 0, optional), (True, 0))
