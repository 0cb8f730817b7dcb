"""The models on tables that are awkward but ordinary."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score

from hiergraph import BlendClassifier, BlendRegressor, GraphEmbedder, Hierarchy
from hiergraph.models import fitting

rng = np.random.default_rng(0)
X = pd.DataFrame({"c": rng.integers(200, size=2000), "x": rng.normal(size=2000)})
MARGIN = rng.normal(0, 0.7, 200)[X["c"]] + 0.5 * X["x"].to_numpy()
Y = rng.normal(MARGIN)


def test_a_wild_row_does_not_move_the_others():
    with pytest.warns(UserWarning, match="far from all other rows in 1 row"):
        model = BlendRegressor("c").fit(X, np.append(1e5, Y[1:]))
    assert np.mean((model.predict(X) - MARGIN) ** 2) < 0.2


@pytest.mark.parametrize("kind", ["code", "ancestor", "set"])
def test_rows_that_are_far_out_together_are_not_wild(kind):
    rng = np.random.default_rng(0)
    code, y = rng.integers(1000, 1100, 5000), rng.normal(10, 1, 5000)
    code[:8], y[:8] = 9900 + np.arange(8) * (kind == "ancestor"), rng.normal(500, 5, 8)
    rows = pd.DataFrame({"c": [[c, c % 3] for c in code] if kind == "set" else code})
    tree = Hierarchy.from_prefixes([2]) if kind == "ancestor" else None
    y[7] = 1e7
    with pytest.warns(UserWarning, match="far from all other rows in 1 row"):
        model = BlendRegressor({"c": tree}).fit(rows, y)
    assert model.predict(rows.iloc[[0, -1]]) == pytest.approx([500, 10], rel=0.05)


@pytest.mark.parametrize("lazy", [lambda rows: pl.from_pandas(rows).lazy(), duckdb.from_df])
def test_all_rows_of_a_lazy_frame_have_the_same_bounds(monkeypatch, lazy):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 1000)
    rows = X.assign(y=Y)
    rows.loc[:3, ["c", "y"]] = [[999, 499], [999, 500], [999, 501], [0, 1e6]]
    with pytest.warns(UserWarning, match="far from all other rows in 1 row"):
        model = BlendRegressor("c").fit(lazy(rows), "y")
    predicted = model.predict(rows)
    assert predicted[0] == pytest.approx(500, rel=0.05)
    assert np.mean((predicted - MARGIN)[4:] ** 2) < 0.4


@pytest.mark.parametrize("seed", range(3))
def test_two_groups_are_enough_and_one_is_not(seed):
    model = BlendRegressor("c", random_state=seed).fit(X, Y, groups=np.arange(2000) % 2)
    assert np.mean((model.predict(X) - MARGIN) ** 2) < 0.2
    with pytest.raises(ValueError, match="one group"):
        model.fit(X, Y, groups=np.zeros(2000))


@pytest.mark.parametrize("task", ["count", "gamma", "tweedie"])
def test_predicted_totals_are_the_actual_ones(task):
    y = np.random.default_rng(1).gamma(2, np.exp(MARGIN))
    assert BlendRegressor("c", task=task).fit(X, y).predict(X).sum() == pytest.approx(y.sum())


def test_a_score_needs_the_exposure():
    years = np.random.default_rng(1).lognormal(1, 1, 2000)
    y = np.random.default_rng(2).poisson(years * np.exp(MARGIN))
    model = BlendRegressor("c").fit(X, y, exposure=years)
    assert model.score(X, y, exposure=years) > 0.8
    with pytest.raises(ValueError, match="total over each row's exposure"):
        model.score(X, y)
    rows = X.assign(years=years)
    assert cross_val_score(model, rows, y, cv=2, params={"exposure": "years"}).min() > 0.6
    with pytest.raises(ValueError, match="Pass its logarithm"):
        BlendRegressor("c", task="count").fit(X, y, offset=100 * years)


def test_dates_written_as_text_are_dates():
    dates = X.assign(x=pd.Timestamp("2020-01-01") + pd.to_timedelta((X["x"] * 300).round(), "D"))
    text = dates.assign(x=dates["x"].dt.strftime("%Y-%m-%d"))
    model, twin = (BlendRegressor("c").fit(rows, Y) for rows in (dates, text))
    for found in (twin.predict(dates), model.predict(pl.from_pandas(text))):
        np.testing.assert_allclose(found, model.predict(dates))
    with pytest.raises(ValueError, match="held dates in training"):
        model.predict(X.assign(x=20200526))


def test_a_column_filled_in_for_one_outcome_is_left_out():
    with pytest.warns(UserWarning, match="'lost' looks like a leak.*left out") as caught:
        model = BlendClassifier("c").fit(X.assign(lost=(Y > 1) * np.exp(X["x"])), Y > 1)
    assert model.predictors_ == ["x"] and caught[0].filename == __file__


def test_observing_no_rows_changes_nothing():
    rows = X.assign(kind=np.where(X["x"] > 0, "a", "b"))
    model = BlendRegressor("c", embedder=GraphEmbedder(epochs=2)).fit(rows, Y)
    before = model.predict(rows)
    np.testing.assert_array_equal(model.observe(rows[:0]).predict(rows), before)


def test_next_year_is_as_the_last_one():
    rows = X.assign(c=X["c"] % 20, year=2000 + np.arange(2000) // 200)
    y = Y + np.sin(rows["c"]) * (rows["year"] - 2005) / 2
    model = BlendRegressor("c").fit(rows, y)
    assert "c × year" in model.interactions_
    np.testing.assert_array_equal(*(model.predict(rows.assign(year=n)) for n in (2009, 2030)))


@pytest.mark.parametrize(("kind", "y"), [(BlendRegressor, Y), (BlendClassifier, Y > 0)])
def test_a_score_takes_columns_by_name(kind, y):
    rows = X.assign(y=y, w=1 + X["c"] % 2)
    model = kind("c", base="linear").fit(rows, "y", "w")
    assert model.score(rows, "y", "w") == model.score(rows, y, rows["w"])
