"""What the tiers gain: a quick start from bitcode, and optimised code with no training run."""
import fcntl
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Iterator, Sequence

import applications
from measure import Command, Outcome, compare, interleave
from report import Group, Row, ratio_row
from workshop import LUA_FLAGS, PROGRAMS, SQLITE_FLAGS, Workshop, digest, lua_sources, sqlite_sources

# By how long a round takes.
FEW_ROUNDS, ROUNDS, MANY_ROUNDS = 3, 11, 41
FIRST_RUNS = 9
WARMING_RUNS = 5
SHORT = ["--size", "1", "--memdb"]
TRAINING = ["--size", "20", "--memdb"]
LONG = ["--size", "30", "--memdb"]
FIRST_RUN_SECONDS = 10


def wall(run: Outcome) -> float:
    return run.wall


def settle(cache: Path) -> None:
    """Waits for the helpers that finish a run's work after it has gone. Each holds a lock on its entry."""
    quiet = 0
    while quiet < 3:
        time.sleep(0.2)
        start = time.monotonic()
        for entry in cache.glob("*.thaw"):
            with entry.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH)
        quiet = quiet + 1 if time.monotonic() - start < 0.05 else 0


def warmed(command: Command, cache: Path) -> Command:
    cache.mkdir(mode=0o700)
    command = command.with_env(THAW_CACHE=cache)
    for _ in range(WARMING_RUNS):
        command.run()
        settle(cache)
    return command


class FromCopy(Command):
    """A command whose every run starts from a copy of its cache, and so learns nothing from the run before."""

    def run(self) -> Outcome:
        with tempfile.TemporaryDirectory(prefix="thaw-tiers-", ignore_cleanup_errors=True) as folder:
            copy = Path(folder) / "cache"
            shutil.copytree(str(self.env["THAW_CACHE"]), copy)
            outcome = self.with_env(THAW_CACHE=copy).run()
            settle(copy)
            return outcome


def sqlite_bitcode(workshop: Workshop) -> Path:
    sources = sqlite_sources()

    def make(folder: Path) -> float:
        compiled = Command([workshop.clang, *SQLITE_FLAGS, "-fPIC", "-emit-llvm", "-c", *sources], cwd=folder).run()
        parts = [f"{source.stem}.bc" for source in sources]
        Command([workshop.clang.with_name("llvm-link"), *parts, "-o", "all.bc"], cwd=folder).run()
        return compiled.cpu

    return workshop.cached("speedtest1-bitcode", "native", digest(sources), make).path / "all.bc"


def with_offline_profile(workshop: Workshop, name: str, sources: Sequence[Path], flags: Sequence[str],
                         arguments: Sequence[str]) -> Path:
    def make(folder: Path) -> float:
        build = [*workshop.compiler("native"), *flags, "-march=native", *sources, "-lm", "-o", name]
        Command([*build, "-fprofile-generate"], cwd=folder).run()
        Command([folder / name, *arguments], {"LLVM_PROFILE_FILE": "raw"}, folder).run()
        Command([workshop.clang.with_name("llvm-profdata"), "merge", "raw", "-o", "profile"], cwd=folder).run()
        return Command([*build, "-fprofile-use=profile"], cwd=folder).run().cpu

    return workshop.cached(f"{name}-profiled", "native", digest(sources) + " ".join([*flags, *arguments]),
                           make).path / name


def measure_start(workshop: Workshop, work: Path) -> Iterator[Row]:
    bitcode = sqlite_bitcode(workshop)
    lazy = Command([workshop.thaw, "run", bitcode, "-lm", "--", *SHORT])
    orc = Command([workshop.clang.with_name("lli"), "-jit-kind=orc-lazy", bitcode, *SHORT])
    unoptimised = Command(["sh", "-c", '"$0" -O0 "$1" -lm -o built && shift && ./built "$@"', workshop.clang, bitcode,
                           *SHORT], cwd=work)
    ours, by_orc = interleave([lazy, orc], FEW_ROUNDS)
    yield ratio_row("SQLite from bitcode, no cache; peer `lli -jit-kind=orc-lazy`", compare(ours, by_orc, wall), "s",
                    0.03)
    ours, by_clang = interleave([lazy, unoptimised], ROUNDS)
    yield ratio_row("The same; peer `clang -O0`, then run", compare(ours, by_clang, wall), "s", 1 / 1.5)
    ours, native = interleave([warmed(lazy, work / "lazy"), Command([workshop.sqlite("native").path, *SHORT])],
                              MANY_ROUNDS)
    yield ratio_row("The same with a warm cache; peer the native executable", compare(ours, native, wall), "s", 3)


