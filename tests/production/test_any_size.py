"""Default encoders and models on lazy frames and in parts, against their fits in memory."""

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit

import hiergraph
from hiergraph import BlendClassifier, BlendEncoder, BlendRegressor, GraphEmbedder, Hierarchy
from hiergraph.core import batches
from hiergraph.models import fitting

pytestmark = pytest.mark.filterwarnings("ignore:.*no known ancestor")
ONE = {"c": Hierarchy.from_prefixes([1, 2])}
TWO = ONE | {"bank": None}
SIZE = 20_000


@pytest.fixture(scope="module")
def rows():
    """Codes, banks and ``x`` go together, so that netting matters."""
    rng = np.random.default_rng(0)
    code = rng.integers(300, size=SIZE)
    bank = np.where(rng.random(SIZE) < 0.6, code % 30, rng.integers(30, size=SIZE))
    x, kind = rng.normal(rng.normal(size=300)[code]), rng.choice(["a", "b", None], SIZE)
    margin = rng.normal(0, 0.5, 300)[code] + rng.normal(0, 0.5, 30)[bank] + 0.5 * x.clip(-1, 2)
    years, classes = rng.uniform(0.5, 2, SIZE), rng.gumbel(size=(SIZE, 3))
    return pd.DataFrame(
        {"id": range(SIZE), "c": (code + 100).astype(str), "bank": bank, "x": x, "kind": kind}
        | {"margin": margin, "years": years, "binary": rng.binomial(1, expit(margin))}
        | {"regression": 1e6 + rng.normal(margin), "count": rng.poisson(years * np.exp(margin))}
        | {"multiclass": np.array(list("pqr"))[(classes + np.outer(margin, [1, 0, -1])).argmax(1)]}
    )


