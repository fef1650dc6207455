"""In a large packed module, methods that no mapped code calls have no entry until they are needed."""
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from harness import CLANG, LIB, ROOT, THAW
from linking import CC, LINKERS, LinkCase

COUNT = 2400
DONE = "done\n"
UNAVAILABLE = 77
EVERYTHING = ("few", "pinned", "fork", "many")


def steps():
    """The array fixes their order, so that callees lie far away. The pinned one calls a step through its entry."""
    yield from (f"static int step{n}(int depth);" for n in range(COUNT))
    yield f"int (*const steps[])(int) = {{{', '.join(f'step{n}' for n in range(COUNT))}}};"
    yield from (f"static int step{n}(int depth) {{ return {n} + (depth ? step{(n * 7 + 1) % COUNT}(depth - 1) : 0); }}"
                for n in range(COUNT))
    yield f'__attribute__((section("own"))) int pinned_caller(int depth) {{ return step{COUNT // 2 + 1}(depth); }}'


class Dormant(LinkCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="thaw-test-")
        cls.addClassCleanup(folder.cleanup)
        cls.steps, cls.main = Path(folder.name, "steps.o"), Path(folder.name, "main.o")
        cls.steps.with_suffix(".c").write_text("\n".join(steps()))
        compiler = [CC, "-c", "-fPIC", "-fvisibility=hidden", "-D_GNU_SOURCE"]
        subprocess.run([*compiler, cls.steps.with_suffix(".c"), "-o", cls.steps], check=True)
        subprocess.run([*compiler, Path(__file__).with_name("dormant_main.c"), "-o", cls.main], check=True)

    def link(self, *flags, name="linked"):
        self.succeed(CC, self.main, self.steps, *flags, "-o", name)
        return self.work / name

    def pack(self, module, *options, name="packed"):
        self.succeed(THAW, "pack", *options, module, "-o", name)
        return self.work / name

    def profile(self, program, *jobs):
        self.succeed(program, *jobs, env={"THAW_PROFILE": f"{jobs[0]}.profile"})
        return f"{jobs[0]}.profile"

    def targets(self, path):
        return [target for _, target in struct.iter_unpack("<QQ", self.contents(path, ".thaw.table"))]

    def assert_runs(self, *command):
        self.assertEqual(self.succeed(*command), DONE)
        output, statistics = self.observe(*command, env={"THAW_STRESS": 40})
        self.assertEqual(output, DONE)
        self.assertGreater(sum(one["freed_bytes"] for one in statistics), 0)

    def test_every_way_in_works_with_each_linker(self):
        for linker in LINKERS:
            with self.subTest(linker):
                linked = self.link(f"-fuse-ld={linker}", "-s")
                self.assertNotIn(0, self.targets(linked))
                for options in ([], ["--keep", self.profile(linked, "few")]):
                    packed = self.pack(linked, *options)
                    self.assertGreater(self.targets(packed).count(0), COUNT // 2)
                    self.assert_runs(packed, *EVERYTHING)

    def test_shared_library_after_strip(self):
        self.succeed(CLANG, self.link("-shared", name="libsteps.so"), "-o", "host")
        self.succeed("strip", self.pack("libsteps.so", name="libsteps.so"))
        self.assertIn(0, self.targets("libsteps.so"))
        self.assert_runs("./host", *EVERYTHING)

    def test_tables_that_must_stay_awake(self):
        for flags in (["-no-pie"], ["-fuse-ld=lld", "-Wl,-z,nopack-relative-relocs"]):
            with self.subTest(flags):
                packed = self.pack(self.link(*flags))
                self.assertNotIn(0, self.targets(packed))
                self.assert_runs(packed, *EVERYTHING)

    def test_threads_meet_in_closed_stubs_under_restrictions(self):
        packed = self.pack(self.link())
        for restrictions in ([], ["mremap"], ["mremap", "nothing_to_open"], ["mdwe"], ["mdwe", "mremap"]):
            with self.subTest(restrictions):
                done = self.attempt(packed, *restrictions, "few", "threads")
                if done.returncode == UNAVAILABLE:
                    self.skipTest(f"cannot impose {restrictions}")
                self.assertEqual((done.returncode, done.stdout), (0, DONE), done.stderr)

    def test_stubs_open_when_no_address_space_is_left(self):
        self.assertEqual(self.succeed(self.pack(self.link()), "few", "no_address_space", "many"), DONE)

    def test_breakpoint_on_a_closed_stub(self):
        commands = ["set breakpoint pending on", "break __libc_start_main", "run few few",
                    f"break *((void **)&steps)[{COUNT // 3}]", "continue", "continue", "delete", "continue"]
        said = self.succeed("gdb", "-nx", "-batch", "-iex", "set debug-file-directory",
                            *(word for command in commands for word in ("-ex", command)), self.pack(self.link()))
        self.assertEqual(said.count("Breakpoint 2,"), 2)
        self.assertIn(DONE, said)

    def test_only_what_mapped_code_needs_is_relocated(self):
        linked = self.link()
        packed = self.pack(linked, "--keep", self.profile(linked, "few", "smaps"))
        table, targets = self.sections(packed)[".thaw.table"][0], self.targets(packed)
        listing = self.succeed("readelf", "-rW", packed)
        listed = {int(word, 16) for word in re.findall(r"\b[0-9a-f]{16}\b", listing)}
        self.assertEqual([table + 16 * index + 8 in listed for index in range(len(targets))], list(map(bool, targets)))

        def private_pages(program):
            smaps = self.succeed(program, "few", "smaps")
            return sum(map(int, re.findall(rf"rw-p .*{program}\n(?:.*\n)*?Anonymous: *(\d+)", smaps))) // 4

        self.assertLessEqual(private_pages(packed), private_pages(linked) - 16 * targets.count(0) // 4096 + 2)

    def test_packing_again_forgets_the_first_time(self):
        linked = self.link()
        few, many = self.profile(linked, "few"), self.profile(linked, "many")
        packed = self.pack(self.pack(self.pack(linked, "--keep", many)), "--keep", few)
        self.assertEqual(packed.read_bytes(), self.pack(linked, "--keep", few, name="direct").read_bytes())

    def test_methods_keep_their_names(self):
        linked = self.link()
        first = (self.work / self.profile(linked, "many")).rename(self.work / "first")
        packed = self.pack(linked, "--keep", self.profile(linked, "few"))
        self.assertEqual((self.work / self.profile(packed, "many")).read_text(), first.read_text())

    def test_api_finds_and_replaces_a_dormant_method(self):
        self.write("host.c", """#include <stdio.h>
            #include <thaw/thaw.h>
            extern int (*const steps[])(int);
            static int other(int depth) { return depth - 100; }
            int main(void) {
                void *previous;
                if (thaw_replace((void *)steps[900], (void *)other, &previous)) return 1;
                printf("%d %d\\n", steps[900](1), ((int (*)(int))previous)(1));
            }""")
        self.succeed(CC, "host.c", self.steps, f"-I{ROOT}/include", f"-L{LIB}", "-lthaw", f"-Wl,-rpath,{LIB}",
                     "-o", "host")
        self.assertEqual(self.succeed(self.pack("host"), env=self.sanitizer()), f"-99 {900 + (900 * 7 + 1) % COUNT}\n")

    def test_programs_whose_every_stub_has_its_own_page(self):
        for name in ("function_identity.c", "ifunc_clones.c", "virtual_dispatch.cpp"):
            with self.subTest(name):
                source = ROOT / "tests/cases" / name
                packed, = self.build(source, ["packed"], ["-falign-functions=4096"])["packed"]
                self.assertIn(0, self.targets(packed))
                output, _ = self.observe(packed, env={"THAW_STRESS": 3})
                self.assertEqual(output, source.with_suffix(".out").read_text())
