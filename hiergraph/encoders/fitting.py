"""`BlendEncoder`'s one fit, top to bottom: read the inputs, group the rows, sum, tabulate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from hiergraph.blend.blender import EXTRAS, OUTPUTS, Settings
from hiergraph.blend.crossfit import CrossFit
from hiergraph.blend.netting import against_rest
from hiergraph.blend.rules import BLENDS, Rule
from hiergraph.blend.sums import NodeSums
from hiergraph.core.checks import check_choice, check_number
from hiergraph.core.folds import Folds, at_random, make_folds
from hiergraph.core.frames import Floats, Ints, as_list, eager, examples, generator, paired, require
from hiergraph.core.response import Response
from hiergraph.core.tasks import ENCODER_TASKS
from hiergraph.encoders.inputs import Code, Inputs
from hiergraph.encoders.netting import net_sums, predictor_margins
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.edges import MAX_DEPTH
from hiergraph.hierarchy.matching import check_hierarchy
from hiergraph.predictors.copies import row_hashes
from hiergraph.predictors.matrix import Matrix
from hiergraph.predictors.screen import HARMLESS
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.fitted import Fitted

_NO_NETTING = "Pass predictors=[] or net=False, or supply your own model's margins as offset=."
# With fewer rows than this, finding no effect says little.
_ROWS_TO_JUDGE = 500
_OPENING_FOLDS = 5


@dataclass(frozen=True)
class Training:
    """The grouped rows, and what to do with them. ``X`` holds the predictors to net out."""

    codes: Mapping[str, Code]
    settings: Mapping[str, Settings]
    X: np.ndarray | None
    n_categories: Any
    nets_codes: bool
    hide: float | None
    jitter: float
    rng: np.random.Generator


def fit(
    params: Any,
    X: Any,
    given: Mapping[str, Any],
    groups: Any = None,
    key: str | None = None,
    *,
    cross: bool = False,
    in_parts: bool = False,
) -> tuple[Fitted, dict[str, Any], Folds | None]:
    """Fit under the encoder's ``params``; ``given`` holds the target and what goes with it.

    With ``cross``, each code's out-of-fold outputs follow: an array of shape (n_columns, n_rows)
    or, for a lazy frame, a :class:`CrossFit` and the folds to look it up by.
    """
    # Read the inputs.
    _check(params, given)
    inputs = Inputs.read(X, params.codes, params.task, given, [groups, key, params.cv])
    frame, response = inputs.frame, inputs.response
    if not inputs.sources:
        raise ValueError("codes is empty. Name a code column, as in {'NAICS': Hierarchy.naics()}.")
    nets, graph = params.net and params.blend == "bayes", inputs.learned or params.embedder
    predictors = []
    if params.predictors is not None or graph or (nets and response.offsets is None):
        predictors = inputs.predictors(params.predictors, given["y"], HARMLESS)
    netted = predictors if nets and response.offsets is None else []
    nets_codes = len(inputs.sources) > 1 and nets and (bool(netted) or params.output == "effect")
    if in_parts or inputs.is_lazy:
        check_additive(
            [*netted, *inputs.sources] if nets_codes else netted, in_parts and bool(graph)
        )

    # Group the rows, by code and by fold.
    codes = inputs.group(predictors, params.embedder)
    if isinstance(params.start, Mapping):
        require(list(codes), params.start)
    settings = {name: _settings(params, name, code.rows.hierarchy) for name, code in codes.items()}
    rng, numbers, n_categories, copies = generator(params.random_state), None, None, None
    if netted:
        matrix = Matrix.fit(table := eager(frame, "Netting"), netted)
        numbers, n_categories = matrix.read(table), matrix.n_categories
        copies = row_hashes(numbers, [code.rows for code in codes.values()]) if cross else None
    folds = make_folds(frame, X, params.cv, groups, key, rng, copies) if cross else None
    jitter = params.jitter
    if jitter is None:
        # In time, a code's exact value would tell trees a row's block. A class's errors are tame.
        jitter = 0.5 if isinstance(folds, list) and response.target.classes else 0.0
    hide, jitter = (params.hide, jitter) if netted else (0.0, 0.0)
    training = Training(codes, settings, numbers, n_categories, nets_codes, hide, jitter, rng)

    # Sum and tabulate.
    values: dict[str, Any]
    if isinstance(folds, list):
        together = copies if groups is None else paired(eager(frame, "cv"), groups, "groups")
        encodings, values = _by_split(training, response, folds, together)
    else:
        encodings, values = _by_fold(training, response, folds)
        if folds and not inputs.is_lazy:
            values = {name: own.at(codes[name].rows.cells(folds)) for name, own in values.items()}
    for name, encoding in encodings.items():
        check_hierarchy(name, encoding.hierarchy, encoding.tree, encoding.sums.count[0])
    fitted = Fitted(
        inputs.layout,
        encodings,
        predictors,
        [*netted, *codes] if nets_codes else netted,
        {name: code.embedder for name, code in codes.items() if code.embedder},
        {name: code.pyramid for name, code in codes.items() if code.pyramid},
        response.unit,
    )
    return fitted, values, folds if isinstance(folds, Folds) else None


def check_additive(netted: Sequence[str], learns_graph: bool) -> None:
    """Refuse settings under which the sums of parts would not add up to one fit on all rows."""
    if netted:
        raise ValueError(
            f"Netting out {examples(netted)} needs all rows at once, in memory, and not a lazy "
            f"frame or a part. {_NO_NETTING}"
        )
    if learns_graph:
        raise ValueError(
            "An embedder or a pyramid learned on one part would differ from another part's. Use a "
            "given Hierarchy with no embedder; or fit once, and add later rows with partial_fit."
        )


def _by_fold(
    training: Training, response: Response, folds: Folds | None
) -> tuple[dict[str, Encoding], dict[str, CrossFit]]:
    """Each code's encoding from all rows and, given folds, its values without each."""
    encodings, crossed = {}, {}
    for name, (whole, others) in _sums(training, response, folds).items():
        rows, vectors = training.codes[name].rows, training.codes[name].vectors
        encoding = Encoding.fit(
            name, rows.hierarchy, rows.spellings, whole, training.settings[name], vectors
        )
        encodings[name], constant = encoding, None
        if others is None:
            continue
        if (hide := training.hide) is None:
            # The new codes of a flat column all get one value, which takes few rows to learn.
            hide = 0.02 if len(rows.tree.levels) == 1 and vectors is None else 0.1
        judged = (hide or training.jitter) and whole.count.sum() >= _ROWS_TO_JUDGE
        if judged and encoding.blender.finds_no_effect(whole):
            # The mean of all rows is the same for each, so it tells none of them its target.
            constant = whole.family.raw(whole.sums).mean
        crossed[name] = CrossFit(
            encoding.blender, others, training.rng, hide, training.jitter, constant
        )
    return encodings, crossed


