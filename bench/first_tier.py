"""Thaw's own code generator, against LLVM's cheapest."""
import os
import re
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator, Sequence

from applications import cppcheck_sources
from embedding import host, with_thaw
from measure import Command, Comparison, compare, interleave
from report import Group, Row, limit_row, ratio_row
from tiers import sqlite_bitcode
from workshop import LUA_FLAGS, ROOT, Workshop, digest, lua_sources

FEW_ROUNDS, ROUNDS, COMPILES = 5, 11, 200
SPEEDTEST = ["--size", "20", "--memdb"]
RUST_PROGRAM = "tests/torture/panics.rs"
# As warm_compiles.c has them.
ROWS, MODULUS = 32, 1009
# Each has ten instructions.
CONDITIONS = 50


def generator(workshop: Workshop, bitcode: Path) -> Command:
    return Command([workshop.bin.parent / "tests/codegen/test-codegen-generate", bitcode])


def read_summary(output: str) -> tuple[int, int, float]:
    """Returns how many functions there were, how many the generator declined, and the seconds that it took."""
    functions, declined, _, milliseconds = re.findall(r"[\d.]+", output.splitlines()[-1])
    return int(functions), int(declined), float(milliseconds) / 1000


def generation_time(workshop: Workshop, bitcode: Path) -> Row:
    llc = Command([workshop.clang.with_name("llc"), "-O0", "-disable-verify", "-relocation-model=pic", "-filetype=obj",
                   bitcode, "-o", os.devnull])
    reading = Command([workshop.clang.with_name("opt"), "-disable-verify", "-disable-output", bitcode])
    generated, compiled, read = interleave([generator(workshop, bitcode), llc, reading], FEW_ROUNDS)
    ours = [read_summary(run.output)[2] for run in generated]
    theirs = [whole.cpu - part.cpu for whole, part in zip(compiled, read)]
    times = Comparison(statistics.median(ours), statistics.median(theirs),
                       statistics.median(one / other for one, other in zip(ours, theirs)))
    return ratio_row("Code generation for all of SQLite; peer `llc -O0`", times, "s", 0.1)


def run_time(workshop: Workshop, bitcode: Path, work: Path) -> Row:
    Command([workshop.clang.with_name("llc"), "-O0", "-relocation-model=pic", "-filetype=obj", bitcode, "-o", "all.o"],
            cwd=work).run()
    Command([workshop.clang, "all.o", "-lm", "-o", "by-llc"], cwd=work).run()
    first_tier = Command([workshop.thaw, "run", "--lazy=1", f"--threshold={10**15}", f"--cache={work}/cache", bitcode,
                          "-lm", "--", *SPEEDTEST])
    ours, theirs = interleave([first_tier, Command([work / "by-llc", *SPEEDTEST])], ROUNDS)
    return ratio_row("That code's run time", compare(ours, theirs, lambda run: run.cpu), "s", 0.9)


def linked_bitcode(workshop: Workshop, name: str, sources: Sequence[Path], flags: Sequence[object]) -> Path:
    def make(folder: Path) -> float:
        def compile_one(source: Path) -> float:
            return Command([workshop.clang, *flags, "-fPIC", "-emit-llvm", "-c", source], cwd=folder).run().cpu

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            seconds = sum(pool.map(compile_one, sources))
        Command([workshop.clang.with_name("llvm-link"), *sorted(folder.glob("*.bc")), "-o", "all"], cwd=folder).run()
        return seconds

    return workshop.cached(f"{name}-bitcode", "native", digest(sources), make).path / "all"


def can_read_rust(workshop: Workshop) -> bool:
    version = Command(["rustc", "-vV"]).run().output if shutil.which("rustc") else ""
    return any(int(major) <= int(workshop.llvm_version.split(".")[0])
               for major in re.findall(r"LLVM version: (\d+)", version))


