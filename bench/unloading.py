"""What it costs to unload and free modules: in a large host, and as modules and threads multiply."""
from pathlib import Path
from typing import Iterator

from embedding import host, with_thaw
from measure import Command, compare, interleave, quotient
from report import Group, Row, amount, limit_row, ratio_row
from workshop import PROGRAMS, Workshop

ROUNDS = 3
FEW, MANY = 1_000, 10_000
# At the rate that the target speaks of, the run would take over a quarter of an hour.
TARGET_RATE, RUN_RATE = 100, 2_500
# A cost that grew with the count would show as 10. Caches that no longer hold everything account for some of this.
FLAT_RATIO = 2.0
MIB = 1 << 20


def plugin(workshop: Workshop, name: str, *flags: str) -> Path:
    return workshop.program(name, "object", [PROGRAMS / "plugin.c"], ["-O2", *flags]).path


def large_host(workshop: Workshop) -> Iterator[Row]:
    program = host(workshop, "large_host", ["large_host.c"], [*with_thaw(workshop), "-lcrypto"])
    run = Command([program, plugin(workshop, "plugin"), RUN_RATE]).run().figures()
    yield limit_row("`thaw_unload` in a large host: median", run["median"] * 1e6, "µs", 100)
    yield limit_row("The same: worst", run["worst"] * 1e3, "ms", 20)
    yield limit_row(f"The same: CPU time of freeing, at {TARGET_RATE} unloads a second",
                    run["cpu"] * TARGET_RATE * 100, "%", 2)
    yield limit_row("The same: peak of pending garbage", run["peak"] / MIB, "MiB", run["bound"] / MIB)
    yield Row(f"The same: garbage from all {run['unloads']:,.0f} unloads",
              amount(run["unloads"] * run["module_bytes"] / MIB, "MiB"))
    yield Row("The same: forked scans", amount(run["forked_scans"], ""))
    yield ratio_row("The same: longest stall of another thread; peer a bare `fork`",
                    quotient(run["stall"] * 1e3, run["fork"] * 1e3), "ms")


def growth(workshop: Workshop) -> Iterator[Row]:
    program = host(workshop, "freeing_cost", ["freeing_cost.c"], with_thaw(workshop))

    def row(title: str, what: str, module: Path, **env: object) -> Row:
        many, few = interleave([Command([program, what, count, module], env) for count in (MANY, FEW)], ROUNDS)
        return ratio_row(title, compare(many, few, lambda run: run.figures()["microseconds"]), "µs", FLAT_RATIO)

    plain = plugin(workshop, "plugin")
    yield row(f"Freeing each of {MANY:,} modules; peer {FEW:,}", "modules", plain)
    yield row("The same, in one chain of imports", "modules", plugin(workshop, "plugin_import", "-DWITH_IMPORT"))
    yield row("The same, with destructors", "modules", plugin(workshop, "plugin_destructor", "-DWITH_DESTRUCTOR"))
    yield row("The same, with `THAW_TIER=1`", "modules", plugin(workshop, "plugin_ir", "-fthaw-ir"), THAW_TIER=1)
    yield row(f"A collection, for each of {MANY:,} threads; peer {FEW:,}", "threads", plain)


def measure(workshop: Workshop) -> Iterator[Row]:
    yield from large_host(workshop)
    yield from growth(workshop)


GROUP = Group("unloading", "Unloading", f"""
    The large host, `bench/programs/large_host.c`, has libcrypto, a 2 GiB heap of random bytes and pointers, and 200
    threads. Ten of those wake every 2 to 180 ms and write to the heap, and a stall is how late one of them finishes.
    The host loads, calls and unloads a module of two functions until it has unloaded three times the bound on pending
    garbage, and never calls `thaw_collect`.

    The CPU time of freeing is that of `thaw_unload`, of the threads and children that scan, and of the other threads'
    writes, which copy pages after a fork. The run makes {RUN_RATE:,} unloads a second, and the share is its CPU time
    for {TARGET_RATE} of them, out of one second. Proofs are paced by bytes, so larger modules cost more in proportion.

    The other rows are CPU time, from the first `thaw_unload` until `thaw_collect` has freed the last module, as medians
    of {ROUNDS} rounds. Modules are all loaded first, and unloaded oldest first. The threads are blocked. With
    `THAW_TIER=1` the time includes that of the thread that looks for hot methods.
    """, measure)
