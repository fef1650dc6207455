"""The page of `thaw inspect --html`, in a real browser."""
import json
import re

from browser import Browser
from harness import BIN, THAW, Case


def function(name, steps, attributes=""):
    body = "".join(f"sink = sink * {7 + step} + {len(name)};" for step in range(steps))
    return f"__attribute__((noinline)) {attributes} void {name}(void) {{ {body} }}\n"


class Page(Case):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def show(self, *arguments):
        page = self.write("page.html", self.succeed(THAW, "inspect", "--html", *arguments))
        self.browser.open(page)
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual([event["request"]["url"] for event in self.browser.seen("Network.requestWillBeSent")],
                         [page.as_uri()])

    def build(self):
        self.write("parser.c", "volatile int sink;\n" + function("parse_all", 80) + function("parse_error", 160) +
                   function("helper", 40, "static") + "void parse(void) { parse_all(); helper(); }")
        self.write("main.c", "extern volatile int sink; void parse(void);\n" + function("usage", 40) +
                   function("helper", 40, "static") + function("fixed", 40, '__attribute__((section("own")))') +
                   "int main(int argc, char **argv) { if (argc > 1) usage(), helper(), fixed(); parse(); }")
        self.succeed(BIN / "thaw-cc", "-O1", "parser.c", "main.c", "-o", "program")
        self.succeed("./program", env={"THAW_PROFILE": "hot.txt"})

    def listed(self):
        """Each method of the list, with its file and its heat."""
        names, sources = self.browser.elements("#list .key"), self.browser.elements("#list .source")
        return {(name["text"], source["text"].split()[0], name["classes"][1]) for name, source in zip(names, sources)}

    def tiles(self):
        return {tile["text"]: tile for tile in self.browser.elements(".tile")}

    def test_tiles_have_their_methods_size_file_and_heat(self):
        self.build()
        self.show("--profile", "hot.txt", "program")
        self.assertEqual(self.listed(), {
            ("parse_all", "parser.c", "hot"), ("parse_error", "parser.c", "cold"), ("helper", "parser.c", "hot"),
            ("parse", "parser.c", "hot"), ("usage", "main.c", "cold"), ("helper", "main.c", "cold"),
            ("fixed", "main.c", "pinned"), ("main", "main.c", "hot")})
        tiles, files = self.tiles(), {file["text"]: file for file in self.browser.elements(".file")}
        census = json.loads(self.succeed(THAW, "inspect", "--json", "program"))
        sizes = {method["name"]: method["size"] for method in census["methods"]}
        scale = tiles["usage"]["width"] * tiles["usage"]["height"] / sizes["usage"]
        for name, file in [("parse_all", "parser.c"), ("parse_error", "parser.c"), ("fixed", "main.c")]:
            tile = tiles[name]
            self.assertAlmostEqual(tile["width"] * tile["height"] / sizes[name] / scale, 1, delta=0.08)
            self.assertTrue(files[file]["left"] <= tile["left"] and tile["right"] <= files[file]["right"] and
                            files[file]["top"] <= tile["top"] and tile["bottom"] <= files[file]["bottom"], name)
        self.assertEqual(len({tiles[name]["colour"] for name in ("parse_all", "parse_error", "fixed")}), 3)

    def test_search_tooltip_and_zoom(self):
        self.build()
        self.show("--profile=hot.txt", "program")
        self.browser.point_at(self.tiles()["fixed"])
        self.assertRegex(self.browser.text("#tip"), r"fixed\n.*main\.c\n\d+ B, pinned: .*section")
        self.browser.click(self.tiles()["usage"])
        self.assertEqual([file["text"] for file in self.browser.elements(".file")], ["main.c"])
        self.browser.click(self.browser.elements("#back")[0])
        self.browser.click(self.browser.elements("#search")[0])
        self.browser.type("PARSE_")
        self.assertEqual({name for name, _, _ in self.listed()}, {"parse_all", "parse_error"})
        self.assertEqual({tile["text"] for tile in self.browser.elements(".tile:not(.missed)")},
                         {"parse_all", "parse_error"})

    def test_a_packed_module_is_its_own_profile(self):
        self.build()
        self.show("--profile", "hot.txt", "program")
        profiled = self.listed()
        self.show("program")
        self.assertIn("no profile", self.browser.text("#basis"))
        self.succeed(THAW, "pack", "--keep", "hot.txt", "program")
        self.show("program")
        self.assertEqual(self.listed(), profiled)

    def test_the_expected_saving_is_what_packing_gives(self):
        self.write("many.c", "volatile int sink;\n" + "".join(function(f"f{i}", 20 + i % 30) for i in range(300)) +
                   "int main(void) { f10(); f150(); f290(); }")
        self.succeed(BIN / "thaw-cc", "many.c", "-o", "many")
        self.succeed("./many", env={"THAW_PROFILE": "hot.txt"})
        self.succeed(THAW, "pack", "--keep", "hot.txt", "many", "-o", "packed")
        self.show("--profile", "hot.txt", "many")
        memory, disk = map(float, re.findall(r"([\d.]+) KiB", self.browser.text("#saving")))
        saved = ((self.work / "many").stat().st_size - (self.work / "packed").stat().st_size) / 1024
        self.assertAlmostEqual(disk, saved, delta=12)  # segments are padded to pages
        self.assertGreater(min(memory, disk), 100)

    def test_names_are_text_whatever_they_hold(self):
        markup = "</script><img src=x onerror=window.ran=1><!--<script>&amp;'"
        source = "<img src=x onerror=ran=1>.ll"
        self.write(source, "".join(
            f'define void @"{name}"() {{ ret void }}\n'
            for name in (markup, r"quote\22back\5Cline\0A\FF\E2\80\AE", "__proto__", r"caf\C3\A9", "_ZN2ns3getIiEEvv")))
        self.succeed(THAW, "compile", source, "-o", "<b>odd.o")
        self.show("<b>odd.o")
        self.assertEqual({name for name, _, _ in self.listed()}, {
            markup, r'quote"back\line\x0a\xff\xe2\x80\xae', "__proto__", "café", "void ns::get<int>()"})
        self.browser.point_at(self.tiles()[markup])
        self.assertIn(f"{markup}\n{source}\n", self.browser.text("#tip"))
        self.assertEqual(self.browser.text("h1"), "<b>odd.o")
        self.assertEqual((self.browser.elements("img, b"), self.browser.evaluate("window.ran")), ([], None))

    def test_an_object_with_no_methods(self):
        self.succeed(THAW, "compile", self.write("data.c", "int only_data = 1;"))
        self.show("data.o")
        self.assertEqual(self.browser.text("#found"), "0 methods, 0 B")


class Misuse(Case):
    def test_says_what_is_wrong(self):
        self.succeed(THAW, "compile", self.write("f.c", "void f(void) {}"))
        self.write("hot.txt", "# thaw profile 1\n")
        self.refuse(THAW, "inspect", "--profile", "hot.txt", "f.o", saying=["needs --html"])
        self.refuse(THAW, "inspect", "--html", "--json", "f.o", saying=["--json or --html"])
        self.refuse(THAW, "inspect", "--html", "f.o", "--profile", saying=["needs a file"])
        self.refuse(THAW, "inspect", "--html", "--profile", "missing.txt", "f.o", saying=["missing.txt"])
        self.refuse(THAW, "inspect", "--html", "--profile", "f.c", "f.o", saying=["f.c", "profile"])
