from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve
from xgboost import XGBClassifier

from hiergraph.evaluation import Trees, code_folds, one_hot, row_loss
from hiergraph.evaluation.scores import Estimate, HeldOut, Scores


@given(
    st.lists(st.integers(0, 20), min_size=5).filter(lambda c: len(set(c)) > 2), st.integers(0, 9)
)
def test_every_code_is_held_out_once_and_whole(codes, seed):
    codes = np.array(codes)
    splits = code_folds(codes, 3, validation=0.15, random_state=seed)
    assert sorted(np.concatenate([split.unseen for split in splits])) == list(range(len(codes)))
    for split in splits:
        assert sorted(np.concatenate(split)) == list(range(len(codes)))
        assert not set(codes[split.unseen]) & set(np.delete(codes, split.unseen))


def test_the_other_rows_split_in_the_asked_shares():
    split = code_folds(np.arange(1000), 10, test=0.15, validation=0.15)[0]
    assert list(map(len, split)) == [630, 135, 135, 100]


def test_losses_are_scikit_learns():
    rng = np.random.default_rng(0)
    y, p = rng.integers(3, size=50), rng.dirichlet([2, 2, 2], 50)
    for task, truth, predicted, reference in [
        ("multiclass", y, p, metrics.log_loss),
        ("binary", y % 2, p[:, 0], metrics.log_loss),
        ("regression", y, p[:, 0], metrics.mean_squared_error),
        ("count", y, p[:, 0], metrics.mean_poisson_deviance),
    ]:
        assert row_loss(task, truth, predicted).mean() == pytest.approx(reference(truth, predicted))


def test_the_trees_are_the_stated_xgboost_and_their_shap_values_add_up():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2)).astype(np.float32)
    y = X[:, 0] + rng.normal(size=600) > 0
    stated = {"max_depth": 4, "learning_rate": 0.05, "min_child_weight": 20, "subsample": 0.8}
    reference = XGBClassifier(n_estimators=200, random_state=0, **stated).fit(X, y)
    trees = Trees("binary").fit(X, y)
    np.testing.assert_allclose(trees.predict(X), reference.predict_proba(X)[:, 1], atol=1e-6)
    assert np.ptp(reference.predict(X, output_margin=True) - trees.shap(X).sum(axis=1)) < 1e-4


def test_one_hot_flags_text_and_keeps_gaps():
    frame = pd.DataFrame(
        {"t": ["b", None, "a"], "n": [1, np.inf, 3], "d": pd.date_range("1970-01-03", periods=3)}
    )
    wanted = [[0, 0, 1, 1, 2], [1, 0, 0, np.nan, 3], [0, 1, 0, 3, 4]]
    np.testing.assert_array_equal(one_hot(frame), wanted)


def scores_of(y, code, predicted, task, weight=None, model="m"):
    mean = np.full(len(y), np.average(y, weights=weight))
    predictions = {("no code", model): mean, ("a", model): predicted}
    held_out = HeldOut(y, code, np.zeros(len(y), int), np.ones(len(y), bool), predictions)
    return Scores(replace(held_out, sample_weight=weight), task)


def test_metrics_and_the_pr_auc_interval_agree_with_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    code, p = np.repeat(np.arange(100), 20), rng.uniform(0.05, 0.6, 2000)
    y = rng.binomial(1, p)
    table = scores_of(y, code, p, "binary").table().query("method == 'a'").set_index("metric")
    expected = {
        "pr_auc": metrics.average_precision_score(y, p),
        "gain": 100 * metrics.d2_log_loss_score(y, p),
        "rmse": metrics.root_mean_squared_error(y, p),
        "bias": p.mean() - y.mean(),
    }
    assert table["value"][list(expected)].to_dict() == pytest.approx(expected)
    weights = rng.multinomial(100, np.full(100, 0.01), 300)[:, code]
    plain = [metrics.average_precision_score(y, p, sample_weight=w) for w in weights]
    interval = table.loc["pr_auc", ["low", "high"]].tolist()
    assert interval == pytest.approx(np.quantile(plain, [0.025, 0.975]), abs=0.01)


def test_weighted_metrics_and_the_auc_interval_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    code, p, w = np.arange(1000) // 10, rng.uniform(0.05, 0.6, 1000), rng.uniform(0, 0.01, 1000)
    y = rng.binomial(1, p)
    table = scores_of(y, code, p, "binary", w).table().query("method == 'a'").set_index("metric")
    expected = {
        "auc": metrics.roc_auc_score(y, p, sample_weight=w),
        "pr_auc": metrics.average_precision_score(y, p, sample_weight=w),
        "gain": 100 * metrics.d2_log_loss_score(y, p, sample_weight=w),
    }
    assert table["value"][list(expected)].to_dict() == pytest.approx(expected)
    draws = rng.multinomial(100, np.full(100, 0.01), 150)[:, code]
    plain = [metrics.roc_auc_score(y, p, sample_weight=w * draw) for draw in draws]
    interval = table.loc["auc", ["low", "high"]].tolist()
    assert interval == pytest.approx(np.quantile(plain, [0.025, 0.975]), abs=0.012)


def test_calibration_is_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.binomial(1, (p := rng.uniform(size=500)) ** 2)
    curve = scores_of(y, np.arange(500) // 5, p, "binary", model="xgboost").calibration("a")
    expected = calibration_curve(y, p, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(curve[["value", "predicted"]].T, expected)


@pytest.mark.parametrize("n_codes", [100, 5000])
def test_intervals_resample_codes_so_repeating_their_rows_adds_no_certainty(n_codes):
    errors = np.random.default_rng(0).normal(size=n_codes)
    code = np.repeat(np.arange(n_codes), 20)
    scores = scores_of(errors[code], code, np.zeros(len(code)), "regression")
    bias = Estimate.of(scores.draws["a", "m", "unseen", "bias"])
    assert bias.high - bias.low == pytest.approx(2 * 1.96 * errors.std() / n_codes**0.5, rel=0.12)
