"""Builds FFmpeg from Debian's source, as one executable: all of its own codecs and filters, in C alone."""
import os
from pathlib import Path
from typing import Sequence

from applications import SECTIONS
from measure import Command
from workshop import Workshop, script

OPTIONS = ["--disable-asm", "--disable-autodetect", "--disable-debug", "--optflags=-O2"]
# Each needs only those that follow it.
ARCHIVES = [f"lib{name}/lib{name}.a"
            for name in ("avdevice", "avfilter", "avformat", "avcodec", "swresample", "swscale", "avutil")]
COMMAND_OBJECTS = [f"fftools/{name}.o" for name in ("ffmpeg", "ffmpeg_filter", "ffmpeg_hw", "ffmpeg_mux", "ffmpeg_opt",
                                                    "cmdutils", "opt_common")]


def link_ffmpeg(workshop: Workshop, toolchain: str, name: object = "ffmpeg", options: Sequence[str] = ()) -> Path:
    def make(folder: Path) -> float:
        Command([script("corpus", "ffmpeg") / "configure", f"--cc={workshop.compiler(toolchain)[0]}", *OPTIONS,
                 f"--extra-cflags=-w {SECTIONS if toolchain == 'native' else ''}"], cwd=folder).run()
        return Command(["make", f"-j{os.cpu_count()}", *COMMAND_OBJECTS, *ARCHIVES], cwd=folder).run().cpu

    folder = workshop.cached("ffmpeg", toolchain, " ".join(OPTIONS), make).path
    Command([*workshop.compiler(toolchain), *options, *COMMAND_OBJECTS, *ARCHIVES, "-lm", "-o", name], cwd=folder).run()
    return folder / str(name)
