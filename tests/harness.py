"""What every end-to-end test needs. CTest sets BUILD_DIR and LLVM_BINDIR."""
import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ["BUILD_DIR"]).resolve()
BIN = BUILD / "bin"
LIB = BUILD / "lib"
THAW = BIN / "thaw"
LLVM = Path(os.environ["LLVM_BINDIR"])
CLANG = LLVM / "clang"


class Case(unittest.TestCase):
    """Gives each test an empty folder, self.work, in which its commands run."""

    def setUp(self):
        # A helper outlives its program, and may still be adding to a cache.
        folder = tempfile.TemporaryDirectory(prefix="thaw-test-", ignore_cleanup_errors=True)
        self.addCleanup(folder.cleanup)
        self.work = Path(folder.name)

    def write(self, name, content):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def attempt(self, *command, env=None, timeout=300, **options):
        """Runs a command, with `env` added to an environment free of THAW_ variables, and returns how it ended."""
        clean = {name: value for name, value in os.environ.items() if not name.startswith("THAW_")}
        added = {name: str(value) for name, value in {"THAW_CACHE": "off", **(env or {})}.items()}
        options.setdefault("cwd", self.work)
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run([str(word) for word in command], env={**clean, **added}, capture_output=True,
                              text=True, errors="replace", timeout=timeout, check=False, **options)

    def succeed(self, *command, **options):
        """Returns the output of a command that must succeed."""
        done = self.attempt(*command, **options)
        self.assertEqual(done.returncode, 0, f"{done.args}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}")
        return done.stdout

    def refuse(self, *command, saying, **options):
        """The command must fail, without crashing, and say each of the phrases."""
        done = self.attempt(*command, **options)
        self.assertGreater(done.returncode, 0, f"{done.args}\n{done.stderr[-4000:]}")
        for phrase in saying:
            self.assertIn(phrase, done.stderr)
        return done.stderr

    def read_json(self, name):
        return json.loads((self.work / name).read_text())

    def require_rust(self):
        if not shutil.which("cargo"):
            self.skipTest("cargo is not installed")
        theirs = int(re.findall(r"LLVM version: (\d+)", self.succeed("rustc", "-vV"))[0])
        ours = int(self.succeed(LLVM / "llvm-config", "--version").split(".")[0])
        if theirs > ours:
            self.skipTest(f"rustc writes bitcode of LLVM {theirs}, which LLVM {ours} cannot read")

    def sanitizer(self):
        """What lets a program that clang built use a libthaw that was built with AddressSanitizer."""
        needed = self.succeed("ldd", THAW).split()
        return {"LD_PRELOAD": " ".join(word for word in needed if word.startswith("/") and "libasan" in word)}
