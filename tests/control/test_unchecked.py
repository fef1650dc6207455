"""A patch is refused where too little is known to check it."""
from harness import BIN, CLANG, ROOT, THAW
from target import MAIN, ControlCase

PAIR = """struct pair { int a, b; } pair = {1, 2};
    void handle(const char *line) { __builtin_printf("%d\\n", pair.a); }"""
SHARER = '#include "shared.h"\n'
USER = SHARER + 'int other(void); void handle(const char *line) { __builtin_printf("%d %d\\n", VALUE, other()); }'
OTHER = SHARER + "int other(void) { return VALUE; }"


class UncheckedCase(ControlCase):
    mode = "mapped"

    def compile_ir(self, name, text, *flags):
        self.succeed(CLANG, "-O2", "-fPIC", *flags, "-c", "-emit-llvm", self.write(name, text), "-o", "made.bc")
        self.succeed(THAW, "compile", "-O2", f"--source-name={name}", "made.bc", "-o", f"{name}.o")
        return f"{name}.o"

    def compile_described_ir(self, name, text):
        return self.compile_ir(name, text, "-g")

    def compile_preprocessed(self, name, text):
        return self.compile(name.replace(".c", ".i"), self.succeed(CLANG, "-E", self.write(name, text)))


class NoTypes(UncheckedCase):
    def test_ir_without_debug_information(self):
        swapped = PAIR.replace("a, b", "b, a")
        self.start_objects(self.compile_ir("part.c", PAIR))
        self.thaw_refuses("patch", self.compile("part.c", swapped),
                          saying=["cannot be checked", "the running code was built from IR", "-g", "--force"])
        self.assertEqual(self.ask(), "1")
        done = self.thaw("patch", "--force", self.compile("part.c", PAIR.replace(".a", ".b")))
        self.assertIn("cannot be checked", done.stderr)
        self.assertEqual(self.ask(), "2")
        self.thaw_refuses("patch", self.compile_ir("part.c", swapped), saying=["this object was built from IR"])

    def test_a_new_file_of_such_ir(self):
        self.start_objects(self.compile("part.c", PAIR))
        reader = "extern struct pair { int b, a; } pair; int first(void) { return pair.a; }"
        self.thaw_refuses("patch", self.compile("part.c", "int first(void);" + PAIR.replace("pair.a", "first()")),
                          self.compile_ir("new.c", reader), saying=["new.c.o", "this object was built from IR"])

    def test_such_ir_that_has_not_changed_is_no_obstacle(self):
        reader = 'extern const int rate; void handle(const char *line) { __builtin_printf("%d\\n", rate); }'
        self.start_objects(self.compile("rate.c", "const int rate = 1;"), self.compile_ir("reader.c", reader))
        self.thaw("patch", self.compile("rate.c", "const int rate = 2;"), "reader.c.o")
        self.assertEqual(self.ask(), "2")

    def test_pseudo_probes_need_line_tables(self):
        flags, edited = ["-fpseudo-probe-for-profiling"], PAIR.replace(".a", ".b")
        if "built as native code" in self.attempt(BIN / "thaw-cc", *flags, "-c", self.write("part.c", PAIR)).stderr:
            self.skipTest("this LLVM's assembler cannot read its own pseudo-probes")
        self.start_objects(self.compile("part.c", PAIR, *flags))
        self.thaw_refuses("patch", self.compile("part.c", edited, *flags), saying=["-gline-tables-only"])
        self.start_objects(self.compile("part.c", PAIR, *flags, "-gline-tables-only"))
        self.thaw("patch", self.compile("part.c", edited, *flags, "-gline-tables-only"))
        self.assertEqual(self.ask(), "2")

    def test_a_process_from_an_older_thaw_is_patched_with_a_warning(self):
        formats = ROOT / "tests/formats"
        main = self.compile("main.c", MAIN.replace("main", "__wrap_main") + "void handle(const char *line) {}")
        self.succeed(THAW, "compile", "-O2", formats / "sample.c", "-o", "new.o")
        for program, sample in (("old", formats / "fixtures/1/object"), ("new", "new.o")):
            self.succeed(BIN / "thaw-cc", main, sample, "-Wl,--wrap=main", "-o", program)
        self.launch([self.work / "old"])
        self.assertIn("cannot be checked, because the running code was built by an older Thaw",
                      self.thaw("patch", "--dry-run", "new.o").stderr)
        self.launch([self.work / "new"])
        self.thaw_refuses("patch", formats / "fixtures/1/object", saying=["this object was built by an older Thaw"])


