"""What the compiler's tests share: its programs, and ways to look into what they make."""
import json
import re

from harness import BIN, LLVM, THAW, Case

CC = BIN / "thaw-cc"
CXX = BIN / "thaw-c++"
CLANGXX = LLVM / "clang++"

MAIN = '#include <stdio.h>\nint twice(int);\nint main(void) { printf("%d\\n", twice(21)); }\n'
TWICE = "int twice(int n) { return 2 * n; }\n"


class CompilerCase(Case):
    def quietly(self, *command, **options):
        """Returns the output of a command that must succeed without a word on standard error."""
        done = self.attempt(*command, **options)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.args)
        return done.stdout

    def compile(self, *words, **options):
        return self.quietly(THAW, "compile", *words, **options)

    def methods(self, file):
        """What `thaw inspect` says of each method, by name."""
        report = json.loads(self.succeed(THAW, "inspect", "--json", file))
        return {method["name"]: method for method in report["methods"]}

    def pins(self, file):
        return {name: method["pin_reason"] for name, method in self.methods(file).items() if method["pinned"]}

    def instructions(self, file, function):
        """The body of a function in an object, with its relocations."""
        listing = self.succeed("objdump", "-dr", "--no-show-raw-insn", "-j", ".text.thaw.body", file)
        return re.search(rf"<{re.escape(function)}>:\n(.*?)(\n\n|\Z)", listing, re.S)[1]

    def stressed(self, *command, env=None):
        """Returns the output of a program that must run from the zone, under constant eviction."""
        output = self.quietly(*command, env={"THAW_STRESS": 1, "THAW_STATS": self.work / "stats.json", **(env or {})})
        self.assertGreater(self.read_json("stats.json")["page_ins"], 0)
        (self.work / "stats.json").unlink()
        return output

    def files(self):
        return sorted(str(path.relative_to(self.work)) for path in self.work.rglob("*"))
