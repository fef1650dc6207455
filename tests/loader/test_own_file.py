"""Under `thaw run`, /proc/self/exe is the program's first file, however the program asks."""
from harness import CLANG, ROOT, THAW, Case

ASKER = ROOT / "tests/loader/own_file/asker.c"
RESTARTER = ROOT / "tests/loader/own_file/restarter.c"
RAW_CALL = """long raw(long number, const void *a, void *b, long c) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}"""
RAW_USER = """long raw(long number, const void *a, void *b, long c);
    int main(void) { char out[4096]; %s; return raw(89, path, out, sizeof out) <= 0; }"""


class OwnFile(Case):
    def test_the_program_s_own_file(self):
        self.write("bin/self.c", r"""
            #define _GNU_SOURCE
            #include <dlfcn.h>
            #include <stdio.h>
            #include <stdlib.h>
            #include <unistd.h>
            int main(int argc, char **argv) {
                char path[4096] = "", *resolved = realpath("/proc/self/exe", 0);
                Dl_info info;
                if (argc > 1) execl("/proc/self/exe", argv[0], "help", NULL);
                readlink("/proc/self/exe", path, sizeof path);
                dladdr(main, &info);
                printf("%s %s %s", path, resolved, info.dli_fname);
                free(resolved);
            }""")
        path = self.work.resolve() / "bin/self.c"
        self.assertEqual(self.succeed(THAW, "run", "bin/self.c"), f"{path} {path} bin/self.c")
        self.refuse(THAW, "run", "bin/self.c", "--", "again", saying=["/proc/self/exe", "thaw-cc"])

    def test_opening_the_link_to_the_program_opens_the_file_that_it_names(self):
        self.write("self.c", r"""// first
            #include <fcntl.h>
            #include <stdio.h>
            #include <sys/stat.h>
            #include <unistd.h>
            int main(int argc, char **argv) {
                char a[9] = "", b[9] = "", c[9] = "";
                struct stat made;
                return read(open("/proc/self/exe", argc - 1), a, 8) != 8 ||
                       read(openat(AT_FDCWD, "/proc/self/exe", O_RDONLY), b, 8) != 8 ||
                       !fgets(c, sizeof c, fopen("/proc/self/exe", "r")) ||
                       fstat(open("made", O_CREAT | O_WRONLY, 0500), &made) || unlink("made") ||
                       open("/proc/self/exe", O_WRONLY | O_TRUNC) != -1 || fopen("/proc/self/exe", "w") ||
                       printf("%s%s%s %o", a, b, c, made.st_mode & 0777) < 0;
            }""")
        for flags in ([], ["-D_FILE_OFFSET_BITS=64"], ["-D_FORTIFY_SOURCE=2"]):
            self.assertEqual(self.succeed(THAW, "run", *flags, "self.c"), "// first" * 3 + " 500")

    def test_every_function_with_every_spelling(self):
        """The first run shows that the program's expectations are those of an executable."""
        (self.work / "links").mkdir()
        for name, target in (("far", "near"), ("near", "../links/exe"), ("exe", "/proc/self/exe"), ("thaw", THAW)):
            (self.work / "links" / name).symlink_to(target)
        self.succeed(CLANG, ASKER, "-o", "native")
        self.succeed("./native")
        self.write("asker.c", ASKER.read_bytes())
        for flags in ([], ["-D_FILE_OFFSET_BITS=64"], ["-D_FORTIFY_SOURCE=2"]):
            self.succeed(THAW, "run", *flags, "asker.c")

    def test_libraries_find_it_too(self):
        self.write("size.c", """#include <sys/stat.h>
            long size(void) { struct stat file; return stat("/proc/self/exe", &file) ? -1 : file.st_size; }""")
        self.succeed(CLANG, "-shared", "-fPIC", "-Wl,-z,now", "size.c", "-o", "libsize.so")
        main = self.write("main.cpp", """#include <filesystem>
            extern "C" long size();
            int main() {
                __builtin_printf("%ld %ld %d", size(), (long)std::filesystem::file_size("/proc/self/exe"),
                                 std::filesystem::equivalent("/proc/self/exe", "main.cpp"));
            }""")
        expected = f"{main.stat().st_size} {main.stat().st_size} 1"
        self.assertEqual(self.succeed(THAW, "run", "main.cpp", "-lstdc++", "-L.", "-lsize"), expected)
        preloaded = {"LD_PRELOAD": f"{self.sanitizer()['LD_PRELOAD']} {self.work / 'libsize.so'}"}
        self.assertEqual(self.succeed(THAW, "run", "main.cpp", "-lstdc++", env=preloaded), expected)

    def test_a_program_from_standard_input_has_none(self):
        self.succeed(THAW, "run", "-", input="""#include <errno.h>
            #include <unistd.h>
            int main(void) {
                char path[99];
                return readlink("/proc/self/exe", path, 99) != -1 || !access("/proc/self/exe", F_OK) || errno != ENOENT;
            }""")

    def test_running_itself_again_is_refused_but_for_a_script_by_its_path(self):
        (self.work / "link").symlink_to("/proc/self/exe")
        self.succeed(CLANG, RESTARTER, "-o", "native")
        self.succeed(THAW, "compile", RESTARTER, "-o", "again.o")
        self.write("script.c", f"#!{THAW} run again.o\n").chmod(0o700)
        refusal = ["no executable to run again", "thaw-cc"]
        for way in "execv execve execvp execvpe execl execle execlp execveat fexecve syscall spawn spawnp".split():
            with self.subTest(way):
                expected = self.succeed("./native", way, "")
                self.assertRegex(expected, r"^again 1 2 3 4 5 6 (given|inherited)$")
                self.assertEqual(self.succeed(THAW, "run", "again.o", "--", way, "./native"), expected)
                for path in ("", "./again.o", "/proc/thread-self/exe", "./link"):
                    self.refuse(THAW, "run", "again.o", "--", way, path, saying=refusal)
        self.assertEqual(self.succeed("./script.c", "execv", ""), "again 1 2 3 4 5 6 inherited")
        # The kernel would not pass on the name that the program gives.
        for way, path in (("execv", "/proc/self/exe"), ("fexecve", "")):
            self.refuse("./script.c", way, path, saying=refusal)

    def test_a_script_after_other_files_is_the_program_s_file(self):
        self.write("part.c", "int part;")
        script = self.write("script.c", f"#!{THAW} run part.c\n" + """#include <stdlib.h>
            int main(void) { __builtin_printf("%s", realpath("/proc/self/exe", (char[4096]){0})); }""")
        script.chmod(0o700)
        self.assertEqual(self.succeed("./script.c"), str(script.resolve()))

    def test_a_file_that_the_shell_runs_may_execute_itself(self):
        self.write("both.c", f'//usr/bin/env true; exec "{THAW}" run "$0" -- "$@"\n#include "{RESTARTER}"').chmod(0o700)
        self.assertEqual(self.succeed("sh", "./both.c", "execlp", ""), "again 1 2 3 4 5 6 inherited")

    def test_a_library_s_own_versions_are_still_called(self):
        names = "execl", "execle", "execlp", "dlopen", "dlmopen", "dlinfo"
        self.write("mock.c", "".join(f'int {name}() {{ return __builtin_printf("{name} "); }}' for name in names))
        self.write("main.c", "".join(f"int {name}();" for name in names) +
                   "int main(void) { %s }" % "".join(f'{name}("/bin/false", "", "", 0, 0);' for name in names))
        self.succeed(CLANG, "-w", "-fno-builtin", "-shared", "-fPIC", "mock.c", "-o", "libmock.so")
        self.succeed(THAW, "compile", "-w", "-fno-builtin", "main.c", "-o", "main.o")
        self.assertEqual(self.succeed(THAW, "run", "main.o", "libmock.so").split(), list(names))
        self.succeed(CLANG, "-w", "-shared", "-fPIC", "-Ddlopen=a", "-Ddlinfo=b", "mock.c", "-o", "exec.so")
        self.write("main.c", 'int execl(); int main(void) { execl("/bin/false", "", 0); }')
        self.succeed(THAW, "compile", "-w", "-fno-builtin", "main.c", "-o", "main.o")
        preloaded = {"LD_PRELOAD": f"{self.sanitizer()['LD_PRELOAD']} {self.work / 'exec.so'}"}
        self.assertEqual(self.succeed(THAW, "run", "main.o", env=preloaded), "execl ")

    def test_a_program_of_the_same_name_in_path_comes_first(self):
        self.succeed(THAW, "compile", RESTARTER, "-o", "echo")
        self.assertEqual(self.succeed(THAW, "run", "echo", "--", "execvp", ""), "again 1 2 3 4 5 6\n")

    def test_a_filter_that_kills_sees_only_the_program_s_own_calls(self):
        source = """#include <fcntl.h>
            #include <linux/filter.h>
            #include <linux/seccomp.h>
            #include <sys/prctl.h>
            #include <sys/syscall.h>
            #include <unistd.h>
            #define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
            int main(int argc, char **argv) {
                struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_ABS, 0), ALLOW(openat), ALLOW(close), ALLOW(read),
                                              ALLOW(write), ALLOW(exit_group),
                                              BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
                struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
                char text[8];
                prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
                _exit((argc == 1   ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                       : argc == 2 ? syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                                   : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)) ||
                      open("/dev/null", O_RDONLY) < 0 ||
                      write(1, text, read(open("/proc/self/exe", O_RDONLY), text, sizeof text)) < 0);
            }"""
        self.write("filtered.c", source)
        for words in ([], ["2"], ["2", "3"]):
            self.assertEqual(self.succeed(THAW, "run", "filtered.c", "--", *words), "#include")
        raw = source.replace("/proc/self/exe", "filtered.c").replace("syscall(SYS_seccomp", "raw(SYS_seccomp")
        self.write("raw.c", RAW_CALL + "\n" + raw.replace("SECCOMP_SET_MODE_FILTER, 0, ", "(void *)1, 0, (long)"))
        self.assertEqual(self.succeed(THAW, "run", "raw.c", "--", "2", "3"), "#include")

    def test_a_syscall_instruction_beside_its_name_is_refused(self):
        self.write("raw.c", RAW_CALL)
        self.succeed(CLANG, "-O2", "-c", "raw.c", "-o", "foreign.o")
        for path in ('const char *path = "/proc/self/exe"', 'char path[] = "/proc/self/exe"'):
            self.write("main.c", RAW_USER % path)
            for words in (["--lazy=0", "raw.c"], ["--lazy=1", "raw.c"], ["foreign.o"]):
                with self.subTest(path, words=words):
                    self.refuse(THAW, "run", "main.c", *words, saying=["/proc/self/exe", "'syscall'", "thaw-cc"])

    def test_either_alone_runs(self):
        self.write("raw.c", RAW_CALL + RAW_USER % 'const char *path = "/proc/self/cwd"')
        self.succeed(THAW, "run", "raw.c")
        # The constant has the instruction's bytes.
        self.write("named.c", """#include <unistd.h>
            volatile int bytes;
            int main(void) { bytes = 0x050f050f; return access("/proc/self/exe", R_OK); }""")
        self.succeed(THAW, "run", "named.c")


