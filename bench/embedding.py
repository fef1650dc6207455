"""Thaw as the code cache of a query engine, against LLVM ORC."""
from pathlib import Path
from typing import Iterator

from measure import Command, compare, interleave, quotient
from report import Group, Row, amount, limit_row, ratio_row
from workshop import PROGRAMS, ROOT, Workshop

ROUNDS = 11
COMPILED, MODULES, CYCLES, REPLACEMENTS = 2_000, 100_000, 100_000, 1_000_000
FLAT_KIB = 256


def host(workshop: Workshop, name: str, sources: list[str], flags: list[str]) -> Path:
    return workshop.program(name, "native", [PROGRAMS / source for source in sources], ["-O2", "-D_GNU_SOURCE"],
                            flags).path


def with_thaw(workshop: Workshop) -> list[str]:
    return [f"-I{ROOT}/include", f"-L{workshop.lib}", f"-Wl,-rpath,{workshop.lib}", "-lthaw"]


def live_modules(workshop: Workshop, thaw: Path, orc: Path) -> Iterator[Row]:
    ours, theirs = (Command([engine, "live", COMPILED]).run().figures() for engine in (thaw, orc))
    yield ratio_row(f"Private memory for each of {COMPILED:,} live queries",
                    quotient(ours["bytes"], theirs["bytes"]), "B")
    yield limit_row("The same, against its target", ours["bytes"], "B", 600)
    yield Row("The same: mappings added", amount(ours["mappings"], ""), amount(theirs["mappings"], ""))
    for when, figure in (("after the last compile", "busy"), ("five seconds later", "idle")):
        yield ratio_row(f"The same: PSS of the engine and any helper, {when}",
                        quotient(ours[figure] / 1024, theirs[figure] / 1024), "MiB")
    query = workshop.cache / "query.ll"
    query.write_text(Command([thaw, "print", 0]).run().output)
    many = Command([thaw, "live", MODULES, workshop.program("query", "object", [query], ["-O2"]).path]).run().figures()
    yield limit_row(f"Private memory for each of {MODULES:,} live modules", many["bytes"], "B", 1024)
    yield limit_row("The same: mappings added", many["mappings"], "", 0)


def latency(thaw: Path, orc: Path) -> Iterator[Row]:
    for level, count in ((0, 200), (2, 40)):
        ours, theirs = interleave([Command([engine, f"time-O{level}", count]) for engine in (thaw, orc)], ROUNDS)
        yield ratio_row(f"A warm compile at `-O{level}`",
                        compare(ours, theirs, lambda run: run.figures()["milliseconds"]), "ms", 1.1)


def measure(workshop: Workshop) -> Iterator[Row]:
    with_llvm = [f"-I{workshop.ask_llvm('--includedir')}", workshop.ask_llvm("--link-shared", "--libfiles")]
    thaw = host(workshop, "engine_thaw", ["engine.c", "engine_thaw.c"], with_thaw(workshop))
    orc = host(workshop, "engine_orc", ["engine.c", "engine_orc.c"], with_llvm)
    yield from live_modules(workshop, thaw, orc)
    yield from latency(thaw, orc)

    cycles = Command([thaw, "cycles", CYCLES]).run().figures()
    yield limit_row(f"{CYCLES:,} times compile, call, unload: growth of the host", cycles["host"], "KiB", FLAT_KIB)
    yield limit_row("The same: growth of the helper", cycles["helper"], "KiB", FLAT_KIB)

    replacements = host(workshop, "replacements", ["replacements.c"], with_thaw(workshop))
    replaced = Command([replacements, REPLACEMENTS]).run().figures()
    yield limit_row(f"{REPLACEMENTS:,} replacements under four threads: wrong answers", replaced["wrong"], "", 0)
    yield limit_row("The same: growth of the host", replaced["growth"], "KiB", FLAT_KIB)
    yield Row("The same: time for each", amount(replaced["microseconds"], "µs"))


GROUP = Group("embedding", "As a code cache", f"""
    `bench/programs/engine.c` generates a loop that filters and sums for each query, as IR text, and checks each answer.
    The peer is LLVM ORC's LLJIT through the C API, with a resource tracker for each query and the same optimisation and
    code generation levels. A compile runs from the text to a callable address; its time is the median of a run, over
    {ROUNDS} rounds.

    Private memory is `Anonymous` in `smaps_rollup`. It and the mappings are counted from the end of the first tenth of
    a run to its end. The {COMPILED:,} queries are each compiled at `-O2`. The {MODULES:,} modules are loads of one
    precompiled query, and the cycles compile at `-O0`. The helper is replaced from time to time, so its growth is that
    of its peak, from the first half of the run to the second. The replacements switch a method among three versions.

    The host never calls `thaw_collect`, so its growth includes the garbage that awaits a proof. That comes and goes
    within about 1 MiB, however long the run. About a third of a live query is its code, unwind record, stub and entry;
    the rest is the loader's and the pager's records of it.
    """, measure)
