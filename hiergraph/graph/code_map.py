"""The map of codes: t-SNE of their graph vectors, their clusters, and its picture."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import pairwise_distances, silhouette_samples

from hiergraph.core.outputs import staged_file

MOST_CODES = 2000
PALETTE = (
    *("#1f5fa8", "#e07b22", "#2a9d8f", "#c8372d", "#8a63bf", "#8c564b", "#e377c2", "#a8a81e"),
    *("#17becf", "#1d2733", "#8fb8e8", "#f7be81", "#7fd18b", "#f79a94", "#c5b0d5", "#c49c94"),
    *("#7b1f5e", "#f2d43d", "#1b6b2f", "#5c7080"),
)
TOP_LEVEL = "top level"
_CLUSTER_COUNTS = (2, 3, 5, 10, 20, 50)
_OTHER = "#d3d8de"


@dataclass(frozen=True)
class CodeMap:
    """Codes on a plane, and ways of grouping them.

    Attributes
    ----------
    points : DataFrame, indexed by code
        ``x``, ``y``, ``rows``, ``title`` and, given a target, ``rate``.
    groupings : DataFrame, indexed by code
        Each code's group under each grouping, such as "top level" or "10 clusters".
    scores : DataFrame, indexed by code
        Each code's silhouette under each grouping, among the vectors themselves.
    measure : str
        What ``rate`` is.
    n_distinct : int
        The number of distinct vectors among these codes.
    """

    points: pd.DataFrame
    groupings: pd.DataFrame
    scores: pd.DataFrame
    measure: str
    n_distinct: int

    @classmethod
    def of(
        cls,
        vectors: pd.DataFrame,
        codes: pd.DataFrame,
        groupings: pd.DataFrame | None = None,
        *,
        measure: str = "rate",
        random_state: int = 0,
    ) -> CodeMap:
        """Map the 2,000 codes with the most rows. All three frames are indexed by code.

        ``codes`` has ``rows``, and may have ``title``, ``rate`` and ``top level``. Without
        ``groupings``, the vectors are clustered by k-means at several k.
        """
        codes = codes.sort_index().nlargest(MOST_CODES, "rows")
        X = vectors.loc[codes.index].to_numpy(np.float64)
        n_distinct = len(np.unique(X, axis=0))
        if groupings is None:
            clusters = {
                f"{k} clusters": KMeans(k, n_init=3, random_state=random_state).fit_predict(X) + 1
                for k in _CLUSTER_COUNTS
                if k < n_distinct
            }
            groupings = pd.DataFrame(clusters, index=codes.index)
        groupings = codes.filter([TOP_LEVEL]).join(groupings).astype(str)
        distances = pairwise_distances(X)
        scores = {
            name: silhouette_samples(distances, groups, metric="precomputed")
            for name, groups in groupings.items()
            if 1 < groups.nunique() < len(groups)
        }
        tsne = TSNE(
            perplexity=min(30, (len(X) - 1) / 3), max_iter=500, angle=0.7, random_state=random_state
        )
        # Two distinct points, or one, need no layout, and t-SNE can't start from them.
        x, y = (tsne.fit_transform(X) if n_distinct > 2 else X[:, [0, -1]]).T
        points = codes.filter(["rows", "rate"]).assign(x=x, y=y, title=codes.get("title", ""))
        return cls(points, groupings, pd.DataFrame(scores, index=codes.index), measure, n_distinct)

    @property
    def caveat(self) -> str:
        """A sentence on dots that hide each other, if most do."""
        if 2 * self.n_distinct > len(self.points):
            return ""
        return (
            f"The other columns hardly tell these {len(self.points):,} codes apart: "
            f"they fall on {self.n_distinct:,} spot(s)."
        )

    @property
    def silhouettes(self) -> pd.Series:
        """The mean silhouette of each grouping."""
        return self.scores.mean()

    @property
    def top_level_silhouettes(self) -> pd.Series:
        """The mean silhouette of the 30 largest groups on the hierarchy's top level."""
        groups = self.scores[TOP_LEVEL].groupby(self.groupings[TOP_LEVEL])
        return groups.mean()[groups.size().nlargest(30).index].sort_values(ascending=False)

    @property
    def dot_sizes(self) -> pd.Series:
        """Diameters in points."""
        return 4 + 14 * np.sqrt(self.points["rows"] / self.points["rows"].max())

    @property
    def rate_range(self) -> tuple[float, float]:
        """The span of the colour scale, which the noisy rates of tiny codes must not set."""
        low, high = np.quantile(
            self.points["rate"], [0.02, 0.98], weights=self.points["rows"], method="inverted_cdf"
        )
        return float(low), float(high)

    def groups(self, grouping: str) -> Iterator[tuple[str, str, pd.Series]]:
        """The name, colour and members of the 20 largest groups, and of all the others as one."""
        if grouping not in self.groupings:
            raise ValueError(f"Can't colour by {grouping!r}. Choose from {[*self.groupings]}.")
        labels = self.groupings[grouping]
        largest = labels.value_counts().index[: len(PALETTE)]
        if not labels.isin(largest).all():
            yield "other", _OTHER, ~labels.isin(largest)
        in_order = sorted(largest, key=lambda name: name.zfill(8) if name.isdigit() else name)
        for name, colour in zip(in_order, PALETTE, strict=False):
            yield name, colour, labels == name

    def picture(self, title: str = "") -> Figure:
        """Up to six panels: the map coloured by rate, by top level and by cluster."""
        panels = [*self.points.filter(["rate"]), *self.groupings][:6] or [""]
        columns = min(len(panels), 3 if len(panels) > 4 else 2)
        n_rows = -(-len(panels) // columns)
        where = {"x": self.points["x"], "y": self.points["y"], "s": (0.6 * self.dot_sizes) ** 2}
        dots = pd.DataFrame(where)
        with rc_context({"text.parse_math": False, "font.size": 9}):
            figure = Figure(figsize=(5.2 * columns, 4.4 * n_rows), layout="constrained")
            figure.suptitle(f"{title}\n{self.caveat}".strip(), fontsize=13)
            for position, panel in enumerate(panels, 1):
                axes = figure.add_subplot(n_rows, columns, position, xticks=[], yticks=[])
                axes.spines[:].set_color(_OTHER)
                if panel in self.groupings:
                    groups = list(self.groups(panel))
                    for _, colour, members in groups:
                        axes.scatter(**dots[members], c=colour, lw=0)
                    if panel == TOP_LEVEL:
                        keys = [Patch(color=colour) for _, colour, _ in groups]
                        names = [shortened(name, 22) for name, _, _ in groups]
                        axes.legend(keys, names, loc=(1.02, 0.05), fontsize=7, frameon=False)
                    score = self.silhouettes.get(panel)
                    axes.set_title(panel if score is None else f"{panel}, silhouette {score:.2f}")
                elif panel:
                    low, high = self.rate_range
                    rates = axes.scatter(**dots, c=self.points["rate"], vmin=low, vmax=high, lw=0)
                    figure.colorbar(rates, shrink=0.7)
                    axes.set_title(self.measure)
                else:
                    axes.scatter(**dots)
        return figure

    def save(self, path: str | PathLike[str], title: str = "") -> None:
        """Write :meth:`picture` to a file."""
        with staged_file(path) as scratch:
            self.picture(title).savefig(scratch, dpi=100)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
