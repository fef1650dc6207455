"""Loaded modules, and who keeps whom alive.

A module and each ctypes object that it has given out share one _Handle, and the last of them to go unloads the code. In
the other direction, the code may call Python objects until Thaw has freed it, which is later than the unload.
"""
import ctypes
import itertools
import weakref
from typing import Any, Callable, TypeVar, Union

from ._errors import ESYMBOL
from ._library import Freed, c_string, checked, last_error, library

# An integer; a ctypes function or pointer, which stands for where it points; or any other ctypes object, for itself.
Address = Union[int, "ctypes._CData", "ctypes._FuncPointer"]
Data = TypeVar("Data", bound="ctypes._CData")

POINTERS = (getattr(ctypes, "_CFuncPtr"), ctypes._Pointer, ctypes.c_void_p, ctypes.c_char_p)
FOR_EVER = 0

# The Python objects that loaded code may use, by the token of its module.
in_use: dict[int, dict[int, object]] = {FOR_EVER: {}}
tokens = itertools.count(FOR_EVER + 1)


def release(token: int) -> None:
    del in_use[token]


RELEASE = Freed(release)


def keep(token: int, value: Address) -> int:
    """Returns the address. Thaw itself keeps a module that another one uses, and can free a cycle of them."""
    if isinstance(value, int):
        return value
    address = address_of(value)
    if not hasattr(value, "_thaw_handle"):
        in_use[token][id(value)] = value
    return address


def address_of(value: Address) -> int:
    if isinstance(value, int):
        return value
    data: Any = value
    return ctypes.cast(data, ctypes.c_void_p).value or 0 if isinstance(value, POINTERS) else ctypes.addressof(data)


def undefine(names: list[bytes]) -> None:
    for name in names:
        library().thaw_define(name, None)


def when_collected(owner: object, action: Callable[[Any], object], argument: object) -> Callable[[], object]:
    """The action runs once, or earlier if the result is called. Not at exit, when a daemon thread may be calling."""
    finalizer = weakref.finalize(owner, action, argument)
    setattr(finalizer, "atexit", False)
    return finalizer


class _Handle:
    def __init__(self, pointer: int, token: int) -> None:
        self.pointer, self.token = pointer, token
        self.given_out: set[int] = set()
        self.unload = when_collected(self, library().thaw_unload, pointer)

    def unload_now(self) -> None:
        """Takes the module's names out of the global scope. Definitions under made-up names keep its code."""
        names: list[bytes] = []
        when_collected(self, undefine, names)
        for address in list(self.given_out):
            names.append(f"thaw.python.{self.token}.{address}".encode())
            checked(library().thaw_define(names[-1], address))
        self.unload()


class Module:
    """Loaded code. It is unloaded when this is closed or collected, and nothing that it has given out is left."""

    def __init__(self, pointer: int, token: int, is_global: bool) -> None:
        self._handle: _Handle | None = _Handle(pointer, token)
        self._is_global = is_global

    def _find(self, name: str) -> tuple[_Handle, int]:
        handle = self._handle
        if not handle:
            raise ValueError("the module is closed")
        address = library().thaw_symbol(handle.pointer, c_string(name))
        if not address:
            raise last_error(ESYMBOL)
        handle.given_out.add(address)
        return handle, address

    def address(self, name: str) -> int:
        """The address of a function or variable. A number keeps nothing alive."""
        return self._find(name)[1]

    def function(self, name: str, result: Any = None, *parameters: Any,
                 holds_gil: bool = False) -> "ctypes._FuncPointer":
        """A ctypes function with these types. It must hold the GIL if it calls Python's C API."""
        handle, address = self._find(name)
        prototype = ctypes.PYFUNCTYPE(result, *parameters) if holds_gil else ctypes.CFUNCTYPE(result, *parameters)
        function = prototype(address)
        setattr(function, "_thaw_handle", handle)
        return function

    def variable(self, name: str, ctype: type[Data]) -> Data:
        """The variable itself, as a ctypes object."""
        handle, address = self._find(name)
        variable: Data = getattr(ctype, "from_address")(address)
        setattr(variable, "_thaw_handle", handle)
        return variable

    def close(self) -> None:
        """Functions and variables that were given out stay valid, and the code goes with the last of them."""
        watched = self._handle and weakref.ref(self._handle)
        self._handle = None
        survivor = watched and watched()
        if survivor and self._is_global:
            survivor.unload_now()

    def __enter__(self) -> "Module":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def replace(function: Address, replacement: Address | None) -> None:
    """Sends all later calls of a loaded function to another, which may be a ctypes callback. None reverts it."""
    handle = getattr(function, "_thaw_handle", None)
    target = None if replacement is None else keep(handle.token if handle else FOR_EVER, replacement)
    checked(library().thaw_replace(address_of(function), target, None))


def define(name: str, value: Address | None) -> None:
    """Lets later loads import the name. None takes it back. The value is kept for good, since they may use it."""
    checked(library().thaw_define(c_string(name), None if value is None else keep(FOR_EVER, value)))
