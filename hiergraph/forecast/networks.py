"""The two networks. They read and write patches, runs of steps such as the days of a week."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from hiergraph.forecast.embedding import TreeEmbedding
from hiergraph.forecast.layout import Layout
from hiergraph.forecast.windows import N_LAST_YEAR, N_SUMMARIES, WindowBatch


class Tokens(NamedTuple):
    history: Tensor  # (batch, input patches, width)
    future: Tensor  # (batch, horizon patches, width)
    steps: Tensor  # (batch, horizon patches, patch, features): what is known of each step
    context: Tensor  # (batch, 1, width)


class Reader(nn.Module):
    """Embeds a batch's codes and turns it into one token per patch."""

    def __init__(
        self,
        embeddings: dict[str, list[TreeEmbedding]],
        n_numbers: dict[str, int],
        layout: Layout,
        width: int,
        dropout: float,
    ) -> None:
        super().__init__()
        patch, self.dates_in_patch = layout.patch, layout.patch // layout.date_stride
        self.patch, self.width = patch, width
        widths = {role: n + sum(e.size for e in embeddings[role]) for role, n in n_numbers.items()}
        self.step_width = N_LAST_YEAR + widths["future"] + widths["dates"]
        self.embeddings = nn.ModuleDict({k: nn.ModuleList(v) for k, v in embeddings.items()})
        self.context = nn.Linear(N_SUMMARIES + widths["static"], width)
        of_step = 2 + widths["past"] + N_LAST_YEAR + widths["future"]
        self.history = nn.Linear(patch * of_step + self.dates_in_patch * widths["dates"], width)
        self.future = nn.Linear(patch * self.step_width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, batch: WindowBatch) -> Tokens:
        inputs = {
            role: [batch.numbers[role]]
            + [embed(batch.nodes[role][..., i]) for i, embed in enumerate(embeddings.children())]
            for role, embeddings in self.embeddings.items()
        }
        size = batch.history.shape[1]
        if batch.usual:
            seen = batch.history[..., 1:]
            inputs["future"] = [_as_usual(each, seen) for each in inputs["future"]]
        known = torch.cat([batch.last_year, *inputs["future"]], dim=-1)
        horizon = known.shape[1] - size
        before, after = known.tensor_split([size], dim=1)
        earlier, later = torch.cat(inputs["dates"], dim=-1).tensor_split([-horizon], dim=1)
        before = torch.cat([batch.history, *inputs["past"], before], dim=-1)
        history = [_runs(before, self.patch), _runs(earlier, self.dates_in_patch)]
        steps = self.patches(torch.cat([after, later], dim=-1))
        context = self.context(torch.cat([batch.summary[:, None], *inputs["static"]], dim=-1))
        context = self.dropout(context)
        return Tokens(
            self.history(torch.cat(history, dim=-1)) + context,
            self.future(steps.flatten(2)) + context,
            steps,
            context,
        )

    def patches(self, steps: Tensor) -> Tensor:
        """(batch, steps, features) to (batch, patches, patch, features), padded at the end."""
        if short := -steps.shape[1] % self.patch:
            steps = nn.functional.pad(steps, (0, 0, 0, short))
        return steps.unflatten(1, (-1, self.patch))


