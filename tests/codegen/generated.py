"""What the tests of the code generator share."""
from pathlib import Path

from harness import BUILD, CLANG, THAW
from modes import ModeCase

PROGRAMS = Path(__file__).resolve().parent / "programs"
GENERATE = BUILD / "tests/codegen/test-codegen-generate"
FIRST_TIER = {"THAW_LAZY": 1, "THAW_THRESHOLD": 10**12}


class GeneratedCase(ModeCase):
    maxDiff = None

    def declined(self, module):
        """Returns the reason for each function of the IR file that the generator declines."""
        return dict(line.split(": ") for line in self.succeed(GENERATE, module).splitlines()[:-1])

    def run_generated(self, module, *others, methods=1, fallbacks=0, env=None):
        """Returns the output of a program that stays in the first tier, which must have at least so many methods."""
        output, (counters,) = self.observe(THAW, "run", module, *others, "-lm", env={**FIRST_TIER, **(env or {})})
        self.assertGreaterEqual(counters["first_tier_methods"], methods)
        if counters["fallback_methods"] != fallbacks:
            self.fail(f"{counters['fallback_methods']} methods went to LLVM, not {fallbacks}: {self.declined(module)}")
        return output

    def compare_with_llvm(self, functions, *declarations):
        """Each function is a label, its IR from the parameters on, whether its operands are floats, and their bits."""
        head = "\n".join(['target triple = "x86_64-pc-linux-gnu"', "declare void @interrupt()", *declarations, ""])
        reference, generated, calls = [head], [head, "declare void @compare(ptr, ptr, ptr, i32, i32)\n"], []
        for index, (label, text, is_float, bits) in enumerate(functions):
            reference.append(f"define void @reference{index}{text}")
            generated += [f"define void @generated{index}{text}", f"declare void @reference{index}(ptr, ptr)\n",
                          f'@label{index} = constant [{len(label) + 1} x i8] c"{label}\\00"\n']
            calls.append(f"call void @compare(ptr @label{index}, ptr @generated{index}, ptr @reference{index}, "
                         f"i32 {int(is_float)}, i32 {bits})\n")
        self.write("reference.ll", "".join(reference))
        self.write("generated.ll", "".join([*generated, "define i32 @main() {\n", *calls, "ret i32 0\n}\n"]))
        self.succeed(CLANG, "-O1", "-fPIC", "-c", PROGRAMS / "compare.c")
        self.succeed(CLANG, "-shared", "-fPIC", "reference.ll", "compare.o", "-lm", "-o", "libreference.so")
        output = self.run_generated("generated.ll", "-O0", "-L.", "-lreference", methods=len(functions))
        self.assertEqual(output.splitlines(), [])
