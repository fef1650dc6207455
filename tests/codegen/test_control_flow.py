"""Random flow graphs, irreducible ones too, with more live values than registers, compute what LLVM's code does."""
import random

from generated import GeneratedCase

FUNCTIONS = 120
# A value of each type is an exact small integer when it is turned into an i64.
TO_WORD = {"i64": "freeze i64 {}", "i32": "zext i32 {} to i64", "i8": "sext i8 {} to i64",
           "double": "fptosi double {} to i64"}
FROM_WORD = {"i64": "freeze i64 {}", "i32": "trunc i64 {} to i32", "i8": "trunc i64 {} to i8"}


class RandomFunction:
    """Each block takes a state through its phis, changes and permutes it, and uses up one unit of fuel."""

    def __init__(self, generator):
        self.random, self.lines, self.count = generator, [], 0
        self.kinds = [generator.choice([*TO_WORD]) for _ in range(generator.randrange(2, 24))]
        self.variables = [generator.choice([*TO_WORD]) for _ in range(generator.randrange(8))]
        self.block_count = generator.randrange(2, 12)
        self.arrivals = [[] for _ in range(self.block_count + 1)]
        self.outer = []  # values of the entry block, which live through all the loops

    def emit(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def convert(self, word, kind):
        if kind == "double":
            return self.emit(f"sitofp i16 {self.emit(f'trunc i64 {word} to i16')} to double")
        return self.emit(FROM_WORD[kind].format(word))

    def pick(self, state):
        value, kind = self.random.choice([*zip(state, self.kinds), *self.outer])
        return self.emit(TO_WORD[kind].format(value))

    def step(self, state):
        choice, index = self.random.random(), self.random.randrange(len(state))
        kind, left, right = self.kinds[index], self.pick(state), self.pick(state)
        variables = [i for i, one in enumerate(self.variables) if one == kind]
        if choice < 0.25:
            other = self.random.choice([i for i, one in enumerate(self.kinds) if one == kind])
            state[index], state[other] = state[other], state[index]
        elif choice < 0.5 and variables:
            variable = f"ptr %variable{self.random.choice(variables)}"
            old = self.emit(f"load {kind}, {variable}")
            if self.random.random() < 0.7:
                new = self.convert(self.emit(f"add i64 {left}, {self.emit(TO_WORD[kind].format(old))}"), kind)
                self.lines.append(f"store {kind} {self.random.choice([new, state[index]])}, {variable}")
            state[index] = old
        elif choice < 0.55:
            self.lines.append("call void @interrupt()")
        elif choice < 0.6:
            state[index] = "3.0" if kind == "double" else "3"
        elif choice < 0.7:
            other = self.random.choice([value for value, one in zip(state, self.kinds) if one == kind])
            state[index] = self.emit(f"select i1 {self.emit(f'icmp ult i64 {left}, {right}')}, "
                                     f"{kind} {other}, {kind} {state[index]}")
        else:
            operation = self.random.choice(["add", "sub", "mul", "xor"])
            state[index] = self.convert(self.emit(f"{operation} i64 {left}, {right}"), kind)

    def leave(self, name, state, fuel, targets):
        for target in targets:
            self.arrivals[target].append((name, [*state, fuel]))
        return [f"label %b{target}" for target in targets]

    def entry(self):
        self.lines = [f"%variable{i} = alloca {kind}" for i, kind in enumerate(self.variables)]
        words = [self.emit(f"load i64, ptr {self.emit(f'getelementptr i64, ptr %in, i64 {i}')}") for i in range(24)]
        for i, kind in enumerate(self.variables):
            self.lines.append(f"store {kind} {self.convert(words[i], kind)}, ptr %variable{i}")
        self.outer = [(self.convert(words[-1 - i], kind), kind) for i, kind in enumerate(self.kinds[:4])]
        state = [self.convert(word, kind) for word, kind in zip(words, self.kinds)]
        self.lines.append("br " + self.leave("entry", state, "40", [0])[0])
        return self.lines

    def block(self, index):
        """Only some blocks check the fuel, so the others jump only forward."""
        self.lines, name = [], f"b{index}"
        state = [f"%{name}.{i}" for i in range(len(self.kinds))]
        for _ in range(self.random.randrange(8)):
            self.step(state)
        fuel, word = self.emit(f"sub i32 %{name}.{len(state)}, 1"), self.pick(state)
        is_latch = self.random.random() < 0.6
        targets = [self.random.randrange(0 if is_latch else index + 1, self.block_count + (not is_latch))
                   for _ in range(self.random.choice([1, 2, 2, 7]))]
        if is_latch:
            self.lines += [f"br i1 {self.emit(f'icmp slt i32 {fuel}, 0')}, "
                           f"{self.leave(name, state, fuel, [self.block_count])[0]}, label %{name}.on", f"{name}.on:"]
            name += ".on"
        labels = self.leave(name, state, fuel, targets)
        if len(labels) == 1:
            self.lines.append(f"br {labels[0]}")
        elif len(labels) == 2:
            self.lines.append(f"br i1 {self.emit(f'trunc i64 {word} to i1')}, {labels[0]}, {labels[1]}")
        else:
            cases = " ".join(f"i3 {i - 4}, {label}" for i, label in enumerate(labels[1:]))
            self.lines.append(f"switch i3 {self.emit(f'trunc i64 {word} to i3')}, {labels[0]} [{cases}]")
        return self.lines

    def exit(self):
        self.lines, total = [], "0"
        values = [(f"%b{self.block_count}.{i}", kind) for i, kind in enumerate(self.kinds)]
        values += [(self.emit(f"load {kind}, ptr %variable{i}"), kind) for i, kind in enumerate(self.variables)]
        for value, kind in self.random.sample(values, (len(values) + 1) * 2 // 3):
            total = self.emit(f"add i64 {self.emit(f'mul i64 {total}, 31')}, {self.emit(TO_WORD[kind].format(value))}")
        return [*self.lines, f"store i64 {total}, ptr %out", "ret void"]

    def phis(self, index):
        for i, kind in enumerate([*self.kinds, "i32"]):
            inputs = ", ".join(f"[{state[i]}, %{name}]" for name, state in self.arrivals[index])
            yield f"%b{index}.{i} = " + (f"phi {kind} {inputs}" if inputs else f"freeze {kind} zeroinitializer")

    def text(self):
        entry = self.entry()
        bodies = [*[self.block(index) for index in range(self.block_count)], self.exit()]
        blocks = [[f"b{index}:", *self.phis(index), *body] for index, body in enumerate(bodies)]
        self.random.shuffle(blocks)
        return "\n".join(["(ptr %in, ptr %out) {", "entry:", *entry, *sum(blocks, []), "}\n"])


class ControlFlow(GeneratedCase):
    def test_random_functions(self):
        generator = random.Random(15)
        self.compare_with_llvm([(f"function {index}", RandomFunction(generator).text(), False, 64)
                                for index in range(FUNCTIONS)])