class NoHeaders(UncheckedCase):
    def test_every_file_that_may_share_one_must_be_given(self):
        source, ir, preprocessed = self.compile, self.compile_described_ir, self.compile_preprocessed
        for compile_user, compile_other, self.mode in ((ir, ir, "mapped"), (ir, source, "mapped"),
                                                       (source, ir, "mapped"), (preprocessed, preprocessed, "mapped"),
                                                       (preprocessed, preprocessed, "object")):
            with self.subTest(self.mode, user=compile_user.__name__, other=compile_other.__name__):
                self.write("shared.h", "#define VALUE 1")
                self.start_objects(compile_user("user.c", USER), compile_other("other.c", OTHER))
                self.write("shared.h", "#define VALUE 2")
                user = compile_user("user.c", USER)
                self.thaw_refuses("patch", user, saying=["a header that other.", "give that file's object too"])
                self.thaw("patch", user, compile_other("other.c", OTHER))
                self.assertEqual(self.ask(), "2 2")

    def test_source_whose_headers_are_as_they_were_goes_alone(self):
        self.write("shared.h", "#define VALUE 1")
        self.start_objects(self.compile("user.c", USER), self.compile_described_ir("other.c", OTHER))
        self.thaw("patch", self.compile("user.c", USER.replace("%d %d", "%d, %d")))
        self.assertEqual(self.ask(), "1, 1")


class NativeStructs(UncheckedCase):
    """Debug information has no type for an external variable."""
    USER = 'extern struct { %s; } pair; void handle(const char *line) { __builtin_printf("%%d\\n", pair.b + %d); }'

    def check(self, compile_user, edited_members, refusal):
        self.succeed(CLANG, "-c", self.write("native.c", "struct { int a, b; } pair = {1, 2};"))
        self.start_objects(compile_user("user.c", self.USER % ("int a, b", 0)), "native.o")
        self.thaw_refuses("patch", compile_user("user.c", self.USER % (edited_members, 0)), saying=[refusal])
        self.thaw("patch", compile_user("user.c", self.USER % ("int a, b", 1)))
        self.assertEqual(self.ask(), "3")

    def test_in_ir(self):
        self.check(self.compile_described_ir, "long a; int b", "layout of 'pair'")

    def test_c_and_cxx_may_pad_one_differently(self):
        declared = "struct S {\n#ifdef __cplusplus\nS();\n#endif\nint a; char b; }; extern struct S s;"
        part = declared + 'extern "C" void handle(const char *) { __builtin_printf("%%d\\n", %s); }'
        self.succeed(CLANG, "-c", self.write("native.c", declared + "struct S s = {7};"))
        self.start_objects(self.compile("user.c", declared + "int get(void) { return s.a; }"),
                           self.compile("part.cpp", part % "0"), "native.o")
        self.thaw("patch", self.compile("part.cpp", part % "s.a"))
        self.assertEqual(self.ask(), "7")

    def test_beside_a_plug_in_that_prints(self):
        self.write("plugin.c", '__attribute__((constructor)) void greet(void) { __builtin_printf("hello\\n"); }')
        self.succeed(CLANG, "-shared", "-fPIC", "plugin.c", "-o", "plugin.so")
        self.USER = self.USER.replace("struct", "struct pair")
        for flags, printed in ((["-fplugin=./plugin.so"], "hello\n"),
                               (["-Xclang", "-fdump-record-layouts-simple"], "Type: struct pair")):
            def compile_user(name, text, flags=flags, printed=printed):
                output = self.succeed(BIN / "thaw-cc", "-c", "-O2", *flags, self.write(name, text), "-o", "user.o")
                self.assertEqual(output.count(printed), 1, output)
                return "user.o"
            with self.subTest(flags):
                self.check(compile_user, "int b, a", "layout of 'pair'")


