"""Builds a program for each way into a process, and runs it under constant eviction."""
import json

from harness import BIN, CLANG, THAW, Case

MODES = ("object", "jit", "mapped", "packed")
LINKED_MODES = ("mapped", "packed")


class ModeCase(Case):
    def build(self, source, modes=MODES, flags=()):
        """Returns, for each mode, the command that runs `source`. Its arguments can be appended."""
        cxx = source.suffix == ".cpp"
        flags = ["-O2", "-pthread", *(["-std=c++20"] if cxx else []), *flags]
        libraries = ["-lm", *(["-lstdc++"] if cxx else [])]
        stem = self.work / source.stem
        commands = {}
        if "object" in modes:
            self.succeed(THAW, "compile", *flags, source, "-o", f"{stem}.o")
            commands["object"] = [THAW, "run", f"{stem}.o", *libraries, "--"]
        if "jit" in modes:
            self.succeed(CLANG, *flags, "-fPIC", "-emit-llvm", "-c", source, "-o", f"{stem}.bc")
            # With a cache, only the first of the runs pays for the compile.
            commands["jit"] = [THAW, "run", "--cache", self.work / "cache", f"{stem}.bc", *libraries, "--"]
        if "mapped" in modes or "packed" in modes:
            self.succeed(BIN / ("thaw-c++" if cxx else "thaw-cc"), *flags, source, "-lm", "-o", stem)
            commands["mapped"] = [stem]
        if "packed" in modes:
            self.succeed(THAW, "pack", stem, "-o", f"{stem}.packed")
            commands["packed"] = [f"{stem}.packed"]
        return {mode: commands[mode] for mode in modes}

    def observe(self, *command, env, timeout=120):
        """Returns the output of a command that must succeed, and the statistics of each process that wrote some."""
        output = self.succeed(*command, env={**env, "THAW_STATS": self.work / "stats-%p.json"}, timeout=timeout)
        statistics = []
        for path in self.work.glob("stats-*.json"):
            statistics.append(json.loads(path.read_text()))
            path.unlink()
        return output, statistics
