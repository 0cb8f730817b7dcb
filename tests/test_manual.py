"""The manual's examples run, and print what the manual shows.

A page's blocks run from top to bottom, in one namespace and one empty folder:

- ``python`` is a program. A ``text`` block straight after it is what it prints.
- ``pycon`` is a session with ``>>>`` prompts, and ``console`` a shell's with ``$`` prompts.
- Other blocks, such as ``sh`` and ``py``, are not run.

With ``UPDATE_MANUAL=1``, output that differs is rewritten, and so are the pictures.
"""

import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
UPDATE = bool(os.environ.get("UPDATE_MANUAL"))

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
# What is typed, and then what is shown up to the next prompt.
PROMPTS = {
    "pycon": re.compile(r"^(>>> .*\n(?:\.\.\.(?: .*)?\n)*)((?:(?!>>> ).*\n)*)", re.MULTILINE),
    "console": re.compile(r"^(\$ (?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE),
}
DECIMAL = r"([-+]?\d+\.\d+)"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def agrees(shown, printed):
    """Spacing is free, ``...`` is any text, and a decimal may be 1 off in its last place."""
    parts = re.split(DECIMAL, " ".join(shown.split()))
    texts = [".*".join(map(re.escape, re.split(r" ?\.\.\. ?", text))) for text in parts[::2]]
    found = re.fullmatch(DECIMAL.join(texts), " ".join(printed.split()))
    return bool(found) and all(
        abs(float(ours) - float(theirs)) < 1.5 * 0.1 ** len(ours.partition(".")[2])
        for ours, theirs in zip(parts[1::2], found.groups(), strict=True)
    )


def examples(text):
    """Each example's language and source, and where its output is shown, if it is."""
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            yield "python", block[2], None if block[3] is None else slice(*block.span(3))
        elif block[1] in PROMPTS:
            for step in PROMPTS[block[1]].finditer(text, *block.span(2)):
                source = re.sub(r"(?m)^(>>>|\.\.\.|\$) ?", "", step[1])
                yield block[1], source, slice(*step.span(2))


def run(language, source, namespace):
    if language == "console":
        done = subprocess.run(
            source, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
        )
        assert done.returncode == 0, source + done.stdout
        return done.stdout
    wide = pd.option_context("display.width", 100, "display.max_columns", 20)
    with wide, redirect_stdout(StringIO()) as printed:
        exec(compile(source, "<manual>", "single" if language == "pycon" else "exec"), namespace)
    return printed.getvalue()


@pytest.mark.slow
@each_page
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    text, namespace, stale = page.read_text(), {}, []
    for language, source, shown in examples(text):
        printed = re.sub(r"(?m) +$", "", run(language, source, namespace))
        if shown and not agrees(text[shown], printed):
            stale.append((source, shown, printed))
    drawn = re.findall(r"\]\((?:\.\./)?images/([^)]+)\)", text)
    assert [name for name in drawn if not Path(name).exists()] == []
    if UPDATE:
        for _, shown, printed in reversed(stale):
            text = text[: shown.start] + printed + text[shown.stop :]
        page.write_text(text)
        for name in drawn:
            shutil.copy(name, ROOT / "docs" / "images")
    elif stale:
        reports = (f"{source}Shown:\n{text[at]}Printed:\n{new}" for source, at, new in stale)
        pytest.fail("\n".join(reports), pytrace=False)


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("a  0.26 x y 12", True),
        ("a 0.27 x y 12", False),
        ("a 0.25 13", False),
        ("b 0.25 12", False),
    ],
)
def test_only_rounding_and_elided_text_may_differ(printed, expected):
    assert agrees("a 0.25 ... 12", printed) == expected


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
