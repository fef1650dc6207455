"""What packing saves in a linked module, with memory counted whole, and what it costs."""
import json
import re
import statistics
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from measure import Command, compare, drop_from_page_cache, interleave, quotient
from report import Group, Row, ratio_row
from workshop import PROGRAMS, Workshop

MEMORY_ROUNDS, TIME_ROUNDS = 15, 101


@dataclass
class Footprint:
    named: float      # KiB in the program's and the runtime's segments
    anonymous: float  # KiB in mappings that belong to no file, heap or stack


def footprint_once(command: Command, snapshot: Path) -> Footprint:
    """See programs/snapshot.c. The variables move all of the heap into [heap], where it can be told apart."""
    with tempfile.NamedTemporaryFile("r") as file:
        command.with_env(LD_PRELOAD=snapshot, SNAPSHOT=file.name, GLIBC_TUNABLES="glibc.malloc.mmap_max=0",
                         PYTHONMALLOC="malloc").run()
        text = file.read()
    spans = [(int(start, 16), int(end, 16)) for start, end in re.findall(r"^span (\w+) (\w+)", text, re.M)]
    result = Footprint(0, 0)
    for start, name, resident in re.findall(r"^(\w+)-\w+ \S+ \S+ \S+ \d+ *(.*)\n(?:.*\n)*?Rss: *(\d+)", text, re.M):
        if any(low <= int(start, 16) < high for low, high in spans):
            result.named += int(resident)
        elif not name or name.startswith(("[anon", "/memfd:")):
            result.anonymous += int(resident)
    return result


def memory_row(workshop: Workshop, measure: str, ours: Command, native: Command, at_most: float = 0) -> Row:
    snapshot = workshop.program("snapshot.so", "native", [PROGRAMS / "snapshot.c"],
                                ["-O2", "-shared", "-fPIC"]).path
    for command in (ours, native):
        drop_from_page_cache(command.words[0])
    pairs = [(footprint_once(ours, snapshot), footprint_once(native, snapshot)) for _ in range(MEMORY_ROUNDS)]
    whole = statistics.median(one.named + one.anonymous - peer.anonymous for one, peer in pairs)
    return ratio_row(measure, quotient(whole, statistics.median(peer.named for _, peer in pairs)), "KiB",
                     at_most or None)


def pack_with_profile(workshop: Workshop, module: Path, arguments: list[object]) -> Path:
    profile = module.with_name("run.profile")
    profile.unlink(missing_ok=True)
    Command([module, *arguments], {"THAW_PROFILE": profile}).run()
    return workshop.pack(module, "profiled", "--keep", profile)


def store_row(workshop: Workshop, name: str, packed: Path) -> Row:
    census = json.loads(Command([workshop.thaw, "inspect", "--json", packed]).run().output)
    index = census["parts"]["table"]["file_bytes"] // 2  # each entry's arg
    return ratio_row(f"{name}: the store, against the raw bodies",
                     quotient((census["store"]["stored"] + index) / 1024, census["store"]["raw"] / 1024), "KiB", 0.60)


def sqlite(workshop: Workshop) -> Iterator[Row]:
    native, linked = workshop.sqlite("native"), workshop.sqlite("linked")
    arguments: list[object] = ["--size", 5, native.path.with_name("speedtest.db")]
    peer, packed = Command([native.path, *arguments]), workshop.pack(linked.path, "packed")
    profiled = pack_with_profile(workshop, linked.path, arguments)
    yield memory_row(workshop, "SQLite, not packed: memory", Command([linked.path, *arguments]), peer)
    yield memory_row(workshop, "SQLite, packed with its profile: memory", Command([profiled, *arguments]), peer, 0.75)
    yield memory_row(workshop, "SQLite, packed with no profile, `THAW_BUDGET=320K`: memory",
                     Command([packed, *arguments], {"THAW_BUDGET": "320K"}), peer, 0.65)
    yield store_row(workshop, "SQLite", packed)
    yield ratio_row("SQLite: CPU time to build", quotient(linked.build_seconds, native.build_seconds), "s", 1.3)


def cpython(workshop: Workshop) -> Iterator[Row]:
    native, linked = workshop.cpython("native"), workshop.cpython("linked")
    arguments: list[object] = ["-s", "-c", "pass"]
    peer = Command([native.path, *arguments])
    ours = Command([pack_with_profile(workshop, linked.path, arguments), *arguments])
    ours_runs, peer_runs = interleave([ours, peer], TIME_ROUNDS)
    yield memory_row(workshop, "CPython's start-up, packed with its profile: memory", ours, peer, 0.80)
    yield ratio_row("CPython's start-up, packed with its profile: time",
                    compare(ours_runs, peer_runs, lambda run: run.wall * 1000), "ms", 1.10)
    yield store_row(workshop, "CPython", workshop.pack(linked.path, "packed"))
    yield ratio_row("CPython: CPU time to build", quotient(linked.build_seconds, native.build_seconds), "s", 1.3)


def measure(workshop: Workshop) -> Iterator[Row]:
    yield from sqlite(workshop)
    yield from cpython(workshop)


GROUP = Group("footprint", "Linked and packed modules", f"""
    A plain `thaw-cc -O2` build, against the `clang -O2` build linked with `-z pack-relative-relocs`. SQLite runs
    `speedtest1 --size 5` on a file, and CPython 3.11 runs `-c pass`.

    Memory is resident memory at exit from `/proc/PID/smaps`, the median of {MEMORY_ROUNDS} runs. It counts every
    segment of the executable, with its data and its zone, every segment of `libthaw-rt`, and all anonymous memory
    beyond what the peer has. It leaves out glibc, the heap and the stack. The store includes its dictionary and
    index, and the raw bodies include their unwind records. Start-up time is wall time over {TIME_ROUNDS} rounds. Each
    build is timed once, when it is made; CPython's is `make python`.
    """, measure)
