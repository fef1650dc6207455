"""Builds Z3 from Debian's source, as one executable, with the flags that its CMake files choose.

Several sources of a folder are compiled as one, so that their headers are read once. Every toolchain gets the same
batches.
"""
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from typing import Sequence

from measure import Command
from workshop import Workshop, script

BATCH_SIZE = 10
LIBRARIES = ["-lstdc++", "-lm"]
# Some of Z3's templates have errors that clang finds only without this flag, and others need it off.
DIALECTS: list[list[str]] = [["-fdelayed-template-parsing"], []]
# CMake's targets that are part of only one program, or of neither. All the others are part of both.
OWN_TARGETS = {"shell": {"shell"}, "test": {"test-z3", "fuzzing"}, "neither": {"api_dll", "libz3", "lp_tst"}}


class Z3Build:
    """Leaves finished objects alone, so that a build which was interrupted goes on."""

    def __init__(self, workshop: Workshop, toolchain: str):
        self.workshop, self.toolchain = workshop, toolchain
        self.root = script("corpus", "z3")
        configured = workshop.cached("z3-configured", "native", "", self.configure).path
        entries = json.loads((configured / "compile_commands.json").read_text())
        self.sources = sorted((Path(entry["file"]), re.findall(r"CMakeFiles/([\w-]+)\.dir/", entry["command"])[0])
                              for entry in entries)
        words = shlex.split(entries[0]["command"])
        self.flags = [*(word for word in words[1:words.index("-o")] if not word.startswith("-W")), "-w",
                      "-Wfatal-errors", *(["-ffunction-sections"] if toolchain == "native" else [])]
        self.folder = workshop.cache / f"z3-objects-{toolchain}"
        self.folder.mkdir(exist_ok=True)
        stamp = self.folder / "tools"
        tools = workshop.llvm_version if toolchain == "native" else workshop.tools_digest
        if not stamp.exists() or (stamp.read_text() != tools and not workshop.keep_stale):
            for stale in self.folder.iterdir():
                stale.unlink()
            stamp.write_text(tools)

    def configure(self, folder: Path) -> float:
        Command(["cmake", "-G", "Ninja", self.root, "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
                 "-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG", f"-DCMAKE_CXX_COMPILER={self.workshop.clang}++",
                 f"-DPYTHON_EXECUTABLE={sys.executable}", "-DZ3_BUILD_LIBZ3_SHARED=OFF"], cwd=folder).run()
        # Asking Ninja for the generated sources would make it compile all that comes before them.
        rules = json.loads(Command(["ninja", "-t", "compdb", "CUSTOM_COMMAND"], cwd=folder).run().output)
        seconds = sum(Command(["sh", "-c", rule["command"]], cwd=folder).run().cpu for rule in rules
                      if rule["output"].endswith((".h", ".hpp", ".cpp")))
        with (folder / "src/api/api_log_macros.h").open("a") as header:
            header.write("#pragma once\n")  # which it needs only in a batch
        return seconds

    def compile_batch(self, name: str, sources: Sequence[Path]) -> list[Path]:
        """Halves a batch whose sources clash."""
        output, halved = self.folder / f"{name}.o", self.folder / f"{name}.halved"
        if output.exists():
            return [output]
        if not halved.exists():
            batch, partial = output.with_suffix(".cpp"), output.with_suffix(".partial")
            batch.write_text("".join(f'#include "{source}"\n' for source in sources))
            compiler = self.workshop.compiler(self.toolchain)[0]
            for dialect in DIALECTS:
                words = [str(word) for word in [compiler, *self.flags, *dialect, "-c", batch, "-o", partial]]
                outcome = subprocess.run(words, capture_output=True, text=True)
                if not outcome.returncode:
                    return [partial.rename(output)]
            if len(sources) == 1:
                sys.exit(f"{outcome.stderr}bench: cannot compile {sources[0]}")
            halved.write_text(outcome.stderr)
        middle = len(sources) // 2
        return self.compile_batch(f"{name}a", sources[:middle]) + self.compile_batch(f"{name}b", sources[middle:])

    def compile(self, sources: Sequence[Path]) -> list[Path]:
        batches = {}
        for folder, members in groupby(sorted(sources, key=lambda path: path.parent), lambda path: path.parent):
            files, name = list(members), str(folder).rpartition("/src/")[2].replace("/", "-")
            name += "" if folder.is_relative_to(self.root) else "-generated"
            size = 1 if name.startswith("test") else BATCH_SIZE  # nearly all of the tests clash
            for first in range(0, len(files), size):
                batches[f"{name}-{first // size}"] = files[first:first + size]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return [path for paths in pool.map(self.compile_batch, batches, batches.values()) for path in paths]

    def link(self, program: str, output: Path, options: Sequence[str] = ()) -> Path:
        """`program` is "shell", which is Z3's command, or "test", which is its unit tests."""
        foreign = {target for owner, targets in OWN_TARGETS.items() if owner != program for target in targets}
        sources = [source for source, target in self.sources if target not in foreign]
        Command([*self.workshop.compiler(self.toolchain), *options, *self.compile(sources), *LIBRARIES, "-o",
                 output]).run()
        return output
