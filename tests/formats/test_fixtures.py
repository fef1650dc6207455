"""Files that an earlier Thaw wrote still work. `record` made them, and they are never made again."""
import json
import shutil
from pathlib import Path

from harness import BIN, LIB, THAW, Case

VERSIONS = sorted((Path(__file__).parent / "fixtures").iterdir())


class Fixtures(Case):
    def each_version(self):
        self.assertTrue(VERSIONS)
        for folder in VERSIONS:
            shutil.copytree(folder, self.work, dirs_exist_ok=True)
            yield folder.name

    def runs(self, *command):
        """Both as it is and under constant eviction."""
        for stress in ("", 1):
            env = {"LD_LIBRARY_PATH": LIB, "THAW_STRESS": stress, "THAW_STATS": "stats.json"}
            self.assertEqual(self.succeed(*command, env=env), "hello 23 32 8 7\n")
        self.assertGreater(self.read_json("stats.json")["evictions"], 0)

    def states(self, file):
        methods = json.loads(self.succeed(THAW, "inspect", "--json", file))["methods"]
        return [one["state"] for name in ("twice", "deepen") for one in methods if one["name"] == name]

    def test_object(self):
        for version in self.each_version():
            with self.subTest(version):
                self.assertEqual(self.states("object"), ["movable", "pinned"])
                self.runs(THAW, "run", "object")
                self.succeed(BIN / "thaw-cc", "object", "-o", "relinked")
                self.runs("./relinked")

    def test_modules(self):
        for version in self.each_version():
            since_3 = [("dormant", "packed")] if int(version) >= 3 else []
            for module, state in (("linked", "mapped"), ("packed", "packed"), *since_3):
                with self.subTest(version, module=module):
                    self.assertEqual(self.states(module), [state, "pinned"])
                    self.runs(f"./{module}")
                    self.succeed(THAW, "pack", module, "-o", "repacked")
                    self.runs("./repacked")

    def test_profile(self):
        for version in self.each_version():
            with self.subTest(version):
                self.succeed(THAW, "pack", "--keep", "profile", "packed", "-o", "kept")
                self.assertEqual(self.states("kept"), ["mapped", "pinned"])
                self.runs("./kept")
