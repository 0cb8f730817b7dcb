"""The study's neural network, with entity embeddings (Guo and Berkhahn, 2016) for codes."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from torch import Tensor, nn
from torch.nn import functional as F

from hiergraph.core.devices import seeded

_EPOCHS, _RATE = 25, 0.005
_CHUNK = 16_384


class Schedule(NamedTuple):
    """How long to train. The defaults are those of the study's network.

    Attributes
    ----------
    most_rows : int
        A large table needs fewer passes: training stops after about this many rows.
    steps : int
        The batches in one pass, as far as they then have from 32 to 1,024 rows.
    patience : int
        Training stops after this many passes without a lower validation loss.
    decay : bool
        Whether the rate falls to zero over the passes, which settles a short training.
    """

    most_rows: int = 3_000_000
    steps: int = 40
    patience: int = 3
    decay: bool = False


class _Head(NamedTuple):
    loss: Callable[[Tensor, Tensor], Tensor]
    inverse_link: Callable[[Tensor], Tensor]


_HEADS = {
    "binary": _Head(F.binary_cross_entropy_with_logits, torch.sigmoid),
    "multiclass": _Head(lambda out, y: F.cross_entropy(out, y.long()), partial(F.softmax, dim=1)),
    "regression": _Head(F.mse_loss, lambda out: out),
    "count": _Head(F.poisson_nll_loss, torch.exp),
}


class HalfDropout(nn.Module):
    """Dropout 0.5, with one random byte a unit. torch's own took half of the training time."""

    def forward(self, x: Tensor) -> Tensor:
        """The width of ``x`` is a multiple of 8."""
        if not self.training:
            return x
        words = torch.empty(x.numel() // 8, dtype=torch.int64).random_()
        return x * (words.view(torch.uint8) & 2).view(x.shape)


class EmbeddingMLP(nn.Module):
    """Features and code vectors, through layers of 128 and 64 with tanh and dropout 0.5."""

    def __init__(self, n_features: int, n_codes: Sequence[int], size: int, n_outputs: int) -> None:
        super().__init__()
        self.vectors = nn.ParameterList(0.05 * torch.randn(n + 1, size) for n in n_codes)
        self.layers = nn.Sequential(
            *(nn.Linear(n_features + size * len(n_codes), 128), nn.Tanh(), HalfDropout()),
            *(nn.Linear(128, 64), nn.Tanh(), HalfDropout()),
            nn.Linear(64, n_outputs),
        )

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        """(rows, n_features) and (rows, code columns) to (rows,) or (rows, classes) logits."""
        vectors = [F.embedding(codes[:, i], table) for i, table in enumerate(self.vectors)]
        return self.layers(torch.cat([features, *vectors], dim=1)).squeeze(1)


class NetworkModel:
    """Trains an :class:`EmbeddingMLP`, with the interface of the protocol's ``Trees``.

    The last ``len(n_codes)`` columns of ``X`` number the codes from 1, and 0 is "unknown". A random
    share ``unknown`` of the training rows is given 0, so that its vector is trained too.
    """

    def __init__(
        self,
        task: str,
        n_classes: int = 2,
        random_state: int = 0,
        *,
        n_codes: Sequence[int] = (),
        dimensions: int = 8,
        unknown: float = 0.0,
        schedule: Schedule | None = None,
    ) -> None:
        self.task, self.random_state, self.schedule = task, random_state, schedule or Schedule()
        self.n_outputs = n_classes if task == "multiclass" else 1
        self.n_codes, self.dimensions, self.unknown = n_codes, dimensions, unknown

    def fit(self, X: np.ndarray, y: Any, validation: tuple[np.ndarray, Any]) -> NetworkModel:
        """Train with Adam, and keep the epoch with the lowest loss on ``validation``."""
        self.scaler_ = make_pipeline(
            FunctionTransformer(np.arcsinh),
            SimpleImputer(add_indicator=True, keep_empty_features=True),
            StandardScaler(),
        ).set_output(transform="default")
        self.scaler_.fit(self._features(X))
        self.shift_, self.scale_ = (0.0, 1.0)
        if self.task == "regression":
            self.shift_, self.scale_ = float(np.mean(y)), float(np.std(y)) or 1.0
        features, codes, target = self._tensors(X, y)
        with seeded(self.random_state, torch.device("cpu")):
            codes = codes * (torch.rand(codes.shape) >= self.unknown)
            self.module_ = EmbeddingMLP(
                features.shape[1], self.n_codes, self.dimensions, self.n_outputs
            )
            train = features, codes, target
            self._train(self.module_, train, self._tensors(*validation), dropout=True)
        return self

    def vectors(
        self, X: np.ndarray, y: Any, validation: tuple[np.ndarray, Any]
    ) -> list[np.ndarray]:
        """Each column's vectors, learned anew from these rows alone under the fitted layers.

        They all start as the unknown vector. Since the layers stay, those of two calls line up.
        Dropout guards the layers, so here it would only add noise.
        """
        module = deepcopy(self.module_)
        module.layers.requires_grad_(False)
        for table in module.vectors:
            table.data = table.data[:1].repeat(len(table), 1)
        with seeded(self.random_state, torch.device("cpu")):
            self._train(module, self._tensors(X, y), self._tensors(*validation), dropout=False)
        return [table.detach().numpy().astype(np.float64) for table in module.vectors]

    def predict(self, X: np.ndarray) -> np.ndarray:
        mean = _HEADS[self.task].inverse_link(_logits(self.module_, *self._inputs(X)))
        return self.shift_ + self.scale_ * mean.numpy().astype(np.float64)

    def _train(
        self,
        module: EmbeddingMLP,
        train: tuple[Tensor, ...],
        validation: tuple[Tensor, ...],
        *,
        dropout: bool,
    ) -> None:
        features, codes, y = train
        most_rows, steps, patience, decay = self.schedule
        optimizer = torch.optim.Adam(module.parameters(), _RATE, fused=True)
        loss, history = _HEADS[self.task].loss, []
        batch = int(np.clip(len(y) // steps, 32, 1024))
        epochs = np.clip(most_rows // len(y), 1, _EPOCHS)
        for epoch in range(epochs):
            module.train(dropout)
            for step, rows in enumerate(torch.randperm(len(y)).split(batch)):
                done = (epoch + step * batch / len(y)) / epochs
                optimizer.param_groups[0]["lr"] = _RATE * float(1 - decay * done)
                optimizer.zero_grad()
                loss(module(features[rows], codes[rows]), y[rows]).backward()
                optimizer.step()
            history.append(loss(_logits(module, *validation[:2]), validation[2]).item())
            since_best = epoch - np.nanargmin(history)
            if since_best == 0:
                best = deepcopy(module.state_dict())
            elif since_best == patience:
                break
        module.load_state_dict(best)

    def _features(self, X: np.ndarray) -> np.ndarray:
        features = X[:, : X.shape[1] - len(self.n_codes)]
        return features if features.shape[1] else np.zeros((len(X), 1))

    def _inputs(self, X: np.ndarray) -> tuple[Tensor, Tensor]:
        features = torch.tensor(self.scaler_.transform(self._features(X)), dtype=torch.float32)
        return features, torch.tensor(X[:, X.shape[1] - len(self.n_codes) :], dtype=torch.long)

    def _tensors(self, X: np.ndarray, y: Any) -> tuple[Tensor, Tensor, Tensor]:
        target = torch.tensor((np.asarray(y) - self.shift_) / self.scale_, dtype=torch.float32)
        return *self._inputs(X), target


@torch.no_grad()
def _logits(module: EmbeddingMLP, features: Tensor, codes: Tensor) -> Tensor:
    module.eval()
    return torch.cat(list(map(module, features.split(_CHUNK), codes.split(_CHUNK), strict=True)))
