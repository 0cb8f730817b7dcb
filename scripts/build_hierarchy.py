"""Learn a hierarchy of NAICS codes from what their loans look like, and save it as a table.

python scripts/build_hierarchy.py [SBAnational.csv]
"""

import sys

from hiergraph import Hierarchy, KMeansPyramid
from hiergraph.datasets import load_sba, simulate_loans, write_table

name = "sba" if sys.argv[1:] else "simulated"
loans = load_sba(sys.argv[1])[0] if sys.argv[1:] else simulate_loans().loans

pyramid = KMeansPyramid(sizes=Hierarchy.naics()).fit(loans.drop(columns="default"), "NAICS")
print(pyramid.silhouettes_.rename_axis("clusters").round(2).to_frame())
write_table(pyramid.table(), path := f"out/{name}_pyramid.csv")
print(f"Wrote {path}")
