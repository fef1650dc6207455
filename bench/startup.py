"""A short run of a large precompiled program, against LLVM ORC."""
import tempfile
from pathlib import Path
from typing import Iterator

from measure import Command, compare, interleave, quotient
from report import Group, Row, ratio_row
from workshop import SQLITE_FLAGS, Workshop, sqlite_sources

ROUNDS = 41
ARGUMENTS = ["--size", "1", "--memdb"]


def peak_mebibytes(command: Command) -> float:
    """Through time(1), because a process inherits the peak of the one that forked it, and Python's is higher."""
    with tempfile.NamedTemporaryFile() as file:
        Command(["/usr/bin/time", "-f%M", "-o", file.name, *command.words]).run()
        return int(Path(file.name).read_text()) / 1024


def measure(workshop: Workshop) -> Iterator[Row]:
    objects = [workshop.program(f"{source.stem}-pic", "native", [source], [*SQLITE_FLAGS, "-fPIC", "-c"]).path
               for source in sqlite_sources()]
    empty = workshop.cache / "empty.ll"
    empty.write_text("")
    thaw = Command([workshop.thaw, "run", workshop.sqlite("object").path, "-lm", "--", *ARGUMENTS])
    orc = Command([workshop.clang.with_name("lli"), "-jit-kind=orc", *(f"-extra-object={path}" for path in objects),
                   empty, *ARGUMENTS])
    native = Command([workshop.sqlite("native").path, *ARGUMENTS])
    ours, *theirs = interleave([thaw, orc, native], ROUNDS)
    peak = peak_mebibytes(thaw)
    yield ratio_row("SQLite under `thaw run`, against ORC: time", compare(ours, theirs[0], lambda run: run.wall * 1e3),
                    "ms", 0.2)
    yield ratio_row("The same: peak memory", quotient(peak, peak_mebibytes(orc)), "MiB", 0.1)
    yield ratio_row("SQLite under `thaw run`, against the executable: time",
                    compare(ours, theirs[1], lambda run: run.wall * 1e3), "ms")
    yield ratio_row("The same: peak memory", quotient(peak, peak_mebibytes(native)), "MiB")


GROUP = Group("startup", "Loading a precompiled program", f"""
    SQLite runs `speedtest1 {' '.join(ARGUMENTS)}`, from an object that was compiled at `-O2` beforehand. ORC is
    `lli -jit-kind=orc`, with clang's objects as `-extra-object` and an empty module, so it compiles nothing either.
    Times are wall time of the whole process, over {ROUNDS} rounds, and memory is its peak RSS.
    """, measure)
