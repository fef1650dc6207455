"""Under `thaw run`, symbols bind as they do in the executable that clang links, in every way of running."""
from harness import CLANG, LIB, LLVM, ROOT, THAW, Case

MODES = (["--lazy=0"], ["--lazy=0", "--stress", "1"], ["--lazy=1", "--stress", "1"],
         ["--lazy=1", "--tier", "--threshold", "2", "--wait"])

# It traps on a block that is not its own, and if it is entered twice.
ALLOCATOR = """
    #include <stddef.h>
    static _Alignas(16) char arena[1 << 20];
    static size_t used;
    static volatile int inside;
    int blocks;
    int ours(void *block) { return (size_t)((char *)block - arena) < sizeof arena; }
    __attribute__((noinline)) static char *take(size_t size) {
        char *block = arena + used + 16;
        used += (size + 31) / 16 * 16;
        ((size_t *)block)[-1] = size;
        return blocks++, block;
    }
    __attribute__((noinline)) void *malloc(size_t size) {
        if (inside++) __builtin_trap();
        void *block = take(size);
        return inside--, block;
    }
    void *calloc(size_t count, size_t size) { return take(count * size); }
    void free(void *block) { if (block && !ours(block)) __builtin_trap(); }
    void *realloc(void *old, size_t size) {
        free(old);
        char *block = take(size);
        for (size_t i = 0; old && i < size && i < ((size_t *)old)[-1]; i++) block[i] = ((char *)old)[i];
        return block;
    }
"""


