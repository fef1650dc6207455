"""How long a user waits: for a cancel, for a compile after a pause, and for a script to start."""
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Iterator

from embedding import host, with_thaw
from measure import Command, Comparison, compare, interleave
from report import Group, Row, limit_row, ratio_row
from workshop import Workshop

PAUSE_SECONDS, HOSTS, SCRIPT_ROUNDS = 60, 7, 101
HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); }\n'


def after_a_pause(responses: Path, query: Path) -> Iterator[Row]:
    """The hosts start two seconds apart, so that they pause together and compile in turn."""
    levels = (2, 0)

    def run(turn: int) -> dict[str, float]:
        time.sleep(2 * turn)
        return Command([responses, "pause", query, levels[turn % len(levels)], PAUSE_SECONDS]).run().figures()

    with ThreadPoolExecutor(HOSTS * len(levels)) as pool:
        figures = list(pool.map(run, range(HOSTS * len(levels))))
    for index, level in enumerate(levels):
        hosts = figures[index::len(levels)]
        times = Comparison(median(one["paused"] for one in hosts), median(one["warm"] for one in hosts),
                           median(one["paused"] / one["warm"] for one in hosts))
        yield ratio_row(f"A compile at `-O{level}` after a minute's pause, against a warm one", times, "ms", 1.5)


def script(workshop: Workshop) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "hello.c")
        source.write_text(HELLO)
        ours, theirs = interleave([Command([workshop.thaw, "run", source], {"THAW_CACHE": Path(folder, "cache")}),
                                   Command(["tcc", "-run", source])], SCRIPT_ROUNDS)
    return ratio_row("A warm `thaw run hello.c`, against `tcc -run`",
                     compare(ours, theirs, lambda run: 1000 * run.wall), "ms", 1.5)


def measure(workshop: Workshop) -> Iterator[Row]:
    responses = host(workshop, "responses", ["responses.c"], with_thaw(workshop))
    cancels = Command([responses, "cancel"]).run().figures()
    yield limit_row("From a cancel to the compile's return", cancels["median"], "ms", 10)
    yield limit_row("The same: the longest of 21", cancels["longest"], "ms", 10)

    query = workshop.cache / "query.ll"
    engine = host(workshop, "engine_thaw", ["engine.c", "engine_thaw.c"], with_thaw(workshop))
    query.write_text(Command([engine, "print", 0]).run().output)
    yield from after_a_pause(responses, query)
    yield script(workshop)


GROUP = Group("waiting", "Cancels, pauses and scripts", f"""
    The host keeps its helper. Another thread cancels a compile of 20,000 functions 0.1 to 0.25 s after it began, and
    the time includes starting the next helper. For the pauses, each of {HOSTS} hosts compiles the query of
    [the code cache](#as-a-code-cache) 21 times, sleeps for {PAUSE_SECONDS} s and compiles it once more. The script
    includes `<stdio.h>`, and its time is that of the whole process, over {SCRIPT_ROUNDS} rounds.
    """, measure)
