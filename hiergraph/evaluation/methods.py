"""The encodings that are compared: ours, scikit-learn's, and those of the published study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

from hiergraph.core.frames import Floats, as_list
from hiergraph.core.periods import by_period, forward_splits
from hiergraph.encoders.blend import BlendEncoder
from hiergraph.evaluation.problem import Problem, code_columns, without_ancestors
from hiergraph.evaluation.recipe import Recipe
from hiergraph.evaluation.roles import ranked_times
from hiergraph.evaluation.scores import BASELINE
from hiergraph.evaluation.splits import Split
from hiergraph.evaluation.verdict import CONTROL, FLAT, JOINT, TREE
from hiergraph.graph.embedder import GraphEmbedder
from hiergraph.graph.pyramid import KMeansPyramid
from hiergraph.hierarchy import Hierarchy
from hiergraph.models.estimators import BlendClassifier, BlendRegressor

_ONE_HOT_SHARE = 0.05
_ONE_HOT_CLUSTERS = 10
_MOST_CLUSTERS = 1000


class SplitData:
    """One split as an encoding may see it: no target but those of the training rows.

    An encoding is a matrix with a row for each of ``rows``: the training rows, then the others.
    Where it is on the target's scale, that value, or one per class, fills the first columns.
    """

    def __init__(self, problem: Problem, split: Split, sizes: Sequence[int], seed: int) -> None:
        self.problem, self.sizes, self.seed = problem, sizes, seed
        self.rows = np.concatenate(split)
        self.X = problem.X.iloc[self.rows].reset_index(drop=True)
        self.node = problem.node[self.rows]
        self.y, self.rate = problem.y[split.train], problem.rate[split.train]
        self.given = problem.given(split.train)
        self.train, self.others = slice(len(self.y)), slice(len(self.y), None)

    @cached_property
    def pyramid(self) -> KMeansPyramid:
        """Nested clusters of the training nodes, with each other node placed by its own rows."""
        features = self.X[self.problem.predictors]
        pyramid = KMeansPyramid(self.sizes, random_state=self.seed)
        pyramid.fit(features[self.train], self.node[self.train], predictors=list(features))
        return pyramid.observe(features[self.others], self.node[self.others])

    @cached_property
    def has_past(self) -> bool:
        """Whether some training rows come before others, as they must for a fit in time."""
        if (name := self.problem.roles.time) is None:
            return False
        rank, _ = ranked_times(self.X[name][self.train])
        return bool(forward_splits(by_period(rank.astype(float))))

    def estimator(self, recipe: Recipe) -> Any:
        built = recipe.build(self.seed)
        return built if self.has_past else built.set_params(time=None)

    def values(self, encoded: pd.DataFrame, column: str) -> np.ndarray:
        """An encoder's output with the values first. A class that training lacked gets zero."""
        names = [column]
        if self.problem.task == "multiclass":
            names = [f"{column}_{k}" for k in range(len(self.problem.classes))]
        passed = (*names, *self.problem.predictors, self.problem.roles.time)
        names += [name for name in encoded if name not in passed]
        return encoded.reindex(columns=names, fill_value=0).to_numpy(np.float32)


@dataclass(frozen=True)
class Method:
    """A way to give a code to a model.

    ``models`` are among "xgboost", "network" and, for a value on the target's scale, "alone".
    ``recipe`` builds it, and makes it a candidate for the verdict. ``observes`` says that it reads
    the unlabelled rows of held-out codes. ``unknown`` marks an entity embedding, and is the share
    of training rows whose code it hides. A ``joint`` method brings its own trees: it encodes the
    other rows as their predictions, and then as what their codes add to those.
    """

    name: str
    description: str
    encode: Callable[[SplitData], np.ndarray]
    models: tuple[str, ...] = ("xgboost", "alone")
    recipe: Recipe | None = None
    observes: bool = False
    unknown: float | None = None
    joint: bool = False


