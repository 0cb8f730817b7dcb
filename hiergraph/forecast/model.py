"""A fitted model: its inputs, its network, and what is saved of them."""

from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch

from hiergraph.core.devices import seeded
from hiergraph.core.storage import State
from hiergraph.forecast.dates import Dates
from hiergraph.forecast.embedding import TreeEmbedding
from hiergraph.forecast.features import Features
from hiergraph.forecast.history import History
from hiergraph.forecast.layout import Layout
from hiergraph.forecast.networks import GRUNetwork, Head, Network, Reader, TransformerNetwork
from hiergraph.forecast.windows import Inputs, Windows

_SERIES_AT_ONCE = 1024


@dataclass
class Model:
    """Everything that turns a `History` into forecasts. Between calls it lives on the CPU."""

    kind: str
    width: int
    quantiles: list[float]
    sizes: dict[str, list[int]]  # by role, the dimensions of each category's embedding
    layout: Layout
    features: dict[str, Features]
    dates: Dates

    @property
    def outputs(self) -> list[str]:
        return ["forecast", *(f"forecast_q{100 * level:g}" for level in self.quantiles)]

    def initialise(self, dropout: float = 0.0, teacher_forcing: float = 0.0) -> None:
        """Give the model a network with random weights."""
        self.embeddings = {
            role: [
                TreeEmbedding(category.tree.parent, size)
                for category, size in zip(features.categories, self.sizes[role], strict=True)
            ]
            for role, features in self.features.items()
        }
        n_numbers = {role: len(features.channels) for role, features in self.features.items()}
        reader = Reader(self.embeddings, n_numbers, self.layout.patch, self.width, dropout)
        head = Head(reader, 1 + len(self.quantiles))
        self.network: Network = (
            GRUNetwork(reader, head, teacher_forcing)
            if self.kind == "gru"
            else TransformerNetwork(reader, head)
        )

    def windows(self, history: History, future: Inputs | None = None) -> Windows:
        first, last = (history.end - history.lengths).min(), history.end.max() + self.layout.horizon
        table = self.dates.table(history.clock.times(np.arange(first, last)))
        return history.windows(self.layout, self.features["dates"].encode(table), future)

    @torch.no_grad()
    def forecast(self, windows: Windows, device: torch.device) -> np.ndarray:
        """Shape (n_series, horizon, 1 + len(quantiles)), from the end of each series."""
        network, parts = deepcopy(self.network).to(device).eval(), []
        for first in range(0, len(windows.ends), _SERIES_AT_ONCE):
            series = np.arange(first, min(first + _SERIES_AT_ONCE, len(windows.ends)))
            batch, scaling = windows.gather(series, windows.ends[series], device)
            parts.append(scaling.undo(network(batch)[:, : self.layout.horizon].cpu().numpy()))
        forecasts = np.concatenate(parts)
        # Quantiles are learned apart, and sorting undoes any crossing.
        forecasts[..., 1:].sort(axis=-1)
        return forecasts

    def vectors(self, column: str) -> tuple[pd.DataFrame, np.ndarray]:
        """A column's embedding, a row per node indexed by its path, and which rows are leaves."""
        found = {
            category.name: (category, embedding)
            for role in ("dates", "future", "past", "static")
            for category, embedding in zip(
                self.features[role].categories, self.embeddings[role], strict=True
            )
        }
        if column not in found:
            raise ValueError(f"{column!r} has no embedding. Choose from {sorted(found)}.")
        category, embedding = found[column]
        paths = category.tree.paths(np.arange(len(category.tree)))
        levels = [level.to_pandas().fillna("") for level in paths]
        names = category.hierarchy.level_names(len(paths)) if len(paths) > 1 else [column]
        levels[0].iloc[0] = "(unseen)"
        index = pd.MultiIndex.from_arrays(levels, names=names)
        index = index if len(paths) > 1 else index.get_level_values(0)
        return pd.DataFrame(embedding.vectors().detach().numpy(), index), category.leaves

    def to_state(self) -> State:
        return {
            "kind": self.kind,
            "width": self.width,
            "levels": self.quantiles,
            "sizes": self.sizes,
            "layout": asdict(self.layout),
            "features": {role: features.to_state() for role, features in self.features.items()},
            "dates": self.dates.to_state(),
            "weights": {name: w.cpu().numpy() for name, w in self.network.state_dict().items()},
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        model = cls(
            state["kind"],
            state["width"],
            state["levels"],
            state["sizes"],
            Layout(**state["layout"]),
            {role: Features.from_state(features) for role, features in state["features"].items()},
            Dates.from_state(state["dates"]),
        )
        with seeded(0, torch.device("cpu")):
            model.initialise()
        model.network.load_state_dict({k: torch.tensor(v) for k, v in state["weights"].items()})
        return model
