"""Address space is taken as it is needed, and static data may be as large and as aligned as in a native program."""
import resource

from harness import CLANG, LIB, ROOT, THAW
from modes import ModeCase

MIB = 1 << 20
UNAVAILABLE = 77

# Restricts itself as its argument says, and then runs cold code, after a backtrace through the zone.
RESTRICTED = r"""
#include "%s/tests/torture/torture.h"
#include <execinfo.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void limit(int resource, rlim_t bytes) {
    if (setrlimit(resource, &(struct rlimit){bytes, bytes}))
        exit(77);
}

static void count_frames(void *count) {
    void *frames[8];
    *(int *)count = backtrace(frames, 8);
}

int main(int argc, char **argv) {
    int frame_count;
    under(0, count_frames, &frame_count);
    REQUIRE(argc == 2 && frame_count > 4);
    if (!strcmp(argv[1], "lock")) {
#ifdef LOCKS
        limit(RLIMIT_MEMLOCK, 8 << 20);
        REQUIRE(geteuid() || !setuid(65534));
        REQUIRE(!mlockall(MCL_CURRENT | MCL_FUTURE));
#endif
    } else if (!strcmp(argv[1], "allocate")) {
        limit(RLIMIT_AS, 256 << 20);
        exercise_all();
        void *volatile block = malloc(216 << 20);
        REQUIRE(block);
    } else {
        limit(RLIMIT_AS, 64 << 20);
        while (mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED) {
        }
    }
    exercise_all();
    return 0;
}
""" % ROOT

# Locks its future memory before its first load, and then replaces one module again and again.
LOCKED_HOST = r"""
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <thaw/thaw.h>
#include <unistd.h>

int main(void) {
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){8 << 20, 8 << 20}) || mlockall(MCL_CURRENT | MCL_FUTURE))
        return 77;
    for (int i = 0; i < 50; i++) {
        thaw_module *module;
        if (thaw_load("five.o", NULL, &module))
            return puts(thaw_error()), 1;
        if (((int (*)(void))thaw_symbol(module, "main"))() != 5)
            return 2;
        thaw_unload(module);
    }
    return 0;
}
"""


def limited(bytes):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (bytes, bytes))}


class AddressSpace(ModeCase):
    def setUp(self):
        super().setUp()
        if self.sanitizer()["LD_PRELOAD"]:
            self.skipTest("AddressSanitizer reserves terabytes")

    def survives(self, *command, **options):
        done = self.attempt(*command, **options)
        if done.returncode == UNAVAILABLE:
            self.skipTest("this user may not have that limit")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_limit_in_mid_run(self):
        for mode, command in self.build(self.write("limit.c", RESTRICTED), ["object", "mapped", "packed"]).items():
            for what in ("allocate", "exhaust"):
                with self.subTest(what, mode=mode):
                    self.survives(*command, what)

    def test_mlockall(self):
        commands = self.build(self.write("lock.c", RESTRICTED), ["object", "mapped", "packed"], ["-DLOCKS"])
        for mode, command in commands.items():
            with self.subTest(mode=mode):
                self.survives(*command, "lock")

    def test_first_load_after_mlockall(self):
        self.succeed(THAW, "compile", self.write("five.c", "int main(void) { return 5; }"))
        self.succeed(CLANG, self.write("host.c", LOCKED_HOST), f"-I{ROOT}/include", f"-L{LIB}", f"-Wl,-rpath,{LIB}",
                     "-lthaw", "-o", "host")
        without_privilege = ["setpriv", "--bounding-set=-ipc_lock"] if self.succeed("id", "-u") == "0\n" else []
        self.survives(*without_privilege, "./host")

    def test_the_bytes_before_the_first_method_can_be_read(self):
        """UBSan looks there for the type of whatever is called through a pointer."""
        self.succeed(THAW, "compile", self.write("five.c", "int five(void) { return 5; }"))
        host = """#include <thaw/thaw.h>
                  int main(void) {
                      thaw_module *module;
                      return thaw_load("five.o", 0, &module) || ((int (*)(void))thaw_symbol(module, "five"))() != 5;
                  }"""
        self.succeed(CLANG, self.write("host.c", host), "-fsanitize=function", "-fsanitize-trap=function",
                     f"-I{ROOT}/include", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-lthaw", "-o", "host")
        self.survives("./host")

    def test_limit_from_the_start(self):
        source = """#include <stdlib.h>
                    int main(int argc, char **argv) {
                        void *volatile block = malloc((size_t)atoi(argv[1]) << 20);
                        return !block;
                    }"""
        self.succeed(THAW, "compile", self.write("most.c", source))
        for limit in (24, 100, 400, 1500, 3000):
            with self.subTest(limit=limit):
                self.survives(THAW, "run", "most.o", "--", limit - 12, **limited(limit * MIB))


class LargeStatics(ModeCase):
    def runs(self, source, *flags):
        self.succeed(THAW, "compile", "-O2", *flags, self.write("large.c", source))
        for env in ({}, {"THAW_STRESS": 1}):
            self.succeed(THAW, "run", "large.o", env=env)

    def test_data_up_to_the_limit(self):
        source = """%s volatile char a[%du << 20], b[%du << 20];
                    __attribute__((noinline)) int ends(void) { return a[0] + a[sizeof a - 1] + b[0] + b[sizeof b - 1]; }
                    int main(void) {
                        a[0] = 1, a[sizeof a - 1] = 2, b[0] = 4, b[sizeof b - 1] = 8;
                        return ends() != 15;
                    }"""
        sizes = (("static", 1000, 100), ("static", 1500, 1), ("static", 1024, 1022), ("", 900, 900))
        for storage, first, second in sizes:
            with self.subTest(first=first, second=second):
                self.runs(source % (storage, first, second), "-fcommon")

    def test_lazy_code_reaches_both_ends(self):
        source = """static volatile char a[2000u << 20];
                    __attribute__((noinline)) int ends(int i) { return a[sizeof a - 1] + a[i]; }
                    int main(int argc, char **argv) { a[1] = 1, a[sizeof a - 1] = 2; return ends(argc) != 3; }"""
        self.succeed(THAW, "run", "--lazy", "1", self.write("lazy.c", source))

    def test_alignments(self):
        self.runs(r"""
            #include <pthread.h>
            #define ALIGNED(mib) __attribute__((aligned(mib << 20)))
            ALIGNED(4) int code(void) { return 1; }
            ALIGNED(8) const int constant = 2;
            ALIGNED(4) int data = 3;
            ALIGNED(256) int zeros;
            ALIGNED(4) _Thread_local int own = 4;
            static int is_aligned(const void *volatile address, long mib) { return (long)address % (mib << 20) == 0; }
            static void *check(void *result) {
                *(int *)result += is_aligned(code, 4) && is_aligned(&constant, 8) && is_aligned(&data, 4) &&
                                  is_aligned(&zeros, 256) && is_aligned(&own, 4) && code() + data + own++ == 8;
                return result;
            }
            int main(void) {
                int passed = 0;
                check(&passed);
                for (int i = 0; i < 8; i++) {
                    pthread_t thread;
                    pthread_create(&thread, 0, check, &passed);
                    pthread_join(thread, 0);
                }
                return passed != 9;
            }""")
