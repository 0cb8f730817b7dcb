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
    if kind == "pandas":
        return table.to_pandas(types_mapper=pd.ArrowDtype)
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


@pytest.mark.parametrize(
    ("column", "folds"),
    [
        ("floor(random() * 5)", {}),
        ("ntile(5) OVER (ORDER BY r)", {}),
        ("row_number() OVER (ORDER BY r)", {"key": "f"}),
    ],
)
def test_folds_that_change_between_scans_are_an_error(column, folds):
    rows = duckdb.connect().sql("SELECT range % 50 c, range % 3 y, random() r FROM range(2000)")
    rows = rows.select(f"c, y, {column} f")
    encoder = BlendEncoder("c", predictors=[], cv=5 if folds else "f")
    with pytest.raises(ValueError, match="second scan"):
        encoder.fit_transform(rows, "y", **folds)


@pytest.mark.parametrize("kind", LAZY)
def test_a_code_that_arrives_after_transform_is_an_error_not_a_null(request, kind, tmp_path):
    file, rows = str(tmp_path / "rows.csv"), pd.DataFrame({"c": ["a", "b"]})
    rows.assign(c="a").to_csv(file, index=False)
    if kind == "spark":
        frame = request.getfixturevalue("spark").read.csv(file, header=True)
    else:
        frame = duckdb.read_csv(file, header=True) if kind == "duckdb" else pl.scan_csv(file)
    result = BlendEncoder("c").fit(rows, [0, 1]).transform(frame)
    rows.to_csv(file, index=False)
    with pytest.raises(Exception, match="Rows changed"):
        nw.from_native(result).collect()


@pytest.mark.parametrize("kind", ["duckdb", "duckdb session", LAZY[2]])
def test_a_collation_does_not_merge_codes_or_folds(request, kind):
    rows = pd.DataFrame({"c": ["ab", "AB", "AB"] * 4, "f": list("xXy"[::-1] + "xXy") * 2})
    rows = rows.assign(y=np.sqrt(np.arange(12)), id=range(12), note="Kept")
    frame = convert(request, kind.removesuffix(" session"), rows)
    if kind == "spark":
        texts = ["c", "f", "note"]
        frame = frame.withColumns({c: frame[c].cast("string COLLATE UTF8_LCASE") for c in texts})
    elif kind == "duckdb":
        frame = frame.select(
            "c COLLATE nocase c, f COLLATE nocase f, y, id, note COLLATE nocase note"
        )
    else:
        frame = duckdb.connect().execute("SET default_collation = 'nocase'").from_df(rows)
    ours, theirs = (BlendEncoder("c", blend="m-estimate", cv="f") for _ in "ab")
    assert_same(theirs.fit_transform(frame, "y"), frame, ours.fit_transform(rows, "y"))
    assert_same(result := theirs.transform(frame), frame, ours.transform(rows))
    # The columns that pass through are still under their own.
    assert len(nw.from_native(result.filter("note = 'kept'")).collect()) == 12


@pytest.mark.parametrize("kind", LAZY)
def test_a_column_may_have_any_name(request, loans, kind):
    names = {"NAICS": "loan.code", "dept": "a`b", "fold": "x.fold", "urban": 'say "a.b"'}
    rows = loans[[*names, "default", "id"]].rename(columns=names).assign(**{"row.id": loans["id"]})
    frame, codes = convert(request, kind, rows), {"loan.code": Hierarchy.from_columns(["a`b"])}
    for cv, key in (("x.fold", None), (5, "row.id")):
        ours, theirs = (BlendEncoder(codes, predictors=[], cv=cv) for _ in "ab")
        expected = ours.fit_transform(rows, "default", key=key)
        assert_same(theirs.fit_transform(frame, "default", key=key), frame, expected)
    assert_same(theirs.transform(frame), frame, ours.transform(rows))


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", *LAZY])
@pytest.mark.parametrize("stored", [pa.uint64(), pa.int64(), pa.decimal128(20, 0)], ids=str)
def test_a_key_may_be_any_whole_number(request, kind, stored):
    if kind == "spark" and stored == pa.uint64():
        pytest.skip("Spark has no unsigned integers.")
    start = 1 - 2**63 if stored == pa.int64() else 2**64 - 40
    keys = [start + i for i in range(40)]
    rows = pa.table({"c": ["a", "b"] * 20, "y": np.sqrt(np.arange(40)), "id": np.arange(40)})
    # Only a key's size and its remainder after this prime decide its fold.
    small = rows.append_column("k", pa.array([abs(key) % (2**31 - 1) for key in keys]))
    rows = rows.append_column("k", pa.array(keys, stored))
    frame = convert(request, kind, rows)
    encoder = BlendEncoder("c", blend="m-estimate")
    found = nw.from_native(encoder.fit_transform(frame, "y", key="k")).lazy().sort("id").collect()
    np.testing.assert_allclose(
        found["c"].to_numpy(), encoder.fit_transform(small, "y", key="k")["c"]
    )
