"""Draw the t-SNE map of NAICS codes, coloured by default rate, by sector and by cluster.

python scripts/plot_clusters.py [SBAnational.csv]
"""

import sys

from hiergraph import GraphEmbedder, Hierarchy
from hiergraph.datasets import load_sba, simulate_loans
from hiergraph.evaluation import CodeMap

name = "sba" if sys.argv[1:] else "simulated"
loans = load_sba(sys.argv[1])[0] if sys.argv[1:] else simulate_loans().loans

features = loans.drop(columns="default")
vectors = GraphEmbedder().fit(features, "NAICS").embed(features, "NAICS")
codes = loans.groupby("NAICS")["default"].agg(rows="size", rate="mean")
codes["top level"] = Hierarchy.naics().paths(codes.index)["sector"].to_numpy()

chart = CodeMap.of(vectors, codes, measure="default rate")
chart.save(path := f"out/{name}_clusters.png", f"NAICS codes of the {name} loans")
print(f"Wrote {path}")
