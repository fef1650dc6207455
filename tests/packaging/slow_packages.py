"""The Debian packages and FetchContent. scripts/test-packages runs these, which take minutes."""
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from consuming import CONSUMER, ConsumerCase
from harness import BUILD, CLANG, ROOT


class Packages(ConsumerCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory(prefix="thaw-test-")
        cls.addClassCleanup(folder.cleanup)
        subprocess.run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder.name], check=True)
        cls.packages = sorted(Path(folder.name).glob("*.deb"))

    def test_unpacked(self):
        runtime, toolchain = self.packages
        self.assertNotRegex(self.succeed("dpkg-deb", "-f", runtime, "Depends"), "llvm|clang")
        self.assertRegex(self.succeed("dpkg-deb", "-f", toolchain, "Depends"), r"thaw-runtime \(=.*clang-.*llvm-")
        for package in (runtime, toolchain):
            self.assertFalse(re.search(r"^(?!.* root/root )", self.succeed("dpkg-deb", "-c", package).strip(), re.M))
            self.succeed("dpkg-deb", "-x", package, "root")
        self.build_consumer(f"-DCMAKE_PREFIX_PATH={self.work}/root/usr")
        self.do_main_job("root/usr/bin/thaw")

    def test_installed(self):
        if not os.environ.get("INSTALL_PACKAGES"):
            self.skipTest("scripts/test-packages --install also installs the packages, and then removes them")
        self.assertIsNone(shutil.which("thaw", path="/usr/bin"), "Thaw's packages are installed already")
        runtime, toolchain = self.packages
        dpkg = ["dpkg"] if os.geteuid() == 0 else ["sudo", "dpkg"]
        self.addCleanup(self.succeed, *dpkg, "--purge", "thaw-toolchain", "thaw-runtime")
        self.succeed(*dpkg, "--install", runtime, toolchain)
        self.build_consumer()
        self.do_main_job("/usr/bin/thaw")
        self.succeed(*dpkg, "--purge", "thaw-toolchain")
        self.evicts("./packed")
        self.evicts("consumer/host", "consumer/plugin.o")

        # Built by a Thaw that is gone, as on another machine.
        self.succeed("dpkg-deb", "-x", runtime, "elsewhere")
        self.succeed("dpkg-deb", "-x", toolchain, "elsewhere")
        self.succeed("elsewhere/usr/bin/thaw-cc", CONSUMER / "plugin.c", "-o", "visitor")
        shutil.rmtree(self.work / "elsewhere")
        self.succeed("/usr/bin/thaw", "pack", "visitor")
        self.evicts("./visitor")


class FetchContent(ConsumerCase):
    def test_main_job(self):
        """From a repository that holds the working tree as it is now."""
        repository = self.work / "thaw repository"
        for name in self.succeed("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0"):
            if (ROOT / name).is_file():
                (repository / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, repository / name)
        for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Snapshot"]):
            self.succeed("git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *words, cwd=repository)
        self.build_consumer(f"-DREPOSITORY=file://{repository}", f"-DTHAW_LLVM_CONFIG={CLANG.with_name('llvm-config')}")
        self.do_main_job("consumer/_deps/thaw-build/bin/thaw")
