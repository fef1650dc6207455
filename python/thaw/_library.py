"""<thaw/thaw.h> for ctypes. The library is opened at its first use."""
import ctypes
import functools
import os
import shutil
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from ._errors import EIO, Error, error_for

SONAME = "libthaw.so.1"
GLOBAL, LAZY = 1, 2
FORMS = {"object": 1, "assembly": 2, "ir": 3}

Resolve = CFUNCTYPE(c_void_p, c_void_p, c_char_p)
Freed = CFUNCTYPE(None, c_void_p)
Warned = CFUNCTYPE(None, c_void_p, c_char_p)


class LoadOptions(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("name", c_char_p), ("flags", c_uint32), ("opt_level", c_uint32), ("cpu", c_char_p),
                ("arguments", POINTER(c_char_p)), ("into", c_void_p), ("resolve", Resolve), ("freed", Freed),
                ("user", c_void_p), ("timeout_ms", c_uint64), ("passes", c_char_p), ("cancel", POINTER(c_int))]


class Hooks(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("filter", c_void_p), ("loaded", c_void_p), ("warned", Warned), ("user", c_void_p)]


# The result's type, then the parameters'.
PROTOTYPES: dict[str, list[Any]] = {
    "thaw_add_runtime": [c_int, c_char_p, c_size_t, POINTER(LoadOptions)],
    "thaw_collect": [c_int],
    "thaw_compile": [c_int, c_char_p, c_size_t, POINTER(LoadOptions), c_int, POINTER(c_void_p), POINTER(c_size_t)],
    "thaw_configure": [c_int, c_char_p, c_char_p],
    "thaw_define": [c_int, c_char_p, c_void_p],
    "thaw_error": [c_char_p],
    "thaw_load": [c_int, c_char_p, POINTER(LoadOptions), POINTER(c_void_p)],
    "thaw_load_bytes": [c_int, c_char_p, c_size_t, POINTER(LoadOptions), POINTER(c_void_p)],
    "thaw_replace": [c_int, c_void_p, c_void_p, c_void_p],
    "thaw_set_budget": [c_int, c_size_t],
    "thaw_set_hooks": [c_int, POINTER(Hooks)],
    "thaw_statistic": [c_int64, c_char_p],
    "thaw_symbol": [c_void_p, c_void_p, c_char_p],
    "thaw_trim": [c_int],
    "thaw_unload": [c_int, c_void_p],
}


def library_path() -> str:
    command = shutil.which("thaw")
    beside_command = str(Path(command).resolve().parent.parent / "lib" / SONAME) if command else SONAME
    return os.environ.get("THAW_LIBRARY") or beside_command


@functools.cache
def library() -> ctypes.CDLL:
    try:
        opened = ctypes.CDLL(library_path())
        for name, (result, *parameters) in PROTOTYPES.items():
            function = getattr(opened, name)
            function.restype, function.argtypes = result, parameters
    except (OSError, AttributeError) as error:
        raise Error(f"{error}; install Thaw's latest version and put its bin/ on PATH, or set THAW_LIBRARY to its "
                    f"{SONAME}", EIO) from None
    return opened


def free(memory: c_void_p) -> None:
    ctypes.CDLL(None).free(memory)


def last_error(code: int) -> Error:
    return error_for(code, library().thaw_error().decode(errors="replace"))


def checked(status: int) -> int:
    if status < 0:
        raise last_error(status)
    return status


def c_string(text: "str | os.PathLike[str]") -> bytes:
    """C would silently stop at a NUL."""
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} has a NUL character")
    return encoded
