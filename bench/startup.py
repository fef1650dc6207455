"""A short run of a large precompiled program, against LLVM ORC, dlopen and the executable."""
import tempfile
from pathlib import Path
from typing import Iterator

from measure import Command, compare, interleave, quotient
from report import Group, Row, ratio_row
from workshop import PROGRAMS, SQLITE_FLAGS, Workshop, sqlite_sources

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
    opened = Command([workshop.program("call_main", "native", [PROGRAMS / "call_main.c"], ["-O2"]).path,
                      workshop.program("speedtest1.so", "native", objects, ["-shared"], ["-lm"]).path, *ARGUMENTS])
    peers = {"ORC": orc, "`dlopen`": opened, "the executable": Command([workshop.sqlite("native").path, *ARGUMENTS])}
    ours, *theirs = interleave([thaw, *peers.values()], ROUNDS)
    peak = peak_mebibytes(thaw)
    for (name, peer), runs in zip(peers.items(), theirs):
        time_target, memory_target = (0.2, 0.1) if peer is orc else (1.25, 1.5) if peer is opened else (None, None)
        yield ratio_row(f"SQLite under `thaw run`, against {name}: time",
                        compare(ours, runs, lambda run: run.wall * 1e3), "ms", time_target)
        yield ratio_row("The same: peak memory", quotient(peak, peak_mebibytes(peer)), "MiB", memory_target)


GROUP = Group("startup", "Loading a precompiled program", f"""
    SQLite runs `speedtest1 {' '.join(ARGUMENTS)}`, from an object that was compiled at `-O2` beforehand. ORC is `lli
    -jit-kind=orc`, with clang's objects as `-extra-object` and an empty module, so it compiles nothing either. `dlopen`
    gets the same objects as a shared library. Thaw links an object as it loads it, which the library and the executable
    had done for them. Times are wall time of the whole process, over {ROUNDS} rounds, and memory is its peak RSS.
    """, measure)
