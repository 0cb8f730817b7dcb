"""The defaults on targets and tables that are hard on an encoder."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy
from hiergraph.datasets import simulate_loans

NAICS = {"NAICS": Hierarchy.naics()}


def by_code(encoder, n_codes, column="c", **others):
    return encoder.transform(pd.DataFrame({"c": range(n_codes), **others}))[column].to_numpy()


def linear_r2(encoder, X, y, cut):
    model = make_pipeline(encoder, SimpleImputer(), LinearRegression())
    return model.fit(X[:cut], y[:cut]).score(X[cut:], y[cut:])


def assert_price_leaves_the_item_its_effect(X, y):
    default, plain = (
        linear_r2(BlendEncoder("item_id", predictors=named), X, y, 48_000) for named in (None, [])
    )
    assert default > plain - 0.02
    assert BlendEncoder("item_id").fit_transform(X, y)["item_id"].min() >= 0


def test_a_price_that_nearly_names_the_item_leaves_it_its_effect():
    rng = np.random.default_rng(0)
    item, price = rng.integers(30, size=60_000), rng.uniform(1, 20, 30).round(2)
    X = pd.DataFrame({"item_id": item, "price": price[item] * rng.choice([1, 0.98], len(item))})
    assert_price_leaves_the_item_its_effect(X, rng.poisson(rng.lognormal(0, 1.2, 30)[item]))


def test_real_prices_leave_items_their_effects(data):
    rows = pd.read_parquet(data / "panels" / "m5_tiny.parquet").sample(60_000, random_state=0)
    X = rows[["item_id", "wday", "snap", "sell_price"]]
    assert_price_leaves_the_item_its_effect(X, rows["sales"].to_numpy())


def test_real_dollars_stay_in_range_and_in_order(data):
    rows = pd.read_parquet(data / "tabular" / "imports.parquet")
    y = np.exp(rows["log_trade_usd"])
    found = BlendEncoder("hs6").fit_transform(rows[["hs6", "year"]], y)["hs6"]
    assert found.between(y.min(), y.max()).all() and spearmanr(found, y).statistic > 0.85


def test_time_ordered_folds_serve_a_linear_model_as_random_ones_do():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.integers(200, size=10_000), "x": rng.normal(size=10_000)})
    y = 300_000 + 50_000 * (rng.normal(size=200)[X["c"]] + X["x"] + rng.normal(size=10_000))
    random, ordered = (
        linear_r2(BlendEncoder("c", cv=cv), X, y, 8000) for cv in (5, TimeSeriesSplit(3))
    )
    assert ordered > random - 0.02


def test_time_ordered_values_are_no_clock():
    loans, rng = simulate_loans(24_000, 300), np.random.default_rng(0)
    y = rng.binomial(1, expit(logit(loans.probability) + np.linspace(-1.5, 1.5, 24_000)))

    def auc(cv):
        model = make_pipeline(
            BlendEncoder(NAICS, cv=cv), XGBClassifier(max_depth=3, n_estimators=40, eta=0.2)
        )
        model.fit(loans.X[:18_000], y[:18_000])
        return roc_auc_score(y[18_000:], model.predict_proba(loans.X[18_000:])[:, 1])

    assert auc(TimeSeriesSplit(3)) > auc(5) - 0.01


def test_a_code_far_from_all_others_is_believed():
    rng = np.random.default_rng(0)
    code = np.append(rng.integers(500, size=20_000), [500] * 34)
    y = np.append(rng.binomial(1, 0.1, 20_000), [1] * 28 + [0] * 6)
    values = by_code(BlendEncoder("c").fit(pd.DataFrame({"c": code}), y), 501)
    assert values[500] > 0.55 and np.abs(values[:500] - 0.1).max() < 0.08


def test_one_rare_event_is_no_surprise():
    rng = np.random.default_rng(0)
    code, y = (
        np.append(rng.integers(500, size=20_000), 500),
        np.append(rng.random(20_000) < 0.01, 1),
    )
    assert by_code(BlendEncoder("c").fit(pd.DataFrame({"c": code}), y), 501)[500] < 0.03


def test_intervals_cover_rare_outcomes_at_every_level_of_value():
    rng = np.random.default_rng(0)
    truth, code = expit(rng.normal(-4.1, 0.7, 20_000)), rng.integers(20_000, size=2_000_000)
    encoder = BlendEncoder("c", extras="se").fit(
        pd.DataFrame({"c": code}), rng.binomial(1, truth[code])
    )
    value, error = by_code(encoder, 20_000), by_code(encoder, 20_000, "c_se")
    covered = np.abs(value - truth) < 1.96 * error
    tenths = covered[np.argsort(value)].reshape(10, -1).mean(axis=1)
    assert 0.9 < tenths.min() < tenths.max() < 0.98


@pytest.mark.parametrize("task", ["regression", "count"])
@pytest.mark.parametrize(("wild", "n_wild"), [(1e5, 1), (1e9, 1), (1e4, 20)])
@pytest.mark.parametrize("columns", [["c"], ["c", "x"]])
def test_wild_rows_do_not_flatten_the_other_codes(task, wild, n_wild, columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.zipf(1.1, 40_000) % 500, "x": rng.normal(size=40_000)})
    truth = rng.normal(size=500)
    y = 10 + truth[X["c"]] + rng.normal(size=40_000).clip(-4, 4)
    y[:n_wild] = wild
    values = by_code(BlendEncoder("c", task=task).fit(X[columns], y), 500, x=0.0)
    others = np.setdiff1d(range(500), X["c"][:n_wild])
    assert spearmanr(values[others], truth[others]).statistic > 0.9


@pytest.mark.parametrize("wild_codes", [[0] * 6, range(1, 13)])
def test_nor_do_wild_rows_in_a_dominant_code_or_in_many_codes(wild_codes):
    rng = np.random.default_rng(0)
    code, truth = rng.integers(80, size=8000) * (rng.random(8000) > 0.7), rng.normal(size=80)
    y = rng.normal(truth[code])
    code[: len(wild_codes)], y[: len(wild_codes)] = wild_codes, 1e6
    values = by_code(BlendEncoder("c").fit(pd.DataFrame({"c": code}), y), 80)
    assert spearmanr(values[13:], truth[13:]).statistic > 0.9


def test_nor_does_a_wild_row_reach_them_through_another_code():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers([200, 50, 999], size=(6000, 3)), columns=["c", "d", "x"])
    truth = rng.normal(size=200)
    y = np.append(1e5, rng.normal(10 + truth[X["c"]])[1:])
    values = by_code(BlendEncoder(["c", "d"]).fit(X, y), 200, d=0, x=0)
    assert spearmanr(values, truth).statistic > 0.9


@pytest.mark.parametrize("settings", [{}, {"net": False}, {"blend": "sigmoid"}])
@pytest.mark.parametrize(("copies", "decimals"), [(2, 9), (3, 9), (2, 2)])
def test_copies_of_a_row_share_a_fold(copies, decimals, settings):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.integers(1500, size=6000), "x": rng.normal(size=6000)})
    rows = rng.permutation(np.repeat(np.arange(6000), copies))
    y = rng.integers(2, size=6000)[rows]
    found = BlendEncoder("c", **settings).fit_transform(X.iloc[rows].round(decimals), y)
    assert roc_auc_score(y, found["c"]) < 0.52


@pytest.mark.parametrize("scale", [1, 1e-9, 0.0123])
@pytest.mark.parametrize("columns", [slice(1), slice(None)])
def test_amounts_as_weights_are_scaled_to_a_mean_of_one(scale, columns):
    loans = simulate_loans(3000, 200)
    X, amount = loans.X.iloc[:, columns], loans.X["DisbursementGross"]
    found, wanted = (
        BlendEncoder(NAICS).fit(X, loans.y, weight).transform(X)
        for weight in (amount * scale, amount / amount.mean())
    )
    np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_a_few_small_amounts_do_not_make_them_counts():
    loans = simulate_loans(3000, 200)
    amount = np.ceil(np.random.default_rng(0).lognormal(3.5, 1.5, 3000))
    assert BlendEncoder(NAICS).fit(loans.X, loans.y, amount).table()["count"][0] == pytest.approx(
        3000
    )


def test_an_engine_scales_amounts_too_and_later_rows_keep_the_unit():
    rows = simulate_loans(3000, 200).loans
    memory, engine = (
        BlendEncoder(NAICS, predictors=[]).fit(frame, "default", "DisbursementGross")
        for frame in (rows, duckdb.from_df(rows))
    )
    np.testing.assert_allclose(memory.transform(rows), engine.transform(rows))
    memory.partial_fit(
        rows.assign(DisbursementGross=rows["DisbursementGross"] * 2), "default", "DisbursementGross"
    )
    assert memory.table()["count"][0] == pytest.approx(9000)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_table_of_large_counts_is_its_rows(lazy):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"c": rng.integers(40, size=40_000)})
    rows["y"] = rng.binomial(1, rng.uniform(0.4, 0.5, 40)[rows["c"]])
    counts = rows.value_counts().rename("n").reset_index()
    tallied = BlendEncoder("c").fit(duckdb.from_df(counts) if lazy else counts, "y", "n")
    np.testing.assert_allclose(by_code(tallied, 40), by_code(BlendEncoder("c").fit(rows, "y"), 40))


@pytest.mark.parametrize("columns", [["coarse", "fine"], ["fine", "coarse", "x"]])
@pytest.mark.parametrize("task", ["regression", "binary", "count"])
def test_the_effects_of_nested_codes_add_up_to_the_truth(task, columns):
    rng = np.random.default_rng(0)
    fine = rng.integers(200, size=30_000)
    X = pd.DataFrame({"coarse": fine // 10, "fine": fine, "x": rng.normal(size=30_000)})[columns]
    truth = rng.normal(0, 0.6, 20)[fine // 10] + rng.normal(0, 0.2, 200)[fine]
    draw = {"regression": rng.normal, "binary": lambda m: rng.binomial(1, expit(m))}
    y = draw.get(task, lambda m: rng.poisson(np.exp(m)))(truth)
    encoder = BlendEncoder(columns[:2], task=task, output="effect")
    for found in (encoder.fit_transform(X, y), encoder.transform(X)):
        assert np.polyfit(truth, found["coarse"] + found["fine"], 1)[0] == pytest.approx(1, abs=0.1)


def test_no_target_reaches_its_own_row_through_another_code():
    rng = np.random.default_rng(0)
    fine = rng.integers(4000, size=20_000)
    X, noise = pd.DataFrame({"coarse": fine // 4, "fine": fine}), rng.normal(size=20_000)
    y = rng.normal(size=1000)[fine // 4] + rng.normal(size=4000)[fine] + noise
    found = BlendEncoder(["coarse", "fine"], output="effect").fit_transform(X, y)
    assert found.corrwith(pd.Series(noise)).abs().max() < 0.025


def test_a_column_recorded_after_the_outcome_is_left_out():
    loans = simulate_loans(4000, 200)
    X = loans.X.assign(lost=loans.y * loans.X["DisbursementGross"])
    with pytest.warns(UserWarning, match="'lost' looks like a leak"):
        found = BlendEncoder(NAICS).fit_transform(X, loans.y)
    assert found["NAICS"].equals(BlendEncoder(NAICS).fit_transform(loans.X, loans.y)["NAICS"])


@pytest.mark.parametrize("lazy", [False, True])
def test_an_offset_with_two_meanings_is_an_error(lazy):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"c": rng.integers(50, size=5000), "years": rng.lognormal(size=5000)})
    rows["rate"] = rng.normal(0, 0.5, 5000)
    rows["margin"] = rows["rate"] + np.log(rows["years"])
    rows["y"] = rng.poisson(np.exp(rows["margin"]))
    frame = duckdb.from_df(rows) if lazy else rows
    with pytest.raises(ValueError, match=r"task='count'.*task='regression'"):
        BlendEncoder("c").fit(frame, "y", offset="margin")
    with pytest.raises(ValueError, match="count it twice"):
        BlendEncoder("c").fit(frame, "y", offset="margin", exposure="years")
    assert BlendEncoder("c").fit(frame, "y", offset="rate", exposure="years").task_ == "count"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"blend": "sigmoid"},
        {"blend": "m-estimate", "start": 2},
        {"task": "regression"},
        {"task": "multiclass"},
        {"embedder": GraphEmbedder(epochs=5)},
        {"task": "count"},
    ],
)
def test_every_row_of_the_table_adds_up(settings):
    loans = simulate_loans(3000, 200)
    exposure = loans.X["NoEmp"] if settings.get("task") == "count" else None
    table = BlendEncoder(NAICS, **settings).fit(loans.X, loans.y, exposure=exposure).table()
    if exposure is not None:
        assert table["exposure"][0] == exposure.sum()
    assert "adjustment" not in table or settings
    for _, nodes in table.groupby(table.get("class", np.zeros(len(table)))):
        parent = nodes["parent"].clip(0).map(nodes.set_index("node")["value"])
        blended = nodes["lambda"] * nodes["net_mean"] + (1 - nodes["lambda"]) * parent
        np.testing.assert_allclose(blended + nodes.get("adjustment", 0), nodes["value"])


@pytest.mark.parametrize("size", [2000, 50_000])
def test_the_order_of_rows_changes_no_choice(size):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.integers(50, size=size), "amount": rng.integers(10**9, size=size)})
    X, y = X.assign(id=rng.permutation(size)), rng.normal(size=size)
    for rows in (X, X.sort_values("amount"), X.sort_values("id")):
        assert BlendEncoder("c").fit(rows, y).predictors_ == ["amount"]


@pytest.mark.filterwarnings("ignore:.*looks like a leak")
@given(
    seed=st.integers(0, 10_000),
    kind=st.sampled_from(["normal", "skewed", "outliers", "rare class"]),
    dominant=st.booleans(),
    naming=st.booleans(),
)
def test_values_stay_in_range_and_rank_about_as_well_as_the_plain_blend(
    seed, kind, dominant, naming
):
    rng, size = np.random.default_rng(seed), 8000
    code = rng.integers(80, size=size) * (rng.random(size) > 0.7 * dominant)
    x = rng.normal(size=size)
    X = pd.DataFrame(
        {"c": code, "x": x, "price": naming * rng.normal(size=80)[code] + 0.01 * x[::-1]}
    )
    margin = rng.normal(size=80)[code] + 0.4 * x
    y = {
        "normal": rng.normal(margin),
        "skewed": rng.lognormal(2 * margin),
        "outliers": np.where(rng.random(size) < 0.001, 1e6, rng.normal(margin)),
        "rare class": rng.binomial(1, expit(margin - 4)),
    }[kind]
    ranks = []
    for encoder in (BlendEncoder("c"), BlendEncoder("c", predictors=[])):
        known, new = (
            encoder.fit_transform(X[:6000], y[:6000])["c"],
            encoder.transform(X[6000:])["c"],
        )
        assert y.min() <= min(known.min(), new.min()) <= max(known.max(), new.max()) <= y.max()
        ranks.append(spearmanr(new, y[6000:]).statistic)
    assert ranks[0] > ranks[1] - 0.1
