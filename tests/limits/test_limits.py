"""Past each limit of docs/reference/limits.md comes a clear refusal, in little memory and little time."""
import os
import resource
import struct
import zlib

from harness import BIN, BUILD, LLVM, ROOT, THAW, Case

SAMPLE = ROOT / "tests/formats/sample.c"
MIB, GIB = 1 << 20, 1 << 30
METHOD_COUNT_LIMIT = 1 << 22
IS_SANITIZED = "THAW_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()

# Offsets in an ELF section header, struct linked_header and struct facts_header.
SH_OFFSET, SH_SIZE, SH_ADDRALIGN = 24, 32, 48
HEADER_CHECKSUM, HEADER_TABLE, HEADER_FACTS, HEADER_TOKEN_LIMIT, HEADER_SIZE = 12, 24, 56, 88, 112
FACTS_CHECKSUM, FACTS_UNITS_SIZE = 4, 16


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    # The zone takes 2 GiB of address space, of which nothing is resident; a sanitizer's shadow takes terabytes.
    if not IS_SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (2 * GIB + 768 * MIB, 2 * GIB + 768 * MIB))


class Elf:
    def __init__(self, path):
        self.path, self.bytes = path, bytearray(path.read_bytes())

    def get(self, code, offset):
        return struct.unpack_from("<" + code, self.bytes, offset)[0]

    def put(self, code, offset, value):
        struct.pack_into("<" + code, self.bytes, offset, value)
        self.path.write_bytes(self.bytes)

    def header_of(self, name):
        headers = [self.get("Q", 40) + 64 * index for index in range(self.get("H", 60))]
        names = self.get("Q", headers[self.get("H", 62)] + SH_OFFSET)
        return next(at for at in headers if self.bytes.startswith(name.encode(), names + self.get("I", at)))

    def contents_of(self, name):
        return self.get("Q", self.header_of(name) + SH_OFFSET)

    def put_in_header(self, offset, value):
        header, checksum = self.contents_of(".thaw.header"), 2166136261
        self.put("I", header + offset, value)
        for byte in self.bytes[header + HEADER_TABLE:header + HEADER_SIZE]:
            checksum = (checksum ^ byte) * 16777619 & 0xffffffff
        self.put("I", header + HEADER_CHECKSUM, checksum)

    def put_in_facts(self, offset, value):
        facts = self.contents_of(".thaw.facts")
        size = self.get("I", self.contents_of(".thaw.header") + HEADER_FACTS + 4)
        self.put("I", facts + offset, value)
        self.put("I", facts + FACTS_CHECKSUM, zlib.crc32(self.bytes[facts + FACTS_CHECKSUM + 4:facts + size]))


