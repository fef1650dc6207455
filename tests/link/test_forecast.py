"""thaw pack says what it expects to save."""
import re
import shutil

from harness import ROOT, THAW
from linking import LinkCase

# Sixteen methods of 64 KiB, each behind a small one.
LARGE = "".join(f'int small{n}(void) {{ return {n}; }}\nvoid large{n}(void) {{ __asm__(".fill 65536, 1, 0x90"); }}\n'
                for n in range(16))


class Forecast(LinkCase):
    def saving(self, said):
        return int(re.findall(r"should save (?:about )?(\d+) KiB", said)[0])

    def test_a_large_module_gains(self):
        library = self.library("large", LARGE)
        said = self.succeed(THAW, "pack", library)
        self.assertIn(self.saving(said), range(512, 700))
        self.assertIn("loses if 3 processes", said)
        savings = []
        for count in (4, 16):
            self.write("hot", "# thaw profile 1\n" + "".join(f"small{n}\n" for n in range(count)))
            said = self.succeed(THAW, "pack", "--keep", "hot", library)
            self.assertNotIn("loses", said)
            savings.append(self.saving(said))
        self.assertEqual(savings, [4 * 64 - 4, 16 * 64 - 4])

    def test_a_small_module_loses(self):
        program = self.program()
        for options in ([], ["--keep", self.keep_all(program)]):
            self.assertRegex(self.succeed(THAW, "pack", *options, program), "packing loses .* leave it mapped")

    def test_only_an_old_module_should_be_linked_again(self):
        shutil.copy(ROOT / "tests/formats/fixtures/1/linked", self.work)
        self.assertIn("link it again", self.succeed(THAW, "pack", "linked"))
        self.assertNotIn("link it again", self.succeed(THAW, "pack", self.program()))

    def test_a_module_on_the_standard_output_stays_whole(self):
        self.succeed(THAW, "pack", self.program(), "-o", "direct")
        self.succeed("sh", "-c", '"$0" pack program -o /dev/stdout | cmp - direct', THAW)
