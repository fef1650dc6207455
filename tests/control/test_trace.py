"""thaw trace counts exactly, and changes nothing that the program can tell."""
import json
import signal
import subprocess

from harness import THAW
from target import ControlCase

PART = r"""
#include <csetjmp>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <unistd.h>
#define APART __attribute__((noinline))
static volatile int one = 1, cleanups;
struct Guard { ~Guard() { cleanups = cleanups + 1; } };
static jmp_buf back;

namespace work {
APART int leaf(int n) { return n + one; }
APART int twice(int n) { return leaf(n) * leaf(n); }
APART double many(int a, int b, int c, int d, int e, int f, int g, double h, ...) {
    va_list more;
    va_start(more, h);
    return a + b + c + d + e + f + g + h + va_arg(more, long double) + va_arg(more, double);
}
APART void thrower(int n) { Guard guard; if (!n) throw 7; thrower(n - one); }
APART int catcher() { try { thrower(3); } catch (int n) { return n; } return 0; }
APART void jumper(int n) { if (!n) longjmp(back, 5); jumper(n - one); one = 1; }
APART int odd(int n);
APART int even(int n) { if (!n) return 1; [[clang::musttail]] return odd(n - one); }
APART int odd(int n) { if (!n) return 0; [[clang::musttail]] return even(n - one); }
APART void *leaver(void *) { Guard guard; pthread_exit(nullptr); }
APART int waiter() { puts("waiting"); fflush(stdout); return getchar() + leaf(0); }
}
APART int outer() { return work::waiter() * 2; }

extern "C" void handle(const char *line) {
    if (*line) {
        printf("%d\n", outer());
        return;
    }
    cleanups = 0;
    int jumped = setjmp(back);
    if (!jumped) work::jumper(2);
    pthread_t thread;
    pthread_create(&thread, nullptr, work::leaver, nullptr);
    pthread_join(thread, nullptr);
    int caught = work::catcher();
    printf("%d %g %d %d %d %d\n", work::twice(2), work::many(1, 2, 3, 4, 5, 6, 7, .5, 10.0L, .25), caught, cleanups,
           jumped, work::even(1000000));
}
"""
RIGHT = "9 38.75 7 5 5 1"


class Trace(ControlCase):
    def begin(self, *words):
        tracer = self.spawn(THAW, "trace", self.pid, *words, stderr=subprocess.PIPE)
        self.assertRegex(tracer.stderr.readline(), "^Tracing")
        return tracer

    def end(self, tracer):
        tracer.send_signal(signal.SIGINT)
        output = tracer.stdout.read()
        self.assertEqual(tracer.wait(), 0, tracer.stderr.read())
        return output

    def tallies(self, tracer):
        return {method["name"].split("(")[0]: method for method in json.loads(self.end(tracer))["methods"]}

    def traced(self):
        return [method["name"] for method in self.top()["methods"] if method["traced"]]

    def check_counts(self, mode, env=None):
        self.start({"part.cpp": PART}, mode, env)
        self.assertEqual(self.ask(), RIGHT)
        tracer = self.begin("--json", "work::*")
        self.assertEqual([self.ask(), self.ask()], [RIGHT, RIGHT])
        self.thaw_refuses("trace", "handle", saying=["being traced already"])
        tallies = self.tallies(tracer)
        self.assertEqual({name[6:]: (tally["calls"], tally["timed_calls"]) for name, tally in tallies.items()},
                         {"leaf": (4, 4), "twice": (2, 2), "many": (2, 2), "thrower": (8, 0), "catcher": (2, 2),
                          "jumper": (6, 0), "even": (1000002, 1000002), "odd": (1000000, 1000000), "leaver": (2, 0),
                          "waiter": (0, 0)})
        self.assertEqual(self.traced(), [])
        tracer = self.begin("--json", "work::twice")
        self.assertEqual(self.ask(), RIGHT)
        self.finish()
        self.assertEqual(json.load(tracer.stdout)["methods"][0]["calls"], 1)

    def test_executable(self):
        self.check_counts("mapped")

    def test_loaded_objects_under_stress(self):
        self.check_counts("object", {"THAW_STRESS": 3})

    def test_a_traced_call_keeps_its_caller_resident_after_the_trace(self):
        self.start({"part.cpp": PART}, "packed", {"THAW_STRESS": 1})
        tracer = self.begin("work::waiter")
        self.assertEqual(self.ask("wait"), "waiting")
        self.assertEqual(self.traced(), ["work::waiter()"])
        self.assertIn("1 call was not timed", self.end(tracer))
        self.thaw("trim")
        self.assertNotEqual(self.method("outer()")["state"], "evicted")
        part = self.compile("part.cpp", PART.replace("leaf(0)", "leaf(1)"))
        self.assertIn("'work::waiter()' is still running its old code", self.thaw("patch", part).stderr)
        self.assertEqual(self.ask(), "22")

    def test_timeline_table_patch_and_death_of_the_command(self):
        self.start({"part.cpp": PART})
        self.thaw_refuses("trace", "nothing*", saying=["no method matches 'nothing*'"])
        tracer = self.begin("-o", "calls.json", "work::leaf", "_ZN4work5twiceEi")
        self.ask()
        self.thaw("patch", self.compile("part.cpp", PART.replace("n + one;", "n + one + 1;")))
        self.assertEqual(self.ask().split()[0], "16")
        self.assertRegex(self.end(tracer), r"calls +total +self +mean +longest +method\n +2 .*work::twice\(int\)\n +4 ")
        first, second, outer = self.read_json("calls.json")["traceEvents"][:3]
        self.assertEqual([(event["name"], event["ph"], event["tid"]) for event in (first, second, outer)],
                         [("work::leaf(int)", "X", self.pid)] * 2 + [("work::twice(int)", "X", self.pid)])
        self.assertEqual(sorted([outer["ts"], first["ts"], second["ts"], outer["ts"] + outer["dur"]]),
                         [outer["ts"], first["ts"], second["ts"], outer["ts"] + outer["dur"]])

        tracer = self.begin("*")
        tracer.kill()
        tracer.wait()
        self.assertEqual(self.traced(), [])
        self.assertIn("Traced for", self.thaw("trace", "--duration", "10ms", "handle").stdout)
        self.assertEqual(self.ask().split()[0], "16")
        self.thaw("patch", "--revert")
        self.assertEqual(self.ask(), RIGHT)
