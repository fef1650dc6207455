"""Under `thaw run`, every view of the process's arguments and name is the program's."""
from harness import CLANG, THAW, Case

LIBRARY = r"""
    #include <stdio.h>
    __attribute__((constructor)) static void start(int argc, char **argv, char **envp) {
        printf("%s: %d %s %s %d\n", NAME, argc, argv[0], argv[argc - 1], envp == argv + argc + 1);
    }"""
VIEWER = r"""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <errno.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <string.h>
    #include <sys/auxv.h>
    #include <unistd.h>
    extern long *__libc_stack_end;
    static void show(const char *path) {
        char text[4096];
        fwrite(text, 1, read(open(path, O_RDONLY), text, sizeof text), stdout);
    }
    int main(int argc, char **argv, char **envp) {
        show("/proc/self/cmdline");
        show("/proc/self/comm");
        for (int i = 0; i < argc; i++)
            printf("[%s]%d", argv[i], strchr(argv[i], 0) + 1 == (i + 1 < argc ? argv[i + 1] : envp[0]));
        printf("%d %s %s\n", envp == argv + argc + 1, program_invocation_name, program_invocation_short_name);
        printf("%d %d\n", *__libc_stack_end == argc, (char **)__libc_stack_end + 1 == argv);
        long entry[2];
        for (int auxv = open("/proc/self/auxv", O_RDONLY); read(auxv, entry, sizeof entry) > 0;)
            if (entry[0] == AT_EXECFN)
                puts((char *)entry[1]);
        if (!dlopen("./plugin.so", RTLD_NOW))
            return 1;
        memset(argv[0], 0, strlen(argv[0]));
        strcpy(argv[0], "title");
        show("/proc/self/cmdline");
        return sbrk(1 << 20) == (void *)-1;
    }"""


class Arguments(Case):
    def library(self, name, text, *flags):
        self.succeed(CLANG, "-shared", "-fPIC", *flags, self.write("library.c", text), "-o", name)
        return self.work / name

    def test_as_for_an_executable_of_that_name(self):
        needed = self.library("libneeded.so", LIBRARY, '-DNAME="needed"')
        self.library("plugin.so", LIBRARY, '-DNAME="plugin"')
        name, flags = "bin/a rather long name.o", [self.write("viewer.c", VIEWER), "-o"]
        program = self.write(name, "")
        lists = [], ["", "two words", "--", "-x"]
        self.succeed(CLANG, "-Wl,--no-as-needed", needed, *flags, name)
        expected = [self.succeed(name, *words) for words in lists]
        self.succeed(THAW, "compile", *flags, program)
        for words, output in zip(lists, expected):
            for ours in ([name, needed], ["--budget=1M", name, "-L.", "-lneeded"]):
                self.assertEqual(self.succeed(THAW, "run", *ours, *(["--", *words] if words else [])), output)

    def test_a_script(self):
        self.write("script.c", f"#!{THAW} run -O1\n" + r"""
            #include <fcntl.h>
            #include <unistd.h>
            int main(void) {
                char text[99];
                return write(1, text, read(open("/proc/self/cmdline", O_RDONLY), text, sizeof text)) < 0;
            }""").chmod(0o700)
        self.assertEqual(self.succeed("./script.c", "a", "b"), "./script.c\0a\0b\0")

    def test_a_preloaded_library_can_still_read_the_words_that_it_was_given(self):
        keeper = self.library("libkeeper.so", r"""
            #include <stdio.h>
            #include <string.h>
            static int count;
            static char **words;
            __attribute__((constructor)) static void start(int argc, char **argv) { count = argc, words = argv; }
            __attribute__((destructor)) static void end(void) { while (count--) puts(words[count]); }""")
        self.succeed(THAW, "compile", self.write("main.c", "int main(void) {}"), "-o", "main.o")
        preloaded = {"LD_PRELOAD": f"{self.sanitizer()['LD_PRELOAD']} {keeper}"}
        self.assertEqual(self.succeed(THAW, "run", "main.o", env=preloaded).splitlines(), ["main.o", "run", str(THAW)])

    def test_where_the_kernel_cannot_be_told(self):
        refuser = self.library("librefuser.so", "int prctl() { return -1; }")
        self.write("main.c", r"""
            #include <fcntl.h>
            #include <string.h>
            #include <unistd.h>
            int main(int argc, char **argv) {
                char text[4096];
                return argc != 2 || strchr(argv[0], 0) + 1 != argv[1] || strcmp(argv[1], "word") ||
                       write(1, text, read(open("/proc/self/cmdline", O_RDONLY), text, sizeof text)) < 0;
            }""")
        self.succeed(THAW, "compile", "main.c", "-o", "main.o")
        preloaded = {"LD_PRELOAD": f"{self.sanitizer()['LD_PRELOAD']} {refuser}"}
        self.assertEqual(self.succeed(THAW, "run", "main.o", "--", "word", env=preloaded).rstrip("\0"), "main.o\0word")

    def test_origin_is_the_folder_of_the_first_file(self):
        (self.work / "bin/$ORIGINAL").mkdir(parents=True)
        for name in ("bin/beside.so", "above.so", "bin/$ORIGINAL/odd.so"):
            self.library(name, "int value;")
        self.write("bin/main.c", r"""
            #define _GNU_SOURCE
            #include <dlfcn.h>
            #include <stdio.h>
            #include <unistd.h>
            int main(void) {
                char own[4096], other[4096];
                void *library = chdir("/") ? NULL : dlopen("${ORIGIN}/../above.so", RTLD_NOW);
                return !library || !dlopen("$ORIGIN/$ORIGINAL/odd.so", RTLD_NOW) ||
                       !dlmopen(LM_ID_BASE, "$ORIGIN/beside.so", RTLD_NOW) || dlopen("libthaw-orc.so", RTLD_NOW) ||
                       dlinfo(dlopen(NULL, RTLD_NOW), RTLD_DI_ORIGIN, own) || dlinfo(library, RTLD_DI_ORIGIN, other) ||
                       printf("%s %s", own, other) < 0;
            }""")
        self.succeed(CLANG, "bin/main.c", "-o", "bin/native")
        self.assertEqual(self.succeed(THAW, "run", "bin/main.c"), self.succeed("bin/native"))