class RemovedStatics(UncheckedCase):
    SOURCE = r"""
        static int mode;
        static struct { int low, high; } range;
        static _Thread_local int depth;
        static int step = 3, sizes[] = {4, 5};
        static const int limit = 6;
        #ifdef __cplusplus
        extern "C"
        #endif
        void handle(const char *line) {
            static long last;
            if (*line) mode = *line, range.high = *line, depth = *line, last = *line;
            __builtin_printf("%d\n", step + sizes[1] + limit);
        }"""

    def test_one_that_was_written_is_lost(self):
        for file, build in (("part.c", self.compile), ("part.cpp", self.compile),
                            ("part.c", self.compile_described_ir)):
            self.start_objects(build(file, self.SOURCE))
            self.assertEqual(self.ask("set"), "14")
            for name, value in (("mode", "mode"), ("range", "range.high"), ("depth", "depth"),
                                ("handle::last", "(int)last")):
                with self.subTest(name, file=file, build=build.__name__):
                    self.thaw_refuses("patch", build(file, self.SOURCE.replace("+ limit", f"+ {value}")),
                                      saying=[f"the value of '{name}' is lost", "rename it"])
            self.thaw("patch", build(file, self.SOURCE.replace("+ limit", "+ 2 * limit")))
            self.assertEqual(self.ask(), "20")

    def test_one_that_was_only_read_starts_from_its_initial_value(self):
        self.start_objects(self.compile("part.c", self.SOURCE))
        edited = self.SOURCE.replace("step + sizes[1] + limit", "++step + ++sizes[1] + ++limit")
        self.thaw("patch", self.compile("part.c", edited.replace("const int limit", "int limit")))
        self.assertEqual([self.ask(), self.ask()], ["17", "20"])

    def test_a_lazy_load_keeps_them(self):
        self.mode = "object"
        self.launch([THAW, "run", "--lazy=1", self.compile("main.c", MAIN), self.write("part.c", self.SOURCE)])
        self.assertEqual(self.ask("A"), "14")
        self.thaw("patch", self.compile("part.c", self.SOURCE.replace("+ limit", "+ mode")))
        self.assertEqual(self.ask(), str(8 + ord("A")))

    def test_one_that_stops_being_static(self):
        self.start_objects(self.compile("part.c", self.SOURCE))
        edited = self.SOURCE.replace("static int mode", "int mode").replace("+ limit", "+ mode")
        self.thaw_refuses("patch", self.compile("part.c", edited), saying=["the value of 'mode' is lost"])

    def test_reading_and_writing_through_pointers(self):
        source = r"""
            struct Pair { int a, b; };
            struct Counter { Counter(int n) : n(n) {} int get() { return n; } int n; };
            static int table[] = {1, 2}, set[2];
            static Pair defaults = {3, 4}, copied;
            static Counter counter(5);
            static int at(const int *items, int i) { return items[i]; }
            static void put(int *items, int value) { items[1] = value; }
            extern "C" void handle(const char *line) {
                Pair copy = defaults, made = {*line, *line};
                if (*line) put(set, *line), copied = made;
                __builtin_printf("%d\n", at(table, 1) + copy.a + counter.get() + 0);
            }"""
        self.start_objects(self.compile("part.cpp", source))
        for name, value in (("set", "set[1]"), ("copied", "copied.b")):
            self.thaw_refuses("patch", self.compile("part.cpp", source.replace("+ 0", f"+ {value}")),
                              saying=[f"the value of '{name}' is lost"])
        self.thaw("patch", self.compile("part.cpp", source.replace("+ 0", "+ table[0]++ + defaults.b++ + counter.n++")))
        self.assertEqual(self.ask(), "20")

    def test_one_that_a_patch_stops_reading_must_be_kept_for_the_revert(self):
        self.start_objects(self.compile("part.c", self.SOURCE.replace("+ limit", "+ mode")))
        self.thaw_refuses("patch", self.compile("part.c", self.SOURCE), saying=["stores to 'mode'", "((used))"])
        self.thaw("patch", self.compile("part.c", self.SOURCE.replace("int mode", "int mode __attribute__((used))")))
        self.assertEqual(self.ask("A"), "14")
        self.thaw("patch", "--revert")
        self.assertEqual(self.ask(), str(8 + ord("A")))
