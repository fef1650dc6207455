"""Describes what a host's binary depends on: exported symbols, prototypes, constants and the layout of structs."""
import json
import subprocess
import tempfile
from pathlib import Path

INCLUDE = Path(__file__).resolve().parents[2] / "include"


def output(*words, **options):
    return subprocess.check_output([str(word) for word in words], text=True, **options)


def exports(library):
    lines = output("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    return [f"{library.name} exports {line}" for line in lines if "@@" in line and "THAW_PRIVATE" not in line]


def declarations(clang):
    """Yields each fact as text, and as a C expression for the number that goes with it, if any."""
    tree = json.loads(output(clang, "-Xclang", "-ast-dump=json", "-fsyntax-only", INCLUDE / "thaw/thaw.h"))["inner"]
    for previous, node in zip(tree, tree[1:]):
        name, kind = node.get("name", ""), node["kind"]
        if kind == "FunctionDecl" and name.startswith("thaw_"):
            yield f"{name}: {node['type']['qualType']}", None
        elif kind == "EnumDecl":
            yield from ((f"{one['name']} is", one["name"]) for one in node["inner"] if one["name"].startswith("THAW_"))
        elif kind == "TypedefDecl" and name.startswith("thaw_") and previous.get("completeDefinition"):
            for field in previous["inner"]:
                yield f"{name}.{field['name']}: {field['type']['qualType']} at", f"offsetof({name}, {field['name']})"


def describe(clang, lib):
    statements = [f'printf("{text} %ld\\n", (long){number});' if number else f'puts("{text}");'
                  for text, number in declarations(clang)]
    with tempfile.TemporaryDirectory() as folder:
        output(clang, f"-I{INCLUDE}", "-x", "c", "-", "-o", f"{folder}/describe",
               input="#include <stdio.h>\n#include <thaw/thaw.h>\nint main(void) {" + "\n".join(statements) + "}")
        facts = output(f"{folder}/describe").splitlines()
    return [*facts, *exports(lib / "libthaw.so.1"), *exports(lib / "libthaw-rt.so.1")]
