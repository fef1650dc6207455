"""thaw pack and its profiles."""
import os
import pty
import re
import resource
import signal
import struct
import subprocess

from harness import CLANG, THAW
from linking import ANSWER, CC, LINKERS, PROGRAM, LinkCase

RAN = {"main", "interpret", "choose", "twice"}


class Profiles(LinkCase):
    def kept(self, path):
        return {name for name, state in self.states(path).items() if state == "mapped"}

    def test_profile_applies_after_a_rebuild_elsewhere(self):
        self.succeed(self.program(), env={"THAW_PROFILE": "hot.profile"})
        changed = self.write("moved/program.c", "int added(int x) { return x + 1; }\n" + PROGRAM)
        self.succeed(CC, "-O1", changed, "-o", "rebuilt")
        self.succeed(THAW, "pack", "--keep", "hot.profile", "rebuilt")
        self.assertEqual(self.kept("rebuilt"), RAN)
        output, (statistics,) = self.observe("./rebuilt", env={})
        self.assertEqual((output, statistics["page_ins"]), (ANSWER, 0))

    def test_straying_from_the_profile_leaves_no_store_resident(self):
        self.write("maps.c", """#include <stdio.h>
            int main(void) {
                FILE *maps = fopen("/proc/self/smaps", "r");
                for (int c; (c = getc(maps)) != EOF;) putchar(c);
            }""")
        self.succeed(CC, "maps.c", "-o", "maps")
        self.succeed(THAW, "pack", "maps")
        store = f"{self.sections('maps')['.thaw.store'][1]:08x}"
        resident = re.findall(rf"r--p {store} .*/maps\n(?:.*\n)*?Rss: *(\d+)", self.succeed("./maps"))
        self.assertEqual(resident, ["0"])

    def test_runs_add_to_one_profile(self):
        program = self.program()
        self.succeed(THAW, "pack", "--keep", self.write("first.profile", "# thaw profile 1\nmain\n"), program)
        self.succeed(program, env={"THAW_PROFILE": "hot.profile"})
        self.attempt(program, *"abcde", env={"THAW_PROFILE": "hot.profile"})
        self.succeed(THAW, "pack", "--keep", "hot.profile", program)
        self.assertEqual(self.kept(program), RAN | {"never_called"})

    def test_several_profiles_as_editors_save_them(self):
        program = self.program()
        self.write("a.profile", "\ufeff# thaw profile 1\r\n\r\nmain\r\ngone_since")
        self.write("b.profile", "# thaw profile 1\ntwice\tprogram.c\nchoose\n")
        self.succeed(THAW, "pack", "--keep", "a.profile", "--keep=b.profile", program)
        self.assertEqual(self.kept(program), {"main", "twice", "choose"})
        self.assert_managed(program)

    def test_bad_profiles(self):
        before = self.program().read_bytes()
        self.refuse(THAW, "pack", "--keep", "none", "program", saying=["none: cannot read it"])
        self.refuse(THAW, "pack", "--keep", "program.c", "program", saying=["program.c: not a profile", "THAW_PROFILE"])
        self.refuse(THAW, "pack", "--keep", self.write("new", "# thaw profile 2\n"), "program", saying=["newer Thaw"])
        self.refuse(THAW, "pack", "--kepe", "new", "program", saying=["did you mean '--keep'"])
        self.assertEqual((self.work / "program").read_bytes(), before)
        stranger = self.write("stranger", "# thaw profile 1\nelsewhere\n")
        self.assertIn("names none of its methods", self.attempt(THAW, "pack", "--keep", stranger, "program").stderr)


