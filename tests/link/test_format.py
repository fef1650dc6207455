"""Reads modules with nothing but docs/reference/format-linked.md, so that the page stays true."""
import io
import re
import struct
import zlib

from harness import ROOT, THAW
from linking import CXX, PROGRAM, LinkCase

PAGE = (ROOT / "docs/reference/format-linked.md").read_text()
SPECIFIED: dict = {}
exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0], SPECIFIED)
checksum = SPECIFIED["checksum"]

# With PROGRAM, these use every token: a target beyond 8 MiB, a long branch, an escape byte, and an LSDA.
EXTRA = r"""
char nearer[9 << 20], farther[9 << 20];
int reach(int x) { return nearer[x] + farther[x] + 0x00a2a69b; }
int catches(int x) { try { return choose(x); } catch (int thrown) { return thrown; } }
volatile int noise;
#define STEP x = x * 7 + noise; x = x * 9 + noise; x = x * 11 + noise; x = x * 13 + noise;
""" + "".join(f"int long{i}(int x) {{ if (noise) {{ {'STEP ' * 9} }} return x + {i}; }}\n" for i in range(60))


class Stream(io.BytesIO):
    def varint(self):
        byte = self.read(1)[0]
        return byte if byte < 0x80 else byte - 0x80 + (self.varint() << 7)

    def signed(self):
        code = self.varint()
        return code >> 1 ^ -(code & 1)

    def big(self, size, signed=True):
        return int.from_bytes(self.read(size), "big", signed=signed)

    def shape(self):
        return self.varint(), self.varint(), self.varint(), self.read(1)[0]


class Module:
    def __init__(self, path, sections):
        self.image, self.sections = path.read_bytes(), sections
        base = sections[".thaw.header"][0]
        self.header = self.at(base, 112)
        extents = [(base + offset, size) for offset, size in struct.iter_unpack("<iI", self.header[24:80])]
        self.anchor = extents[0][0]
        table, self.store, self.facts = (self.at(*extents[i]) for i in (0, 3, 4))
        self.dictionary = self.store[:struct.unpack_from("<I", self.header, 84)[0]]
        self.entries = list(struct.iter_unpack("<IiQ", table))

    def at(self, address, size):
        return next(self.image[offset + address - start:][:size] for start, offset, length in self.sections.values()
                    if start and start <= address < start + length)

    def record(self, index):
        record = self.store[self.entries[index][0] >> 2:]
        return int.from_bytes(record[:4], "little"), record[4:]


def reach(target, field):
    return struct.pack("<i", target - field)


def decode_fde(tokens, anchor, address, size, start, code_size):
    fde = struct.pack("<I", size - 4) + reach(address + 4, anchor + tokens.big(4)) + reach(start, address + 8)
    fde += struct.pack("<I", code_size - tokens.varint()) + tokens.read(1)
    if fde[-1]:
        fde += reach(anchor + tokens.big(4), address + len(fde))
    return fde + tokens.read(size - len(fde))


def decode_code(tokens, anchor, start, labels, seen):
    targets = {b"\xa2": lambda: anchor + 16 * tokens.big(2, False) + 8, b"\xa6": lambda: anchor + tokens.big(3),
               b"\x9b": lambda: start + tokens.big(2, False), b"\xa7\0": lambda: anchor + tokens.big(4),
               b"\xa7\1": lambda: labels + tokens.big(4)}
    code = b""
    while token := tokens.read(1):
        token += tokens.read(token == b"\xa7")
        seen.add(token)
        code += b"\xff\x15" * (token == b"\xa2")
        code += reach(targets[token](), start + len(code) + 4) if token in targets else token[-1:]
    return code


