import numpy as np
import pandas as pd
import pytest
import sqlglot

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

pytestmark = pytest.mark.filterwarnings("ignore:Column .* differ", "ignore:.*no known ancestor")

TREE = pd.DataFrame({"child": ["a", "b", "c", "P", "Q", "d"], "parent": list("PPQTTR")})
ODD = ["O'Brien", 'say "x"', "a\\b", "100%", "x'); DROP TABLE data; --", "né\nline", "${a}", ":x"]
# A hierarchy, its training codes, and more codes to score.
CASES = {
    "naics": (
        Hierarchy.naics(),
        ["311111", "332710", "541511", "541512", "5415", "31-33", None],
        ["541519", "339999", "44-45", "31–33", "32", " 541511\t", "541511.0", "999", "5415119", ""],
    ),
    "integers": (Hierarchy.naics(), [311111, 541511, 541512], [541519.0, np.nan, 311111.0]),
    "large floats": (None, [12345678901, 12345678902], [12345678901.0, 7.0, np.nan]),
    "prefixes": (
        Hierarchy.from_prefixes([1, 3], ignore=".-"),
        ["E11.9", "E11", "E10.0", "S32.10"],
        ["E119", "E1", "E12", "S32-10", "Z", None, "."],
    ),
    "width": (Hierarchy.from_prefixes([2, 4], width=6), ["010121", "110121"], [10121, 10129, 7]),
    "delimiter": (
        Hierarchy.from_delimiter("/"),
        ["toys/lego", "toys/lego/city", "books/city", 'a"b/c\\d'],
        ["/toys / lego", "toys/lego/city/new", "books", "books//city", "games/city", None, "//"],
    ),
    "table": (Hierarchy.from_table(TREE), ["a", "b", "P", "stray", None], ["c", "d", "T", "new"]),
    "booleans": (None, [True, False], [False, True]),
    "flat": (None, ODD, ["O''Brien", "new", None]),
}


def assert_same(database, encoder, rows, lookup=False):
    dialect, run = database
    rows = rows.assign(id=range(len(rows))).reset_index(drop=True)
    tables = {"data": rows} | ({"codes": encoder.lookup_table()} if lookup else {})
    found = run(tables, encoder.to_sql("data", dialect, lookup="codes" if lookup else None))
    pd.testing.assert_frame_equal(
        found.sort_values("id", ignore_index=True),
        encoder.transform(rows),
        check_dtype=False,
        rtol=1e-12,
    )


@pytest.mark.parametrize("case", CASES)
def test_query_returns_what_transform_does(database, case):
    hierarchy, codes, more = CASES[case]
    train = pd.DataFrame({"the code": codes * 6, "id": 0})
    y = np.random.default_rng(0).normal(size=len(train)) + 3 * np.tile(range(len(codes)), 6)
    encoder = BlendEncoder({"the code": hierarchy}, predictors=[], extras=["se", "count", "level"])
    encoder.fit(train, y)
    assert_same(database, encoder, pd.DataFrame({"the code": more}))
    assert_same(database, encoder, train, lookup=True)


def test_ancestor_columns_classes_and_several_codes(database):
    train = pd.DataFrame(
        {"dept": list("aabbab"), "class": [1, 2, 1, 1, 1, 2], "sku": list("uvwxuy"), "id": 0}
    ).assign(**{'Z"ip': list("ppqqrr")})
    codes = {"sku": Hierarchy.from_columns(["dept", "class"]), 'Z"ip': None}
    encoder = BlendEncoder(codes, blend="m-estimate", m=1, extras="ancestors")
    encoder.fit(train, ["x", "y", "it's", "x", "y", "y"])
    rows = train.assign(dept=["a", "b", None, "c", "a", "b"], sku=["u", "new", "w", "x", None, "y"])
    assert_same(database, encoder, rows.assign(**{"class": [1, 2, 1, 1, 1, np.nan]}))


@pytest.mark.parametrize("source", [KMeansPyramid([8, 2]), Hierarchy.naics()])
def test_observed_codes_are_in_the_query(database, source):
    loans = simulate_loans(1500, 60)
    X, new = loans.X.assign(id=0), loans.X["NAICS"] >= "8"
    encoder = BlendEncoder({"NAICS": source}, embedder=GraphEmbedder(epochs=10), net=False)
    assert_same(database, encoder.fit(X[~new], loans.y[~new]).observe(X[new]), X)


@pytest.mark.slow
def test_a_hundred_thousand_codes_through_a_lookup_table(database):
    rng = np.random.default_rng(0)
    train = pd.DataFrame({"code": rng.choice(900_000, 100_000, replace=False) + 100_000, "id": 0})
    encoder = BlendEncoder({"code": Hierarchy.naics()}, blend="m-estimate")
    encoder.fit(train, rng.normal(size=len(train)))
    assert len(encoder.to_sql("data", lookup="codes")) < 10_000
    rows = pd.DataFrame({"code": rng.integers(100_000, 999_999, 20_000)})
    assert_same(database, encoder, rows, lookup=True)


@pytest.fixture
def small():
    return BlendEncoder({"c": Hierarchy.naics()}).fit(pd.DataFrame({"c": [11, 21]}), [0, 1])


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "mysql", "trino", "databricks"])
def test_other_dialects_are_one_select(small, dialect):
    (statement,) = sqlglot.parse(small.to_sql("db.data", dialect), read=dialect)
    assert statement.key == "select" and statement.named_selects == ["c"]


def test_a_table_name_is_never_code(small):
    with pytest.raises(ValueError, match="Quote a table name"):
        small.to_sql("data; DROP TABLE data")
    with pytest.raises(ValueError, match="Unknown dialect"):
        small.to_sql("data", "postgress")


def test_the_key_of_the_folds_stays_in_the_query():
    rows = pd.DataFrame({"c": list("abab") * 5, "id": range(20), "y": [0, 1] * 10})
    query = BlendEncoder("c").fit(rows, "y", key="id").to_sql("data")
    assert sqlglot.parse_one(query, read="duckdb").named_selects == ["c", "id"]