def measure_peak(name: str, programs: Sequence[Path], training: Sequence[object], timed: Sequence[object], cache: Path,
                 at_most: float) -> Iterator[Row]:
    """`programs` are the one with IR, the native one, and if there is one, that with an offline profile."""
    tiered, *peers = programs
    env = warmed(Command([tiered, *training], {"THAW_TIER": 1}), cache).env
    ours, native, *offline = interleave([FromCopy([tiered, *timed], env),
                                         *(Command([peer, *timed]) for peer in peers)], MANY_ROUNDS)
    yield ratio_row(f"{name}, `THAW_TIER=1` with a warm cache", compare(ours, native, wall), "s", at_most)
    for trained in offline:
        yield ratio_row(f"{name}, offline profile for this CPU in place of Thaw", compare(trained, native, wall), "s")


def measure_first_run(program: Path, cache: Path) -> Row:
    """speedtest1's time grows a little faster than its size."""
    size = int(30 * (FIRST_RUN_SECONDS / Command([program, *LONG]).run().wall) ** 0.9)
    plain = Command([program, "--size", size, "--memdb"])
    ours, theirs = [], []
    for _ in range(FIRST_RUNS):
        theirs.append(plain.run())
        ours.append(plain.with_env(THAW_TIER=1, THAW_CACHE=cache).run())
        settle(cache)
        shutil.rmtree(cache, ignore_errors=True)
    return ratio_row("SQLite, first run with `THAW_TIER=1`; peer the same without", compare(ours, theirs, wall), "s", 1)


def measure(workshop: Workshop) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="thaw-tiers-", ignore_cleanup_errors=True) as folder:
        work = Path(folder)
        yield from measure_start(workshop, work)

        def programs(name: str, sources: Sequence[Path], flags: Sequence[str], training: Sequence[str]) -> list[Path]:
            return [workshop.program(f"{name}-ir", "linked", sources, [*flags, "-fthaw-ir"], ["-lm"]).path,
                    workshop.program(name, "native", sources, flags, ["-lm"]).path,
                    with_offline_profile(workshop, name, sources, flags, training)]

        sqlite = programs("speedtest1", sqlite_sources(), SQLITE_FLAGS, TRAINING)
        yield from measure_peak("SQLite", sqlite, TRAINING, LONG, work / "sqlite", 0.82)
        cppcheck = applications.cppcheck(workshop, embeds_ir=True)
        yield from measure_peak("Cppcheck", [cppcheck.linked, cppcheck.native], cppcheck.arguments, cppcheck.arguments,
                                work / "cppcheck", 0.9)
        script = [os.fspath(PROGRAMS / "workload.lua")]
        lua = programs("lua", lua_sources(), LUA_FLAGS, script)
        yield from measure_peak("Lua", lua, script, script, work / "lua", 0.9)

        tiered, *peers = ([path, PROGRAMS / "unseen.lua"] for path in lua)
        ours, native, offline = interleave([FromCopy(tiered, {"THAW_TIER": 1, "THAW_CACHE": work / "lua"}),
                                            *map(Command, peers)], ROUNDS)
        yield ratio_row("Lua, a script that the cache has not seen", compare(ours, native, wall), "s")
        yield ratio_row("Lua, that script, offline profile in place of Thaw", compare(offline, native, wall), "s")
        yield measure_first_run(sqlite[0], work / "empty")


GROUP = Group("tiers", "Wall time with the tiers", f"""
    From bitcode, SQLite runs `speedtest1 {' '.join(SHORT)}`, linked into one `-O2` file. The other rows are of programs
    built by `thaw-cc -O2 -fthaw-ir`, and unless a row names another, their peer is the `clang -O2` executable. There
    SQLite runs `speedtest1 {' '.join(LONG)}`, or for its first run a size that takes about {FIRST_RUN_SECONDS} seconds.
    Cppcheck checks one of Lua's source files, and Lua runs `bench/programs/workload.lua` and `unseen.lua`.

    A cache is warm after {WARMING_RUNS} runs, each followed by a wait for its helpers. SQLite's are at another size
    than is timed, `{' '.join(TRAINING[:2])}`. Each timed run of a built program starts from a copy of that cache, and
    the offline profiles are trained on the very runs that warm it. Rows with a warm cache are over {MANY_ROUNDS}
    rounds, `lli` over {FEW_ROUNDS}, the first run over {FIRST_RUNS} and the others over {ROUNDS}. Background compiles
    have the second core.
    """, measure)
