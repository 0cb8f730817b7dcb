"""`BlendEncoder`'s one fit, top to bottom: read the inputs, group the rows, sum, tabulate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from hiergraph.blend.blender import EXTRAS, OUTPUTS, Settings
from hiergraph.blend.crossfit import CrossFit
from hiergraph.blend.history import History
from hiergraph.blend.rules import BLENDS, Rule
from hiergraph.blend.sums import NodeSums
from hiergraph.core.checks import check_choice, check_number
from hiergraph.core.folds import Folds, at_random, make_folds
from hiergraph.core.frames import (
    Eager,
    Floats,
    Ints,
    Lazy,
    as_list,
    eager,
    examples,
    generator,
    paired,
    require,
)
from hiergraph.core.periods import by_period, forward_splits
from hiergraph.core.response import Response
from hiergraph.core.tasks import ENCODER_TASKS
from hiergraph.encoders.inputs import Inputs
from hiergraph.encoders.netting import Table, fit_netting, in_memory, on_engine, with_margins
from hiergraph.encoders.sets import fit_set
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.edges import MAX_DEPTH
from hiergraph.hierarchy.matching import check_hierarchy
from hiergraph.hierarchy.rows import group_rows
from hiergraph.predictors.copies import row_hashes
from hiergraph.predictors.matrix import Matrix
from hiergraph.predictors.screen import HARMLESS
from hiergraph.serving.codes import Code
from hiergraph.serving.encoding import Encoding
from hiergraph.serving.fitted import ONE_GRAPH, Fitted
from hiergraph.serving.netting import Netting, Summed
from hiergraph.serving.sets import SetEncoding

# With fewer rows than this, finding no effect says little.
_ROWS_TO_JUDGE = 500
_OPENING_FOLDS = 5


@dataclass(frozen=True)
class Training:
    """The grouped rows, and what to do with them. There is a ``table`` if they are to be netted."""

    frame: Eager | Lazy
    codes: Mapping[str, Code]
    settings: Mapping[str, Settings]
    table: Table | None
    nets_codes: bool
    by_row: bool
    hide: float | None
    jitter: float
    rng: np.random.Generator
    periods: Folds | None


class Found(NamedTuple):
    """The encodings of columns with one code a row and with several, and the rows' ``values``."""

    encodings: dict[str, Encoding]
    sets: dict[str, SetEncoding]
    netting: Netting | None
    values: dict[str, Any]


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
    inputs = Inputs.read(
        X, params.codes, params.task, given, groups, key, cv=params.cv, time=params.time
    )
    frame, response = inputs.frame, inputs.response
    if not inputs.sources:
        raise ValueError("codes is empty. Name a code column, as in {'NAICS': Hierarchy.naics()}.")
    nets, graph = params.net and params.blend == "bayes", inputs.learned or params.embedder
    predictors = []
    if params.predictors is not None or graph or (nets and response.offsets is None):
        predictors = inputs.predictors(params.predictors, given["y"], HARMLESS)
    netted = predictors if nets and response.offsets is None else []
    nets_codes = len(inputs.sources) > 1 and nets and (bool(netted) or params.output == "effect")
    if in_parts and graph:
        raise ValueError(ONE_GRAPH)

    # Group the rows, by code and by fold.
    codes = inputs.group(predictors, params.embedder)
    if isinstance(params.start, Mapping):
        require(list(codes), params.start)
    settings = {name: _settings(params, name, code.rows.hierarchy) for name, code in codes.items()}
    rng, table, copies = generator(params.random_state), None, None
    if netted or nets_codes:
        table = _table(inputs, codes, netted)
    # From one origin, so that the times of separate fits can be merged.
    clock = (own := inputs.clock(params.time)) and replace(own, origin=0.0)
    periods = by_period(clock.times(frame)) if clock else None
    if cross and not (inputs.is_lazy or periods) and groups is key is None:
        # Copies of a row share a fold, whether or not the columns that show them are netted out.
        read = predictors or inputs.predictors(params.predictors, given["y"], HARMLESS)
        shown = table if table and netted else _table(inputs, codes, read)
        copies = row_hashes(shown.X, [code.coded.main for code in shown.codes.values()])
    folds: Any = None
    if cross and periods:
        if groups is not None or key is not None or not isinstance(params.cv, Integral):
            raise ValueError("With time=, the folds are in time. Leave out cv, groups and key.")
        if not (folds := forward_splits(periods)):
            raise ValueError(
                f"Nearly all rows have one time in {params.time!r}, and so no earlier ones."
            )
    elif cross:
        folds = make_folds(frame, X, params.cv, groups, key, rng, copies)
    jitter = params.jitter
    if jitter is None:
        # In time, a code's exact value would tell trees a row's block. A class's errors are tame.
        jitter = 0.5 if isinstance(folds, list) and response.target.classes else 0.0
    hide, jitter = (params.hide, jitter) if netted else (0.0, 0.0)
    # An engine sees folds and codes, not rows; folds that it could share must give its values.
    by_row = key is None and not isinstance(params.cv, str)
    training = Training(
        frame, codes, settings, table, nets_codes, by_row, hide, jitter, rng, periods
    )

    # Sum and tabulate.
    if isinstance(folds, list):
        together = copies if groups is None else paired(eager(frame, "cv"), groups, "groups")
        found = _by_split(training, response, folds, together)
    else:
        found = _by_fold(training, response, folds)
    for name, encoding in found.encodings.items():
        check_hierarchy(name, encoding.hierarchy, encoding.tree, encoding.sums.count[0])
    single = {name: codes[name] for name in found.encodings}
    fitted = Fitted(
        inputs.layout,
        found.encodings,
        found.sets,
        predictors,
        [*netted, *codes] if nets_codes else netted,
        found.netting,
        {name: code.embedder for name, code in single.items() if code.embedder},
        {name: code.pyramid for name, code in single.items() if code.pyramid},
        response.unit,
        clock,
    )
    return fitted, found.values, folds if isinstance(folds, Folds) else None


