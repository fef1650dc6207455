"""A Cargo project, built as docs/guides/rust.md says."""
from harness import THAW
from linking import CC, LinkCase

TARGET = "x86_64-unknown-linux-gnu"

CONFIGURATION = f"""
[build]
target = "{TARGET}"

[target.{TARGET}]
linker = "{CC}"
rustflags = ["-Clinker-plugin-lto"]
"""

MANIFEST = """
[package]
name = "workers"
version = "0.1.0"
edition = "2021"

[dependencies]
shapes = { path = "shapes" }

[profile.whole]
inherits = "release"
lto = "fat"
"""

SHAPES = """
pub trait Shape: Send { fn area(&self) -> u64; }
struct Square(u64);
impl Shape for Square {
    fn area(&self) -> u64 { if self.0 % 5 == 4 { panic!("unlucky") } self.0 * self.0 }
}
#[inline(never)]
pub fn square(side: u64) -> Box<dyn Shape> { Box::new(Square(side)) }
"""

MAIN = """
use std::{cell::Cell, collections::HashMap, panic, thread};
thread_local!(static DROPS: Cell<u64> = Cell::new(0));
struct Guard;
impl Drop for Guard { fn drop(&mut self) { DROPS.with(|drops| drops.set(drops.get() + 1)) } }

fn work(first: u64) -> (u64, u64) {
    let mut areas = HashMap::new();
    for side in first..first + 50 {
        if let Ok(area) = panic::catch_unwind(|| { let _guard = Guard; shapes::square(side).area() }) {
            areas.insert(side, area);
        }
    }
    (areas.values().sum(), DROPS.with(Cell::get))
}

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let workers: Vec<_> = (0..4).map(|i| thread::spawn(move || work(50 * i))).collect();
    for worker in workers { println!("{:?}", worker.join().unwrap()) }
}
"""

EXPECTED = "".join(f"({sum(n * n for n in range(50 * i, 50 * i + 50) if n % 5 != 4)}, 50)\n" for i in range(4))


class Cargo(LinkCase):
    def setUp(self):
        super().setUp()
        self.require_rust()
        self.write(".cargo/config.toml", CONFIGURATION)
        self.write("Cargo.toml", MANIFEST)
        self.write("src/main.rs", MAIN)
        self.write("shapes/Cargo.toml", '[package]\nname = "shapes"\nversion = "0.1.0"\nedition = "2021"\n')
        self.write("shapes/src/lib.rs", SHAPES)

    def check(self, profile, folder):
        self.succeed("cargo", "build", "--offline", "--profile", profile, "--target-dir", "target", timeout=600)
        program = self.work / "target" / TARGET / folder / "workers"
        self.assert_managed(program, prints=EXPECTED)
        self.succeed(THAW, "pack", program)
        self.assert_managed(program, prints=EXPECTED)
        return [name for name, state in self.states(program).items() if state == "packed"]

    def test_crates_are_managed(self):
        for profile, folder in (("release", "release"), ("dev", "debug")):
            names = self.check(profile, folder)
            self.assertTrue(any("6shapes6square" in name for name in names), names)
            self.assertTrue(any("7workers4main" in name for name in names), names)

    def test_crates_reach_the_optimising_tier(self):
        self.write(".cargo/config.toml", CONFIGURATION.replace('-lto"', '-lto", "-Clink-arg=-fthaw-ir"'))
        self.succeed("cargo", "build", "--offline", "--release", "--target-dir", "target", timeout=600)
        output, (counters,) = self.observe(self.work / "target" / TARGET / "release" / "workers", env={
            "THAW_TIER": 1, "THAW_THRESHOLD": 1, "THAW_WAIT": 1, "THAW_STRESS": 20, **self.sanitizer()})
        self.assertEqual(output, EXPECTED)
        self.assertGreater(counters["optimised_methods"], 0)

    def test_crates_and_the_standard_library_run_in_the_first_tier(self):
        self.write(".cargo/config.toml", "")
        for level in (0, 3):
            self.succeed("cargo", "rustc", "--offline", "--profile", "whole", "--target-dir", "target", "--config",
                         f"profile.whole.opt-level={level}", "--", "-Ccodegen-units=1", "-Cstrip=debuginfo",
                         f"--emit=llvm-bc={self.work}/workers.bc", timeout=600)
            output, (counters,) = self.observe(THAW, "run", "--lazy=1", f"--threshold={10**12}", "workers.bc",
                                               env={"THAW_STRESS": 20})
            self.assertEqual(output, EXPECTED)
            self.assertLess(counters["fallback_methods"], counters["first_tier_methods"] / 10)

    def test_fat_lto_takes_in_the_standard_library(self):
        self.assertIn("rust_eh_personality", self.check("whole", "whole"))
