"""Random flow graphs compute the same when their first call moves to continuations on the way."""
import random

from generated import GeneratedCase
from harness import CLANG, THAW
from test_control_flow import RandomFunction

FUNCTIONS = 16
WAITING = {"THAW_LAZY": 1, "THAW_THRESHOLD": 5, "THAW_WAIT": 1}
# Large bitcode that seems optimised keeps its allocas, and goes through the profiling tier.
PADDING = '@padding = local_unnamed_addr constant [600000 x i8] c"' + "\\FF" * 600000 + '"'


def with_long_first_call(text, index):
    return text.replace("[40, %entry]", "[%fuel, %entry]").replace(
        "entry:\n", f"entry:\n%fuel = atomicrmw xchg ptr @fuel{index}, i32 3 monotonic\n")


class Continuations(GeneratedCase):
    def run_generated(self, module, _level, *libraries, methods):
        self.succeed(CLANG.with_name("llvm-as"), self.write("large.ll", (self.work / module).read_text() + PADDING))
        output, (counters,) = self.observe(THAW, "run", "large.bc", *libraries, env=WAITING)
        self.assertEqual(counters["failed_compiles"], 0)
        self.assertGreater(counters["continuations"], methods // 2)
        return output

    def test_random_functions(self):
        generator = random.Random(16)
        texts = [with_long_first_call(RandomFunction(generator).text(), index) for index in range(FUNCTIONS)]
        self.compare_with_llvm([(f"function {index}", text, False, 64) for index, text in enumerate(texts)],
                               *[f"@fuel{index} = internal global i32 300000" for index in range(FUNCTIONS)])