def _table(inputs: Inputs, codes: Mapping[str, Code], netted: Sequence[str]) -> Table:
    frame = inputs.sample.frame
    if inputs.is_lazy:
        codes = {n: Code(group_rows(frame, n, code.rows.hierarchy)) for n, code in codes.items()}
    matrix = Matrix.fit(frame, netted)
    return Table(frame, codes, matrix, matrix.read(frame))


def _by_fold(training: Training, response: Response, folds: Folds | None) -> Found:
    """Each code's encoding from all rows and, given folds, each row's values without its own."""
    netting, sums = _sums(training, response, training.periods or folds)
    found = Found({}, {}, netting, {})
    for name, code in training.codes.items():
        rows, settings = code.rows, training.settings[name]
        if code.entries:
            others = [c for c in training.codes.values() if training.nets_codes and c is not code]
            own = (
                with_margins(netting, training.table, response)
                if netting and training.table
                else response
            )
            found.sets[name], found.values[name] = fit_set(code, others, own, settings, folds)
            continue
        whole, out_of_fold = sums[name]
        summed = History(whole, training.periods.times) if training.periods else whole
        encoding = Encoding.fit(
            name, rows.hierarchy, rows.spellings, summed, settings, code.vectors
        )
        found.encodings[name] = encoding
        if out_of_fold is not None:
            cross = _cross_fit(training, encoding, out_of_fold)
            lazy = isinstance(training.frame, nw.LazyFrame)
            found.values[name] = cross if lazy else cross.at(rows.cells(folds))
    return found


def _cross_fit(training: Training, encoding: Encoding, out_of_fold: NodeSums) -> CrossFit:
    hide = _default_hide(encoding) if training.hide is None else training.hide
    whole, constant = encoding.sums, None
    judged = (hide or training.jitter) and whole.count.sum() >= _ROWS_TO_JUDGE
    if judged and encoding.blender.finds_no_effect(whole):
        # The mean of all rows is the same for each, so it tells none of them its target.
        constant = whole.family.raw(whole.sums).mean
    return CrossFit(
        encoding.blender,
        out_of_fold,
        training.rng,
        hide,
        training.jitter,
        constant,
        training.by_row,
    )


def _default_hide(encoding: Encoding) -> float:
    """The new codes of a flat column all get one value, which takes few of them to learn."""
    if len(encoding.tree.levels) > 1 or encoding.blender.vectors is not None:
        return 0.1
    few = 3 if encoding.blender.settings.output == "value" else 0
    return min(max(few / len(encoding.tree), 0.02), 0.1)


