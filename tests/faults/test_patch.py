"""A fault in a process that is being patched leaves it running all of the old code or all of the new."""
import itertools
import os
import subprocess
from collections import namedtuple
from pathlib import Path

from harness import BIN, THAW, Case
from injection import ERRORS, HERE

SOURCE = Path(__file__).with_name("patched.c")
SWITCHING_ALLOCATIONS = 5
State = namedtuple("State", "first second allocations held")


class Patch(Case):
    def setUp(self):
        super().setUp()
        self.succeed(BIN / "thaw-cc", "-O2", SOURCE, "-o", "program")
        self.succeed(BIN / "thaw-cc", "-O2", "-DVERSION=2", "-c", SOURCE, "-o", "new.o")
        self.start("./program")

    def start(self, *command):
        self.env = {"THAW_CONTROL_DIR": str(self.work / "sockets")}
        self.process = subprocess.Popen(command, cwd=self.work, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        text=True,
                                        env={**os.environ, **self.env, "THAW_CONTROL": "1", "MALLOC_PERTURB_": "165",
                                             "LD_PRELOAD": f"{HERE}/libfailing-malloc.so"})
        self.addCleanup(self.process.communicate)
        self.state()

    def state(self, failing=0):
        print(failing, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        self.assertTrue(line, "the process has died")
        return State(*map(int, line.split()))

    def thaw(self, verb, *words):
        return self.attempt(THAW, verb, self.process.pid, *words, env=self.env)

    def settle(self):
        """The server has finished with one client by the time that it answers the next."""
        self.assertEqual(self.thaw("trim").returncode, 0)

    def version_after(self, done):
        state = self.state()
        self.assertEqual(state.first, state.second)
        self.assertIn(done.returncode, (0, 1), done.stderr)
        self.assertNotRegex(done.stderr, "damaged|malformed")
        return state

    def try_patch(self, stop_tracing=lambda: None):
        """A reply may be lost, so a patch that reports a failure can still be in force."""
        done = self.thaw("patch", "new.o")
        stop_tracing()
        state = self.version_after(done)
        self.assertTrue(done.returncode or state.first == 2)
        if state.first == 2:
            self.assertEqual(self.thaw("patch", "--revert").returncode, 0)
            self.assertEqual(self.state()[:2], (1, 1))
        return state

    def test_allocations(self):
        kept = []
        for number in itertools.count(1):
            self.settle()
            before = self.state(failing=number)
            after = self.try_patch()
            if after.allocations < number:
                break
            if after.first == 1:
                self.settle()
                kept.append(self.state().held - before.held)
        self.assertGreater(len(kept), 20)
        # The last few come after the new code has joined its module, where it stays, as it does after a revert. What
        # the first request learns of the program is kept too.
        self.assertLess(sum(kept[:-SWITCHING_ALLOCATIONS]), 12, kept)

    def trace(self, *options):
        """Patches while strace follows the server's thread, and returns what it saw."""
        thread = next(task.name for task in Path(f"/proc/{self.process.pid}/task").iterdir()
                      if (task / "comm").read_text() == "thaw-control\n")
        with subprocess.Popen(["strace", "-o", self.work / "trace", "-p", thread, *options], stderr=subprocess.PIPE,
                              text=True) as strace:
            self.addCleanup(strace.kill)
            self.assertIn("attached", strace.stderr.readline())
            self.try_patch(lambda: (strace.terminate(), strace.wait()))
        return (self.work / "trace").read_text(errors="replace")

    def test_system_calls(self):
        self.settle()  # the server's thread has its name by now
        names = {line.partition("(")[0] for line in self.trace().splitlines()} & set(ERRORS)
        self.assertIn("recvmsg", names)
        # The server checks its descriptors with these whenever it wakes, so they have no last call.
        for name in sorted(names - {"poll", "fstat", "newfstatat"}):
            for number in itertools.count(1):
                if "INJECTED" not in self.trace("-e", f"inject={name}:error={ERRORS[name]}:when={number}"):
                    break
