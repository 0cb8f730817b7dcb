import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import KFold, TimeSeriesSplit
from statsmodels.stats.weightstats import DescrStatsW

from hiergraph import CorrelationEncoder

MODES = pd.DataFrame({"mode": ["sea", "road", "air", "air"], "kg": [4, 3, 2, 1]})
COST = [1, 3, 8, 10]


@pytest.fixture
def loads():
    rng = np.random.default_rng(0)
    code = rng.choice(5, 300, p=[0.5, 0.2, 0.1, 0.1, 0.1])
    return pd.DataFrame({"code": code}), code**2 + rng.normal(size=300)


@pytest.mark.parametrize(("balanced", "mean"), [(False, 22 / 4), (True, 13 / 3)])
def test_values_are_rescaled_means_and_an_unseen_category_gets_the_overall_one(balanced, mean):
    encoder = CorrelationEncoder(balanced=balanced).fit(MODES, COST)
    out = encoder.transform(pd.DataFrame({"kg": 7, "mode": ["sea", " road", "air", "mule", None]}))
    assert out.columns.tolist() == ["mode", "kg"]
    assert out["mode"].tolist() == pytest.approx([0, 0.25, 1, (mean - 1) / 8, (mean - 1) / 8])


@given(st.integers(0, 999), st.booleans())
def test_no_other_values_correlate_better(seed, balanced):
    rng = np.random.default_rng(seed)
    X, y = pd.DataFrame({"code": rng.integers(4, size=40)}), rng.lognormal(size=40)
    weights = 1 / np.bincount(X.code)[X.code] if balanced else None
    encoder = CorrelationEncoder(balanced=balanced).fit(X, y)
    best = encoder.transform(X).code.to_numpy()
    rivals = [best + rng.normal(0, size, 4)[X.code] for size in np.geomspace(1e-3, 10, 20)]
    found = DescrStatsW(np.column_stack([y, best, *rivals]), weights).corrcoef[0]
    assert encoder.correlations_["code"] == pytest.approx(found[1])
    assert np.abs(found[2:]).max() <= found[1] + 1e-12


@pytest.mark.parametrize("balanced", [False, True])
def test_annealing_finds_the_closed_form_and_no_better(loads, balanced):
    exact = CorrelationEncoder(balanced=balanced)
    annealed = clone(exact).set_params(solver="annealing", max_iter=20)
    np.testing.assert_allclose(
        annealed.fit_transform(*loads), exact.fit_transform(*loads), atol=1e-3
    )
    assert annealed.correlations_["code"] <= exact.correlations_["code"] + 1e-12


def test_a_groups_targets_do_not_reach_its_values(loads):
    X, y = loads
    groups = np.arange(300) // 3
    # A group that has no row in the two categories at the ends of the scale.
    group = next(g for g in range(100) if X.code[groups == g].between(1, 3).all())
    before, after = (
        CorrelationEncoder().fit_transform(X, target, groups=groups).code
        for target in (y, y + (groups == group))
    )
    np.testing.assert_allclose(before[groups == group], after[groups == group])
    assert not np.allclose(before, after)


def test_cross_fitted_values_are_the_other_folds_means(loads):
    X, y = loads
    found = CorrelationEncoder(cv=KFold(2)).fit_transform(X, y).code
    low, high = pd.Series(y).groupby(X.code).mean().agg(["min", "max"])
    other = X.code[:150].map(pd.Series(y)[150:].groupby(X.code).mean())
    np.testing.assert_allclose(found[:150], ((other - low) / (high - low)).clip(0, 1), atol=1e-12)


def test_values_do_not_correlate_with_a_noise_target():
    rng = np.random.default_rng(0)
    X, y = pd.DataFrame({"code": rng.integers(2000, size=6000)}), rng.normal(size=6000)
    encoder = CorrelationEncoder()
    assert abs(np.corrcoef(encoder.fit_transform(X, y).code, y)[0, 1]) < 0.05
    assert encoder.correlations_["code"] > 0.5


def test_time_ordered_folds_use_no_later_target(loads):
    X, y = loads
    encoder = CorrelationEncoder(cv=TimeSeriesSplit(2))
    before, after = (encoder.fit_transform(X, y + 99 * (X.index >= 200) * k) for k in (0, 1))
    np.testing.assert_allclose(before, after)
    assert (before.code[:100] == 0.5).all()


def test_weight_two_is_the_row_twice():
    weighted = CorrelationEncoder().fit(MODES, COST, sample_weight=[0, 1, 2, 1])
    repeated = CorrelationEncoder().fit(MODES.iloc[[1, 2, 2, 3]], [3, 8, 8, 10])
    np.testing.assert_allclose(weighted.transform(MODES), repeated.transform(MODES))
    assert weighted.correlations_ == pytest.approx(repeated.correlations_)


@pytest.mark.parametrize("solver", ["exact", "annealing"])
@pytest.mark.parametrize(("codes", "y"), [("aabb", [0.1] * 4), ("aaaa", [1, 2, 3, 5]), ("a", [1])])
def test_nothing_to_correlate_gives_one_half(solver, codes, y):
    encoder = CorrelationEncoder(solver=solver, max_iter=2)
    assert (encoder.fit_transform(pd.DataFrame({"c": list(codes)}), y).c == 0.5).all()
    assert encoder.correlations_["c"] == pytest.approx(0)


def test_frames_arrays_and_pipelines_agree(loads):
    X, y = loads
    X = X.set_axis(np.arange(300) // 2)
    encoder = CorrelationEncoder()
    expected = encoder.fit_transform(X, y)
    assert expected.index.equals(X.index)
    assert isinstance(clone(encoder).fit_transform(pl.from_pandas(X), y), pl.DataFrame)
    inside = ColumnTransformer([("codes", encoder, ["code"])])
    np.testing.assert_array_equal(inside.fit_transform(X, y), expected)
    assert inside.get_feature_names_out().tolist() == ["codes__code"]
    np.testing.assert_array_equal(clone(encoder).fit_transform(X.to_numpy(), y), expected)
    loaded = pickle.loads(pickle.dumps(encoder))
    for kind in (float, str, "category"):
        assert loaded.transform(X.astype(kind)).equals(encoder.transform(X))


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, [1, np.nan, 2, 3], r"y is missing.* 1 row"),
        ({}, list("abcb"), "not a number"),
        ({}, pd.Series(COST, index=[3, 2, 1, 0]), "another order"),
        ({"solver": "guess"}, COST, "solver must be"),
        ({"columns": ["mod"]}, COST, r"'mod'.*'mode'"),
    ],
)
def test_bad_input_is_refused_with_the_cause(options, y, message):
    with pytest.raises(ValueError, match=message):
        CorrelationEncoder(**options).fit(MODES, y)


def test_annealing_refuses_too_many_categories_at_once():
    with pytest.raises(ValueError, match="solver='exact'"):
        CorrelationEncoder(solver="annealing").fit(np.arange(2000)[:, None], np.arange(2000))


def test_closed_form_is_at_least_as_good_as_annealing_on_freight(data):
    freight = pd.read_parquet(data / "tabular" / "freight.parquet")
    y = freight.freight_cost_usd / freight.weight_kilograms
    exact, annealed = (
        CorrelationEncoder(["country"], solver=solver, max_iter=10).fit(freight, y)
        for solver in ("exact", "annealing")
    )
    best = y.corr(y.groupby(freight.country).transform("mean"))
    assert annealed.correlations_["country"] - 1e-12 <= exact.correlations_["country"]
    assert exact.correlations_["country"] == pytest.approx(best)