class Format(LinkCase):
    def setUp(self):
        super().setUp()
        self.succeed(CXX, "-O2", self.write("all.cpp", PROGRAM + EXTRA), "-o", "mapped")
        self.succeed(THAW, "pack", "mapped", "-o", "packed")
        self.mapped, self.packed = (Module(self.work / name, self.sections(name)) for name in ("mapped", "packed"))

    def read_mapped(self, index):
        """The shape, and the addresses of the code, the labels and the FDE."""
        stored, record = self.mapped.record(index)
        fields = Stream(record)
        _, fde_size, label_count, _ = shape = fields.shape()
        places = [self.mapped.anchor + fields.big(4) if exists else 0 for exists in (True, label_count, fde_size)]
        fields.read(fields.varint())
        self.assertEqual(stored, checksum(index, record[:fields.tell()]))
        return shape, places

    def test_packed_records_give_back_the_linked_bodies(self):
        mapped, packed, seen = self.mapped, self.packed, set()
        self.assertGreater(len(packed.dictionary), 0)
        for index, (arg, stub, target) in enumerate(packed.entries):
            shape, (start, labels, fde) = self.read_mapped(index)
            self.assertEqual((mapped.entries[index][0] & 3, mapped.entries[index][2]), (1, start))
            self.assertEqual((arg & 3, target), (3, packed.anchor + stub - 5))
            stored, record = packed.record(index)
            tokens = Stream(zlib.decompressobj(-15, packed.dictionary).decompress(record))
            self.assertEqual((stored, tokens.shape()), (checksum(index, tokens.getvalue()), shape))
            code_size, fde_size, label_count, _ = shape
            self.assertEqual(decode_fde(tokens, packed.anchor, fde, fde_size, start, code_size),
                             mapped.at(fde, fde_size))
            for word in range(labels, labels + 8 * label_count, 8):
                self.assertEqual(struct.pack("<Q", start + tokens.varint() - 1), mapped.at(word, 8))
            self.assertEqual(decode_code(tokens, packed.anchor, start, labels, seen), mapped.at(start, code_size))
        self.assertLessEqual({b"\xa2", b"\xa6", b"\x9b", b"\xa7\0", b"\xa7\1", b"\xa7\xa2"}, seen)

    def test_header_and_facts(self):
        header, facts = self.packed.header, self.packed.facts
        fnv = 2166136261
        for byte in header[24:]:
            fnv = (fnv ^ byte) * 16777619 % 2**32
        self.assertEqual(struct.unpack_from("<8sIIQ", header), (b"THAWLINK", 2, fnv, 0))
        self.assertEqual(facts, self.mapped.facts)
        version, crc, count, blocks_size, units_size, block_limit = struct.unpack_from("<6I", facts)
        self.assertEqual((version, crc, count), (2, zlib.crc32(facts[8:]), len(self.packed.entries)))
        ends = struct.unpack_from(f"<{(count + 63) // 64}I", facts, 24)
        rest, sources = facts[24 + 4 * len(ends):], {}
        self.assertEqual(len(zlib.decompress(rest[blocks_size:], -15)), units_size)
        blocks = [zlib.decompress(rest[start:end], -15) for start, end in zip((0, *ends), ends)]
        self.assertEqual((len(blocks) > 1, max(map(len, blocks))), (True, block_limit))
        for index in range(count):
            if index % 64 == 0:
                block, code, size, fde = blocks[index // 64], 0, 0, 0
                numbers = Stream(block[4:])
                strings = iter(block[4 + int.from_bytes(block[:4], "little"):].split(b"\0"))
            numbers.signed()
            code, size = code + size + numbers.signed(), numbers.varint()
            labels, fde = numbers.signed(), fde + numbers.signed()
            shape, addresses = self.read_mapped(index)
            self.assertEqual((size, [place and self.packed.anchor + place for place in (code, labels, fde)]),
                             (shape[0], addresses))
            name = next(strings)
            sources[name] = next(strings).rpartition(b"/")[2]
        self.assertEqual((sources[b"main"], sources[b"_ZL5twicei"]), (b"", b"all.cpp"))

    def test_dormant_methods(self):
        self.succeed(THAW, "pack", "--keep", self.write("hot", "# thaw profile 1\nmain\n"),
                     self.program("-falign-functions=4096"))
        module = Module(self.work / "program", self.sections("program"))
        offset, size, awake_count, mapped_limit = struct.unpack_from("<iIII", module.header, 96)
        copies = module.at(module.sections[".thaw.header"][0] + offset, size)
        first_page = (module.sections[".thaw.stubs"][0] + 4095) // 4096 * 4096
        opened = bytearray(module.at(first_page, size))
        self.assertEqual([arg & 2 for arg, _, _ in module.entries[:2]] + [mapped_limit], [0, 2, 1])
        self.assertLess(awake_count, len(module.entries))
        for index, (_, stub, target) in enumerate(module.entries):
            symbol, is_dormant = module.anchor + stub, index >= awake_count
            opcode = b"\xeb\xf9" if is_dormant else b"\xff\x25"
            self.assertEqual(module.at(symbol, 6), opcode + reach(module.anchor + 16 * index + 8, symbol + 6))
            self.assertEqual(target == 0, is_dormant)
            if is_dormant:
                opened[symbol - first_page:symbol - first_page + 2] = b"\xff\x25"
        self.assertEqual(opened, copies)
