"""Under `thaw run`, symbols bind as they do in the executable that clang links, in every way of running."""
from harness import CLANG, THAW, Case

MODES = (["--lazy=0"], ["--lazy=0", "--stress", "1"], ["--lazy=1", "--stress", "1"],
         ["--lazy=1", "--tier", "--threshold", "2", "--wait"])


class Symbols(Case):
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
                       has(__init_array_start, __init_array_end, first), has(__fini_array_start, __fini_array_end, last),
                       has(__init_array_start, __init_array_end, early),
                       has(__preinit_array_start, __preinit_array_end, first));
            }""", expected="111111111 111111 ELF 1 11100\n")

    def test_a_program_may_use_such_a_name_itself(self):
        self.write("other.c", "int end = 5;")
        self.agree("own.c", 'int printf(const char *, ...); extern int end; int main(void) { printf("%d", end); }',
                   "other.c", expected="5", modes=MODES[:1])
