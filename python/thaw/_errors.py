"""Thaw's failures as exceptions."""


class Error(Exception):
    """Has Thaw's message. `code` is a THAW_E constant of <thaw/thaw.h>."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[0])


class CompileError(Error):
    """Source or IR does not compile."""


class SymbolError(Error):
    """A symbol is undefined or defined twice."""


class HelperError(Error):
    """The process that compiles is missing, crashed or hung."""


class FixedError(Error):
    """The function cannot be replaced: it is sealed, inlined or unable to move."""


class Cancelled(Error):
    """The compiler's `cancel` was set."""


EIO, ESYMBOL = -3, -7
CLASSES = {-6: CompileError, ESYMBOL: SymbolError, -8: HelperError, -11: FixedError, -12: Cancelled}


def error_for(code: int, message: str) -> Error:
    return CLASSES.get(code, Error)(message, code)
