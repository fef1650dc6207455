"""Helpers in hosts that give up rights, inherit orphans, or unload."""
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import BIN, CLANG, LIB, ROOT, Case

PROGRAMS = Path(__file__).resolve().parent / "programs"
UNAVAILABLE = 77
NOBODY = 65534
NO_TIER, FIRST_TIER = "0", "1"


class HostCase(Case):
    def build(self, name):
        """Its helpers start through a script that adds their pid to `starts`."""
        self.succeed(CLANG, "-O1", f"-I{ROOT / 'include'}", f"-I{ROOT}", PROGRAMS / f"{name}.c",
                     f"-L{LIB}", "-lthaw", f"-Wl,-rpath,{LIB}", "-o", "host")
        self.work.chmod(0o755)
        (self.work / "jail").mkdir()
        script = self.write("helper", f'#!/bin/sh\necho $$ >> {self.work}/starts\n'
                            f'[ ! -p {self.work}/gate ] || cat {self.work}/gate\nexec {BIN}/thaw-jit "$@"\n')
        script.chmod(0o755)
        self.env = {**self.sanitizer(), "THAW_HELPER": str(script), "THAW_CACHE": "off"}

    def host(self, steps, *launcher):
        self.write("starts", "").chmod(0o666)
        done = self.attempt(*launcher, "./host", *steps.split(), env=self.env, timeout=120)
        if done.returncode == UNAVAILABLE:
            self.skipTest("this restriction needs root, or a newer kernel")
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.splitlines()

    def starts(self):
        return (self.work / "starts").read_text().split()

    def require_root(self):
        if os.geteuid():
            self.skipTest("only root has these rights to give up")


class Rights(HostCase):
    def setUp(self):
        super().setUp()
        self.require_root()
        self.build("rights")
        self.secret = self.write("private/secret.h", "int secret;\n")

    def test_a_helper_reads_nothing_that_its_host_cannot(self):
        can_nobody_run_it = all(folder.stat().st_mode & 1 for folder in (BIN / "thaw-jit").parents)
        for before, drop, owner, group, mode in (
            ("", "uid", 0, 0, 0o600), ("", "euid", 0, 0, 0o600), ("", "fsuid", 0, 0, 0o600),
            ("capabilities", "gid", 1234, 0, 0o060), ("join capabilities", "groups", 1234, 4321, 0o060),
            ("", "capabilities", 1234, 1234, 0o600), ("", "mounts", 0, 0, 0o600),
        ):
            with self.subTest(drop):
                if "uid" in drop and not can_nobody_run_it:
                    self.skipTest("other users cannot enter the build folder")
                os.chown(self.secret, owner, group)
                self.secret.chmod(mode)
                self.assertEqual(self.host(f"{before} include {drop} include"), ["read", "refused"])

    def test_a_host_that_can_run_nothing_has_no_helper(self):
        for drop in ("chroot", "no_files"):
            with self.subTest(drop):
                self.assertEqual(self.host(f"include {drop} include"), ["read", "no helper"])

    def test_each_change_takes_one_new_helper(self):
        for before, drop in (("", "no_new_privs"), ("seccomp", "seccomp"), ("", "network"), ("", "landlock"),
                             ("no_new_privs landlock", "landlock")):
            with self.subTest(drop, before=before):
                self.assertEqual(self.host(f"{before} include include {drop} include include"), ["read"] * 4)
                self.assertEqual(len(self.starts()), 2)


class Orphans(HostCase):
    EXPECTED = ["answer 42, wait -1, signals 0"]

    def test_a_subreaper_notices_no_helper(self):
        self.build("reaper")
        self.assertEqual(self.host(""), self.EXPECTED)

    def test_a_first_process_notices_no_helper(self):
        launcher = ["unshare", "--pid", "--fork", "--mount-proc"]
        if self.attempt(*launcher, "true").returncode:
            self.skipTest("this user cannot make a PID namespace")
        self.build("reaper")
        self.env["ASAN_OPTIONS"] = "detect_leaks=0"  # unshare cannot start the checker once its namespace has ended
        self.assertEqual(self.host("", *launcher), self.EXPECTED)


