"""The direction of imports."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
# A part may import those on earlier lines.
LAYERS = [
    ["core"],
    ["hierarchy"],
    ["predictors", "io"],
    ["blend", "graph", "datasets"],
    ["serving", "series"],
    ["encoders"],
    ["models"],
    ["evaluation", "forecast"],
    ["loading"],
    ["jobs"],
    ["cli"],
]


def imports():
    """The modules that each module of the package imports, be it lazily or for an annotation."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in (ROOT / "hiergraph").rglob("*.py")
    }
    found = {}
    for module, file in files.items():
        nodes = [n for n in ast.walk(ast.parse(file.read_text())) if isinstance(n, ast.ImportFrom)]
        named = [(node.module, f"{node.module}.{a.name}") for node in nodes for a in node.names]
        found[module] = {full if full in files else base for base, full in named} & files.keys()
    return found


def test_folders_import_only_those_before_them():
    layer = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    for module, others in imports().items():
        own = f"{module}.".split(".")[1]
        for other in others if own in layer and own != "cli" else ():
            # A public name, taken from the top, has no layer and fails too.
            part = f"{other}.".split(".")[1]
            assert part == own or layer[part] < layer[own], f"{module} imports {other}"


def test_no_files_import_one_another():
    TopologicalSorter(imports()).prepare()
