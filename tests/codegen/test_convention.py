"""Generated functions and clang's call each other with random signatures, and every argument and result arrives."""
import random

from generated import GeneratedCase
from harness import CLANG

SIGNATURES = 60
INTEGERS = ["_Bool", "signed char", "unsigned char", "short", "unsigned short", "int", "unsigned", "long"]
SCALARS = [*INTEGERS, "float", "float", "double", "double", "long double", "__float128"]
PROMOTED = ["int", "unsigned", "long", "double", "long double"]
HEAD = """
#include <stdarg.h>
#include <stdio.h>
typedef float floats __attribute__((vector_size(16)));
typedef short shorts __attribute__((vector_size(8)));
static unsigned long hash;
#define MIX(value) (hash = hash * 31 + (unsigned long)(long)(value))
"""


class Type:
    def __init__(self, name, leaves):
        """Each leaf is an expression for one number in a value {}."""
        self.name, self.leaves = name, leaves


class Convention(GeneratedCase):
    def random_type(self, definitions, depth=0):
        choice = self.random.random()
        if choice < 0.55 or depth == 2:
            return Type(self.random.choice(SCALARS), ["{}"])
        if choice < 0.62:
            return Type(self.random.choice(["float", "double", "long double"]) + " _Complex",
                        ["__real__ {}", "__imag__ {}"])
        if choice < 0.68:
            return Type(self.random.choice(["floats", "shorts"]), [f"{{}}[{i}]" for i in range(4)])
        members, leaves = [], []
        for index in range(self.random.choice([1, 2, 2, 3, 4])):
            member, count = self.random_type(definitions, depth + 1), self.random.choice([1, 1, 1, 1, 3])
            members.append(f"{member.name} m{index}[{count}];")
            leaves += [leaf.format(f"{{}}.m{index}[{i}]") for leaf in member.leaves for i in range(count)]
        name = f"struct s{len(definitions)}"
        definitions.append(f"{name} {{ {' '.join(members)} }};")
        return Type(name, leaves)

    def filled(self, kind, name, base):
        return f"{kind.name} {name}; " + " ".join(
            f"{leaf.format(name)} = ({base} + {self.random.randrange(9999)}) % 30011;" for leaf in kind.leaves)

    @staticmethod
    def mixed(kind, name):
        return " ".join(f"MIX({leaf.format(name)});" for leaf in kind.leaves)

    def functions(self, index, definitions):
        """The callee returns what depends on all its arguments, and the caller a hash of that."""
        result = self.random_type(definitions)
        named = [self.random_type(definitions) for _ in range(self.random.randrange(1, 16))]
        extra = []
        if self.random.random() < 0.1:  # LLVM versions differ on one that comes later
            named.insert(0, Type("__int128", ["{}"]))
        if self.random.random() < 0.3:
            named.append(Type("int", ["{}"]))
            extra = [Type(self.random.choice(PROMOTED), ["{}"]) for _ in range(self.random.randrange(14))]
        parameters = ", ".join([f"{kind.name} a{i}" for i, kind in enumerate(named)] + ["..."] * bool(extra))
        reading = [self.mixed(kind, f"a{i}") for i, kind in enumerate(named)]
        if extra:
            reading += [f"va_list list; va_start(list, a{len(named) - 1});",
                        *[f"MIX(va_arg(list, {kind.name}));" for kind in extra], "va_end(list);"]
        arguments = named + extra
        return f"""
            {result.name} NAME(callee{index})({parameters}) {{
                hash = 0; {' '.join(reading)} {self.filled(result, 'result', 'hash')} return result;
            }}
            unsigned long NAME(caller{index})(void *callee, int seed) {{
                {' '.join(self.filled(kind, f'a{i}', 'seed') for i, kind in enumerate(arguments))}
                {result.name} result = ((__typeof__(NAME(callee{index})) *)callee)(
                    {', '.join(f'a{i}' for i in range(len(arguments)))});
                hash = seed; {self.mixed(result, 'result')} return hash;
            }}
            #ifdef CHECKS
            __typeof__(NAME(callee{index})) native_callee{index};
            __typeof__(NAME(caller{index})) native_caller{index};
            #endif
            """

    def check(self, seed, level):
        self.random, definitions = random.Random(seed), []
        functions = [self.functions(index, definitions) for index in range(SIGNATURES)]
        checks = "".join(f"""
            expected = native_caller{i}(native_callee{i}, -{i}00);
            if (native_caller{i}(callee{i}, -{i}00) != expected) puts("callee{i}");
            if (caller{i}(native_callee{i}, -{i}00) != expected) puts("caller{i}");"""
                         for i in range(SIGNATURES))
        self.write("calls.c", "\n".join([HEAD, *definitions, *functions, "#ifdef CHECKS",
                                         f"int main(void) {{ unsigned long expected; {checks} }}", "#endif"]))
        # Optimised code relies on its caller to extend a narrow argument.
        self.succeed(CLANG, "-O1", "-shared", "-fPIC", "-DNAME(name)=native_##name", "calls.c", "-o", "libnative.so")
        self.succeed(CLANG, level, "-fno-inline", "-fPIC", "-DNAME(name)=name", "-DCHECKS", "-emit-llvm", "-c",
                     "calls.c")
        self.assertEqual(self.run_generated("calls.bc", "-O0", "-L.", "-lnative", methods=2 * SIGNATURES), "")

    def test_unoptimised_ir(self):
        self.check(1, "-O0")

    def test_optimised_ir(self):
        self.check(2, "-O2")
