import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from hiergraph import BlendEncoder, Hierarchy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def concordance(*revisions):
    """Each revision is written as links old>new."""
    rows = [(*link.split(">"), n) for n, links in enumerate(revisions) for link in links.split()]
    return pd.DataFrame(rows, columns=["old", "new", "revision"])


def means(hierarchy, rates, asked):
    """With next to no shrinking, so that a value is the mean of the rows that it starts from."""
    encoder = BlendEncoder({"code": hierarchy}, blend="m-estimate", m=1e-9, task="regression")
    encoder.fit(pd.DataFrame({"code": list(rates)}), list(rates.values()))
    assert encoder.table()["count"][0] == len(rates)
    return encoder.transform(pd.DataFrame({"code": list(asked)}))["code"].round(6).tolist()


def test_successors_start_from_their_predecessors(values):
    links = "722110>722511 111>113 111>114 211>215 212>215 722310>722310"
    rates = {
        "722110": 0.9,
        "722310": 0.1,
        "111": 0.1,
        "112": 0.7,
        "211": 0.9,
        "212": 0.7,
        "213": 0.1,
    }
    hierarchy = Hierarchy.naics().recoded(concordance(links))
    found = values(hierarchy, list(rates), list(rates.values()), ["722511", "113", "114", "215"])
    assert found == pytest.approx([0.9, 0.1, 0.1, 0.8], abs=0.1)


@pytest.mark.parametrize("dated", [True, False])
def test_chains_splits_and_mergers(dated):
    table = concordance("a>b c>d c>e p>r p>s q>r q>s", "b>f d>g h>g")
    hierarchy = Hierarchy().recoded(table if dated else table[["old", "new"]][::-1])
    rates = {"a": 1, "c": 10, "h": 20, "p": 100, "q": 200}
    assert means(hierarchy, rates, "abfehrspq") == [1, 1, 1, 10, 20, 150, 150, 100, 200]
    assert means(hierarchy, {"f": 1, "g": 5, "z": 9}, "abh") == [1, 1, 5]


def test_concordances_follow_one_another():
    hierarchy = Hierarchy().recoded(concordance("a>b")).recoded(concordance("b>c"))
    assert means(hierarchy, {"a": 1, "z": 5}, "bc") == [1, 1]
    encoder = clone(BlendEncoder({"code": hierarchy}))
    assert pickle.loads(pickle.dumps(encoder)).codes["code"] == hierarchy


def test_a_renamed_code_is_one_code_and_a_replacement_may_depart():
    rates = {"a": 1, "b": 3, "k": 8}
    assert means(Hierarchy().recoded(concordance("a>b k>k")), rates, "ab") == [2, 2]
    assert means(Hierarchy().recoded(concordance("a>b")), rates, "b") == [3]


@pytest.mark.parametrize("revisions", [("x>y", "w>x"), ("x>y w>x",)])
def test_a_reused_code_does_not_join_its_two_meanings(revisions):
    hierarchy = Hierarchy().recoded(concordance(*revisions))
    assert hierarchy.reused == ["x"]
    assert means(hierarchy, {"x": 1, "w": 5}, "xyw") == [1, 1, 5]
    assert means(hierarchy, {"y": 1, "w": 5}, "xyw") == [5, 1, 5]


def test_swapped_codes_stay_apart():
    hierarchy = Hierarchy().recoded(concordance("a>b b>a")[["old", "new"]])
    assert means(hierarchy, {"a": 1, "b": 5}, "ab") == [1, 5]


def test_a_code_that_is_spread_widely_ties_nothing_together():
    links = [f"old{i}>new{i} online>new{i}" for i in range(9)]
    hierarchy = Hierarchy().recoded(concordance(" ".join(links)))
    rates = {f"old{i}": i for i in range(8)} | {"online": 100}
    assert means(hierarchy, rates, [f"new{i}" for i in range(9)]) == [*range(8), 100]


def test_a_replaced_sku_is_found_in_any_class(values):
    hierarchy = Hierarchy.from_columns(["dept"]).recoded(concordance("u>n"))
    rows = {"dept": list("aabb"), "code": list("uvwx")}
    found = values(hierarchy, rows, [0.9, 0.1, 0.3, 0.5], {"dept": ["a", "b", None], "code": "n"})
    assert found == pytest.approx(0.9, abs=0.08)


def test_national_lines_follow_their_subheading():
    hierarchy = Hierarchy.hs().recoded(concordance("8517.12>8517.13 1>1"))
    assert means(hierarchy, {"85171200": 1, "85171100": 5}, ["8517130000", 851713]) == [1, 1]


def test_a_published_sheet_reads_as_the_clean_table():
    sheet = [
        ["2012 NAICS matched to 2017", None, None],
        [None, None, None],
        ["2012 NAICS\nCode", "Title", "2017 NAICS Code "],
        [722110, "Restaurants", "722511*"],
        ["ex 111", "Crops", "113 (pt)"],
        [111.0, "Crops", "114¹; 115"],
        [999, "Retired", None],
        ["* Part of 1 industry", None, None],
    ]
    clean = Hierarchy.naics().recoded(concordance("722110>722511 111>113 111>114 111>115"))
    for table in (pd.DataFrame(sheet), pd.DataFrame(sheet[1:], columns=[sheet[0][0], "b", "c"])):
        assert (
            Hierarchy.naics().recoded(table, "2012 NAICS Code", "2017 naics code").moves
            == clean.moves
        )


def test_a_bad_concordance_is_named():
    with pytest.raises(ValueError, match="no header with the columns 'from', 'new'"):
        Hierarchy().recoded(concordance("a>b"), old="from")
    with pytest.raises(ValueError, match="No row of the concordance"):
        Hierarchy().recoded(pl.DataFrame({"old": ["a"], "new": [None]}))
    with pytest.raises(ValueError, match="lost any leading zeros"):
        Hierarchy().recoded(pd.DataFrame({"old": [101], "new": [102]})).paths(["0101"])


@settings(max_examples=15, deadline=None)
@given(st.lists(st.lists(st.tuples(*[st.sampled_from("abcde")] * 2), min_size=1), min_size=1))
def test_any_links_make_a_tree(revisions):
    table = concordance(*(" ".join(map(">".join, links)) for links in revisions))
    for links in (table, table[["old", "new"]]):
        for _, path in Hierarchy().recoded(links).paths(list("abcde")).iterrows():
            assert path.dropna().is_unique


def test_the_census_concordances(data):
    table = pd.read_csv(data / "naics" / "naics_concordance.csv")
    hierarchy = Hierarchy.naics().recoded(table, old="from_code", new="to_code")
    assert hierarchy.reused == ["513120", "513210", "516110"]
    codes = np.unique(table[["from_code", "to_code"]])
    assert hierarchy.paths(codes)["national industry"].value_counts().max() < 20
    loans = pd.read_parquet(data / "tabular" / "sba.parquet", columns=["NAICS", "default"])
    encoder = BlendEncoder({"NAICS": hierarchy}).fit(loans, "default")
    restaurants = loans[loans["NAICS"].isin(["722110", "722511"])]["default"].mean()
    found = encoder.transform(pd.DataFrame({"NAICS": [722110, 722511]}))["NAICS"]
    assert found.tolist() == pytest.approx([restaurants] * 2, abs=0.005)


def test_a_blank_code_does_not_take_the_path_of_the_next_row():
    hierarchy = Hierarchy.naics().recoded(concordance("722110>722511"))
    rates = {None: 0.5, "722110": 0.9, "541511": 0.1}
    assert means(hierarchy, rates, [None, "722511", "541511"]) == [0.5, 0.9, 0.1]
