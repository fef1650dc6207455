"""What -flto gives and costs, against clang's."""
import shutil
from pathlib import Path
from typing import Callable, Iterator

from measure import Command, compare, interleave
from report import Group, Row, ratio_row
from workshop import LUA_FLAGS, PROGRAMS, Workshop, lua_sources, script

ROUNDS = 21
BUILD_ROUNDS = 3
TOOLCHAINS = ("native", "linked")


def lua_build(workshop: Workshop, toolchain: str, folder: Path) -> Command:
    return Command([*workshop.compiler(toolchain), *LUA_FLAGS, "-flto", *lua_sources(), "-lm", "-o", "lua"], cwd=folder)


def jq_build(workshop: Workshop, toolchain: str, folder: Path) -> Command:
    def configure(tree: Path) -> float:
        shutil.copytree(script("corpus", "jq"), tree, dirs_exist_ok=True)
        Command(["autoreconf", "--install", "--force"], cwd=tree).run()
        return Command(["./configure", f"CC={workshop.clang}", "--disable-shared", "--disable-maintainer-mode",
                        "--disable-docs", "--with-oniguruma=no"], cwd=tree).run().cpu

    shutil.copytree(workshop.cached("jq-configured", "native", "", configure).path, folder, dirs_exist_ok=True)
    compiler, *link_flags = workshop.compiler(toolchain)
    return Command(["sh", "-c", 'make clean && make "$@" src/builtin.inc src/version.h jq', "sh", f"CC={compiler}",
                    "CFLAGS=-O2 -flto", f"LDFLAGS={' '.join(map(str, link_flags))}"], cwd=folder)


def measure_program(workshop: Workshop, name: str, build: Callable[[Workshop, str, Path], Command],
                    arguments: list[object]) -> Iterator[Row]:
    folders = [workshop.cache / f"{name.lower()}-lto-{toolchain}" for toolchain in TOOLCHAINS]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    builds = [build(workshop, toolchain, folder) for toolchain, folder in zip(TOOLCHAINS, folders)]
    native_builds, linked_builds = interleave(builds, BUILD_ROUNDS)
    native, linked = interleave([Command([folder / name.lower(), *arguments]) for folder in folders], ROUNDS)
    yield ratio_row(f"{name}: CPU time", compare(linked, native, lambda run: run.cpu), "s", 1.03)
    yield ratio_row(f"{name}: CPU time to build", compare(linked_builds, native_builds, lambda run: run.cpu), "s", 1.30)


def measure(workshop: Workshop) -> Iterator[Row]:
    tests = script("corpus", "jq") / "tests"
    yield from measure_program(workshop, "Lua", lua_build, [PROGRAMS / "workload.lua"])
    yield from measure_program(workshop, "jq", jq_build, ["-L", tests / "modules", "--run-tests", tests / "jq.test"])


GROUP = Group("lto", "With `-flto`", f"""
    `thaw-cc -O2 -flto` against `clang -O2 -flto`, both with GNU ld. Times are user plus system time, over {ROUNDS}
    rounds for a run and {BUILD_ROUNDS} for a build. Lua 5.4 is built by one command, and runs
    `bench/programs/workload.lua`. jq is built by make and libtool, from an archive, and runs its own `tests/jq.test`.
    Configuring is not counted.
    """, measure)
