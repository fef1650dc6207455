"""Build IDs, debug information and separate debug files, across packing."""
import bisect
import os
import re
import resource
import shutil
import signal
import struct
import zlib

from harness import LLVM, THAW
from linking import ANSWER, CC, PROGRAM, LinkCase

ADDR2LINE, SYMBOLIZER = ("addr2line", "-fise"), (LLVM / "llvm-symbolizer", "-se")
METHODS = ("main", "interpret", "choose", "twice", "never_called", "sum")
# Its inlined code and its loop's variables need lists of ranges and of locations.
OTHER = r"""
int puts(const char *);
static int step(int x) {
    if (__builtin_expect(x == 77, 0))
        return puts("rare") + x;
    return x * x;
}
int sum(int n) {
    int total = 0;
    for (int i = 0; i < n; i++)
        total += step(i + total);
    return total;
}
"""


class DebugCase(LinkCase):
    def setUp(self):
        super().setUp()
        self.write("first", "# thaw profile 1\ninterpret\ntwice\nsum\n")
        self.write("second", "# thaw profile 1\nmain\nchoose\ntwice\nsum\n")

    def build(self, *flags):
        return self.program(self.write("other.c", OTHER), "-g", "-Wl,--build-id", *flags)

    def pack(self, *words, profile="first"):
        done = self.attempt(THAW, "pack", "--keep", profile, *words)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr

    def bytes_of(self, path):
        return (self.work / path).read_bytes()

    def build_id(self, path):
        return self.contents(path, ".note.gnu.build-id")[16:].hex()

    def bodies(self, path):
        """Each method's address and size."""
        rows = [line.split() for line in self.succeed("nm", "-S", path).splitlines()]
        return {row[3]: (int(row[0], 16), int(row[1], 16)) for row in rows if len(row) == 4 and row[3] in METHODS}

    def lines(self, path, symbols=None, tools=(ADDR2LINE, SYMBOLIZER)):
        """What the tools say of each byte of each method."""
        bodies = self.bodies(symbols or path)
        addresses = "".join(f"{bodies[name][0] + i:#x}\n" for name in METHODS for i in range(bodies[name][1]))
        found = [self.succeed(*tool, path, input=addresses) for tool in tools]
        self.assertIn("step\nother.c:6", "".join(found))
        # Only the symbol table, which a stripped file lacks, names the switch tables.
        return [re.sub(r".*\n(?=\?\?:0:0)", "", one) for one in found]

    def split(self, path="program", debug="program.debug", *flags):
        self.succeed("objcopy", "--only-keep-debug", *flags, path, debug)
        self.succeed("strip", path)
        self.succeed("objcopy", "--add-gnu-debuglink", debug, path)

    def assert_linked(self, path, debug):
        link = self.contents(path, ".gnu_debuglink")
        self.assertEqual(link[:-4].rstrip(b"\0").decode(), os.path.basename(debug))
        self.assertEqual(struct.unpack("<I", link[-4:])[0], zlib.crc32(self.bytes_of(debug)))


