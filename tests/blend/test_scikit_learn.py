import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

NAICS = {"NAICS": Hierarchy.naics()}
loans = simulate_loans(1500, 80)
X, y = loans.X[["NAICS", "urban"]], loans.y

FRACTIONS = "the check's codes are fractional floats, which are refused"
CANNOT_APPLY = {
    "check_positive_only_tag_during_fit": FRACTIONS,
    "check_sample_weight_equivalence_on_dense_data": FRACTIONS,
}


@parametrize_with_checks(
    [BlendEncoder([0]), BlendEncoder({0: Hierarchy.from_prefixes([1])}, predictors=[])],
    expected_failed_checks=lambda _: CANNOT_APPLY,
    xfail_strict=True,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_arguments_are_stored_unchanged_and_a_second_fit_forgets_the_first():
    codes, embedder = {"NAICS": KMeansPyramid([5])}, GraphEmbedder(epochs=5)
    encoder = BlendEncoder(codes, embedder=embedder).set_params(embedder__dimensions=2)
    encoder.fit(loans.X, 1 - y).fit(X, y)
    assert encoder.get_params()["codes"] is codes and encoder.embedder is embedder
    assert not hasattr(embedder, "predictors_") and not hasattr(codes["NAICS"], "sizes_")
    for twin in (clone(encoder).fit(X, y), pickle.loads(pickle.dumps(encoder))):
        pd.testing.assert_frame_equal(twin.transform(X), encoder.transform(X))


def test_column_transformer_matches_a_direct_fit():
    encoder = BlendEncoder(NAICS, extras=["count"])
    columns = ColumnTransformer([("codes", encoder, list(X))]).set_output(transform="pandas")
    expected = clone(encoder).fit_transform(X, y).add_prefix("codes__")
    pd.testing.assert_frame_equal(columns.fit_transform(loans.X, y), expected)


def test_an_array_has_positions_for_names():
    array = pd.concat([X, X["NAICS"].str[:2]], axis=1).to_numpy()
    encoder = BlendEncoder({0: Hierarchy.from_columns([2])}, extras=["se"]).fit(array, y)
    assert encoder.get_feature_names_out().tolist() == ["x0", "x0_se", "x1"]
    assert encoder.transform(array).dtype == float


@pytest.mark.slow
def test_grid_search_in_two_processes_matches_direct_scores():
    pipeline = make_pipeline(BlendEncoder(NAICS), LogisticRegression())
    grid = {"blendencoder__blend": ["bayes", "sigmoid"]}
    search = GridSearchCV(pipeline, grid, cv=3, scoring="neg_log_loss", n_jobs=2).fit(X, y)
    direct = cross_val_score(pipeline, X, y, cv=3, scoring="neg_log_loss").mean()
    np.testing.assert_allclose(search.cv_results_["mean_test_score"][0], direct, rtol=1e-6)


def test_importing_loads_neither_torch_nor_xgboost():
    program = (
        "import sys; from hiergraph import BlendEncoder, GraphEmbedder, KMeansPyramid, load;"
        "assert not {'torch', 'xgboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
