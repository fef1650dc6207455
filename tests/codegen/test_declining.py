"""What the generator does not know sends that one function to LLVM, and is counted."""
from generated import GeneratedCase
from harness import THAW

HEAD = """
declare i32 @other(i32)
declare i32 @llvm.x86.sse2.pmovmskb.128(<16 x i8>)
declare double @llvm.fmuladd.f64(double, double, double)
declare void @llvm.trap()
"""
# Each is what follows the name of a function, and part of the reason for declining it.
UNKNOWN = {
    "an_attribute": ('() "zero-call-used-regs"="all" { ret void }', "attribute"),
    "a_numbered_attribute": ("() strictfp { ret void }", "attribute"),
    "an_attribute_value": ('() "probe-stack"="other" { ret void }', "attribute"),
    "a_parameter_attribute": ("(ptr nest %chain) { ret void }", "attribute"),
    "an_argument_attribute": ("() { call i32 @other(i32 inreg 1) ret void }", "attribute"),
    "a_call_attribute": ('() { call void @llvm.trap() "trap-func-name"="other" ret void }', "attribute"),
    "a_feature": ('() "target-features"="+sse2,+soft-float" { ret void }', "target feature"),
    "a_missing_feature": ('() "target-features"="-sse2" { ret void }', "target feature"),
    "a_convention": ("() { call preserve_nonecc i32 @other(i32 1) ret void }", "calling convention"),
    "a_bundle": ('() { call i32 @other(i32 1) ["kcfi"(i32 1)] ret void }', "bundle"),
    "a_type": ("(ptr %p) { load volatile bfloat, ptr %p ret void }", "type"),
    "an_address_space": ("() { store i8 0, ptr addrspace(256) null ret void }", "address space"),
    "a_wide_vector": ("(<8 x float> %v) { ret void }", "unusual type"),
    "an_instruction": ("(ptr %list) { va_arg ptr %list, i32 ret void }", "instruction"),
    "an_intrinsic": ("() { call i32 @llvm.x86.sse2.pmovmskb.128(<16 x i8> undef) ret void }", "intrinsic"),
    "assembly": ('() { call void asm sideeffect "nop", ""() ret void }', "assembly"),
    "a_clobber": ('() { call void asm sideeffect "", "~{rbx}"() ret void }', "assembly"),
    "an_atomic_operation": ("(ptr %p) { atomicrmw uinc_wrap ptr %p, i32 1 seq_cst ret void }", "atomic"),
    "an_unaligned_atomic": ("(ptr %p) { load atomic i32, ptr %p seq_cst, align 1 ret void }", "atomic"),
    "a_collector": ('() gc "shadow-stack" { ret void }', "collector"),
    "a_cpu_that_may_fuse": ('(double %x) "target-cpu"="haswell" '
                            "{ call double @llvm.fmuladd.f64(double %x, double %x, double %x) ret void }", "fuse"),
}


class Declining(GeneratedCase):
    def test_each_kind_of_unknown(self):
        functions = "".join(f"define void @{name}{text}\ndefine void @after_{name}() {{ ret void }}\n"
                            for name, (text, _) in UNKNOWN.items())
        reasons = self.declined(self.write("unknown.ll", HEAD + functions))
        self.assertEqual(set(reasons), set(UNKNOWN))
        for name, (_, reason) in UNKNOWN.items():
            self.assertIn(reason, reasons[name])

    def test_a_harmless_attribute_may_be_written_as_a_string(self):
        function = 'define void @f() { call i32 @other(i32 1) "readonly" ret void }'
        self.assertEqual(self.declined(self.write("string.ll", HEAD + function)), {})

    def test_what_holds_for_a_whole_module(self):
        for head, reason in (('target datalayout = "e-i64:32"', "an unknown data layout"),
                             ('!llvm.module.flags = !{!0}\n!0 = !{i32 8, !"cf-protection-branch", i32 1}',
                              "an unknown module flag")):
            self.assertEqual(self.declined(self.write("odd.ll", head + "\ndefine void @f() { ret void }")),
                             {"f": reason})

    def test_what_a_lazy_load_adds_to_source_is_known(self):
        """The load optimises `known` at once, and marks the other functions as left out."""
        self.write("early.c", """
            static inline int known(int x) { return __builtin_constant_p(x); }
            __attribute__((noinline)) int asks(void) { return known(1); }
            __attribute__((noinline)) int plain(int x) { return x * 2; }
            int main(int count, char **words) { return plain(count) + asks() - 3; }""")
        self.run_generated("early.c", methods=2)

    def test_a_program_may_define_floor_by_the_intrinsic(self):
        """LLVM has an instruction for it, where a call would never end."""
        self.write("own.ll", """
            define double @floor(double %x) noinline "target-features"="+sse4.1" {
                %y = call double @llvm.floor.f64(double %x) ret double %y
            }
            define i32 @main() {
                %y = call double @floor(double 0.5) %z = fptosi double %y to i32 ret i32 %z
            }""")
        self.run_generated("own.ll", "-O0", methods=2, fallbacks=1)
        self.succeed(THAW, "run", "-O0", "--lazy=0", "own.ll")

    def test_rounding_needs_no_libm_where_llvm_needs_none(self):
        self.write("rounds.ll", """
            @half = global double 0.5
            define i32 @main() "target-features"="+sse4.1" {
                %x = load double, ptr @half %y = call double @llvm.floor.f64(double %x)
                %z = fptosi double %y to i32 ret i32 %z
            }""")
        for laziness in ("--lazy=0", "--lazy=1"):
            self.succeed(THAW, "run", "-O0", laziness, "rounds.ll")

    def test_only_that_function_goes_to_llvm(self):
        self.write("mixed.ll", """
            @format = constant [4 x i8] c"%d\\0A\\00"
            declare i32 @printf(ptr, ...)
            define i32 @inner(i32 %x) noinline { %y = mul i32 %x, 3 ret i32 %y }
            define i32 @odd(i32 %x) noinline "zero-call-used-regs"="used" {
                %y = call i32 @inner(i32 %x) %z = add i32 %y, 1 ret i32 %z
            }
            define i32 @main() { %x = call i32 @odd(i32 4) call i32 (ptr, ...) @printf(ptr @format, i32 %x) ret i32 0 }
            """)
        self.assertEqual(self.run_generated("mixed.ll", "-O0", methods=3, fallbacks=1), "13\n")
