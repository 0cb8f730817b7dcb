from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest

from hiergraph import BlendEncoder, GraphEmbedder, Hierarchy, KMeansPyramid
from hiergraph.datasets import simulate_loans

pytestmark = pytest.mark.filterwarnings(
    "ignore:Column .* (differ|several parents)",
    "ignore:.*no known ancestor",
    "ignore:A .* query can't select",
)

TREE = pd.DataFrame({"child": ["a", "b", "c", "P", "Q", "d"], "parent": list("PPQTTR")})
ODD = ["O'Brien", 'say "x"', "a\\b", "100%", "x'); DROP TABLE data; --", "né\nline", ":x"]
ODD += ["${a}", "${env:HOME}", "<missing>", "<all>", "a > b", "\\'"]
DIAGNOSES = pd.DataFrame(
    {"child": ["M45", "M46", "M461", "I10X"], "parent": ["M", "M", "M46", "I"]}
)


def revised(hierarchy, links):
    """Each link is written as old>new, and all belong to one revision."""
    table = pd.DataFrame([link.split(">") for link in links.split()], columns=["old", "new"])
    return hierarchy.recoded(table.assign(revision=1))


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
    "extensions": (
        Hierarchy.from_table(DIAGNOSES),
        ["M45", "M461", "M4610", "I10", "K35"],
        ["M45X", "M45.0", "M450", "M469", "M46101", "I10X", "K351", "M47"],
    ),
    "headings": (
        Hierarchy.from_prefixes([2, 4, 5], width=6),
        ["847130", "847141", "010121", "001234", "8517"],
        ["8471", "8472", "84", "0101", "10121", "84713", "1234", "8517", "851712"],
    ),
    "icd9": (
        Hierarchy.icd9(),
        ["250.01", "2500", "38.9", "8", "V57.1", "E849.0", "428", "?"],
        ["25001", "250.0", "0389", "008.45", "v571", "E8490", "E849", "E84", "V", "999.9", "."],
    ),
    "icd9 numbers": (Hierarchy.icd9(), ["038", "008", "250"], [38, 8, 250, 39]),
    "icd10": (
        Hierarchy.icd10(),
        ["E11.9", "M45", "S72.001A", "C43.1", "M10", "Q90", "XXX"],
        ["e119", "M45X", "E11.-", "S72001D", "C4A.0", "M1A", "QA0.1", "E11.9†", "A1", "250", None],
    ),
    "hs": (
        Hierarchy.hs(),
        ["0101.21", "8471.30.0100", "210690000", "847130000", "851712000", "TOTAL"],
        ["10121", "101.21", "847130.0", "8471 30", "2106.9", "210690000", "1", "00", "9801", "85"],
    ),
    "hs numbers": (Hierarchy.hs(), ["010121", "847130"], [10121, 101, 8471, 1012100]),
    "revised": (
        revised(Hierarchy.hs(), "851712>851713 851712>851714 010110>010121 0302>0303 02>02"),
        ["85171200", "851762", "01011010", "010129", "030211"],
        ["851713", "85171300", "851714", "010121", "01011010", "01012100", "0303", "030311"],
    ),
    "revised flat": (
        revised(Hierarchy(), "a>b b>c d>f e>f g>h g>i j>h k>k"),
        ["a", "d", "e", "g", "k"],
        [*"abcdefghijkl", None],
    ),
    "revised paths": (
        revised(Hierarchy.from_delimiter("/"), "x/y/z/w>t t/a>u/a t/b>u/a"),
        ["x/y/z/w", "t/a/big", "t/b"],
        ["t", "u/a", "u", "t/a", "t/a/big", "u/a/big", "x/y/z/w/v", "x/y"],
    ),
    "revised table": (revised(Hierarchy.from_table(TREE), "a>n m>c"), ["a", "m", "d"], [*"nmcbz"]),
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
    train = pd.DataFrame({"The code.1": codes * 6, "id": 0})
    y = np.random.default_rng(0).normal(size=len(train)) + 3 * np.tile(range(len(codes)), 6)
    encoder = BlendEncoder(
        {"The code.1": hierarchy}, predictors=[], extras=["se", "count", "level"]
    )
    encoder.fit(train, y)
    assert_same(database, encoder, pd.DataFrame({"The code.1": more}))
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


