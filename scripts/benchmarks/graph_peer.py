"""Deep Graph Infomax as PyTorch Geometric's examples train it, and `hiergraph build` on that.

python scripts/benchmarks/graph_peer.py loans.parquet
"""

import sys

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import QuantileTransformer
from torch_geometric.nn import DeepGraphInfomax, Linear, MeanAggregation


def stock_infomax(features: pd.DataFrame, codes: pd.Series) -> np.ndarray:
    """The codes' vectors, from the same model with all messages passed in every epoch."""
    x = torch.tensor(QuantileTransformer().fit_transform(features), dtype=torch.float32)
    index, distinct = pd.factorize(codes)
    row, code = torch.arange(len(x)), torch.tensor(index)

    class Encoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            # The parts of SAGEConv, whose constructor fails on Python 3.15.
            self.aggregate, self.linear = MeanAggregation(), Linear(x.shape[1], 8)

        def forward(self, x):
            return self.linear(self.aggregate(x[row], code, dim_size=len(distinct))).tanh()

    model = DeepGraphInfomax(
        8, Encoder(), lambda z, _: z.mean(0).sigmoid(), lambda x: x[torch.randperm(len(x))]
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        model.loss(*model(x)).backward()
        optimizer.step()
    return model.encoder(x).detach().numpy()


def build(file: str) -> None:
    """Cluster the vectors at the sizes of the code's levels, and draw each level on their map."""
    loans = pd.read_parquet(file)
    vectors = stock_infomax(loans.drop(columns=["code", "y"]), loans["code"])
    table, figure = loans[["code"]].drop_duplicates(), Figure((10, 9))
    x, y = TSNE().fit_transform(vectors).T
    for digits, axes in zip(range(2, 6), figure.subplots(2, 2).flat, strict=True):
        size = table["code"].str[:digits].nunique()
        table[size] = KMeans(size).fit_predict(vectors)
        axes.scatter(x, y, c=table[size])
        axes.set_title(f"{silhouette_score(vectors, table[size]):.2f}")
    table.to_csv("peer.csv")
    figure.savefig("peer.png")


if __name__ == "__main__":
    build(sys.argv[1])
