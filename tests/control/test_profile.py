"""thaw profile records what runs in a process and its descendants while it is watching, and nothing else."""
import os
import signal
import subprocess
import unittest

from harness import THAW
from target import ControlCase

PART = r"""
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define METHOD __attribute__((noinline))
#define ON(word) if (!strcmp(line, word))
METHOD void prepare(void) { puts("prepared"); }
METHOD static void serve(void) { puts("served"); }
METHOD void work(void) { puts("worked"); }
METHOD void pass_by(void) { puts("passed"); }
void handle(const char *line) {
    static int ends[2];
    ON("prepare") prepare();
    ON("serve") serve();
    ON("work") write(ends[1], "", 1);
    ON("pass by") {
        if (!fork()) pass_by(), fflush(stdout), raise(SIGKILL);
        wait(NULL);
    }
    if (!strncmp(line, "worker", 6) && !pipe(ends) && !fork()) {
        if (line[6] && (chroot("/usr") || setuid(65534))) _exit(1);
        close(ends[1]);
        printf("%d\n", getpid());
        for (char byte; fflush(stdout), read(ends[0], &byte, 1) == 1;) work();
        _exit(0);
    }
}
"""


class Profile(ControlCase):
    flags = ("-O2", "-w")

    def watch(self, *words, count=1):
        command = self.spawn(THAW, "profile", *(words or [self.pid]), stderr=subprocess.PIPE)
        self.assertRegex(command.stderr.readline(), rf"^Recording {count} process")
        return command

    def names(self, command):
        command.send_signal(signal.SIGINT)
        lines = command.stdout.read().splitlines()
        self.assertEqual((command.wait(), lines[0]), (0, "# thaw profile 1"))
        return {line.split()[0] for line in lines[1:]}

    def start_worker(self, line):
        self.succeed(THAW, "trim", self.ask(line), env=self.env)  # waits until it listens

    def test_start_up_code_is_left_out(self):
        for mode in ("mapped", "packed", "library", "object"):
            with self.subTest(mode):
                self.start({"part.c": PART}, mode)
                self.assertEqual((self.ask("prepare"), self.ask("serve")), ("prepared", "served"))
                for line in ("serve", "prepare"):
                    self.await_pause(self.pid)
                    command = self.watch()
                    self.ask(line)
                    self.assertEqual(self.names(command) - {"main"}, {"handle", line})
                self.finish()

    def test_a_method_that_is_under_way_counts(self):
        for mode in ("mapped", "packed"):
            with self.subTest(mode):
                self.start({"part.c": PART}, mode)
                self.await_pause(self.pid)
                self.assertEqual(self.names(self.watch()), {"main"})

    def test_workers_and_children_that_die(self):
        self.start({"part.c": PART})
        self.start_worker("worker")
        command = self.watch(count=2)
        self.assertEqual((self.ask("work"), self.ask("pass by")), ("worked", "passed"))
        self.assertEqual(self.names(command) - {"main"}, {"handle", "work", "pass_by"})

    @unittest.skipUnless(os.geteuid() == 0, "only root has rights to drop")
    def test_a_worker_that_has_dropped_its_rights(self):
        self.start({"part.c": PART})
        self.start_worker("worker of nobody's")
        command = self.watch(count=2)
        self.assertEqual(self.ask("work"), "worked")
        self.assertEqual(self.names(command) - {"main"}, {"handle", "work"})

    def test_it_adds_to_a_file_beside_the_variable_and_ends_with_the_process(self):
        self.start({"part.c": PART}, env={"THAW_PROFILE": "all"})
        self.ask("prepare")
        self.write("steady", "# thaw profile 1\nearlier\n")
        command = self.watch("-o", "steady", self.pid)
        self.thaw_refuses("profile", saying=["being profiled already"])
        self.ask("serve")
        self.finish()
        self.assertEqual(command.wait(), 0)
        steady, whole = (set((self.work / name).read_text().splitlines()[1:]) - {"main"} for name in ("steady", "all"))
        self.assertEqual(steady, {"earlier", "handle", "serve\tpart.c"})
        self.assertEqual(whole, {"handle", "prepare", "serve\tpart.c"})

    def test_a_duration_and_mistakes(self):
        self.start({"part.c": PART})
        self.assertTrue(self.thaw("profile", "--duration", "1ms").stdout.startswith("# thaw profile 1\n"))
        self.thaw_refuses("profile", "--duration", "0", saying=["above 0"])
        self.thaw_refuses("profile", "-o", "part.c", saying=["part.c: not a profile"])
        self.thaw_refuses("profile", "seven", saying=["not a PID"])
        self.refuse(THAW, "profile", saying=["no process given"])
        self.launch([self.work / "program"], {"THAW_CONTROL": ""})
        self.thaw_refuses("profile", saying=["THAW_CONTROL=1"])
