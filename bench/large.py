"""A program with over 10 MB of code, where packing pays; and what `thaw-cc` alone costs real programs."""
import os
import signal
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Callable, Iterator, Union

import applications
from applications import Application, Job, Memory, read_rollup
from measure import Command, compare, interleave, quotient
from nginx_build import nginx
from report import Exhibit, Group, Row, ratio_row, table
from workshop import PROGRAMS, Workshop, script
from z3_build import Z3Build

MEMORY_ROUNDS, TIME_ROUNDS = 7, 41
AS_BUILT_AT_MOST = 1.06
PROBLEMS = PROGRAMS / "arithmetic.smt2"
NGINX_REQUESTS, NINJA_TARGETS = 200, 2000


def median_of(measure_once: Callable[[], Memory]) -> Memory:
    runs = [measure_once() for _ in range(MEMORY_ROUNDS)]
    return Memory(*(statistics.median(getattr(run, kind) for run in runs) for kind in ("rss", "private", "pss")))


def at_exit(application: Application, program: Path) -> Memory:
    return median_of(lambda: application.job(program).memory(application.workshop))


# ---- Z3 ----

def z3(workshop: Workshop) -> Application:
    native, linked = Z3Build(workshop, "native"), Z3Build(workshop, "linked")
    return Application("Z3", workshop, native.link("shell", native.folder / "z3"),
                       linked.link("shell", linked.folder / "z3"),
                       lambda output, options: native.link("shell", output, options), [PROBLEMS])


def while_waiting(program: Path) -> Memory:
    """It has solved the problems, and still has their data."""
    with subprocess.Popen([program, "-in"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as solver:
        assert solver.stdin and solver.stdout
        print(PROBLEMS.read_text(), '(echo "waiting")', file=solver.stdin, flush=True)
        if "waiting\n" not in solver.stdout:
            sys.exit(f"bench: {program} failed")
        rollup = read_rollup(solver.pid)
    return Memory(rollup["Rss"], rollup["Anonymous"], rollup["Pss"])


def stripped_size(program: Path) -> float:
    stripped = program.with_name("stripped")
    Command(["strip", program, "-o", stripped]).run()
    return stripped.stat().st_size / 1024


def z3_rows(application: Application) -> Iterator[Union[Row, Exhibit]]:
    forms = {"`clang -O2`": application.native, "the same, ordered by the profile": application.ordered,
             "`thaw-cc -O2`": application.linked, "packed with the profile": application.profiled,
             "packed with no profile": application.packed}
    exits = {program: at_exit(application, program) for program in forms.values()}
    waits = {program: median_of(lambda: while_waiting(program)) for program in forms.values()}
    sizes = {program: stripped_size(program) for program in forms.values()}
    native, _, linked, profiled, packed = forms.values()
    for what, program, kind, at_most in (("packed with no profile: RSS at exit", packed, "rss", 0.54),
                                         ("packed with its profile: RSS at exit", profiled, "rss", 0.51),
                                         ("packed with its profile: private memory", profiled, "private", 1.05),
                                         ("as built: RSS at exit", linked, "rss", AS_BUILT_AT_MOST)):
        yield ratio_row(f"Z3 {what}", quotient(getattr(exits[program], kind), getattr(exits[native], kind)), "KiB",
                        at_most)
    peer, *ours = interleave([Command([program, PROBLEMS]) for program in (native, profiled, packed)], TIME_ROUNDS)
    for what, runs, limit in zip(("its profile", "no profile"), ours, (None, 1.8)):
        yield ratio_row(f"Z3 packed with {what}: time", compare(runs, peer, lambda run: run.wall * 1000), "ms", limit)
    for what, program, at_most in (("as built", linked, 1.25), ("packed", packed, 0.78)):
        yield ratio_row(f"Z3's stripped file, {what}", quotient(sizes[program], sizes[native]), "KiB", at_most)
    yield table(["Z3, KiB", "Stripped file", "RSS at exit", "Private at exit", "RSS, waiting", "Private, waiting"],
                [[form, *(f"{figure:,.0f}" for figure in (sizes[program], exits[program].rss, exits[program].private,
                                                          waits[program].rss, waits[program].private))]
                 for form, program in forms.items()])


# ---- Smaller programs, as built ----

def as_built_row(name: str, workshop: Workshop, ours: Job, native: Job) -> Row:
    return ratio_row(f"{name} as built: RSS at exit",
                     quotient(*(median_of(lambda: job.memory(workshop)).rss for job in (ours, native))), "KiB",
                     AS_BUILT_AT_MOST)


def nginx_client(folder: Path) -> None:
    for _ in range(NGINX_REQUESTS):
        with applications.connect(folder / "nginx.sock") as connection:
            connection.sendall(b"GET /nginx.conf HTTP/1.0\r\n\r\n")
            if not connection.makefile("rb").read().startswith(b"HTTP/1.1 200"):
                sys.exit("bench: nginx did not serve its file")
    os.kill(int((folder / "nginx.pid").read_text()), signal.SIGTERM)


def nginx_job(workshop: Workshop, toolchain: str) -> Job:
    program = nginx(workshop, toolchain)
    built = program.parents[1]
    (built / "nginx.conf").write_text(f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; server {{ listen unix:nginx.sock; root "{built}"; }} }}""")
    return Job([program, "-p", ".", "-e", "stderr", "-c", built / "nginx.conf"], client=nginx_client)


def ninja(workshop: Workshop) -> Application:
    sources = [path for path in sorted((script("corpus", "ninja-build") / "src").glob("*.cc"))
               if not path.stem.endswith(("test", "bench", "win32", ".in", "browse"))]
    manifest = workshop.cache / "large.ninja"
    manifest.write_text("rule join\n  command = cat $in > $out\nbuild part0: phony\n" +
                        "".join(f"build part{n}: join part{n // 2}\n" for n in range(1, NINJA_TARGETS)))
    return applications.from_objects(workshop, "Ninja", sources, ["-O2", "-DNDEBUG", "-w"], ["-lstdc++", "-lm"],
                                     ["-n", "-f", manifest])


def smaller_rows(workshop: Workshop) -> Iterator[Row]:
    yield as_built_row("nginx", workshop, nginx_job(workshop, "linked"), nginx_job(workshop, "native"))
    tool = ninja(workshop)
    yield as_built_row("Ninja", workshop, tool.job(tool.linked), tool.job(tool.native))


def measure(workshop: Workshop) -> Iterator[Union[Row, Exhibit]]:
    yield from z3_rows(z3(workshop))
    yield from smaller_rows(workshop)


GROUP = Group("large", "A large program", f"""
    Z3 is Debian's source as one executable, with about 15 MB of code. To save time, both compilers get up to ten of its
    sources at once. It solves two small problems in arithmetic, from which its profile is taken. nginx serves a file
    {NGINX_REQUESTS} times from one process, and Ninja plans a build of {NINJA_TARGETS:,} targets.

    The peer is the `clang -O2` build. Memory is the whole process's, from `/proc/PID/smaps_rollup`, as the median of
    {MEMORY_ROUNDS} runs. At exit Z3 has freed its heap; while it waits for more input, it has not. The ordered peer is
    linked by lld with `--symbol-ordering-file`, from the same profile. Times are wall times, over {TIME_ROUNDS} rounds.
    """, measure)
