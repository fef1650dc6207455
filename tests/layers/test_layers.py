"""The product's layers depend one way, and the check notices when they do not."""
import json

from harness import BUILD, CLANG, ROOT, Case

CHECK = ROOT / "scripts/check-layers"


class Layers(Case):
    def test_the_product(self):
        self.succeed(CHECK, "--build", BUILD)

    def tree(self, sources):
        commands = []
        for name, text in sources.items():
            self.succeed(CLANG, "-I.", "-c", self.write(name, text), "-o", f"{name}.o")
            commands.append({"directory": str(self.work), "file": str(self.work / name),
                             "command": f"cc -o {name}.o -c {name}"})
        self.write("build/compile_commands.json", json.dumps(commands))
        return CHECK, "--root", self.work

    def test_a_call_may_go_down(self):
        self.succeed(*self.tree({"loader/load.c": "void load(void) {}",
                                 "jit/host/client.c": "void load(void); void compile(void) { load(); }"}))

    def test_an_upward_call_needs_no_include_to_be_seen(self):
        self.refuse(*self.tree({"loader/load.c": "void compile(void); void load(void) { compile(); }",
                                "jit/host/client.c": "void compile(void) {}"}),
                    saying=["loader/load.c", "may not use compile", "jit/host"])

    def test_llvm_stays_out_of_the_host(self):
        self.refuse(*self.tree({"jit/host/client.c": "void LLVMShutdown(void); void end(void) { LLVMShutdown(); }"}),
                    saying=["may not use LLVMShutdown"])

    def test_an_upward_include(self):
        self.write("loader/types.h", "")
        self.refuse(*self.tree({"format/unit.c": '#include "loader/types.h"\n'}), saying=["may not include loader/"])