def _sums(
    training: Training, response: Response, folds: Folds | None
) -> dict[str, tuple[NodeSums, NodeSums | None]]:
    """Each code's sums over all rows, and over those outside each fold."""
    codes, task = {name: code.rows for name, code in training.codes.items()}, response.target.task
    if training.X is not None:
        for rows in codes.values():
            rows.check_room(folds.size if folds else 1, len(response.target.suffixes))
        output = next(iter(training.settings.values())).output
        task, margins = predictor_margins(
            training.X, training.n_categories, response, list(codes.values()), output
        )
        response = response.updated(offsets=margins)
    if training.nets_codes:
        return net_sums(task, response, codes, folds)
    if training.X is not None:
        response = replace(response, offsets=against_rest(response.offsets))
    factors = task != response.target.task
    sums = {
        name: NodeSums.gather(rows, response, folds, factors=factors)
        for name, rows in codes.items()
    }
    return {name: (own.whole(), own.out_of_fold() if folds else None) for name, own in sums.items()}


def _by_split(
    training: Training, response: Response, splits: Sequence[tuple[Ints, Ints]], together: Any
) -> tuple[dict[str, Encoding], dict[str, Floats]]:
    """When training rows are not simply all the others, as in time: a fit of its own per split.

    The opening rows, which no split tests, are cross-fitted among themselves, with those of equal
    ``together`` in one fold.
    """
    size, values = len(response.y), {}
    weight, tested = response.weighted(np.ones(size)), np.zeros(size, bool)

    def fit_on(rows: Ints, folds: Folds | None = None) -> tuple[dict[str, Encoding], Any]:
        counted = response.updated(weight=weight * np.bincount(rows, minlength=size))
        return _by_fold(training, counted, folds)

    splits = [(train, test) for train, test in splits if weight[train].any()]
    for _, test in splits:
        tested[test] = True
    if len(untested := np.flatnonzero(~tested)):
        first = np.intersect1d(untested, splits[0][0] if splits else untested)
        opening = first if weight[first].any() else untested
        fold = np.zeros(size, np.int64)
        own = None if together is None else together[opening]
        fold[opening] = at_random(len(opening), _OPENING_FOLDS, training.rng, own).of_row
        encodings, crossed = fit_on(opening, folds := Folds(fold, _OPENING_FOLDS))
        values = {n: cross.at(training.codes[n].rows.cells(folds)) for n, cross in crossed.items()}
        training = replace(training, settings={n: _centred(e) for n, e in encodings.items()})
    encodings, _ = _by_fold(training, response, None)
    values = values or {name: np.empty((len(e.suffixes), size)) for name, e in encodings.items()}
    for train, test in splits:
        for name, past in fit_on(train)[0].items():
            cross = CrossFit(past.blender, past.sums, training.rng, jitter=training.jitter)
            values[name][:, test] = cross.at(training.codes[name].rows.node[test])
    return encodings, values


