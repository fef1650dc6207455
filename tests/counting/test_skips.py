"""A skip is never a pass, and never hides a failure: neither for CTest nor in the closing line."""
import sys

from harness import CLANG, ROOT, Case

SCRIPT = """import unittest
class Tests(unittest.TestCase):
    def test_passes(self): pass
    def test_other(self): {}
"""
PROGRAM = """#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <cmocka.h>
static void passes(void **state) {}
static void other(void **state) { %s; }
int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(other)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
"""


class Skips(Case):
    def judge(self, path):
        """Returns CTest's verdict on the file, and the closing line."""
        self.write("CTestTestfile.cmake", f'add_test(one "{sys.executable}" -B "{ROOT}/tests/runner.py" "{path}")\n'
                   "set_tests_properties(one PROPERTIES SKIP_RETURN_CODE 77)\n")
        self.write("CTestCustom.cmake", (ROOT / "tests/CTestCustom.cmake").read_text())
        output = self.attempt("ctest", "--output-junit", "tests.xml").stdout
        verdict = next(word for word in ("*Skipped", "*Failed", " Passed") if word in output)
        return verdict[1:], self.succeed(ROOT / "scripts/count-tests", "tests.xml").splitlines()[-1]

    def test_scripts(self):
        for body, expected in {
            "print('x' * 5000)": ("Passed", "2 passed, 0 failed, 0 skipped"),
            "self.skipTest('x' * 5000)": ("Skipped", "1 passed, 0 failed, 1 skipped"),
            "\n        with self.subTest(): self.skipTest('')": ("Skipped", "1 passed, 0 failed, 1 skipped"),
            "self.fail()\n    def test_z(self): self.skipTest('')": ("Failed", "1 passed, 1 failed, 1 skipped"),
            "pass\n    @classmethod\n    def setUpClass(cls): raise unittest.SkipTest":
                ("Skipped", "0 passed, 0 failed, 1 skipped"),
        }.items():
            self.assertEqual(self.judge(self.write("test_sample.py", SCRIPT.format(body))), expected, body)

    def test_programs(self):
        for body, expected in {
            "": ("Passed", "2 passed, 0 failed, 0 skipped"),
            "skip()": ("Skipped", "1 passed, 0 failed, 1 skipped"),
            "fail()": ("Failed", "1 passed, 1 failed, 0 skipped"),
            "atexit(abort); skip()": ("Failed", "1 passed, 1 failed, 1 skipped"),
        }.items():
            self.succeed(CLANG, self.write("sample.c", PROGRAM % body), "-lcmocka", "-o", "sample")
            self.assertEqual(self.judge(self.work / "sample"), expected, body)
