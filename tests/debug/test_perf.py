"""Real perf, on code that moves."""
import re
import struct

from debugging import FIRST_TIER, HERE, STRESS
from harness import BIN, CLANG, THAW, Case

SOURCE = HERE / "turns.c"


class Perf(Case):
    def build(self, mode):
        if mode == "jit":
            return [THAW, "run", "-O1", SOURCE]
        if mode == "first tier":
            return [THAW, "run", *FIRST_TIER, "-O1", SOURCE]
        self.succeed(BIN / "thaw-cc", "-O1", SOURCE, "-o", "turns")
        if mode == "packed":
            self.succeed(THAW, "pack", "turns")
        return ["./turns"]

    def perf(self, *words, **options):
        return self.succeed("perf", "--buildid-dir", self.work / "ids", *words, **options)

    def record(self, command, *flags, env={"THAW_PERF": ".", **STRESS}):
        """Leaves the profile in jit.data."""
        flags = ["-k", "mono", "-e", "cpu-clock:u", "-F", "1000", "--no-bpf-event", "-o", "perf.data", *flags]
        trial = self.attempt("sh", "-c", 'perf "$@"', "sh", "record", "-N", *flags, "true")
        if trial.returncode:
            self.skipTest(f"perf cannot record here: {trial.stderr[:200]}")
        self.perf("record", *flags, "--", *command, env=env)
        self.perf("inject", "--jit", "-i", "perf.data", "-o", "jit.data")

    def dumps(self):
        """Takes the files away, and returns for each, the largest first, the name and address of each body in it."""
        dumps = []
        for path in sorted(self.work.glob("jit-*.dump"), key=lambda path: -path.stat().st_size):
            data = path.read_bytes()
            path.unlink()
            magic, _, offset, _, _, pid = struct.unpack_from("6I", data)
            self.assertEqual((magic, path.name), (0x4A695444, f"jit-{pid}.dump"))
            dumps.append([])
            while offset < len(data):
                kind, size, _, _, address = struct.unpack_from("IIQQQ", data, offset)
                if kind == 0:
                    dumps[-1].append((data[offset + 56:data.index(0, offset + 56)].decode(), address))
                offset += size
            self.assertEqual(offset, len(data))
        return dumps

    def test_names_methods_that_used_one_address_in_turn(self):
        for mode in ("mapped", "packed", "jit"):
            with self.subTest(mode):
                self.record(self.build(mode))
                self.assertEqual(len({address for name, address in self.dumps()[0] if name != "main"}), 1)
                report = self.perf("report", "-i", "jit.data", "--stdio", "-n", "--sort", "symbol")
                self.assertRegex(report, r"\[\.\] in_child")
                names = re.findall(r"\bp[io]ng\b", self.perf("script", "-i", "jit.data", "-F", "ip,sym"))
                turns = [name for i, name in enumerate(names) if not i or name != names[i - 1]]
                self.assertEqual(turns, ["ping", "pong"] * 4)

    def test_lines_and_names_of_mapped_bodies_and_never_another_s(self):
        """Each of 200 functions has a line of its own. Two run, one of them in the native half."""
        def functions(prefix):
            return "".join(f"__attribute__((noinline)) void {prefix}{i}(long n) {{ while (n--) v += {i}; "
                           f"{'v++; ' * 20}}}\n" for i in range(200))

        self.write("native.c", functions("native") + "".join(f"char zeros{i}[32];" for i in range(2000)))
        self.write("managed.c", functions("managed") + "int main(void) { managed120(1 << 25); native9(1 << 25); }")
        self.write("v.h", "extern volatile long v; void native9(long); volatile long v __attribute__((weak));")
        self.succeed(CLANG, "-g", "-O1", "-include", "v.h", "-c", "native.c")
        self.succeed(BIN / "thaw-cc", "-g", "-O1", "-include", "v.h", "managed.c", "native.o", "-o", "mapped")
        kept = "".join(f"managed{i}\n" for i in range(100, 200))
        self.succeed(THAW, "pack", "--keep", self.write("kept", f"# thaw profile 1\n{kept}"), "mapped", "-o", "packed")
        for program in ("mapped", "packed"):
            self.record([f"./{program}"], env={})
            report = self.perf("report", "--stdio", "--dsos", program, "--sort", "symbol,srcline", "--no-inline")
            self.assertEqual(set(re.findall(r"\] ((?:managed|native|zeros)\d+)", report)), {"managed120", "native9"})
            self.assertEqual(set(re.findall(r"(\w+) +(\w+\.c:[1-9]\d*)", report)), {("managed120", "managed.c:121")})

    def test_call_graphs_without_frame_pointers(self):
        self.record(self.build("packed"), "--call-graph", "dwarf,2048")
        stacks = self.perf("script", "-i", "jit.data", "-F", "ip,sym", "--no-inline")
        self.assertRegex(stacks, r"\w+ ping\s+\w+ main\s")

    def test_names_and_call_graphs_of_thaw_s_own_code_generator(self):
        self.record(self.build("first tier"), "--call-graph", "dwarf,2048")
        stacks = self.perf("script", "-i", "jit.data", "-F", "ip,sym", "--no-inline")
        for name in ("ping", "pong"):
            self.assertRegex(stacks, rf"\w+ {name}\s+\w+ main\s")

    def test_the_file_has_each_body_as_it_came(self):
        """Needs no perf."""
        self.succeed(*self.build("packed"), env={"THAW_PERF": self.work, **STRESS})
        self.assertEqual([[name for name, _ in loads] for loads in self.dumps()],
                         [["main", *["ping", "pong"] * 4], ["main", "in_child"]])

    def test_a_vfork_child_writes_to_its_parent_s_file(self):
        self.write("main.c", """
            #include <unistd.h>
            #define METHOD(name) __attribute__((noinline)) void name(void) { __asm__ volatile("# " #name); }
            METHOD(before) METHOD(in_child) METHOD(after)
            int main(void) { before(); if (!vfork()) in_child(), _exit(0); after(); }
            """)
        self.succeed(BIN / "thaw-cc", "-O1", "main.c", "-o", "main")
        self.succeed("./main", env={"THAW_PERF": self.work, **STRESS})
        self.assertEqual([[name for name, _ in loads] for loads in self.dumps()],
                         [["main", "before", "in_child", "after"]])

    def test_a_missing_folder_is_reported_and_the_program_runs(self):
        done = self.attempt(*self.build("packed"), env={"THAW_PERF": "nowhere"})
        self.assertEqual(done.returncode, 0)
        self.assertIn("ignoring THAW_PERF=nowhere: there is no such folder", done.stderr)
