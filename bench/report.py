"""Turns measurements into the tables of docs/benchmarks.md. A run rewrites only the sections of the groups it ran."""
import os
import platform
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional, Sequence, Union

from measure import Comparison
from workshop import Workshop

INTRODUCTION = """# Benchmarks

`bench/run` builds what it needs, measures it and writes this page. `bench/run GROUP` does one section, and
`bench/run --help` lists them. Peers run in turn, within one run. A ratio of times is the median over pairs of runs, so
it need not be the quotient of the two medians beside it. On a shared machine, read it to about 3%.
Core files are off, since a process that may leave one [keeps a ledger](internals/debuggers.md#the-ledger) for gdb.
"""


@dataclass
class Row:
    measure: str
    thaw: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool = True

    def markdown(self) -> str:
        target = self.target if self.met else f"{self.target}, **missed**"
        return f"| {self.measure} | {self.thaw} | {self.peer} | {self.ratio} | {target} |"


@dataclass
class Exhibit:
    """A table or a plot of its own, which follows the group's rows."""
    markdown: str


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Exhibit:
    lines = [headings, ["---", *("---:" for _ in headings[1:])], *rows]
    return Exhibit("\n".join(f"| {' | '.join(line)} |" for line in lines))


@dataclass
class Group:
    name: str
    title: str
    method: str
    measure: Callable[[Workshop], Iterator[Union[Row, Exhibit]]]


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 100 or value == int(value) else f"{value:.3g} {unit}"


def ratio_row(measure: str, comparison: Comparison, unit: str, at_most: Optional[float] = None) -> Row:
    digits = 3 if comparison.ratio < 0.2 else 2
    ratio = round(comparison.ratio, digits)
    return Row(measure, amount(comparison.ours, unit), amount(comparison.theirs, unit), f"{ratio:.{digits}f}",
               "" if at_most is None else f"≤ {at_most:.{digits}f}", at_most is None or ratio <= at_most)


def limit_row(measure: str, value: float, unit: str, at_most: float) -> Row:
    return Row(measure, amount(value, unit), target=f"≤ {amount(at_most, unit)}", met=value <= at_most)


def machine(workshop: Workshop) -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    kernel = platform.release().split("-")[0]
    libc = " ".join(platform.libc_ver())
    return f"{cpu}, {os.cpu_count()} cores, Linux {kernel}, {libc}, LLVM {workshop.llvm_version}"


def paragraphs(text: str) -> list[str]:
    return [textwrap.fill(" ".join(part.split()), 120, break_on_hyphens=False) + "\n" for part in text.split("\n\n")]


def section(group: Group, rows: Sequence[Row], exhibits: Sequence[Exhibit], workshop: Workshop) -> str:
    return "\n".join([f"## {group.title}", "",
                      "| Measure | Thaw | Peer | Ratio | Target |", "| --- | ---: | ---: | ---: | --- |",
                      *(row.markdown() for row in rows), "",
                      *(f"{exhibit.markdown}\n" for exhibit in exhibits), *paragraphs(group.method),
                      f"`bench/run {group.name}` on {machine(workshop)}.", ""])


def update(page: Path, groups: Sequence[Group], title: str, text: str) -> None:
    old = re.split(r"^(?=## )", page.read_text(), flags=re.M)[1:] if page.exists() else []
    sections = {part.splitlines()[0].removeprefix("## "): part.rstrip() + "\n" for part in old}
    sections[title] = text
    draft = page.with_suffix(".draft")
    draft.write_text("\n".join([INTRODUCTION, *(sections[one.title] for one in groups if one.title in sections)]))
    draft.replace(page)
