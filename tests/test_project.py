"""The manual's examples and links, and the direction of imports."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A part may import those on earlier lines.
LAYERS = [
    ["frames", "outputs", "devices"],
    ["columns", "losses", "storage", "hierarchy"],
    ["predictors", "datasets"],
    ["blend", "graph"],
    ["entity", "screening", "series"],
    ["evaluation"],
    ["forecast"],
    ["loading"],
    ["cli"],
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_imports_run_one_way():
    layer = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    for file in (ROOT / "hiergraph").rglob("*.py"):
        own = file.relative_to(ROOT / "hiergraph").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if own in layer and own != "cli" and isinstance(node, ast.ImportFrom):
                # A public name, taken from the top, has no layer and fails too.
                package, other, *_ = f"{node.module}.{node.names[0].name}".split(".")
                if package == "hiergraph" and other != own:
                    assert layer[other] < layer[own], f"{file.name} imports {node.module}"
