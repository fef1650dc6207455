"""How fast a packed server is in its steady state."""
import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from measure import Command, Comparison, Outcome, compare, interleave
from nginx_build import nginx
from report import Group, Row, ratio_row
from workshop import Workshop

ROUNDS, CONNECTIONS, PAGE_BYTES = 41, 64, 612
CONFIGURATION = """daemon off; worker_processes 1; pid nginx.pid; events {{}}
    http {{ access_log off; keepalive_requests 1000000; server {{ listen 127.0.0.1:{port}; root .; }} }}"""
# The server and its client each have a core of their own.
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


@dataclass
class Server:
    pid: int
    port: int

    def load(self, seconds: int) -> Command:
        return Command(["taskset", "-c", CLIENT_CORE, "wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s",
                        f"http://127.0.0.1:{self.port}/index.html"])

    def await_listening(self) -> None:
        for _ in range(5000):
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    probe.sendall(b"GET /index.html HTTP/1.0\r\n\r\n")
                    probe.recv(1)
                    return
            time.sleep(0.002)
        sys.exit("bench: nginx does not listen")

    def worker_seconds(self) -> float:
        worker = int(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())
        return int(Path(f"/proc/{worker}/schedstat").read_text().split()[0]) / 1e9


@contextlib.contextmanager
def serving(program: object, **env: str) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)  # root's workers are nobody's
        Path(folder, "logs").mkdir()
        Path(folder, "index.html").write_text("x" * PAGE_BYTES)
        Path(folder, "nginx.conf").write_text(CONFIGURATION.format(port=port))
        with subprocess.Popen(["taskset", "-c", str(SERVER_CORE), str(program), "-p", folder, "-e", "stderr", "-c",
                               "nginx.conf"], env={"PATH": os.environ["PATH"], **env}) as master:
            try:
                server = Server(master.pid, port)
                server.await_listening()
                yield server
            finally:
                master.terminate()


class Load(Command):
    """A second of wrk against a new server. The outcome has wrk's report and the worker's CPU time."""

    def run(self) -> Outcome:
        with serving(self.words[0]) as server:
            before = server.worker_seconds()
            outcome = server.load(1).run()
            if re.search("Socket errors|Non-2xx", outcome.output):
                sys.exit(f"{outcome.output}bench: requests to {self.words[0]} failed")
            return Outcome(outcome.output, outcome.wall, server.worker_seconds() - before)


def requests_a_second(run: Outcome) -> float:
    return float(re.findall(r"Requests/sec: *(\S+)", run.output)[0])


def microseconds_a_request(run: Outcome) -> float:
    return run.cpu * 1e6 / int(re.findall(r"(\d+) requests in", run.output)[0])


def pack_for_steady_state(workshop: Workshop, program: Path) -> Path:
    profile = program.with_name("steady.profile")
    profile.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as sockets, \
            serving(program, THAW_CONTROL="1", THAW_CONTROL_DIR=sockets) as server, \
            subprocess.Popen(list(map(str, server.load(3).words)), stdout=subprocess.DEVNULL):
        Command([workshop.thaw, "profile", "--duration", 2, "-o", profile, server.pid],
                {"THAW_CONTROL_DIR": sockets}).run()
    return workshop.pack(program, "steady", "--keep", profile)


def measure(workshop: Workshop) -> Iterator[Row]:
    programs = nginx(workshop, "native"), pack_for_steady_state(workshop, nginx(workshop, "linked"))
    native, packed = interleave([Load([program]) for program in programs], ROUNDS)
    rates = compare(native, packed, requests_a_second)
    yield ratio_row("nginx's requests a second, native against packed with its profile",
                    Comparison(rates.theirs, rates.ours, rates.ratio), "", 1.02)
    yield ratio_row("The worker's CPU time for a request", compare(packed, native, microseconds_a_request), "µs")


GROUP = Group("serving", "A server under load", f"""
    Debian's nginx with one worker serves a file of {PAGE_BYTES} bytes to `wrk`, over {CONNECTIONS} connections on
    loopback. Each has a core of its own. The peer is the `clang -O2` build, and the profile is from `thaw profile`
    under the same load. Each of {ROUNDS} pairs of runs starts both servers anew and loads them for a second. The first
    ratio is the peer's rate over Thaw's, so that in both rows less is better.
    """, measure)
