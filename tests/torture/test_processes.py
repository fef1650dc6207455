"""Page-in goes on in children of every kind, and in hosts that restrict themselves."""
import signal

from scenarios import HERE, Torture

UNAVAILABLE = 77
STRESS = {"THAW_STRESS": 3}


class Children(Torture):
    def test_forks(self):
        self.prepare("forks.c")
        for scenario in ("fork_without_handlers", "fork_by_system_call", "vfork_while_paging",
                         "child_leaves_parent_alone", "fork_from_threads"):
            self.survive_stress(scenario)


class HardenedHosts(Torture):
    def restricted(self, *command, env):
        done = self.attempt(*command, env=env, timeout=120)
        if done.returncode == UNAVAILABLE:
            self.skipTest("this restriction needs root, or a newer kernel")
        return done

    def test_restricted_in_mid_run(self):
        self.prepare("hardened.c")
        survivable = ("mdwe", "chroot", "setuid", "descriptors", "undumpable", "membarrier", "process_vm_readv",
                      "chroot setuid descriptors")
        for mode, command in self.commands.items():
            for names in survivable:
                with self.subTest(names, mode=mode):
                    done = self.restricted(*command, *names.split(), env=STRESS)
                    self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
            for names in ("mdwe chroot", "mdwe setuid", "mdwe descriptors"):
                with self.subTest(names, mode=mode):
                    done = self.restricted(*command, *names.split(), env=STRESS)
                    if mode == "mapped":  # It goes on from its file.
                        self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
                    else:
                        self.assertEqual(done.returncode, -signal.SIGABRT, done.stderr)
                        self.assertRegex(done.stderr, "thaw: .*write")

    def test_restricted_from_the_start(self):
        self.prepare("hardened.c", ["object", "mapped", "packed"])
        self.native_library(HERE / "hardened_start.c", "librestrict.so", "-Wl,-z,initfirst")

        def start(mode, names):
            return self.restricted(*self.commands[mode],
                                   env={**STRESS, "LD_PRELOAD": self.work / "librestrict.so", "RESTRICT": names})

        for mode, names in (("object", "mdwe"), ("mapped", "mdwe"), ("packed", "mdwe"), ("mapped", "descriptors"),
                            ("packed", "descriptors"), ("packed", "chroot"), ("packed", "setuid")):
            with self.subTest(names, mode=mode):
                done = start(mode, names)
                self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
        with self.subTest("a mapped module runs on with eviction refused"):
            done = start("mapped", "mdwe,descriptors")
            self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
            self.assertRegex(done.stderr, "thaw: .*evict")
        with self.subTest("a packed module cannot run"):
            done = start("packed", "mdwe,descriptors")
            self.assertEqual(done.returncode, -signal.SIGABRT, done.stderr)
            self.assertRegex(done.stderr, "thaw: .*write")
