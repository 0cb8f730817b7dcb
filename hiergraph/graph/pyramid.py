"""`KMeansPyramid`: a hierarchy clustered from code vectors."""

import warnings
from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController
lazy from sklearn.cluster import AgglomerativeClustering, KMeans
lazy from sklearn.metrics import pairwise_distances, pairwise_distances_argmin, silhouette_score

from hiergraph.core.frames import Floats, Ints, as_list, eager, examples, generator
from hiergraph.core.storage import State
from hiergraph.graph.embedder import GraphEmbedder
from hiergraph.hierarchy import Hierarchy, Tree
from hiergraph.hierarchy.codes import code_frame
from hiergraph.hierarchy.standard import Table

_LADDER_STEP, _LADDER_TOP = 4, 1024
_SILHOUETTE_SAMPLE = 2000
# On few points, few clusters get several starts, and many start from Ward's.
_FEW_POINTS, _FEW_CLUSTERS, _MANY_CLUSTERS = 2000, 32, 128
# Past this many pairs of a point and a centre, k-means is run region by region.
_MOST_AT_ONCE, _BRANCHES = 20_000_000, 16


class KMeansPyramid(BaseEstimator):
    """Learn a hierarchy of codes as nested k-means clusters of their vectors.

    It stands wherever a :class:`Hierarchy` does. The finest level clusters the codes, and each
    coarser one the centres of the level below, weighted by their codes. In a :class:`BlendEncoder`
    the pyramid is learned anew at each fit; to keep a fitted one, pass its ``hierarchy_``.

    Parameters
    ----------
    sizes : list of int or Hierarchy, default=None
        The number of clusters per level, in any order; or a hierarchy whose level sizes on these
        codes to copy. With None, each level has a quarter of the one below, from at most 1,024.
        A size above the number of distinct vectors is lowered, with a warning.
    embedder : GraphEmbedder or DataFrame, default=None
        What learns the vectors, or the vectors themselves, indexed by code. None is a
        :class:`GraphEmbedder` with its defaults.
    random_state : int or None, default=0
        Seeds the starts of k-means, and the default embedder.

    Attributes
    ----------
    hierarchy_ : Hierarchy
        The tree, as a table of codes and clusters.
    sizes_ : list of int
        The number of clusters on each level, finest first.
    silhouettes_ : Series of shape (n_levels,)
        Each level's mean silhouette among at most 2,000 codes, indexed by its size; NaN where it is
        undefined.
    vectors_ : DataFrame of shape (n_codes, dimensions)
        The vectors that were clustered, indexed by code.
    embedder_ : GraphEmbedder or None
        The fitted embedder; None if the vectors were given.

    See Also
    --------
    GraphEmbedder : Learns the vectors.
    Hierarchy.from_table : Reads what :meth:`table` returns.

    References
    ----------
    .. [1] P. J. Rousseeuw, "Silhouettes: a graphical aid to the interpretation and validation of
       cluster analysis", Journal of Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import KMeansPyramid
    >>> vectors = pd.DataFrame({"x": [0.0, 0.1, 5.0, 5.1]}, index=["a", "b", "c", "d"])
    >>> pyramid = KMeansPyramid([2], embedder=vectors).fit()
    >>> pyramid.table().head(3)
      child          parent
    0     a  cluster 0 of 2
    1     b  cluster 0 of 2
    2     c  cluster 1 of 2
    """

    def __init__(
        self,
        sizes: Sequence[int] | Hierarchy | None = None,
        embedder: Any = None,
        *,
        random_state: int | None = 0,
    ) -> None:
        self.sizes = sizes
        self.embedder = embedder
        self.random_state = random_state

    def fit(
        self,
        features: Any = None,
        codes: Any = None,
        sample_weight: Any = None,
        *,
        predictors: Any = None,
    ) -> Self:
        """Learn the vectors, unless they are given, and cluster them.

        Parameters
        ----------
        features : DataFrame or ndarray of shape (n_rows, n_columns), default=None
            The rows, as in :meth:`GraphEmbedder.fit`. Given vectors need none.
        codes : array-like of shape (n_rows,) or str, default=None
            Each row's code, or the name of their column.
        sample_weight : array-like of shape (n_rows,) or str, default=None
            Frequencies: a weight of 2 is the row twice.
        predictors : list of str or int, default=None
            The columns to read. None takes all but the codes, ids and free text.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if isinstance(self.embedder, pd.DataFrame):
            self.embedder_, vectors = None, _given_vectors(self.embedder)
        elif features is None or codes is None:
            raise ValueError("Pass features and codes, or a frame of vectors as embedder=.")
        else:
            embedder = self.embedder or GraphEmbedder(random_state=self.random_state)
            self.embedder_ = clone(embedder).fit(
                features, codes, sample_weight, predictors=predictors
            )
            vectors = self.embedder_.embed(features, codes, sample_weight)
        vectors = vectors.drop("", errors="ignore")
        points, rng = vectors.to_numpy(), generator(self.random_state)
        self.sizes_ = self._resolved_sizes(vectors, features, codes)
        assignments: list[Ints] = []
        weight: Any = np.ones(len(points))
        for size in self.sizes_:
            cluster, points = _kmeans(points, weight, size, int(rng.integers(2**31)))
            if not assignments:
                self._centres = points
            assignments.append(cluster)
            weight = np.bincount(cluster, weight)
        self._above, self._final = assignments[1:], set(vectors.index)
        self._place(vectors, assignments[0])

        sample = rng.permutation(len(vectors))[:_SILHOUETTE_SAMPLE]
        distances = pairwise_distances(vectors.to_numpy()[sample])
        scores = [
            silhouette_score(distances, labels, metric="precomputed")
            if 1 < len(set(labels)) < len(labels)
            else np.nan
            for labels in self.clusters().to_numpy()[sample].T
        ]
        self.silhouettes_ = pd.Series(scores, self.sizes_, name="silhouette")
        return self

    def observe(self, features: Any, codes: Any, *, final: bool = False) -> Self:
        """Place the codes that :meth:`fit` did not see at their nearest centre, by their rows here.

        With given vectors there is nothing to do.

        Parameters
        ----------
        features : DataFrame or ndarray of shape (n_rows, n_columns)
            Rows with the columns that the embedder reads.
        codes : array-like of shape (n_rows,) or str
            Each row's code, or the name of their column.
        final : bool, default=False
            Whether these codes keep their places. Otherwise a later call places them again.

        Returns
        -------
        self : object
            This pyramid, whose ``hierarchy_`` and ``vectors_`` now hold the new codes.
        """
        check_is_fitted(self)
        if self.embedder_ is not None:
            new = self.embedder_.embed(features, codes).drop([*self._final, ""], errors="ignore")
            if len(new):
                kept = ~self.vectors_.index.isin(new.index)
                nearest = pairwise_distances_argmin(new.to_numpy(), self._centres)
                self._place(
                    pd.concat([self.vectors_[kept], new]), np.append(self._finest[kept], nearest)
                )
                self._final.update(new.index if final else ())
        return self

    def clusters(self) -> pd.DataFrame:
        """List each code's cluster on every level.

        Returns
        -------
        DataFrame of shape (n_codes, n_levels)
            Cluster numbers from 0, indexed by code. A level's column is named by its size.
        """
        check_is_fitted(self)
        levels = [self._finest]
        for above in self._above:
            levels.append(above[levels[-1]])
        return pd.DataFrame(dict(zip(self.sizes_, levels, strict=True)), self.vectors_.index)

    def table(self) -> pd.DataFrame:
        """List the tree as :meth:`Hierarchy.from_table` reads it.

        Returns
        -------
        DataFrame
            The columns ``child`` and ``parent``, with a row for each code and each cluster. The
            top clusters have no parent.
        """
        check_is_fitted(self)
        return pd.DataFrame({"child": self.hierarchy_.children, "parent": self.hierarchy_.parents})

    def to_state(self) -> State:
        """The arguments, and what was learned, as plain values and arrays."""
        sizes = self.sizes
        return {
            "sizes": None if sizes is None or isinstance(sizes, Hierarchy) else as_list(sizes),
            "sizes_of": sizes.to_state() if isinstance(sizes, Hierarchy) else None,
            "random_state": self.random_state if isinstance(self.random_state, Integral) else None,
            "own_embedder": isinstance(self.embedder, GraphEmbedder),
            "embedder": self.embedder_ and self.embedder_.to_state(),
            "codes": self.vectors_.index.tolist(),
            "final": self.vectors_.index.isin(self._final),
            "vectors": self.vectors_.to_numpy(),
            "finest": self._finest,
            "above": self._above,
            "centres": self._centres,
            "level_sizes": self.sizes_,
            "silhouettes": self.silhouettes_.to_numpy(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The pyramid that :meth:`to_state` described."""
        index = pd.Index(state["codes"], name="code", dtype=str)
        vectors = pd.DataFrame(state["vectors"], index).add_prefix("dim_")
        fitted = state["embedder"] and GraphEmbedder.from_state(state["embedder"])
        sizes = Hierarchy.from_state(state["sizes_of"]) if state["sizes_of"] else state["sizes"]
        embedder = vectors if fitted is None else clone(fitted) if state["own_embedder"] else None
        pyramid = cls(sizes, embedder, random_state=state["random_state"])
        pyramid.embedder_, pyramid.sizes_ = fitted, state["level_sizes"]
        pyramid._above, pyramid._centres = state["above"], state["centres"]
        pyramid._final = set(index[state["final"]])
        pyramid.silhouettes_ = pd.Series(state["silhouettes"], pyramid.sizes_, name="silhouette")
        pyramid._place(vectors, state["finest"])
        return pyramid

    def _place(self, vectors: pd.DataFrame, finest: Ints) -> None:
        self.vectors_, self._finest = vectors, finest
        children, parents = vectors.index.tolist(), []
        for size, cluster in zip(self.sizes_, [finest, *self._above], strict=True):
            names = [f"cluster {number} of {size}" for number in range(size)]
            parents += [names[number] for number in cluster]
            children += names
        self.hierarchy_ = Table(tuple(children), (*parents, *[None] * self.sizes_[-1]))

    def _resolved_sizes(self, vectors: pd.DataFrame, features: Any, codes: Any) -> list[int]:
        distinct = len(vectors.drop_duplicates())
        if not distinct:
            raise ValueError("There are no codes to cluster: every code is blank.")
        sizes: Any = self.sizes
        if sizes is None:
            sizes = [max(min(distinct // _LADDER_STEP, _LADDER_TOP), 1)]
            while sizes[-1] >= 2 * _LADDER_STEP:
                sizes.append(sizes[-1] // _LADDER_STEP)
        elif isinstance(sizes, Hierarchy):
            if sizes.columns:
                read = sizes.read(eager(features, "Counting levels in columns"), codes)
            else:
                read = sizes.read(eager(code_frame(vectors.index), "A pyramid"), "code")
            levels = Tree.build(read.paths)[0].levels
            sizes = [len(level.parent) for level in levels[:-1] or levels]
        sizes = [check_scalar(size, "sizes", Integral, min_val=1) for size in as_list(sizes)]
        if not sizes:
            raise ValueError("sizes is empty. Give numbers of clusters, such as [100, 10].")
        if max(sizes) > distinct:
            warnings.warn(
                f"There are only {distinct} distinct code vectors, so the size(s) "
                f"{examples(n for n in sizes if n > distinct)} are lowered to that.",
                stacklevel=3,
            )
        return sorted({min(int(size), distinct) for size in sizes}, reverse=True)


def _given_vectors(frame: pd.DataFrame) -> pd.DataFrame:
    codes = Hierarchy().paths(frame.index.to_series()).iloc[:, 0]
    vectors = pd.DataFrame(frame.to_numpy(np.float64), pd.Index(codes, name="code"))
    bad = vectors.index[vectors.index.duplicated() | ~np.isfinite(vectors).all(axis=1)]
    if len(bad):
        raise ValueError(f"Give each code one finite vector; {examples(bad)} has not.")
    return vectors.add_prefix("dim_").sort_index()


def _kmeans(points: Floats, weight: Floats, size: int, seed: int) -> tuple[Ints, Floats]:
    """Each point's cluster, numbered in order of appearance, and the centres."""
    if size * len(points) > _MOST_AT_ONCE and size > _BRANCHES**2:
        labels, centres = _by_region(points, weight, size, seed)
    else:
        few = len(points) <= _FEW_POINTS
        start = _ward(points, size) if few and size > _MANY_CLUSTERS else "k-means++"
        n_init = 4 if few and size <= _FEW_CLUSTERS else 1
        model = KMeans(size, init=start, n_init=n_init, max_iter=50, random_state=seed)
        # On few points, threads spend longer waiting for each other than they save.
        with _threads().limit(limits=1 if few else None):
            model.fit(points, sample_weight=weight)
        labels, centres = model.labels_, model.cluster_centers_
    cluster, order = pd.factorize(labels)
    return cluster, centres[order]


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()


def _ward(points: Floats, size: int) -> Floats:
    """Centres by Ward's method: for many of them, quicker and tighter than k-means++."""
    cluster = AgglomerativeClustering(size).fit_predict(points)
    return pd.DataFrame(points).groupby(cluster).mean().to_numpy()


def _by_region(points: Floats, weight: Floats, size: int, seed: int) -> tuple[Ints, Floats]:
    """Split the points into a few regions, and give each its share of the clusters.

    Plain k-means compares every point with every centre, and both grow with the codes.
    """
    region, _ = _kmeans(points, weight, _BRANCHES, seed)
    room = np.bincount(region[~pd.DataFrame(points).duplicated()]) - 1
    spare = room.cumsum() * (size - len(room)) // room.sum()
    labels, centres = np.empty(len(points), np.int64), np.empty((0, points.shape[1]))
    for number, share in enumerate(1 + np.diff(spare, prepend=0)):
        inside = region == number
        cluster, own = _kmeans(points[inside], weight[inside], int(share), seed)
        labels[inside], centres = len(centres) + cluster, np.vstack([centres, own])
    return labels, centres
