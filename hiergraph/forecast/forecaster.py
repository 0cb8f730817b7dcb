"""`Forecaster`: one network for all the series of a panel."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
lazy from matplotlib.figure import Figure

from hiergraph.core import storage
from hiergraph.core.devices import choose_device, seeded
from hiergraph.core.frames import Eager, as_list, examples, generator, read_frame
from hiergraph.forecast.arguments import (
    arguments_from_state,
    arguments_to_state,
    check_arguments,
)
from hiergraph.forecast.backtest import Backtest, rolling_origins
from hiergraph.forecast.dates import Dates
from hiergraph.forecast.embedding import embedding_size
from hiergraph.forecast.features import Features
from hiergraph.forecast.history import History
from hiergraph.forecast.importance import permutation_importance
from hiergraph.forecast.layout import Layout, season_lengths
from hiergraph.forecast.model import Model
from hiergraph.forecast.training import Trainer
from hiergraph.forecast.windows import Inputs
from hiergraph.series.categories import HierarchyLike, as_hierarchy
from hiergraph.series.ids import IdType, constant_columns, join_static, match_ids
from hiergraph.series.panel import Panel, read_panel
lazy from hiergraph.forecast.plots import plot_embeddings, plot_forecasts

_STATE_VERSION = 2


class Forecaster(BaseEstimator):
    """Forecast many series with one network and learned embeddings of their codes.

    A forecast depends on the trained weights, its own series up to the origin, and the declared
    known-future columns. Columns of the panel that are not declared are ignored.

    Parameters
    ----------
    horizon : int
        Steps to forecast after each series' last.
    freq : str or int, optional
        The step, as a pandas or Polars alias. By default it is inferred.
    model : {"gru", "transformer"}, default="gru"
    codes : mapping of str to Hierarchy, KMeansPyramid or None, optional
        Input columns to embed, with their hierarchies. Text is embedded without being listed;
        numbers only if listed. A code's vector is the sum over its ancestors, and an unseen code
        takes that of its nearest known ancestor, or else a trained "unseen" vector.
    past_columns, future_columns : sequence of str, optional
        Columns of the panel that are known up to the origin, and also over the horizon.
    quantiles : sequence of float, optional
        Levels to forecast too: 0.9 gives the column ``forecast_q90``.
    calendar : "auto", CalendarEncoder or None, default="auto"
        By default, the cycles that come round at least one and a half times in the panel.
    date_embeddings : "auto" or sequence of {"hour", "weekday", "month"}, default="auto"
    embedding_size : {"fastai", "sqrt", "half"} or int, default="fastai"
        For ``n`` codes, ``1.6 n^0.56``, ``sqrt(n)`` or ``n / 2``, rounded up and at most 50.
    input_size : int, optional
        Steps of history that are read; by default twice the horizon, or more if that is short.
    season_length : int, optional
        The season whose values are inputs; by default the longest of 52 weeks, a week and a day
        that the history holds.
    hidden_size : int, default=48
    dropout : float, default=0.1
    teacher_forcing : float, default=0.0
        The chance, in training, that the GRU's decoder is fed the truth of the steps before in
        place of its own forecast of them.
    learning_rate : float, pair of float or "find", default=0.006
        The peak of the one-cycle schedule; a pair is for the encoder and the decoder.
    max_steps : int, optional
        The most batches to train on; by default from 300 to 2,000, growing with the panel.
    batch_size : int, default=128
    patience : int or None, default=4
        Of ten checks on the panel's last ``horizon`` steps, how many in a row may fail to improve.
    fill : {"zero", "previous", "nan"}, optional
        What a skipped period or blank target becomes; ``"nan"`` shows it to the network as
        unknown. By default it is an error.
    merge : {"sum", "mean"}, optional
        How rows with the same id and time combine. By default they are an error.
    id_col, time_col, target_col : str, default="unique_id", "ds", "y"
    device : str, default="auto"
        ``"cpu"``, ``"cuda"`` or ``"cuda:1"``; by default a GPU where there is one.
    progress : bool, default=False
        Show a progress bar on standard error.
    random_state : int, RandomState or None, default=0

    Attributes
    ----------
    freq_ : str
    layout_ : Layout
        The ``input_size``, ``lag`` and ``patch`` in use.
    learning_rate_ : tuple of float
        The peak rates of the encoder and the decoder.
    losses_ : DataFrame
        ``step``, ``training`` and ``validation`` at each check.

    Examples
    --------
    >>> days = pd.date_range("2024-01-01", periods=70)
    >>> sales = pd.DataFrame({"unique_id": "tea", "ds": days, "y": [2, 2, 2, 2, 2, 9, 9] * 10})
    >>> forecaster = Forecaster(horizon=7, freq="D", max_steps=30, random_state=0).fit(sales)
    >>> forecaster.predict().query("forecast > 6")[["unique_id", "ds"]]
      unique_id         ds
    5       tea 2024-03-16
    6       tea 2024-03-17
    """

    def __init__(
        self,
        horizon: int,
        freq: str | int | None = None,
        model: str = "gru",
        *,
        codes: Mapping[str, HierarchyLike | None] | None = None,
        past_columns: Sequence[str] | None = None,
        future_columns: Sequence[str] | None = None,
        quantiles: Sequence[float] | None = None,
        calendar: Any = "auto",
        date_embeddings: Sequence[str] = "auto",
        embedding_size: str | int = "fastai",
        input_size: int | None = None,
        season_length: int | None = None,
        hidden_size: int = 48,
        dropout: float = 0.1,
        teacher_forcing: float = 0.0,
        learning_rate: float | Sequence[float] | str = 0.006,
        max_steps: int | None = None,
        batch_size: int = 128,
        patience: int | None = 4,
        fill: str | None = None,
        merge: str | None = None,
        id_col: str = "unique_id",
        time_col: str = "ds",
        target_col: str = "y",
        device: str = "auto",
        progress: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.horizon = horizon
        self.freq = freq
        self.model = model
        self.codes = codes
        self.past_columns = past_columns
        self.future_columns = future_columns
        self.quantiles = quantiles
        self.calendar = calendar
        self.date_embeddings = date_embeddings
        self.embedding_size = embedding_size
        self.input_size = input_size
        self.season_length = season_length
        self.hidden_size = hidden_size
        self.dropout = dropout
        self.teacher_forcing = teacher_forcing
        self.learning_rate = learning_rate
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.patience = patience
        self.fill = fill
        self.merge = merge
        self.id_col = id_col
        self.time_col = time_col
        self.target_col = target_col
        self.device = device
        self.progress = progress
        self.random_state = random_state

    def fit(self, panel: Any, static: Any = None) -> Self:
        """Train on a long pandas, Polars or Arrow frame.

        ``static`` is a frame with one row per id, or the names of columns of ``panel`` that are
        constant within a series. Columns in ``codes`` with no other role are static too.
        """
        check_arguments(self.get_params(deep=False))
        device = choose_device(self.device)
        series = self._read(panel, self.freq)
        if np.count_nonzero(~np.isnan(series.y)) <= len(series.ids):
            raise ValueError(
                f"No series has two values of {self.target_col!r}, so there is nothing to learn "
                f"from. Check that {self.id_col!r} names series, not rows."
            )
        model, history = self._prepare(panel, series, static)
        with seeded(self._seed(), device):
            model.initialise(self.dropout, self.teacher_forcing)
            windows = model.windows(history)
            network = model.network.to(device)
            trainer = Trainer(
                network, windows, model.quantiles, self.batch_size, device, self.progress
            )
            given = as_list(self.learning_rate)
            given = [trainer.find_rate()] if given == ["find"] else given
            rates = float(given[0]), float(given[-1])
            losses = trainer.fit(rates, self.max_steps, self.patience)
        network.cpu().zero_grad()
        self.model_, self.history_ = model, history.tail(model.layout.reach)
        self.learning_rate_, self.losses_ = rates, pd.DataFrame(losses)
        return self

    def predict(self, panel: Any = None, static: Any = None, future: Any = None) -> Any:
        """The next ``horizon`` steps of each series, sorted by id and time.

        Parameters
        ----------
        panel : DataFrame, optional
            The history to forecast from, new series included; by default the training panel.
        static : DataFrame, optional
            One row per id. Not needed for series of the training panel, nor if ``panel`` holds
            the static columns.
        future : DataFrame, optional
            Ids, times and the ``future_columns`` for every step to forecast.

        Returns
        -------
        DataFrame
            Ids, times, ``forecast`` and any quantiles, in the panel's kind of frame. ``forecast``
            is near the median for smooth series, and somewhat below the mean for sparse ones.
        """
        history = self._history(panel, static).tail(self.layout_.reach)
        model, horizon = self.model_, self.layout_.horizon
        self._refuse_blank(history, f"the last {self.layout_.reach:,} steps of series")
        needed, known = model.features["future"].columns, None
        if needed and future is not None:
            table = read_frame(future, [self.id_col, self.time_col, *needed], "The future table")
            rows = history.rows_ahead(table, self.time_col, horizon)
            known = model.features["future"].encode(rows)
        elif needed:
            raise ValueError(
                f"The model reads {needed} over the horizon. Pass future= with those columns, "
                f"{self.id_col!r} and {self.time_col!r}."
            )
        elif future is not None:
            raise ValueError(
                "future= was given, but the model reads no known-future columns. Name them in "
                "future_columns= and fit again."
            )
        values = model.forecast(model.windows(history, known), choose_device(self.device))
        columns = {name: values[..., i].ravel() for i, name in enumerate(model.outputs)}
        return history.frame(self.time_col, horizon, columns)

    def backtest(self, panel: Any, static: Any = None, *, n_origins: int = 3) -> Backtest:
        """Fit a copy before each of the panel's last ``n_origins`` horizons, and score it there."""
        check_arguments(self.get_params(deep=False))
        return rolling_origins(self, panel, self._read(panel, self.freq), static, n_origins)

    def importance(self, panel: Any, static: Any = None, *, n_repeats: int = 5) -> pd.DataFrame:
        """How much MAE on the panel's last ``horizon`` steps rises when an input is shuffled.

        Fit without those steps, or the result shows what was learned by heart. Returns ``input``,
        ``role``, ``mae_increase`` and its ``std`` over the repeats, largest first.
        """
        history, device = self._history(panel, static), choose_device(self.device)
        with seeded(self._seed(), device):
            return permutation_importance(self.model_, history, device, n_repeats)

    def embeddings(self, column: str) -> pd.DataFrame:
        """The vector of each code and ancestor, indexed by path; the first row is "(unseen)"."""
        check_is_fitted(self)
        return self.model_.vectors(column)[0]

    def plot_embeddings(self, column: str) -> Figure:
        """A t-SNE map of a column's codes, coloured by top level and by cluster."""
        check_is_fitted(self)
        return plot_embeddings(*self.model_.vectors(column), column)

    def plot(self, forecast: Any, panel: Any = None, *, ids: Any = None) -> Figure:
        """Draw a result of `predict` for ``ids``, by default the six largest series.

        ``panel`` gives the actual values, and may run into the horizon; by default it is the
        training panel.
        """
        check_is_fitted(self)
        series = self.history_ if panel is None else self._read(panel, self.freq_)
        table = read_frame(forecast, [self.id_col, self.time_col, *self.model_.outputs], "forecast")
        return plot_forecasts(table, series, self.time_col, self.model_, ids)

    @property
    def freq_(self) -> str:
        check_is_fitted(self)
        return str(self.history_.clock.freq)

    @property
    def layout_(self) -> Layout:
        check_is_fitted(self)
        return self.model_.layout

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file for `hiergraph.load`. It holds the latest values of each training series."""
        storage.write(path, "Forecaster", self.to_state())

    def to_state(self) -> storage.State:
        """The fitted forecaster as plain values and arrays."""
        check_is_fitted(self)
        roles = [self.model_.features[role] for role in ("static", "past", "future")]
        trained = {code.name: code.hierarchy for role in roles for code in role.categories}
        return {
            "version": _STATE_VERSION,
            "arguments": arguments_to_state(self.get_params(deep=False), trained),
            "model": self.model_.to_state(),
            "history": self.history_.to_state(),
            "learning_rate": self.learning_rate_,
            "losses": {name: values.to_numpy() for name, values in self.losses_.items()},
        }

    @classmethod
    def from_state(cls, state: storage.State) -> Self:
        """The forecaster that `to_state` described."""
        if state["version"] != _STATE_VERSION:
            raise ValueError(
                f"This Forecaster was saved as version {state['version']}, and this release reads "
                f"version {_STATE_VERSION}. Upgrade hiergraph, or fit the forecaster again."
            )
        self = cls(**arguments_from_state(state["arguments"]))
        self.model_ = Model.from_state(state["model"])
        self.history_ = History.from_state(state["history"])
        self.learning_rate_ = tuple(state["learning_rate"])
        self.losses_ = pd.DataFrame(state["losses"])
        return self

    def _seed(self) -> int:
        return int(generator(deepcopy(self.random_state)).integers(2**31))

    def _read(self, panel: Any, freq: Any) -> Panel:
        names = {"id_col": self.id_col, "time_col": self.time_col, "target_col": self.target_col}
        series = read_panel(panel, freq, fill=self.fill, merge=self.merge, **names)
        self._refuse_blank(series, "series")
        return series

    def _refuse_blank(self, series: Panel | History, what: str) -> None:
        firsts = series.lengths.cumsum() - series.lengths
        if (blank := np.logical_and.reduceat(np.isnan(series.y), firsts)).any():
            raise ValueError(
                f"Column {self.target_col!r} is blank throughout {what} "
                f"{examples(series.ids[blank])}, so they have no scale to forecast on. Drop them."
            )

    def _prepare(self, panel: Any, series: Panel, static: Any) -> tuple[Model, History]:
        """Settle the layout and learn the vocabularies."""
        codes = {name: as_hierarchy(source) for name, source in (self.codes or {}).items()}

        def with_ancestors(names: list[str]) -> list[str]:
            above = [column for name in names if name in codes for column in codes[name].columns]
            return list(dict.fromkeys([*above, *names]))

        past, future = as_list(self.past_columns), as_list(self.future_columns)
        table = read_frame(panel, with_ancestors(past + future))
        unplaced = [name for name in codes if name not in past + future]
        if static is None or isinstance(static, str | list | tuple):
            names = [*as_list(static), *unplaced]
            constants = constant_columns(series.ids, panel, with_ancestors([self.id_col, *names]))
        else:
            constants = join_static(series.ids, static)
            read_frame(constants.to_native(), with_ancestors(unplaced), "The static table")
            names = [name for name in constants.columns if name != self.id_col or name in codes]

        freq, longest = series.clock.freq, int(series.lengths.max())
        stamps = series.clock.times(np.arange(series.end.max()))
        dates = Dates.fit(stamps, freq, self.calendar, as_list(self.date_embeddings))
        days = dates.table(stamps)
        features = {
            "static": Features.fit(constants, names, codes),
            "past": Features.fit(table, past, codes),
            "future": Features.fit(table, future, codes),
            "dates": Features.fit(days, days.columns, {}),
        }
        sizes = {
            role: [embedding_size(len(c.leaves), self.embedding_size) for c in each.categories]
            for role, each in features.items()
        }
        seasons = as_list(self.season_length) or season_lengths(freq, self.horizon, longest)
        layout = Layout.choose(freq, self.horizon, longest, self.input_size, seasons)
        quantiles = sorted(set(map(float, as_list(self.quantiles))))
        model = Model(self.model, self.hidden_size, quantiles, sizes, layout, features, dates)
        return model, self._encode(table, series, features, features["static"].encode(constants))

    def _history(self, panel: Any, static: Any) -> History:
        """The series to forecast from, with the fitted encoding."""
        check_is_fitted(self)
        trained, features = self.history_, self.model_.features
        named = isinstance(static, str | list | tuple)
        if panel is None:
            static = None if named else static
            inputs = {**trained.inputs, "static": self._static(trained.ids, static)}
            return replace(trained, inputs=inputs)
        series = self._read(panel, self.freq_)
        table = read_frame(panel, features["past"].columns + features["future"].columns)
        columns = list(dict.fromkeys([self.id_col, *features["static"].columns]))
        if named or (static is None and set(columns) <= set(table.columns)):
            static = constant_columns(series.ids, panel, columns).to_native()
        return self._encode(table, series, features, self._static(series.ids, static))

    def _static(self, ids: pd.Index, static: Any) -> Inputs:
        features = self.model_.features["static"]
        if static is not None:
            read_frame(static, features.columns, "The static table")
            return features.encode(join_static(ids, static))
        trained = match_ids(self.history_.ids, ids)
        if (trained < 0).any():
            raise ValueError(
                f"Series {examples(ids[trained < 0])} are new. Pass static= with their "
                f"{features.columns}; a code may be blank or unseen."
            )
        return self.history_.inputs["static"].take(trained)

    def _encode(
        self, table: Eager, series: Panel, features: dict[str, Features], static: Inputs
    ) -> History:
        inputs = {
            role: features[role].encode(table).take(series.rows) for role in ("past", "future")
        }
        return History(
            series.ids,
            series.y,
            series.lengths,
            series.end,
            series.clock,
            {"static": static, **inputs},
            str(table.implementation),
            table[self.time_col].dtype == nw.Date,
            IdType.of(table[self.id_col]),
        )
