"""The optimising tier inlines across crates through drops and panics, with the native build's answers."""
from tiered import CC, EVERY_TIER, LIBTHAW, PROGRAMS, TieredCase

HANDLERS = PROGRAMS / "handlers"


class Drops(TieredCase):
    def link(self, name, *flags):
        rustc = ["rustc", "-O", "--edition=2021", "-Ccodegen-units=1", *flags]
        self.succeed(*rustc, "--crate-type=rlib", HANDLERS / "callees.rs")
        self.succeed(*rustc, "--extern=callees=libcallees.rlib", HANDLERS / "main.rs", "-o", name)
        return self.work / name

    def test_rust(self):
        self.require_rust()
        native = self.succeed(self.link("native", "--cfg=native")).splitlines()
        program = self.link("tiered", "-Clinker-plugin-lto", f"-Clinker={CC}",
                            *(f"-Clink-arg={word}" for word in ["-fthaw-ir", *LIBTHAW]))
        tiered = self.succeed(program, env={**EVERY_TIER, "THAW_THRESHOLD": 50, **self.sanitizer()}).splitlines()
        self.assertEqual(len(native), 4)
        self.assertEqual(tiered, [f"{line} | inlined" for line in native])