def _sums(
    training: Training, response: Response, folds: Folds | None
) -> tuple[Netting | None, dict[str, Summed]]:
    """What the sums are net of; and each code's, over all rows and over those outside each fold."""
    codes = {name: code.rows for name, code in training.codes.items() if not code.entries}
    if (table := training.table) is None:
        sums = {n: NodeSums.gather(rows, response, folds) for n, rows in codes.items()}
        return None, {name: own.cross_fits(folds) for name, own in sums.items()}
    output = next(iter(training.settings.values())).output
    if isinstance(frame := training.frame, nw.LazyFrame):
        netting = fit_netting(table, response.on(table.frame), output, training.nets_codes)
        return netting, on_engine(netting, table, frame, codes, response, folds)
    netting = fit_netting(table, response, output, training.nets_codes)
    return netting, in_memory(netting, table, response, folds)


def _by_split(
    training: Training, response: Response, splits: Sequence[tuple[Ints, Ints]], together: Any
) -> Found:
    """When training rows are not simply all the others, as in time: a fit of its own per split.

    The opening rows, which no split tests, are cross-fitted among themselves, with those of equal
    ``together`` in one fold. With periods, they get their own mean.
    """
    size, values = len(response.y), dict[str, Any]()
    weight, tested = response.weighted(np.ones(size)), np.zeros(size, bool)

    def fit_on(rows: Ints, folds: Folds | None = None) -> Found:
        counted = response.updated(weight=weight * np.bincount(rows, minlength=size))
        return _by_fold(training, counted, folds)

    def centred(name: str, own: SetEncoding) -> SetEncoding:
        return replace(own, mean=first_sets.get(name, own).mean)

    first_sets: dict[str, SetEncoding] = {}
    splits = [(train, test) for train, test in splits if weight[train].any()]
    for _, test in splits:
        tested[test] = True
    if len(untested := np.flatnonzero(~tested)):
        first = np.intersect1d(untested, splits[0][0] if splits else untested)
        opening = first if weight[first].any() else untested
        fold = np.zeros(size, np.int64)
        own = None if together is None else together[opening]
        fold[opening] = at_random(len(opening), _OPENING_FOLDS, training.rng, own).of_row
        encodings, first_sets, _, values = fit_on(
            opening, None if training.periods else Folds(fold, _OPENING_FOLDS)
        )
        if training.periods:
            values = {name: _unknown(e, size) for name, e in encodings.items()}
            values |= {name: own.unknown(size) for name, own in first_sets.items()}
        settings = {name: _centred(encoding) for name, encoding in encodings.items()}
        training = replace(training, settings={**training.settings, **settings})
    found = _by_fold(training, response, None)
    every: dict[str, Any] = found.encodings | found.sets
    values = values or {name: np.empty((len(e.suffixes), size)) for name, e in every.items()}
    for train, test in splits:
        encodings, sets, *_ = fit_on(train)
        for name, past in encodings.items():
            cross = CrossFit(past.blender, past.sums, training.rng, jitter=training.jitter)
            values[name][:, test] = cross.at(training.codes[name].rows.node[test])
        for name, own in sets.items():
            values[name][:, test] = centred(name, own).of_training_rows(training.codes[name])[
                :, test
            ]
    return found._replace(values=values, sets={n: centred(n, s) for n, s in found.sets.items()})


def _unknown(opening: Encoding, size: int) -> Floats:
    """The outputs of ``size`` rows of which nothing is known but the opening rows' mean."""
    sums = opening.sums
    mean = sums.family.raw(sums.sums).mean
    values = CrossFit(opening.blender, sums, np.random.default_rng(), constant=mean)
    counts = [suffix == "_count" for suffix in opening.suffixes]
    return np.where(np.c_[counts], 0.0, values.at(np.zeros(size, np.int64)))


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
    bayesian = {"embedder=": params.embedder, "time=": params.time}
    bayesian["extras 'se'"] = "se" in as_list(params.extras)
    if params.blend != "bayes" and (asked := [name for name, on in bayesian.items() if on]):
        raise ValueError(f"{asked[0]} needs blend='bayes', not {params.blend!r}.")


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