def default_methods(
    problem: Problem, sizes: Sequence[int], *, network: bool, few: bool = False
) -> list[Method]:
    """The baseline and the candidates for the verdict, simplest first.

    ``few`` leaves out the graph and scikit-learn. The study, with its ``network``, has no joint
    model.
    """
    models = ("xgboost", "alone", "network") if network else ("xgboost", "alone")
    hierarchy, has_tree = problem.hierarchy, len(problem.tree.levels) > 1
    code, flat = problem.code, without_ancestors(hierarchy)
    baseline = Method(BASELINE, "The other columns alone.", _nothing, models, Recipe())
    if problem.beside:
        baseline = _blend(problem, BASELINE, "The other columns and the other codes.", {})
    methods = [baseline, _blend(problem, FLAT, "The Bayes rule, with no ancestors.", {code: flat})]
    if has_tree:
        about = "The Bayes rule on the hierarchy."
        methods.append(_blend(problem, TREE, about, {code: hierarchy}, models))
    if problem.predictors and not few:
        name = "tree + graph blend" if has_tree else "flat + graph blend"
        about = "The Bayes rule, also informed by graph vectors learned from the other columns."
        methods.append(_blend(problem, name, about, {code: hierarchy}, embedder=GraphEmbedder()))
        # A learned tree reads the code column alone, which must then tell the codes apart.
        if problem.X[code].nunique() >= len(problem.codes):
            about = "The Bayes rule on nested clusters of the graph vectors."
            pyramid = {code: KMeansPyramid(list(sizes))}
            methods.append(_blend(problem, "learned tree blend", about, pyramid))
    if not few:
        kind = problem.task if problem.classes else "continuous"
        recipe = Recipe(TargetEncoder, dict.fromkeys(problem.hierarchies), {"target_type": kind})
        about = "scikit-learn's cross-fitted TargetEncoder, which takes no weights and no time."
        methods.append(Method("scikit-learn encoder", about, _target_encoder, recipe=recipe))
    if not network:
        about = "Trees of its own, fitted together with the effects of the codes."
        methods.append(_joint(problem, JOINT, about, problem.hierarchies))
        about = f"The same without {code}, which shows what its own trees gain."
        methods.append(_joint(problem, CONTROL, about, problem.beside))
    return methods


def study_methods(problem: Problem, sizes: Sequence[int]) -> list[Method]:
    """The encodings of Valerie Carey's study. Its sigmoid blends are fitted in-sample."""
    every = ("xgboost", "alone", "network")
    hierarchy, depth = problem.hierarchy, len(problem.tree.levels)
    sigmoid = "The sigmoid rule, fitted in-sample,"
    methods = [
        Method(
            "one-hot top level",
            f"A flag for each top-level group with {_ONE_HOT_SHARE:.0%} of the rows, and 'other'.",
            _top_level_flags,
            ("xgboost",),
        ),
        Method(
            "flat sigmoid",
            f"{sigmoid} with no ancestors.",
            partial(_sigmoid, hierarchy=without_ancestors(hierarchy)),
            every,
        ),
        Method(
            "tree sigmoid",
            f"{sigmoid} on every level.",
            partial(_sigmoid, hierarchy=hierarchy),
            every,
        ),
    ]
    methods += [
        Method(
            f"tree sigmoid from {level}",
            f"{sigmoid} from the code straight into its {level}.",
            partial(_sigmoid, hierarchy=hierarchy, start=start),
        )
        for start, level in reversed(list(enumerate(hierarchy.level_names(depth)[:-2], 1)))
    ]
    if problem.predictors:
        methods += [
            Method(
                f"pyramid sigmoid from {size}",
                f"{sigmoid} on nested graph clusters, from the level of {size}.",
                partial(_pyramid_sigmoid, size=size),
                observes=True,
            )
            for size in sizes
        ]
        name, about = f"one-hot {_ONE_HOT_CLUSTERS} clusters", "A flag for each graph cluster."
        methods.append(Method(name, about, _cluster_flags, ("xgboost",), observes=True))
    for name, about, unknown in [
        ("entity embedding", "A vector per code, learned by the network.", 0.0),
        ("entity embedding, 10% unknown", "The same, with the code hidden in 10% of rows.", 0.1),
    ]:
        methods.append(Method(name, about, _code_numbers, ("network",), unknown=unknown))
    return methods


