"""Disassembles loaded code as it lies in memory, to show that each call of a method is one call through its entry."""
import bisect
import re

from harness import BUILD

INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(?:addr32 |data16 |rex\S* |cs )*(\S+) +(.*)$", re.M)


def count_table_calls(case, *files):
    """Fails `case` if a body refers to another body, calls a stub, or does anything with an entry but call it."""
    output = case.succeed(BUILD / "tests/loader/dump-loaded", "image", *files)
    methods = [[int(word, 16) for word in line.split()] for line in output.splitlines()]
    stubs, entries, starts, sizes = zip(*sorted(methods, key=lambda method: method[2]))
    stubs, entries = set(stubs), set(entries)

    def body_at(address):
        index = bisect.bisect(starts, address) - 1
        return index if index >= 0 and address < starts[index] + sizes[index] else None

    listing = case.succeed("objdump", "-D", "--no-show-raw-insn", "-bbinary", "-mi386:x86-64",
                           f"--adjust-vma={starts[0]}", "image")
    case.assertNotIn("(bad)", listing)
    count = 0
    for address, mnemonic, operands in INSTRUCTION.findall(listing):
        instruction = f"{address}: {mnemonic} {operands}"
        is_direct = re.match("call|j", mnemonic) and not operands.startswith("*")
        if not is_direct and "(%rip)" not in operands:
            continue
        target = int(operands.split()[-1], 16)
        case.assertIn(body_at(target), [None] if mnemonic == "call" else [None, body_at(int(address, 16))], instruction)
        case.assertFalse(is_direct and target in stubs, instruction)
        if target & ~15 in entries:
            case.assertTrue(mnemonic in ("call", "jmp") and not is_direct and target % 16 == 8, instruction)
            count += 1
    return count
