"""Whether any cost grows faster than the number of methods."""
import shlex
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Callable, Iterator, Sequence

from measure import Command, Outcome, compare, interleave, quotient
from report import Group, Row, ratio_row
from workshop import PROGRAMS, ROOT, Workshop

BARE, FEW, MANY, AT_START = 10, 10_000, 100_000, 50_000
ROUNDS, START_ROUNDS = 3, 101
AT_MOST = 1.3


def write_module(path: Path, count: int) -> Path:
    """Methods that differ, branch, and call one that lies far away. main() is empty."""
    with path.open("w") as file:
        for n in range(count):
            file.write(f"""define dso_local i32 @method{n}(i32 %x) noinline uwtable {{
  %ends = icmp slt i32 %x, 1
  br i1 %ends, label %done, label %deeper
deeper:
  %less = sub i32 %x, 1
  %inner = call i32 @method{(n * 7919 + 1) % count}(i32 %less)
  %mixed = mul i32 %inner, {2 * n + 3}
  ret i32 %mixed
done:
  ret i32 {n}
}}
""")
        file.write("define i32 @main() {\n  ret i32 0\n}\n")
    return path


def with_peak(*words: object) -> Command:
    """Ends by printing the peak of its largest process. A child of Python would report Python's."""
    return Command(["/usr/bin/time", "--append", "--output=/dev/stdout", "--format=%M", *words])


def per_method(step: str, series: Sequence[Sequence[Outcome]], seconds: Callable[[Outcome], float],
               kib: Callable[[Outcome], float]) -> Iterator[Row]:
    for what, figure, factor, unit in (("time", seconds, 1e6, "µs"), ("memory", kib, 1024, "B")):
        bare, few, many = (factor * statistics.median(map(figure, outcomes)) for outcomes in series)
        yield ratio_row(f"{step}: {what} per method at {MANY:,}, against {FEW:,}",
                        quotient((many - bare) / (MANY - BARE), (few - bare) / (FEW - BARE)), unit, AT_MOST)


def tool_rows(step: str, series: Sequence[Sequence[Outcome]]) -> Iterator[Row]:
    return per_method(step, series, lambda run: run.cpu, lambda run: float(run.output.split()[-1]))


def link_command(workshop: Workshop, stem: Path) -> list[object]:
    """What thaw-cc would run. Its own peak is that of clang's driver, which would hide the linker's."""
    plan = subprocess.check_output([workshop.clang, "-###", f"{stem}.o", "-o", stem], stderr=subprocess.STDOUT,
                                   text=True)
    linker, *arguments = shlex.split(plan.splitlines()[-1])
    return [workshop.bin / "thaw-ld", f"--thaw-linker={linker}", *arguments]


def growth(workshop: Workshop, folder: Path) -> Iterator[Row]:
    stems = [write_module(folder / f"methods{count}.ll", count).with_suffix("") for count in (BARE, FEW, MANY)]
    yield from tool_rows("Compile", [[with_peak(workshop.thaw, "compile", f"{stem}.ll", "-o", f"{stem}.o").run()]
                                     for stem in stems])
    yield from tool_rows("Link", interleave(
        [with_peak(*link_command(workshop, stem)) for stem in stems], ROUNDS))
    yield from tool_rows("Pack", interleave(
        [with_peak(workshop.thaw, "pack", stem, "-o", f"{stem}.packed") for stem in stems], ROUNDS))
    host = workshop.program("load_and_trim", "native", [PROGRAMS / "load_and_trim.c"], ["-O2", f"-I{ROOT}/include"],
                            [f"-L{workshop.lib}", "-lthaw", f"-Wl,-rpath,{workshop.lib}"]).path
    series = interleave([Command([host, f"{stem}.o"]) for stem in stems], ROUNDS)
    for step in ("load", "trim"):
        yield from per_method(step.capitalize(), series, lambda run: run.figures()[f"{step}_seconds"],
                              lambda run: run.figures()[f"{step}_kib"])


def start_up(workshop: Workshop) -> Iterator[Row]:
    source = write_module(workshop.cache / "empty_main.ll", AT_START)
    native, linked = (workshop.program("empty_main", toolchain, [source], ["-O0", "-w"]).path
                      for toolchain in ("native", "linked"))
    peer, *ours = interleave([Command([path]) for path in (native, linked, workshop.pack(linked, "packed"))],
                             START_ROUNDS)
    for form, runs, at_most in zip(("linked", "packed"), ours, (2.5, 1.15)):
        yield ratio_row(f"Start-up with {AT_START:,} methods, {form}, against native",
                        compare(runs, peer, lambda run: run.wall * 1000), "ms", at_most)


def measure(workshop: Workshop) -> Iterator[Row]:
    workshop.cache.mkdir(parents=True, exist_ok=True)
    yield from start_up(workshop)
    with tempfile.TemporaryDirectory() as folder:
        yield from growth(workshop, Path(folder))


GROUP = Group("scale", "Many methods", f"""
    One generated IR file, whose methods have about 40 bytes of code and each call another. Start-up is the wall time of
    an empty `main` over {START_ROUNDS} rounds. As it is linked, most of the difference is `ld.so` relocating the table.
    Packed, it is what any program pays: loading `libthaw-rt`, and the first page-in.

    In the other rows the peer is Thaw itself with a tenth of the methods, and what a module of {BARE} methods costs is
    taken off both. Time is CPU time, and memory is the peak RSS of the largest process. Linking includes the system
    linker. The trim follows one call of every method, and evicts them all; its memory is the private memory that is
    left. Compiling is timed once, and the rest over {ROUNDS} rounds.
    """, measure)
