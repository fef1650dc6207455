"""thaw top, as text, as JSON and on a real terminal; and thaw trim."""
import json
import shlex
import shutil
import unittest

from harness import THAW
from target import MAIN, ControlCase

PART = r"""
#include <csignal>
#include <cstdio>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>
#define APART __attribute__((noinline))
static volatile int sum;
template <int N> APART void step() { sum = sum + N; if constexpr (N > 0) step<N - 1>(); }
APART void large() {
#pragma clang loop unroll(full)
    for (int i = 0; i < 200; i++) sum = sum * 3 + i;
}
void odd() __asm__("odd\033[31m\"name");
APART void odd() { sum = 0; }
// The system call blocks even the signal that glibc keeps for itself, so nothing can interrupt this thread.
static void *spin(void *) {
    long all = -1;
    for (syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, nullptr, sizeof all);;) sum = 1;
}
extern "C" void handle(const char *line) {
    pthread_t thread;
    if (*line == 'c') close_range(3, ~0u, 0);
    step<50>();
    large();
    odd();
    if (*line == 's') for (pthread_create(&thread, nullptr, spin, nullptr); sum != 1;) {}
    std::puts("done");
}
"""


class Trim(ControlCase):
    def test_it_says_where_the_code_is_if_none_is_resident(self):
        self.start({"part.cpp": PART})
        self.assertRegex(self.thaw("trim").stdout, "No code was resident[^$]*Kept: .* is mapped from files")

    def test_code_that_never_ran_counts_as_freed(self):
        self.start({"part.cpp": PART}, "object")
        self.assertRegex(self.thaw("trim").stdout, r"Evicted 0 methods that had run, and freed [\d.]+ KiB")


class Top(ControlCase):
    def setUp(self):
        super().setUp()
        self.start({"part.cpp": PART}, "packed", {"THAW_BUDGET": "1M"})

    def test_text_json_and_trim(self):
        self.assertEqual(self.method("large()")["state"], "evicted")
        self.ask()
        sample, large = self.top(), self.method("large()")
        self.assertEqual((sample["pid"], sample["budget_bytes"], sample["kept_because"]), (self.pid, 1 << 20, []))
        self.assertEqual((large["symbol"], large["state"], large["tier"], large["page_ins"]),
                         ("_Z5largev", "resident", "O2", 1))
        self.assertGreater(sample["resident_bytes"], large["size"])
        text = self.thaw("top", "--sort", "size", "-n0").stdout
        self.assertRegex(text, r"budget +1\.00 MiB")
        self.assertRegex(text, r"evictions  name\nresident +O2 +[\d.]+ KiB +1 +0  large\(\)\n")
        self.assertIn("void step<7>()", text)
        self.assertIn('odd\\x1b[31m"name', text)

        trimmed = json.loads(self.thaw("trim", "--json").stdout)
        self.assertGreater(trimmed["evictions"], 45)
        self.assertEqual(trimmed["freed_bytes"], sample["resident_bytes"] - trimmed["after"]["resident_bytes"])
        self.assertEqual(self.method("large()")["state"], "evicted")
        self.assertRegex(self.thaw("trim").stdout, r"Evicted 0 methods[^$]*Kept: \d+ B of code is in use")

        self.ask("spin")
        self.assertRegex(self.thaw("trim").stdout, r"Evicted 0 methods[^$]*Kept: a thread is running .*\(thread \d+\)")
        self.assertRegex(self.thaw("top").stdout, "kept +a thread is running")

    @unittest.skipUnless(shutil.which("tmux"), "tmux is not installed")
    def test_on_a_terminal(self):
        command = f"{shlex.quote(str(THAW))} top --interval 0.2 {self.pid}; echo status $?; read line"
        self.open_terminal(f"{command}; {command}")
        self.expect(rf"program \({self.pid}\): \d+ methods[^$]*budget +1.00 MiB +■+[^$]*q quit")
        self.ask()
        self.expect(r"page-ins .*▇▁* +\d\d in all[^$]*name\nresident +O2 .* large\(\)")
        self.tmux("send-keys", "Left", "r")
        self.expect(r"name\n.* void step<9>\(\)\n.* void step<8>\(\)")
        self.tmux("send-keys", "/", "odd", "Enter")
        self.expect(r'name\nresident .* odd\\x1b\[31m"name\n\n')
        self.tmux("send-keys", "t")
        self.expect(r"name\n evicted .* odd")
        self.tmux("resize-window", "-x", "40", "-y", "5")
        self.expect(r"^program .*\n +state +tier +size +name\n evicted")
        self.tmux("resize-window", "-x", "3", "-y", "2")
        self.expect(r"^pro\n")
        self.tmux("resize-window", "-x", "90", "-y", "20")
        self.expect(r"compressed[^$]*q quit")
        self.ask("close the command's connection, and the socket")
        self.expect(r"name\nresident .* odd")
        self.tmux("send-keys", "q")
        self.expect("status 0")
        self.tmux("send-keys", "Enter")
        self.expect("q quit")
        self.finish()
        self.expect(rf"Process {self.pid} has ended.\nstatus 0")


class Title(ControlCase):
    def test_a_program_under_thaw_run_keeps_its_name(self):
        self.start({"main.c": MAIN.replace("main(void) {", 'main(int argc, char **argv) { strcpy(argv[0], "a title");')
                    + "void handle(const char *line) {}"}, "object")
        self.assertEqual([self.top()[key] for key in ("program", "title")], ["main.c.o", "a title"])