class Limits(Case):
    def refuse_cheaply(self, *command, saying):
        self.refuse("/usr/bin/time", "--quiet", "--format=%M", "--output=peak", *command, saying=saying, preexec_fn=cap)
        self.assertLess(int((self.work / "peak").read_text()) << 10, (512 if IS_SANITIZED else 160) * MIB)
        self.assertFalse((self.work / "out").exists())

    def sparse(self, name, size):
        os.truncate(self.write(name, b"\x7fELF"), size)

    def object(self, source=SAMPLE):
        self.succeed(THAW, "compile", "-O1", source, "-o", "sample.o")
        return Elf(self.work / "sample.o")

    def module(self):
        self.succeed(BIN / "thaw-cc", "-O1", SAMPLE, "-o", "sample")
        self.succeed(THAW, "pack", "sample")
        return Elf(self.work / "sample")

    def tools_refuse(self, *saying):
        self.refuse_cheaply(THAW, "inspect", "sample", saying=["sample", *saying])
        self.refuse_cheaply(THAW, "pack", "sample", "-o", "out", saying=["sample", *saying])

    def test_file_size(self):
        self.sparse("huge.bc", 5 * GIB)
        for words in (["run"], ["inspect"], ["pack", "-o", "out"], ["compile", "-o", "out"]):
            self.refuse_cheaply(THAW, *words, "huge.bc", saying=["huge.bc", "4 GiB"])

    def test_profile_size(self):
        self.module()
        self.sparse("huge.profile", GIB + 1)
        self.refuse_cheaply(THAW, "pack", "--keep", "huge.profile", "sample", "-o", "out",
                            saying=["huge.profile", "1 GiB"])
        done = self.attempt("./sample", env={"THAW_PROFILE": "huge.profile"}, preexec_fn=cap)
        self.assertEqual(done.returncode, 0)
        self.assertIn("1 GiB", done.stderr)

    def test_method_count_of_a_load(self):
        elf = self.object()
        entries, size = elf.header_of(".data.thaw.entry"), 16 * METHOD_COUNT_LIMIT
        elf.put("Q", entries + SH_SIZE, size)
        os.truncate(elf.path, len(elf.bytes) + size)
        self.refuse_cheaply(THAW, "run", "sample.o", saying=["sample.o", f"more than {METHOD_COUNT_LIMIT} methods"])

    def test_method_count_of_a_module(self):
        self.module().put_in_header(HEADER_TABLE + 4, 16 * (METHOD_COUNT_LIMIT + 1))
        self.tools_refuse(f"more than {METHOD_COUNT_LIMIT} methods")

    def test_inflated_size_of_a_description(self):
        module = self.module()
        module.put_in_facts(FACTS_UNITS_SIZE, GIB + 1)
        self.tools_refuse("more than 1 GiB")
        module.put_in_facts(FACTS_UNITS_SIZE, GIB // 2)
        self.tools_refuse("damaged")

    def test_inflated_size_of_a_body(self):
        self.module().put_in_header(HEADER_TOKEN_LIMIT, 2 * GIB)
        self.tools_refuse("damaged")

    def test_a_body_past_the_limit_is_pinned_and_runs(self):
        self.object(self.write("large.c", """
            __attribute__((noinline)) int large(int x) { __asm__("jmp 1f; .fill 17 << 20, 1, 0xcc; 1:"); return x + 1; }
            int main(int argc, char **argv) { return large(argc) - 2; }"""))
        self.assertRegex(self.succeed(THAW, "inspect", "sample.o"), "large.*too large")
        self.succeed(THAW, "run", "--stress", 1, "sample.o", preexec_fn=cap)

    def test_more_sections_than_an_elf_header_can_count(self):
        count = 14000
        functions = "".join(f"define i32 @f{i}() {{\n  ret i32 {i}\n}}\n" for i in range(count))
        self.write("many.ll", functions + f"""define i32 @main() {{
            %last = call i32 @f{count - 1}()
            %wrong = sub i32 %last, {count - 1}
            ret i32 %wrong
            }}""")
        self.succeed(THAW, "compile", "-O0", "many.ll", "-o", "many.o")
        self.assertEqual(Elf(self.work / "many.o").get("H", 60), 0)
        self.succeed(THAW, "run", "many.o")

    def test_size_of_a_variable(self):
        self.write("large.c", "char large[3L << 30]; int main(void) { return large[1]; }")
        self.refuse_cheaply(THAW, "compile", "large.c", "-o", "out", saying=["large.c", "2 GiB"])
        self.object(self.write("two.c", "char a[1 << 30], b[1 << 30]; int main(void) { return a[1] + b[1]; }"))
        self.refuse_cheaply(THAW, "run", "sample.o", saying=["sample.o", "2 GiB"])

    def test_alignment_of_code(self):
        elf = self.object()
        elf.put("Q", elf.header_of("sample_code") + SH_ADDRALIGN, GIB)
        self.refuse_cheaply(THAW, "run", "sample.o", saying=["sample.o", "sample_code", "2 MiB"])

    def test_code_that_the_file_does_not_hold(self):
        self.write("hollow.ll", 'module asm ".section hollow,\\22ax\\22,@nobits; .zero 400 << 20"\n'
                                "define i32 @main() { ret i32 0 }")
        self.object("hollow.ll")
        self.assertIn("NOBITS", self.succeed(LLVM / "llvm-readelf", "-S", "sample.o"))
        self.refuse_cheaply(THAW, "run", "sample.o", saying=["sample.o", "no contents"])

    def test_response_files_that_name_each_other(self):
        self.write("circle", "@circle @circle")
        self.refuse_cheaply(THAW, "compile", "@circle", saying=["circle", "without end"])
        self.refuse_cheaply(BIN / "thaw-cc", "@circle", saying=["circle"])
