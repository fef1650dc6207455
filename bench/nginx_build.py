"""Debian's nginx, as the groups that measure it build it."""
import os
import shutil
from pathlib import Path

from measure import Command
from workshop import Workshop, script


def nginx(workshop: Workshop, toolchain: str) -> Path:
    """Returns the program, which lies in objs/ of its source folder."""
    def make(folder: Path) -> float:
        compiler, *link_flags = workshop.compiler(toolchain)
        shutil.copytree(script("corpus", "nginx"), folder, dirs_exist_ok=True)
        Command(["./configure", f"--with-cc={compiler}", "--with-cc-opt=-O2 -g0 -w", "--without-http_rewrite_module",
                 f"--with-ld-opt={' '.join(map(str, link_flags))}"], cwd=folder).run()
        return Command(["make", f"-j{os.cpu_count()}"], cwd=folder).run().cpu

    return workshop.cached("nginx", toolchain, "", make).path / "objs/nginx"
