"""Thaw's main job, as a project outside the checkout does it."""
import shutil
from pathlib import Path

from harness import Case

CONSUMER = Path(__file__).resolve().parent / "consumer"


class ConsumerCase(Case):
    def build_consumer(self, *options):
        shutil.copytree(CONSUMER, self.work / "source")
        self.succeed("cmake", "-Ssource", "-Bconsumer", "-GNinja", *options)
        self.succeed("cmake", "--build", "consumer", timeout=1800)

    def evicts(self, *command, compiles=0, env=None):
        added = {"THAW_STRESS": 1, "THAW_STATS": "stats.json", "THAW_CACHE": "off", **(env or {})}
        self.assertEqual(self.succeed(*command, env=added), "25\n")
        statistics = self.read_json("stats.json")
        (self.work / "stats.json").unlink()
        self.assertGreater(statistics["page_ins"], 0)
        self.assertEqual(min(statistics["jit_compiles"], 1), compiles)

    def do_main_job(self, thaw):
        self.evicts("consumer/host", "consumer/plugin.o")
        self.evicts("consumer/host", "source/plugin.c", compiles=1)
        self.evicts(thaw, "run", "consumer/plugin.o")
        self.evicts(thaw, "run", "source/plugin.c", compiles=1)
        self.succeed(thaw, "pack", "consumer/linked", "-o", "packed")
        self.evicts("./packed")
