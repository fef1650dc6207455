"""Page-in goes on in children of every kind, and in hosts that restrict themselves."""
import signal

from scenarios import HERE, Torture

UNAVAILABLE = 77
NO_WRITER = "mdwe,nothing_to_open,mremap"
STRESS = {"THAW_STRESS": 3}


class Children(Torture):
    def test_forks(self):
        self.prepare("forks.c")
        for scenario in ("fork_without_handlers", "fork_by_system_call", "vfork_while_paging",
                         "child_leaves_parent_alone", "fork_from_threads"):
            self.survive_stress(scenario)

    def test_killed_vfork_children(self):
        self.prepare("forks.c", ["object", "packed"])
        self.survive_stress("kill_vfork_children", frees=False)


class HardenedHosts(Torture):
    def restricted(self, *command, env):
        done = self.attempt(*command, env=env, timeout=120)
        if done.returncode == UNAVAILABLE:
            self.skipTest("this restriction needs root, or a newer kernel")
        return done

    def test_restricted_in_mid_run(self):
        self.prepare("hardened.c")
        survivable = ("mdwe", "chroot", "setuid", "descriptors", "undumpable", "membarrier", "process_vm_readv",
                      "chroot setuid descriptors", "mdwe chroot", "mdwe setuid", "mdwe descriptors",
                      "mdwe nothing_to_open", "mdwe chroot file_size")
        for mode, command in self.commands.items():
            for names in survivable:
                with self.subTest(names, mode=mode):
                    done = self.restricted(*command, *names.split(), env=STRESS)
                    self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
            with self.subTest(NO_WRITER, mode=mode):
                done = self.restricted(*command, *NO_WRITER.split(","), env=STRESS)
                if mode == "mapped":  # It goes on from its file.
                    self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
                else:
                    self.assertEqual(done.returncode, -signal.SIGABRT, done.stderr)
                    self.assertRegex(done.stderr, "thaw: .*write")

    def test_no_code_goes_through_a_shared_descriptor(self):
        self.prepare("descriptors.c", ["packed"])
        for scenario in ("beside_threads", "beside_a_raw_thread"):
            with self.subTest(scenario):
                done = self.restricted(*self.commands["packed"], scenario, env=STRESS)
                self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)

    def test_forks_in_a_sandbox(self):
        self.prepare("forks.c", ["packed"])
        self.native_library(HERE / "hardened_start.c", "librestrict.so", "-Wl,-z,initfirst")
        for names in ("wipe_refused", "wipe_ignored", "unshare", "mdwe,nothing_to_open"):
            for scenario in ("fork_without_handlers", "fork_by_system_call", "vfork_while_paging"):
                if scenario == "vfork_while_paging" and "nothing_to_open" in names:
                    continue  # It starts a program, which needs a descriptor.
                with self.subTest(scenario, names=names):
                    env = {**STRESS, "LD_PRELOAD": self.work / "librestrict.so", "RESTRICT": names}
                    done = self.restricted(*self.commands["packed"], scenario, env=env)
                    self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)

    def test_restricted_from_the_start(self):
        self.prepare("hardened.c", ["object", "mapped", "packed"])
        self.native_library(HERE / "hardened_start.c", "librestrict.so", "-Wl,-z,initfirst")

        def start(mode, names):
            return self.restricted(*self.commands[mode],
                                   env={**STRESS, "LD_PRELOAD": self.work / "librestrict.so", "RESTRICT": names})

        for mode, names in (("object", "mdwe"), ("mapped", "mdwe"), ("packed", "mdwe"), ("mapped", "descriptors"),
                            ("packed", "descriptors"), ("packed", "chroot"), ("packed", "setuid"),
                            ("packed", "mdwe,setuid"), ("packed", "mdwe,descriptors")):
            with self.subTest(names, mode=mode):
                done = start(mode, names)
                self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
        with self.subTest("a mapped module runs on with eviction refused"):
            done = start("mapped", NO_WRITER)
            self.assertEqual((done.returncode, done.stdout), (0, "survived\n"), done.stderr)
            self.assertRegex(done.stderr, "thaw: .*evict")
        with self.subTest("a packed module cannot run"):
            done = start("packed", NO_WRITER)
            self.assertEqual(done.returncode, -signal.SIGABRT, done.stderr)
            self.assertRegex(done.stderr, "thaw: .*write")
