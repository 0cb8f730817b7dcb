"""The loss and the training loop that both networks share."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from torch.optim.lr_scheduler import OneCycleLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from hiergraph.forecast.networks import Network
from hiergraph.forecast.windows import Windows

type Rates = tuple[float, float]  # encoder, decoder
type Check = dict[str, float]
_CHECKS = 10
# A panel's early stopping follows the noise of fewer values than this. A lone series is learned by
# heart so soon that any check is better than none.
_FEWEST_HELD_OUT = 100
_MOST_AT_ONCE = 1024
_SHORTENED = 0.1


def forecast_loss(
    outputs: Tensor, truth: Tensor, spread: Tensor, quantiles: Sequence[float]
) -> Tensor:
    """The loss of ``outputs`` (batch, horizon, 1 + len(quantiles)); NaN in ``truth`` is skipped.

    With errors ``e`` in spreads, a step costs ``(1 + δ)(sqrt(e² + δ²) − δ)``, where
    ``δ = 5 (spread / scale)³``. That is squared error for sparse demand, whose median is zero and
    useless, and absolute error for smooth series, whose outliers are accidents. A window costs
    ``sqrt(mean + (4 / horizon)²)``, which tempers windows that span a change of regime; the
    constant keeps short horizons from turning to the median. Quantiles add their pinball loss.
    """
    known = ~truth.isnan()
    counts = known.sum(dim=1)
    errors = (truth.nan_to_num()[..., None] - outputs) * (known / spread)[..., None]
    delta = 5 * spread**3
    steps = (1 + delta) * (torch.hypot(errors[..., 0], delta) - delta)
    windows = (steps.sum(dim=1) / counts.clamp(min=1) + (4 / truth.shape[1]) ** 2).sqrt()
    total = (windows * counts).sum()
    for i, level in enumerate(quantiles, 1):
        pinball = torch.maximum(level * errors[..., i], (level - 1) * errors[..., i])
        total = total + pinball.sum() / len(quantiles)
    return total / counts.sum().clamp(min=1)


def _favour_recent(average: Any, weights: Any, count: Any) -> None:
    """A moving average whose memory grows with training: about the last eighth of the steps."""
    get_ema_multi_avg_fn(int(count) / (int(count) + 8))(average, weights, count)


@dataclass
class Trainer:
    """Trains ``network`` on random windows, with torch's generators as the source of chance."""

    network: Network
    windows: Windows
    quantiles: Sequence[float]
    batch_size: int
    device: torch.device
    progress: bool

    def fit(self, rates: Rates, max_steps: int | None, patience: int | None) -> list[Check]:
        """Train on at most ``max_steps`` batches, and return the losses at each check.

        The panel's last ``horizon`` steps are held out, and training stops once their loss has
        not improved for ``patience`` checks. The best weights then go through a short second
        cycle on all steps: the latest ones matter most, and a cycle cut short ends on a high rate.
        """
        windows = self.windows
        stops = self._validation_stops()
        held_out = np.flatnonzero((windows.starts < stops) & (stops < windows.ends))
        too_few = len(stops) > 1 and (windows.ends - stops)[held_out].sum() < _FEWEST_HELD_OUT
        too_short = (stops - windows.starts).max() < 2 * windows.layout.horizon
        usual = int(np.clip((windows.ends - windows.starts).sum() // 20, 300, 1500))
        if patience is None or too_few or too_short or max_steps == 1:
            cycle = self._cycle(rates, max_steps or usual, windows.ends, "Training")
            return [check for check, _ in cycle]

        # The second cycle is at most a third as long as the first.
        first = usual if max_steps is None else 3 * max_steps // 4
        held_out = held_out[torch.randperm(len(held_out))[:_MOST_AT_ONCE].numpy()]
        checks: list[Check] = []
        best = 0
        for check, average in self._cycle(rates, first, stops, "Training"):
            checks.append(check)
            check["validation"] = replace(self, network=average)._evaluate(
                held_out, stops[held_out]
            )
            if check["validation"] <= checks[best]["validation"]:
                best, weights = len(checks) - 1, deepcopy(average.state_dict())
            elif len(checks) - 1 - best >= patience:
                break
        self.network.load_state_dict(weights)
        steps = int(max(checks[best]["step"] // 3, first // 8, 1))
        done = checks[-1]["step"]
        last = self._cycle((rates[0] / 3, rates[1] / 3), steps, windows.ends, "Finishing")
        return [*checks, *({**check, "step": done + check["step"]} for check, _ in last)]

    def find_rate(self) -> float:
        """A third of the rate at which loss is lowest as the rate grows (after Smith, 2017)."""
        weights = deepcopy(self.network.state_dict())
        probe = self.windows.draw(self.batch_size, self.windows.ends)
        optimizer, rates, losses = self._optimizer((0, 0)), np.geomspace(1e-5, 0.3, 50), []
        for rate in rates:
            for group in optimizer.param_groups:
                group["lr"] = float(rate)
            self._step(optimizer, self.windows.ends)
            losses.append(self._evaluate(*probe))
        self.network.load_state_dict(weights)
        return float(rates[np.nanargmin(losses)] / 3)

    def _validation_stops(self) -> np.ndarray:
        """Per series, its first row on or after one date, ``horizon`` before the panel's end."""
        windows = self.windows
        end = windows.date[windows.ends]
        later = (end - end.max() + windows.layout.horizon).clip(0)
        return np.maximum(windows.ends - later, windows.starts)

    def _cycle(
        self, rates: Rates, steps: int, stops: np.ndarray, title: str
    ) -> Iterator[tuple[Check, Any]]:
        """One cycle of the learning rate. Yields each check, and the network with averaged weights.

        The average does not jump about with the last few batches. The network takes it at the end.
        """
        optimizer = self._optimizer(rates)
        # The schedule divides by its warm-up, which has to be longer than one step.
        total = max(steps, 20)
        schedule = OneCycleLR(optimizer, list(rates), total, pct_start=0.1, cycle_momentum=False)
        bar, losses = range(1, steps + 1), []
        average = AveragedModel(self.network, self.device, multi_avg_fn=_favour_recent)
        for step in track(bar, title, console=Console(stderr=True)) if self.progress else bar:
            losses.append(self._step(optimizer, stops))
            schedule.step()
            average.update_parameters(self.network)
            if step == steps or len(losses) * _CHECKS >= steps:
                if not np.isfinite(loss := torch.stack(losses).mean().item()):
                    raise ValueError(
                        f"Training diverged at learning_rate={max(rates):g}. Lower it, or pass "
                        "learning_rate='find'."
                    )
                losses = []
                yield {"step": step, "training": loss, "validation": np.nan}, average.module
        self.network.load_state_dict(average.module.state_dict())

    def _optimizer(self, rates: Rates) -> torch.optim.Optimizer:
        network = self.network
        halves = [(network.reader, network.encoder), (network.decoder, network.head)]
        groups = [
            {"params": [p for part in half for p in part.parameters()], "lr": rate}
            for half, rate in zip(halves, rates, strict=True)
        ]
        return torch.optim.AdamW(groups, weight_decay=0.1, fused=True)

    def _step(self, optimizer: torch.optim.Optimizer, stops: np.ndarray) -> Tensor:
        series, origins = self.windows.draw(self.batch_size, stops)
        # Some windows lose their older history, so that new series are nothing new.
        kept = torch.randint(1, self.windows.layout.input_size + 1, (len(series),)).numpy()
        starts = np.where(torch.rand(len(series)).numpy() < _SHORTENED, origins - kept, 0)
        self.network.train()
        loss = self._loss(series, origins, np.maximum(starts, self.windows.starts[series]), stops)
        optimizer.zero_grad()
        loss.backward()
        clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def _evaluate(self, series: np.ndarray, origins: np.ndarray) -> float:
        self.network.eval()
        return self._loss(series, origins, None, self.windows.ends).item()

    def _loss(
        self, series: np.ndarray, origins: np.ndarray, starts: np.ndarray | None, stops: np.ndarray
    ) -> Tensor:
        batch, scaling = self.windows.gather(series, origins, self.device, starts)
        scaled = scaling.apply(self.windows.targets(origins, stops[series])).clip(-1e3, 1e3)
        truth = torch.from_numpy(scaled).to(self.device)
        spread = torch.from_numpy(scaling.spread).to(self.device, torch.float32)
        outputs = self.network(batch, truth if self.network.training else None)
        return forecast_loss(outputs[:, : truth.shape[1]], truth, spread, self.quantiles)
