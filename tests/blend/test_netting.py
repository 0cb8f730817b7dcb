"""Effects net of other columns, offsets, exposure and weights."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy
from hiergraph.datasets import simulate_loans

LINKS = {"regression": (lambda v: v,) * 2, "binary": (logit, expit), "count": (np.log, np.exp)}


def confounded(task, size=30_000):
    """Codes whose mix of x has nothing to do with their effect, though x moves y strongly."""
    rng = np.random.default_rng(0)
    effect, mix, code = rng.normal(0, 0.5, 60), rng.normal(0, 0.7, 60), rng.integers(60, size=size)
    x = mix[code] + rng.normal(0, 0.7, size)
    mean = LINKS[task][1](x + effect[code] - 1)
    draw = {"regression": rng.normal, "binary": lambda p: rng.binomial(1, p), "count": rng.poisson}
    return pd.DataFrame({"c": code, "x": x}), draw[task](mean), effect


EVERY_CODE = pd.DataFrame({"c": range(60), "x": 0.0})


@pytest.mark.parametrize("supplied", [False, True])
@pytest.mark.parametrize("task", LINKS)
def test_the_effect_is_the_codes_own_on_the_link_scale(task, supplied):
    X, y, truth = confounded(task)

    def fit(**settings):
        offset = X["x"] if supplied and "predictors" not in settings else None
        encoder = BlendEncoder("c", task=task, **settings).fit(X, y, offset=offset)
        return encoder.transform(EVERY_CODE)["c"]

    effect, (link, inverse) = fit(output="effect"), LINKS[task]
    assert (effect - truth).std() < 0.15 < 0.5 < (fit(output="effect", predictors=[]) - truth).std()
    np.testing.assert_allclose(fit(), inverse(link(y.mean()) + effect))


def test_classes_are_netted_and_sum_to_one():
    rng = np.random.default_rng(0)
    X, _, truth = confounded("regression")
    margins = np.column_stack([X["x"], truth[X["c"]], np.zeros(len(X))])
    y = np.array(list("pqr"))[(margins + rng.gumbel(size=margins.shape)).argmax(axis=1)]
    value, effect = (
        BlendEncoder("c", output=output).fit(X, y).transform(EVERY_CODE).drop(columns="x")
        for output in ("value", "effect")
    )
    assert (effect["c_q"] - effect["c_r"] - truth).std() < 0.2
    share = np.unique(y, return_counts=True)[1] / len(y)
    np.testing.assert_allclose(value, softmax(np.log(share) + effect, axis=1))
    crossed = BlendEncoder("c").fit_transform(X, y).drop(columns="x")
    np.testing.assert_allclose(crossed.sum(axis=1), 1)


@pytest.mark.parametrize("task", LINKS)
def test_a_constant_offset_gives_the_plain_blend(task):
    X, y, _ = confounded(task, 2000)
    plain, offset = (
        BlendEncoder("c", task=task, predictors=[]).fit(X, y, offset=given).transform(X)
        for given in (None, np.full(len(X), 0.7))
    )
    np.testing.assert_allclose(plain, offset, rtol=1e-6)


def test_exposure_gives_rates():
    X = pd.DataFrame({"c": list("aab")})
    encoder = BlendEncoder("c", blend="m-estimate", m=2).fit(X, [1, 0, 1], exposure=[1, 3, 1])
    assert encoder.task_ == "count"
    np.testing.assert_allclose(encoder.transform(X)["c"], [0.325, 0.325, 0.6])


def test_netting_allows_for_exposure():
    X, _, truth = confounded("count")
    rng = np.random.default_rng(1)
    years = rng.lognormal(X["c"] / 30 - 1)
    y = rng.poisson(years * np.exp(X["x"] + truth[X["c"]] - 1))
    found = BlendEncoder("c", output="effect").fit(X, y, exposure=years).transform(EVERY_CODE)
    assert (found["c"] - truth).std() < 0.15


def test_ids_free_text_and_the_codes_own_titles_do_no_harm():
    X, y, _ = confounded("binary", 3000)
    X = X.assign(region=np.where(X["x"] > 0, "north", None), day=pd.Timestamp(2024, 1, 1))
    order = np.argsort(X["c"], kind="stable")
    X, y = X.iloc[order], y[order]
    junk = X.assign(
        id=range(len(X)),
        remark=[f"note {i}" for i in range(len(X))],
        title="Title " + X["c"].astype(str),
        tags=[[1]] * len(X),
    )
    encoder = BlendEncoder("c").fit(junk, y)
    assert encoder.predictors_ == ["x", "region", "day"]
    assert encoder.transform(junk)["c"].equals(BlendEncoder("c").fit(X, y).transform(X)["c"])


def test_only_the_bayes_rule_nets():
    X, y, _ = confounded("binary", 2000)
    encoder = BlendEncoder("c", blend="sigmoid")
    assert encoder.fit(X, y).transform(X)["c"].equals(encoder.fit(X[["c"]], y).transform(X)["c"])


@pytest.mark.parametrize("task", ["binary", "count"])
def test_values_stay_in_range_under_extreme_effects(task):
    loans = simulate_loans(3000, 300, level_sd=[2] * 5, group_sd=2)
    encoder = BlendEncoder(
        {"NAICS": Hierarchy.naics()}, task=task, embedder=GraphEmbedder(epochs=20)
    )
    for found in (encoder.fit_transform(loans.X, loans.y), encoder.transform(loans.X)):
        assert found["NAICS"].between(0, 1 if task == "binary" else np.inf, "neither").all()


def test_several_codes_without_predictors_are_each_encoded_alone():
    X, y, _ = confounded("binary", 2000)
    X = X.assign(x=X["x"].round().astype(int))
    both = BlendEncoder(["c", "x"]).fit_transform(X, y)
    for name in X:
        np.testing.assert_allclose(both[name], BlendEncoder(name).fit_transform(X[[name]], y)[name])


@pytest.mark.parametrize(
    "settings",
    [
        {"blend": "sigmoid"},
        {"predictors": []},
        {"predictors": [], "task": "regression"},
        {"predictors": [], "task": "count"},
        {"predictors": ["NoEmp", "urban"]},
        {"embedder": GraphEmbedder(), "net": False},
    ],
)
def test_a_weight_is_a_number_of_repeats(settings):
    loans = simulate_loans(2000, 150)
    weight = np.random.default_rng(0).integers(3, size=2000)
    rows = np.repeat(np.arange(2000), weight)
    weighted, repeated = (
        BlendEncoder({"NAICS": Hierarchy.naics()}, extras=["count", "level"], **settings)
        for _ in "ab"
    )
    weighted.fit(loans.X, loans.y, sample_weight=weight)
    repeated.fit(loans.X.iloc[rows], loans.y.iloc[rows])
    np.testing.assert_allclose(weighted.transform(loans.X), repeated.transform(loans.X), atol=1e-5)
    assert weighted.table()["path"].equals(repeated.table()["path"])


@pytest.mark.parametrize("task", LINKS)
def test_the_target_left_in_the_frame_is_no_predictor(task):
    X, y, _ = confounded(task, 2000)
    copy = np.where(y, "yes", "no") if task == "binary" else y
    assert BlendEncoder("c", task=task).fit(X.assign(y=copy), y).predictors_ == ["x"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (x * 1e7).astype(int),
        lambda x: x.astype(object),
        lambda x: x.map(Decimal),
        lambda x: pd.to_datetime(x * 1000, unit="D").dt.date,
    ],
)
def test_an_amount_is_netted_whatever_its_type(convert):
    X, y, truth = confounded("regression", 6000)
    X = X.assign(x=convert(X["x"]))
    found = BlendEncoder("c", output="effect").fit(X, y).transform(X)["c"]
    assert (found - truth[X["c"]]).std() < 0.2


def test_a_property_of_the_code_is_netted_by_its_trend_alone():
    X, y, truth = confounded("regression")
    wage = np.random.default_rng(5).normal(size=60)
    X = X.assign(wage=wage[X["c"]], title=("t" + X["c"].astype(str)).mask(X.index % 100 == 0))

    def effect(target):
        encoder = BlendEncoder("c", output="effect").fit(X, target)
        assert encoder.predictors_ == ["x", "wage"]
        return encoder.transform(X)["c"].groupby(X["c"]).first()

    assert np.polyfit(truth, effect(y), 1)[0] > 0.85
    assert np.polyfit(wage, effect(y + X["wage"]), 1)[0] < 0.35


def test_the_unit_of_an_amount_does_not_change_its_effects():
    X, y, _ = confounded("count", 6000)
    large, small = (
        BlendEncoder("c", task="count", output="effect").fit(X, y * unit).transform(EVERY_CODE)
        for unit in (1, 1e-3)
    )
    np.testing.assert_allclose(large, small, atol=0.02)
