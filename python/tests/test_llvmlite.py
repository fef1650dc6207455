"""Modules of llvmlite, and its objects. Thaw's LLVM must be no older than llvmlite's."""
import unittest
from ctypes import c_int

import thaw
from llvmlite import binding, ir


def build():
    module, integer = ir.Module(), ir.IntType(32)
    function = ir.Function(module, ir.FunctionType(integer, [integer]), "square")
    builder = ir.IRBuilder(function.append_basic_block())
    slot = builder.alloca(integer)
    builder.store(function.args[0], slot)
    builder.ret(builder.mul(builder.load(slot), function.args[0]))
    return module


class Llvmlite(unittest.TestCase):
    def test_every_form_of_a_module_loads(self):
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        parsed = binding.parse_assembly(str(build()))
        machine = binding.Target.from_default_triple().create_target_machine(reloc="pic")
        for code in (build(), parsed, parsed.as_bitcode(), machine.emit_object(parsed.clone())):
            self.assertEqual(thaw.load(code).function("square", c_int, c_int)(7), 49)
