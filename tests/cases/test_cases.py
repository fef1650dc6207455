"""Ordinary programs give their native output, NAME.out, in every mode and at every level of stress.

Those in linked/ need ld.so's symbol resolution, and run as linked modules only.
"""
from pathlib import Path

from modes import LINKED_MODES, ModeCase

HERE = Path(__file__).resolve().parent
STRESS_LEVELS = (1, 3, 50)
# Keeping a body is always safe, so a pager that never frees would pass every case.
SHARE_THAT_MUST_FREE = 0.8


class Cases(ModeCase):
    def check_all(self, sources, modes):
        runs, kept = 0, []
        for source in sorted(sources):
            with self.subTest(source.name):
                for mode, command in self.build(source, modes).items():
                    for stress in STRESS_LEVELS:
                        with self.subTest(source.name, mode=mode, stress=stress):
                            if not self.check(command, source.with_suffix(".out").read_text(), stress):
                                kept.append(f"{source.name} ({mode}, stress {stress})")
                            runs += 1
        self.assertGreater(runs, 0)
        self.assertGreaterEqual(runs - len(kept), SHARE_THAT_MUST_FREE * runs, f"freed nothing: {kept}")

    def check(self, command, expected, stress):
        """Returns whether any body was freed."""
        output, statistics = self.observe(*command, env={"THAW_STRESS": stress})
        self.assertEqual(output, expected)
        self.assertTrue(any(one["page_ins"] for one in statistics), "nothing was paged in")
        return any(one["freed_bytes"] for one in statistics)

    def test_object(self):
        self.check_all(HERE.glob("[a-z]*.c*"), ["object"])

    def test_jit(self):
        self.check_all(HERE.glob("[a-z]*.c*"), ["jit"])

    def test_mapped_and_packed(self):
        self.check_all([*HERE.glob("[a-z]*.c*"), *HERE.glob("linked/*.c*")], LINKED_MODES)
