"""How the tiers keep up: with a call that never returns, and with a workload that changes."""
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Iterator

from measure import Command, Outcome, compare, interleave
from report import Group, Row, ratio_row
from tiers import settle, wall, warmed
from workshop import LUA_FLAGS, PROGRAMS, Workshop, lua_sources

LOOP_SECONDS, CHANGE_SECONDS = 5, 10
ROUNDS, LATER_RUNS, LATER_ROUNDS = 3, 3, 5
TRIAL_ROUNDS = 20000


def measure_loop(workshop: Workshop) -> Row:
    source = PROGRAMS / "long_loop.c"
    native = workshop.program("long_loop", "native", [source], ["-O2"]).path
    rounds = int(TRIAL_ROUNDS * LOOP_SECONDS / Command([native, TRIAL_ROUNDS]).run().wall)
    ours, theirs = interleave([Command([workshop.thaw, "run", "--lazy=1", source, "--", rounds]),
                               Command([native, rounds])], ROUNDS)
    if ours[0].output != theirs[0].output:
        sys.exit(f"bench: {source} printed {ours[0].output!r} under Thaw, and {theirs[0].output!r} without")
    return ratio_row("A loop in the `main` of a lazy program, from source with no cache", compare(ours, theirs, wall),
                     "s", 1.1)


def measure_change(workshop: Workshop, work: Path) -> Iterator[Row]:
    tiered = workshop.program("lua-ir", "linked", lua_sources(), [*LUA_FLAGS, "-fthaw-ir"], ["-lm"]).path
    native, unseen = workshop.lua("native").path, PROGRAMS / "unseen.lua"
    warmed(Command([tiered, PROGRAMS / "workload.lua"], {"THAW_TIER": 1}), work / "warm")
    repeats = round(CHANGE_SECONDS / Command([native, unseen]).run().wall)
    caches = [shutil.copytree(work / "warm", work / f"changed-{turn}") for turn in range(LATER_ROUNDS)]

    def run_with_each_cache(*arguments: object) -> tuple[list[Outcome], list[Outcome]]:
        ours, theirs = [], []
        for cache in caches:
            ours.append(Command([tiered, *arguments], {"THAW_TIER": 1, "THAW_CACHE": cache}).run())
            settle(cache)
            theirs.append(Command([native, *arguments]).run())
        return ours, theirs

    yield ratio_row("Lua, a long run of a script that the cache has not seen",
                    compare(*run_with_each_cache(unseen, repeats), wall), "s", 1)
    later = [compare(*run_with_each_cache(unseen), wall) for _ in range(LATER_RUNS)]
    yield ratio_row(f"Lua, the slowest of {LATER_RUNS} later runs of that script",
                    max(later, key=lambda run: run.ratio), "s", 0.92)
    yield ratio_row("Lua, the first script again", compare(*run_with_each_cache(PROGRAMS / "workload.lua"), wall), "s")


def measure(workshop: Workshop) -> Iterator[Row]:
    yield measure_loop(workshop)
    with tempfile.TemporaryDirectory(prefix="thaw-adapting-", ignore_cleanup_errors=True) as folder:
        yield from measure_change(workshop, Path(folder))


GROUP = Group("adapting", "Wall time as the tiers keep up", f"""
    The peer is the `clang -O2` executable. `bench/programs/long_loop.c` runs for about {LOOP_SECONDS} seconds, over
    {ROUNDS} rounds, and Thaw's time includes that of clang's front end.

    Lua is built by `thaw-cc -O2 -fthaw-ir` and run with `THAW_TIER=1`. Its cache is warm with `workload.lua`. The long
    run then repeats `unseen.lua` for about {CHANGE_SECONDS} seconds, within one call of the interpreter, and each later
    run does it once. Every run is followed by a wait for its helpers, which have the second core. The rows are medians
    over {LATER_ROUNDS} copies of the cache.
    """, measure)
