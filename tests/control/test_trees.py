"""top, trim, trace and patch on a master and its workers. A change reaches all of them, or none."""
import fcntl
import json
import os
import re
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import time
import unittest
from pathlib import Path

from harness import CLANG, THAW
from target import PATCH, REVERT, ControlCase, message

TAKE_PART = 12

# "ask N" is answered by the Nth worker, and the master is number 0.
SERVER = r"""
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
const char *answer(void);
static int pipes[32], count;
static void work(const char *kind, char *title, int requests) {
    if (strstr(kind, "jailed") && (chroot("jail") || chdir("/"))) _exit(1);
    if (strstr(kind, "nobody") && setuid(65534)) _exit(1);
    if (strstr(kind, "other")) execl("./other", "other", NULL);
    strcpy(memset(title, 0, strlen(title)), "my server: a worker");
    printf("%d\n", getpid());
    for (char byte; fflush(stdout), read(requests, &byte, 1) == 1;) puts(answer());
    exit(0);
}
int main(int argc, char **argv) {
    char line[64];
    int ends[2], number;
    signal(SIGCHLD, SIG_IGN);
    puts("ready");
    for (fflush(stdout); fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (sscanf(line, "ask %d", &number) == 1) {
            number ? write(pipes[number], "", 1) : puts(answer());
        } else if (!pipe(ends)) {
            pipes[++count] = ends[1];
            if (!(strstr(line, "deaf") ? _Fork() : fork())) {
                while (count) close(pipes[count--]);
                work(line, argv[0], ends[0]);
            }
        }
    }
}
"""
OTHER = """#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(void) { prctl(PR_SET_PDEATHSIG, 9); printf("%d\\n", getpid()); fflush(stdout); pause(); }"""
ANSWER = 'const char *answer(void) { return "%s"; }'
# A new file, whose constructor holds up the patch in each process for which the test has made a pipe.
GATE = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
const char *word;
__attribute__((constructor)) static void wait_at_gate(void) {
    char name[32];
    sprintf(name, "gate%d", getpid());
    int gate = open(name, O_RDONLY);
    if (gate >= 0) read(gate, name, 1), close(gate);
    word = "new";
}
"""


class TreeCase(ControlCase):
    flags = ("-O2", "-w")

    def serve(self, *kinds, mode="mapped"):
        self.start({"server.c": SERVER, "answer.c": ANSWER % "old"}, mode)
        self.pids = [self.pid]
        for kind in kinds:
            self.fork(kind)

    def fork(self, kind="worker"):
        # AddressSanitizer's allocator would stay locked in the child, if the control thread were in it.
        for thread in os.listdir(f"/proc/{self.pid}/task"):
            self.await_pause(thread)
        self.pids.append(int(self.ask(kind)))

    def answers(self, *numbers):
        return [self.ask(f"ask {number}") for number in numbers or range(len(self.pids))]

    def expect_all(self, word):
        self.assertEqual(self.answers(), [word] * len(self.pids))

    def await_answers(self, word, *numbers):
        deadline = time.monotonic() + 60
        while set(self.answers(*numbers)) != {word} and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(set(self.answers(*numbers)), {word})

    def edit(self, word):
        return self.compile("answer.c", ANSWER % word)

    def command(self, *words):
        return self.succeed(THAW, *words, env=self.env)


class Patch(TreeCase):
    def test_a_patch_and_its_revert_reach_every_worker_also_later_ones(self):
        for mode in ("mapped", "packed", "object"):
            with self.subTest(mode):
                self.serve("worker", "worker", mode=mode)
                new = self.edit("new")
                self.assertIn("3 processes are as they were", self.command("patch", "--dry-run", *self.pids, "--", new))
                self.expect_all("old")
                self.assertEqual(self.command("patch", *self.pids[::-1], "--", new),
                                 "replace  'answer' (answer.c)\nPatched 3 processes.\n")
                self.fork()
                self.expect_all("new")
                self.assertIn("4 processes have this code already", self.command("patch", *self.pids, new))
                self.assertIn("of 4 processes", self.command("patch", "--revert", *self.pids))
                self.expect_all("old")
                self.command("patch", self.pid, "--", new)
                self.expect_all("new")
                self.assertIn("of 4 processes", self.command("patch", "--revert", self.pid))
                self.expect_all("old")

    def test_a_hardened_program(self):
        self.flags = (*self.flags, "-Wl,-z,relro,-z,now")
        self.serve("worker", mode="packed")
        for words, answer in ((["--", self.edit("new")], "new"), (["--revert"], "old")):
            self.command("patch", *self.pids, *words)
            self.command("trace", "--duration=1ms", *self.pids, "--", "answer")
            self.command("trim", *self.pids)
            self.expect_all(answer)
            for pid in self.pids:
                self.assertEqual(self.table_permissions(pid), "r--p")

    def table_permissions(self, pid):
        offset = int(re.findall(r"\.thaw\.table +\w+ +(\w+)", self.succeed("readelf", "-SW", "program"))[0], 16)
        self.await_pause(pid)
        mappings = Path(f"/proc/{pid}/maps").read_text()
        table = int(re.findall(r"^(\w+)-.*/program$", mappings, re.M)[0], 16) + offset
        return next(permissions for start, end, permissions in re.findall(r"^(\w+)-(\w+) (\S+)", mappings, re.M)
                    if int(start, 16) <= table < int(end, 16))

    def test_one_pid_is_one_process(self):
        self.serve("worker")
        shutil.copy(self.work / self.edit("new"), self.work / "1")
        self.assertIn("has 1 fork, which is left out", self.thaw("patch", "1").stderr)
        self.assertEqual(self.answers(), ["new", "old"])
        self.refuse(THAW, "patch", "--revert", *self.pids, env=self.env, saying=[f"{self.pids[1]}: it has no patch"])
        self.command("patch", self.pids[1], self.edit("other"))
        self.refuse(THAW, "patch", "--revert", *self.pids, env=self.env, saying=["revert them one at a time"])
        self.assertEqual(self.answers(), ["new", "other"])
        self.thaw("patch", "--revert")
        self.assertEqual(self.answers(), ["old", "other"])
        self.refuse(THAW, "patch", "--", "1.o", saying=["no process given"])

    def test_if_one_refuses_none_has_it(self):
        self.serve("worker", "worker")
        counting = 'volatile %s calls; const char *answer(void) { calls++; return "%s"; }'
        self.command("patch", self.pids[2], self.compile("answer.c", counting % ("char", "own")))
        new = self.compile("answer.c", counting % ("long", "new"))
        self.refuse(THAW, "patch", *self.pids, "--", new, env=self.env,
                    saying=[f"process {self.pids[2]}", "'calls'", "Every process is as it was"])
        self.assertEqual(self.answers(), ["old", "old", "own"])

    def test_another_program_is_left_alone_and_a_fork_that_cannot_be_reached_stops_the_patch(self):
        self.write("other.c", OTHER)
        self.succeed(THAW.with_name("thaw-cc"), "other.c", "-o", "other")
        self.serve("worker", "other")
        self.assertIn("Patched 2 processes", self.command("patch", "--tree", self.pid, self.edit("new")))
        self.refuse(THAW, "patch", *self.pids, "--", self.edit("newer"), env=self.env, saying=["has no code from"])
        os.kill(self.pids[1], signal.SIGSTOP)
        self.addCleanup(os.kill, self.pids[1], signal.SIGKILL)
        while ") T " not in Path(f"/proc/{self.pids[1]}/stat").read_text():
            time.sleep(0.001)
        self.thaw_refuses("patch", "--revert", saying=[f"process {self.pids[1]}: it is stopped"])
        os.kill(self.pids[1], signal.SIGCONT)
        self.fork("deaf")
        self.thaw_refuses("patch", "--revert", saying=[f"process {self.pids[3]}: it is not listening"])
        self.assertEqual(self.answers(0, 1, 3), ["new"] * 3)

    @unittest.skipUnless(os.geteuid() == 0, "only root has rights to drop")
    def test_workers_that_have_dropped_their_rights(self):
        (self.work / "jail" / self.work.relative_to("/")).mkdir(parents=True)
        self.write("native.c", 'const char *native_word(void) { return "new"; }')
        self.succeed(CLANG, "-fPIC", "-c", "native.c")
        self.flags = (*self.flags, "-Wl,native.o")
        self.serve("nobody", "jailed", "jailed nobody", mode="packed")
        # Only the executable's symbol table has this name.
        new = self.compile("answer.c", "const char *native_word(void);"
                                       "const char *answer(void) { return native_word(); }")
        self.assertIn("calls under way cannot be seen", self.thaw("patch", "--", new).stderr)
        self.fork("jailed nobody")
        self.expect_all("new")
        self.command("patch", "--revert", *self.pids)
        self.expect_all("old")
        self.assertEqual(list((self.work / "jail").rglob("*.socket")), [])


class Interruptions(TreeCase):
    def hold_up(self, number):
        """Returns a command that waits for one process, while all the others have the patch; and the gate."""
        self.serve("worker", "worker")
        self.objects = [self.compile("gate.c", GATE),
                        self.compile("answer.c", "extern const char *word; const char *answer(void) { return word; }")]
        path = self.work / f"gate{self.pids[number]}"
        os.mkfifo(path)
        command = self.spawn(THAW, "patch", *self.pids, "--", *self.objects, stderr=subprocess.STDOUT)
        gate = path.open("w")
        self.addCleanup(gate.close)
        path.unlink()
        self.await_answers("new", *({0, 1, 2} - {number}))
        return command, gate

    def test_the_command_is_killed(self):
        command, gate = self.hold_up(2)
        self.fork()
        self.assertEqual(self.answers(3), ["new"])
        self.refuse(THAW, "patch", self.pids[1], "answer.c.o", env=self.env, saying=["another 'thaw patch' is at work"])
        command.kill()
        command.wait()
        gate.close()
        self.command("trim", self.pids[2])  # which waits until that worker has switched, and found the command gone
        self.await_answers("old")
        self.command("patch", *self.pids, "--", *self.objects)
        self.expect_all("new")

    def test_a_process_forks_while_its_patch_is_half_made(self):
        command, gate = self.hold_up(0)
        self.fork()
        self.assertEqual(self.answers(0, 3), ["old", "old"])
        gate.close()
        self.assertIn("Patched 4 processes", command.stdout.read())
        self.expect_all("new")
        self.command("patch", "--revert", *self.pids)
        self.expect_all("old")

    def test_a_worker_dies_and_another_takes_its_place(self):
        command, _ = self.hold_up(2)
        self.fork()
        os.kill(self.pids[2], signal.SIGKILL)
        self.assertIn(f"process {self.pids[2]} has ended meanwhile", command.stdout.read())
        self.assertEqual((command.wait(), self.answers(0, 1, 3)), (0, ["new"] * 3))
        self.thaw("patch", "--revert")
        self.assertEqual(self.answers(0, 1, 3), ["old"] * 3)

    def change_provisionally(self, request, seals=fcntl.F_SEAL_SHRINK):
        """Plays the command up to the verdict, and returns its connection, the verdict's file and the statuses."""
        verdict = os.memfd_create("verdict", os.MFD_ALLOW_SEALING)
        self.addCleanup(os.close, verdict)
        os.ftruncate(verdict, 4)
        fcntl.fcntl(verdict, fcntl.F_ADD_SEALS, seals)
        client, statuses = self.connect(), []
        with client.makefile("rb") as replies:
            for sent, passed in ((message(TAKE_PART), [verdict]), (request, [])):
                socket.send_fds(client, [sent], passed)
                status, size = struct.unpack("<8xiI", replies.read(16))
                replies.read(size)
                statuses.append(status)
        return client, verdict, statuses

    def test_a_revert_follows_the_verdict_when_the_command_has_gone(self):
        self.serve()
        self.thaw("patch", self.edit("new"))
        for is_committed in (False, True):
            client, verdict, statuses = self.change_provisionally(message(REVERT))
            self.fork()
            self.assertEqual((statuses, self.answers(0, len(self.pids) - 1)), ([0, 0], ["old", "old"]))
            if is_committed:
                os.pwrite(verdict, struct.pack("<I", 1), 0)
            client.close()
            if not is_committed:
                self.await_answers("new")
                self.assertIn("2 processes have this code already", self.command("patch", *self.pids, "answer.c.o"))
        self.command("patch", self.pids[2], "answer.c.o")
        self.command("patch", "--revert", self.pids[2])
        self.assertEqual(self.answers(), ["old", "new", "old"])
        self.thaw_refuses("patch", "--revert", saying=["no patch to revert"])
        self.assertNotEqual(self.change_provisionally(message(PATCH), seals=0)[2][0], 0)