class FirstCalls(HostCase):
    def setUp(self):
        super().setUp()
        self.build("doors")

    def test_they_work_behind_every_door(self):
        for doors in ("close nofile", "nproc", "chroot", "uid nproc", "no_exec", "no_files", "ipc", "user ipc chroot",
                      "chroot gid uid close nofile nproc"):
            for steps in (f"{doors} call call", f"call {doors} call"):
                with self.subTest(steps):
                    self.assertEqual(self.host(steps), ["1", "2"])

    def test_they_work_without_system_v_calls(self):
        for doors in ("no_shmget", "no_shmat", "no_shmctl", "ipc no_shmget", "uid no_shmget no_shmat no_shmctl"):
            for steps in (f"no_new_privs {doors} call call", f"call no_new_privs {doors} call"):
                with self.subTest(steps):
                    self.assertEqual(self.host(steps), ["1", "2"])

    def test_without_system_v_calls_a_helper_that_has_gone_is_replaced(self):
        self.assert_helper_is_replaced("no_new_privs no_shmget no_shmat no_shmctl call pause call".split())

    def test_on_the_relay_a_helper_that_has_gone_is_replaced(self):
        self.assert_helper_is_replaced("no_new_privs no_shmget fork call pause call".split())

    def assert_helper_is_replaced(self, steps):
        self.write("starts", "")
        with subprocess.Popen(["./host", *steps], cwd=self.work, text=True, env={**os.environ, **self.env},
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
            self.assertEqual(host.stdout.readline(), "1\n")
            before = self.starts()
            os.kill(int(before[-1]), signal.SIGKILL)
            self.assertEqual(host.communicate("\n")[0], "2\n")
        self.assertEqual(len(self.starts()), len(before) + 1)

    def test_they_work_in_a_fork_child_behind_the_door(self):
        self.assertEqual(self.host("chroot uid close nofile fork call fork call"), ["1", "2"])

    def test_they_work_in_a_child_without_system_v_calls(self):
        for door in ("no_shmget", "no_shmat", "no_shmctl", "invalid_shmctl", "no_ipc"):
            for steps in (f"{door} fork call call", f"call fork {door} call"):
                with self.subTest(steps):
                    self.assertEqual(self.host(f"no_new_privs {steps}"), ["1", "2"])

    def test_they_work_in_descendants_that_ran_no_fork_handler(self):
        for fork in ("fork", "_Fork", "raw_fork", "clone"):
            for steps in (f"no_ipc call {fork} call {fork} call", f"{fork} {fork} no_ipc call call call"):
                with self.subTest(steps):
                    self.assertEqual(self.host(f"no_new_privs {steps}"), ["1", "2", "3"])

    def test_they_work_in_such_a_child_behind_every_door(self):
        for doors in ("close nofile", "nproc", "chroot", "uid nproc", "no_exec", "no_files", "ipc", "user ipc chroot",
                      "ipc pid", "network pid chroot gid uid close nofile nproc no_exec"):
            for steps in (f"no_ipc fork {doors} call call", f"no_ipc raw_fork call {doors} call"):
                with self.subTest(steps):
                    self.assertEqual(self.host(f"no_new_privs {steps}"), ["1", "2"])

    def test_they_work_in_such_a_child_of_a_parent_behind_the_door(self):
        self.assertEqual(self.host("ipc chroot gid uid close nofile no_new_privs no_ipc fork call call"), ["1", "2"])

    def test_they_work_in_a_child_that_the_starter_cannot_follow(self):
        self.assertEqual(self.host("ipc pid chroot call call"), ["1", "2"])

    def test_they_work_in_a_child_once_the_segments_are_used_up(self):
        self.assertEqual(self.host("ipc load no_segments call fork call tier"), ["1", "2", FIRST_TIER])

    def test_a_child_keeps_its_own_modules_off_the_relay(self):
        self.write("helper", f'#!/bin/sh\necho "$1" >> {self.work}/starts\nexec {BIN}/thaw-jit "$@"\n')
        self.assertEqual(self.host("ipc load no_segments fork call ipc load call"), ["1", "1"])
        self.assertEqual([way.partition("=")[0] for way in self.starts() if "--relayed" in way or "mailbox" in way],
                         ["--relayed", "--mailbox"])

    def test_a_load_without_shared_memory_is_eager(self):
        for doors in ("no_shmget", "no_shmat", "no_shmctl", "invalid_shmctl", "no_ipc", "ipc no_segments",
                      "ipc one_segment", "ipc two_segments", "load no_shmget fork"):
            with self.subTest(doors):
                self.assertEqual(self.host(f"no_new_privs {doors} load call fork call tier"), ["1", "2", NO_TIER])

    def test_such_a_load_can_be_of_source(self):
        self.write("a.c", "int a(void) { return 5; }")
        self.assertEqual(self.host("no_new_privs no_ipc load=a.c call tier"), ["5", NO_TIER])

    def test_such_a_load_can_come_from_a_pipe(self):
        self.write("a.ll", "define i32 @a() { ret i32 5 }")
        self.succeed(CLANG, "-c", "-emit-llvm", "a.ll")
        steps = "no_new_privs no_shmget load=/dev/stdin call tier"
        self.assertEqual(self.host(steps, "sh", "-c", 'cat a.bc | "$@"', "sh"), ["5", NO_TIER])

    def test_the_helper_behind_the_door_has_no_rights(self):
        self.assert_helper_has_no_rights("call gid uid call pause")

    def test_the_helper_on_the_relay_has_no_rights(self):
        self.assert_helper_has_no_rights("call no_shmget fork call pause")

    def assert_helper_has_no_rights(self, steps):
        self.require_root()
        self.write("starts", "")
        with subprocess.Popen(["./host", *steps.split()], cwd=self.work, text=True,
                              env={**os.environ, **self.env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
            self.assertEqual([host.stdout.readline() for _ in range(2)], ["1\n", "2\n"])
            lines = Path(f"/proc/{self.starts()[-1]}/status").read_text().splitlines()
            status = {name: rest.split() for name, _, rest in (line.partition(":") for line in lines)}
            starter = Path(f"/proc/{status['PPid'][0]}/exe")
            self.assertEqual(starter.resolve().name, "thaw-starter")
        self.assertEqual([status[name] for name in ("Uid", "Gid", "Groups", "CapPrm", "Seccomp")],
                         [[str(NOBODY)] * 4, [str(NOBODY)] * 4, [], ["0" * 16], ["2"]])
        wait_until(self, starter.exists, False)


class Relatives(HostCase):
    def setUp(self):
        super().setUp()
        self.build("relatives")

    def test_more_children_than_lines_call_at_once(self):
        self.assertEqual(self.host("crowd"), ["ok"])

    def test_children_that_are_killed_in_mid_call_keep_no_line(self):
        self.assertEqual(self.host("killed"), ["ok"])

    def test_children_that_are_stopped_in_mid_call_keep_no_line_and_go_on(self):
        self.assertEqual(self.host("stopped"), ["ok"])

    def test_none_can_choose_the_code_of_another(self):
        self.assertEqual(self.host("forge"), ["ok"])

    def test_a_child_inherits_no_mailbox_and_cannot_write_answers(self):
        self.assertEqual(self.host("ways_in"), ["ok"])


class CachedCode(HostCase):
    def test_a_method_that_loses_it_behind_the_door_gets_new_code(self):
        self.build("inlined")
        self.env |= {"THAW_CACHE": self.work / "cache", "THAW_WAIT": 1}
        self.assertEqual(self.host(""), ["11"])
        self.assertEqual(self.host("no_new_privs no_shmget fork"), ["17"])


def wait_until(case, question, answer):
    deadline = time.monotonic() + 120
    while question() != answer:
        case.assertLess(time.monotonic(), deadline)
        time.sleep(0.1)


class Unloads(HostCase):
    def test_none_starts_a_helper_and_yet_the_next_run_gains(self):
        self.build("unloads")
        self.env["THAW_CACHE"] = self.work / "cache"
        self.assertEqual(self.host("hot"), ["0 optimised"])
        for pid in self.starts():
            wait_until(self, Path(f"/proc/{pid}/exe").exists, False)
        self.assertEqual(self.host("hot"), ["3 optimised"])

    def test_none_waits_for_the_helper_of_a_first_call(self):
        self.build("unloads")
        self.assertEqual(self.host("waiting"), ["1 freed, result 42"])
