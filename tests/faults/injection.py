"""Runs a command once for each allocation and each system call that it makes, with that one failing.

Where LLVM or a linker has to start for every run, or a scan of memory repeats a call, CI tries a part of them.
Set FAULTS=all to try them all.
"""
import os
import re
from collections import Counter, namedtuple

from harness import BUILD, ROOT, Case

HERE = BUILD / "tests/faults"
SAMPLE = ROOT / "tests/formats/sample.c"

# How each call can really fail. The rest cannot, or like close() and munmap() do their work even so.
ERRORS = {name: error for error, names in {
    "ENOMEM": "mmap mremap mprotect madvise execve poll ppoll sendmsg recvmsg sendto recvfrom process_vm_readv",
    "EMFILE": "open openat memfd_create pipe2 socket socketpair dup2 accept4",
    "EIO": "read pread64 fstat stat newfstatat statx getdents64 readlink fsync fchmod fchown chmod ftruncate getcwd",
    "ENOSPC": "write writev pwrite64 rename renameat renameat2 mkdir",
    "EAGAIN": "clone clone3 vfork connect",
    "ENOLCK": "flock",
}.items() for name in names.split()}

# A scan of memory makes these for each mapping, hundreds of times in a run.
SCANS_MEMORY = re.compile(r"^(pread64|process_vm_readv)|MADV_POPULATE_READ")
SCAN_SAMPLING = 23

# `held` counts the allocations that were never freed, and `files` has the contents of those in the test's folder.
Run = namedtuple("Run", "status stdout stderr files allocations held")


class FaultCase(Case):
    def run_with(self, command, env, allocation=0, tracing=()):
        report = self.work / "faults/allocations"
        report.parent.mkdir(exist_ok=True)
        report.unlink(missing_ok=True)
        preload = f"LD_PRELOAD={HERE}/libfailing-malloc.so"
        start = ["strace", "-o", report.with_name("trace"), "-E", preload, *tracing] if tracing else ["env", preload]
        done = self.attempt(*start, *command, timeout=120, env={
            "FAIL_ALLOCATION": allocation, "ALLOCATIONS": report, "MALLOC_PERTURB_": 165, "THAW_CACHE": "off", **env})
        made, held = map(int, report.read_text().split()) if report.exists() else (0, 0)
        return Run(done.returncode, done.stdout, done.stderr, self.files(), made, held)

    def traced_calls(self):
        """Each failable call between the marks, as its name and its number among the calls of that name."""
        seen, is_started = Counter(), False
        for line in (self.work / "faults/trace").read_text(errors="replace").splitlines():
            name = line.partition("(")[0]
            seen[name] += 1
            is_started |= '"faults start"' in line
            if '"faults end"' in line:
                return
            if is_started and name in ERRORS and not line.startswith(("write(1,", "write(2,")):
                yield name, seen[name], line

    def files(self):
        return {path.name: path.read_bytes() for path in self.work.iterdir() if path.is_file()}

    def restore(self, files):
        for name in self.files():
            if name not in files:
                (self.work / name).unlink()
        for name, content in files.items():
            (self.work / name).write_bytes(content)

    def for_each_fault(self, command, env, check, one_in=1):
        """Calls check(run, clean) after each faulted run. It returns whether the fault had an effect; some must."""
        before = self.files()
        clean = self.run_with(command, env, tracing=["-q"])
        self.assertEqual(clean.status, 0, clean.stderr)
        step = 1 if os.environ.get("FAULTS") == "all" else one_in
        faults = [(f"allocation {number}", number, ()) for number in range(1, clean.allocations + 1, step)]
        calls = list(self.traced_calls())
        scanning = [call for call in calls if SCANS_MEMORY.search(call[2])]
        left_out = set() if os.environ.get("FAULTS") == "all" else set(scanning) - set(scanning[::SCAN_SAMPLING])
        faults += [(line, 0, ["-e", f"inject={name}:error={ERRORS[name]}:when={number}"])
                   for name, number, line in calls if (name, number, line) not in left_out]
        noticed = 0
        for name, allocation, tracing in faults:
            with self.subTest(fault=name):
                self.restore(before)
                noticed += check(self.run_with(command, env, allocation, tracing), clean)
        self.assertGreater(noticed, 0)
        print(f"{len(faults)} faults, of which {noticed} had an effect")

    def survive_faults(self, *command, env=None, one_in=1, may_keep=1, prints_at_end=False):
        """Each run either does all that the clean one does, or says why not and changes no file. None holds more than
        `may_keep` allocations beyond the clean one's: a tool keeps its message."""
        before = self.files()

        def check(run, clean):
            self.assertIn(run.status, (0, 1), run.stderr)
            self.assertEqual(run.stdout, "" if run.status and prints_at_end else clean.stdout)
            self.assertLessEqual(run.held, clean.held + may_keep, run.stderr)
            self.assertTrue(run.files == (before if run.status else clean.files), f"{sorted(run.files)} {run.stderr}")
            if run.status:
                self.assertRegex(run.stderr, r"error: \S")
                self.assertNotRegex(run.stderr, "damaged|malformed")
            return run.status

        self.for_each_fault(command, env or {}, check, one_in)