class Watch(TreeCase):
    def test_top_and_trim(self):
        self.serve("worker", "worker", mode="packed")
        self.answers(1, 2)
        samples = json.loads(self.command("top", "--json", "--interval=1ms", *self.pids))["processes"]
        self.assertEqual({sample["pid"]: (sample["program"], sample["title"]) for sample in samples},
                         {pid: ("program", "" if pid == self.pid else "my server: a worker") for pid in self.pids})
        text = self.thaw("top", "--interval=1ms", "--tree").stdout
        self.assertRegex(text, rf"\Aprogram \(3 processes\): [^$]* {self.pids[2]} .* my server: a worker\n")
        self.assertRegex(text, r"\nresident +O2 +\d+ B +2 +0  answer\n")
        self.assertRegex(self.command("top", "--interval=1ms", self.pids[1]),
                         rf"\Aprogram \({self.pids[1]}\): .* \[my server: a worker\]\n")
        self.assertEqual(self.top()["pid"], self.pid)

        for pid in self.pids:
            self.await_pause(pid)
        results = json.loads(self.thaw("trim", "--tree", "--json").stdout)["processes"]
        self.assertEqual([result["pid"] for result in results], self.pids)
        self.assertRegex(self.command("top", "--interval=1ms", *self.pids), r"\n evicted .* 2 +2  answer\n")
        self.assertEqual(self.command("trim", *self.pids).count("whole process"), 3)

    def test_trace_sums_the_workers_also_those_that_come_and_go(self):
        self.serve("worker", "worker")
        tracer = self.spawn(THAW, "trace", "--json", "-o", "calls.json", self.pid, "--", "ans*", stderr=subprocess.PIPE)
        self.assertIn("1 method of 3 processes", tracer.stderr.readline())
        self.answers(0, 1, 1, 2)
        os.kill(self.pids[2], signal.SIGKILL)
        self.assertRegex(tracer.stderr.readline(), f"process {self.pids[2]}: .* its calls are left out")
        self.fork()
        while '"traced": true' not in self.command("top", "--json", "--interval=1ms", self.pids[3]):
            self.assertIsNone(tracer.poll())
        self.answers(3, 3, 3, 3)
        self.finish()
        summary = json.load(tracer.stdout)
        self.assertEqual((tracer.wait(), [method["calls"] for method in summary["methods"]]), (0, [7]))
        self.assertCountEqual(summary["pids"], [self.pids[number] for number in (0, 1, 3)])
        self.assertCountEqual([event["pid"] for event in self.read_json("calls.json")["traceEvents"]],
                              [self.pids[number] for number in (0, 1, 1, 3, 3, 3, 3)])

    @unittest.skipUnless(shutil.which("tmux"), "tmux is not installed")
    def test_on_a_terminal(self):
        self.serve("worker")
        self.open_terminal(f"{shlex.quote(str(THAW))} top --interval 0.1 --tree {self.pid}; read line")
        self.expect(rf"program \(2 processes\)[^$]* {self.pids[1]} .* my server: a worker")
        self.fork()
        self.expect(r"program \(3 processes\)")
        self.tmux("send-keys", "Tab")
        self.expect(rf"program \({min(self.pids)}\)")
        self.finish()
        self.expect("All the processes have ended")
