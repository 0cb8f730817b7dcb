"""Check a BlendEncoder's arguments, and resolve them against a frame."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

from hiergraph.blend.rules import BLENDS, Rule
from hiergraph.core.frames import as_list, column_names, examples, require
from hiergraph.core.target import TASKS
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.edges import MAX_DEPTH
from hiergraph.serving.encoding import EXTRAS, OUTPUTS, Recipe
lazy from hiergraph.encoders.blend import BlendEncoder

NO_NETTING = "Pass predictors=[] or net=False, or supply your own model's margins as offset=."


def check(encoder: BlendEncoder) -> None:
    """Raise an error for the first argument that can't be honoured."""
    choices = {"blend": BLENDS, "task": TASKS, "output": OUTPUTS}
    for name, allowed in (choices | {"handle_unknown": ("root", "error")}).items():
        if (value := getattr(encoder, name)) not in allowed:
            raise ValueError(f"{name} must be one of {allowed}, not {value!r}.")
    if unknown := [extra for extra in as_list(encoder.extras) if extra not in EXTRAS]:
        raise ValueError(f"extras may hold {EXTRAS}, not {unknown}.")
    ranges = {"midpoint": (-1e300, 1e300), "width": (1e-300, 1e300), "m": (0, 1e300)}
    for name, (low, high) in (ranges | {"hide": (0, 0.9), "jitter": (0, 10)}).items():
        value = getattr(encoder, name)
        if not isinstance(value, Real) or not low <= float(value) <= high:
            raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    if encoder.embedder is not None and not hasattr(encoder.embedder, "fit_rows"):
        raise TypeError(
            f"embedder is a GraphEmbedder or None, not a {type(encoder.embedder).__name__}. For "
            "vectors of your own, give the column a KMeansPyramid(sizes, embedder=vectors)."
        )
    if encoder.blend != "bayes":
        needs_bayes = {
            "embedder=": encoder.embedder,
            "extras 'se'": "se" in as_list(encoder.extras),
        }
        for setting, used in needs_bayes.items():
            if used:
                raise ValueError(f"{setting} needs blend='bayes', not {encoder.blend!r}.")


def code_columns(codes: Any, columns: Sequence[str]) -> dict[str, Any]:
    """Each code column's name in the frame, and its hierarchy or pyramid."""
    given = codes if isinstance(codes, Mapping) else dict.fromkeys(as_list(codes))
    if not given:
        raise ValueError("codes is empty. Name a code column, as in {'NAICS': Hierarchy.naics()}.")
    resolved = {}
    for name, source in zip(column_names(list(given), columns), given.values(), strict=True):
        if not (source is None or isinstance(source, Hierarchy) or hasattr(source, "observe")):
            raise TypeError(
                f"Column {name!r} needs a Hierarchy, a KMeansPyramid or None, not {source!r}."
            )
        resolved[name] = Hierarchy() if source is None else source
        if isinstance(source, Hierarchy):
            require(columns, source.columns)
    return resolved


def recipe(encoder: BlendEncoder, column: str, hierarchy: Hierarchy) -> Recipe:
    """The rule and outputs for one code column."""
    start = encoder.start.get(column) if isinstance(encoder.start, Mapping) else encoder.start
    names = hierarchy.level_names(MAX_DEPTH)
    if isinstance(start, str) and start in names:
        start = names.index(start) + 1
    if start is not None and not (isinstance(start, Integral) and int(start) >= 0):
        raise ValueError(
            f"start must be a level of column {column!r}, by its name ({', '.join(names[:5])}) or "
            f"its depth (1 is the top), not {start!r}."
        )
    rule = Rule(encoder.blend, encoder.midpoint, encoder.width, encoder.m, start)
    return Recipe(rule, encoder.output, tuple(as_list(encoder.extras)))


def check_mergeable(netted: Sequence[str], learns_graph: bool) -> None:
    """Refuse settings under which parts would not add up to one fit on all rows."""
    if netted:
        raise ValueError(
            f"Netting out the predictors {examples(netted)} needs all rows at once. {NO_NETTING}"
        )
    if learns_graph:
        raise ValueError(
            "An embedder or a pyramid learned on one part would differ from another part's. Use a "
            "given Hierarchy with no embedder; or fit once, and add later rows with partial_fit."
        )
