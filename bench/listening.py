"""What THAW_CONTROL=1 costs a process to which nobody connects."""
import statistics
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Callable, Iterator, Sequence

import applications
from applications import read_rollup
from report import Group, Row, limit_row
from workshop import PROGRAMS, Workshop

ROUNDS = 9
SETTLING_SECONDS = 0.6


def rollups(server: Path, control: int) -> list[dict[str, int]]:
    """The master's and the worker's."""
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
            [server], env={"THAW_CONTROL": str(control), "THAW_CONTROL_DIR": folder},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE) as master:
        assert master.stdout
        worker = int(master.stdout.readline())
        time.sleep(SETTLING_SECONDS)
        return [read_rollup(master.pid), read_rollup(worker)]


def redis_rollups(server: Path, control: int) -> list[dict[str, int]]:
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(
            [server, "--port", "0", "--unixsocket", applications.REDIS_SOCKET], cwd=folder, stdout=subprocess.DEVNULL,
            env={"THAW_CONTROL": str(control), "THAW_CONTROL_DIR": folder}) as redis:
        try:
            applications.redis_connect(Path(folder)).close()
            time.sleep(SETTLING_SECONDS)
            return [read_rollup(redis.pid)]
        finally:
            redis.kill()


def rows(names: Sequence[str], sample: Callable[[int], list[dict[str, int]]]) -> Iterator[Row]:
    rounds = [(sample(1), sample(0)) for _ in range(ROUNDS)]
    for index, process in enumerate(names):
        for name, kind in (("RSS", "Rss"), ("private memory", "Anonymous")):
            growth = statistics.median(on[index][kind] - off[index][kind] for on, off in rounds)
            yield limit_row(f"{process}: growth in {name}", growth, "KiB", 100)


def measure(workshop: Workshop) -> Iterator[Row]:
    yield from rows(["Redis"], partial(redis_rollups, applications.redis(workshop).linked))
    server = workshop.program("forking_server", "linked", [PROGRAMS / "forking_server.c"], ["-O2"]).path
    yield from rows(["A program that does nothing", "Its fork child"], partial(rollups, server))


GROUP = Group("listening", "The control socket", f"""
    Programs built by `thaw-cc`, with `THAW_CONTROL=1` and nobody connected, against the same without the variable; the
    median of {ROUNDS} pairs of runs. `bench/programs/forking_server.c` uses little of glibc, so its RSS also grows by
    the shared pages of glibc's that making a socket and a thread touches. A real server has most of those already.
    """, measure)
