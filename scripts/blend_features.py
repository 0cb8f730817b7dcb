"""Plug blended NAICS features into a model, and score it on seen and on held-out codes.

python scripts/blend_features.py [SBAnational.csv]
"""

import sys

from sklearn.metrics import average_precision_score
from xgboost import XGBClassifier

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy
from hiergraph.datasets import load_sba, simulate_loans
from hiergraph.evaluation import code_folds

name = "sba" if sys.argv[1:] else "simulated"
loans = load_sba(sys.argv[1])[0] if sys.argv[1:] else simulate_loans().loans
X, y = loans.drop(columns="default"), loans["default"]
split = code_folds(X["NAICS"])[0]

encoder = BlendEncoder({"NAICS": Hierarchy.naics()}, embedder=GraphEmbedder())
train = encoder.fit_transform(X.iloc[split.train], y.iloc[split.train])
encoder.observe(X.iloc[split.unseen])

for label, drop in [("without NAICS", ["NAICS"]), ("with NAICS", [])]:
    model = XGBClassifier(n_estimators=200, max_depth=4, learning_rate=0.05)
    model.fit(train.drop(columns=drop), y.iloc[split.train])
    for kind, rows in [("seen", split.seen), ("unseen", split.unseen)]:
        chance = model.predict_proba(encoder.transform(X.iloc[rows]).drop(columns=drop))[:, 1]
        score = average_precision_score(y.iloc[rows], chance)
        print(f"{name} loans, {label}, {kind} codes: PR-AUC {score:.3f}")