class Symbols(Case):
    def skip_with_sanitizer(self):
        if self.sanitizer()["LD_PRELOAD"]:
            self.skipTest("AddressSanitizer's strdup() and its like use its own allocator")

    def preloading(self, name):
        return {"LD_PRELOAD": f"{self.sanitizer()['LD_PRELOAD']} {self.work / name}"}

    def library(self, name, text, *words):
        self.succeed(CLANG, "-O2", "-shared", "-fPIC", self.write(name, text), *words, "-o",
                     f"lib{name.split('.')[0]}.so")

    def agree(self, name, text, *words, expected, modes=MODES, env=None):
        self.write(name, text)
        env = {"LD_LIBRARY_PATH": self.work, **(env or {})}
        self.succeed(CLANG, "-O2", "-rdynamic", name, "-L.", *words, "-o", "native")
        self.assertEqual(self.succeed("./native", env=env), expected)
        for mode in modes:
            with self.subTest(mode=mode):
                self.assertEqual(self.succeed(THAW, "run", *mode, name, "-L.", *words, env=env), expected)

    def test_the_names_that_a_linker_defines(self):
        self.agree("marks.c", r"""
            #include <link.h>
            #include <stdio.h>
            #include <string.h>
            extern char etext[], _etext[], __etext[], edata[], _edata[], __bss_start[], end[], _end[];
            extern char __executable_start[], __data_start[], data_start[], _start[];
            extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));
            typedef void function(void);
            extern function *__preinit_array_start[], *__preinit_array_end[], *__init_array_start[],
                *__init_array_end[], *__fini_array_start[], *__fini_array_end[];
            volatile int zero;
            int set = 1, unset, named __attribute__((section("list"))) = 2;
            const int constant = 3;
            static void early(void) { zero++; }
            __attribute__((section(".preinit_array"), used)) static function *preinit = early;
            __attribute__((constructor)) static void first(void) { zero += 2; }
            __attribute__((destructor)) static void last(void) { zero += 3; }
            __attribute__((optnone)) static int below(const void *a, const void *b) { return a < b; }
            __attribute__((optnone)) static int same(const void *a, const void *b) { return a == b; }
            static int has(function **list, function **end, function *wanted) {
                while (below(list, end) && *list != wanted) list++;
                return below(list, end);
            }
            int main(void) {
                printf("%d%d%d%d%d%d%d%d%d ", below(__executable_start, main), below(main, etext),
                       !below(edata, etext), below(&constant, data_start), !below(&set, data_start),
                       below(&set, edata), below(&named, edata), !below(&unset, __bss_start), below(&unset, end));
                printf("%d%d%d%d%d%d ", same(etext, _etext), same(etext, __etext), same(edata, _edata),
                       same(end, _end), same(data_start, __data_start), !same(_start, 0));
                const Elf64_Phdr *segment = (const void *)((char *)&__ehdr_start + __ehdr_start.e_phoff);
                while (segment->p_type != PT_DYNAMIC) segment++;
                printf("%.3s %d ", __ehdr_start.e_ident + 1, same((char *)&__ehdr_start + segment->p_vaddr, _DYNAMIC));
                printf("%d%d%d%d%d\n", has(__preinit_array_start, __preinit_array_end, early),
                       has(__init_array_start, __init_array_end, first),
                       has(__fini_array_start, __fini_array_end, last),
                       has(__init_array_start, __init_array_end, early),
                       has(__preinit_array_start, __preinit_array_end, first));
            }""", expected="111111111 111111 ELF 1 11100\n")

    def test_a_program_may_use_such_a_name_itself(self):
        self.write("other.c", "int end = 5;")
        self.agree("own.c", 'int printf(const char *, ...); extern int end; int main(void) { printf("%d", end); }',
                   "other.c", expected="5", modes=MODES[:1])

    def test_libraries_use_the_program_s_operator_new_from_their_constructors_on(self):
        self.library("early.cpp", """
            #include <string>
            static std::string kept(100, 'k');
            extern "C" int *make() { kept.append(200, 'm'); return new int(kept.size()); }""", "-lstdc++")
        self.agree("new.cpp", """
            #include <cstdio>
            #include <cstdlib>
            #include <sstream>
            static int blocks;
            void *operator new(std::size_t size) { blocks++; return static_cast<char *>(std::malloc(size + 16)) + 16; }
            void operator delete(void *block) noexcept { if (block) std::free(static_cast<char *>(block) - 16); }
            void operator delete(void *block, std::size_t) noexcept { operator delete(block); }
            extern "C" int *make();
            int main() {
                int before = blocks, *made = make();
                std::ostringstream out;
                out << std::string(100, 'x') << *made;
                delete made;
                std::printf("%d %zu", before, out.str().size());
            }""", "-learly", "-lstdc++", expected="1 103")

    def test_the_c_library_uses_the_program_s_malloc_and_thaw_does_not(self):
        self.skip_with_sanitizer()
        self.library("plugin.c", '#include <string.h>\nchar *copy(const char *text) { return strdup(text); }')
        self.write("host.c", r"""
            #include <dlfcn.h>
            #include <stdio.h>
            #include <thaw/thaw.h>
            extern int blocks;
            int ours(void *);
            int main(void) {
                char *text, *(*copy)(const char *) = dlsym(dlopen("./libplugin.so", RTLD_LAZY), "copy");
                size_t size;
                FILE *stream = open_memstream(&text, &size);
                for (int i = 0; i < 5000; i++) fputs("text", stream);
                fclose(stream);
                printf("%d %d %zu %d", ours(text), ours(copy("a")), size, !dlsym(RTLD_DEFAULT, "none") && dlerror());
                dlerror();
                int before = blocks;
                const char ir[] = "@v = global i32 1";
                for (int i = 0; i < 3; i++) {
                    thaw_module *module;
                    if (thaw_load_bytes(ir, sizeof ir, 0, &module) || thaw_symbol(0, "none") || thaw_unload(module))
                        return 1;
                }
                printf(" %d", blocks - before);
            }""")
        self.write("allocator.c", ALLOCATOR)
        for mode in MODES:
            with self.subTest(mode=mode):
                self.assertEqual(self.succeed(THAW, "run", *mode, "--stats", "stats.json", f"-I{ROOT}/include",
                                              "host.c", "allocator.c"), "1 1 20000 1 0")
                self.assertIn("methods", self.read_json("stats.json"))

    def test_a_library_s_malloc_and_other_functions_come_before_the_c_library_s(self):
        self.skip_with_sanitizer()
        self.library("allocator.c", ALLOCATOR + "int rand(void) { return 4; }", "-fno-builtin")
        self.library("user.c", "int rand(void); int roll(void) { return rand(); }")
        self.agree("main.c", r"""
            #include <stdio.h>
            #include <stdlib.h>
            #include <string.h>
            int ours(void *), roll(void);
            int main(void) { printf("%d %d %d", ours(malloc(1)), ours(strdup("a")), roll()); }""",
                   "-luser", "-lallocator", expected="1 1 4", modes=MODES[:1])

    def test_a_plug_in_finds_the_program_s_names(self):
        self.library("plugin.c", """
            extern int counter;
            extern __thread int local;
            int twice(int);
            int plugged(void) { return twice(++counter) + ++local; }""")
        self.agree("host.c", r"""
            #define _GNU_SOURCE
            #include <dlfcn.h>
            #include <pthread.h>
            #include <stdio.h>
            int counter = 1, table[4];
            __thread int local = 100;
            __attribute__((visibility("hidden"))) int secret;
            int twice(int x) { return 2 * x; }
            static int (*plugged)(void);
            static void *in_thread(void *unused) { int sum = plugged(); printf("%d %d ", sum, local); return unused; }
            __attribute__((noinline)) static void name(const void *address, const void *start) {
                Dl_info info;
                dladdr(address, &info);
                printf("%s %d ", info.dli_sname, info.dli_saddr == start);
            }
            __attribute__((noinline)) void name_caller(void *start) { name(__builtin_return_address(0), start); }
            int main(void) {
                pthread_t thread;
                plugged = dlsym(dlopen("./libplugin.so", RTLD_NOW), "plugged");
                in_thread(0);
                pthread_create(&thread, 0, in_thread, 0);
                pthread_join(thread, 0);
                name(twice, twice);
                name(&table[2], table);
                name_caller(main);
                printf("%d%d%d%d", dlsym(RTLD_DEFAULT, "twice") == twice, dlsym(dlopen(0, RTLD_NOW), "table") == table,
                       dlsym(RTLD_DEFAULT, "local") == &local, !dlsym(RTLD_DEFAULT, "secret"));
            }""", expected="105 101 107 101 twice 1 table 1 main 1 1111")

    def test_named_libraries_import_from_the_program_and_start_in_order(self):
        self.library("base.c", """
            extern int setting;
            void note(const char *);
            int overridden = 1;
            __attribute__((constructor)) static void start(int argc) { setting += overridden + argc; note("base"); }
            __attribute__((destructor)) static void stop(void) { note("~base"); }""")
        for model in "-ftls-model=global-dynamic", "-ftls-model=initial-exec":
            self.library("upper.c", """
                extern __thread int local;
                void note(const char *);
                void (*noter)(const char *) = note;
                void start(void) { noter("upper"); local++; }
                int wrapped(void) { return 1; }""", model, "-nostartfiles", "-Wl,-init,start,-z,now", "-L.", "-lbase")
            self.agree("main.c", r"""
                #define _GNU_SOURCE
                #include <dlfcn.h>
                #include <stdio.h>
                int setting = 10, overridden = 5;
                __thread int padding = 1, local = 20;
                void note(const char *text) { printf("%s ", text); }
                int wrapped(void) { return 1 + ((int (*)(void))dlsym(RTLD_NEXT, "wrapped"))(); }
                static void early(void) { note("preinit"); }
                __attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = early;
                __attribute__((constructor)) static void start(void) { note("main"); }
                __attribute__((destructor)) static void stop(void) { note("~main"); }
                int main(void) { printf("%d %d %d ", setting, local, wrapped()); }""", "-lbase", "-lupper",
                       expected="preinit base upper main 16 21 2 ~main ~base ", modes=MODES[1:3])

    def test_a_collector_finds_the_program_s_data(self):
        self.library("collector.c", """
            #define _GNU_SOURCE
            #include <link.h>
            extern char __data_start[], _end[];
            static int search(struct dl_phdr_info *file, size_t size, void *root) {
                for (const Elf64_Phdr *s = file->dlpi_phdr; s < file->dlpi_phdr + file->dlpi_phnum; s++)
                    if (s->p_type == PT_LOAD && s->p_flags & PF_W &&
                        (size_t)root - file->dlpi_addr - s->p_vaddr < s->p_memsz)
                        return 1;
                return 0;
            }
            int finds(char *root) { return 10 * dl_iterate_phdr(search, root) + (root >= __data_start && root < _end); }
            """)
        self.agree("main.c", """
            int printf(const char *, ...), finds(void *);
            static void *root;
            int main(void) { printf("%d", finds(&root)); }""", "-lcollector", expected="11", modes=MODES[:1])

    def test_no_library_runs_if_the_program_is_refused(self):
        self.library("loud.c", """
            int puts(const char *);
            __attribute__((constructor, destructor)) static void shout(void) { puts("ran"); }""")
        self.write("main.c", "int missing(void); int main(void) { return missing(); }")
        done = self.attempt(THAW, "run", "main.c", "-L.", "-lloud")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.library("needy.c", "extern int absent; int *pointer = &absent;")
        self.refuse(THAW, "run", "main.c", "-L.", "-lneedy", saying=["libneedy.so", "undefined symbol: absent"])

    def test_a_preloaded_library_comes_between_the_program_and_its_libraries(self):
        self.library("named.c", "int which(void) { return 1; } int own(void) { return 1; }")
        self.library("preloaded.c", "int own(void) { return 2; } int which(void) { return 20 + own(); }",
                     "-fsemantic-interposition")
        self.agree("main.c", """
            int printf(const char *, ...), which(void);
            int own(void) { return 3; }
            int main(void) { printf("%d", which()); }""", "-lnamed", expected="23", modes=MODES[:1],
                   env=self.preloading("libpreloaded.so"))

    def test_a_preloaded_library_that_may_have_allocated_is_refused_beside_an_allocator(self):
        self.library("preloaded.c", """
            #include <stdlib.h>
            static void *volatile block;
            __attribute__((constructor)) static void start(void) { block = malloc(1); }
            __attribute__((destructor)) static void stop(void) { free(block); }""")
        self.write("main.c", ALLOCATOR + "int main(void) {}")
        self.refuse(THAW, "run", "main.c", env=self.preloading("libpreloaded.so"), saying=["own allocator", "thaw-cc"])

    def test_so_is_one_that_names_its_own_initialiser_to_the_linker(self):
        self.skip_with_sanitizer()
        self.write("main.c", ALLOCATOR + "int main(void) {}")
        text = "void *malloc(unsigned long), *volatile block; void start(void) { block = malloc(1); }"
        self.library("idle.c", text)
        self.library("preloaded.c", text, "-Wl,-init,start")
        self.succeed(THAW, "run", "main.c", env=self.preloading("libidle.so"))
        self.refuse(THAW, "run", "main.c", env=self.preloading("libpreloaded.so"), saying=["own allocator", "thaw-cc"])

    def test_thread_local_data_that_libraries_cannot_reach_is_refused(self):
        self.library("user.c", "extern __thread char large[]; int first(void) { return large[0]; }")
        self.write("main.c", """
            #include <dlfcn.h>
            __thread char large[1 << 16];
            int main(int argc, char **argv) { return argc > 1 && !dlopen(argv[1], RTLD_NOW); }""")
        self.succeed(THAW, "run", "main.c")
        self.refuse(THAW, "run", "main.c", "-L.", "-luser", saying=["libuser.so", "'large'", "thread-local data"])
        self.refuse(THAW, "run", "main.c", "--", "./libuser.so", saying=["thread-local data"])

    def test_thaw_calls_nothing_else_that_returns_memory_from_the_c_library(self):
        """Such a function belongs in ALLOCATING_FUNCTIONS, or its result would come from the program's allocator.
        base/frame_text.c wants just that of reallocarray()."""
        unwrapped = {"getline", "getdelim", "__getdelim", "scandir", "scandir64", "open_memstream", "wcsdup", "tempnam",
                     "canonicalize_file_name", "backtrace_symbols", "tdestroy", "__sched_cpualloc"}
        imports = self.succeed(LLVM / "llvm-nm", "-Duj", *LIB.glob("libthaw*.so")).split()
        self.assertIn("strdup", {name.split("@")[0].removeprefix("__interceptor_") for name in imports})
        self.assertEqual({name.split("@")[0] for name in imports} & unwrapped, set())
