"""Learned vectors for codes, each the sum over its path in a tree."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

SIZE_RULES: dict[str, Callable[[int], float]] = {
    "fastai": lambda n: 1.6 * n**0.56,
    "sqrt": math.sqrt,
    "half": lambda n: (n + 1) // 2,
}


def embedding_size(n_codes: int, rule: str | int) -> int:
    """Dimensions for ``n_codes`` codes: a rule's answer up to 50, or ``rule`` itself."""
    if isinstance(rule, str):
        return min(50, math.ceil(SIZE_RULES[rule](max(n_codes, 1))))
    return rule


class TreeEmbedding(nn.Module):
    """``vector(node) = offset(node) + vector(parent)``. Node 0, the root, stands for unseen.

    In training, a share ``hide`` of the windows sees an ancestor in place of its code, so the
    network learns what to do with the vectors that new codes will get.
    """

    paths: Tensor

    def __init__(self, parents: np.ndarray, size: int, hide: float = 0.1) -> None:
        super().__init__()
        self.size, self.hide = size, hide
        self.offsets = nn.Parameter(0.1 * torch.randn(len(parents), size))
        # Row i lists node i, its parent, and so on, padded with the root.
        steps = [np.arange(len(parents))]
        while steps[-1].any():
            steps.append(parents[steps[-1]].clip(0))
        self.register_buffer("paths", torch.from_numpy(np.stack(steps, axis=1)), persistent=False)

    def vectors(self, nodes: Tensor | slice = slice(None)) -> Tensor:
        paths = self.paths[nodes]
        below_root = nn.functional.embedding(paths, self.offsets) * (paths > 0).unsqueeze(-1)
        return self.offsets[0] + below_root.sum(dim=-2)

    def forward(self, nodes: Tensor) -> Tensor:
        """(batch, steps) to (batch, steps, size)."""
        depth = self.paths.shape[1]
        if self.training and depth > 1:
            shape, device = (len(nodes), 1), nodes.device
            climb = torch.randint(1, depth, shape, device=device)
            nodes = self.paths[nodes, climb * (torch.rand(shape, device=device) < self.hide)]
        if nodes.numel() < len(self.paths):
            return self.vectors(nodes)
        return nn.functional.embedding(nodes, self.vectors())
