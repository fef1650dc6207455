"""Modules in hosts that know nothing of Thaw."""
from harness import CLANG, THAW
from linking import CC, LINKERS, LinkCase

PLUGIN = r"""
#include <stdio.h>
static int calls;
__attribute__((noinline)) static int step(int x) { return x * FACTOR + calls++; }
__attribute__((destructor)) static void leave(void) { printf("left after %d\n", step(0)); }
int work(int x) { return step(step(x)); }
"""

RELOADER = r"""
#include <dlfcn.h>
#include <stdio.h>
static int count_mappings(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    int lines = 0;
    for (int c; (c = getc(maps)) != EOF;) lines += c == '\n';
    fclose(maps);
    return lines;
}
int main(int argc, char **argv) {
    int settled = 0;
    for (int round = 0; round < 40; round++) {
        const char *path = argv[1 + round % (argc - 1)];
        void *plugin = dlopen(path, RTLD_NOW);
        if (!plugin) return puts(dlerror());
        int (*work)(int) = dlsym(plugin, "work");
        printf("%d ", work(round));
        printf("%d ", work(round));
        dlclose(plugin);
        if (dlopen(path, RTLD_NOW | RTLD_NOLOAD)) return puts("still loaded");
        if (round == 9) settled = count_mappings();
    }
    return count_mappings() > settled + 2;
}
"""

