"""What libthaw-orc refuses of a host whose LLVM is too far from Thaw's."""
from preloading import ANSWER, HOSTS, INSTALLED, OWN, Preloading

SIZE = "define i32 @f() {{ %p = getelementptr {0}, {0}* null, i32 1 %n = ptrtoint {0}* %p to i32 ret i32 %n }}"


class Versions(Preloading):
    def test_a_newer_llvm_is_refused(self):
        if max(INSTALLED) == OWN:
            self.skipTest("no LLVM is installed that is newer than Thaw's")
        self.assertIn(f"build Thaw with LLVM {max(INSTALLED)}", self.run_ir(ANSWER, self.plugins(max(INSTALLED))))

    def test_a_struct_with_an_i128_keeps_its_layout_or_is_refused(self):
        if HOSTS[0] >= 18:
            self.skipTest("no LLVM from 14 to 17 is installed")
        plugins = self.plugins(HOSTS[0])
        self.assertEqual(self.run_ir(SIZE.format("{i64, i64, i128}"), plugins), "32\n")
        self.assertEqual(self.run_ir(SIZE.format("<{i64, i128}>"), plugins), "24\n")
        for ir in (SIZE.format("[1 x {i128, i64}]"), "@v = global {i64, i128} zeroinitializer " + ANSWER):
            self.assertIn("aligns i128 to 8 bytes", self.run_ir(ir, plugins))
