"""`EntityEmbedder`: a vector for each code, learned by a network that predicts the target."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from hiergraph.blend.layout import Layout
from hiergraph.blend.matching import Matcher
from hiergraph.blend.target import read_target
from hiergraph.evaluation.network import Network
from hiergraph.evaluation.protocol import one_hot
from hiergraph.frames import column_names, eager, generator, has_names, paired, with_floats, wrap
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.rows import group_rows
from hiergraph.predictors import usable_predictors

_VALIDATION = 0.15


class EntityEmbedder(TransformerMixin, BaseEstimator):
    """Replace each code by its entity embedding (Guo and Berkhahn, 2016).

    The vectors are trained on the target and can't be cross-fitted, since those of separate fits
    do not line up. Fit on other rows than the ones that train the next model.

    Parameters
    ----------
    codes : column or list of columns
        Each becomes ``{column}_0``, ``{column}_1`` and so on. Other columns pass through.
    dimensions : int
    unknown : float
        The share of training rows whose code is hidden. They train the one vector that all unseen
        codes get. Blanks are a code of their own.
    task : {"auto", "binary", "multiclass", "regression", "count"}
    predictors : list of columns, optional
        What the network reads beside the codes; by default the other usable columns.
    random_state : int or None
        Seeds the network, and the 15% of rows that decide when to stop.

    Attributes
    ----------
    embeddings_ : dict of DataFrame
        For each code column, the vectors by code. The first row, ``"(unknown)"``, is for the rest.
    task_ : str
    predictors_ : list of str

    Examples
    --------
    >>> shops = pd.DataFrame({"shop": ["a", "b"] * 20})
    >>> EntityEmbedder("shop", dimensions=2).fit_transform(shops, [0, 1] * 20).columns.tolist()
    ['shop_0', 'shop_1']
    """

    def __init__(
        self,
        codes: Any,
        dimensions: int = 8,
        *,
        unknown: float = 0.1,
        task: str = "auto",
        predictors: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.codes = codes
        self.dimensions = dimensions
        self.unknown = unknown
        self.task = task
        self.predictors = predictors
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Train the network. ``y`` is array-like, or the name of a column."""
        frame = eager(X, "EntityEmbedder")
        codes = column_names(self.codes, frame.columns)
        if not codes or len(frame) < 2 or self.dimensions < 1 or not 0 <= self.unknown < 1:
            raise ValueError(
                "EntityEmbedder needs a code column, two rows, a dimension and 0 <= unknown < 1. "
                f"It has {codes}, {len(frame)}, {self.dimensions} and {self.unknown}."
            )
        target, values = read_target(paired(frame, y, "y"), self.task, None)
        values = np.asarray(values)
        if target.classes:
            values = pd.Index(target.values).get_indexer(values.astype(type(target.classes[0])))

        matchers, nodes = {}, []
        for name in codes:
            grouped = group_rows(frame, name, Hierarchy())
            labelled = np.arange(len(grouped.tree)) > 0
            matchers[name] = Matcher(name, Hierarchy(), grouped.spellings, grouped.tree, labelled)
            nodes.append(grouped.node)
        roles = [y] if isinstance(y, str) else []
        if self.predictors is None:
            others = (name for name in frame.columns if name not in (*codes, *roles))
            predictors = usable_predictors(frame, others, nodes)
        else:
            predictors = column_names(self.predictors, frame.columns)

        rng = generator(self.random_state)
        rows = np.column_stack([one_hot(frame.to_pandas()[predictors]), *nodes])
        tuning, train = np.split(rng.permutation(len(rows)), [max(int(_VALIDATION * len(rows)), 1)])
        network = Network(
            target.task,
            len(target.classes),
            int(rng.integers(2**31)),
            n_codes=[len(matcher.tree) - 1 for matcher in matchers.values()],
            dimensions=self.dimensions,
            unknown=self.unknown,
        ).fit(rows[train], values[train], (rows[tuning], values[tuning]))

        self._layout = Layout(frame.columns, (), roles, has_names(X))
        self._matchers, self.task_, self.predictors_ = matchers, target.task, predictors
        self.n_features_in_ = len(frame.columns)
        self.embeddings_ = {
            name: pd.DataFrame(
                vectors.detach().numpy().astype(np.float64),
                ["(unknown)", *matchers[name].tree.labels.to_pylist()[1:]],
            ).add_prefix("_")
            for name, vectors in zip(codes, network.module_.vectors, strict=True)
        }
        return self

    def transform(self, X: Any) -> Any:
        """Look each row's vectors up."""
        check_is_fitted(self)
        frame, present = self._layout.aligned(eager(X, "EntityEmbedder"), has_names(X))
        new: dict[str, np.ndarray] = {}
        for name, vectors in self.embeddings_.items():
            # An unseen code is matched to the root, one tree's length further on.
            node = self._matchers[name].match(frame, strict=False) % len(vectors)
            new |= {name + suffix: values.to_numpy()[node] for suffix, values in vectors.items()}
        return wrap(X)[1](with_floats(frame, new, self._layout.outputs(self._suffixes(), present)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self._layout.names_out(self._suffixes(), input_features), dtype=object)

    def _suffixes(self) -> dict[str, list[str]]:
        return {name: list(vectors) for name, vectors in self.embeddings_.items()}
