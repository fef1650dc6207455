"""Moves Numba's functions into Thaw, where they can be evicted, replaced and unloaded.

Numba translates and optimises each function, and Thaw generates the code. Thaw's LLVM must be no older than Numba's.
"""
import ctypes
from typing import Any, Callable

import numba
import numpy
import thaw
from llvmlite import binding
from numba import types

# The IR is optimised already, so no pass runs on it again.
COMPILER = thaw.Compiler(opt_level=3, passes="")
DOUBLES = types.CPointer(types.float64)


def moved(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Like numba.cfunc, but gives a ctypes function whose code is Thaw's."""
    def move(python_function: Callable[..., Any]) -> Any:
        cfunc = numba.cfunc(signature)(python_function)
        # Numba registers its runtime with llvmlite. Its modules share variables, and so are global.
        module = COMPILER.load(cfunc.inspect_llvm(), name=python_function.__name__, imports=binding.address_of_symbol,
                               is_global=True)
        return module.function(cfunc.native_name, cfunc.ctypes.restype, *cfunc.ctypes.argtypes)
    return move


@moved(types.float64(DOUBLES, types.intp))
def average(items, count):
    return numba.carray(items, count).mean()


@moved(types.float64(DOUBLES, types.intp))
def median(items, count):
    return numpy.sort(numba.carray(items, count))[count // 2]


def main() -> None:
    samples = numpy.array([9.0, 1.0, 100.0, 4.0, 6.0])
    arguments = samples.ctypes.data_as(ctypes.POINTER(ctypes.c_double)), len(samples)
    print("average", average(*arguments), "median", median(*arguments))

    resident = thaw.counter("resident_bytes")
    thaw.trim()
    print(f"a trim leaves {thaw.counter('resident_bytes')} of {resident} bytes")
    print("median, paged back in", median(*arguments))

    thaw.replace(average, median)
    print("average, replaced", average(*arguments))


if __name__ == "__main__":
    main()
