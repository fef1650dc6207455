"""What the table costs when all code is resident."""
from typing import Iterator

import applications
from measure import Command, compare, interleave
from report import Group, Row, ratio_row
from workshop import PROGRAMS, Workshop

ROUNDS = 41


def measure(workshop: Workshop) -> Iterator[Row]:
    for name, build, arguments in (("Lua", workshop.lua, [str(PROGRAMS / "workload.lua")]),
                                   ("SQLite", workshop.sqlite, ["--size", "20", "--memdb"])):
        native, loaded, linked = interleave([
            Command([build("native").path, *arguments]),
            Command([workshop.thaw, "run", build("object").path, "-lm", "--", *arguments]),
            Command([build("linked").path, *arguments]),
        ], ROUNDS)
        yield ratio_row(f"{name}, one object under `thaw run`", compare(loaded, native, lambda run: run.cpu), "s", 1.02)
        yield ratio_row(f"{name}, built by `thaw-cc`", compare(linked, native, lambda run: run.cpu), "s", 1.02)
    cppcheck = applications.cppcheck(workshop)
    native, linked = interleave([cppcheck.job(cppcheck.native), cppcheck.job(cppcheck.linked)], ROUNDS)
    yield ratio_row("Cppcheck, built by `thaw-cc`", compare(linked, native, lambda run: run.cpu), "s", 1.02)


GROUP = Group("speed", "CPU time with all code resident", f"""
    The peer is the `clang -O2` executable. Times are user plus system time of the whole process, loading included,
    over {ROUNDS} rounds. Lua 5.4 runs `bench/programs/workload.lua`: calls, sorting, strings, closures and
    coroutines, with one hash seed for every build.
    SQLite, with FTS4, FTS5 and R-tree, runs `speedtest1 --size 20 --memdb`. Cppcheck checks one of Lua's source files.
    `thaw compile` merges its inputs, so it can inline across files, which the peer cannot.
    """, measure)
