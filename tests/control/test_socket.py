"""Who can reach a process, and that no client can harm it. Every socket here is of a process that the test started."""
import os
import random
import shutil
import stat
import struct
import unittest
from pathlib import Path

from harness import LIB, THAW
from target import PATCH, STATUS, STOP_TRACING, TRACE, ControlCase, message

NOBODY = 65534

PART = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>
#include <pthread.h>
#include <unistd.h>
#include <sys/wait.h>
void handle(const char *line) {
    static int count, ends[2];
    if (!strcmp(line, "fork")) {
        pipe(ends);
        int child = fork();
        if (!child) { close(ends[1]); read(ends[0], &child, 1); _exit(0); }
        printf("%d\n", child);
    } else if (!strcmp(line, "reap")) {
        close(ends[1]);
        printf("%d\n", wait(NULL) > 0);
    } else if (!strcmp(line, "close")) {
        close_range(3, ~0u, 0);
        for (int i = 3; i < 960; i++) dup2(0, i);
        puts("closed");
    } else if (!strcmp(line, "leave")) {
        puts("left");
        pthread_exit(NULL);
    } else {
        printf("%d\n", ++count);
    }
}
"""
# Its threads do something before their routine, as a sanitizer's do.
SLOW_THREADS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
static void *(*routine)(void *);
static _Atomic int started;
static void *start(void *argument) { usleep(50000); started++; return routine(argument); }
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    routine = run;
    return ((typeof(&pthread_create))dlsym(RTLD_NEXT, "pthread_create"))(thread, attributes, start, argument);
}
int main(void) {
    int in_parent = started;
    if (!fork()) printf("%d %d\n", in_parent, started);
    wait(NULL);
}
"""


class Socket(ControlCase):
    def test_without_the_variable_there_is_no_socket_or_thread(self):
        self.start({"part.c": PART}, env={"THAW_CONTROL": ""})
        self.assertFalse(self.folder.exists())
        self.assertEqual(os.listdir(f"/proc/{self.pid}/task"), [str(self.pid)])
        for words in (["top"], ["trim"], ["trace", "*"], ["patch", "part.c.o"]):
            self.thaw_refuses(*words, saying=["THAW_CONTROL=1"])
        self.finish()
        self.thaw_refuses("trim", saying=["no such process"])

    def test_its_thread_has_started_before_the_program_can_fork(self):
        command = self.build({"slow.c": SLOW_THREADS})
        self.assertEqual(self.succeed(*command, env={**self.env, **self.program_env}), "1 2\n")

    def test_thaw_run_has_a_flag(self):
        command = self.build({"part.c": PART}, "object")
        self.launch([*command, "--control=0"], {"THAW_CONTROL": ""})
        self.assertFalse(self.folder.exists())
        self.launch([*command, "--control"], {"THAW_CONTROL": ""})
        self.assertEqual(self.method("handle")["module"], "main.c.o")
        self.refuse(*command, "--control", "--control=0", env=self.env, saying=["cannot be turned off"])

    def test_a_bad_value_is_reported_once_and_the_program_runs(self):
        for mode in ("mapped", "object"):
            command = self.build({"part.c": PART}, mode)
            for name in ("THAW_CONTROL", "THAW_TIER"):
                for value, complaint in {"2": rf"thaw: ignoring {name}=2: it must be .*\n", "0": "", "Off": ""}.items():
                    with self.subTest(mode, name=name, value=value):
                        done = self.attempt(*command, input="\n",
                                            env={**self.env, **self.program_env, "THAW_CONTROL": "", name: value})
                        self.assertEqual(done.stdout, "ready\n1\n")
                        self.assertRegex(done.stderr, rf"\A{complaint}\Z")
        self.assertFalse(self.folder.exists())

    def test_a_switch_may_be_a_word(self):
        command = self.build({"part.c": PART})
        for word in ("yes", "TRUE", " on\r"):
            done = self.attempt(*command, env={**self.env, **self.program_env, "THAW_CONTROL": word, "THAW_TIER": word,
                                               "THAW_DEBUG": word})
            self.assertEqual((done.stdout, done.stderr), ("ready\n", ""))
            self.folder.rmdir()

    def test_a_command_waits_for_a_process_that_is_not_listening_yet(self):
        self.start({"part.c": PART})
        with self.stopped(self.process):
            self.path_of(self.pid).unlink()
            trim = self.spawn(THAW, "trim", self.pid)
            self.await_pause(trim.pid)
        self.assertIn("resident code", trim.stdout.read())

    def test_garbage_and_idle_clients_leave_the_process_right(self):
        self.start({"part.c": PART})
        for _ in range(40):
            self.connect().sendall(message(PATCH, size=400 << 20)[:random.randint(1, 16)])
        self.assertIn(b"different versions", self.exchange(message(STATUS, version=2))[1])
        self.assertIn(b"not one of Thaw's", self.exchange(b"GET / HTTP/1.1\r\n\r\n")[1])
        self.assertIn(b"over the limit", self.exchange(message(PATCH, size=0xffffffff))[1])
        self.assertIn(b"malformed", self.exchange(message(PATCH, b"\0\1name\0\x7f"))[1])
        self.assertIn(b"no trace", self.exchange(message(STOP_TRACING))[1])
        self.assertIsNone(self.exchange(message(STATUS)[:-1]))
        self.assertEqual(self.exchange(message(TRACE, b"\0\2" + struct.pack("<2Q", 0, 0x7fff12345678)))[0], 0)
        chance = random.Random(1)
        for count in range(1, 201):
            noise = chance.randbytes(chance.randint(0, 300))
            self.exchange(chance.choice([noise, message(chance.randint(-1, 9), noise),
                                         message(PATCH, b"\0\1x.o\0\x40" + b"\x7fELF" + chance.randbytes(60))]))
            self.assertEqual(self.ask(), str(count))
        # One that leaves before its reply.
        with self.connect() as client:
            client.sendall(message(STATUS, b"\1\0"))
        self.assertLess(self.top()["process_bytes"], 200 << 20)
        self.assertEqual(self.ask(), "201")
        self.finish()

    def test_the_socket_is_private_and_goes_with_the_process(self):
        command = self.build({"part.c": PART})
        self.launch(command)
        self.assertEqual(stat.S_IMODE(self.folder.stat().st_mode), 0o700)
        self.assertEqual(stat.S_IMODE(self.path_of(self.pid).stat().st_mode), 0o600)

        child = int(self.ask("fork"))
        self.assertIn(f"program ({child})", self.succeed(THAW, "top", child, env=self.env))
        self.assertEqual(self.ask("reap"), "1")
        self.assertEqual(self.ask("close"), "closed")
        self.thaw("trim")
        self.assertEqual(self.ask(), "1")
        self.process.kill()
        self.process.wait()
        self.assertTrue(self.path_of(self.pid).exists())

        self.launch(command)
        self.assertEqual(list(self.folder.iterdir()), [self.path_of(self.pid)])
        self.process.stdin.write("leave\n")
        self.assertEqual(self.process.stdout.read(), "left\n")
        self.finish()
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_folder_that_others_can_use_is_refused(self):
        self.folder.mkdir()
        self.folder.chmod(0o777)
        done = self.attempt(*self.build({"part.c": PART}), env={**self.env, **self.program_env}, input="\n")
        self.assertEqual(done.stdout, "ready\n1\n")
        self.assertIn("other users can use this folder", done.stderr)
        self.assertEqual(list(self.folder.iterdir()), [])