@pytest.mark.parametrize("links", ["", "u>n v>m w>m x>p x>q k>k", "u>v v>n"])
def test_blank_ancestors_in_any_pattern(database, links):
    train = pd.DataFrame(
        {
            "dept": ["a", "a", None, "b", "b", None, "a"],
            "class": ["1", "2", "1", None, "3", "4", "1"],
            "sku": ["u", "w", "u", "x", "w", "y", None],
        }
    ).assign(id=0)
    hierarchy = Hierarchy.from_columns(["dept", "class"])
    codes = {"sku": revised(hierarchy, links) if links else hierarchy}
    encoder = BlendEncoder(codes, blend="m-estimate", m=1, extras="count").fit(train, range(7))
    cells = product([*"abc", None], [*"1245", None], [*"uvwxynmpz", None])
    assert_same(database, encoder, pd.DataFrame(cells, columns=["dept", "class", "sku"]))


def test_a_query_refuses_several_codes_in_a_cell(database, small):
    dialect, run = database
    with pytest.raises(Exception, match="several codes in one cell"):
        run({"data": pd.DataFrame({"c": ["541511; 722511"]})}, small.to_sql("data", dialect))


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
    assert len(encoder.to_sql("data", lookup="codes")) < 20_000
    rows = pd.DataFrame({"code": rng.integers(100_000, 999_999, 20_000)})
    assert_same(database, encoder, rows, lookup=True)


@pytest.fixture
def small():
    return BlendEncoder({"c": Hierarchy.naics()}).fit(pd.DataFrame({"c": [11, 21]}), [0, 1])


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "clickhouse", "prql", "mysql", ""])
def test_a_dialect_that_is_not_run_is_refused(small, dialect):
    with pytest.raises(ValueError, match=f"dialect '{dialect}'.*'duckdb'"):
        small.to_sql("db.data", dialect)


def test_a_table_name_is_never_code(small):
    with pytest.raises(ValueError, match="Quote a table name"):
        small.to_sql("data; DROP TABLE data")
    with pytest.raises(ValueError, match="Unknown dialect"):
        small.to_sql("data", "postgress")


def test_the_key_of_the_folds_stays_in_the_query(database):
    dialect, run = database
    rows = pd.DataFrame({"c": list("abab") * 5, "id": range(20), "y": [0, 1] * 10})
    query = BlendEncoder("c").fit(rows, "y", key="id").to_sql("data", dialect)
    assert list(run({"data": rows[["id", "c"]]}, query)) == ["c", "id"]


@pytest.fixture
def shop():
    """With m = 2: all rows 1/2, dept a 3/4 and b 1/4, sku u 7/8 and v 1/8."""
    train = pd.DataFrame({"dept": list("aabb"), "Sku": list("uuvv"), "y": [1, 1, 0, 0]})
    codes = {"Sku": Hierarchy.from_columns(["dept"])}
    return BlendEncoder(codes, blend="m-estimate", m=2, extras="count").fit(train, "y")


SOLD = pd.DataFrame({"loan_id": [7, 8, 9], "Sku": ["u", "new", "v"], "dept": ["a", "b", "c"]})


def test_a_column_that_training_lacked_is_kept(database, shop):
    dialect, run = database
    options = {"keep": ["loan_id"]} if dialect not in ("duckdb", "spark") else {}
    found = run({"data": SOLD}, shop.to_sql("data", dialect, **options)).sort_values("loan_id")
    assert list(found) == list(shop.transform(SOLD)) == ["Sku", "Sku_count", "loan_id"]
    assert found.values.tolist() == [[7 / 8, 2, 7], [1 / 4, 0, 8], [1 / 2, 0, 9]]


def test_no_column_is_dropped_in_silence(shop):
    with pytest.warns(UserWarning, match="only those of training.*keep="):
        shop.to_sql("data", "sqlite")


def test_codes_can_stay_beside_their_values(database, shop):
    dialect, run = database
    found = run({"data": SOLD}, shop.to_sql("data", dialect, keep_codes=True))
    expected = SOLD.assign(Sku_value=[7 / 8, 1 / 4, 1 / 2], Sku_count=[2.0, 0, 0])
    pd.testing.assert_frame_equal(found.sort_values("loan_id", ignore_index=True), expected)


