"""What people really type and save works as the clean form does, or else the message names the cause."""
import json

from harness import BIN, ROOT, THAW, Case

SAMPLE = ROOT / "tests/formats/sample.c"
GREETING = "hello 23 32 8 7\n"
IR = '@text = constant [3 x i8] c"hi\\00"\ndeclare i32 @puts(ptr)\n' \
     "define i32 @main() {\n  call i32 @puts(ptr @text) ; a comment\n  ret i32 0\n}\n"
VARIABLES = "BUDGET IDLE STRESS STATS PROFILE STACKS TIER CACHE CONTROL".split()


def saved_forms(text):
    untidy = "\n \n" + text.replace("\n", " \t\n\n")
    return {"CRLF": text.replace("\n", "\r\n"), "CR": text.replace("\n", "\r"), "byte-order mark": "\ufeff" + text,
            "blank lines": untidy, "no final newline": text.rstrip("\n"),
            "all": "\ufeff" + untidy.replace("\n", "\r\n").rstrip()}


class Typed(Case):
    def link(self):
        self.succeed(BIN / "thaw-cc", "-O1", SAMPLE, "-o", "sample")

    def budget_of(self, *command, **env):
        done = self.attempt(*command, env={"THAW_STATS": "stats.json", **env})
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, GREETING, ""))
        return self.read_json("stats.json")["budget_bytes"]

    def test_sizes(self):
        self.link()
        self.succeed(THAW, "compile", SAMPLE)
        for text, size in {"64k": 65536, "64 KiB": 65536, "64kB": 65536, " 64K\r": 65536, "1.5M": 3 << 19,
                           ".5g": 1 << 29, "65536": 65536, "64\u00a0KiB": 65536, "64\u202fKiB": 65536}.items():
            with self.subTest(text):
                self.assertEqual(self.budget_of("./sample", THAW_BUDGET=text), size)
                self.assertEqual(self.budget_of(THAW, "run", "--budget", text, "sample.o"), size)
        for text, cause in {"1,5M": "comma", "65,536": "comma", "-1": "not a size", "1.5": "not a size",
                            "64 kilos": "not a size", "99999999999T": "too large"}.items():
            with self.subTest(text):
                self.refuse(THAW, "run", f"--budget={text}", "sample.o", saying=[text, cause])
                done = self.attempt("./sample", env={"THAW_BUDGET": text})
                self.assertEqual(done.stdout, GREETING)
                self.assertRegex(done.stderr, f"THAW_BUDGET={text}.*{cause}")

    def test_empty_variables(self):
        self.link()
        empty = {f"THAW_{name}": "" for name in VARIABLES}
        for command in (["./sample"], [THAW, "run", SAMPLE]):
            done = self.attempt(*command, env={**empty, "TMPDIR": "", "XDG_CACHE_HOME": "", "HOME": ""})
            self.assertEqual((done.returncode, done.stdout, done.stderr), (0, GREETING, ""))
        self.succeed(BIN / "thaw-cc", SAMPLE, "-o", "sample", env={"TMPDIR": "", "LD_RUN_PATH": "", **empty})
        self.assertEqual([path.name for path in self.work.iterdir()], ["sample"])

    def test_paths(self):
        stem = "Zoë's 100% $HOME/été \"日本\", #1"
        self.write(f"{stem}.c", SAMPLE.read_text())
        self.assertEqual(self.succeed(THAW, "run", f"{stem}.c"), GREETING)
        self.succeed(THAW, "compile", "-g", f"{stem}.c", "-o", f"{stem}.o")
        self.assertEqual(self.succeed(THAW, "run", f"{stem}.o"), GREETING)
        self.succeed(BIN / "thaw-cc", "-O1", "-g", f"{stem}.c", "-o", stem)
        self.succeed(self.work / stem, env={"THAW_PROFILE": f"{stem}.profile", "THAW_STATS": f"{stem}.json"})
        self.assertIn("methods", self.read_json(f"{stem}.json"))
        self.succeed(THAW, "pack", "--keep", f"{stem}.profile", stem)
        self.assertEqual(self.succeed(self.work / stem), GREETING)
        methods = json.loads(self.succeed(THAW, "inspect", "--json", stem))["methods"]
        self.assertEqual([(one["state"], one["source"]) for one in methods if one["name"] == "twice"],
                         [("mapped", f"{stem}.c")])

    def test_ir(self):
        for form, text in saved_forms(IR).items():
            with self.subTest(form):
                self.write("hi.ll", text)
                self.assertEqual(self.succeed(THAW, "run", "hi.ll"), "hi\n")
        self.succeed(THAW, "compile", "hi.ll")
        self.assertEqual(self.succeed(THAW, "run", "hi.o"), "hi\n")
        # thaw-cc leaves reading to clang, which refuses a byte-order mark in IR and shows it.
        self.refuse(BIN / "thaw-cc", "hi.ll", saying=["U+FEFF"])
        self.write("hi.ll", saved_forms(IR)["all"][1:])
        self.succeed(BIN / "thaw-cc", "hi.ll", "-o", "hi")
        self.assertEqual(self.succeed("./hi"), "hi\n")

    def test_response_files(self):
        self.write("the word.c", "int puts(const char *); int main(void) { return puts(WORD) < 0; }")
        for form, text in saved_forms("-O1\n'-DWORD=\"a b\"'\n\"the word.c\"\n-o\nout\n").items():
            with self.subTest(form):
                self.write("flags", text)
                self.succeed(THAW, "compile", "@flags")
                self.assertEqual(self.succeed(THAW, "run", "out"), "a b\n")
        self.succeed(BIN / "thaw-cc", "@flags")
        self.assertEqual(self.succeed("./out"), "a b\n")

    def test_profiles(self):
        self.link()
        clean = "# thaw profile 1\ntwice\tsample.c\nmain\n"
        self.write("profile", clean)
        self.succeed(THAW, "pack", "--keep", "profile", "sample", "-o", "expected")
        for form, text in saved_forms(clean).items():
            with self.subTest(form):
                self.write("profile", text)
                self.succeed(THAW, "pack", "--keep", "profile", "sample", "-o", "packed")
                self.assertTrue((self.work / "packed").read_bytes() == (self.work / "expected").read_bytes())

    def test_utf16_is_named(self):
        self.link()
        self.write("hi.ll", IR.encode("utf-16"))
        self.write("flags", "hi.ll -o out".encode("utf-16"))
        self.write("profile", "# thaw profile 1\n".encode("utf-16"))
        for words in (["run", "hi.ll"], ["compile", "hi.ll"], ["compile", "@flags"],
                      ["pack", "sample", "-k", "profile"]):
            with self.subTest(words):
                self.refuse(THAW, *words, saying=[words[-1].lstrip("@"), "UTF-8"])

    def test_mistyped_words(self):
        for words, meant in ((["comple"], "compile"), (["--verison"], "--version"),
                             (["run", "--bugdet=1M"], "--budget"), (["pack", "--kepe", "a"], "--keep"),
                             (["inspect", "--jsno", "a"], "--json")):
            with self.subTest(words):
                self.refuse(THAW, *words, saying=[meant])