@unittest.skipUnless(os.geteuid() == 0, "only root can be two users")
class AnotherUser(ControlCase):
    def setUp(self):
        super().setUp()
        self.work.chmod(0o755)
        shutil.copytree(LIB, self.work / "lib", symlinks=True)
        self.env["LD_LIBRARY_PATH"] = self.work / "lib"
        self.copy = shutil.copy(THAW, self.work)

    def test_permissions_and_then_credentials_keep_them_out(self):
        self.start({"part.c": PART})
        for _ in range(2):
            self.refuse(self.copy, "trim", self.pid, env=self.env, user=NOBODY, saying=["only the user that started"])
            self.folder.chmod(0o777)
            self.path_of(self.pid).chmod(0o777)
        self.assertEqual(self.ask(), "1")

    def test_credentials_keep_even_root_out(self):
        self.folder.mkdir(0o700)
        os.chown(self.folder, NOBODY, NOBODY)
        self.launch(self.build({"part.c": PART}), user=NOBODY)
        self.assertIn(b"only the user", self.exchange(message(STATUS))[1])
        self.assertIn("resident code", self.succeed(self.copy, "trim", self.pid, env=self.env, user=NOBODY))

    def test_a_set_gid_program_does_not_listen(self):
        program, = self.build({"part.c": PART})
        os.chown(program, 0, NOBODY)
        program.chmod(0o2755)
        self.launch([program])
        if f"\nGid:\t0\t{NOBODY}" not in Path(f"/proc/{self.pid}/status").read_text():
            self.skipTest("the bit has no effect here")
        self.assertFalse(self.folder.exists())
        self.assertEqual(os.listdir(f"/proc/{self.pid}/task"), [str(self.pid)])
