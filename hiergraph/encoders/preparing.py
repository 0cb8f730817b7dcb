"""From a caller's frame to a batch: its layout, its predictors, and the graph parts."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
from sklearn.base import clone

from hiergraph.blend.labels import read_labels
from hiergraph.blend.training import Batch, CodeColumn
from hiergraph.core.columns import ColumnLayout
from hiergraph.core.frames import (
    Eager,
    Lazy,
    examples,
    has_names,
    names_of,
    require,
    wrap,
)
from hiergraph.core.predictors import named_predictors, usable_predictors, without_target
from hiergraph.encoders import settings
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.rows import group_rows
from hiergraph.serving.encoding import Encoding
lazy from hiergraph.encoders.blend import BlendEncoder


@dataclass(frozen=True)
class Setup:
    """What the first batch settles. Embedders and pyramids are fitted, and listed by column.

    ``files`` has the size and SHA-256 digest of each training file, if the rows came from files.
    """

    layout: ColumnLayout
    predictors: Sequence[str]
    netted: Sequence[str]
    embedders: dict[str, Any]
    pyramids: dict[str, Any]
    files: Sequence[tuple[int, str]] = ()

    def with_placed(
        self, frame: Eager | Lazy, encodings: Mapping[str, Encoding], *, labelled: bool = False
    ) -> Setup:
        """With the new codes of ``frame`` placed in the pyramids."""
        for name, encoding in encodings.items():
            require(names_of(frame), [*encoding.hierarchy.columns, name])
        pyramids = {
            name: deepcopy(pyramid).observe(frame, name, final=labelled)
            for name, pyramid in self.pyramids.items()
        }
        return replace(self, pyramids=pyramids)


def first_batch(
    encoder: BlendEncoder,
    X: Any,
    frame: Eager | Lazy,
    given: dict[str, Any],
    fold_roles: list[Any],
    *,
    in_parts: bool = False,
) -> tuple[Setup, Batch]:
    """Settle everything from one frame. ``given`` holds the target and what goes with it."""
    settings.check(encoder)
    columns, lazy = names_of(frame), isinstance(frame, nw.LazyFrame)
    if not columns:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    sources = settings.code_columns(encoder.codes, columns)
    if isinstance(encoder.start, Mapping):
        require(list(sources), encoder.start)
    labels = read_labels(frame, encoder.task, **given)
    if labels.offsets is not None and encoder.blend != "bayes":
        raise ValueError(f"An offset needs blend='bayes': the {encoder.blend} rule never nets.")
    learned = [name for name, source in sources.items() if not isinstance(source, Hierarchy)]
    trees = sources | dict.fromkeys(learned, Hierarchy())
    ancestors = [name for tree in trees.values() for name in tree.columns]
    keys = [name for name in fold_roles if isinstance(name, str)]
    roles = [name for name in (*given.values(), *keys, encoder.cv) if isinstance(name, str)]
    # A key or a group names rows, so it belongs in the SQL and in later frames too.
    optional = [name for name in roles if name not in (*trees, *ancestors, *keys)]
    layout = ColumnLayout(columns, ancestors, optional, has_names(X))
    rows = {name: group_rows(frame, name, tree, None) for name, tree in trees.items()}

    nets = encoder.net and encoder.blend == "bayes" and labels.offsets is None
    graph = bool(learned) or encoder.embedder is not None
    if encoder.predictors is not None:
        predictors = named_predictors(frame, encoder.predictors, [*trees, given["y"]])
    elif nets or graph:
        others = (name for name in columns if name not in {*trees, *ancestors, *roles})
        usable = usable_predictors(frame, others, list(trees))
        predictors = without_target(frame, usable, labels.y, bool(labels.target.classes))
    else:
        predictors = []
    netted = predictors if nets else []
    if in_parts:
        settings.check_mergeable(netted, graph)
    if netted and lazy:
        raise ValueError(
            f"Netting out the predictors {examples(netted)} can't run on a lazy frame. "
            + settings.NO_NETTING
        )

    pyramids, embedders, codes = {}, {}, {}
    weight = given["sample_weight"]
    for name in trees:
        if name in learned:
            pyramids[name] = clone(sources[name]).fit(frame, name, weight, predictors=predictors)
            trees[name] = pyramids[name].hierarchy_
            rows[name] = group_rows(frame, name, trees[name])
        vectors = None
        if encoder.embedder is not None:
            embedders[name] = clone(encoder.embedder)
            vectors = embedders[name].fit_rows(frame, predictors, rows[name], labels.weight)
        recipe = settings.recipe(encoder, name, trees[name])
        codes[name] = CodeColumn(trees[name], rows[name], recipe, vectors)
    return Setup(layout, predictors, netted, embedders, pyramids), Batch(
        frame, labels, codes, netted
    )


def next_batch(
    encoder: BlendEncoder, setup: Setup, X: Any, given: dict[str, Any]
) -> tuple[Setup, Batch]:
    """A further batch under what the first one settled."""
    settings.check_mergeable(setup.netted, learns_graph=False)
    frame, _ = setup.layout.aligned(wrap(X)[0], has_names(X), encoder)
    labels = read_labels(frame, encoder.task, **given)
    setup, codes = setup.with_placed(frame, encoder.encodings_, labelled=True), {}
    for name, encoding in encoder.encodings_.items():
        tree = setup.pyramids[name].hierarchy_ if name in setup.pyramids else encoding.hierarchy
        rows, vectors = group_rows(frame, name, tree, encoding.spellings), None
        if name in setup.embedders:
            vectors = setup.embedders[name].node_vectors(frame, rows, labels.weight)
        codes[name] = CodeColumn(tree, rows, encoding.recipe, vectors)
    return setup, Batch(frame, labels, codes, [])
