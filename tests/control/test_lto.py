"""A program that was built with -flto can be traced, and a patch to it is refused with the cause."""
import json
import subprocess

from harness import BIN, THAW
from target import MAIN, ControlCase

CC = BIN / "thaw-cc"
HANDLE = """
#include <stdio.h>
const char *word(void), *tail(void);
static volatile int calls;
__attribute__((noinline)) static int count(void) { return ++calls; }
void handle(const char *line) { printf("%s %s %d\\n", word(), tail(), count()); }
"""
WORD = 'const char *word(void) { return "%s"; }'
TAIL = 'const char *tail(void) { return "%s"; }'
FAT = ("-flto", "-ffat-lto-objects")


class LinkTimeOptimised(ControlCase):
    def serve(self, tail_is_a_library=False):
        self.mode = "mapped"
        merged = [self.compile(name, text, *FAT)
                  for name, text in {"main.c": MAIN, "handle.c": HANDLE, "word.c": WORD % "old"}.items()]
        tail = self.compile("tail.c", TAIL % "old", "-fPIC")
        if tail_is_a_library:
            self.succeed(CC, "-shared", tail, "-o", tail := self.work / "libtail.so")
        self.succeed(CC, "-O2", "-flto", *merged, tail, "-o", "program")
        self.succeed(THAW, "pack", "program")
        self.launch([self.work / "program"])

    def test_no_file_of_the_module_can_be_patched(self):
        self.serve()
        self.thaw_refuses("patch", self.compile("word.c", WORD % "new", "-flto"), saying=["word.c.o", "without -flto"])
        for name, text, flags in [("word.c", WORD, FAT), ("word.c", WORD, ()), ("tail.c", TAIL, ("-fPIC",))]:
            self.thaw_refuses("patch", "--force", self.compile(name, text % "new", *flags),
                              saying=[f"{name} is part of a module that -flto", "without -flto"])
        self.assertEqual(self.ask(), "old old 1")

    def test_another_module_can(self):
        self.serve(tail_is_a_library=True)
        self.thaw("patch", self.compile("tail.c", TAIL % "new", "-fPIC"))
        self.assertEqual(self.ask(), "old new 1")

    def test_trace(self):
        self.serve()
        tracer = self.spawn(THAW, "trace", "--json", self.pid, "count", stderr=subprocess.PIPE)
        self.assertIn("1 method", tracer.stderr.readline())
        self.assertEqual([self.ask(), self.ask()], ["old old 1", "old old 2"])
        self.finish()
        self.assertEqual([(one["name"], one["calls"]) for one in json.load(tracer.stdout)["methods"]], [("count", 2)])
