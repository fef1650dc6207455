"""The package, against a real libthaw. The tests that need llvmlite are in test_llvmlite.py."""
import ctypes
import gc
import os
import pickle
import subprocess
import sys
import tempfile
import time
import unittest
import weakref
from ctypes import c_double, c_int
from pathlib import Path

import thaw

Callback = ctypes.CFUNCTYPE(c_int, c_int)
CALLER = "declare i32 @g(i32)  define i32 @f(i32 %x) { %y = call i32 @g(i32 %x)  ret i32 %y }"
QUICK = thaw.Compiler(opt_level=0)


def adder(amount, name="f"):
    return f"define i32 @{name}(i32 %x) {{ %y = add i32 %x, {amount}  ret i32 %y }}"


def f_of(module):
    return module.function("f", c_int, c_int)


def answers(functions):
    return {function(1) for function in functions}


class Crowd:
    """Modules whose functions add 100, through a callback that goes only when Thaw has freed its module.

    A stale word on the stack may keep any one module, so the tests ask about many at once.
    """
    SIZE = 16

    def __init__(self, **options):
        callbacks = [Callback(lambda x: x + 100) for _ in range(self.SIZE)]
        self.watched = [weakref.ref(callback) for callback in callbacks]
        self.modules = [QUICK.load(CALLER.replace("@f", f"@f{index}"), imports={"g": callback}, **options)
                        for index, callback in enumerate(callbacks)]

    def functions(self):
        return [module.function(f"f{index}", c_int, c_int) for index, module in enumerate(self.modules)]

    def close(self):
        for module in self.modules:
            with module:
                pass

    def survivors(self):
        for _ in range(3):
            gc.collect()
            thaw.trim()
        return sum(callback() is not None for callback in self.watched)

    def is_kept(self):
        return self.survivors() == self.SIZE

    def goes(self):
        deadline = time.monotonic() + 120
        while self.survivors() > self.SIZE / 2:
            if time.monotonic() > deadline:
                return False
        return True


def setUpModule():
    thaw.configure("stacks", "threads")


class Loading(unittest.TestCase):
    def test_text_source_objects_and_files(self):
        self.assertEqual(f_of(thaw.load(adder(1)))(1), 2)
        source = "double half(double x) { return x / N; }"
        compiler = thaw.Compiler(arguments=["-DN=2"])
        self.assertEqual(compiler.load(source, language="c").function("half", c_double, c_double)(7), 3.5)
        self.assertEqual(f_of(thaw.load(memoryview(thaw.compile(adder(3)))))(1), 4)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "g.ll")
            path.write_text(adder(4, "g"))
            self.assertEqual(thaw.load(path, is_lazy=True).function("g", c_int, c_int)(1), 5)
            self.assertIn("@g", thaw.compile(path, "ir"))
            both = thaw.Compiler(arguments=[path]).load("int g(int); int f(int x) { return g(x); }", language="c")
            self.assertEqual(f_of(both)(2), 6)

    def test_what_looks_like_a_module_of_llvmlite(self):
        class Built:
            data_layout = ""

            def __str__(self):
                return f'target triple = "unknown-unknown-unknown"\n{adder(5)}'

        self.assertEqual(f_of(thaw.load(Built()))(1), 6)

    def test_the_compiler_s_options(self):
        ir = "define i32 @f(i32 %x) { %p = alloca i32  %y = call i32 @llvm.ctpop.i32(i32 %x)  ret i32 %y }"
        self.assertNotIn("alloca", thaw.compile(ir, "ir"))
        self.assertIn("alloca", thaw.Compiler(passes="").compile(ir, "ir"))
        self.assertNotIn("popcntl", thaw.Compiler(cpu="x86-64").compile(ir, "assembly"))
        self.assertIn("popcntl", thaw.Compiler(cpu="x86-64,+popcnt").compile(ir, "assembly"))
        flag = c_int(0)
        compiler = thaw.Compiler(cancel=flag, timeout=600)
        compiler.load(ir)
        flag.value = 1
        self.assertRaises(thaw.Cancelled, compiler.load, ir)

    def test_variables_imports_and_runtimes(self):
        outside = c_int(40)
        module = QUICK.load("@inside = global i32 1  @outside = external global i32\n"
                            "define i32 @f(i32 %x) { store i32 %x, ptr @outside\n"
                            "  %y = load i32, ptr @inside  ret i32 %y }",
                            imports={"outside": outside}.get)
        module.variable("inside", c_int).value = 7
        self.assertEqual((f_of(module)(9), outside.value), (7, 9))
        thaw.define("negated", Callback(lambda x: -x))
        gc.collect()
        self.assertEqual(f_of(thaw.load(CALLER.replace("@g", "@negated")))(3), -3)
        thaw.add_runtime(adder(8, "in_runtime"))
        self.assertEqual(f_of(thaw.load(CALLER.replace("@g", "@in_runtime")))(1), 9)

    def test_a_function_that_holds_the_gil(self):
        ir = ("declare ptr @PyLong_FromLong(i64)\n"
              "define ptr @f() { %x = call ptr @PyLong_FromLong(i64 999)  ret ptr %x }")
        self.assertEqual(QUICK.load(ir).function("f", ctypes.py_object, holds_gil=True)(), 999)


