"""Programs with over 10 MB of code, where packing pays; and what `thaw-cc` alone costs real programs."""
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Sequence, Union

import applications
from applications import Application, Job, Memory, median_memory, read_rollup
from ffmpeg_build import link_ffmpeg
from measure import Command, Comparison, compare, interleave, quotient
from nginx_build import nginx
from report import Exhibit, Group, Row, ratio_row, table
from workshop import PROGRAMS, Workshop, script
from z3_build import Z3Build

MEMORY_ROUNDS = 7
AS_BUILT_AT_MOST = 1.06
PROBLEMS = PROGRAMS / "arithmetic.smt2"
CLIP_SECONDS, NGINX_REQUESTS, NINJA_TARGETS = 8, 200, 2000


# ---- Z3 and FFmpeg ----

@dataclass
class Large:
    application: Application
    waiting_arguments: Sequence[object]  # with which it takes the same work from its standard input
    work: Path
    time_rounds: int
    limits: dict[str, float] = field(default_factory=dict)


def z3(workshop: Workshop) -> Large:
    native, linked = Z3Build(workshop, "native"), Z3Build(workshop, "linked")
    application = Application("Z3", workshop, native.link("shell", native.folder / "z3"),
                              linked.link("shell", linked.folder / "z3"),
                              lambda output, options: native.link("shell", output, options), [PROBLEMS])
    return Large(application, ["-in"], PROBLEMS, 41,
                 {"packed with no profile: RSS at exit": 0.54, "packed with its profile: RSS at exit": 0.51,
                  "packed with its profile: private memory": 1.05, "as built: RSS at exit": AS_BUILT_AT_MOST,
                  "packed with no profile: time": 1.8, "as built: stripped file": 1.25, "packed: stripped file": 0.78})


def ffmpeg(workshop: Workshop) -> Large:
    native, linked = link_ffmpeg(workshop, "native"), link_ffmpeg(workshop, "linked")
    clip = workshop.cache / "clip.ts"
    Command([native, "-y", "-f", "lavfi", "-i", "testsrc2=size=320x240", "-f", "lavfi", "-i", "sine", "-t",
             CLIP_SECONDS, clip]).run()
    output = ["-s", "160x120", "-c:v", "mpeg4", "-c:a", "aac", "-f", "matroska", "-"]
    application = Application("FFmpeg", workshop, native, linked,
                              lambda path, options: link_ffmpeg(workshop, "native", path, options),
                              ["-v", "error", "-i", clip, *output])
    return Large(application, ["-v", "error", "-i", "-", *output], clip, 15)


def while_waiting(large: Large, program: Path) -> Memory:
    """It has done the work, still has its data, and is blocked in a read of its standard input."""
    with subprocess.Popen([program, *map(str, large.waiting_arguments)], stdin=subprocess.PIPE,
                          stdout=subprocess.DEVNULL) as process:
        assert process.stdin
        process.stdin.write(large.work.read_bytes())
        process.stdin.flush()
        time.sleep(0.05)  # for a reader that was blocked already to wake
        while not Path(f"/proc/{process.pid}/syscall").read_text().startswith("0 0x0 "):
            if process.poll() is not None:
                sys.exit(f"bench: {program} failed")
            time.sleep(0.01)
        rollup = read_rollup(process.pid)
    return Memory(rollup["Rss"], rollup["Anonymous"], rollup["Pss"])


def stripped_size(program: Path) -> float:
    stripped = program.with_name("stripped")
    Command(["strip", program, "-o", stripped]).run()
    return stripped.stat().st_size / 1024


def large_rows(large: Large) -> Iterator[Union[Row, Exhibit]]:
    def row(what: str, comparison: Comparison, unit: str) -> Row:
        return ratio_row(f"{application.name} {what}", comparison, unit, large.limits.get(what))

    application = large.application
    forms = {"`clang -O2`": application.native, "the same, ordered by the profile": application.ordered,
             "`thaw-cc -O2`": application.linked, "packed with the profile": application.profiled,
             "packed with no profile": application.packed}
    exits = {program: application.job(program).usual_memory(application.workshop, MEMORY_ROUNDS)
             for program in forms.values()}
    waits = {program: median_memory([while_waiting(large, program) for _ in range(MEMORY_ROUNDS)])
             for program in forms.values()}
    sizes = {program: stripped_size(program) for program in forms.values()}
    native, _, linked, profiled, packed = forms.values()
    for what, program, kind in (("packed with no profile: RSS at exit", packed, "rss"),
                                ("packed with its profile: RSS at exit", profiled, "rss"),
                                ("packed with its profile: private memory", profiled, "private"),
                                ("as built: RSS at exit", linked, "rss")):
        yield row(what, quotient(getattr(exits[program], kind), getattr(exits[native], kind)), "KiB")
    peer, *ours = interleave([Command([program, *application.arguments]) for program in (native, profiled, packed)],
                             large.time_rounds)
    for what, runs in zip(("its profile", "no profile"), ours):
        yield row(f"packed with {what}: time", compare(runs, peer, lambda run: run.wall * 1000), "ms")
    for what, program in (("as built", linked), ("packed", packed)):
        yield row(f"{what}: stripped file", quotient(sizes[program], sizes[native]), "KiB")
    yield table([f"{application.name}, KiB", "Stripped file", "RSS at exit", "Private at exit", "RSS, waiting",
                 "Private, waiting"],
                [[form, *(f"{figure:,.0f}" for figure in (sizes[program], exits[program].rss, exits[program].private,
                                                          waits[program].rss, waits[program].private))]
                 for form, program in forms.items()])


# ---- Smaller programs, as built ----

def as_built_row(name: str, workshop: Workshop, ours: Job, native: Job) -> Row:
    return ratio_row(f"{name} as built: RSS at exit",
                     quotient(*(job.usual_memory(workshop, MEMORY_ROUNDS).rss for job in (ours, native))), "KiB",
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
    yield from large_rows(z3(workshop))
    yield from large_rows(ffmpeg(workshop))
    yield from smaller_rows(workshop)


GROUP = Group("large", "Large programs", f"""
    Z3 and FFmpeg are Debian's sources, each as one executable with 13 to 15 MB of code. Z3 solves two small problems in
    arithmetic; to save time, both compilers get up to ten of its sources at once. FFmpeg, built without its assembly
    code, scales and transcodes {CLIP_SECONDS} s of video and sound. Each profile is taken from that work. nginx serves
    a file {NGINX_REQUESTS} times from one process, and Ninja plans a build of {NINJA_TARGETS:,} targets.

    The peer is the `clang -O2` build. Memory is the whole process's, from `/proc/PID/smaps_rollup`, as the median of
    {MEMORY_ROUNDS} runs. Each program is first dropped from the page cache, since the way that a file was written
    changes how much of it the kernel maps. At exit a program has freed its heap; while it waits for more input, it has
    not. The ordered peer is linked by lld with `--symbol-ordering-file`, from the same profile. Times are wall times.

    Whatever Z3 runs, its virtual calls keep nearly all 460 KiB of its stubs resident. Unless it is packed with a
    profile, its 600 KiB table is too. With no profile it makes about 3,500 page-ins, half of whose time is the
    kernel's.
    """, measure)
