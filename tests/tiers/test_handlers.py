"""The optimising tier inlines across files through handlers, destructors and drops, with the native build's answers."""
from harness import CLANG
from tiered import API, CC, EVERY_TIER, LIBTHAW, PROGRAMS, TieredCase

HANDLERS = PROGRAMS / "handlers"
FILES = {"main.cpp": ["-std=c++14"], "callees.cpp": ["-std=c++14"], "plain.c": [], "cleanup.c": ["-fexceptions"]}
CALLED = {"specification_in_callee", "thread_local_object", "marker_on_stack", "two_personalities",
          "asynchronous_cancellation"}


class Handlers(TieredCase):
    def setUp(self):
        super().setUp()
        self.env = {**EVERY_TIER, "THAW_THRESHOLD": 50, **self.sanitizer()}

    def link(self, name, compiler, flags, libraries=()):
        for file, own_flags in FILES.items():
            self.succeed(compiler, "-O2", "-w", *API, *flags, *own_flags, "-c", HANDLERS / file, "-o", f"{file}.o")
        self.succeed(compiler, *(f"{file}.o" for file in FILES), "support.o", *libraries, "-lstdc++", "-o", name)
        return self.work / name

    def test_c_and_cxx(self):
        self.succeed(CLANG, "-O2", "-w", "-std=c++14", "-c", HANDLERS / "support.cpp")
        native = self.succeed(self.link("native", CLANG, ["-DNATIVE"])).splitlines()
        tiered = self.succeed(self.link("tiered", CC, ["-fthaw-ir"], LIBTHAW), env=self.env).splitlines()
        self.assertLess(CALLED, {line.split(":")[0] for line in native})
        self.maxDiff = None
        self.assertEqual(tiered, [f"{line} | {'called' if line.split(':')[0] in CALLED else 'inlined'}"
                                  for line in native])
