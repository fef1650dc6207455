"""After any edit to a C++ program, a patch gives what a restart gives, or is refused with the cause."""
import shutil
from collections import namedtuple

from harness import CLANG, THAW
from target import MAIN, ControlCase

# setup() runs once, before any patch, and leaves data and pointers behind. handle() only reads them, so a patched
# process and a restarted one should print the same.
HEADER = r"""
struct Account { int balance, limit; unsigned frozen : 1, level : 3; };
struct Shape {
    virtual int sides() const = 0;
    virtual int corners() const = 0;
    virtual int colour() const { return 1; }
};
enum class Colour { red, green, blue };
extern Account account;
extern const int primes[];
Shape *make_square();
"""

LIBRARY = r"""
#include "model.h"
Account account;
const int primes[] = {2, 3, 5};
struct Square : Shape {
    int sides() const override { return 4; }
    int corners() const override { return 40; }
};
Shape *make_square() { return new Square; }
"""

APP = r"""
#include "model.h"
#include <stdio.h>
#include <stdlib.h>
#define APART __attribute__((noinline))

// As std::function does, this keeps a pointer to a template that is named after the lambda.
struct Callback {
    int (*call)(void *, int);
    void *closure;
    template <class F> static int invoke(void *f, int n) { return (*(F *)f)(n); }
    template <class F> void operator=(F f) { call = invoke<F>, closure = new F(f); }
    int operator()(int n) const { return call(closure, n); }
};
template <class F> static void wrap(Callback &to, F f) { to = [f](int n) { return 2 * f(n); }; }
template <class T> struct Box { T first, second; };
struct Left { int left = 1; };
struct Right { int right = 2; };
struct Both : Left, Right {};
typedef struct { short x, y; } Point;
union Word { int whole; char bytes[4]; };
struct Command { const char *name; int limit; };
enum State { IDLE, BUSY };
enum { LOW = 1, HIGH = 2 };

static const Command commands[] = {{"get", 10}, {"set", 5}};
static const int squares[] = {0, 1, 4, 9};
Callback deposit, withdraw, audit, doubled;
int (*plain)(int);
const Command *current;
const int *prime;
Shape *shape;
Colour colour;
State state;
Box<int> box;
Both *both;
Point point;
Word word;
void *opaque;
int rate, priority;
volatile int one = 1;

APART void store_callbacks() {
    deposit = [](int n) { return n + 10; };
    withdraw = [bonus = one](int n) { return n - 10 + bonus; };
    // more callbacks
}
APART void store_others() {
    plain = [](int n) { return n * 3; };
    wrap(doubled, [](int n) { return n + 7; });
}
APART void setup() {
    store_callbacks(), store_others();
    account = {5, 1000, 1, 6}, box = {1, 2}, point = {3, 4}, word.whole = 65;
    shape = make_square(), both = new Both;
    colour = Colour::green, state = BUSY, rate = 3, priority = HIGH;
    current = &commands[one], prime = &primes[one];
}
APART static int hidden(void *&where) {
    struct Node { int key, value; } *node = (Node *)where;
    if (!node)
        where = node = new Node, node->key = 1, node->value = 2;
    return node->value;
}
APART static int tickets() {
    if (one) { static volatile int n = 1; return n; }
    static volatile int n = 2;
    return n;
}
template <class F> APART static int apply(F f) { return f(one); }
APART static int local_lambdas() {
    int sum = apply([](int n) { return n + 100; });
    return sum + apply([](int n) { return n + 200; });
}
static int inlined(int n) { return n + 1; }
APART static int helper(int n) { return n * 2; }
// more code
extern "C" void handle(const char *line) {
    if (*line)
        setup();
    printf("report %d %d %d %d %d", deposit(100), withdraw(100), plain(2), doubled(1), local_lambdas());
    printf(" %d %d %d %d %d", account.balance, account.level, shape->sides(), shape->corners(), shape->colour());
    printf(" %d %d %d %d %d", colour == Colour::green, state == BUSY, priority == HIGH, box.second, both->right);
    printf(" %d %d %d %d %d", point.y, word.bytes[0], hidden(opaque), (int)rate, tickets());
    printf(" %ld %d %ld %d", current - commands, current->limit, prime - primes, squares[one + 1]);
    printf(" %d %d\n", inlined(one), helper(one));
}
"""

