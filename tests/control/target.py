"""A running program to control. It answers each line on its standard input with one line."""
import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

from harness import BIN, LIB, THAW, Case

STATUS, TRACE, STOP_TRACING, PATCH, REVERT = 1, 3, 5, 6, 7

# The loop lies in an object of its own, so that a patch to the other leaves it alone.
MAIN = r"""
#include <stdio.h>
#include <string.h>
#ifdef __cplusplus
extern "C"
#endif
void handle(const char *line);
int main(void) {
    char line[256];
    puts("ready");
    for (fflush(stdout); fgets(line, sizeof line, stdin); fflush(stdout)) {
        line[strcspn(line, "\n")] = 0;
        handle(line);
    }
    return 0;
}
"""


def message(kind, payload=b"\0\0", version=1, size=None):
    return struct.pack("<4sIiI", b"TCTL", version, kind, len(payload) if size is None else size) + payload


class ControlCase(Case):
    flags: tuple[str, ...] = ("-O2",)

    def setUp(self):
        super().setUp()
        self.folder = self.work / "sockets"
        self.env = {"THAW_CONTROL_DIR": self.folder}
        # With sanitizers in libthaw, a program that has none must start with their runtime. The leak checker
        # cannot follow the pointers in the pager's memory.
        runtimes = re.findall(r"libasan\S* => (\S+)", self.succeed("ldd", LIB / "libthaw.so.1"))
        self.program_env = {"THAW_CONTROL": 1, "LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}

    def compile(self, name, text, *flags):
        """Returns the object."""
        self.write(name, text)
        compiler = [THAW, "compile"] if self.mode == "object" else [BIN / "thaw-cc", "-c"]
        self.succeed(*compiler, *self.flags, *(["-fPIC"] if self.mode == "library" else []), *flags, name,
                     "-o", f"{name}.o")
        return f"{name}.o"

    def build(self, sources, mode="mapped"):
        """Returns the command. `mode` is object, mapped, packed or library."""
        self.mode = mode
        if not any(" main(" in text for text in sources.values()):
            sources = {"main.c": MAIN, **sources}
        first, *rest = [self.compile(name, text) for name, text in sources.items()]
        cxx = any(name.endswith(".cpp") for name in sources)
        linker = BIN / ("thaw-c++" if cxx else "thaw-cc")
        if mode == "object":
            return [THAW, "run", first, *rest, *(["-lstdc++"] if cxx else [])]
        if mode == "library":
            self.succeed(linker, "-shared", *rest, "-o", "libpart.so")
            rest = [self.work / "libpart.so"]
        self.succeed(linker, *self.flags, first, *rest, "-o", "program")
        if mode == "packed":
            self.succeed(THAW, "pack", "program", "-o", "program")
        return [self.work / "program"]

    def spawn(self, *command, env=None, **options):
        clean = {name: value for name, value in os.environ.items() if not name.startswith("THAW_")}
        added = {name: str(value) for name, value in {"THAW_CACHE": "off", **self.env, **(env or {})}.items()}
        process = subprocess.Popen([str(word) for word in command], env={**clean, **added}, cwd=self.work, text=True,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def launch(self, command, env=None, **options):
        self.process = self.spawn(*command, env={**self.program_env, **(env or {})}, **options)
        self.pid = self.process.pid
        self.assertEqual(self.process.stdout.readline(), "ready\n")

    def start(self, sources, mode="mapped", env=None):
        self.launch(self.build(sources, mode), env)

    def start_objects(self, *objects):
        (self.work / "program").unlink(missing_ok=True)
        self.succeed(BIN / "thaw-cc", self.compile("main.c", MAIN), *objects, "-o", "program")
        self.launch([self.work / "program"])

    def ask(self, line=""):
        self.process.stdin.write(line + "\n")
        answer = self.process.stdout.readline()
        self.assertTrue(answer, f"the program has ended: {self.process.poll()}")
        return answer.rstrip("\n")

    def finish(self):
        self.process.stdin.close()
        self.assertEqual(self.process.wait(timeout=60), 0)

    @contextlib.contextmanager
    def stopped(self, process):
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        yield
        process.send_signal(signal.SIGCONT)

    def await_pause(self, pid):
        """Returns once a command sleeps or has ended, which it first does after trying to connect."""
        while Path(f"/proc/{pid}/stat").read_text().rsplit(") ")[-1][0] not in "SZ":
            time.sleep(0.001)

    def thaw(self, verb, *words):
        """Returns how a verb that must succeed on the process ended."""
        done = self.attempt(THAW, verb, self.pid, *words, env=self.env)
        self.assertEqual(done.returncode, 0, f"{done.args}\n{done.stdout}\n{done.stderr}")
        return done

    def thaw_refuses(self, verb, *words, saying):
        return self.refuse(THAW, verb, self.pid, *words, env=self.env, saying=saying)

    def top(self):
        return json.loads(self.thaw("top", "--json", "--interval", "1ms").stdout)

    def method(self, name):
        found, = [method for method in self.top()["methods"] if method["name"] == name]
        return found

    def tmux(self, *words):
        return self.succeed("tmux", "-u", "-f", "/dev/null", "-S", self.work / "tmux", *words,
                            env={**self.env, "LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"})

    def expect(self, pattern):
        """Waits until the screen matches."""
        deadline = time.monotonic() + 40
        while time.monotonic() < deadline:
            screen = self.tmux("capture-pane", "-p")
            try:
                return self.assertRegex(screen, pattern)
            except AssertionError:
                time.sleep(0.05)
        self.assertRegex(screen, pattern)

    def open_terminal(self, command):
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", command)
        self.addCleanup(self.tmux, "kill-server")

    def path_of(self, pid):
        return self.folder / f"{pid}.socket"

    def connect(self):
        client = socket.socket(socket.AF_UNIX)
        self.addCleanup(client.close)
        client.connect(str(self.path_of(self.pid)))
        client.settimeout(60)
        return client

    def exchange(self, request):
        """Returns the reply's status and payload, or None if the connection was just closed."""
        with self.connect() as client, client.makefile("rb") as replies:
            try:
                client.sendall(request)
                client.shutdown(socket.SHUT_WR)
            except (BrokenPipeError, ConnectionResetError):
                pass
            try:
                header = replies.read(16)
            except ConnectionResetError:
                return None
            return (struct.unpack("<8xi4x", header)[0], replies.read(struct.unpack("<12xI", header)[0])) \
                if header else None
