import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

NAICS = {"NAICS": Hierarchy.naics()}
LAZY = ["polars lazy", "duckdb", pytest.param("spark", marks=pytest.mark.service)]


@pytest.fixture(scope="module")
def loans():
    frame, rng = simulate_loans(2000, 80).loans, np.random.default_rng(0)
    frame = frame[["NAICS", "NoEmp", "urban", "default"]].assign(
        id=np.arange(2000) * 7 - 500,
        fold=rng.choice(["a", "b", "c"], 2000),
        weight=rng.integers(0, 4, 2000),
        margin=rng.normal(-1, 0.5, 2000),
        years=rng.uniform(0.1, 2, 2000),
        amount=1e9 + rng.normal(size=2000) + frame["NAICS"].str[1].astype(int),
        grade=rng.choice(["x", "y", "z"], 2000),
        dept=frame["NAICS"].str[:2],
    )
    frame.loc[:20, ["NAICS", "dept"]] = None
    frame.loc[21:40, "NAICS"] = ""
    frame.loc[50:90, "NoEmp"] = np.nan
    return frame


def convert(request, kind, frame):
    table = pa.table(frame)
    if kind == "spark":
        return request.getfixturevalue("spark").createDataFrame(table).repartition(4)
    if kind == "duckdb":
        return duckdb.connect().from_arrow(table)
    return {"arrow": table, "polars": pl.from_arrow(table)}.get(kind, pl.from_arrow(table).lazy())


def assert_same(result, given, expected):
    assert type(result) is type(given)
    found = nw.from_native(result).lazy().collect(backend="pyarrow").to_pandas()
    pd.testing.assert_frame_equal(
        found.sort_values("id", ignore_index=True),
        expected.reset_index(drop=True),
        check_dtype=False,
        rtol=1e-12,
        atol=2e-6,
    )


SETTINGS = {
    "binary": ({"extras": ["se", "count", "level"]}, {"y": "default", "key": "id"}),
    "weights and offset": (
        {"cv": "fold", "output": "effect"},
        {"y": "default", "sample_weight": "weight", "offset": "margin"},
    ),
    "regression": ({"cv": "fold"}, {"y": "amount", "offset": "margin"}),
    "count": ({}, {"y": "weight", "exposure": "years", "key": "id"}),
    "classes": ({"blend": "sigmoid"}, {"y": "grade", "key": "id"}),
    "columns": (
        {"codes": {"NAICS": Hierarchy.from_columns(["dept"]), "grade": None}},
        {"y": "default", "key": "id"},
    ),
    "graph": (
        {"embedder": GraphEmbedder(), "net": False, "predictors": ["NoEmp", "urban", "grade"]},
        {"y": "default", "key": "id"},
    ),
}


@pytest.mark.parametrize("kind", ["polars", "arrow", *LAZY])
@pytest.mark.parametrize("case", SETTINGS)
def test_engines_give_the_in_memory_result(request, loans, kind, case):
    settings, arguments = SETTINGS[case]
    ours, theirs = (BlendEncoder(**{"codes": NAICS, "predictors": [], **settings}) for _ in "ab")
    train, new = (
        loans[:1500],
        loans[1500:].assign(NAICS=loans["NAICS"].str.replace("1$", "9", regex=True)),
    )
    given = convert(request, kind, train)
    assert_same(
        theirs.fit_transform(given, **arguments), given, ours.fit_transform(train, **arguments)
    )
    given = convert(request, kind, new)
    assert_same(theirs.observe(given).transform(given), given, ours.observe(new).transform(new))
    assert theirs.task_ == ours.task_


@pytest.mark.parametrize("kind", LAZY)
def test_pyramid_is_learned_on_the_engine(request, loans, kind):
    rows = loans[["NAICS", "NoEmp", "urban"]]
    expected = KMeansPyramid([6, 2]).fit(rows, "NAICS")
    found = KMeansPyramid([6, 2]).fit(convert(request, kind, rows), "NAICS")
    pd.testing.assert_frame_equal(found.vectors_, expected.vectors_, atol=1e-7)
    assert found.hierarchy_ == expected.hierarchy_


@pytest.mark.parametrize("kind", LAZY)
def test_what_an_engine_cannot_honour_is_an_error(request, loans, kind):
    frame, plain = convert(request, kind, loans), BlendEncoder(NAICS, predictors=[])
    with pytest.raises(ValueError, match=r"no row order.*key="):
        plain.fit_transform(frame, "default")
    with pytest.raises(TypeError, match="must name a column"):
        plain.fit(frame, loans["default"])
    with pytest.raises(TypeError, match="hash only integers"):
        plain.fit_transform(frame, "default", key="grade")
    with pytest.raises(ValueError, match=r"y is missing.* 41 row"):
        plain.fit(frame, "NoEmp")
    with pytest.raises(ValueError, match="sample_weight is missing, infinite, negative"):
        plain.fit(frame, "default", "margin")


@pytest.mark.parametrize("kind", LAZY[:2])
def test_task_is_settled_from_all_rows_not_the_first(request, kind):
    frame = pd.DataFrame({"c": ["a", "b"] * 10_000, "y": [0.0, 1.0] * 9_999 + [0.0, 0.5]})
    assert BlendEncoder("c").fit(convert(request, kind, frame), "y").task_ == "regression"


def test_lazy_results_do_not_share_their_lookups(loans):
    relation = duckdb.connect().from_df(loans[["NAICS", "default", "amount", "id"]])
    fitted = [BlendEncoder(NAICS, predictors=[]).fit(relation, y) for y in ("default", "amount")]
    rates, amounts = (encoder.transform(relation) for encoder in fitted)
    assert rates.df()["NAICS"].max() < 1 < amounts.df()["NAICS"].min()


def test_a_key_deals_rows_evenly_and_keeps_groups_together():
    keys = np.repeat(np.arange(5000) * 5, 2)
    frame = pd.DataFrame({"c": "a", "customer": keys, "y": np.random.default_rng(0).random(10_000)})
    values = BlendEncoder("c").fit_transform(frame, "y", key="customer")["c"]
    assert (values[::2].to_numpy() == values[1::2].to_numpy()).all()
    assert values.value_counts().between(1800, 2200).sum() == 5


@pytest.mark.parametrize("kind", LAZY)
def test_ids_are_no_predictors_on_an_engine_either(request, loans, kind):
    rows = loans[["NAICS", "urban", "default", "id"]].assign(name=loans["id"].astype(str))
    encoder = BlendEncoder(NAICS, embedder=GraphEmbedder(epochs=2), net=False)
    assert encoder.fit(convert(request, kind, rows), "default").predictors_ == ["urban"]
