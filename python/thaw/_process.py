"""What concerns the whole process: memory, settings and counters."""
import ctypes
import sys
import warnings

from ._library import Hooks, Warned, c_string, checked, library


def set_budget(size: int) -> None:
    """Sets the target for resident code, in bytes; 0 for none."""
    if not 0 <= size <= sys.maxsize:
        raise ValueError(f"a budget must be from 0 to {sys.maxsize} bytes, not {size}")
    checked(library().thaw_set_budget(size))


def configure(name: str, value: str | int | float) -> None:
    """Sets what the variable THAW_<NAME> sets, as in configure("idle", 30) or configure("keep-helper", True)."""
    checked(library().thaw_configure(c_string(name), c_string(str(int(value) if isinstance(value, bool) else value))))


def counter(name: str) -> int:
    """Reads a counter of docs/reference/counters.md, such as "resident_bytes"."""
    return checked(library().thaw_statistic(c_string(name)))


def collect() -> None:
    """Frees unloaded modules and superseded code that are idle, and evicts what the budget asks for."""
    checked(library().thaw_collect())


def trim() -> None:
    """The same, and evicts all code that can go."""
    checked(library().thaw_trim())


def warn(user: int | None, text: bytes) -> None:
    warnings.warn(text.decode(errors="replace").rstrip(), RuntimeWarning, stacklevel=3)


WARN = Warned(warn)


def report_warnings() -> None:
    """Turns the compiler's warnings into RuntimeWarning. Replaces any hooks that C code has set in this process."""
    checked(library().thaw_set_hooks(Hooks(size=ctypes.sizeof(Hooks), warned=WARN)))