@pytest.fixture(params=["polars", "duckdb"])
def lazy(request, monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_ROWS", 6000)
    if request.param == "polars":
        return lambda frame: pl.from_pandas(frame).lazy()
    return lambda frame: duckdb.connect().from_arrow(pa.table(frame))


def table(rows, task, codes):
    exposure = {"exposure": "years"} if task == "count" else {}
    return rows[["id", *codes, "x", "kind", task, *exposure.values()]], {"y": task, **exposure}


def in_memory(result):
    found = nw.from_native(result).lazy().collect(backend="pyarrow").to_pandas()
    return found.sort_values("id", ignore_index=True)


def assert_alike(found, wanted, least):
    for name in wanted.filter(regex="^(c|bank)(_[pr])?$"):
        assert found[name].corr(wanted[name]) > least
        assert found[name].std() == pytest.approx(wanted[name].std(), rel=0.1)


CASES = [("binary", ONE), ("binary", TWO), ("regression", TWO), ("count", TWO), ("multiclass", TWO)]


@pytest.mark.parametrize(("task", "codes"), CASES)
def test_the_default_encoder_runs_on_engines(rows, lazy, monkeypatch, task, codes):
    X, given = table(rows, task, codes)
    memory, engine = BlendEncoder(codes), BlendEncoder(codes)
    wanted = memory.fit_transform(X, **given, key="id")
    monkeypatch.setattr(batches, "_MOST_CELLS", 4000 * X.shape[1])
    assert_alike(in_memory(engine.fit_transform(lazy(X), **given, key="id")), wanted, 0.98)
    assert_alike(engine.transform(X), memory.transform(X), 0.98)
    assert engine.predictors_ == ["x", "kind"] and engine.table("c")["count"][0] == SIZE


def test_on_an_engine_no_target_reaches_its_own_row(rows, lazy):
    rng = np.random.default_rng(0)
    fine, noise = rng.integers(4000, size=SIZE), rng.normal(size=SIZE)
    y = rng.normal(size=1000)[fine // 4] + rng.normal(size=4000)[fine] + noise
    X = rows[["id", "x"]].assign(c=fine, bank=fine // 4, y=y)
    found = in_memory(BlendEncoder(["c", "bank"]).fit_transform(lazy(X), "y", key="id"))
    assert found[["c", "bank"]].corrwith(pd.Series(noise)).abs().max() < 0.025


def test_a_sample_comes_from_all_through_the_frame_and_is_the_same_each_time(rows, lazy):
    frame = nw.from_native(lazy(rows))
    (first, whole), (again, _) = (batches.sampled(frame, 2000) for _ in range(2))
    assert not whole and first["id"].to_list() == again["id"].to_list()
    assert np.bincount(first["id"].to_numpy() // 5000) == pytest.approx([500] * 4, abs=90)


@pytest.mark.parametrize(("task", "codes"), CASES)
def test_the_default_encoder_takes_rows_in_parts_also_once_saved(rows, tmp_path, task, codes):
    X, given = table(rows, task, codes)
    BlendEncoder(codes).partial_fit(X[:5000], **given).save(tmp_path / "saved")
    parts = hiergraph.load(tmp_path / "saved").partial_fit(X[5000:12_000], **given)
    parts.partial_fit(duckdb.from_df(X[12_000:]), **given)
    assert_alike(parts.transform(X), BlendEncoder(codes).fit(X, **given).transform(X), 0.98)


def test_a_class_that_the_netting_never_met_is_refused(rows):
    X, _ = table(rows, "multiclass", ONE)
    encoder = BlendEncoder(ONE).fit(X, "multiclass")
    assert encoder.partial_fit(X.query("multiclass == 'p'"), "multiclass").task_ == "multiclass"
    with pytest.raises(ValueError, match=r"for the classes.*Call fit on all rows"):
        encoder.partial_fit(X.assign(multiclass="s"), "multiclass")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "regression", "count", "multiclass"])
def test_a_model_takes_its_effects_from_all_rows(rows, lazy, monkeypatch, task):
    X, given = table(rows, task, TWO)
    model = (BlendRegressor if task in ("regression", "count") else BlendClassifier)(TWO)

    def error():
        parts = model.explain(X).filter(regex="_p$" if task == "multiclass" else ".")
        margin = parts.drop(columns="(offset)", errors="ignore").sum(axis=1)
        if task == "multiclass":
            chances = model.predict_proba(X)
            margin = np.log(chances[:, 0] / chances[:, 2]) / 2
        return np.var(margin - rows["margin"])

    model.fit(X[:4000], **given)
    on_sample = error()
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 4000)
    model.fit(lazy(X), **given)
    assert error() < 0.7 * on_sample
    root = model.table("c").iloc[0]
    assert root["count"] == SIZE and root["expected"] == pytest.approx(root["actual"], rel=0.15)


def test_a_model_scores_lazy_frames_as_it_does_in_memory(rows, lazy):
    X, given = table(rows[:3000], "count", TWO)
    model, frame = BlendRegressor(TWO).fit(X, **given), lazy(X)
    result = model.predict(frame)
    assert type(result) is type(frame)
    np.testing.assert_allclose(in_memory(result)["prediction"], model.predict(X))
    bounds, parts = in_memory(model.predict_interval(frame, 0.8)), model.explain(X)
    np.testing.assert_allclose(bounds[["lower", "upper"]], model.predict_interval(X, 0.8))
    np.testing.assert_allclose(in_memory(model.explain(frame))[list(parts)], parts)
    with pytest.raises(TypeError, match="no row order"):
        model.predict(frame, exposure=X["years"])
    with pytest.raises(ValueError, match="'prediction' twice"):
        model.predict(result)

    X, given = table(rows[:3000], "multiclass", TWO)
    model = BlendClassifier(TWO).fit(X, **given)
    chances = in_memory(model.predict_proba(lazy(X))).filter(like="probability_")
    np.testing.assert_allclose(chances, model.predict_proba(X))
    assert in_memory(model.predict(lazy(X)))["prediction"].tolist() == model.predict(X).tolist()


def test_a_model_learns_its_graph_on_an_engine(rows, monkeypatch):
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 4000)
    X, given = table(rows, "regression", ONE)
    known = duckdb.from_df(X[X["c"] < "380"])
    model = BlendRegressor(ONE, embedder=GraphEmbedder(epochs=5)).fit(known, **given)
    found = model.observe(duckdb.from_df(X)).predict(X)
    assert np.corrcoef(found, rows["margin"])[0, 1] > 0.8


@pytest.mark.service
def test_all_of_that_holds_on_spark(rows, spark, monkeypatch):
    def lazy(frame):
        return spark.createDataFrame(pa.table(frame))

    test_a_sample_comes_from_all_through_the_frame_and_is_the_same_each_time(rows, lazy)
    test_a_model_scores_lazy_frames_as_it_does_in_memory(rows, lazy)
    test_a_model_takes_its_effects_from_all_rows(rows, lazy, monkeypatch, "binary")
    test_the_default_encoder_runs_on_engines(rows, lazy, monkeypatch, "binary", TWO)
