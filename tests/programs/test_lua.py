"""Lua 5.4, as one object, under eviction."""
import json
import re

from calls import count_table_calls
from harness import CLANG, ROOT, THAW
from real import RealProgram

WORKLOAD = ROOT / "bench/programs/workload.lua"

SHOW_MEMORY = 'io.write(io.open("/proc/self/smaps"):read("a"))'


def resident_code_kib(smaps):
    """Of executable mappings that no file backs."""
    return sum(map(int, re.findall(r"^\w+-\w+ r-x. \S+ \S+ 0 *(?:\[anon.*)?\n(?:.*\n)*?Rss: *(\d+)", smaps, re.M)))


class Lua(RealProgram):
    def setUp(self):
        super().setUp()
        folder = self.source_folder("corpus", "lua5.4") / "src"
        self.sources = ["-DLUA_USE_LINUX", *sorted(set(folder.glob("*.c")) - {folder / "luac.c"})]
        self.object = self.compiled("lua.o", THAW, "compile", "-O2", *self.sources)

    def test_gives_native_output_under_stress(self):
        native = self.compiled("lua", CLANG, "-O0", *self.sources, "-lm")
        output = self.succeed(THAW, "run", "--stress", 20, "--stats", "stats.json", self.object, "-lm",
                              "--", WORKLOAD, 1)
        self.assertEqual(output, self.succeed(native, WORKLOAD, 1))
        self.assertGreater(self.read_json("stats.json")["evictions"], 100)

    def test_interpreter_loop_is_not_pinned(self):
        methods = json.loads(self.succeed(THAW, "inspect", "--json", self.object))["methods"]
        self.assertFalse({method["name"]: method for method in methods}["luaV_execute"]["pinned"])

    def test_loaded_calls_go_through_the_table(self):
        self.assertGreater(count_table_calls(self, self.object), 1000)

    def test_eviction_gives_memory_back(self):
        def measure(*options):
            script = f'arg = {{1}}; dofile("{WORKLOAD}"); os.execute("sleep 1"); {SHOW_MEMORY}'
            return resident_code_kib(self.succeed(THAW, "run", *options, self.object, "-lm", "--", "-e", script))

        kept, evicted = measure(), measure("--idle", "0.1")
        self.assertGreater(kept, 150)
        self.assertLess(evicted, kept * 0.6)

    def test_llvm_stays_out_of_the_process(self):
        source = self.write("extra.c", "int extra(void) { return 1; }")
        smaps = self.succeed(THAW, "run", "--stats", "stats.json", self.object, source, "-lm", "--", "-e", SHOW_MEMORY)
        self.assertGreater(self.read_json("stats.json")["jit_compiles"], 0)
        self.assertIn("libc.so", smaps)
        self.assertNotIn("libLLVM", smaps)
        self.assertNotIn(" rwx", smaps)
