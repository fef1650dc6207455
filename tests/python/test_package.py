"""Runs the Python package's own tests on this build. scripts/test-python installs it, and adds llvmlite and Numba."""
import re
import sys

from harness import BIN, ROOT, Case

sys.path.insert(0, str(ROOT / "python"))
from thaw import _errors, _library  # noqa: E402


class Package(Case):
    def test_its_own_tests(self):
        # The interpreter frees little at its end. The library is found through PATH.
        env = {**self.sanitizer(), "ASAN_OPTIONS": "detect_leaks=0", "PYTHONPATH": ROOT / "python",
               "PYTHONDONTWRITEBYTECODE": 1, "PATH": f"{BIN}:/usr/bin:/bin"}
        self.succeed(sys.executable, "-m", "unittest", "discover", "-s", ROOT / "python/tests", "-p", "test_thaw.py",
                     env=env)

    def test_it_agrees_with_the_header(self):
        interface = (ROOT / "tests/formats/interface.txt").read_text()
        for name, structure in (("thaw_load_options", _library.LoadOptions), ("thaw_hooks", _library.Hooks)):
            recorded = dict(re.findall(rf"^{name}\.(\w+): .* at (\d+)$", interface, re.M))
            for field, _ in structure._fields_:
                self.assertEqual(getattr(structure, field).offset, int(recorded[field]), field)
        constants = {"GLOBAL": _library.GLOBAL, "LAZY": _library.LAZY, "EIO": _errors.EIO,
                     **{form.upper(): number for form, number in _library.FORMS.items()},
                     **dict(zip(["ECOMPILE", "ESYMBOL", "EHELPER", "EFIXED", "ECANCELED"], _errors.CLASSES))}
        for name, number in constants.items():
            self.assertIn(f"THAW_{name} is {number}\n", interface)