def fallbacks(workshop: Workshop, sqlite: Path, work: Path) -> Iterator[Row]:
    programs = {"SQLite": sqlite, "Lua": linked_bitcode(workshop, "lua", lua_sources(), LUA_FLAGS),
                "Cppcheck": linked_bitcode(workshop, "cppcheck", *cppcheck_sources())}
    if can_read_rust(workshop):
        Command(["rustc", "--edition=2021", "-O", "-Clto=fat", "-Ccodegen-units=1", "--emit=llvm-bc=rust.bc,link",
                 ROOT / RUST_PROGRAM], cwd=work).run()
        programs["a Rust program"] = work / "rust.bc"
    for name, bitcode in programs.items():
        functions, declined, _ = read_summary(generator(workshop, bitcode).run().output)
        yield limit_row(f"Functions that go to LLVM, of {functions:,} in {name}", 100 * declined / functions, "%", 2)


def write_query(path: Path) -> int:
    """Writes a loop that tests each row against many conditions, and returns its answer."""
    conditions = "".join(f"""
        test{n}:
          %row{n} = load i64, ptr %at
          %masked{n} = and i64 %row{n}, {n + 1}
          %fails{n} = icmp eq i64 %masked{n}, 0
          br i1 %fails{n}, label %test{n + 1}, label %match{n}
        match{n}:
          %scaled{n} = mul i64 %row{n}, {n + 3}
          %weight{n} = call i64 @engine_weigh(i64 %scaled{n})
          %old{n} = load i64, ptr %sum
          %new{n} = add i64 %old{n}, %weight{n}
          store i64 %new{n}, ptr %sum
          br label %test{n + 1}""" for n in range(CONDITIONS))
    path.write_text(f"""
        declare i64 @engine_weigh(i64)
        define i64 @query(ptr %rows, i64 %count) {{
        entry:
          %sum = alloca i64
          store i64 0, ptr %sum
          br label %row
        row:
          %i = phi i64 [0, %entry], [%next, %test{CONDITIONS}]
          %at = getelementptr i64, ptr %rows, i64 %i
          br label %test0
        {conditions}
        test{CONDITIONS}:
          %next = add i64 %i, 1
          %more = icmp slt i64 %next, %count
          br i1 %more, label %row, label %done
        done:
          %result = load i64, ptr %sum
          ret i64 %result
        }}""")
    return sum(i * i * (n + 3) % MODULUS for i in range(ROWS) for n in range(CONDITIONS) if i * i & (n + 1))


def warm_compile(workshop: Workshop, work: Path) -> Row:
    answer = write_query(work / "query.ll")
    Command([workshop.clang.with_name("opt"), "-passes=strip", "query.ll", "-o", "query.bc"], cwd=work).run()
    with_llvm = [f"-I{workshop.ask_llvm('--includedir')}", workshop.ask_llvm("--link-shared", "--libfiles")]
    hosts = [host(workshop, "warm_thaw", ["warm_compiles.c", "engine_thaw.c"], with_thaw(workshop)),
             host(workshop, "warm_orc", ["warm_compiles.c", "engine_orc.c"], with_llvm)]
    ours, theirs = interleave([Command([one, work / "query.bc", COMPILES, answer]) for one in hosts], ROUNDS)
    return ratio_row(f"A warm compile of {10 * CONDITIONS} instructions at `THAW_O0`; peer ORC at `-O0`",
                     compare(ours, theirs, lambda run: run.figures()["milliseconds"]), "ms", 0.35)


def measure(workshop: Workshop) -> Iterator[Row]:
    sqlite = sqlite_bitcode(workshop)
    with tempfile.TemporaryDirectory(prefix="thaw-first-tier-", ignore_cleanup_errors=True) as folder:
        yield generation_time(workshop, sqlite)
        yield run_time(workshop, sqlite, Path(folder))
        yield from fallbacks(workshop, sqlite, Path(folder))
        yield warm_compile(workshop, Path(folder))


GROUP = Group("first-tier", "Thaw's own code generator", f"""
    All IR is as `-O2` left it. Code generation is CPU time without reading the bitcode, over {FEW_ROUNDS} rounds. The
    run time is the CPU time of `speedtest1 {' '.join(SPEEDTEST)}` over {ROUNDS} rounds. Thaw's code comes from the
    cache, counts its calls and loops, and is never promoted. The Rust program is `{RUST_PROGRAM}` with the standard
    library; it has a row only where rustc's LLVM is no newer than Thaw's. With LLVM 22 and rustc 1.95, none of its 484
    functions goes to LLVM.

    A warm compile runs from a query's bitcode to its first answer. Its time is the median of {COMPILES}, over {ROUNDS}
    rounds.
    """, measure)
