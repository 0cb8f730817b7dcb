"""The query against `transform`, for any codes in any type of column, on every database."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hiergraph import BlendEncoder, Hierarchy

pytestmark = pytest.mark.filterwarnings("ignore:.*(differ|no known ancestor|no proper place)")

TREE = pd.DataFrame({"child": ["a", "A", "11", "b", "31"], "parent": ["b", "31", "1", "1", None]})
HIERARCHIES = [
    Hierarchy(),
    Hierarchy(width=4),
    Hierarchy.naics(),
    Hierarchy.from_prefixes([1, 3]),
    Hierarchy.from_prefixes([2], width=5, ignore=".a"),
    Hierarchy.from_delimiter("a"),
    Hierarchy.from_delimiter("/>"),
    Hierarchy.from_columns(["above"]),
    Hierarchy.from_table(TREE),
    Hierarchy.from_table(TREE, width=3),
]
PIECES = ["a", "A", "b", "á", "ß", "😀", "1", "0", "31", "-33", "–45", ".0", ".", " ", "\t", "\n"]
PIECES += ["\u00a0", ">", " > ", "/>", "'", '"', "\\", "%", "${", "}", "<missing>", "nan", "true"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
WHOLE = st.sampled_from([0, 1, 11, -11, 31, 311111, 1234567, 16_777_216]) | st.integers(-9, 10**7)
LARGE = WHOLE | st.sampled_from([12_345_678_901, 10**15, 2**53])
# For each kind of column: its values, its usual type, and the databases that have another.
KINDS = {
    "text": (TEXTS, "text", {"postgres": 'text COLLATE "und-x-icu"', "spark": "string"}),
    "padded": (
        TEXTS.map("{:40}".format),
        "char(40)",
        {"spark": "string COLLATE UTF8_BINARY_RTRIM"},
    ),
    "any case": (
        TEXTS,
        "text COLLATE nocase",
        {"spark": "string COLLATE UTF8_LCASE", "mariadb": "text COLLATE utf8mb4_general_ci"},
    ),
    "any accent": (
        TEXTS,
        "varchar(40) COLLATE nocase",
        {
            "duckdb": "text COLLATE nocase.noaccent",
            "sqlite": "text COLLATE rtrim",
            "mariadb": "varchar(40) COLLATE utf16_unicode_ci",
            "spark": "string COLLATE UNICODE_CI_AI",
        },
    ),
    "integer": (LARGE | st.just(2**63 - 1), "bigint", {}),
    "decimal": (WHOLE.map("{}.00".format).map(Decimal), "decimal(10, 2)", {}),
    "wide decimal": (LARGE.map(Decimal), "decimal(38, 9)", {"postgres": "wide"}),
    "real": (WHOLE.map(np.float32), "real", {"mariadb": "float"}),
    "double": (LARGE.map(float), "double precision", {"spark": "double"}),
    "boolean": (st.booleans(), "boolean", {}),
}
# A query takes Spark a second or two, and the others a hundredth of that.
EXAMPLES = {"spark": 2}


def sql_type(kind, dialect):
    _, usual, others = KINDS[kind]
    return others.get(dialect, usual)


def column(values, kind):
    return pd.Series(values, dtype={"real": "float32", "double": "float64"}.get(kind, object))


def compare(database, encoder, rows, kind, lookup=False):
    """The values are the same, or both refuse the codes."""
    dialect, run = database
    stored = sql_type(kind, dialect)
    types = {"code": stored, "above": stored}
    table = rows.astype(dict.fromkeys(types, object))
    for name in types:
        flag = kind == "boolean" and dialect in ("sqlite", "mariadb")
        table[name] = [None if pd.isna(v) else str(int(v) if flag else v) for v in table[name]]
    tables = {"data": table} | ({"codes": encoder.lookup_table()} if lookup else {})
    types["code_key"] = sql_type("any case", dialect)
    if lookup:
        tables["codes"] = tables["codes"].drop(columns="code")
    query = encoder.to_sql("data", dialect, lookup="codes" if lookup else None, keep="id")
    try:
        expected = encoder.transform(rows)
    except ValueError as error:
        with pytest.raises(Exception, match=re.search("leading zeros|lost digits", str(error))[0]):
            run(tables, query, types)
        return
    found = run(tables, query, types).sort_values("id", ignore_index=True)
    outputs = ["code", "code_count", "id"]
    assert list(found) == list(expected)
    np.testing.assert_allclose(found[outputs].astype(float), expected[outputs], rtol=1e-12)


def frame(values, kind):
    return pd.DataFrame({"code": column(values, kind), "above": column(values[::-1], kind)})


def fitted(train, hierarchy):
    encoder = BlendEncoder({"code": hierarchy}, blend="m-estimate", m=1, extras="count")
    return encoder.fit(train, np.sqrt(np.arange(len(train)) + 0.5))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_query_returns_what_transform_does(database, kind):
    values = KINDS[kind][0]

    @settings(
        max_examples=EXAMPLES.get(database[0], 25),
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(
        hierarchy=st.sampled_from(HIERARCHIES),
        seen=st.lists(values, min_size=3, max_size=8),
        new=st.lists(values, max_size=8),
        blanks=st.booleans(),
        lookup=st.booleans(),
    )
    def check(hierarchy, seen, new, blanks, lookup):
        seen = seen + [None] * blanks
        train, rows = frame(seen, kind), frame([*seen, *new, None], kind)
        rows = pd.concat([train, rows], ignore_index=True).assign(id=lambda rows: rows.index)
        compare(database, fitted(train, hierarchy), rows, kind, lookup)

    check()


@pytest.mark.parametrize(
    ("trained", "kind", "scored"),
    [
        (["541511", "1234567", "E11.9"], "decimal", [Decimal("541511.00"), Decimal("7.00")]),
        (["541511", "1234567", "E11.9"], "real", [1234567, 541511, np.nan]),
        ([541511, 1234567, 7], "text", ["541511.0", "541511.00", " 7"]),
        (["ab", "AB", "áb"], "any case", ["ab", "AB", "Ab"]),
        (["ab", "AB", "áb"], "any accent", ["ab", "AB", "áb", "ÁB"]),
        (["250.1", "250.10", "7"], "decimal", [Decimal("250.10")]),
        (["250.1", "250.10", "7"], "double", [7, 250.1]),
        (["16777218", "5", "7"], "real", [2.0**60]),
        (["010121", "5", "7"], "integer", [10121]),
        ([10121, 5, 7], "text", ["010121"]),
    ],
)
def test_codes_stored_otherwise_than_in_training(database, trained, kind, scored):
    rows = frame(scored, kind).assign(id=range(len(scored)))
    compare(database, fitted(frame(trained, "text"), Hierarchy()), rows, kind, lookup=True)