class Files(LinkCase):
    def test_packing_again_forgets_the_first_time(self):
        first = self.write("first", "# thaw profile 1\ninterpret\ntwice\n")
        second = self.write("second", "# thaw profile 1\nmain\nchoose\ntwice\n")
        for linker in LINKERS:
            for relocations in ("pack-relative-relocs", "nopack-relative-relocs"):
                with self.subTest(linker=linker, relocations=relocations):
                    program = self.program(f"-fuse-ld={linker}", f"-Wl,-z,{relocations}")
                    self.succeed(THAW, "pack", "--keep", second, program, "-o", "direct")
                    for keep in (["--keep", first], [], ["--keep", first], ["--keep", second]):
                        self.succeed(THAW, "pack", *keep, program)
                        self.assert_managed(program)
                    self.assertEqual(program.read_bytes(), (self.work / "direct").read_bytes())

    def test_cold_code_leaves_the_file_and_kept_code_takes_new_addresses(self):
        program = self.program()
        start, _, size = self.sections(program)[".text"]
        code = self.contents(program, ".text").rstrip(b"\xcc")
        self.succeed(THAW, "pack", program)
        self.assertNotIn(code[-40:], program.read_bytes())
        self.assertGreaterEqual(self.sections(program)[".text"][0], start + size)

    def test_in_place_keeps_the_mode_and_links_and_spares_a_running_process(self):
        self.write("waits.c", '#include <stdio.h>\nint main(void) { getchar(); return puts("done") < 0; }\n')
        self.succeed(CC, "waits.c", "-o", "waits")
        (self.work / "waits").chmod(0o770)
        (self.work / "link").symlink_to("waits")
        with subprocess.Popen([self.work / "waits"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
            self.succeed(THAW, "pack", "link", umask=0o077)
            self.assertEqual(running.communicate(b"\n")[0], b"done\n")
        self.assertEqual((self.work / "waits").stat().st_mode & 0o7777, 0o770)
        self.assertEqual(self.inspect("waits")["kind"], "packed")
        self.assertEqual(sorted(os.listdir(self.work)), ["link", "waits", "waits.c"])

    def test_full_disk_loses_nothing(self):
        def limit_files():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        before = self.program().read_bytes()
        self.refuse(THAW, "pack", "program", saying=["program: cannot write it"], preexec_fn=limit_files)
        self.assertEqual((self.work / "program").read_bytes(), before)
        self.assertEqual(sorted(os.listdir(self.work)), ["program", "program.c"])

    def test_progress_only_on_a_terminal(self):
        library = self.library("many", "".join(f"int f{i}(int x) {{ return x * {i}; }}\n" for i in range(300)))
        self.assertEqual(self.attempt(THAW, "pack", library).stderr, "")
        screen, terminal = pty.openpty()
        subprocess.run([THAW, "pack", library], stderr=terminal, check=True, timeout=60)
        os.close(terminal)
        shown = b""
        while b"KiB\r\n" not in shown:
            shown += os.read(screen, 4096)
        os.close(screen)
        self.assertIn(b"256 of 300 methods", shown)
        self.assertIn(b"packed 300 methods", shown)

    def test_other_files(self):
        self.succeed(CC, "-c", self.write("program.c", PROGRAM))
        self.succeed(CLANG, "program.c", "-o", "native")
        self.refuse(THAW, "pack", "program.o", saying=["program.o: not an executable or a shared library"])
        self.refuse(THAW, "pack", "native", saying=["native: Thaw manages none of its code"])
        self.refuse(THAW, "pack", self.write("cut", self.program().read_bytes()[:9000]), saying=["cut: cut or damaged"])


class Damage(LinkCase):
    def damaged(self, program, offset, mask=0x10):
        image = bytearray(program.read_bytes())
        image[offset] ^= mask
        copy = self.write("damaged", bytes(image))
        copy.chmod(0o755)
        return copy

    def test_store_never_runs_wrong_code(self):
        for packed in (False, True):
            program = self.program()
            if packed:
                self.succeed(THAW, "pack", program)
            _, start, size = self.sections(program)[".thaw.store"]
            caught = 0
            for offset in range(start, start + size, 3):
                done = self.attempt(self.damaged(program, offset), env={"THAW_STRESS": 1})
                if done.returncode:
                    self.assertEqual(done.returncode, -signal.SIGABRT, done.stderr)
                    self.assertIn("damaged", done.stderr.partition("/damaged")[2])
                    self.refuse(THAW, "pack", "damaged", saying=["damaged: cut or damaged"])
                    caught += 1
                else:
                    self.assertEqual(done.stdout, ANSWER)
            self.assertGreater(caught, size // 6)

    def test_tools_survive_damage_anywhere(self):
        program = self.program("-s")
        self.succeed(THAW, "pack", "--keep", self.write("hot", "# thaw profile 1\ninterpret\n"), program)
        sections, size = self.sections(program), program.stat().st_size
        offsets = [*range(0, 900, 7), *range(size - 64 * (len(sections) + 1), size, 11)]
        for name in (".thaw.header", ".thaw.table", ".thaw.facts"):
            offsets += range(sections[name][1], sections[name][1] + sections[name][2], 13)
        for offset in offsets:
            done = self.attempt(THAW, "pack", self.damaged(program, offset, 0x81), "-o", "out")
            self.assertIn(done.returncode, (0, 1), f"at {offset}: {done.stderr}")
            if done.returncode:
                self.assertRegex(done.stderr, r"^thaw: error: \S*damaged: .*; .*\n$", f"at {offset}")

    def test_a_section_that_lies_over_the_headers(self):
        program = self.program()
        image, sections = bytearray(program.read_bytes()), self.sections(program)
        table, = struct.unpack_from("<Q", image, 0x28)
        field = image.index(struct.pack("<3Q", *sections[".eh_frame_hdr"]), table) + 8
        for offset in (8, 80, table + 64, sections[".shstrtab"][1] + 1):
            struct.pack_into("<Q", image, field, offset)
            self.refuse(THAW, "pack", self.write("damaged", bytes(image)), saying=["damaged: cut or", "overlaps"])

    def test_newer_format(self):
        program = self.program()
        newer = self.damaged(program, self.sections(program)[".thaw.header"][1] + 8)
        for verb in ("pack", "inspect"):
            self.refuse(THAW, verb, newer, saying=["damaged: has format 18, from a newer Thaw"])
