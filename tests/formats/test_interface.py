"""A host that was built against an earlier Thaw still runs: the interface only grows."""
import re
from pathlib import Path

import interface
from harness import CLANG, LIB, Case


class Interface(Case):
    def test_it_is_as_recorded(self):
        recorded = set((Path(__file__).parent / "interface.txt").read_text().splitlines())
        current = set(interface.describe(CLANG, LIB))
        self.assertEqual(sorted(recorded - current), [], "hosts depend on these")
        self.assertEqual(sorted(current - recorded), [], "if these are meant, run: tests/formats/record interface")

    def test_libthaw_exports_what_its_header_declares(self):
        text = "\n".join(interface.describe(CLANG, LIB))
        self.assertEqual(set(re.findall(r"^libthaw\.so\.1 exports (\w+)", text, re.M)),
                         set(re.findall(r"^(thaw_\w+):", text, re.M)))
