"""Real programs from Debian's sources. What takes long to compile is kept in the build folder."""
import hashlib
from pathlib import Path

from harness import BIN, BUILD, CLANG, ROOT, Case

CACHE = BUILD / "tests/programs/cache"


class RealProgram(Case):
    def source_folder(self, script, *arguments):
        return Path(self.succeed(ROOT / "scripts" / script, *arguments).strip())

    def compiled(self, name, *command):
        """The output of a compiler's command, made again only if the command or the compiler has changed."""
        key = hashlib.sha256(repr(command).encode())
        for tool in [CLANG] if command[0] == CLANG else sorted(BIN.glob("thaw-*")):
            key.update(tool.read_bytes())
        path = CACHE / f"{key.hexdigest()[:16]}-{name}"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            for stale in CACHE.glob(f"{'?' * 16}-{name}"):
                stale.unlink()
            self.succeed(*command, "-o", CACHE / name, timeout=800)
            (CACHE / name).rename(path)
        return path
