"""With -z relro -z now, a stray store cannot change the table that every call goes through."""
from harness import THAW
from linking import CC, LINKERS, LinkCase

HARDENED = ("-Wl,-z,relro", "-Wl,-z,now")

# Prints, before and after each page-in, whether a store to a method's entry would land. It asks the kernel to do the
# store, which fails with no signal.
PROBE = r"""
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
__attribute__((noinline)) int twice(int x) { return 2 * x; }
__attribute__((noinline)) int thrice(int x) { return 3 * x; }
static int (*volatile methods[])(int) = {twice, thrice};
static const char *table(void) {
    const unsigned char *stub = (const void *)methods[0];
    int32_t distance;
    memcpy(&distance, stub + 2, sizeof distance);
    void *entry = (void *)(stub + 6 + distance);
    int ends[2];
    if (pipe(ends) || write(ends[1], entry, 1) != 1) return "unknown";
    return read(ends[0], entry, 1) == 1 ? "writable" : "sealed";
}
int probe(void) {
    printf("%s", table());
    printf(" %d", methods[0](4));
    printf(" %s", table());
    fflush(stdout);
    if (!fork()) {
        printf(" %d", methods[1](4));
        printf(" %s\n", table());
        _exit(fflush(stdout));
    }
    int status;
    return wait(&status) < 0 || status;
}
"""
SEALED, WRITABLE = "sealed 8 sealed 12 sealed\n", "writable 8 writable 12 writable\n"
MAIN = "int probe(void); int main(void) { return probe(); }"


class Table(LinkCase):
    def link(self, *flags):
        self.succeed(CC, "-O1", self.write("probe.c", PROBE), self.write("main.c", MAIN), *flags, "-o", "probe")

    def test_stays_read_only_through_page_ins_and_forks(self):
        for linker in LINKERS:
            for kind in ("-pie", "-no-pie"):
                with self.subTest(linker=linker, kind=kind):
                    self.link(f"-fuse-ld={linker}", kind, *HARDENED)
                    self.assertEqual(self.succeed("./probe"), SEALED)
                    self.assertEqual(self.succeed("./probe", env={"THAW_PROFILE": "ran.txt"}), SEALED)
                    self.succeed(THAW, "pack", "probe")
                    self.assertEqual(self.succeed("./probe"), SEALED)

    def test_of_a_library(self):
        self.library("probe", PROBE, *HARDENED)
        self.succeed(THAW, "pack", "probe.so")
        self.succeed(CC, self.write("main.c", MAIN), self.work / "probe.so", "-o", "probe")
        self.assertEqual(self.succeed("./probe"), SEALED)

    def test_the_last_keyword_counts(self):
        for keywords, expected in (("-O1", WRITABLE), ("-znow", SEALED), ("-z,now,-z,lazy", WRITABLE),
                                   ("-z,now,-z,norelro", WRITABLE), ("-z,lazy,-znorelro,-z,relro,-z,now", SEALED)):
            with self.subTest(keywords):
                self.link(f"-Wl,{keywords}")
                self.assertEqual(self.succeed("./probe"), expected)

    def test_eviction_works(self):
        self.assert_managed(self.program(*HARDENED))

    def test_tiers_work(self):
        self.link("-fthaw-ir", *HARDENED)
        env = {**self.sanitizer(), "THAW_TIER": 1, "THAW_THRESHOLD": 1, "THAW_WAIT": 1}
        output, statistics = self.observe("./probe", env=env)
        self.assertEqual(output.split()[1::2], ["8", "12"])
        self.assertGreater(statistics[0]["optimised_methods"], 0)