class RawLibraries(Case):
    ASKER = RAW_CALL + 'long ask(void) { char out[4096]; return raw(89, "%s", out, sizeof out); }'
    OPENER = """#include <dlfcn.h>
        int main(void) { return ((long (*)(void))dlsym(dlopen("./libraw.so", RTLD_NOW), "ask"))() <= 0; }"""
    USES_LIBC = "int access(); int exists(const char *path) { return !access(path, 0); }"

    def commands(self, text, *flags):
        """With the library named, needed by one that is named, and opened."""
        self.succeed(CLANG, "-w", "-shared", "-fPIC", *flags, self.write("raw.c", text), "-o", "libraw.so")
        self.succeed(CLANG, "-shared", "-Wl,--no-as-needed", self.work / "libraw.so", "-o", "libouter.so")
        self.write("main.c", "long ask(void); int main(void) { return ask() <= 0; }")
        self.write("opener.c", self.OPENER)
        return [[THAW, "run", *words] for words in (["main.c", "libraw.so"], ["main.c", "libouter.so"], ["opener.c"])]

    def test_one_that_asks_the_kernel_itself_is_refused_before_its_constructors(self):
        dying = "__attribute__((constructor)) static void start(void) { __builtin_trap(); }"
        for command in self.commands(self.ASKER % "/proc/self/exe" + dying):
            self.refuse(*command, saying=["libraw.so", "/proc/self/exe", "'syscall'", "thaw-cc"])

    def test_one_without_start_up_files_is_refused_at_the_start(self):
        self.refuse(*self.commands(self.ASKER % "/proc/self/exe", "-nostartfiles")[0], saying=["libraw.so"])

    def test_one_from_go_is_refused_whatever_it_imports(self):
        note = r'''__asm__(".pushsection .note.go.buildid, \"a\", @note; .balign 4; .long 4, 4, 4;"
                           ".ascii \"Go\\0\\0name\"; .popsection");'''
        self.refuse(*self.commands(self.ASKER % "/proc/self/exe" + self.USES_LIBC + note)[0], saying=["libraw.so"])

    def test_others_run(self):
        harmless = RAW_CALL + 'const char *name = "/proc/self/exe"; long ask(void) { return raw(39, 0, 0, 0); }'
        for text in (self.ASKER % "/proc/self/cwd", harmless + self.USES_LIBC,
                     harmless + "__attribute__((weak)) void __sanitizer_print(void); void *hook = __sanitizer_print;",
                     'const char *name = "/proc/self/exe"; long ask(void) { return 0x050f050f; }'):
            for command in self.commands(text):
                self.succeed(*command)