Edit = namedtuple("Edit", "changes refusal", defaults=[None])
RENUMBERED = "is named by its position"
EDITS = {
    "a new string": Edit(['"report', '"summary']),
    "an inlined function": Edit(["return n + 1;", "return n + 2;"]),
    "a static function's signature": Edit(["helper(int n) { return n * 2", "helper(double n) { return n * 3.5"]),
    "a new function": Edit(["// more code", "APART int extra() { return 9; }", "inlined(one)", "extra()"]),
    "a new variable": Edit(["// more code", "int fresh = 12;", "inlined(one)", "fresh"]),
    "a new type": Edit(["// more code", "struct Pair { int a, b; } pair = {7, 8};", "inlined(one)", "pair.b"]),
    "a new class with virtual methods": Edit([
        "// more code", "struct Line : Shape { int sides() const { return 1; } int corners() const { return 0; } };"
        "APART Shape *line_shape() { return new Line; }", "inlined(one)", "line_shape()->sides()"]),
    "a new method": Edit(["int right = 2;", "int right = 2; int twice() { return 2 * right; }",
                          "both->right", "both->twice()"]),
    "a new enumerator at the end": Edit(["IDLE, BUSY", "IDLE, BUSY, DONE", "inlined(one)", "DONE + 5"]),
    "a virtual method's body": Edit(["return 40;", "return 44;"]),
    "an inline virtual method's body": Edit(["colour() const { return 1;", "colour() const { return 6;"]),
    "a lambda's body": Edit(["n + 10;", "n + 20;"]),
    "two lambdas' bodies": Edit(["n + 10;", "n + 20;", "n - 10", "n - 20"]),
    "the body of a lambda that is a function pointer": Edit(["n * 3", "n * 4"]),
    "the body of a lambda inside another": Edit(["n + 7", "n + 8"]),
    "a lambda added below others": Edit(["// more callbacks", "audit = [](int) { return 0; };", "report", "next"]),
    "a lambda added above others that are not stored": Edit([
        "int sum = ", "int sum = apply([](int n) { return n * 1000; }); sum += "]),
    "a table to which no pointer is kept": Edit(["0, 1, 4, 9", "0, 1, 8, 27, 64"]),
    "lines moved, and a typedef added": Edit([
        "struct Left {", "\n\n\ntypedef int Number; struct Left {", "int right", "Number right", "report", "moved"]),
    "a template's body": Edit(["return f(one);", "return f(one + 1);"]),
    "the code around stored lambdas": Edit(["    // more callbacks", "    rate = 3;", "report", "around"]),
    "a new static with a constructor": Edit(["{ return n * 2; }", "{ static Right made; return made.right + one; }"]),
    "a variable's name": Edit(["// more code", "float new_rate = 9;", "(int)rate", "(int)new_rate"]),
    "a new exception": Edit(["{ return n * 2; }", "{ try { throw n + 30; } catch (int caught) { return caught; } }"]),

    "a lambda added above others": Edit(["    deposit = ", "audit = [](int) { return 0; }; deposit = "], RENUMBERED),
    "a lambda that is not stored, added above one that is": Edit([
        "    plain = ", "rate = [] { return 3; }() + [] { return 0; }(); plain = "], RENUMBERED),
    "a lambda added above one inside another": Edit([
        "    wrap(doubled", "wrap(audit, [](int n) { return -n; }); wrap(doubled"], RENUMBERED),
    "a lambda removed": Edit(["deposit = [](int n) { return n + 10; };", ""], RENUMBERED),
    "lambdas swapped": Edit(["deposit = [](int n) { return n + 10; };", "", "// more callbacks",
                             "deposit = [](int n) { return n + 10; };"], RENUMBERED),
    "a lambda's captures": Edit(["[bonus = one]", "[other = 5, bonus = one]"], RENUMBERED),
    "a static added above its namesakes": Edit([
        "    if (one) {", "if (!one) { static volatile int n = 3; return n; } if (one) {"], "'tickets()::n'"),
    "virtual methods reordered": Edit([
        "    virtual int sides() const = 0;\n", "", "    virtual int colour", "virtual int sides() const = 0;"
        "virtual int colour"], "'vtable for Square'"),
    "a new virtual method": Edit(["virtual int sides", "virtual int area() const { return 0; } virtual int sides"],
                                 "'vtable for Square'"),
    "a new override": Edit(["return 40; }", "return 40; } int colour() const override { return 2; }"],
                           "'vtable for Square'"),
    "fields swapped": Edit(["balance, limit", "limit, balance"], "layout of 'Account'"),
    "a field's type": Edit(["int right = 2", "float right = 2", "both->right", "(int)both->right"], "'Right'"),
    "a bit-field's width": Edit(["frozen : 1", "frozen : 2"], "layout of 'Account'"),
    "base classes swapped": Edit(["Left, Right", "Right, Left"], "layout of 'Both'"),
    "a template's fields": Edit(["first, second", "second, first"], "layout of 'Box<int>'"),
    "a struct that only a typedef names": Edit(["short x, y", "short y, x"], "layout of 'Point'"),
    "a union's member": Edit(["char bytes[4]", "short bytes[2]"], "layout of 'Word'"),
    "a local struct behind a void pointer": Edit(["key, value", "value, key"], "layout of 'hidden::Node'"),
    "a variable's type": Edit(["int rate, ", "float rate; int "], "type of 'rate'"),
    "a scoped enum's values": Edit(["red, green", "red, amber, green"], "value of 'Colour::green'"),
    "an enum's values": Edit(["IDLE, BUSY", "IDLE, WAITING, BUSY"], "value of 'BUSY' of 'State'"),
    "an unnamed enum's values": Edit(["HIGH = 2", "HIGH = 4"], "value of 'HIGH'"),
    "a table into which a pointer is held": Edit(['"set", 5', '"set", 6'], "constant 'commands'"),
    "a table into which another file holds a pointer": Edit(["2, 3, 5", "2, 3, 7"], "constant 'primes'"),
}
SOURCES = {"model.h": HEADER, "library.cpp": LIBRARY, "app.cpp": APP}


