"""What closed libraries and superseded tiers leave behind is freed, and nothing that is still in use."""
from harness import CLANG, THAW
from tiered import CC, EVERY_TIER, PROGRAMS, TieredCase


class Leftovers(TieredCase):
    def test_a_closed_library_leaves_nothing(self):
        if self.sanitizer()["LD_PRELOAD"]:
            self.skipTest("the sanitizer keeps freed memory in quarantine")
        self.write("plugin.c", "".join(f"int f{i}(int x) {{ return x * {i}; }}\n" for i in range(300)))
        self.succeed(CC, "-O1", "-fthaw-ir", "-fPIC", "-shared", "plugin.c", "-o", "plugin.so")
        self.succeed(CLANG, PROGRAMS / "reopener.c", "-o", "host")
        self.assertLess(int(self.succeed("./host", 1000, env={"THAW_TIER": 1})), 500)

    def test_a_call_that_stays_in_its_tier_keeps_its_constants_and_counts(self):
        """The unused functions make the module large enough to have a first tier that is not the profiling one."""
        stores = "".join(f"  store volatile i64 {i * 0x9e3779b97f4a7c1 % 2**63}, ptr %p\n" for i in range(400))
        padding = "".join(f"define void @unused{i}(ptr %p) {{\n{stores}  ret void\n}}\n" for i in range(30))
        self.write("stay.ll", padding + """
            @pointer = global ptr @step
            define double @step(double %x) noinline {
              %y = fadd double %x, 0.25
              ret double %y
            }
            define i32 @main() {
              br label %loop
            loop:
              %sum = phi double [0.0, %0], [%next, %loop]
              %count = phi i32 [0, %0], [%more, %loop]
              %step = load volatile ptr, ptr @pointer
              %stepped = call double %step(double %sum)
              %next = fadd double %stepped, 1.5
              %more = add i32 %count, 1
              %goes_on = icmp ult i32 %more, 200000
              br i1 %goes_on, label %loop, label %end
            end:
              %is_wrong = fcmp une double %next, 350000.0
              %status = zext i1 %is_wrong to i32
              ret i32 %status
            }""")
        self.succeed(CLANG.with_name("llvm-as"), "stay.ll")
        counters = self.count(THAW, "run", "stay.bc", env=EVERY_TIER)
        self.assertGreater(counters["optimised_methods"], 0)
