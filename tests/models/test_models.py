"""BlendClassifier and BlendRegressor against planted truths and a peer."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit, logit, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from statsmodels.api import GLM, MixedLM, families

import hiergraph
from hiergraph import BlendClassifier, BlendRegressor, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

pytestmark = pytest.mark.filterwarnings("ignore:.*no known ancestor")
NAICS = {"NAICS": Hierarchy.naics()}
CODES = {"c": Hierarchy.from_columns(["top"])}


def planted(size=6000, seed=0):
    """300 codes under 15 tops. Those from 240 up are new: they are only in the last rows."""
    rng = np.random.default_rng(seed)
    code = np.append(rng.integers(240, size=size), rng.integers(300, size=size))
    X = pd.DataFrame({"top": code % 15, "c": code, "x": rng.normal(size=2 * size)})
    X["kind"] = rng.choice(["a", "b", None], 2 * size)
    effect = rng.normal(0, 0.5, 15)[code % 15] + rng.normal(0, 0.4, 300)[code]
    return X, effect + 0.5 * np.sin(2 * X["x"].to_numpy()) + 0.3 * (X["kind"] == "a").to_numpy()


def drawn(task, margin, rng):
    mean = np.exp(margin)
    return {
        "regression": 100 + 10 * rng.normal(margin),
        "count": rng.poisson(mean),
        "gamma": rng.gamma(3, mean / 3),
        "tweedie": rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
        "binary": rng.binomial(1, expit(margin)),
        "multiclass": np.array(list("pqr"))[
            (np.outer(margin, [1, 0, -1]) + rng.gumbel(size=(len(mean), 3))).argmax(1)
        ],
    }[task]


@pytest.fixture(
    scope="module", params=["regression", "count", "gamma", "tweedie", "binary", "multiclass"]
)
def fitted(request):
    """The task, a model, and test rows with their true margins and their targets."""
    task, (X, margin) = request.param, planted()
    y = drawn(task, margin, np.random.default_rng(1))
    kind = BlendClassifier if task in ("binary", "multiclass") else BlendRegressor
    return task, kind(CODES, task=task).fit(X[:6000], y[:6000]), X[6000:], margin[6000:], y[6000:]


def predicted(model, X, **given):
    return getattr(model, "predict_proba", model.predict)(X, **given)


def test_the_planted_margin_is_found_and_new_codes_lean_on_their_tops(fitted):
    task, model, X, margin, _ = fitted
    found = predicted(model, X)
    if task != "regression":
        found = np.log(found if found.ndim == 1 else found[:, 0] / found[:, -1]) * (
            -1 if task == "binary" else 1
        )
    new = (X["c"] >= 240).to_numpy()
    assert np.corrcoef(found[~new], margin[~new])[0, 1] > 0.85
    assert np.corrcoef(found[new], margin[new])[0, 1] > 0.7


def test_the_parts_add_up_to_the_prediction(fitted):
    task, model, X, *_ = fitted
    parts, found = model.explain(X), predicted(model, X)
    assert parts.index.equals(X.index)
    if task == "multiclass":
        margins = [parts.filter(regex=f"_{label}$").sum(axis=1) for label in "pqr"]
        np.testing.assert_allclose(softmax(margins, axis=0).T, found)
        return
    margin = {"regression": lambda: found, "binary": lambda: logit(found[:, 1])}
    np.testing.assert_allclose(
        parts.sum(axis=1), margin.get(task, lambda: np.log(found))(), atol=1e-9
    )
    assert (parts["c: code"][X["c"] >= 240] == 0).all() and parts["c: top"].std() > 0.2


def test_a_prediction_is_the_same_alone_in_any_frame_and_once_loaded(fitted, tmp_path):
    _, model, X, *_ = fitted
    wanted = predicted(model, X)
    model.save(tmp_path / "model")
    loaded = hiergraph.load(tmp_path / "model")
    for twin in (loaded, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(predicted(twin, X), wanted)
    assert loaded.get_params() == model.get_params() and loaded.table().equals(model.table())
    for row in range(12):
        np.testing.assert_allclose(predicted(model, X[row : row + 1])[0], wanted[row], rtol=1e-12)
    for frame in (pl.from_pandas(X), pa.table(X), X.iloc[:, ::-1].astype({"c": float})):
        np.testing.assert_allclose(predicted(model, frame), wanted, rtol=1e-12)
        assert type(model.explain(frame)) is type(frame)
    assert len(predicted(model, X[:0])) == 0


def test_means_and_intervals_hold_for_seen_and_new_codes(fitted):
    task, model, X, _, y = fitted
    new = (X["c"] >= 240).to_numpy()
    if task in ("binary", "multiclass"):
        chance, hit = model.predict_proba(X)[:, -1], y == model.classes_[-1]
        for rows in (~new, new):
            (slope, _), covariance = np.polyfit(chance[rows], hit[rows], 1, cov=True)
            assert slope == pytest.approx(1, abs=4 * covariance[0, 0] ** 0.5)
        return
    low, high = model.predict_interval(X).T
    # A count is often on its lower bound, 0.
    most = 0.93 if task in ("regression", "gamma") else 0.97
    for rows in (~new, new):
        assert 0.86 < ((low <= y) & (y <= high))[rows].mean() < most
        assert model.predict(X)[rows].mean() == pytest.approx(y[rows].mean(), rel=0.12)
    width = (high - low) / model.predict(X) ** {"regression": 0, "gamma": 1}.get(task, 0.5)
    assert width[new].mean() > width[~new].mean()


def test_one_flat_code_and_a_linear_base_is_statsmodels_mixed_model():
    rng = np.random.default_rng(0)
    code = rng.integers(80, size=3000)
    X = pd.DataFrame({"c": code, "x": rng.normal(size=3000), "wage": rng.normal(size=80)[code]})
    y = 5 + 2 * X["x"] - X["wage"] + rng.normal(0, 1.5, 80)[code] + rng.normal(size=3000)
    peer = MixedLM(y, X[["x", "wage"]].assign(one=1), code).fit()
    model = BlendRegressor(["c"], base="linear").fit(X, y)
    np.testing.assert_allclose(model.predict(X), peer.fittedvalues, atol=0.005)
    effects = [peer.random_effects[int(c)].iloc[0] for c in model.table()["code"][1:]]
    np.testing.assert_allclose(model.table()["effect"][1:], effects, atol=0.005)
    np.testing.assert_allclose(
        model.variances_["variance"], [peer.cov_re.iloc[0, 0], peer.scale], rtol=0.03
    )


@pytest.mark.parametrize(
    ("task", "family"),
    [
        ("count", families.Poisson()),
        ("gamma", families.Gamma(families.links.Log())),
        ("tweedie", families.Tweedie(var_power=1.5)),
    ],
)
def test_with_no_code_a_linear_base_is_statsmodels_glm(task, family):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000), "kind": rng.choice(list("abc"), 3000)})
    years, weight = rng.uniform(0.5, 2, 3000), rng.integers(1, 3, 3000)
    y = drawn(task, 0.5 * X["x"].to_numpy() + (X["kind"] == "b").to_numpy() + np.log(years), rng)
    peer = GLM(
        y, pd.get_dummies(X).astype(float), family, exposure=years, freq_weights=weight
    ).fit()
    model = BlendRegressor(task=task, base="linear").fit(X, y, weight, exposure=years)
    np.testing.assert_allclose(model.predict(X, exposure=years), peer.fittedvalues, rtol=2e-3)


def test_the_table_sums_rows_and_its_intervals_cover_the_effects():
    rng = np.random.default_rng(0)
    X, truth = pd.DataFrame({"c": rng.integers(400, size=12_000)}), rng.normal(0, 0.4, 400)
    X["years"] = rng.uniform(0.5, 2, 12_000)
    X["claims"] = rng.poisson(X["years"] * np.exp(truth[X["c"]]))
    model = BlendRegressor(["c"]).fit(X, "claims", exposure="years")
    table = model.table("c")[1:].astype({"code": int}).set_index("code").sort_index()
    sums = X.groupby("c").agg(
        count=("c", "size"), exposure=("years", "sum"), actual=("claims", "sum")
    )
    np.testing.assert_allclose(table[list(sums)], sums)
    assert 0.91 < ((table["lower"] < truth) & (truth < table["upper"])).mean() < 0.98
    # At the posterior mode, the rows' pull on an effect balances that of its prior.
    balance = table["actual"] - table["expected"] * np.exp(table["effect"])
    assert np.corrcoef(balance, table["effect"])[0, 1] > 0.99
    np.testing.assert_allclose(model.predict(X), X["years"] * model.predict(X, exposure=1))


def test_a_planted_interaction_is_found_and_named():
    X, margin = planted()
    rng = np.random.default_rng(1)
    y = rng.normal(margin + rng.normal(size=15)[X["top"]] * X["x"], 0.5)
    model = BlendRegressor(CODES).fit(X[:6000], y[:6000])
    assert model.interactions_[0] == "c: top × x" and "c: top × x" in model.explain(X)
    assert np.mean((model.predict(X[6000:]) - y[6000:]) ** 2) < 0.45


def test_a_noise_code_and_a_shuffled_tree_cost_nothing():
    X, margin = planted()
    rng = np.random.default_rng(1)
    y = rng.normal(margin)
    X = X.assign(noise=rng.integers(2000, size=len(X)), top=rng.integers(15, size=300)[X["c"]])

    def error(codes):
        model = BlendRegressor(codes, predictors=["x", "kind"]).fit(X[:6000], y[:6000])
        return np.mean((model.predict(X[6000:]) - y[6000:]) ** 2)

    flat = error(["c"])
    assert error(["c", "noise"]) < 1.01 * flat and error(CODES) < 1.01 * flat


def test_copies_of_rows_are_not_taken_for_signal():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.integers(100, size=6000), "x": rng.normal(size=6000)})
    y, twice = rng.integers(2, size=6000), np.repeat(np.arange(3000), 2)
    model = BlendClassifier(["c"]).fit(X.iloc[twice], y[twice])
    assert log_loss(y[3000:], model.predict_proba(X[3000:])) < np.log(2) + 0.015


@pytest.mark.parametrize(
    "graph",
    [{"codes": NAICS, "embedder": GraphEmbedder()}, {"codes": {"NAICS": KMeansPyramid([16, 4])}}],
)
def test_observing_informs_new_codes_and_no_others(graph, tmp_path):
    loans = simulate_loans(15_000, 500, level_sd=[0.1] * 5, group_sd=1)
    new = (loans.X["NAICS"].astype(int) % 3 == 0).to_numpy()
    model = BlendClassifier(**graph).fit(loans.X[~new], loans.y[~new])
    before = model.predict_proba(loans.X)[:, 1]
    after = model.observe(loans.X).predict_proba(loans.X)[:, 1]
    errors = [np.mean((found - loans.probability)[new] ** 2) for found in (before, after)]
    assert (before == after)[~new].all() and errors[1] < 0.8 * errors[0]
    np.testing.assert_allclose(expit(model.explain(loans.X).sum(axis=1)), after)
    model.save(tmp_path / "model")
    assert (hiergraph.load(tmp_path / "model").predict_proba(loans.X)[:, 1] == after).all()


def test_the_positive_class_turns_explanations_and_not_chances():
    X, margin = planted(1000)
    y = np.where(drawn("binary", margin, np.random.default_rng(0)), "bad", "good")
    last = BlendClassifier(CODES, base="linear").fit(X, y)
    named = clone(last).set_params(positive="bad").fit(X, y)
    assert (last.positive_, named.positive_) == ("good", "bad")
    np.testing.assert_allclose(named.predict_proba(X), last.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(named.explain(X), -last.explain(X), atol=1e-6)


def test_dates_blanks_and_new_labels_are_taken_as_they_come():
    rng = np.random.default_rng(0)
    day = rng.integers(1000, size=2000)
    X = pd.DataFrame({"c": day % 7, "day": pd.Timestamp(2020, 1, 1) + pd.to_timedelta(day, "D")})
    X = X.assign(empty=np.nan, kind=rng.choice(["a", "b"], 2000), y=rng.normal(day > 500, 0.5))
    model = BlendRegressor(["c"]).fit(X, "y")
    assert model.predictors_ == ["day", "kind"]
    later = X.drop(columns="y").assign(empty="text", kind="new", day=X["day"].dt.date)
    assert np.abs(model.predict(later) - (day > 500)).mean() < 0.1


ROWS = pd.DataFrame({"c": list("abab"), "x": [1.0, 2, 3, 4]})


@pytest.mark.parametrize(
    ("model", "given", "message"),
    [
        (BlendClassifier(["c"]), {"y": [1, 1, 1, 1]}, "one class"),
        (BlendClassifier(["c"]), {"y": [0.1, 0.5, 1, 2]}, "Use BlendRegressor"),
        (BlendClassifier(["c"]), {"y": ["yes", "no", "Yes", "no"]}, "only in case"),
        (BlendClassifier(["c"], positive="maybe"), {"y": list("nyny")}, "not 'maybe'"),
        (BlendRegressor(["c"], task="gamma"), {"y": [0, 1, 2, 3]}, "zero in some rows.*tweedie"),
        (BlendRegressor(["c"], task="count"), {"y": [0, -1, 2, 3]}, "negative"),
        (BlendRegressor(["c"], base="forest"), {"y": [0, 1, 2, 3]}, "base must be one of"),
        (BlendRegressor(["c"]), {"y": [0, 1, 2, 3], "offset": [0, 0, 1, 1]}, "task='count'"),
        (BlendRegressor(["d"]), {"y": [0, 1, 2, 3]}, "no column 'd'"),
    ],
)
def test_bad_input_names_its_cause(model, given, message):
    with pytest.raises(ValueError, match=message):
        model.fit(ROWS, **given)
    assert not hasattr(model, "task_")


def test_an_offset_moves_predictions_and_is_never_silently_absent():
    X, margin = planted(1000)
    offset = np.random.default_rng(0).normal(50, 10, len(X))
    model = BlendRegressor(CODES).fit(X, margin + offset, offset=offset)
    assert np.std(model.predict(X, offset=offset) - offset - margin) < 0.2
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.predict(X)
    with pytest.raises(ValueError, match="fitted without exposure"):
        model.predict(X, exposure=1, offset=0)
