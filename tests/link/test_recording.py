"""THAW_PROFILE lists a method as soon as it runs, whatever becomes of the process."""
import os
import signal
import subprocess
import unittest

from harness import THAW
from linking import CC, LinkCase

HEADER = "# thaw profile 1\n"

# Does what each argument says, in turn.
STEPS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define METHOD __attribute__((noinline))
#define ON(word) if (!strcmp(*argv, word))
METHOD void serve(void) { puts("served"); }
METHOD static void reply(void) { puts("replied"); }
METHOD void unused(void) { puts("unused"); }
int main(int argc, char **argv) {
    setbuf(stdout, NULL);
    while (*++argv) {
        int status;
        ON("serve") serve();
        ON("reply") reply();
        ON("worker") if (fork()) return wait(&status) < 0 || WEXITSTATUS(status);
        ON("daemon") if (fork()) return 0;
        ON("drop") if (chroot("/usr") || setuid(65534)) return 1;
        ON("close") close_range(3, ~0u, 0);
        ON("wait") getchar();
        ON("empty") truncate("hot", 0);
        ON("overwrite") dprintf(open("hot", O_WRONLY | O_TRUNC), "%0200d", 0);
        ON("plugin") ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "extend"))();
        ON("descriptors") printf("%d\n", dup(0));
        ON("_exit") _exit(0);
        ON("kill") raise(SIGKILL);
        ON("exec") execlp("true", "true", NULL);
    }
}
"""


class Recording(LinkCase):
    def setUp(self):
        super().setUp()
        self.succeed(CC, "-O2", "-w", self.write("steps.c", STEPS), "-o", "steps")
        self.profile = self.work / "hot"

    def record(self, steps, command=("./steps",), profile="hot"):
        done = self.attempt(*command, *steps.split(), env={"THAW_PROFILE": profile})
        self.assertIn(done.returncode, (0, -signal.SIGKILL))
        return done

    def listed(self, path=None):
        text = (path or self.profile).read_text()
        self.assertTrue(text.startswith(HEADER))
        return {line.split()[0] for line in text.splitlines() if line and not line.startswith("#")}

    def test_every_way_to_end(self):
        self.succeed(THAW, "pack", "steps", "-o", "packed")
        self.succeed(THAW, "compile", "-O2", "-w", "steps.c", "-o", "steps.o")
        for command in (["./steps"], ["./packed"], [THAW, "run", "steps.o", "--"]):
            for steps in ("serve _exit", "serve kill", "serve exec", "worker close serve _exit", "worker serve kill"):
                with self.subTest(steps, command=command):
                    self.assertEqual(self.record(steps, command).stderr, "")
                    self.assertEqual(self.listed(), {"main", "serve"})
                    self.profile.unlink()

    @unittest.skipUnless(os.geteuid() == 0, "only root has rights to drop")
    def test_dropping_rights(self):
        for steps in ("worker drop serve", "drop serve"):
            with self.subTest(steps):
                self.assertEqual(self.record(steps).stderr, "")
                self.assertEqual(self.listed(), {"main", "serve"})
                self.profile.unlink()

    def test_the_file_of_a_killed_process_packs_and_does_not_grow(self):
        self.record("reply kill")
        size = self.profile.stat().st_size
        self.succeed(THAW, "pack", "--keep", "hot", "steps", "-o", "packed")
        self.assertEqual({name for name, state in self.states("packed").items() if state == "mapped"},
                         {"main", "reply"})
        self.record("serve kill")
        self.assertEqual((self.listed(), self.profile.stat().st_size), ({"main", "reply", "serve"}, size))

    def test_the_last_process_to_leave_tidies(self):
        self.library("plugin", "void extend(void) {} void idle(void) {}")
        self.write("hot", HEADER + "earlier")
        self.record("worker plugin reply kill")
        self.assertEqual(self.profile.read_text(), HEADER + "earlier\nextend\nmain\nreply\tsteps.c\n")

    def test_an_exit_leaves_the_file_in_place_for_those_that_still_run(self):
        env = {**os.environ, "THAW_PROFILE": "hot"}
        with subprocess.Popen(["./steps", "daemon", "wait", "serve", "kill"], cwd=self.work, env=env,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            self.assertEqual(server.wait(), 0)
            self.record("reply")
            self.assertEqual(server.communicate()[0], b"served\n")
        self.assertEqual(self.listed(), {"main", "reply", "serve"})

    def test_a_file_that_changes_meanwhile_harms_nobody(self):
        self.assertEqual(self.record("empty serve").stdout, "served\n")
        self.assertEqual(self.listed(), {"main", "serve"})
        done = self.record("overwrite reply")
        self.assertEqual((done.stdout, self.profile.read_text()), ("replied\n", "0" * 200))
        self.assertIn("not a profile", done.stderr)

    def test_no_descriptor_is_kept(self):
        self.assertEqual(self.record("descriptors").stdout, "3\n")

    def test_a_file_for_each_process(self):
        self.record("worker serve", profile="%p.txt")
        self.assertEqual([self.listed(path) for path in self.work.glob("*.txt")], [{"main", "serve"}] * 2)

    def test_a_pipe_gets_the_profile_at_the_exit(self):
        self.assertEqual(self.record("serve", profile="/dev/stderr").stderr, HEADER + "main\nserve\n")

    def test_a_file_that_cannot_be_made_is_reported_at_once(self):
        done = self.record("serve kill", profile="missing/hot")
        self.assertEqual(done.stdout, "served\n")
        self.assertIn("missing/hot", done.stderr)