INTROSPECTOR = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
__attribute__((noinline)) static const char *file_of_caller(void) {
    Dl_info info;
    return dladdr(__builtin_return_address(0), &info) ? basename(info.dli_fname) : "nowhere";
}
int layer(void) { return 1; }
void report(void) {
    printf("%s ", file_of_caller());
    Dl_info info;
    printf("%s ", dladdr(report, &info) && info.dli_saddr == report ? info.dli_sname : "unnamed");
    printf("%d ", ((int (*)(void))dlsym(RTLD_NEXT, "layer"))());
    printf("%d %d\n", !!dlopen("$ORIGIN/sibling.so", RTLD_NOW), !!dlopen("searched.so", RTLD_NOW));
}
"""

STEPPER = r"""
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
int work(int);
static void *outermost;
static int steps, lost;
static void check(int signal) {
    void *frames[64];
    steps++;
    lost += frames[backtrace(frames, 64) - 1] != outermost;
}
int main(void) {
    void *frames[64];
    outermost = frames[backtrace(frames, 64) - 1];
    int (*volatile pointer)(int) = work;
    pointer(0);
    signal(SIGTRAP, check);
    __asm__ volatile("pushf; orl $0x100, (%rsp); popf");
    pointer(1);
    __asm__ volatile("pushf; andl $~0x100, (%rsp); popf");
    printf("%d %d\n", steps > 10, lost);
}
"""


def bulk(prefix, count):
    """Methods of about a kilobyte each, and one that calls them all."""
    body = "".join(f"x = x * {2 * i + 3} + noise; " for i in range(80))
    methods = "".join(f"__attribute__((noinline)) static unsigned f{i}(unsigned x) {{ {body} return x + {i}; }}\n"
                      for i in range(count))
    calls = "".join(f"x = f{i}(x); " for i in range(count))
    return f"static volatile unsigned noise;\n{methods}unsigned {prefix}(unsigned x) {{ {calls} return x; }}\n"


class Hosts(LinkCase):
    def test_loading_unloading_and_reloading(self):
        host = self.native("host", RELOADER)
        expected = self.succeed(host, *(self.library(f"native{factor}", PLUGIN, f"-DFACTOR={factor}", compiler=CLANG)
                                        for factor in (3, 5)))
        plugins = [self.library(f"plugin{factor}", PLUGIN, f"-DFACTOR={factor}", f"-fuse-ld={linker}")
                   for factor, linker in zip((3, 5), LINKERS)]
        self.assert_managed(host, *plugins, prints=expected)
        for plugin in plugins:
            self.succeed(THAW, "pack", plugin)
            self.assert_managed(host, *plugins, prints=expected)

    def test_ld_so_knows_a_moved_body(self):
        (self.work / "lib/deeper").mkdir(parents=True)
        for name in ("next", "lib/sibling", "lib/deeper/searched"):
            self.library(name, "int layer(void) { return 2; }", compiler=CLANG)
        module = self.library("lib/module", INTROSPECTOR, "-Wl,-rpath,$ORIGIN/deeper")
        host = self.native("host", "int report(void), layer(void); int main(void) { report(), layer(), report(); }",
                           module, self.work / "next.so")
        self.assert_managed(host, prints="module.so report 2 1 1\n" * 2)
        self.succeed(THAW, "pack", module)
        self.assert_managed(host, prints="module.so report 2 1 1\n" * 2)

    def test_every_instruction_of_a_call_can_be_unwound(self):
        module = self.library("module", PLUGIN.replace("__attribute__((destructor))", ""), "-DFACTOR=3")
        host = self.native("host", STEPPER, module, "-mno-red-zone", "-fno-omit-frame-pointer", "-Wl,-z,now")
        self.assertEqual(self.succeed(host), "1 0\n")
        self.succeed(THAW, "pack", "--keep", self.write("hot", "# thaw profile 1\nwork\n"), module)
        self.assertEqual(self.succeed(host), "1 0\n")

    def test_modules_share_one_budget(self):
        libraries = [self.library(name, bulk(name, 60)) for name in ("first", "second")]
        self.write("main.c", bulk("third", 60) + r"""
            unsigned first(unsigned), second(unsigned);
            int printf(const char *, ...);
            int main(void) { printf("%u\n", third(second(first(1)))); }""")
        self.succeed(CC, "-O2", "main.c", *libraries, "-o", "program")
        expected = self.succeed("./program")
        self.succeed(THAW, "pack", libraries[0])
        budget = 32 << 10
        for module in (*libraries, "program"):
            self.assertGreater(sum(method["size"] for method in self.inspect(module)["methods"]), budget)
        output, (statistics,) = self.observe("./program", env={"THAW_BUDGET": budget})
        self.assertEqual((output, statistics["methods"], statistics["page_ins"] >= 184), (expected, 184, True))
        self.assertLessEqual(statistics["peak_resident_bytes"], 1.25 * budget)

    def test_calls_before_the_modules_constructor(self):
        self.library("libearly", "int hook(int); int seen; __attribute__((constructor)) void f(void) "
                     "{ seen = hook(2); }", compiler=CLANG)
        self.write("main.c", r"""
            extern int seen;
            int printf(const char *, ...);
            static int first;
            __attribute__((noinline)) int hook(int x) { return x * 21 + first; }
            static void earliest(void) { first = hook(1); }
            __attribute__((used, section(".preinit_array"))) static void (*const run)(void) = earliest;
            int main(void) { printf("%d %d\n", first, seen); }""")
        self.succeed(CC, "-O2", "main.c", self.work / "libearly.so", "-o", "program")
        self.succeed(THAW, "pack", "program")
        self.assert_managed("./program", prints="21 63\n")

    def test_calls_after_the_modules_destructors(self):
        source = 'int puts(const char *); void last(void) { puts("last"); } void work(void) { puts("work"); }'
        module = self.library("module", source, "-Wl,-fini=last")
        self.succeed(THAW, "pack", module)
        host = self.native("host", """#include <dlfcn.h>
            int main(int argc, char **argv) {
                for (int round = 0; round < 3; round++) {
                    void *module = dlopen(argv[1], RTLD_NOW);
                    ((void (*)(void))dlsym(module, "work"))();
                    if (round < 2) dlclose(module);
                }
            }""")
        for env in ({}, {"THAW_STRESS": 1}):
            self.assertEqual(self.succeed(host, module, env=env), "work\nlast\n" * 3)
