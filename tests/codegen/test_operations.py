"""Each instruction and intrinsic, on each kind of type, gives what LLVM's own code for it does."""
import random
import re

from generated import GeneratedCase

FLOAT_BITS = {"float": 32, "double": 64, "x86_fp80": 80, "fp128": 128}
NARROW = ["i1", "i5", "i8", "i16", "i24", "i32", "i33", "i56", "i64"]
WIDE = ["i65", "i128"]
INTEGER_VECTORS = ["<16 x i8>", "<8 x i16>", "<4 x i32>", "<2 x i64>", "<4 x i8>", "<2 x i32>", "<3 x i16>",
                   "<8 x i32>"]
FLOAT_VECTORS = ["<4 x float>", "<2 x double>", "<2 x float>", "<4 x double>"]
INTEGERS = NARROW + WIDE + ["i200"] + INTEGER_VECTORS
FLOATS = [*FLOAT_BITS, *FLOAT_VECTORS]
INTEGER_PREDICATES = "eq ne ugt uge ult ule sgt sge slt sle".split()
FLOAT_PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split()


def lane(kind):
    return kind.rstrip(">").split()[-1]


def lanes(kind):
    return int(kind[1:].split()[0]) if kind.startswith("<") else 0


def bits(kind):
    return FLOAT_BITS.get(lane(kind)) or int(lane(kind)[1:])


def like(kind, new_lane):
    return f"<{lanes(kind)} x {new_lane}>" if lanes(kind) else new_lane


def splat(kind, value):
    return "<" + ", ".join([f"{lane(kind)} {value}"] * lanes(kind)) + ">" if lanes(kind) else str(value)


def suffix(kind):
    name = f"f{bits(kind)}" if lane(kind) in FLOAT_BITS else lane(kind)
    return f"v{lanes(kind)}{name}" if lanes(kind) else name


def signed(value, width):
    return (value + (1 << width - 1)) % (1 << width) - (1 << width - 1)


