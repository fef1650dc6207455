"""thaw inspect, on each kind of file."""
from harness import CLANG, THAW
from linking import CC, PROGRAM, LinkCase

PINNED = '__attribute__((section("mine"))) int stays(int x) { return x + 1; }\n'


class Inspect(LinkCase):
    def test_each_kind_of_file(self):
        self.write("all.c", PROGRAM + PINNED)
        self.succeed(THAW, "compile", "-O2", "all.c", "-o", "object")
        self.succeed(CC, "-O2", "-s", "all.c", "-o", "mapped")
        self.succeed(THAW, "pack", "mapped", "-o", "packed")
        for kind, state in (("object", "movable"), ("mapped", "mapped"), ("packed", "packed")):
            with self.subTest(kind):
                report = self.inspect(kind)
                sizes = [method["size"] for method in report["methods"]]
                self.assertEqual((report["kind"], len(sizes), sizes), (kind, 6, sorted(sizes, reverse=True)))
                self.assertEqual(self.states(kind)["interpret"], state)
                (pinned,) = [method for method in report["methods"] if method["pinned"]]
                self.assertEqual((pinned["name"], pinned["source"]), ("stays", "all.c"))
                self.assertIn("section", pinned["pin_reason"])
                parts = {name: part["file_bytes"] for name, part in report["parts"].items()}
                self.assertEqual(sum(parts.values()), (self.work / kind).stat().st_size)
                self.assertEqual((parts["table"], parts["store"] > 0), (5 * 16, kind != "object"))

                text = self.succeed(THAW, "inspect", "-n", "2", kind)
                self.assertIn("6 methods, 1 pinned", text)
                self.assertRegex(text, rf"{sizes[0]} B .* {state} +{report['methods'][0]['name']} \(all.c\)")
                self.assertIn("4 more", text)
                self.assertIn(f"stays (all.c): {pinned['pin_reason']}", text)

    def test_names_are_only_text(self):
        self.write("odd.ll", r"""define void @"caf\C3\A9\1B[2J\FF\E2\80\AE\C2\9B"() { ret void }""")
        self.succeed(THAW, "compile", "odd.ll", "-o", 'a "b\\\n.o')
        shown = r"café\x1b[2J\xff\xe2\x80\xae\xc2\x9b"
        report = self.inspect('a "b\\\n.o')
        self.assertEqual((report["file"], report["methods"][0]["name"]), ('a "b\\\\x0a.o', shown))
        self.assertIn(shown, self.succeed(THAW, "inspect", 'a "b\\\n.o'))

    def test_misuse_and_foreign_files(self):
        self.succeed(CLANG, self.write("program.c", PROGRAM), "-o", "native")
        self.refuse(THAW, "inspect", "native", saying=["native: Thaw manages none of its code"])
        self.refuse(THAW, "inspect", "program.c", saying=["program.c: "])
        self.refuse(THAW, "inspect", "absent", saying=["absent: cannot read it"])
        self.refuse(THAW, "inspect", "--jsno", "native", saying=["did you mean '--json'"])
        self.refuse(THAW, "inspect", "native", "-n", saying=["-n: "])
        self.refuse(THAW, "inspect", saying=["thaw help inspect"])
        self.refuse("sh", "-c", '"$0" inspect "$1" >/dev/full', THAW, self.program(), saying=["standard output"])
