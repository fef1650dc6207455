"""Runs commands and measures them. Peers are interleaved, so that a change in the machine's load hits all alike."""
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional, Sequence


@dataclass
class Outcome:
    output: str
    wall: float
    cpu: float  # user and system, with that of the children that it waited for

    def figures(self) -> dict[str, float]:
        """The benchmark's own programs print a name and a number on each line."""
        return {name: float(value) for name, value in map(str.split, self.output.splitlines())}


@dataclass
class Command:
    words: Sequence[object]
    env: dict[str, object] = field(default_factory=dict)
    cwd: Optional[Path] = None

    def with_env(self, **env: object) -> "Command":
        return Command(self.words, {**self.env, **env}, self.cwd)

    def run(self) -> Outcome:
        """Ends the benchmark if the command fails."""
        words = [str(word) for word in self.words]
        env = {name: value for name, value in os.environ.items() if not name.startswith("THAW_")}
        env["THAW_CACHE"] = "off"
        env.update((name, str(value)) for name, value in self.env.items())
        with tempfile.TemporaryFile("w+", errors="replace") as output, \
                tempfile.TemporaryFile("w+", errors="replace") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(words, env=env, cwd=self.cwd, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            wall = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                sys.exit(f"{errors.read()[-4000:]}bench: status {process.returncode} from {shlex.join(words)}")
            return Outcome(output.read(), wall, usage.ru_utime + usage.ru_stime)

    def statistics(self) -> dict[str, float]:
        """Runs it, and returns the pager's statistics."""
        with tempfile.NamedTemporaryFile() as file:
            self.with_env(THAW_STATS=file.name).run()
            return json.loads(Path(file.name).read_text())


def drop_from_page_cache(program: object) -> None:
    """The kernel maps cached pages in runs whose size depends on how the file was written, which changes a program's
    RSS by up to a fifth. So every form that is compared is read from the disk, as after a boot."""
    with open(str(program), "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def interleave(commands: Sequence[Command], rounds: int) -> list[list[Outcome]]:
    """Returns each command's outcomes. A first round warms the caches and is dropped, and the order rotates."""
    outcomes: list[list[Outcome]] = [[] for _ in commands]
    for turn in range(rounds + 1):
        for step in range(len(commands)):
            index = (turn + step) % len(commands)
            outcomes[index].append(commands[index].run())
    return [series[1:] for series in outcomes]


@dataclass
class Comparison:
    ours: float
    theirs: float
    ratio: float


def compare(ours: Sequence[Outcome], theirs: Sequence[Outcome], figure: Callable[[Outcome], float]) -> Comparison:
    """The median of each side, and the median ratio of the pairs that ran together."""
    return Comparison(statistics.median(map(figure, ours)), statistics.median(map(figure, theirs)),
                      statistics.median(figure(one) / figure(other) for one, other in zip(ours, theirs)))


def quotient(ours: float, theirs: float) -> Comparison:
    return Comparison(ours, theirs, ours / theirs)