class Inside(DebugCase):
    def described(self, path):
        """All the debug information, with each address in a body as a method and an offset."""
        bodies = sorted((*place, name) for name, place in self.bodies(path).items())

        def name_of(match):
            address = int(match[0], 16)
            start, size, name = bodies[bisect.bisect(bodies, (address + 1,)) - 1]
            return f"{name}+{address - start}" if 0 <= address - start <= size else match[0]

        dump = self.succeed(LLVM / "llvm-dwarfdump", "--debug-info", "--debug-line", "--debug-aranges",
                            "--debug-addr", path)
        return re.sub(r"0x[0-9a-f]{16}", name_of, dump.partition("\n")[2])

    def test_debug_information_follows_the_bodies(self):
        for flags in ([], ["-gdwarf-4", "-gdwarf-aranges", "-no-pie"], ["-gdwarf-3"], ["-gz", "-fuse-ld=lld"],
                      ["-gdwarf64", "-gdwarf-aranges"]):
            with self.subTest(flags):
                program = self.build("-falign-functions=64", *flags)
                linked, expected = self.bodies(program), self.described(program)
                self.pack(program, "-o", "direct", profile="second")
                for profile in ("first", "second"):
                    self.pack(program, profile=profile)
                self.assertNotEqual(self.bodies(program)["sum"], linked["sum"])
                self.assertEqual(self.described(program), expected)
                self.assertEqual(self.bytes_of(program), self.bytes_of("direct"))

    def test_tools_give_the_same_lines(self):
        program = self.build("-rdynamic")
        expected = self.lines(program)
        self.pack(program)
        self.assertEqual(self.lines(program), expected)
        self.split()
        self.assertEqual(self.lines(program, "program.debug"), expected)

    def test_no_landmark_names_a_body(self):
        """With lld, the linker's `_edata` and `_end` lie where kept bodies go."""
        self.write("large.c", "volatile int v;\nvoid large(void) {" + "v++;" * 4000 + "}\nint main(void) {}")
        self.write("first", "# thaw profile 1\nlarge\n")
        self.succeed(CC, "-g", "-fuse-ld=lld", "-rdynamic", "-Wl,-u,_end,-u,_edata", "large.c", "-o", "program")
        self.pack("program")
        start, size = re.findall(r"(\w+) (\w+) T large", self.succeed("nm", "-S", "program"))[0]
        addresses = [hex(int(start, 16) + offset) for offset in range(11, int(size, 16), 1024)]
        self.assertEqual(self.succeed(*SYMBOLIZER, "program", *addresses).split()[::2], ["large"] * len(addresses))
        self.split()
        self.assertEqual(self.succeed(*SYMBOLIZER, "program", *addresses).split()[::2], ["large"] * len(addresses))

    def test_each_layout_has_its_own_build_id(self):
        for style, size in (("sha1", 20), ("md5", 16), ("0x01020304", 4)):
            program = self.build(f"-Wl,--build-id={style}")
            ids = [self.build_id(program)]
            self.succeed("strip", program, "-o", "stripped")
            for profile in ("first", "second", self.write("none", ""), "first"):
                self.pack(program, profile=profile)
                ids.append(self.build_id(program))
            self.pack("stripped")
            self.assertEqual([ids.pop(), self.build_id("stripped")], [ids[1]] * 2)
            self.assertEqual([len(one) for one in set(ids)], [2 * size] * 4)

    def test_builds_that_differ_only_in_their_lines_stay_apart(self):
        ids = set()
        for source in (PROGRAM, "\n" + PROGRAM):
            self.succeed(CC, "-O2", "-g", "-Wl,--build-id", self.write("program.c", source), "-o", "program")
            self.pack("program")
            ids.add(self.build_id("program"))
        self.assertEqual(len(ids), 2)


