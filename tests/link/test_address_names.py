"""dladdr() and backtrace_symbols() on code that moves."""
import re
import shutil

from harness import CLANG, THAW
from linking import CC, LinkCase

# A crash handler, which is always native. For each frame it prints both forms of the line, and what dladdr() says.
HANDLER = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
static void handle(int number) {
    void *frames[32] = {NULL, &number, (void *)puts};
    int count = 3 + backtrace(frames + 3, 29);
    char **lines = backtrace_symbols(frames, count);
    for (int i = 0; i < count; i++) {
        backtrace_symbols_fd(frames + i, 1, 1);
        dprintf(1, "%s\n", lines[i]);
        Dl_info info, more;
        const ElfW(Sym) *symbol;
        if (dladdr(frames[i], &info) && dladdr1(frames[i], &more, (void **)&symbol, RTLD_DL_SYMENT) && info.dli_sname)
            dprintf(1, "%s is %s+%#tx, %s\n", info.dli_fname, info.dli_sname,
                    (char *)frames[i] - (char *)info.dli_saddr,
                    (char *)more.dli_fbase + symbol->st_value == dlsym(RTLD_DEFAULT, info.dli_sname) ||
                    (void *)symbol->st_value == dlsym(RTLD_DEFAULT, info.dli_sname) ? "exported" : "elsewhere");
    }
    free(lines);
}
void crash(void) {
    signal(SIGUSR1, handle);
    raise(SIGUSR1);
}
"""
CODE = r"""void crash(void);
volatile int count;
__attribute__((noinline)) int inner(void) { crash(); return count + 1; }
__attribute__((noinline)) static int unnamed(void) {
    count = inner();
    return count + 2;
}
__attribute__((noinline)) int outer(void) { return unnamed() * 3; }
"""
MAIN = "int outer(void);\nint main(void) { return outer() != 9; }\n"
OPENER = """#include <dlfcn.h>
int main(void) { return ((int (*)(void))dlsym(dlopen("./code.so", RTLD_LAZY | RTLD_GLOBAL), "outer"))() != 9; }
"""


def shape(log):
    return re.sub(r"0x[0-9a-f]+", "N", log)


def named_offsets(log):
    return re.findall(r"\b(?:inner|outer|main)\+0x[0-9a-f]+", log)


class Names(LinkCase):
    def handler(self, *flags):
        return self.library("handler", HANDLER, *flags, compiler=CLANG)

    def assert_as_native(self, build, module):
        """`build` makes ./program and the module with a compiler."""
        build(CLANG)
        native = self.succeed("./program")
        self.assertIn(f"./{module} is inner+", native)
        build(CC)
        shutil.copy(self.work / module, self.work / "linked")
        offsets = named_offsets(self.succeed("./program"))
        self.write("some", "# thaw profile 1\nunnamed\nouter\n")
        for packing, env in ((None, {}), (None, {"THAW_STRESS": 1}), ([], {}), (["--keep", "some"], {}),
                             (["--keep", "some"], {"THAW_STRESS": 1})):
            with self.subTest(packing=packing, env=env):
                if packing is not None:
                    self.succeed(THAW, "pack", *packing, "linked", "-o", module)
                log = self.succeed("./program", env=env)
                self.assertEqual((shape(log), named_offsets(log)), (shape(native), offsets))
                address = re.findall(r" is inner.*\n.*?(0x[0-9a-f]+)", log)[0]
                self.assertEqual(self.succeed("addr2line", "-fse", module, hex(int(address, 16) - 1)),
                                 "unnamed\ncode.c:5\n")

    def test_executable(self):
        handler = self.handler()
        for flags in (["-pie"], ["-no-pie", "-fuse-ld=lld"]):
            self.assert_as_native(lambda compiler, flags=flags: self.succeed(
                compiler, "-O1", "-g", "-rdynamic", *flags, self.write("code.c", CODE), self.write("main.c", MAIN),
                handler, "-o", "program"), "program")

    def test_library_of_a_native_program(self):
        def build(compiler):
            self.library("code", CODE, "-g", compiler=compiler)
            self.native("program", MAIN, "./code.so", handler)

        handler = self.handler("-Wl,-z,now,-z,relro", "-fno-plt")
        self.assert_as_native(build, "code.so")

    def test_plug_in_of_a_native_program(self):
        self.native("program", OPENER, self.handler("-Wl,-z,lazy"))
        self.assert_as_native(lambda compiler: self.library("code", CODE, "-g", compiler=compiler), "code.so")

    def test_every_method_of_many(self):
        """Start-up code comes first among the bodies, and so out of the table's order."""
        methods = "".join(f"{'__attribute__((cold))' * (i % 7 == 0)} void f{i}(void) {{ check(\"f{i}\"); n++; }}\n"
                          for i in range(200))
        self.write("many.c", """#define _GNU_SOURCE
            #include <dlfcn.h>
            #include <stdio.h>
            #include <string.h>
            int n, right;
            void check(const char *name) {
                Dl_info info;
                right += dladdr(__builtin_return_address(0), &info) && info.dli_sname && !strcmp(name, info.dli_sname);
            }
            __attribute__((constructor)) void early(void) { check("early"); n++; }
            """ + methods + "int main(void) {" + "".join(f"f{i}();" for i in range(200)) + 'printf("%d", right); }')
        self.succeed(CC, "-rdynamic", "many.c", "-o", "many")
        self.assertEqual(self.succeed("./many"), "201")
        odd = self.write("odd", "# thaw profile 1\n" + "".join(f"f{i}\n" for i in range(1, 200, 2)))
        self.succeed(THAW, "pack", "--keep", odd, "many")
        self.assert_managed("./many", prints="201")

    def test_a_tier_has_the_name_and_no_offset(self):
        self.write("hot.c", """#define _GNU_SOURCE
            #include <dlfcn.h>
            #include <stdio.h>
            #include <string.h>
            #include <unistd.h>
            __attribute__((noinline)) int has_offset(void) {
                Dl_info info;
                if (!dladdr(__builtin_return_address(0), &info) || !info.dli_sname || strcmp(info.dli_sname, "hot"))
                    _exit(1);
                return info.dli_saddr != __builtin_return_address(0);
            }
            __attribute__((noinline)) int hot(void) { return has_offset() + 1; }
            int main(int argc, char **argv) {
                while (argc > 1 && hot() == 2) {}
                dprintf(1, "%d", argc > 1 ? 1 : hot());
                _exit(0);
            }""")
        self.succeed(CC, "-O1", "-fthaw-ir", "-rdynamic", "hot.c", "-o", "hot")
        env = {**self.sanitizer(), "THAW_TIER": 1, "THAW_THRESHOLD": 50, "THAW_WAIT": 1}
        self.assertEqual(self.succeed("./hot"), "2")
        self.assertEqual(self.succeed("./hot", "until-promoted", env=env), "1")

    def test_thaw_run(self):
        log = self.succeed(THAW, "run", "-O1", self.write("code.c", CODE), self.write("main.c", MAIN),
                           self.write("handler.c", HANDLER))
        self.assertRegex(log, r"code\.c\(inner\+0x[0-9a-f]{1,2}\)\[0x")
        self.assertRegex(log, r"code\.c\(outer\+0x[0-9a-f]{1,2}\) \[0x")
