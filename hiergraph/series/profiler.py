"""`SeriesProfiler`: describe each series of a panel by its history."""

from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from hiergraph.core.frames import Eager, Floats, Ints, read_frame, with_features
from hiergraph.hierarchy.matching import Matcher
from hiergraph.hierarchy.rows import group_rows
from hiergraph.series import statistics
from hiergraph.series.borrowing import borrow, category_profiles
from hiergraph.series.categories import HierarchyLike, as_hierarchy
from hiergraph.series.ids import (
    IdType,
    constant_columns,
    join_static,
    match_ids,
    read_ids,
    with_id_type,
)
from hiergraph.series.panel import Panel, read_panel
from hiergraph.series.seasons import Seasons
from hiergraph.series.times import earlier_than, read_times


class SeriesProfiler(TransformerMixin, BaseEstimator):
    """Describe each series by 48 statistics of level, trend, seasonality and intermittency.

    A profile from :meth:`transform` summarises all history before ``cutoff``. Joined to rows of
    that same history it would leak their targets: give training rows their profile with
    :meth:`as_of`.

    Read more in the :doc:`user guide </docs/series>`.

    Parameters
    ----------
    freq : str or int, default=None
        The step between rows, which sets lags and periods. None infers it at :meth:`fit`.
    cutoff : timestamp or int, default=None
        Rows at or after it are ignored.
    window : int, default=None
        Use only each series' latest ``window`` steps. None uses all.
    hierarchy : Hierarchy or KMeansPyramid, default=None
        The tree of ``code``. With it, short and new series borrow from their category.
    code : str, default=None
        The column of the panel or of ``static`` that ``hierarchy`` reads. None is the id.
    min_history : int, default=None
        Steps of history from which a series borrows only what it leaves undefined. None is the
        fifth lag, which is a quarter of daily or weekly data.
    season_length : float, default=None
        Steps in the main season. None is a day, a week or a year, the shortest that fits.
    undefined : float, default=0.0
        The value of a statistic that a history does not define and can't borrow, such as the spread
        of one value. The column ``n_undefined`` flags such rows.
    fill : {"zero", "previous"}, default=None
        What a skipped period or a blank target inside a series becomes. None makes it an error.
    merge : {"sum", "mean"}, default=None
        How rows with the same id and time combine. None makes them an error.
    id_col : str, default="unique_id"
        The column that names each series.
    time_col : str, default="ds"
        The column of times.
    target_col : str, default="y"
        The column of values.

    Attributes
    ----------
    freq_ : str
        The step between rows.
    seasons_ : Seasons
        The lags and periods in use, in steps.
    features_ : list of str
        The names of the 48 statistics.
    min_history_ : int
        ``min_history``, or its default for this frequency.

    See Also
    --------
    CalendarEncoder : Features of the dates themselves.
    Forecaster : Forecasts the panel.

    Examples
    --------
    >>> import pandas as pd
    >>> from hiergraph import SeriesProfiler
    >>> days = pd.date_range("2024-01-01", periods=28)
    >>> sales = pd.DataFrame({"unique_id": "tea", "ds": days, "y": [0, 0, 0, 0, 0, 7, 7] * 4})
    >>> profile = SeriesProfiler().fit_transform(sales)
    >>> profile[["unique_id", "mean", "demand_interval", "seasonal_strength"]].round(2)
      unique_id  mean  demand_interval  seasonal_strength
    0       tea   2.0              3.5                1.0
    """

    def __init__(
        self,
        freq: str | int | None = None,
        *,
        cutoff: Any = None,
        window: int | None = None,
        hierarchy: HierarchyLike | None = None,
        code: str | None = None,
        min_history: int | None = None,
        season_length: float | None = None,
        undefined: float = 0.0,
        fill: str | None = None,
        merge: str | None = None,
        id_col: str = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
    ) -> None:
        self.freq = freq
        self.cutoff = cutoff
        self.window = window
        self.hierarchy = hierarchy
        self.code = code
        self.min_history = min_history
        self.season_length = season_length
        self.undefined = undefined
        self.fill = fill
        self.merge = merge
        self.id_col = id_col
        self.time_col = time_col
        self.target_col = target_col

    def fit(self, X: Any, y: Any = None, *, static: Any = None) -> Self:
        """Settle the frequency and, given a hierarchy, learn each category's profile.

        Parameters
        ----------
        X : DataFrame
            The panel, in long format: a row for each series and time.
        y : None
            Ignored: the values are in ``X``.
        static : DataFrame, default=None
            One row per id with the hierarchy's columns, unless ``X`` holds them. An id that only
            ``static`` lists is a new series, and gets its category's profile.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        if self.hierarchy is None:
            self._settle(self._read(X, self.freq, static)[1])
        else:
            self.fit_transform(X, static=static)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, static: Any = None) -> Any:
        """Fit, and return the profiles that :meth:`transform` would.

        Parameters
        ----------
        X : DataFrame
            The panel, in long format: a row for each series and time.
        y : None
            Ignored: the values are in ``X``.
        static : DataFrame, default=None
            One row per id with the hierarchy's columns, unless ``X`` holds them. An id that only
            ``static`` lists is a new series, and gets its category's profile.

        Returns
        -------
        DataFrame
            One row per series, sorted by id: the id and the 48 statistics.
        """
        table, panel = self._read(X, self.freq, static)
        self._settle(panel)
        return self._profile(table, panel, static, learn=True)

    def transform(self, X: Any, *, static: Any = None) -> Any:
        """Describe each series by its whole history before ``cutoff``.

        Categories lend what they learned at :meth:`fit`; an unseen one falls back on its nearest
        known ancestor.

        Parameters
        ----------
        X : DataFrame
            The panel, in long format: a row for each series and time.
        static : DataFrame, default=None
            One row per id with the hierarchy's columns, unless ``X`` holds them. An id that only
            ``static`` lists is a new series, and gets its category's profile.

        Returns
        -------
        DataFrame
            Of the same kind as ``X``. One row per series, sorted by id: the id and the 48
            statistics.
        """
        check_is_fitted(self)
        return self._profile(*self._read(X, self.freq_, static), static, learn=False)

    def as_of(
        self, X: Any, rows: Any = None, *, horizon: int = 1, every: int = 1, static: Any = None
    ) -> Any:
        """Give each row its series' profile as it was known ``horizon`` steps before.

        No later value reaches a row, from its own series or through its category: categories are
        learned anew for each date from the series in ``X``.

        Parameters
        ----------
        X : DataFrame
            The panel, in long format: a row for each series and time.
        rows : DataFrame, default=None
            Ids and times to profile, future ones too. None is ``X`` itself.
        horizon : int, default=1
            A row at step ``t`` sees history up to and including step ``t − horizon``.
        every : int, default=1
            Refresh profiles only every so many steps, counted from the panel's first. The cost is
            that of one :meth:`transform` per refresh.
        static : DataFrame, default=None
            One row per id with the hierarchy's columns, unless ``X`` holds them. An id that only
            ``static`` lists is a new series, and gets its category's profile.

        Returns
        -------
        DataFrame
            ``rows`` in their order, with the 48 statistics added.

        Examples
        --------
        >>> import pandas as pd
        >>> from hiergraph import SeriesProfiler
        >>> sales = pd.DataFrame({"unique_id": "tea", "ds": [1, 2, 3, 4], "y": [2, 4, 6, 8]})
        >>> SeriesProfiler().fit(sales).as_of(sales)["mean"].tolist()
        [0.0, 2.0, 3.0, 4.0]
        """
        check_is_fitted(self)
        check_scalar(horizon, "horizon", Integral, min_val=1)
        check_scalar(every, "every", Integral, min_val=1)
        table, panel = self._read(X, self.freq_, static)
        rows = read_frame(X if rows is None else rows, [self.id_col, self.time_col], "rows")
        times, stamps = read_times(rows[self.time_col])
        before = (panel.clock.steps(stamps, self.time_col) - horizon + 1) // every * every
        dates, date = np.unique(before.clip(0, panel.end.max()), return_inverse=True)
        member, ids = read_ids(rows[self.id_col])
        # One profile for each pair of a date and a series, in order of date.
        pair, pairs = pd.factorize(date[times] * len(ids) + member, sort=True)
        date, member = np.divmod(pairs, len(ids))
        if self.hierarchy is None:
            profiles = self._describe(panel, match_ids(panel.ids, ids)[member], dates[date])
        else:
            profiles = self._borrow_as_of(table, panel, static, ids, member, dates[date])
        return self._attach(rows, np.take(profiles.T, pair, axis=1))

    def vectors(self, profiles: Any) -> pd.DataFrame:
        """Turn profiles into vectors for ``KMeansPyramid(sizes, embedder=vectors)``.

        Each statistic becomes its rank among the series, from 0 to 1, so that none dominates. Of
        those in the target's unit only the mean is kept, or size would outvote behaviour.

        Parameters
        ----------
        profiles : DataFrame
            What :meth:`transform` returned.

        Returns
        -------
        pandas.DataFrame
            One row per series, indexed by id.
        """
        check_is_fitted(self)
        table = read_frame(profiles, [self.id_col, *self.features_], "The profile table")
        left_out = {*statistics.level_names(self.seasons_), *statistics.BOOKKEEPING, "trend_slope"}
        kept = [name for name in self.features_ if name == "mean" or name not in left_out]
        ranks = table[[self.id_col, *kept]].to_pandas().set_index(self.id_col).rank(pct=True)
        return ranks.fillna(0.5)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that :meth:`transform` returns.

        Parameters
        ----------
        input_features : None
            Ignored.

        Returns
        -------
        ndarray of str
            The id column and the 48 statistics.
        """
        check_is_fitted(self)
        return np.array([self.id_col, *self.features_], dtype=object)

    def _read(self, X: Any, freq: Any, static: Any) -> tuple[Eager, Panel]:
        """The whole frame, and the panel of its rows before the cutoff."""
        self._check(static)
        names = {"id_col": self.id_col, "time_col": self.time_col, "target_col": self.target_col}
        columns = list(names.values())
        table = past = read_frame(X, columns)
        if self.cutoff is not None:
            past = table[columns][np.flatnonzero(earlier_than(table[self.time_col], self.cutoff))]
        return table, read_panel(past, freq, fill=self.fill, merge=self.merge, **names)

    def _check(self, static: Any) -> None:
        for name in ("window", "min_history"):
            if (steps := getattr(self, name)) is not None:
                check_scalar(steps, name, Integral, min_val=1)
        if self.fill not in (None, "zero", "previous"):
            raise ValueError(f"fill={self.fill!r} is neither 'zero' nor 'previous'.")
        if self.season_length is not None and not self.season_length >= 2:
            raise ValueError(f"season_length={self.season_length!r} is less than two steps.")
        if not isinstance(self.hierarchy, HierarchyLike) and (
            self.hierarchy is not None or self.code is not None or static is not None
        ):
            raise ValueError(
                f"Borrowing from a category needs a Hierarchy, not {self.hierarchy!r}. Pass "
                "hierarchy=Hierarchy.from_columns([...]), or Hierarchy() for one flat code."
            )

    def _settle(self, panel: Panel) -> None:
        self.freq_ = str(panel.clock.freq)
        self.seasons_ = Seasons.of(panel.clock.freq, self.season_length)
        self.features_ = statistics.names(self.seasons_)
        self.min_history_ = self.min_history or self.seasons_.lags[4]
        self.hierarchy_ = as_hierarchy(self.hierarchy)

    def _profile(self, table: Eager, panel: Panel, static: Any, *, learn: bool) -> Any:
        ids = self._ids(table, panel, static)
        profiles = self._describe(panel, match_ids(panel.ids, ids), panel.end.max())
        if self.hierarchy is not None:
            codes = self._codes(table, static, ids)
            if learn:
                grouped = group_rows(codes, self._code, self.hierarchy_)
                self._matcher, nodes = Matcher.of(grouped), grouped.node
                self.categories_ = category_profiles(
                    profiles, grouped.tree, nodes, self.seasons_, self.min_history_
                )
            else:
                nodes = self._matcher.nodes(codes)
            categories = self.categories_[nodes]
            profiles = borrow(profiles, categories, self.seasons_, self.min_history_)
        return self._attach(_id_frame(ids, table), profiles.T)

    def _borrow_as_of(
        self, table: Eager, panel: Panel, static: Any, wanted: pd.Index, member: Ints, before: Ints
    ) -> Floats:
        """Borrowed profiles of ``wanted[member]`` before steps ``before``, which are sorted."""
        ids = _union(self._ids(table, panel, static), wanted)
        grouped = group_rows(self._codes(table, static, ids), self._code, self.hierarchy_)
        tree, nodes, series = grouped.tree, grouped.node, match_ids(panel.ids, ids)
        member = match_ids(ids, wanted)[member]
        dates, first = np.unique(before, return_index=True)
        members = np.split(member, first[1:])
        borrowed = []
        # Several dates at a time: enough to fill the blocks, few enough to bound the memory.
        batch = max(1, 100_000 // len(ids))
        for start in range(0, len(dates), batch):
            some = dates[start : start + batch]
            stack = self._describe(panel, np.tile(series, len(some)), some.repeat(len(ids)))
            for profiles, rows in zip(np.split(stack, len(some)), members[start:], strict=False):
                lent = category_profiles(profiles, tree, nodes, self.seasons_, self.min_history_)
                borrowed.append(
                    borrow(profiles[rows], lent[nodes[rows]], self.seasons_, self.min_history_)
                )
        return np.concatenate(borrowed)

    def _describe(self, panel: Panel, series: Ints, before: Any) -> Floats:
        length = panel.history(series, before)
        stop = panel.bounds[series] + length
        return statistics.describe(panel.y, stop, length.clip(0, self.window), self.seasons_)

    def _ids(self, table: Eager, panel: Panel, static: Any) -> pd.Index:
        """All series, with those that have no history yet."""
        ids = panel.ids if self.cutoff is None else read_ids(table[self.id_col])[1]
        if static is None:
            return ids
        listed = read_frame(static, [self.id_col], "The static table")[self.id_col]
        return _union(ids, read_ids(listed)[1])

    @property
    def _code(self) -> str:
        return self.code or self.id_col

    def _codes(self, table: Eager, static: Any, ids: pd.Index) -> Eager:
        """One row per id of the columns that the hierarchy reads."""
        columns = list(dict.fromkeys([self.id_col, *self.hierarchy_.columns, self._code]))
        if static is not None:
            return join_static(ids, read_frame(static, columns, "The static table"))
        return constant_columns(ids, table, columns) if columns[1:] else _id_frame(ids, table)

    def _attach(self, table: Eager, values: Floats) -> Any:
        values[np.isnan(values)] = self.undefined
        return with_features(table, self.features_, values).to_native()


def _union(ids: pd.Index, others: pd.Index) -> pd.Index:
    new = others[match_ids(ids, others) < 0]
    if not len(new):
        return ids
    if {ids.dtype.kind, new.dtype.kind} <= {"i", "u"} and (new.astype(ids.dtype) == new).all():
        new = new.astype(ids.dtype)
    return read_ids(nw.from_native(ids.append(new).to_series(), series_only=True))[1]


def _id_frame(ids: pd.Index, like: Eager) -> Eager:
    # From objects, Arrow makes its usual type of text, not the large one.
    values = ids.astype(object) if like.implementation.is_pyarrow() and ids.dtype == "str" else ids
    id_type = IdType.of(like[str(ids.name)])
    return with_id_type(pd.DataFrame({ids.name: values}), id_type, str(like.implementation))
