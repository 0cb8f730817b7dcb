"""`GraphEmbedder`: a vector for each code from the rows that carry it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
lazy from torch_geometric.data import HeteroData

from hiergraph.core.batches import sampled
from hiergraph.core.frames import (
    Eager,
    Floats,
    Lazy,
    check_width,
    eager,
    generator,
    has_names,
    names_of,
    numbers,
    paired,
    require,
    with_features,
    wrap,
)
from hiergraph.core.storage import State
from hiergraph.graph.features import Flagged, Ranked, fit_scalers
from hiergraph.hierarchy import Hierarchy
from hiergraph.hierarchy.codes import code_frame
from hiergraph.hierarchy.rows import Rows, Term, group_rows
from hiergraph.hierarchy.sets import CodeSet, exploded, holds_lists
from hiergraph.hierarchy.text import Spelling, strings
from hiergraph.predictors.screen import HARMLESS, choose_predictors, named_predictors
lazy from hiergraph.graph.infomax import bipartite_graph, train


class GraphEmbedder(BaseEstimator):
    """Learn a vector for each code from the rows that carry it, without a target.

    This is Deep Graph Infomax on the graph that joins each row to its code. Rows carry the features
    and codes carry nothing, so a code that training never saw gets its vector from its own rows,
    with no refit. Only :meth:`fit` and :meth:`graph` need torch.

    Parameters
    ----------
    dimensions : int, default=8
        The length of a vector.
    epochs : int, default=100
        The steps of Adam, each on all codes.
    learning_rate : float, default=0.01
        Adam's rate.
    prior_rows : int, default=5
        Each code is given this many average rows beside its own, which shrinks a small code's mean.
    device : {"cpu", "cuda", "auto"}, default="cpu"
        Where to train. A GPU gives the same vectors up to rounding.
    random_state : int or None, default=0
        Seeds the weights and corruptions. The order of the rows does not matter.

    Attributes
    ----------
    predictors_ : list of str
        The columns that were read.
    loss_curve_ : ndarray of shape (epochs,)
        The loss at each step. A model that has learned nothing scores ``2 log 2``.
    n_features_in_ : int
        The number of columns seen in :meth:`fit`.

    See Also
    --------
    KMeansPyramid : Clusters these vectors into a hierarchy.
    EntityEmbedder : Vectors that are learned from a target.

    References
    ----------
    .. [1] P. Veličković, W. Fedus, W. L. Hamilton, P. Liò, Y. Bengio and R. D. Hjelm, "Deep Graph
       Infomax", ICLR, 2019.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import GraphEmbedder
    >>> loans = pd.DataFrame({"amount": [1.0, 2.0, 8.0, 9.0], "urban": ["y", "y", "n", "y"]})
    >>> embedder = GraphEmbedder(dimensions=2).fit(loans, ["a", "a", "b", "b"])
    >>> vectors = embedder.embed(loans, ["a", "a", "new", "new"])
    >>> vectors.index.tolist(), vectors.columns.tolist()
    (['a', 'new'], ['dim_0', 'dim_1'])
    """

    def __init__(
        self,
        dimensions: int = 8,
        epochs: int = 100,
        *,
        learning_rate: float = 0.01,
        prior_rows: int = 5,
        device: str = "cpu",
        random_state: int | None = 0,
    ) -> None:
        self.dimensions = dimensions
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.prior_rows = prior_rows
        self.device = device
        self.random_state = random_state

    def fit(
        self, features: Any, codes: Any, sample_weight: Any = None, *, predictors: Any = None
    ) -> Self:
        """Train on a table of features and each row's code.

        Parameters
        ----------
        features : DataFrame or ndarray of shape (n_rows, n_columns)
            The rows. They may be a lazy Polars, DuckDB or Spark frame.
        codes : array-like of shape (n_rows,) or str
            Each row's code, or the name of their column. A lazy frame needs the name.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice. A lazy frame takes none.
        predictors : list of str or int, default=None
            The columns to read. None takes all but the codes, ids and free text.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        frame, rows, weight = _grouped(features, codes, sample_weight)
        if predictors is None:
            roles = [name for name in (codes, sample_weight) if isinstance(name, str)]
            if isinstance(frame, nw.LazyFrame):
                coded, code = sampled(frame, 20_000)[0], codes
            else:
                coded = with_features(frame, [code := "(code)"], rows.node[None])
            choice = choose_predictors(
                coded, {code: Hierarchy()}, None, reserved=roles, keep=HARMLESS
            )
            predictors = choice.used
        else:
            predictors = named_predictors(frame, predictors, [codes])
        self.fit_rows(frame, predictors, rows, weight)
        self.n_features_in_ = len(names_of(frame))
        return self

    def embed(self, features: Any, codes: Any, sample_weight: Any = None) -> pd.DataFrame:
        """Give each distinct code, seen in training or not, a vector from its rows here.

        Parameters
        ----------
        features : DataFrame or ndarray of shape (n_rows, n_columns)
            Rows with the columns ``predictors_``.
        codes : array-like of shape (n_rows,) or str
            Each row's code, or the name of their column.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice.

        Returns
        -------
        DataFrame of shape (n_codes, dimensions)
            Indexed by the code as text, sorted. Blank codes share the index ``""``.
        """
        frame, rows, weight = self._regrouped(features, codes, sample_weight)
        vectors = self.node_vectors(frame, rows, weight).T
        index = pd.Index(strings(rows.tree.labels), name="code", dtype=str)
        names = [f"dim_{i}" for i in range(vectors.shape[1])]
        return pd.DataFrame(vectors, index, names).dropna().sort_index()

    def discriminate(self, features: Any, codes: Any) -> pd.Series:
        """Score how much each code's rows look like those of a real code, not shuffled ones.

        Parameters
        ----------
        features : DataFrame or ndarray of shape (n_rows, n_columns)
            Rows with the columns ``predictors_``.
        codes : array-like of shape (n_rows,) or str
            Each row's code, or the name of their column.

        Returns
        -------
        Series of shape (n_codes,)
            The discriminator's log-odds, indexed as by :meth:`embed`.
        """
        return self.embed(features, codes) @ self._weights["critic"]

    def graph(self, features: Any, codes: Any) -> HeteroData:
        """Build the graph of rows and codes, for use with PyTorch Geometric.

        Parameters
        ----------
        features : DataFrame or ndarray of shape (n_rows, n_columns)
            Rows with the columns ``predictors_``.
        codes : array-like of shape (n_rows,) or str
            Each row's code, or the name of their column.

        Returns
        -------
        torch_geometric.data.HeteroData
            With the edges ``("row", "has", "code")``. ``graph["row"].x`` holds the scaled features
            of the rows, then the ``prior_rows`` of each code. ``graph["code"].label`` lists the
            codes.
        """
        frame, rows, _ = self._regrouped(eager(features, "The graph").to_native(), codes, None)
        x = (np.column_stack(list(self._terms(frame))) - self._centre) / self._scale
        return bipartite_graph(x, rows.node - 1, strings(rows.tree.labels)[1:], self.prior_rows)

    def fit_rows(
        self, frame: Eager | Lazy, predictors: Sequence[str], rows: Rows, weight: Term
    ) -> Floats:
        """Train on rows that are already grouped, and return their :meth:`node_vectors`."""
        for name, low in {"dimensions": 1, "epochs": 1, "prior_rows": 0}.items():
            check_scalar(getattr(self, name), name, Integral, min_val=low)
        if weight is not None and isinstance(frame, nw.LazyFrame):
            raise ValueError(
                "The graph takes no weights on a lazy frame. Leave them out, or collect."
            )
        if not len(predictors):
            raise ValueError(
                "The graph describes a code by the other columns, and there are none (ids and "
                "free text do not count). Add some, or name them in predictors=."
            )
        require(names_of(frame), predictors)
        self._scalers = fit_scalers(frame, list(predictors), weight)
        self.predictors_ = list(predictors)

        def terms() -> Iterator[Term]:
            yield weight
            for term in self._terms(frame):
                weighted = term if weight is None else term * weight
                yield from (weighted, weighted * term)

        sums = rows.sum(terms())[:, 0]
        count, totals, squares = sums[0], sums[1::2], sums[2::2]
        used = count > 0
        if used.sum() < 2:
            raise ValueError(f"The graph is too small: it needs two codes, and has {used.sum()}.")
        self._centre = totals.sum(axis=1) / count.sum()
        variance = squares.sum(axis=1) / count.sum() - self._centre**2
        # A constant feature stays zero, whatever later rows hold.
        self._scale = np.where(variance > 1e-12, np.sqrt(variance.clip(0)), np.inf)
        self._spellings = rows.spellings
        self._weights = train(
            np.ascontiguousarray(self._means(count, totals).T[used]),
            np.sqrt(count[used]) / (count[used] + self.prior_rows),
            dimensions=self.dimensions,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            device=self.device,
            seed=int(generator(self.random_state).integers(2**31)),
        )
        self.loss_curve_ = self._weights["loss"]
        return self._vectors(count, totals)

    def node_vectors(self, frame: Eager | Lazy, rows: Rows, weight: Term = None) -> Floats:
        """Shape (dimensions, n_nodes); NaN for a node with no rows of its own."""
        require(names_of(frame), self.predictors_)
        terms = (term if weight is None else term * weight for term in self._terms(frame))
        sums = rows.sum(chain([weight], terms))[:, 0]
        return self._vectors(sums[0], sums[1:])

    def to_state(self) -> State:
        """The arguments, and what was learned, as plain values and arrays."""
        params = self.get_params() | {"device": "cpu"}
        if not isinstance(self.random_state, Integral):
            params["random_state"] = None
        if not hasattr(self, "predictors_"):
            return {"params": params}
        return {
            "params": params,
            "scalers": [asdict(scaler) for scaler in self._scalers],
            "centre": self._centre,
            "scale": self._scale,
            "spellings": [asdict(spelling) for spelling in self._spellings],
            "weights": self._weights,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The embedder that :meth:`to_state` described."""
        embedder = cls(**state["params"])
        if "weights" in state:
            embedder._scalers = [
                (Ranked if "knots" in s else Flagged)(**s) for s in state["scalers"]
            ]
            embedder._centre, embedder._scale = state["centre"], state["scale"]
            embedder._spellings = tuple(Spelling(**spelling) for spelling in state["spellings"])
            embedder._weights = state["weights"]
            embedder.predictors_ = [scaler.column for scaler in embedder._scalers]
            embedder.loss_curve_ = state["weights"]["loss"]
        return embedder

    def _regrouped(self, features: Any, codes: Any, weight: Any) -> tuple[Eager | Lazy, Rows, Term]:
        check_is_fitted(self)
        frame, rows, weight = _grouped(features, codes, weight, self._spellings[-1:])
        if not has_names(features) and hasattr(self, "n_features_in_"):
            check_width(len(names_of(frame)), self.n_features_in_, "GraphEmbedder")
        return frame, rows, weight

    def _terms(self, frame: Eager | Lazy) -> Iterator[Term]:
        for scaler in self._scalers:
            yield from scaler.terms(frame)

    def _means(self, count: Floats, totals: Floats) -> Floats:
        """Shape (n_features, n_nodes): the standardised means, with the prior rows; NaN if none."""
        rows = np.where(count > 0, count + self.prior_rows, np.nan)
        return (totals - count * self._centre[:, None]) / self._scale[:, None] / rows

    def _vectors(self, count: Floats, totals: Floats) -> Floats:
        weights = self._weights
        return np.tanh(weights["weight"] @ self._means(count, totals) + weights["bias"][:, None])


def _grouped(
    features: Any, codes: Any, weight: Any, known: Sequence[Spelling] | None = None
) -> tuple[Eager | Lazy, Rows, Term]:
    """The features as a frame, its rows grouped by their flat code, and their weights."""
    if isinstance(codes, str) and weight is None:
        frame, _ = wrap(features)
    else:
        frame = eager(features, "Pairing rows with sample_weight, or with an array of codes,")
        if weight is not None:
            given = paired(frame, weight, "sample_weight")
            weight = numbers(given, "sample_weight", nonnegative=True)
    if isinstance(codes, str):
        require(names_of(frame), [codes])
        coded, name = frame, codes
    else:
        assert isinstance(frame, nw.DataFrame)
        coded, name = wrap(code_frame(_one_a_row(frame, codes)))[0], "code"
    if holds_lists(coded, name):
        # A row has an edge to each of its codes.
        coded, entries = exploded(coded, name, CodeSet(columns=[name]), Hierarchy(), known)
        real = np.delete(np.arange(len(coded)), entries.starts)
        coded, row = coded[real], entries.row[real]
        frame, weight = eager(frame, "A list")[row], None if weight is None else weight[row]
    return frame, group_rows(coded, name, Hierarchy(), known), weight


def _one_a_row(frame: Eager, codes: Any) -> Any:
    if isinstance(codes, list) and any(
        isinstance(cell, list | set | tuple) for cell in codes[:1000]
    ):
        codes = pd.Series(codes, dtype=object).to_numpy()
    if isinstance(codes, pd.Series | pd.DataFrame) or np.shape(codes) != (len(frame),):
        codes = paired(frame, codes, "codes")
    return codes
