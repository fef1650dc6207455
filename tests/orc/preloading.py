"""Builds programs for ORC with each LLVM that is installed, and runs them with libthaw-orc preloaded."""
import re
from pathlib import Path

from harness import CLANG, LIB, LLVM, Case

HERE = Path(__file__).resolve().parent
LIBRARY = LIB / "libthaw-orc.so.1"
OPENER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int count, char **words) {
    for (int i = 2; i < count; i++) {
        void *plugin = dlopen(words[i], RTLD_NOW | RTLD_LOCAL);
        if (!plugin)
            return fputs(dlerror(), stderr), 1;
        ((void (*)(const char *))dlsym(plugin, "run"))(words[1]);
    }
}
"""
IMPORTER = "declare i32 @g() define i32 @f() { %x = call i32 @g() ret i32 %x }"
ANSWER = "define i32 @f() { ret i32 42 }"


def version_of(llvm):
    return int(re.findall(r"LLVM_VERSION_MAJOR (\d+)", (llvm / "include/llvm/Config/llvm-config.h").read_text())[0])


OWN = version_of(LLVM.parent)
OTHERS = [header.parents[2] for header in Path("/usr/lib").glob("llvm-*/include/llvm-c/Orc.h")]
INSTALLED = {version_of(llvm): llvm for llvm in [*OTHERS, LLVM.parent]}
HOSTS = [version for version in sorted(INSTALLED) if 14 <= version <= OWN]


class Preloading(Case):
    def build(self, source, version, *flags):
        llvm, output = INSTALLED[version], self.work / f"{Path(source).stem}-{version}"
        self.succeed(CLANG, HERE / source, *flags, f"-I{llvm}/include", f"-L{llvm}/lib", f"-Wl,-rpath,{llvm}/lib",
                     "-lLLVM", "-lcmocka", "-o", output)
        return output

    def preloaded(self, **variables):
        # LLVM itself leaks a little in a program that never shuts it down.
        return {"LD_PRELOAD": f"{self.sanitizer()['LD_PRELOAD']} {LIBRARY}", "THAW_STATS": "stats.json",
                "ASAN_OPTIONS": "detect_leaks=0", **variables}

    def plugins(self, *versions):
        self.succeed(CLANG, self.write("opener.c", OPENER), "-o", "opener")
        return [self.build("plugin.c", version, "-shared", "-fPIC") for version in versions]

    def run_ir(self, ir, plugins, **variables):
        return self.succeed("./opener", ir, *plugins, env=self.preloaded(**variables))