def _runs(steps: Tensor, size: int) -> Tensor:
    """(batch, steps, features) to (batch, runs, size · features), padded at the start."""
    if short := -steps.shape[1] % size:
        steps = nn.functional.pad(steps, (0, 0, short, 0))
    return steps.reshape(len(steps), steps.shape[1] // size, size * steps.shape[2])


def _as_usual(steps: Tensor, known: Tensor) -> Tensor:
    """``steps`` with those of the horizon at the mean of the earlier ones that are ``known``."""
    before, after = steps.tensor_split([known.shape[1]], dim=1)
    mean = (before * known).sum(dim=1, keepdim=True) / known.sum(dim=1, keepdim=True).clamp(min=1)
    return torch.cat([before, mean.expand_as(after)], dim=1)


class Head(nn.Module):
    """Forecasts a patch's steps from the decoder's state and from what is known of each step."""

    def __init__(self, reader: Reader, n_outputs: int) -> None:
        super().__init__()
        width = reader.width
        self.state = nn.Linear(width, width)
        self.step = nn.Linear(reader.step_width, width)
        self.output = nn.Linear(width, n_outputs)
        self.direct = nn.Linear(width, reader.patch + 3)

    def forward(self, state: Tensor, steps: Tensor) -> Tensor:
        """(..., width) and (..., patch, features) to (..., patch, n_outputs)."""
        hidden = torch.relu(self.step(steps) + self.state(state).unsqueeze(-2))
        level, trust = self.direct(state).split([steps.shape[-2], 3], dim=-1)
        # The state decides how much of last year to repeat, however large its peaks were.
        repeated = (steps[..., :3] * trust.unsqueeze(-2)).sum(dim=-1)
        return self.output(hidden) + (level + repeated).unsqueeze(-1)


class GRUNetwork(nn.Module):
    """Sequence to sequence: the decoder is fed its forecast of the patch before."""

    def __init__(self, reader: Reader, head: Head, teacher_forcing: float) -> None:
        super().__init__()
        width = reader.width
        self.reader, self.head, self.teacher_forcing = reader, head, teacher_forcing
        self.encoder = nn.GRU(width, width, batch_first=True)
        self.decoder = nn.GRUCell(width + reader.patch, width)

    def forward(self, batch: WindowBatch, truth: Tensor | None = None) -> Tensor:
        """(batch, padded horizon, n_outputs). ``truth`` is (batch, horizon), NaN if unknown."""
        tokens = self.reader(batch)
        states, last = self.encoder(tokens.history)
        state = last[0]
        context = tokens.context[:, 0] + states.mean(dim=1)
        previous = batch.history[:, -self.reader.patch :, 0]
        forecasts = []
        for i, (token, steps) in enumerate(
            zip(tokens.future.unbind(1), tokens.steps.unbind(1), strict=True)
        ):
            if i and truth is not None and self.teacher_forcing:
                actual = self.reader.patches(truth.unsqueeze(-1))[:, i - 1, :, 0]
                forced = torch.rand_like(actual[:, :1]) < self.teacher_forcing
                previous = torch.where(forced & ~actual.isnan(), actual, previous)
            state = self.decoder(torch.cat([token, previous], dim=-1), state)
            forecasts.append(self.head(state + context, steps))
            previous = forecasts[-1][..., 0].detach()
        return torch.cat(forecasts, dim=1)


class TransformerNetwork(nn.Module):
    """Self-attention over the history; the horizon's patches attend to the result."""

    def __init__(self, reader: Reader, head: Head) -> None:
        super().__init__()
        self.reader, self.head = reader, head
        shape = (reader.width, 4, 2 * reader.width, 0.0)
        self.encoder = nn.TransformerEncoderLayer(*shape, batch_first=True, norm_first=True)
        self.decoder = nn.TransformerDecoderLayer(*shape, batch_first=True, norm_first=True)

    def forward(self, batch: WindowBatch, truth: Tensor | None = None) -> Tensor:
        """(batch, padded horizon, n_outputs). All patches come at once, so ``truth`` is unused."""
        tokens = self.reader(batch)
        n_before = tokens.history.shape[1]
        places = torch.arange(-n_before, tokens.future.shape[1], device=tokens.future.device)
        positions = positional_encoding(places, self.reader.width)
        memory = self.encoder(tokens.history + positions[:n_before])
        states = self.decoder(tokens.future + positions[n_before:], memory)
        return self.head(states, tokens.steps).flatten(1, 2)


type Network = GRUNetwork | TransformerNetwork


def positional_encoding(places: Tensor, width: int) -> Tensor:
    """Sines and cosines of ``place / 100^(2i / width)`` (after Vaswani et al., 2017)."""
    angles = places[:, None] / 100 ** (torch.arange(0, width, 2, device=places.device) / width)
    return torch.cat([angles.sin(), angles.cos()], dim=-1)