class Errors(unittest.TestCase):
    def test_thaw_s_messages(self):
        with self.assertRaisesRegex(thaw.CompileError, r"^query.ll:1:1: ") as raised:
            thaw.load("nonsense", name="query.ll")
        self.assertEqual(pickle.loads(pickle.dumps(raised.exception)).code, -6)
        self.assertRaisesRegex(thaw.SymbolError, "undefined symbol 'g'", QUICK.load, CALLER)
        self.assertRaisesRegex(thaw.SymbolError, "undefined symbol 'other'", QUICK.load(adder(1)).function, "other")
        self.assertRaisesRegex(thaw.Error, "absent.ll", thaw.load, Path("absent.ll"))
        self.assertRaisesRegex(thaw.Error, "no counter 'nonsense'", thaw.counter, "nonsense")
        self.assertRaisesRegex(thaw.Error, "idle 'soon'", thaw.configure, "idle", "soon")

    def test_what_c_would_misread(self):
        self.assertRaises(TypeError, thaw.load, 7)
        self.assertRaises(TypeError, thaw.Compiler, arguments="-lm")
        self.assertRaises(ValueError, thaw.Compiler, opt_level=-1)
        self.assertRaises(ValueError, thaw.Compiler, timeout=-1)
        self.assertRaises(ValueError, thaw.set_budget, -1)
        self.assertRaises(ValueError, thaw.compile, "", "binary")
        self.assertRaises(ValueError, QUICK.load(adder(1)).function, "f\0g")

    def test_an_exception_of_the_imports_comes_through(self):
        self.assertRaises(ZeroDivisionError, QUICK.load, CALLER, imports=lambda name: 1 // 0)
        self.assertRaises(TypeError, QUICK.load, CALLER.replace("@g", "@abs"), imports={"abs": abs})

    def test_warnings(self):
        thaw.report_warnings()
        with self.assertWarnsRegex(RuntimeWarning, "avx9") as caught:
            thaw.Compiler(cpu="+avx9").load(adder(1))
        self.assertEqual(caught.filename, __file__)

    def test_a_missing_library(self):
        done = subprocess.run([sys.executable, "-c", "import thaw; thaw.trim()"], capture_output=True, text=True,
                              env={**os.environ, "THAW_LIBRARY": "/absent/libthaw.so.1"}, check=False)
        self.assertRegex(done.stderr, "Error: /absent/libthaw.so.1: .*set THAW_LIBRARY")


class Lifetimes(unittest.TestCase):
    def test_a_module_goes_when_it_is_collected(self):
        crowd = Crowd()
        self.assertTrue(crowd.is_kept())
        del crowd.modules
        self.assertTrue(crowd.goes())

    def test_a_module_goes_at_the_end_of_a_with(self):
        crowd = Crowd()
        self.assertEqual(answers(crowd.functions()), {101})
        crowd.close()
        self.assertTrue(crowd.goes())
        self.assertRaisesRegex(ValueError, "closed", crowd.functions)
        crowd.close()

    def test_a_function_keeps_its_module(self):
        for is_global in (False, True):
            crowd = Crowd(is_global=is_global)
            functions = crowd.functions()
            crowd.close()
            QUICK.load(adder(1, "f0"), is_global=True).close()  # the name is free again
            self.assertTrue(crowd.is_kept())
            self.assertEqual(answers(functions), {101})
            del functions
            self.assertTrue(crowd.goes())

    def test_a_replacement_lives_while_it_is_in_place(self):
        functions, crowd = [f_of(QUICK.load(adder(1))) for _ in range(Crowd.SIZE)], Crowd()
        list(map(thaw.replace, functions, crowd.functions()))
        crowd.close()
        self.assertTrue(crowd.is_kept())
        self.assertEqual(answers(functions), {101})
        for function in functions:
            thaw.replace(function, Callback(lambda x: -x))
        self.assertTrue(crowd.goes())
        self.assertEqual(answers(functions), {-1})
        thaw.replace(functions[0], None)
        self.assertEqual(functions[0](1), 2)

    def test_an_inlined_function_cannot_be_replaced(self):
        module = thaw.load(CALLER.replace("declare i32 @g(i32)", adder(1, "g")))
        self.assertRaises(thaw.FixedError, thaw.replace, module.address("g"), Callback(abs))

    def test_evicted_code_comes_back(self):
        thaw.set_budget(1)
        self.addCleanup(thaw.set_budget, 0)
        function, before = f_of(QUICK.load(adder(1))), thaw.counter("page_ins")
        self.assertEqual((function(1), thaw.counter("page_ins"), thaw.counter("budget_bytes")), (2, before + 1, 1))
