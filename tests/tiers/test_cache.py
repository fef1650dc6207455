"""The cache spares a second run the helper, and no state of it changes an answer."""
import os
import random
import resource
import signal
import subprocess

from harness import CLANG, THAW
from tiered import EVERY_TIER, NO_HELPER, PROGRAMS, TieredCase


class Cache(TieredCase):
    def setUp(self):
        super().setUp()
        self.cache = self.work / "deep/cache"
        self.command = self.lazy(PROGRAMS / "sums.c")
        self.succeed(CLANG, "-O2", PROGRAMS / "sums.c", "-o", "native")
        self.expected = self.succeed("./native")

    def run_cached(self, *flags, **env):
        command = [*self.command[:2], *flags, *self.command[2:]]
        return self.count(*command, env={"THAW_CACHE": self.cache, **env}, expected=self.expected)

    def entries(self):
        return sorted(self.cache.glob("*.thaw"))

    def test_a_second_run_needs_no_helper(self):
        self.assertEqual(self.run_cached()["jit_compiles"], 1)
        self.assertEqual(self.run_cached(**NO_HELPER)["cache_hits"], 1)
        self.assertEqual([self.cache.stat().st_mode & 0o77, self.entries()[0].stat().st_mode & 0o77], [0, 0])

    def test_another_helper_s_code_is_not_taken(self):
        helper = self.write("helper", f'#!/bin/sh\nexec {THAW.parent}/thaw-jit "$@"\n')
        helper.chmod(0o755)
        self.run_cached()
        self.assertEqual([self.run_cached(THAW_HELPER=helper)["cache_hits"] for _ in range(2)], [0, 1])

    def test_a_second_run_starts_optimised(self):
        first = self.run_cached(**EVERY_TIER)
        second = self.run_cached(THAW_LAZY=1, THAW_TIER=1, **NO_HELPER)
        self.assertEqual((second["optimised_methods"], second["first_tier_methods"], second["jit_compiles"]),
                         (first["optimised_methods"], 0, 0))

    def test_whatever_affects_the_code_is_in_the_key(self):
        for flags in ([], ["-O1"], ["-march=x86-64"]):
            self.assertEqual(self.run_cached(*flags)["cache_hits"], 0)
        self.write("main.c", '#include "value.h"\nint main(void) { return VALUE; }\n')
        for value in (3, 4, 3):
            self.write("value.h", f"#define VALUE {value}\n")
            self.assertEqual(self.attempt(THAW, "run", "main.c", env={"THAW_CACHE": self.cache}).returncode, value)
        self.assertEqual(len(self.entries()), 6)  # the source has one of its own

    def test_a_file_that_assembly_includes_is_read_again(self):
        value = self.work / "value"
        self.write("main.c", f'__asm__(".data; value: .incbin \\"{value}\\"; .text");\n'
                             "extern char value;\nint main(void) { return value; }\n")
        self.succeed(CLANG, "-fPIC", "-S", "-emit-llvm", "main.c", "-o", "main.ll")
        for byte in (3, 4):
            value.write_bytes(bytes([byte]))
            for name in ("main.c", "main.ll"):
                self.assertEqual(self.attempt(THAW, "run", name, env={"THAW_CACHE": self.cache}).returncode, byte)

    def test_the_default_folder(self):
        self.succeed(*self.command, env={"THAW_CACHE": "", "HOME": self.work, "XDG_CACHE_HOME": ""})
        self.succeed(*self.command, env={"THAW_CACHE": "", "XDG_CACHE_HOME": self.work / "xdg"})
        for value, home in (("off", "unused"), ("0", "unused"), ("No", "unused"), ("on", "asked")):
            self.succeed(*self.command, env={"THAW_CACHE": value, "XDG_CACHE_HOME": self.work / home})
        self.assertEqual({str(path.parent.relative_to(self.work)) for path in self.work.rglob("*.thaw")},
                         {".cache/thaw", "xdg/thaw", "asked/thaw"})

    def test_damaged_entries_are_ignored(self):
        chance = random.Random(1)
        self.run_cached(THAW_LAZY=1)
        for damage in range(6):
            for entry in self.entries():
                content = bytearray(entry.read_bytes())
                at = chance.randrange(len(content))
                content[at:at + (1 if damage % 2 else len(content))] = [content[at] ^ 0x10]
                entry.write_bytes(content)
            self.assertGreater(self.run_cached(THAW_LAZY=1)["jit_compiles"], 0)
        self.run_cached(THAW_LAZY=1, **NO_HELPER)

    def test_what_another_user_could_have_written_is_ignored(self):
        def link_away(entry):
            entry.symlink_to(entry.rename(self.work / "elsewhere"))

        changes = [lambda entry: entry.chmod(0o660), link_away, lambda _: self.cache.chmod(0o777)]
        if not os.geteuid():
            changes.insert(0, lambda entry: os.chown(entry, 12345, -1))
        else:
            with self.subTest("another owner"):
                self.skipTest("only root can give a file away")
        for change in changes:
            self.run_cached()
            change(self.entries()[0])
            self.assertEqual(self.run_cached()["cache_hits"], 0)

    def test_a_disk_that_takes_nothing_costs_only_speed(self):
        def limit_files():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        self.assertEqual(self.succeed(*self.command, env={**EVERY_TIER, "THAW_CACHE": self.cache},
                                      preexec_fn=limit_files), self.expected)
        self.cache = self.write("file", "") / "cache"
        self.assertGreater(self.run_cached(**EVERY_TIER)["optimised_methods"], 0)

    def test_it_stays_within_its_size(self):
        self.run_cached()
        size, bystander = self.entries()[0].stat().st_size, self.write("deep/cache/notes.txt", "x" * 100000)
        for number in range(5):
            self.run_cached(f"-DRUN={number}", THAW_CACHE_SIZE=3 * size)
        self.assertEqual(len(self.entries()), 3)
        self.assertTrue(bystander.exists())
        self.assertEqual(self.run_cached("-DRUN=4")["cache_hits"], 1)

    def test_eight_processes_share_it_and_some_die_in_mid_write(self):
        """The helper writes a lazy module's code, so the doomed ones have it run with a writev() that dies halfway."""
        self.succeed(CLANG, "-shared", "-fPIC", PROGRAMS / "torn_write.c", "-o", "torn.so")
        preload = f"{self.sanitizer()['LD_PRELOAD']} {self.work}/torn.so"
        helper = self.write("helper", f'#!/bin/sh\nLD_PRELOAD="{preload}" exec {THAW.parent}/thaw-jit "$@"\n')
        helper.chmod(0o755)
        deaths = [{"LD_PRELOAD": preload, "TORN_WRITE": 1}, {"THAW_HELPER": helper, "TORN_WRITE": 2},
                  {"THAW_HELPER": helper, "TORN_WRITE": 5}]

        def start(env):
            env = {**os.environ, **EVERY_TIER, "THAW_THRESHOLD": 50, "THAW_CACHE": self.cache, "TORN_MARKS": self.work,
                   **env}
            return subprocess.Popen(self.command, env={name: str(value) for name, value in env.items()}, cwd=self.work,
                                    stdout=subprocess.PIPE, text=True)

        with start(deaths[0]) as first:
            self.assertEqual(first.wait(), -signal.SIGKILL)
        for wave in ([*deaths, *deaths, {}, {}], [{}] * 8):
            for env, process in [(env, start(env)) for env in wave]:
                output = process.communicate(timeout=240)[0]
                if process.returncode != -signal.SIGKILL or env is not deaths[0]:
                    self.assertEqual((process.returncode, output), (0, self.expected))
        self.assertGreater(len(list(self.work.glob("torn-*"))), 1, "no helper died")
        self.assertGreater(self.run_cached(THAW_LAZY=1, THAW_TIER=1, **NO_HELPER)["optimised_methods"], 0)
