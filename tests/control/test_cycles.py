"""Patching and reverting again and again takes no more and more memory, and leaves every pointer good."""
from harness import ROOT
from target import PATCH, REVERT, ControlCase, message

SOURCE = r"""
#include <stdio.h>
#include <string.h>
#include <thaw/thaw.h>
const char *kept_text = "none";
int *kept_count, (*kept_function)(void);
THAW_REPLACEABLE int answer(void) { kept_text = "text"; return 1000; }
THAW_REPLACEABLE int waits(void) { puts("waiting"), fflush(stdout); return getchar() + 2000; }
void handle(const char *line) {
    thaw_method_info info = {.size = sizeof info};
    for (int i = 0; *line == 'c' && i < 4; i++)
        thaw_collect();
    if (*line == 'd' && !thaw_describe(answer, &info))
        kept_function = info.replacement;
    if (*line == 'c')
        printf("%ld\n", (long)thaw_statistic("methods"));
    else if (*line == 'k')
        printf("%s %d %d\n", kept_text, kept_count ? *kept_count : 0, kept_function ? kept_function() : 0);
    else
        printf("%d\n", *line == 'w' ? waits() : answer());
}
"""
ADDING = SOURCE.replace("THAW_REPLACEABLE int answer(void) { kept_text = \"text\";", r"""
    static int count;
    int added(void) { return 77; }
    THAW_REPLACEABLE int answer(void) { kept_text = "new", kept_count = &count, kept_function = added, count++;""")


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


class Cycles(ControlCase):
    flags = ("-O2", f"-I{ROOT}/include")

    def start_program(self):
        self.start({"part.c": SOURCE}, "object", {"THAW_STRESS": 1})

    def object_of(self, source):
        return (self.work / self.compile("part.c", source)).read_bytes()

    def patch(self, part):
        status, reply = self.exchange(message(PATCH, b"\0\1part.o\0" + varint(len(part)) + part))
        self.assertEqual(status, 0, reply)

    def revert(self):
        self.assertEqual(self.exchange(message(REVERT))[0], 0)

    def levels_off(self, cycle):
        counts = []
        for number in range(40):
            cycle(number)
            if number % 20 == 19:
                counts.append(self.ask("count"))
        self.assertEqual(*counts)

    def with_answer(self, part, number):
        """Another object each time. The unit's description is the same, which the process cannot tell."""
        old = b"\xb8" + (12345).to_bytes(4, "little")
        self.assertEqual(part.count(old), 1)
        return part.replace(old, b"\xb8" + number.to_bytes(4, "little"))

    def test_patches_that_only_replace_methods_are_freed_and_their_strings_stay(self):
        self.start_program()
        part = self.object_of(SOURCE.replace("1000", "12345").replace('"text"', '"patched"'))

        def cycle(number):
            self.patch(self.with_answer(part, number))
            self.assertEqual(self.ask(), str(number))
            self.revert()
        self.levels_off(cycle)
        self.assertEqual([self.ask("kept"), self.ask()], ["patched 0 0", "1000"])
        self.finish()

    def test_a_patch_that_adds_things_is_used_again(self):
        self.start_program()
        lower = self.object_of(ADDING)
        upper = self.object_of(ADDING.replace("1000", "added() + count").replace("count++", "count += 10"))

        def cycle(number):
            self.patch(lower)
            self.assertEqual(self.ask(), "1000")
            self.patch(upper)
            self.assertEqual(self.ask(), str(77 + 11 * (number + 1)))
            self.revert()
            self.revert()
            self.assertEqual(self.ask("kept"), f"new {11 * (number + 1)} 77")
        self.levels_off(cycle)
        self.finish()

    def test_a_version_stays_while_a_call_is_in_it_or_the_program_has_its_address(self):
        self.start_program()
        part = self.object_of(SOURCE.replace("1000", "12345").replace("2000", "3000"))
        self.patch(part)
        self.revert()
        self.patch(self.with_answer(part, 5))
        self.assertEqual(self.ask("wait"), "waiting")
        self.revert()
        self.thaw("trim")
        self.assertEqual(self.ask(), "3010")
        self.patch(self.with_answer(part, 6))
        self.assertEqual(self.ask("describe"), "6")
        self.revert()
        self.ask("count")
        self.assertEqual(self.ask("kept"), "text 0 6")
        self.finish()

    def test_in_a_packed_executable(self):
        caller = 'int answer(void); void handle(const char *line) { __builtin_printf("%d\\n", answer()); }'
        self.start({"part.c": caller, "answer.c": "int answer(void) { return 1; }"}, "packed", {"THAW_STRESS": 1})
        part = (self.work / self.compile("answer.c", "int answer(void) { return 12345; }")).read_bytes()
        counts = []
        for number in range(40):
            self.patch(self.with_answer(part, number))
            self.assertEqual(self.ask(), str(number))
            self.revert()
            if number % 20 == 19:
                self.thaw("trim")
                counts.append([self.top()[name] for name in ("stored_bytes", "retired_modules")])
        self.assertEqual(*counts)
        self.assertEqual(self.ask(), "1")
        self.finish()