class Separate(DebugCase):
    def test_split_before_packing_or_between(self):
        linked = self.build("-gdwarf-4")
        ways = {
            "zlib": lambda: self.split("a", "a.debug", "--compress-debug-sections=zlib"),
            "zlib-gnu": lambda: self.split("a", "a.debug", "--compress-debug-sections=zlib-gnu"),
            "eu-strip": lambda: self.succeed("eu-strip", "-f", "a.debug", "a"),
            "copy": lambda: (shutil.copy(self.work / "a", self.work / "a.debug"), self.succeed("strip", "a"),
                             self.succeed("objcopy", "--add-gnu-debuglink", "a.debug", "a")),
            "dwz": lambda: (shutil.copy(self.work / "a", self.work / "b"),
                            self.succeed("dwz", "-m", self.work / "common", "a", "b"), self.split("a", "a.debug")),
        }
        for index, (name, split) in enumerate(ways.items()):
            with self.subTest(name):
                shutil.copy(linked, self.work / "a")
                if index % 2:
                    self.pack("a", profile="second")
                split()
                old, expected = self.bytes_of("a.debug"), self.lines("a.debug", tools=[ADDR2LINE])
                self.assertIn("its debug file is now", self.pack("a"))
                self.assertEqual(self.build_id("a.debug"), self.build_id("a"))
                self.assert_linked("a", "a.debug")
                self.assertEqual(self.sections("a.debug")[".text"][::2], self.sections("a")[".text"][::2])
                self.assertEqual(self.lines("a.debug", tools=[ADDR2LINE]), expected)
                self.assertEqual(self.bytes_of(f"a.debug.{zlib.crc32(old):08x}"), old)
                self.assertEqual(self.succeed("./a"), ANSWER)

    def test_a_link_is_left_for_the_user_to_add(self):
        self.build()
        self.succeed("objcopy", "--only-keep-debug", "program", "program.debug")
        self.pack("program")
        self.assertEqual(self.build_id("program.debug"), self.build_id("program"))
        self.assertNotIn(".gnu_debuglink", self.sections("program"))

    def test_no_build_id(self):
        expected = self.lines(self.build("-Wl,--build-id=none"))
        self.split()
        for profile in ("second", "first"):
            self.pack("program", profile=profile)
            self.assertEqual(self.lines("program", "program.debug"), expected)

    def test_another_output_or_a_copy_leaves_the_original_alone(self):
        expected = self.lines(self.build())
        self.split()
        before = self.bytes_of("program.debug")
        shutil.copy(self.work / "program", self.work / "copy")
        self.pack("copy")
        self.pack("program", "-o", "packed")
        for name in ("copy", "packed"):
            self.assert_linked(name, f"{name}.debug")
            self.assertEqual(self.lines(name, f"{name}.debug"), expected)
        self.assertEqual(self.bytes_of("program.debug"), before)

    def test_tree_of_build_ids(self):
        def by_id():
            name = self.build_id("root/usr/bin/program")
            return self.work / f"root/usr/lib/debug/.build-id/{name[:2]}/{name[2:]}.debug"

        expected = self.lines(self.build())
        self.write("root/usr/bin/program", self.bytes_of("program"))
        old = by_id()
        old.parent.mkdir(parents=True)
        self.split("root/usr/bin/program", old, "--compress-debug-sections")
        before = old.read_bytes()
        self.pack("root/usr/bin/program")
        self.assertEqual(old.read_bytes(), before)
        self.assert_linked("root/usr/bin/program", by_id())
        self.assertEqual(self.lines(by_id()), expected)

    def test_a_debug_file_that_comes_later(self):
        expected = self.lines(self.build())
        (self.work / "away").mkdir()
        self.split("program", "away/symbols")
        self.assertIn("symbols was not found", self.pack("program"))
        self.assertNotIn(".gnu_debuglink", self.sections("program"))
        self.refuse(THAW, "pack", "--debug", "first", "program", saying=["first: no debug file of program"])
        self.pack("--debug", "away/symbols", "program")
        self.assert_linked("program", "away/symbols")
        self.assertEqual(self.lines("away/symbols"), expected)

    def test_a_debug_file_of_another_build_is_left_alone(self):
        self.build("-O1")
        self.split()
        stranger = self.bytes_of("program.debug")
        self.build()
        self.split()
        self.write("program.debug", stranger)
        self.assertIn("program.debug was not found", self.pack("program"))
        self.assertEqual(self.bytes_of("program.debug"), stranger)

    def test_full_disk_loses_nothing(self):
        self.build()
        self.split()
        self.succeed("objcopy", "--add-section", f".large={self.write('large', bytes(100_000))}", "program")
        before = {name: self.bytes_of(name) for name in os.listdir(self.work)}
        for limit, name in ((1000, "program.debug"), (90_000, "program")):
            def limit_files(limit=limit):
                signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
                resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

            self.refuse(THAW, "pack", "program", saying=[f"{name}: cannot write it"], preexec_fn=limit_files)
            self.assertEqual({name: self.bytes_of(name) for name in os.listdir(self.work)}, before)