def _centred(opening: Encoding) -> Settings:
    """Keep later values around the opening rows' mean, or their level would be a clock."""
    settings, family = opening.blender.settings, opening.sums.family
    mean, (low, high) = family.raw(opening.sums.sums).mean.ravel(), family.task.bounds
    usable = settings.rule.blend == "bayes" and ((low < mean) & (mean < high)).all()
    return replace(settings, centre=mean.tolist()) if usable else settings


def _check(params: Any, given: Mapping[str, Any]) -> None:
    check_choice(params.blend, "blend", BLENDS)
    check_choice(params.task, "task", ENCODER_TASKS)
    check_choice(params.output, "output", OUTPUTS)
    check_choice(params.handle_unknown, "handle_unknown", ("root", "error"))
    if unknown := [extra for extra in as_list(params.extras) if extra not in EXTRAS]:
        raise ValueError(f"extras may hold {examples(EXTRAS)}, not {examples(unknown)}.")
    check_number(params.midpoint, "midpoint")
    check_number(params.width, "width", min_val=0, include_boundaries="neither")
    check_number(params.m, "m", min_val=0)
    check_number(params.hide or 0, "hide", min_val=0, max_val=0.9)
    check_number(params.jitter or 0, "jitter", min_val=0, max_val=10)
    if params.blend != "bayes" and given["offset"] is not None:
        raise ValueError(f"An offset needs blend='bayes': the {params.blend} rule never nets.")
    if params.blend != "bayes" and (params.embedder or "se" in as_list(params.extras)):
        setting = "embedder=" if params.embedder else "extras 'se'"
        raise ValueError(f"{setting} needs blend='bayes', not {params.blend!r}.")


def _settings(params: Any, column: str, hierarchy: Hierarchy) -> Settings:
    start: Any = params.start.get(column) if isinstance(params.start, Mapping) else params.start
    names = hierarchy.level_names(MAX_DEPTH)
    if isinstance(start, str) and start in names:
        start = names.index(start) + 1
    if start is not None and not (isinstance(start, Integral) and int(start) >= 0):
        raise ValueError(
            f"start must be a level of column {column!r}, by its name ({', '.join(names[:5])}) or "
            f"its depth (1 is the top), not {start!r}."
        )
    rule = Rule(
        params.blend, params.midpoint, params.width, params.m, None if start is None else int(start)
    )
    return Settings(rule, params.output, tuple(as_list(params.extras)))