def test_what_cannot_be_kept_is_an_error(shop):
    with pytest.raises(ValueError, match=r"'dept' is a column of codes.*keep_codes"):
        shop.to_sql("data", keep="dept")
    encoder = BlendEncoder("c", predictors=[]).fit(
        pd.DataFrame({"c": [1, 2], "C_value": 0}), [0, 1]
    )
    with pytest.raises(ValueError, match="'C_value' twice"):
        encoder.to_sql("data", keep_codes=True)


def test_the_lookup_table_reads_as_it_is(shop):
    expected = [
        ["Sku", "<all>", "<all>", 0, 1 / 2, 1 / 2, 0, 0],
        ["Sku", "a", "a", 1, 3 / 4, 3 / 4, 2, 0],
        ["Sku", "a > u", "u", 2, 7 / 8, 7 / 8, 2, 0],
        ["Sku", "b", "b", 1, 1 / 4, 1 / 4, 2, 0],
        ["Sku", "b > v", "v", 2, 1 / 8, 1 / 8, 2, 0],
        ["Sku", "<blank 1> u", "u", 2, 7 / 8, 7 / 8, 2, 0],
        ["Sku", "<blank 1> v", "v", 2, 1 / 8, 1 / 8, 2, 0],
    ]
    table = shop.lookup_table()
    assert table.values.tolist() == expected
    assert " ".join(table) == (
        "code_column code_key code level value unseen_value value_count unseen_value_count"
    )


def test_a_reloaded_lookup_table_brings_all_values_of_a_new_fit(database, shop):
    dialect, run = database
    query = shop.to_sql("data", dialect, lookup="codes", keep="loan_id")
    shop.partial_fit(SOLD[:1].assign(y=1).drop(columns="loan_id"), "y")
    found = run({"data": SOLD, "codes": shop.lookup_table()}, query).sort_values("loan_id")
    np.testing.assert_allclose(found["Sku"], shop.transform(SOLD)["Sku"])
    assert found["Sku"].iloc[-1] == pytest.approx(3 / 5)


def test_classes_that_differ_in_case_or_punctuation_have_their_own_columns(database):
    train = pd.DataFrame({"c": list("aabbcc"), "id": 0})
    encoder = BlendEncoder("c", blend="m-estimate").fit(train, ["A+", "A-", "A-", "é", "ü", "A+"])
    assert_same(database, encoder, train, lookup=True)


@pytest.mark.service
def test_postgres_finds_columns_that_were_created_without_quotes(postgres):
    train = pd.DataFrame({"NAICS": ["11", "21"], "Term": [1, 2]})
    encoder = BlendEncoder("NAICS", blend="m-estimate", m=1).fit(train, [0, 1])
    with postgres.transaction(force_rollback=True):
        postgres.execute(
            "CREATE TABLE t (NAICS text, Term int, ID int); INSERT INTO t VALUES ('21', 5, 9); "
            "CREATE TABLE both_ways AS SELECT '11' AS \"NAICS\", * FROM t; "
            "CREATE TABLE neither AS SELECT term FROM t"
        )
        cursor = postgres.execute(encoder.to_sql("t", "postgres", keep="ID"))
        assert [column.name for column in cursor.description] == ["NAICS", "Term", "ID"]
        assert cursor.fetchall() == [(0.75, 5, 9)]
        assert postgres.execute(encoder.to_sql("both_ways", "postgres")).fetchall() == [(0.25, 5)]
        with pytest.raises(Exception, match="no column 'NAICS' or 'naics'"):
            postgres.execute(encoder.to_sql("neither", "postgres"))


def test_the_sessions_own_collation_changes_nothing():
    train = pd.DataFrame({"c": ["ab", "AB"]})
    encoder = BlendEncoder("c", blend="m-estimate", m=1).fit(train, [0, 1])
    connection = duckdb.connect()
    connection.sql("SET default_collation = 'nocase'; CREATE TABLE data AS FROM train")
    assert sorted(connection.sql(encoder.to_sql("data")).fetchall()) == [(0.25,), (0.75,)]
