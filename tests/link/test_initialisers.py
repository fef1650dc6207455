"""Every start runs the static initialisers, so among other code they would make all of it resident."""
import re

from linking import CXX, LINKERS, LinkCase


class Initialisers(LinkCase):
    def test_they_lie_side_by_side(self):
        text = 'extern "C" int rand(); int {} = rand(); int {}() {{ return 0; }}'
        sources = [self.write(f"{name}.cpp", text.format(name, function))
                   for name, function in (("a", "first"), ("b", "second"), ("c", "main"))]
        self.succeed(CXX, "-O1", "-c", *sources)
        for linker in LINKERS:
            with self.subTest(linker):
                self.succeed(CXX, f"-fuse-ld={linker}", "a.o", "b.o", "c.o", "-o", "program")
                self.assert_managed("./program", prints="")
                order = re.findall(r" (_GLOBAL__sub_I|_Z\d|main)\S*$", self.succeed("nm", "-n", "program"), re.M)
                self.assertEqual(order, 3 * ["_GLOBAL__sub_I"] + ["_Z5", "_Z6", "main"])
