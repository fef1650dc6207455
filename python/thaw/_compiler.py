"""Turns code into a module, an object or text."""
import ctypes
import math
import os
from dataclasses import dataclass
from typing import Callable, Literal, Mapping, Protocol, Sequence, Union, overload, runtime_checkable

from ._library import FORMS, GLOBAL, LAZY, LoadOptions, Resolve, c_string, checked, free, library
from ._module import RELEASE, Address, Module, in_use, keep, tokens


@runtime_checkable
class LLVMModule(Protocol):
    """A module of llvmlite.ir or of llvmlite.binding. str() gives its IR."""

    @property
    def data_layout(self) -> str: ...


# A str is the text itself, and bytes are text, bitcode or an object. Only a path object names a file.
Code = Union[str, bytes, bytearray, memoryview, "os.PathLike[str]", LLVMModule]
Imports = Union[Mapping[str, Address], Callable[[str], Union[Address, None]]]
Language = Literal["c", "c++", "ir"]


def bytes_of(code: Code) -> bytes | None:
    if isinstance(code, os.PathLike):
        return None
    if isinstance(code, (bytes, bytearray, memoryview)):
        return bytes(code)
    if not isinstance(code, (str, LLVMModule)):
        raise TypeError(f"code must be text, bytes, a path or an llvmlite module, not {type(code).__name__}")
    # A newer LLVM promises to read bitcode, but not text.
    return bytes(code.as_bitcode()) if hasattr(code, "as_bitcode") else str(code).encode()


class Resolver:
    """An exception cannot pass through Thaw, so it is kept until the load has failed for want of that name."""

    def __init__(self, imports: Imports, token: int) -> None:
        self.find = imports if callable(imports) else imports.get
        self.token = token
        self.exception: BaseException | None = None

    def __call__(self, user: int | None, name: bytes) -> int | None:
        try:
            value = self.find(os.fsdecode(name))
            return None if value is None else keep(self.token, value)
        except BaseException as exception:
            self.exception = self.exception or exception
            return None


@dataclass(frozen=True, kw_only=True)
class Compiler:
    """How code is compiled. The fields are those of thaw_load_options, but `timeout` is in seconds."""

    opt_level: Literal[0, 1, 2, 3] = 2
    passes: str | None = None
    cpu: str | None = None
    arguments: Sequence["str | os.PathLike[str]"] = ()
    timeout: float | None = None
    cancel: ctypes.c_int | None = None

    def __post_init__(self) -> None:
        if self.opt_level not in range(4):
            raise ValueError(f"opt_level must be from 0 to 3, not {self.opt_level}")
        if isinstance(self.arguments, str):
            raise TypeError("arguments must be a list of words, not one string")
        if self.timeout is not None and not 0 < self.timeout < 2**53:
            raise ValueError(f"timeout must be a positive number of seconds, not {self.timeout}")

    def _options(self, code: Code, name: str | None, language: Language | None) -> LoadOptions:
        # The language is for the code alone, and not for the files among the arguments.
        words = [*(["-x", language, "-x", "none"] if language else []), *self.arguments]
        label = os.fspath(code) if isinstance(code, os.PathLike) else name or "<string>"
        options = LoadOptions(size=ctypes.sizeof(LoadOptions), name=c_string(label), opt_level=self.opt_level + 1,
                              arguments=(ctypes.c_char_p * (len(words) + 1))(*map(c_string, words)))
        options.passes, options.cpu = (None if text is None else c_string(text) for text in (self.passes, self.cpu))
        options.timeout_ms = math.ceil(1000 * (self.timeout or 0))
        if self.cancel is not None:
            options.cancel = ctypes.pointer(self.cancel)
        return options

    def load(self, code: Code, *, name: str | None = None, language: Language | None = None,
             imports: Imports | None = None, is_lazy: bool = False, is_global: bool = False) -> Module:
        """Loads the code and runs its constructors. Text is IR unless `language` or the suffix of `name` says not.

        `imports` has, or finds, what the code does not define. It is asked first.
        """
        content, options, token = bytes_of(code), self._options(code, name, language), next(tokens)
        options.flags = GLOBAL * is_global | LAZY * is_lazy
        options.freed, options.user = RELEASE, token
        resolver = Resolver(imports or {}, token)
        if imports:
            options.resolve = Resolve(resolver)
        pointer = ctypes.c_void_p()
        thaw = library()
        in_use[token] = {}
        status = (thaw.thaw_load(options.name, options, pointer) if content is None
                  else thaw.thaw_load_bytes(content, len(content), options, pointer))
        if status:
            del in_use[token]
        if resolver.exception:
            thaw.thaw_unload(pointer)
            raise resolver.exception
        checked(status)
        return Module(pointer.value or 0, token, is_global)

    @overload
    def compile(self, code: Code, form: Literal["object"] = ..., *, name: str | None = ...,
                language: Language | None = ...) -> bytes: ...

    @overload
    def compile(self, code: Code, form: Literal["assembly", "ir"], *, name: str | None = ...,
                language: Language | None = ...) -> str: ...

    def compile(self, code: Code, form: str = "object", *, name: str | None = None,
                language: Language | None = None) -> bytes | str:
        """Returns an object to load later, or the assembly or the optimised IR to read."""
        if form not in FORMS:
            raise ValueError(f"form must be one of {', '.join(FORMS)}, not {form!r}")
        content, output, size = bytes_of(code), ctypes.c_void_p(), ctypes.c_size_t()
        options = self._options(code, name, language)
        checked(library().thaw_compile(content, len(content or b""), options, FORMS[form], output, size))
        try:
            result = ctypes.string_at(output, size.value)
        finally:
            free(output)
        return result if form == "object" else result.decode(errors="replace")

    def add_runtime(self, code: Code, *, name: str | None = None, language: Language | None = None) -> None:
        """Lets later compiles inline these functions, which the process has already."""
        content = bytes_of(code)
        checked(library().thaw_add_runtime(content, len(content or b""), self._options(code, name, language)))