class EditCase(ControlCase):
    def sources_after(self, changes):
        sources = dict(SOURCES)
        for old, new in zip(changes[::2], changes[1::2]):
            name, = [name for name, text in sources.items() if old in text]
            sources[name] = sources[name].replace(old, new)
        return sources

    def start_program(self, mode="mapped"):
        self.write("model.h", HEADER)
        self.start({"library.cpp": LIBRARY, "app.cpp": APP}, mode)
        for name in ("library.cpp.o", "app.cpp.o"):
            shutil.copy(self.work / name, self.work / f"first-{name}")
        self.before = self.ask("setup")

    def rebuild(self, changes):
        """Returns the objects, of which it compiles those that `make` would."""
        sources = self.sources_after(changes)
        self.write("model.h", sources["model.h"])
        return [self.compile(name, sources[name]) if (sources[name], sources["model.h"]) != (SOURCES[name], HEADER)
                else f"first-{name}.o" for name in ("library.cpp", "app.cpp")]

    def answer_of_restart(self, objects):
        restarted = self.spawn(THAW, "run", "main.c.o", *objects, "-lstdc++")
        return restarted.communicate("setup\n")[0].splitlines()[1]

    def check(self, names):
        for name in names:
            with self.subTest(name):
                objects = self.rebuild(EDITS[name].changes)
                if EDITS[name].refusal:
                    self.thaw_refuses("patch", *objects, saying=[EDITS[name].refusal])
                else:
                    self.assertEqual(self.thaw("patch", *objects).stderr, "")
                    after = self.ask()
                    self.thaw("patch", "--revert")
                    self.assertEqual(after, self.answer_of_restart(objects))
                    self.assertNotEqual(after, self.before)
                self.assertEqual(self.ask(), self.before)


class Edits(EditCase):
    def test_every_kind(self):
        self.assertGreaterEqual(2 * sum(not edit.refusal for edit in EDITS.values()), len(EDITS))
        self.start_program()
        self.check(EDITS)

    def check_some(self, *flags, mode="mapped"):
        self.flags = flags
        self.start_program(mode)
        self.check(["a lambda's body", "a lambda added above others that are not stored", "a lambda added above others",
                    "a table to which no pointer is kept", "a table into which a pointer is held", "fields swapped",
                    "a local struct behind a void pointer", "an unnamed enum's values"])

    def test_without_optimisation_as_loaded_objects(self):
        self.check_some("-O0", mode="object")

    def test_with_debug_information_in_a_library(self):
        self.check_some("-O1", "-g", mode="library")

    def test_source_that_was_compiled_at_run_time(self):
        self.mode = "object"
        self.write("model.h", HEADER)
        self.compile("main.c", MAIN)
        shutil.copy(self.work / self.compile("library.cpp", LIBRARY), self.work / "first-library.cpp.o")
        for lazy in (0, 1):
            self.launch([THAW, "run", f"--lazy={lazy}", "main.c.o", "first-library.cpp.o", self.write("app.cpp", APP),
                         "-lstdc++"])
            self.before = self.ask("setup")
            for name in ("an enum's values", "a lambda added above others", "a table into which a pointer is held"):
                self.thaw_refuses("patch", *self.rebuild(EDITS[name].changes), saying=[EDITS[name].refusal])
            objects = self.rebuild(EDITS["a lambda's body"].changes)
            self.thaw("patch", *objects)
            self.assertEqual(self.ask(), self.answer_of_restart(objects))

    def test_a_user_can_insist(self):
        self.start_program("packed")
        objects = self.rebuild(["short x, y", "short x, height", "point.y", "point.height", "report", "renamed"])
        self.thaw_refuses("patch", *objects, saying=["'Point'", "--force"])
        self.assertIn("layout of 'Point' has changed", self.thaw("patch", "--force", *objects).stderr)
        self.assertEqual(self.ask(), self.answer_of_restart(objects))
        # The new layout is now the one that counts.
        self.thaw_refuses("patch", "first-app.cpp.o", saying=["'Point'"])


