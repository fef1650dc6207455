"""Loads LLVM IR, C and C++ as code that can be evicted, replaced and unloaded. See docs/guides/python.md."""
from ._compiler import Code, Compiler, Imports
from ._errors import Cancelled, CompileError, Error, FixedError, HelperError, SymbolError
from ._module import Address, Module, define, replace
from ._process import collect, configure, counter, report_warnings, set_budget, trim

load = Compiler().load
compile = Compiler().compile
add_runtime = Compiler().add_runtime

__all__ = ["Address", "Cancelled", "Code", "CompileError", "Compiler", "Error", "FixedError", "HelperError", "Imports",
           "Module", "SymbolError", "add_runtime", "collect", "compile", "configure", "counter", "define", "load",
           "replace", "report_warnings", "set_budget", "trim"]
