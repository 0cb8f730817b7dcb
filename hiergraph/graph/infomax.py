"""Deep Graph Infomax (Veličković et al., 2019) on the graph of rows and codes. Needs torch."""

import warnings

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from hiergraph.core.devices import choose_device, seeded
from hiergraph.core.frames import Floats, Ints

with warnings.catch_warnings():
    # PyTorch Geometric scripts two classes of its pooling layers as it loads. Neither is used here.
    warnings.filterwarnings("ignore", "`torch.jit.script`", FutureWarning)
    from torch_geometric.data import HeteroData
    from torch_geometric.nn import DeepGraphInfomax, Linear, MeanAggregation

EDGE = ("row", "has", "code")


class CodeEncoder(torch.nn.Module):
    """One mean-aggregating GraphSAGE layer with tanh. Codes carry nothing of their own.

    It is built from the parts of ``SAGEConv``, whose constructor fails on Python 3.15.
    """

    def __init__(self, n_features: int, dimensions: int) -> None:
        super().__init__()
        self.aggregate, self.linear = MeanAggregation(), Linear(n_features, dimensions)

    def forward(self, means: Tensor) -> Tensor:
        """From each code's aggregated rows (n_codes, n_features) to (n_codes, dimensions)."""
        return self.linear(means).tanh()

    def pass_messages(self, graph: HeteroData) -> Tensor:
        """The same from the graph itself, which costs a pass over every row."""
        row, code = graph[EDGE].edge_index
        return self(self.aggregate(graph["row"].x[row], code, dim_size=graph["code"].num_nodes))

    def reset_parameters(self) -> None:
        # Orthogonal, so that the units start out on different directions of the features.
        torch.nn.init.orthogonal_(self.linear.weight)
        torch.nn.init.zeros_(self.linear.bias)


class Infomax(DeepGraphInfomax):
    def loss(self, pos_z: Tensor, neg_z: Tensor, summary: Tensor) -> Tensor:
        """From logits, so that a confidently wrong score still has a gradient."""
        real, corrupted = (self.discriminate(z, summary, sigmoid=False) for z in (pos_z, neg_z))
        return softplus(-real).mean() + softplus(corrupted).mean()


def bipartite_graph(features: Floats, code: Ints, codes: list[str], blanks: int) -> HeteroData:
    """Rows with ``features`` and an edge to their ``code``, then ``blanks`` zero rows a code."""
    padding = np.repeat(np.arange(len(codes)), blanks)
    graph = HeteroData()
    x = np.vstack([features, np.zeros((len(padding), features.shape[1]))])
    graph["row"].x = torch.from_numpy(x)
    graph["code"].num_nodes, graph["code"].label = len(codes), codes
    graph[EDGE].edge_index = torch.from_numpy(
        np.stack([np.arange(len(x)), np.append(code, padding)])
    )
    return graph


def train(
    means: Floats,
    noise: Floats,
    *,
    dimensions: int,
    epochs: int,
    learning_rate: float,
    device: str,
    seed: int,
) -> dict[str, Floats]:
    """The weights of a model trained on the codes' mean features, and its loss by epoch.

    A mean followed by a linear map is a linear map of the mean, so the rows are aggregated once,
    not in every epoch. Shuffling each feature over the rows would leave a code's mean close to
    normal with the standard deviation ``noise``, so corruptions are drawn as that.
    """
    place = choose_device(device)
    real = torch.as_tensor(means, device=place)
    # Sorted, since a corruption depends on nothing but a code's size: row order can't matter.
    scale = torch.as_tensor(np.sort(noise)[:, None], device=place)
    rng = np.random.default_rng(seed)
    pool = torch.as_tensor(rng.standard_normal((len(means) + 4096, means.shape[1])), device=place)
    starts = iter(rng.integers(4096, size=epochs).tolist())

    def corrupt(_: Tensor) -> Tensor:
        start = next(starts)
        return pool[start : start + len(means)] * scale

    with seeded(seed, place), torch.enable_grad():
        encoder = CodeEncoder(means.shape[1], dimensions)
        model = Infomax(dimensions, encoder, lambda z, _: z.mean(dim=0).sigmoid(), corrupt)
        model.to(place, torch.float64)
        optimizer = torch.optim.Adam(model.parameters(), learning_rate, fused=real.is_cpu or None)
        losses = []
        for _ in range(epochs):
            optimizer.zero_grad()
            loss = model.loss(*model(real))
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    layer = encoder.linear
    critic = model.weight @ encoder(real).mean(dim=0).sigmoid()
    learned = {
        "weight": layer.weight,
        "bias": layer.bias,
        "critic": critic,
        "loss": torch.stack(losses),
    }
    return {name: tensor.detach().cpu().numpy() for name, tensor in learned.items()}