class Others(ControlCase):
    def test_a_type_is_known_from_any_file_or_module_but_a_files_own_type_is_not(self):
        self.write("shared.h", "struct pair { int a, b; };")
        first = '#include "shared.h"\nstruct node { int x; } node; struct pair pair = {1, 2};' \
                "void *get(void) { return &pair; }"
        handle = 'void *get(void);' \
                 '__attribute__((noinline)) void handle(const char *line) { %s; printf("%%d\\n", %s); }'
        for mode in ("mapped", "library"):
            self.write("shared.h", "struct pair { int a, b; };")
            self.start({"main.c": MAIN + handle % ("", "!get()"), "first.c": first}, mode)
            self.write("shared.h", "struct pair { int b, a; };")
            changed = '#include "shared.h"\n' + MAIN + handle % ("struct pair *p = get()", "p->a")
            self.thaw_refuses("patch", self.compile("main.c", changed), saying=["layout of 'pair'"])
            self.thaw("patch", self.compile("main.c", MAIN + handle % ("struct node { long y; } n = {7}", "(int)n.y")))
            self.assertEqual(self.ask(), "7")

    def test_a_suspended_coroutine_finishes_in_the_code_that_made_its_frame(self):
        source = r"""
            #include <coroutine>
            #include <stdio.h>
            struct Task : std::coroutine_handle<> {
                struct promise_type {
                    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
                    std::suspend_always initial_suspend() { return {}; }
                    std::suspend_always final_suspend() noexcept { return {}; }
                    void unhandled_exception() {}
                    void return_void() {}
                };
            };
            __attribute__((noinline)) Task count() {
                for (long low = 1, high = 100;; co_await std::suspend_always{})
                    printf("%ld\n", low++ + high++);
            }
            Task task;
            extern "C" void handle(const char *line) { (*line ? task = count() : task).resume(); }"""
        self.flags = ("-O2", "-std=c++20")
        self.mode = "mapped"
        self.launch(self.build({"part.cpp": source, "main.cpp": MAIN}))
        self.assertEqual(self.ask("start"), "101")
        edited = source.replace("long low = 1,", "long step = 5, low = 1,").replace("low++", "step++ * low++")
        self.thaw("patch", self.compile("part.cpp", edited))
        self.assertEqual([self.ask(), self.ask("start"), self.ask()], ["103", "105", "113"])

    def test_large_bitcode_that_is_loaded_lazily_is_checked_too(self):
        source = f'const char bulk[] = "{"é" * 300000}";' + """struct pair { int a, b; } pair = {1, 2};
            void handle(const char *line) { __builtin_printf("%d\\n", pair.a); }"""
        self.mode = "object"
        self.succeed(CLANG, "-g", "-O2", "-c", "-emit-llvm", self.write("part.c", source), "-o", "part.bc")
        self.launch([THAW, "run", "--lazy=1", self.compile("main.c", MAIN), "part.bc"])
        self.thaw_refuses("patch", self.compile("part.c", source.replace("a, b", "b, a")), saying=["layout of 'pair'"])

    def test_the_code_is_the_same_with_and_without_fingerprints(self):
        """Bitcode from clang itself has no debug information, or line tables only."""
        self.write("model.h", HEADER)
        self.write("app.cpp", APP)
        for flags in (["-O0"], ["-O2"], ["-O2", "-gline-tables-only"]):
            self.succeed(CLANG, *flags, "-fPIC", "-c", "-emit-llvm", "-Xclang", "-emit-llvm-uselists", "-Xclang",
                         "-disable-llvm-passes", "app.cpp", "-o", "app.bc")
            dumps = []
            for source in ("app.cpp", "app.bc"):
                self.succeed(THAW, "compile", *(flags if source == "app.cpp" else flags[:1]), source, "-o", "app.o")
                dumps.append(self.succeed("objdump", "-dr", "app.o"))
                self.assertEqual(".debug_line" in self.succeed("objdump", "-h", "app.o"), len(flags) > 1)
                self.assertNotIn("DW_TAG_structure_type", self.succeed("objdump", "--dwarf=info", "app.o"))
            self.assertEqual(*dumps)
