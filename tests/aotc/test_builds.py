"""One small project, built and installed by each build system with only CC and CXX set."""
import os
import shutil
from pathlib import Path

from harness import THAW
from tools import CC, CXX, CompilerCase

COMPILERS = {"CC": CC, "CXX": CXX}


class Builds(CompilerCase):
    def setUp(self):
        super().setUp()
        shutil.copytree(Path(__file__).resolve().parent / "project", self.work, dirs_exist_ok=True)

    def build(self, *command, env=None):
        done = self.attempt(*command, env={**COMPILERS, **(env or {})})
        self.assertEqual(done.returncode, 0, done.stdout[-3000:] + done.stderr[-3000:])
        self.assertNotIn("not managed", done.stdout + done.stderr)
        return done.stdout

    def change_header(self):
        later = max(path.lstat().st_mtime for path in self.work.rglob("*")) + 1
        os.utime(self.write("twice.h", (self.work / "twice.h").read_text().replace("2", "3")), (later, later))

    def check_installed(self, output):
        """The library must be managed and packable, and must owe nothing to the build folder."""
        shutil.rmtree(self.work / "build")
        self.assertIn("main", self.methods("prefix/bin/program"))
        self.quietly(THAW, "pack", "prefix/lib/libtwice.so")
        self.assertEqual(self.methods("prefix/lib/libtwice.so")["twice"]["state"], "packed")
        self.assertEqual(self.stressed("prefix/bin/program"), output)

    def test_make(self):
        self.build("make", "-j2")
        self.assertEqual(self.stressed("./program"), "42\n")
        self.change_header()
        self.assertNotIn("main.cpp", self.build("make"))
        self.assertEqual(self.stressed("./program"), "63\n")
        self.assertEqual(set(self.methods("program")), {"main", "twice"})

    def test_ccache(self):
        cached = {"CC": f"ccache {CC}", "CXX": f"ccache {CXX}", "CCACHE_DIR": self.work / "cache"}
        for _ in range(2):
            self.build("make", "-B", env=cached)
        self.assertIn("direct_cache_hit\t2\n", self.build("ccache", "--print-stats", env=cached))
        self.assertEqual(self.stressed("./program"), "42\n")
        self.assertEqual(set(self.methods("program")), {"main", "twice"})

    def test_cmake_with_ninja(self):
        said = self.build("cmake", "-S.", "-Bbuild", "-GNinja", "-DCMAKE_BUILD_TYPE=Release")
        self.assertEqual((said.count("identification is Clang"), said.count("ABI info - done")), (2, 2), said)
        self.build("ninja", "-Cbuild")
        self.assertEqual(self.stressed("build/program"), "42\n")
        self.change_header()
        self.build("ninja", "-Cbuild")
        self.build("cmake", "--install", "build", "--strip", "--prefix", "prefix")
        self.check_installed("63\n")

    def test_meson(self):
        said = self.build("meson", "setup", "build", "-Db_lto=true", "--libdir=lib", f"--prefix={self.work}/prefix")
        self.assertRegex(said, r"C compiler for the host machine: .*thaw-cc \(clang")
        self.build("meson", "install", "-Cbuild")
        self.check_installed("42\n")

    def test_autoconf_and_libtool(self):
        self.build("autoreconf", "--install")
        (self.work / "build").mkdir()
        said = self.build("env", "-Cbuild", "../configure", f"--prefix={self.work}/prefix")
        self.assertRegex(said, r"PIC flag -fPIC -DPIC works... yes\n.*static flag -static works... yes")
        self.assertIn("build shared libraries... yes", said)
        self.build("make", "-Cbuild", "install")
        self.check_installed("42\n")

    def test_link_time_optimisation_through_an_archive(self):
        for name, old, new in [("CMakeLists.txt", "SHARED", "STATIC"), ("meson.build", "shared_", "static_")]:
            self.write(name, (self.work / name).read_text().replace(old, new))
        self.build("cmake", "-S.", "-Bby-cmake", "-GNinja", "-DCMAKE_BUILD_TYPE=Release",
                   "-DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON")
        self.build("meson", "setup", "by-meson", "--buildtype=release", "-Db_lto=true", "-Db_lto_mode=thin",
                   "-Db_thinlto_cache=true", env={"CC_LD": "lld", "CXX_LD": "lld"})
        for folder in ("by-cmake", "by-meson"):
            self.assertNotIn("warning", self.build("ninja", "-C", folder))
            self.assertEqual(self.stressed(f"{folder}/program"), "42\n")
            self.assertEqual(set(self.methods(f"{folder}/program")), {"main"})