def pyramid_sizes(problem: Problem) -> list[int]:
    """The sizes of the hierarchy's upper levels, or else a ladder of quarters; finest first."""
    n_codes = len(problem.codes)
    official = {len(level.parent) for level in problem.tree.levels[:-1]}
    for sizes in (official, {n_codes // 4**step for step in range(1, 12)}):
        if usable := [size for size in sizes if 2 <= size <= min(_MOST_CLUSTERS, n_codes)]:
            return sorted(usable, reverse=True)
    return [2]


def _recipe(problem: Problem, estimator: type, codes: Mapping[str, Any], **settings: Any) -> Recipe:
    settings |= {"task": problem.task, "predictors": problem.predictors}
    settings |= {} if problem.roles.time is None else {"time": problem.roles.time}
    columns = [*code_columns(codes), *problem.predictors, *as_list(problem.roles.time)]
    return Recipe(estimator, codes, settings, list(dict.fromkeys(columns)))


def _blend(
    problem: Problem,
    name: str,
    description: str,
    own: Mapping[str, Any],
    models: tuple[str, ...] = ("xgboost", "alone"),
    **settings: Any,
) -> Method:
    """``own`` has the code's hierarchy or pyramid; it is empty for the other codes alone."""
    recipe = _recipe(problem, BlendEncoder, {**own, **problem.beside}, **settings)

    def encode(data: SplitData) -> np.ndarray:
        encoder, X = data.estimator(recipe), data.X[recipe.columns]
        fitted = encoder.fit_transform(X[data.train], data.y, **data.given)
        if recipe.observes:
            encoder.observe(X[data.others])
        return data.values(pd.concat([fitted, encoder.transform(X[data.others])]), problem.code)

    description += " Reads the unlabelled rows of held-out codes." * recipe.observes
    return Method(name, description, encode, models, recipe, recipe.observes)


def _joint(problem: Problem, name: str, description: str, codes: Mapping[str, Any]) -> Method:
    recipe = _recipe(problem, BlendClassifier if problem.classes else BlendRegressor, codes)

    def encode(data: SplitData) -> np.ndarray:
        if problem.classes and np.ptp(data.y) == 0:
            # A classifier refuses a single class, which is all that a split may be left with.
            chances = np.eye(len(problem.classes))[np.full(len(data.node[data.others]), data.y[0])]
            return np.hstack([predicted := _outputs(problem, chances), 0 * predicted])
        model = data.estimator(recipe).set_params(progress=False)
        # A frame needs a column, even where none is read.
        X = data.X[recipe.columns or [problem.code]]
        model.fit(X[data.train], data.y, **data.given)
        predicted = _predicted(problem, model, X := X[data.others])
        if problem.code not in codes:
            return np.hstack([predicted, 0 * predicted])
        # What a row's code adds shows when it is given another row's.
        order = np.random.default_rng(data.seed).permutation(len(X))
        own = code_columns({problem.code: problem.hierarchy})
        swapped = X.assign(**{name: X[name].array.take(order) for name in own})
        return np.hstack([predicted, predicted - _predicted(problem, model, swapped)])

    candidate = recipe if name == JOINT else None
    return Method(name, description, encode, ("xgboost",), candidate, joint=True)


def _predicted(problem: Problem, model: Any, X: pd.DataFrame) -> Floats:
    """A column of means or of chances, or one for each class; zero for one that training lacked."""
    if not problem.classes:
        return model.predict(X)[:, None]
    chances = np.zeros((len(X), len(problem.classes)))
    chances[:, model.classes_] = model.predict_proba(X)
    return _outputs(problem, chances)


def _outputs(problem: Problem, chances: Floats) -> Floats:
    return chances[:, 1:] if problem.task == "binary" else chances


def _nothing(data: SplitData) -> np.ndarray:
    return np.empty((len(data.rows), 0), np.float32)


def _target_encoder(data: SplitData) -> np.ndarray:
    """Class by class, which gives the same values and also copes with a class that is absent."""
    cv = KFold(shuffle=True, random_state=data.seed)
    encoder = TargetEncoder(target_type="continuous", cv=cv).set_output(transform="default")
    multiclass = data.problem.task == "multiclass"
    targets = np.eye(len(data.problem.classes))[:, data.y] if multiclass else [data.rate]
    codes = [data.node, *(pd.factorize(data.X[name])[0] for name in data.problem.beside)]
    return np.hstack(
        [
            np.vstack(
                [encoder.fit_transform(code[data.train], y), encoder.transform(code[data.others])]
            )
            for code in np.array(codes)[..., None]
            for y in targets
        ]
    )


def _sigmoid(
    data: SplitData, hierarchy: Hierarchy | None, start: int | None = None, X: Any = None
) -> np.ndarray:
    code, task = data.problem.code, data.problem.task
    X = data.X[[*getattr(hierarchy, "columns", ()), code]] if X is None else X
    encoder = BlendEncoder({code: hierarchy}, blend="sigmoid", task=task, start=start)
    return data.values(encoder.fit(X[data.train], data.y).transform(X), code)


def _pyramid_sigmoid(data: SplitData, size: int) -> np.ndarray:
    depth = sum(level <= size for level in data.pyramid.sizes_)
    nodes = pd.DataFrame({data.problem.code: data.node})
    return _sigmoid(data, data.pyramid.hierarchy_, depth, nodes)


def _top_level_flags(data: SplitData) -> np.ndarray:
    top = data.problem.levels[0][data.rows]
    large = np.flatnonzero(np.bincount(top[data.train]) >= _ONE_HOT_SHARE * len(data.y))
    flags = top[:, None] == large
    return np.column_stack([flags, ~flags.any(axis=1)])


def _cluster_flags(data: SplitData) -> np.ndarray:
    vectors = data.pyramid.vectors_
    nodes = vectors.index.astype(int)
    trained = vectors[nodes.isin(data.node[data.train])]
    k = min(_ONE_HOT_CLUSTERS, len(trained.drop_duplicates()))
    cluster = KMeans(k, n_init=3, random_state=data.seed).fit(trained).predict(vectors)
    return cluster[nodes.get_indexer(data.node), None] == np.arange(k)


def _code_numbers(data: SplitData) -> np.ndarray:
    """Training codes numbered from 1; 0 is unknown."""
    return 1 + pd.Index(np.unique(data.node[data.train])).get_indexer(data.node)[:, None]
