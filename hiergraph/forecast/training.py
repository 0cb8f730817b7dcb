"""The loss and the training loop that both networks share."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from sklearn.utils import gen_batches
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim.lr_scheduler import OneCycleLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from hiergraph.forecast.networks import Network
from hiergraph.forecast.quantiles import LEVELS
from hiergraph.forecast.windows import Windows

type Rates = tuple[float, float]  # encoder, decoder
type Check = dict[str, float]
_CHECKS = 10
_BATCHES_HELD_OUT = 8
_SHORTENED = 0.1
# Over fewer steps than this, one large sale would pass for a change of regime.
_FEWEST_STEPS = 14
_USUAL_MISS = 0.3


def forecast_loss(outputs: Tensor, truth: Tensor, unit: Tensor) -> tuple[Tensor, Tensor]:
    """The loss of ``outputs`` (batch, horizon, 1 + len(LEVELS)), and its quantiles' part.

    Errors count in each series' ``unit``, and NaN in ``truth`` is skipped. The quantiles have the
    pinball loss. The mean has the squared error, up to six of the standard deviations that the
    quantiles imply. From there it grows in a line (Huber, 1964), so an accident pulls no harder
    than a large sale, while a peak that the inputs announce is learned in full.
    """
    known = ~truth.isnan()
    errors = (truth.nan_to_num()[..., None] - outputs) * (known / unit)[..., None]
    levels = torch.tensor(LEVELS, device=outputs.device)
    pinball = (errors[..., 1:] * (levels - (errors[..., 1:] < 0).float())).sum()
    deviation = ((outputs[..., -1] - outputs[..., 1]).detach() / (4 * unit)).clamp(min=0)
    size = errors[..., 0].abs()
    inside = torch.minimum(size, 6 * (deviation + 0.3))
    count = known.sum().clamp(min=1)
    # A window that is off on most of its steps has met a change of regime, and counts for less.
    misses, n_steps = errors[..., 0].detach(), known.sum(dim=1).clamp(min=_FEWEST_STEPS)
    lasting = misses.clamp(-1, 1).sum(dim=1).abs() / n_steps > _USUAL_MISS
    missed = lasting * misses.clamp(-4, 4).sum(dim=1).abs() / n_steps
    squared = (inside * (size - inside / 2)).sum(dim=1) / (missed / _USUAL_MISS).clamp(min=1)
    return (squared.sum() + pinball) / count, (pinball / count).detach()


def _favour_recent(average: Any, weights: Any, count: Any) -> None:
    """A moving average whose memory grows with training: about the last eighth of the steps."""
    get_ema_multi_avg_fn(int(count) / (int(count) + 8))(average, weights, count)


@dataclass
class Trainer:
    """Trains ``network`` on random windows, with torch's generators as the source of chance."""

    network: Network
    windows: Windows
    batch_size: int
    device: torch.device
    progress: bool
    checks: list[Check] = field(default_factory=list)

    def learn(self, rates: Rates, steps: int, cut: int, patience: int | None) -> int:
        """Train on the dates before ``cut``, and keep the weights that do best on the later ones.

        Training stops after ``patience`` checks with no gain. Returns the batches that were kept.
        """
        windows = self.windows
        stops = windows.rows_at(cut).clip(windows.starts, windows.ends)
        judged = patience and (stops < windows.ends).any()
        count = _BATCHES_HELD_OUT * self.batch_size
        held_out = windows.draw(count, windows.ends, cut) if judged else None
        best = 0
        for average in self._cycle(rates, steps, stops, 0, "Training"):
            checks = self.checks
            if held_out:
                checks[-1]["validation"] = replace(self, network=average)._evaluate(*held_out)
            if not checks[-1]["validation"] > checks[best]["validation"]:
                best, weights = len(checks) - 1, deepcopy(average.state_dict())
            elif len(checks) - 1 - best == patience:
                break
        self.network.load_state_dict(weights)
        return int(self.checks[best]["step"])

    def finish(self, rates: Rates, steps: int, cut: int) -> None:
        """A short, gentle cycle on all dates. A part of each batch is of those from ``cut`` on.

        The latest dates matter most, and a cycle that was cut short ended on a high rate.
        """
        since = cut - self.windows.layout.horizon
        gentle = rates[0] / 3, rates[1] / 3
        for average in self._cycle(gentle, steps, self.windows.ends, since, "Finishing"):
            weights = average.state_dict()
        self.network.load_state_dict(weights)

    def find_rate(self) -> float:
        """A third of the rate at which loss is lowest as the rate grows (after Smith, 2017)."""
        weights = deepcopy(self.network.state_dict())
        probe = self.windows.draw(self.batch_size, self.windows.ends)
        optimizer, rates, losses = self._optimizer((0, 0)), np.geomspace(1e-5, 0.3, 50), []
        for rate in rates:
            for group in optimizer.param_groups:
                group["lr"] = float(rate)
            self._step(optimizer, self.windows.ends, 0)
            losses.append(self._evaluate(*probe))
        self.network.load_state_dict(weights)
        return float(rates[np.nanargmin(losses)] / 3)

    def _cycle(
        self, rates: Rates, steps: int, stops: np.ndarray, since: int, title: str
    ) -> Iterator[Any]:
        """One cycle of the learning rate. At each check, yields the network with averaged weights.

        The average does not jump about with the last few batches.
        """
        optimizer = self._optimizer(rates)
        # The schedule divides by its warm-up, which has to be longer than one step.
        total = max(steps, 20)
        schedule = OneCycleLR(optimizer, list(rates), total, pct_start=0.1, cycle_momentum=False)
        bar, losses = range(1, steps + 1), []
        done = self.checks[-1]["step"] if self.checks else 0
        average = AveragedModel(self.network, self.device, multi_avg_fn=_favour_recent)
        for step in track(bar, title, console=Console(stderr=True)) if self.progress else bar:
            losses.append(self._step(optimizer, stops, since))
            schedule.step()
            average.update_parameters(self.network)
            if step == steps or len(losses) * _CHECKS >= steps:
                if not np.isfinite(loss := torch.stack(losses).mean().item()):
                    raise ValueError(
                        f"Training diverged at a learning_rate of {max(rates):g}. Lower it, or "
                        "pass network={'learning_rate': 'find'}."
                    )
                losses = []
                self.checks.append({"step": done + step, "training": loss, "validation": np.nan})
                yield average.module

    def _optimizer(self, rates: Rates) -> torch.optim.Optimizer:
        network = self.network
        halves = [(network.reader, network.encoder), (network.decoder, network.head)]
        groups = [
            {"params": [p for part in half for p in part.parameters()], "lr": rate}
            for half, rate in zip(halves, rates, strict=True)
        ]
        return torch.optim.AdamW(groups, weight_decay=0.1, fused=True)

    def _step(self, optimizer: torch.optim.Optimizer, stops: np.ndarray, since: int) -> Tensor:
        windows, recent = self.windows, self.batch_size // 4 * (since > 0)
        drawn = windows.draw(recent, stops, since), windows.draw(self.batch_size - recent, stops)
        series, origins = np.hstack(drawn)
        # Some windows lose their older history, so that new series are nothing new.
        kept = torch.randint(1, windows.layout.input_size + 1, (len(series),)).numpy()
        starts = np.where(torch.rand(len(series)).numpy() < _SHORTENED, origins - kept, 0)
        self.network.train()
        loss, pinball = self._loss(
            series, origins, np.maximum(starts, windows.starts[series]), stops
        )
        optimizer.zero_grad()
        loss.backward()
        clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        optimizer.step()
        return pinball

    @torch.no_grad()
    def _evaluate(self, series: np.ndarray, origins: np.ndarray) -> float:
        self.network.eval()
        parts = gen_batches(len(series), 2 * self.batch_size)
        losses = [self._loss(series[at], origins[at], None, self.windows.ends)[1] for at in parts]
        return torch.stack(losses).mean().item()

    def _loss(
        self, series: np.ndarray, origins: np.ndarray, starts: np.ndarray | None, stops: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        batch, scaling = self.windows.gather(series, origins, self.device, starts)
        scaled = scaling.apply(self.windows.calm_targets(series, origins, stops[series]))
        truth = torch.from_numpy(scaled.clip(-1e3, 1e3)).to(self.device)
        # A unit that had seen the targets would discount the high ones, and lower the mean.
        noise = self.windows.noise(origins)[:, None] / np.where(
            scaling.scale, scaling.scale, np.inf
        )
        unit = torch.from_numpy(noise.clip(scaling.spread / 2, 1e3)).to(self.device, torch.float32)
        outputs = self.network(batch, truth if self.network.training else None)
        return forecast_loss(outputs[:, : truth.shape[1]], truth, unit)