class Operations(GeneratedCase):
    def setUp(self):
        super().setUp()
        self.random = random.Random(15)
        self.cases = []
        self.declarations = set()

    def add(self, kind, result, *lines, constant=None):
        """The lines compute %r from %a, %b and %c. With a `constant`, that stands for %b."""
        self.cases.append((kind, result, lines, constant))

    def add_both(self, kind, result, *lines):
        """Also with constants, for which the generator has other instructions and shortcuts."""
        self.add(kind, result, *lines)
        width = bits(kind)
        for value in self.random.sample([0, 1, -1, 8, 1 << width - 1, self.random.getrandbits(width)], 2):
            if not lanes(kind):
                self.add(kind, result, *lines, constant=signed(value, width))

    def call(self, name, result, *arguments, overloads):
        function = f"{result} @llvm.{name}.{'.'.join(map(suffix, overloads))}"
        self.declarations.add(f"declare {function}({', '.join(one.rsplit(' ', 1)[0] for one in arguments)})")
        return f"call {function}({', '.join(arguments)})"

    def add_intrinsic(self, name, kind, count, *extras):
        operands = [f"{kind} %{letter}" for letter in "abc"[:count]]
        self.add(kind, kind, "%r = " + self.call(name, kind, *operands, *extras, overloads=[kind]))

    def function(self, case):
        """Narrow integers get garbage above them, and half the functions keep their operands across a call."""
        kind, result, lines, constant = case
        body = []
        for index, letter in enumerate("abc"):
            body.append(f"%p{letter} = getelementptr i8, ptr %in, i64 {64 * index}")
            if kind in NARROW + WIDE and self.random.random() < 0.7:
                body += [f"%w{letter} = load i192, ptr %p{letter}", f"%{letter} = trunc i192 %w{letter} to {kind}"]
            elif kind[0] == "i" and bits(kind) % 8:
                body += [f"%w{letter} = load i256, ptr %p{letter}", f"%{letter} = trunc i256 %w{letter} to {kind}"]
            else:
                body.append(f"%{letter} = load {kind}, ptr %p{letter}")
        if self.random.random() < 0.5:
            body.append("call void @interrupt()")
        body += [line if constant is None else re.sub(r"%b\b", str(constant), line) for line in lines]
        if lane(result) in FLOAT_BITS:  # which NaN an operation gives is not defined
            body += [f"%nan = fcmp uno {result} %r, %r",
                     f"%one = uitofp {like(result, 'i8')} {splat(like(result, 'i8'), 77)} to {result}",
                     f"%shown = select {like(result, 'i1')} %nan, {result} %one, {result} %r"]
        elif bits(result) % 8:
            wider = like(result, f"i{bits(result) // 8 * 8 + 8}")
            body.append(f"%shown = {self.random.choice(['zext', 'sext'])} {result} %r to {wider}")
            result = wider
        else:
            body.append(f"%shown = freeze {result} %r")
        return "(ptr %in, ptr %out) #0 {\n" + "\n".join(body) + f"\nstore {result} %shown, ptr %out\nret void\n}}\n"

    def check(self, features="+sse2"):
        attributes = f'attributes #0 = {{ "target-cpu"="x86-64" "target-features"="{features}" }}'
        self.compare_with_llvm([(f"{case[2][-1]}, with %b {case[3]}", self.function(case), lane(case[0]) in FLOAT_BITS,
                                 bits(case[0])) for case in self.cases], *sorted(self.declarations), attributes)

    def test_integer_arithmetic(self):
        for kind in INTEGERS:
            truth = like(kind, "i1")
            for name in "add sub mul and or xor".split():
                self.add_both(kind, kind, f"%r = {name} {kind} %a, %b")
            for name in "shl lshr ashr".split():
                count = self.random.randrange(bits(kind))
                self.add(kind, kind, f"%r = {name} {kind} %a, {splat(kind, count)}")
                if bits(kind) > 1:
                    self.add(kind, kind, f"%n = and {kind} %b, {splat(kind, (1 << bits(kind).bit_length() - 1) - 1)}",
                             f"%r = {name} {kind} %a, %n")
            for name in "udiv sdiv urem srem".split() if kind not in ("i1", "i65", "i200") else []:
                self.add(kind, kind, f"%next = add {kind} %b, {splat(kind, 1)}",
                         f"%traps = icmp ult {kind} %next, {splat(kind, 2)}",
                         f"%d = select {truth} %traps, {kind} {splat(kind, 3)}, {kind} %b",
                         f"%r = {name} {kind} %a, %d")
                self.add(kind, kind, f"%r = {name} {kind} %a, {splat(kind, self.random.choice([8, -16, 7]))}")
            if 4 < bits(kind) <= 128:
                self.add(kind, kind, f"%m = shl {kind} %a, {splat(kind, 3)}",
                         f"%r = sdiv exact {kind} %m, {splat(kind, 8)}")
        self.check()

    def test_comparisons_and_selections(self):
        for kind in INTEGERS + FLOATS:
            truth, is_float = like(kind, "i1"), kind in FLOATS
            for predicate in FLOAT_PREDICATES if is_float else INTEGER_PREDICATES:
                test = f"{'f' if is_float else 'i'}cmp {predicate} {kind} %a, %b"
                uses = [(truth, [f"%r = {test}"]),
                        (kind, [f"%t = {test}", f"%r = select {truth} %t, {kind} %c, {kind} %a"]),
                        (f"i{lanes(kind)}", [f"%t = {test}", f"%r = bitcast {truth} %t to i{lanes(kind)}"])
                        if lanes(kind) else
                        (kind, [f"%t = {test}", "br i1 %t, label %yes, label %end", "yes: br label %end",
                                f"end: %r = phi {kind} [%c, %yes], [%a, %0]"])]
                result, lines = self.random.choice(uses)
                (self.add if is_float else self.add_both)(kind, result, *lines)
            if not is_float:
                self.add_both(kind, truth, f"%m = and {kind} %a, %b", f"%r = icmp eq {kind} %m, zeroinitializer")
        self.add("<16 x i8>", "i16", "%t = icmp slt <16 x i8> %a, %b", "%r = bitcast <16 x i1> %t to i16")
        self.check()

    def test_conversions(self):
        scalars = NARROW + WIDE + ["i200"]
        pairs = [(a, b) for a in scalars for b in scalars if bits(a) < bits(b)]
        for narrow, wide in pairs + [("<4 x i8>", "<4 x i32>"), ("<8 x i16>", "<8 x i32>"), ("<2 x i32>", "<2 x i64>")]:
            self.add(narrow, wide, f"%r = zext {narrow} %a to {wide}")
            self.add(narrow, wide, f"%r = sext {narrow} %a to {wide}")
            self.add(wide, narrow, f"%r = trunc {wide} %a to {narrow}")
        for floating in [*FLOAT_BITS, "<2 x double>", "<4 x float>"]:
            for whole in [like(floating, one) for one in ("i8", "i32", "i33", "i64",
                                                          "i128")[:4 if lanes(floating) else 5]]:
                for sign in "su":
                    self.add(whole, floating, f"%r = {sign}itofp {whole} %a to {floating}")
                    clamp = self.call(f"fpto{sign}i.sat", whole, f"{floating} %a", overloads=[whole, floating])
                    self.add(floating, whole, f"%r = {clamp}")
            for wider in [one for one in FLOAT_BITS if bits(one) > bits(floating) and not lanes(floating)]:
                self.add(floating, wider, f"%r = fpext {floating} %a to {wider}")
                self.add(wider, floating, f"%r = fptrunc {wider} %a to {floating}")
        for group in (["i32", "float", "<4 x i8>", "<32 x i1>"], ["i64", "double", "<2 x float>", "<1 x i64>"],
                      ["i128", "fp128", "<2 x i64>", "<16 x i8>"], ["i256", "<8 x i32>", "<4 x double>"],
                      ["i48", "<3 x i16>"], ["x86_fp80", "i80"]):
            for other in group[1:]:
                self.add(group[0], other, f"%r = bitcast {group[0]} %a to {other}")
                if "i1>" not in other and other != "i80":
                    self.add(other, group[0], f"%r = bitcast {other} %a to {group[0]}")
        self.check()

    def test_floating_point(self):
        for kind in FLOATS:
            for name in "fadd fsub fmul fdiv".split() + ["frem"] * (kind != "fp128"):
                self.add(kind, kind, f"%r = {name} {kind} %a, %b")
            self.add(kind, kind, f"%r = fneg {kind} %a")
            for name, count in {"fabs": 1, "copysign": 2, "fmuladd": 3}.items():
                self.add_intrinsic(name, kind, count)
            if kind == "fp128":  # LLVM 19 calls libm's functions for long double on it
                continue
            for name in "sqrt floor ceil trunc round roundeven rint nearbyint sin cos exp exp2 log log2 log10".split():
                self.add_intrinsic(name, kind, 1)
            self.add_intrinsic("pow", kind, 2)
            self.add_intrinsic("fma", kind, 3)
            for name in ("minnum", "maxnum"):  # either zero may come back
                self.add(kind, kind, "%m = " + self.call(name, kind, f"{kind} %a", f"{kind} %b", overloads=[kind]),
                         f"%r = fadd {kind} %m, zeroinitializer")
        for kind in ("float", "double"):
            self.add_intrinsic("minimum", kind, 2)
            self.add_intrinsic("maximum", kind, 2)
            for name in ("powi", "ldexp"):
                self.add(kind, kind, "%n = load i8, ptr %pb", "%e = sext i8 %n to i32",
                         "%r = " + self.call(name, kind, f"{kind} %a", "i32 %e", overloads=[kind, "i32"]))
            for name in ("lround", "llround", "lrint", "llrint"):
                self.add(kind, "i64", "%r = " + self.call(name, "i64", f"{kind} %a", overloads=["i64", kind]))
            for mask in [1 << bit for bit in range(10)] + [0x207]:
                self.add(kind, "i1",
                         "%r = " + self.call("is.fpclass", "i1", f"{kind} %a", f"i32 {mask}", overloads=[kind]))
            self.add(kind, kind, f"%r = fsub {kind} 1.5, %a")
        self.check()

    def test_fused_multiply_add(self):
        with open("/proc/cpuinfo") as processor:
            if "fma" not in processor.read().split():
                self.skipTest("this CPU cannot fuse")
        for kind in FLOATS[:3] + FLOAT_VECTORS[:2]:
            self.add_intrinsic("fmuladd", kind, 3)
            self.add_intrinsic("fma", kind, 3)
        self.check("+avx,+fma")

    def test_integer_intrinsics(self):
        for kind in NARROW + WIDE + ["<4 x i32>", "<4 x i8>"]:
            for name in "smax smin umax umin sadd.sat uadd.sat ssub.sat usub.sat".split():
                self.add_intrinsic(name, kind, 2)
            for name in ("abs", "ctlz", "cttz"):
                self.add_intrinsic(name, kind, 1, "i1 false")
            for name in ["ctpop", "bitreverse"] + ["bswap"] * (bits(kind) % 16 == 0):
                self.add_intrinsic(name, kind, 1)
            for name in ("fshl", "fshr"):
                self.add_intrinsic(name, kind, 3)
                self.add(kind, kind,
                         "%r = " + self.call(name, kind, *[f"{kind} %a"] * 2, f"{kind} %b", overloads=[kind]))
            if lanes(kind) or kind == "i1":
                continue
            for name in ("scmp", "ucmp"):
                self.add(kind, "i8",
                         "%r = " + self.call(name, "i8", f"{kind} %a", f"{kind} %b", overloads=["i8", kind]))
            for name in "sadd uadd ssub usub smul umul".split():
                pair = f"{{{kind}, i1}}"
                call = self.call(f"{name}.with.overflow", pair, f"{kind} %a", f"{kind} %b", overloads=[kind])
                self.add_both(kind, kind, f"%pair = {call}", f"%value = extractvalue {pair} %pair, 0",
                              f"%flag = extractvalue {pair} %pair, 1",
                              f"%r = select i1 %flag, {kind} %c, {kind} %value")
        self.check()

    def test_lanes(self):
        for kind in INTEGER_VECTORS + FLOAT_VECTORS:
            count, one = lanes(kind), lane(kind)
            variable = ["%byte = load i8, ptr %pc", f"%i = urem i8 %byte, {count}"]
            for index in (0, count - 1, "%i"):
                self.add(kind, one, *variable, f"%r = extractelement {kind} %a, i8 {index}")
                self.add(kind, kind, *variable, f"%x = load {one}, ptr %pb",
                         f"%r = insertelement {kind} %a, {one} %x, i8 {index}")
            for size in (count, count, 2):
                mask = ", ".join(f"i32 {self.random.randrange(2 * count)}" for _ in range(size))
                self.add(kind, f"<{size} x {one}>", f"%r = shufflevector {kind} %a, {kind} %b, <{size} x i32> <{mask}>")
            self.add(kind, kind, f"%r = shufflevector {kind} %a, {kind} poison, <{count} x i32> zeroinitializer")
            numbers = ", ".join(f"{one} {self.random.randrange(99)}{'.0' * (kind in FLOATS)}" for _ in range(count))
            self.add(kind, kind, f"%r = {'f' * (kind in FLOATS)}sub {kind} <{numbers}>, %a")
            for name in ["fadd", "fmul"] if kind in FLOATS else "add mul and or xor smax smin umax umin".split():
                start = [f"{one} 1.0"] * (kind in FLOATS)
                self.add(kind, one,
                         "%r = " + self.call(f"vector.reduce.{name}", one, *start, f"{kind} %a", overloads=[kind]))
        self.check()

    def test_memory(self):
        for kind in ("i8", "i16", "i32", "i64"):
            for name in "xchg add sub and nand or xor max min umax umin".split():
                self.add_both(kind, kind, f"%r = atomicrmw {name} ptr %pa, {kind} %b seq_cst")
            self.add_both(kind, "i1", f"%pair = cmpxchg ptr %pa, {kind} %b, {kind} %c acq_rel monotonic",
                          f"%r = extractvalue {{{kind}, i1}} %pair, 1")
            for order in ("release", "seq_cst"):
                self.add_both(kind, kind, f"store atomic {kind} %b, ptr %pa {order}, align 8", f"fence {order}",
                              f"%r = load atomic {kind}, ptr %pa acquire, align 8")
        self.add("double", "double", "%r = atomicrmw xchg ptr %pa, double %b seq_cst")
        for size in (0, 1, 7, 16, 31, 64, 65, "%size"):
            variable = "%size = and i64 %a, 63"
            for name, source in (("memcpy.p0.p0", "ptr %pc"), ("memmove.p0.p0", "ptr %in"), ("memset.p0", "i8 201")):
                self.declarations.add(f"declare void @llvm.{name}.i64(ptr, {source.split()[0]}, i64, i1)")
                if size != 65 or "cpy" not in name:
                    self.add("i64", "i64", variable, "%to = getelementptr i8, ptr %in, i64 3",
                             f"call void @llvm.{name}.i64(ptr %to, {source}, i64 {size}, i1 false)",
                             "%r = add i64 %a, 0")
        record = "{i8, [3 x {i16, double}], <2 x i32>, i128}"
        for kind in ("i8", "i32", "i33", "i64"):
            for path in (f"i8, ptr null, {kind} %b", f"{record}, ptr null, {kind} %a, i32 1, {kind} %b, i32 1",
                         f"[5 x i64], ptr inttoptr (i64 9000000000 to ptr), {kind} %b, {kind} %a"):
                self.add_both(kind, "i64", f"%p = getelementptr {path}", "%r = ptrtoint ptr %p to i64")
        self.add("<2 x i64>", "<2 x i64>", "%p = getelementptr i32, ptr null, <2 x i64> %a",
                 "%r = ptrtoint <2 x ptr> %p to <2 x i64>")
        self.add("i16", "i16", f"%whole = load {record}, ptr %in",
                 f"%new = insertvalue {record} %whole, i16 %c, 1, 2, 0",
                 f"store {record} %new, ptr %pb", f"%r = extractvalue {record} %new, 1, 1, 0")
        self.check()

    def test_switches(self):
        for kind in ("i5", "i8", "i32", "i64", "i128"):
            width = bits(kind)
            dense = range(-4, 12)
            for values in ([], [1], dense, [*range(3, 9), *[(1 << bit) + 1 for bit in range(4, width)]],
                           [(1 << width - 1) + i for i in dense]):
                cases = " ".join(f"{kind} {signed(value, width)}, label %to{self.random.randrange(4)}"
                                 for value in values)
                self.add(kind, "i8", f"switch {kind} %a, label %end [{cases}]",
                         *[f"to{i}: br label %end" for i in range(4)],
                         "end: %r = phi i8 [9, %0], " + ", ".join(f"[{i}, %to{i}]" for i in range(4)))
        self.check()
