"""Runs one test file for CTest, and tells it of skips, which unittest and cmocka both end as successes.

    runner.py test_NAME.py | PROGRAM

CTest has one verdict for a file. It is "skipped" if any of the file's tests was skipped and none failed, so "passed"
means that all of them ran. The last line counts the tests singly, for scripts/count-tests.
"""
import re
import subprocess
import sys
import unittest
from pathlib import Path
from typing import NamedTuple

SKIP_RETURN_CODE = 77  # as in CMakeLists.txt


class Tally(NamedTuple):
    passed: int
    failed: int
    skipped: int


class CountingResult(unittest.TextTestResult):
    """testsRun cannot give the passes: it leaves out a class that skips, and a test may have several failures."""

    passed = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed += 1


def run_script(path: Path) -> Tally:
    sys.path[0] = str(path.resolve().parent)
    tests = unittest.defaultTestLoader.loadTestsFromName(path.stem)
    result = unittest.TextTestRunner(verbosity=2, resultclass=CountingResult).run(tests)
    assert isinstance(result, CountingResult)
    for test, reason in result.skipped:
        print(f"[  SKIPPED ] {test.id()}: {reason}")
    failed = len(result.failures) + len(result.errors) + len(result.unexpectedSuccesses)
    return Tally(result.passed, failed, len(result.skipped))


def run_program(path: Path) -> Tally:
    passed = failed = skipped = 0
    with subprocess.Popen([path], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as program:
        for line in program.stdout or ():
            print(line, end="", flush=True)
            if summary := re.match(r"\[  (PASSED  |FAILED  |SKIPPED )\] (?:.*: )?(\d+) test\(s\)", line):
                passed += int(summary[2]) if summary[1] == "PASSED  " else 0
                failed += int(summary[2]) if summary[1] == "FAILED  " else 0
                skipped += int(summary[2]) if summary[1] == "SKIPPED " else 0
    if program.returncode and not failed:  # It crashed, or a sanitizer spoke as it ended.
        print(f"{path} ended with status {program.returncode}")
        failed = 1
    return Tally(passed, failed, skipped)


def main() -> int:
    path = Path(sys.argv[1])
    tally = run_script(path) if path.suffix == ".py" else run_program(path)
    print(f"tally: passed={tally.passed} failed={tally.failed} skipped={tally.skipped}")
    if tally.failed or not any(tally):
        return 1
    return SKIP_RETURN_CODE if tally.skipped else 0


if __name__ == "__main__":
    sys.exit(main())
