"""Memory of whole processes, alone and side by side, where the kernel's sharing works against packing."""
from typing import Iterator, Union

import applications
from applications import Application
from measure import compare, interleave
from report import Exhibit, Group, Row, ratio_row, table
from workshop import Workshop

COUNTS = (1, 4, 16)
MEMORY_ROUNDS, TIME_ROUNDS = 5, 11


def memory_table(application: Application) -> Exhibit:
    rows = []
    forms = {"`clang -O2`": application.native, "the same, ordered by the profile": application.ordered,
             "`thaw-cc -O2`": application.linked, "packed with the profile": application.profiled,
             "packed with no profile": application.packed}
    for form, program in forms.items():
        job = application.job(program)
        alone = job.usual_memory(application.workshop, MEMORY_ROUNDS)
        figures = [alone.rss, alone.private, alone.pss,
                   *(job.memory(application.workshop, count).pss for count in COUNTS[1:])]
        rows.append([form, *(f"{figure:,.0f}" for figure in [program.stat().st_size / 1024, *figures])])
    return table([f"{application.name}, KiB", "File", "RSS", "Private", *(f"PSS of {count}" for count in COUNTS)], rows)


def time_rows(application: Application) -> Iterator[Row]:
    native, linked, profiled = interleave([application.job(program) for program in (
        application.native, application.linked, application.profiled)], TIME_ROUNDS)
    for form, runs in (("built by `thaw-cc`", linked), ("packed with its profile", profiled)):
        yield ratio_row(f"{application.name}, {form}: CPU time", compare(runs, native, lambda run: run.cpu), "s")


def measure(workshop: Workshop) -> Iterator[Union[Row, Exhibit]]:
    for application in (applications.sqlite(workshop), applications.redis(workshop), applications.cppcheck(workshop)):
        yield from time_rows(application)
        yield memory_table(application)


GROUP = Group("sharing", "Whole programs, in one process and in many", f"""
    SQLite runs `speedtest1 --size 5` on a file. Redis, with glibc's allocator, serves
    {len(applications.redis_requests(2000)):,} pipelined commands of {len(applications.REDIS_COMMANDS)} kinds. Cppcheck,
    85,000 lines of C++, checks one of Lua's source files. Times are the server's or the program's own, over
    {TIME_ROUNDS} rounds, against `clang -O2`.

    Memory is all of a process's, heap and libraries included, from `/proc/PID/smaps_rollup` as it is about to exit.
    Private memory is what no file backs, and PSS is summed over that many processes, all alive at once. Figures for one
    process are medians of {MEMORY_ROUNDS} runs. The ordered peer is linked by lld with `--symbol-ordering-file`, from
    the profile that Thaw packs with. A body that is paged in is private to its process, so a program that runs many
    times over should be packed with a profile, or not at all.
    """, measure)
